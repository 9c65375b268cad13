"""A router that was never trained: it asks one strategy of one model."""

import math

from polyroute.backends.endpoint import Endpoint
from polyroute.features import FeatureSet
from polyroute.features.metadata import Metadata
from polyroute.generation.strategies import Strategy
from polyroute.routing.batch import Floats
from polyroute.routing.classifiers.base import Inputs, Model
from polyroute.routing.policies.fixed import Fixed, Rates
from polyroute.routing.policies.upfront import Upfront
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile
from polyroute.routing.scope import Scope


class _NoModel(Model):
    def logits(self, inputs: Inputs) -> Floats:
        raise TypeError("A fixed rule reads no scores.")


def fixed_router(strategy: Strategy, endpoint: Endpoint) -> Router:
    """It takes the stock scope's tasks, and has no confidence to report."""
    tasks = list(Scope.stock().tasks)
    trained_on = {"model": endpoint.name, "settings": endpoint.settings(), "languages": [], "tasks": tasks}
    rule = Fixed(default=0, accuracy=Rates(overall=[math.nan], by_language={}))
    parts = FeatureSet(name="none", groups={"metadata": Metadata()}), Upfront(), rule, _NoModel()
    return Router(RouterFile((strategy.name,), "none", trained_on, None, {strategy.name: strategy}, *parts))
