"""`polyroute train`."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import orjson
import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from pydantic import Field, PositiveInt

from polyroute.answers import SpanMetric
from polyroute.benchmarks.base import Languages
from polyroute.commands.config import Paths, build, build_features, command_line, job_count, names, setting
from polyroute.commands.printing import print_coverage, print_results
from polyroute.commands.strategies import configured_strategy
from polyroute.components import digest
from polyroute.errors import UserError
from polyroute.features import Cache
from polyroute.routing.experiment import Experiment, run_experiment
from polyroute.routing.fitting import Recipe, Tuning
from polyroute.routing.importance import coverage, importance
from polyroute.routing.loading import Loaded, Loader, MissingResponses
from polyroute.routing.metrics import summarise
from polyroute.routing.saved import Saved
from polyroute.store import Store

log = logging.getLogger(__name__)
_JSON = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY


def _loader(cfg: DictConfig, paths: Paths) -> Loader:
    routes = names(cfg, "routes")
    if len(routes) < 2:
        raise UserError("A router needs two routes or more, such as routes=[native,translate].")
    return Loader(
        store=Store(paths.store),
        model=str(cfg.model.name),
        routes=routes,
        features=build_features(cfg),
        cache=Cache(paths.cache),
        span_metric=setting(cfg, "span_metric", SpanMetric),
        setups=names(cfg, "setups"),
        assumed={route: strategy for route in routes if (strategy := configured_strategy(route))},
        jobs=job_count(cfg),
    )


def _advice(missing: MissingResponses, cfg: DictConfig, store: Store) -> str:
    """The problem, and the command that supplies the responses."""
    hydra = HydraConfig.get()
    held = sorted({f"{shard.header.model} on {shard.header.dataset}" for shard in store.shards()})
    listing = f"\nThe store holds: {', '.join(held[:20])}." if held else ""
    if hydra.runtime.choices["model"] == "recorded":
        return f"{missing} Import them with:\n  {command_line('import', 'path=FILE')}{listing}"
    own = missing.dataset == str(cfg.dataset.name)
    prefixes = ("model.", "provider", *(["dataset."] if own else []))
    overrides = [
        f"model={hydra.runtime.choices['model']}",
        f"dataset={hydra.runtime.choices['dataset'] if own else missing.dataset}",
        *(
            o
            for o in hydra.overrides.task
            if o.lstrip("+").startswith(prefixes) and "dataset.languages" not in o
        ),
        *([f"dataset.languages=[{','.join(missing.languages)}]"] if missing.languages else []),
        f"strategy={','.join(missing.routes)}",
    ]
    sweep = ["-m"] if len(missing.routes) > 1 else []
    return f"{missing} Generate them with:\n  {command_line('generate', *sweep, *overrides)}{listing}"


def _load(cfg: DictConfig, loader: Loader, dataset: str, languages: Any) -> Loaded:
    try:
        loaded = loader.load(dataset, languages, setting(cfg, "dataset.limit", PositiveInt | None))
    except MissingResponses as missing:
        raise UserError(_advice(missing, cfg, loader.store)) from None
    if loaded.gaps:
        log.warning("%s", _advice(loaded.gaps, cfg, loader.store).partition("\nThe store holds")[0])
    return loaded


def _describe(cfg: DictConfig, loader: Loader, recipe: Recipe, languages: Any) -> dict[str, Any]:
    """run.json: what tells this run from another. Reruns share a `configuration`, and ablations a
    `family`.
    """
    keys = [
        "features",
        "classifier",
        "policy",
        "split",
        "routes",
        "eval_datasets",
        "tune",
        "seed",
        "span_metric",
        "setups",
    ]
    settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)
    del settings["features"]["drop"]
    family = digest([loader.model, str(cfg.dataset.name), languages, cfg.dataset.limit, settings])
    return {
        "model": loader.model,
        "dataset": str(cfg.dataset.name),
        "routes": loader.routes,
        "policy": recipe.policy.name,
        "budget": getattr(recipe.policy, "budget", None),
        "classifier": recipe.classifier.name,
        "features": loader.features.name,
        "dropped": loader.features.drop,
        "split": cfg.split.name,
        "seed": recipe.seed,
        "trials": recipe.tuning.trials,
        "family": family,
        "configuration": digest([family, sorted(loader.features.drop)]),
    }


def _run_name(about: dict[str, Any]) -> str:
    policy = about["policy"] + (f"@{about['budget']:g}" if about["budget"] else "")
    features = "-".join([about["features"], *about["dropped"]])
    return (
        f"{about['model']} {about['dataset']} {policy} {about['classifier']} {features} {about['split']} "
        f"seed {about['seed']}"
    )


def _save_router(
    folder: Path, loader: Loader, loaded: Loaded, recipe: Recipe, experiment: Experiment
) -> None:
    from polyroute.commands.mlflow_model import describe_model

    languages, fit = sorted(set(loaded.data.batch.languages)), experiment.final
    strategies = dict(loaded.strategies)
    for route, strategy in loaded.strategies.items():
        for language in languages:
            with suppress(UserError):  # Imported responses may be in a language that has no prompts.
                strategies[route] = strategy = strategy.pin([*strategy.pinned, language])
    trained_on = {
        "model": loader.model,
        "settings": loaded.settings,
        "languages": languages,
        "tasks": sorted(set(loaded.data.batch.tasks)),
    }
    parts = (strategies, loader.features, recipe.policy, fit.rule, fit.model)
    Saved(loader.routes, loaded.data.dataset, trained_on, fit.fallback, *parts).write(folder)
    describe_model(folder)


def main(cfg: DictConfig) -> None:
    paths = Paths.of(cfg)
    loader, split = _loader(cfg, paths), build(cfg, "split")
    seed = setting(cfg, "seed", Annotated[int, Field(ge=0, lt=2**32)])
    recipe = Recipe(build(cfg, "policy"), build(cfg, "classifier"), setting(cfg, "tune", Tuning), seed)
    recipe.policy.check(loader.routes)
    languages = setting(cfg, "dataset.languages", Languages)
    datasets = dict.fromkeys([str(cfg.dataset.name), *names(cfg, "eval_datasets")])
    first, *others = loaded = [_load(cfg, loader, dataset, languages) for dataset in datasets]
    covered = pd.concat(
        [coverage(loader.features, each.data).assign(dataset=each.data.dataset) for each in loaded]
    )
    print_coverage(covered)
    if setting(cfg, "features_only", bool):
        return

    from polyroute.commands.tracking import tracked

    about = _describe(cfg, loader, recipe, languages)
    with tracked(cfg, paths, "train", _run_name(about)) as run:
        run.tags(
            data_fingerprint=digest([each.fingerprint for each in loaded]),
            configuration=about["configuration"],
            datasets="\n".join(datasets),
        )
        experiment = run_experiment(recipe, split, first.data, [each.data for each in others], loader.jobs)
        predictions, fit = experiment.predictions, experiment.final
        metrics = {
            name: summarise(
                predictions[predictions["dataset"] == name], loader.routes, recipe.policy.comparative
            )
            | ({"overlap": experiment.overlap[name]} if name in experiment.overlap else {})
            for name in datasets
        }
        about |= {
            "hyperparameters": fit.classifier.model_dump(mode="json", exclude={"name"}),
            "fallback": fit.fallback,
        }
        (paths.output / "metrics.json").write_bytes(orjson.dumps(metrics, option=_JSON))
        (paths.output / "run.json").write_bytes(orjson.dumps(about, option=_JSON))
        predictions.to_parquet(paths.output / "predictions.parquet", index=False)
        covered.to_parquet(paths.output / "coverage.parquet", index=False)
        importance(recipe.policy, loader.features, experiment.tested, seed).to_parquet(
            paths.output / "importance.parquet"
        )
        _save_router(paths.output / "router", loader, first, recipe, experiment)
        run.metrics(metrics | fit.model.curves())
        for number, trial in enumerate(fit.trials):
            name = f"trial {number}{' (pruned)' * trial.pruned}"
            run.child(name, trial.settings, {"validation_accuracy": trial.accuracy})
    print_results(_run_name(about), metrics, fit.fallback)
    for dataset, result in metrics.items():
        if about["budget"] and result["calls_per_question"] > about["budget"]:
            log.warning(
                "On %s the router went over policy.budget, which it fits to the training questions.", dataset
            )
    print(f"Router: {paths.output / 'router'} (in MLflow: runs:/{run.id}/router)")
