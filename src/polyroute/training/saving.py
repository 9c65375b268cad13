"""From a fit to the file of a router."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.features import Cache, FeatureSet
from polyroute.features.responses import package_version, reading_version
from polyroute.generation.strategies import Strategy
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.routing.policies import Policy
from polyroute.routing.saved import Promise, RouterFile
from polyroute.routing.scope import Scope
from polyroute.training.fitting import Fit
from polyroute.training.loading import StoredDataset
from polyroute.training.metrics import known_mean


def _pinned(strategy: Strategy, languages: Sequence[str]) -> Strategy:
    """The strategy with today's wording in each language that has one; imported ones may have none."""
    for language in languages:
        with suppress(UserError):
            strategy = strategy.pin([*strategy.pinned, language])
    return strategy


def _scope(questions: list[Question], cache: Cache) -> Scope:
    """It depends on the questions alone, so every run of a sweep shares it."""
    version = digest(
        [package_version("polyroute.routing.scope", (".py", ".csv", ".yaml")), reading_version()]
    )
    [stored] = cache.fetch(
        f"scope-{version}",
        [questions],
        lambda lists: [Scope.fit(each).model_dump_json().encode() for each in lists],
    )
    return Scope.model_validate_json(stored)


def _shared_by(questions: Sequence[Question]) -> dict[str, Any]:
    """What the training questions have in common, and a new question is given."""
    labels = (label for each in questions if each.task == "label" for label in each.options)
    return {
        "labels": list(dict.fromkeys(labels)),
        "ignored_fields": sorted({path for each in questions for path in each.ignored_fields}),
    }


def router_file(
    trained: Sequence[StoredDataset],
    features: FeatureSet,
    policy: Policy,
    fit: Fit,
    cache: Cache | None = None,
    prices: Prices | None = None,
) -> RouterFile:
    """The router of a fit. It keeps the strategies and prices of the first dataset in `trained`."""
    main = trained[0]
    names = main.data.batch.routes
    languages = sorted({language for each in trained for language in each.data.batch.languages})
    questions = [question for each in trained for question in each.questions]
    trained_on = {
        "model": main.routes[0].model,
        "settings": main.settings,
        "routes": {
            route.name: {
                "model": route.model,
                "strategy": route.strategy,
                "sample": route.sample,
                "settings": main.route_settings[route.name],
            }
            for route in main.routes
        },
        "prices": dict(zip(names, map(known_mean, main.data.spent_alone("cost").T), strict=True)),
        "languages": languages,
        "tasks": sorted({task for each in trained for task in each.data.batch.tasks}),
        **_shared_by(questions),
    }
    return RouterFile(
        routes=names,
        dataset=main.data.dataset,
        trained_on=trained_on,
        fallback=fit.fallback_note,
        strategies={route: _pinned(strategy, languages) for route, strategy in main.strategies.items()},
        features=features,
        policy=fit.policy or policy,
        rule=fit.rule,
        model=fit.model,
        scope=_scope(questions, cache or Cache()),
        promise=Promise.of(policy, fit.rule, names),
        best=names[fit.per_language.default],
        baselines={**fit.baselines, "per_language": fit.per_language},
        token_prices={route.name: prices.for_route(route) for route in main.routes} if prices else {},
    )
