"""The files of a training run. docs/formats.md describes them."""

from pathlib import Path
from typing import Any

import orjson
import pandas as pd
from omegaconf import DictConfig, OmegaConf

from polyroute.base.components import digest
from polyroute.project.config import names
from polyroute.project.train_data import Datasets
from polyroute.routing.policies.economy import Economy
from polyroute.training.experiment import Experiment
from polyroute.training.fitting import Recipe
from polyroute.training.importance import importance
from polyroute.training.loading import Loader
from polyroute.training.saving import router_file
from polyroute.training.splits import Split

_RECIPE_KEYS = (
    "features",
    "classifier",
    "policy",
    "tune",
    "seed",
    "routes",
    "eval_datasets",
    "span_metric",
    "setups",
)
_JSON = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY


def _recipe_settings(cfg: DictConfig, split: Split) -> dict[str, Any]:
    """All that shapes a router but its data and dropped features. `split=auto` counts as its pick."""
    keys = [*_RECIPE_KEYS, *(key for key in ("train_datasets", "prices") if cfg[key])]
    settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)
    del settings["features"]["drop"]
    return {
        **settings,
        "split": {**split.spec(), "_target_": f"{type(split).__module__}.{type(split).__name__}"},
    }


def describe_run(
    cfg: DictConfig, loader: Loader, recipe: Recipe, split: Split, datasets: Datasets
) -> dict[str, Any]:
    """run.json. Reruns share a `configuration`, ablations a `family`, and equal baselines a `scoring`."""
    model, dataset, policy = "+".join(loader.models), datasets.main.data.dataset, recipe.policy
    family = digest(
        [model, dataset, names(cfg, "dataset.languages"), cfg.dataset.limit, _recipe_settings(cfg, split)]
    )
    goal = policy.goal if isinstance(policy, Economy) else None
    return {
        "model": model,
        "models": loader.models,
        "dataset": dataset,
        "train_datasets": [each.data.dataset for each in datasets.pooled],
        "routes": loader.routes,
        "policy": policy.name,
        "budget": getattr(policy, "budget", None),
        "tolerance": goal and goal.points,
        "max_cost": goal and goal.max_cost,
        "classifier": recipe.classifier.name,
        "features": loader.features.name,
        "dropped": loader.features.drop,
        "split": split.name,
        "seed": recipe.seed,
        "prices": {route.name: loader.prices.for_route(route).model_dump() for route in loader.parsed_routes},
        "trials": recipe.tuning.trials,
        "fingerprint": digest([each.fingerprint for each in datasets.every]),
        "scoring": digest([loader.span_metric, datasets.main.settings]),
        "family": family,
        "configuration": digest([family, sorted(loader.features.drop)]),
    }


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_bytes(orjson.dumps(content, option=_JSON))


def write_experiment(
    folder: Path, loader: Loader, recipe: Recipe, datasets: Datasets, experiment: Experiment
) -> None:
    """The predictions, the responses that they rest on, the features' importance and the router."""
    from polyroute.project.mlflow_model import describe_model

    experiment.predictions.to_parquet(folder / "predictions.parquet", index=False)
    used = pd.concat(each.used_responses() for each in datasets.every)
    used.to_parquet(folder / "responses.parquet", index=False)
    shares = importance(recipe.policy, loader.features, experiment.tested, recipe.seed)
    shares.to_parquet(folder / "importance.parquet")
    router = router_file(
        [datasets.main, *datasets.pooled], loader.features, recipe.policy, experiment.final, loader.cache
    )
    router.write(folder / "router")
    describe_model(folder / "router")
