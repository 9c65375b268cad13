"""`polyroute train`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pandas as pd
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from polyroute.base.components import digest
from polyroute.base.folders import unfinished
from polyroute.datasets.base import Languages
from polyroute.project.config import build, build_features, names
from polyroute.project.invocation import Invocation, Text, override_value
from polyroute.project.router_runs import record_fit, record_model, record_results, used_params
from polyroute.project.run_names import run_name
from polyroute.project.settings import settings_of
from polyroute.project.train_data import Datasets, build_loader, load_datasets, settle_names
from polyroute.project.tuning import (
    classifier_and_tuning,
    classifier_lines,
    split_for_sweeper,
    with_validation,
)
from polyroute.results.run import Run
from polyroute.results.summary import exceeded_limits, summary_lines
from polyroute.routing.policies.economy import Economy, check_prices
from polyroute.training.experiment import Experiment, run_experiment
from polyroute.training.explanation import coverage_lines, saved_router_lines
from polyroute.training.fitting import Recipe
from polyroute.training.importance import coverage, importance
from polyroute.training.loading import Loader
from polyroute.training.record import limits_of, scoring_of, with_fit, write_results, write_trained_questions
from polyroute.training.saving import router_file
from polyroute.training.splits import Split

log = logging.getLogger(__name__)
_RECIPE_KEYS = ["features", "classifier", "policy", "tune", "seed", "eval_datasets", "span_metric", "setups"]
# These join a run's fingerprint only when they are set.
_OPTIONAL_KEYS = ["train_datasets", "prices", "reference", "ignored_fields", "train_languages"]
_WHAT_INTERVALS_COVER = (
    "An interval covers the draw of test questions. It leaves out the draw of training questions; "
    "-m seed=0,1,2 shows that."
)


@dataclass(frozen=True)
class TrainSettings:
    """The settings of conf/train.yaml that belong to no config group and do not select the data."""

    seed: Annotated[int, Field(ge=0, lt=2**32)]
    train_languages: Languages
    features_only: bool


def _family(cfg: DictConfig, loader: Loader, split: Split) -> str:
    """A fingerprint of all that shapes a router but its dropped features. `split=auto` counts as its pick."""
    keys = [*_RECIPE_KEYS, *(key for key in _OPTIONAL_KEYS if cfg.get(key))]
    settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)
    del settings["features"]["drop"]
    settings |= {"routes": loader.routes, "split": split.spec()}
    data = [str(cfg.dataset.name), names(cfg, "dataset.languages"), cfg.dataset.limit]
    return digest([loader.models, *data, settings])


def _planned_run(
    invocation: Invocation,
    settings: TrainSettings,
    loader: Loader,
    recipe: Recipe,
    split: Split,
    datasets: Datasets,
) -> Run:
    """The run's record, with all that is known before anything is fitted."""
    family = _family(invocation.cfg, loader, split)
    return Run(
        folder=invocation.paths.output,
        dataset=datasets.main.data.dataset,
        routes=list(loader.parsed_routes),
        reference=loader.reference_name,
        prices={route.name: loader.prices.for_route(route) for route in loader.parsed_routes},
        train_datasets=[each.data.dataset for each in datasets.pooled],
        train_languages=list(settings.train_languages) if settings.train_languages else None,
        train_limit=split.train_limit,
        policy=recipe.policy.name,
        limits=limits_of(recipe.policy, loader.reference is not None),
        features=loader.features.name,
        dropped=list(loader.features.drop),
        classifier=recipe.classifier.name,
        split=split.name,
        seed=recipe.seed,
        trials=recipe.tuning.trials,
        fingerprint=digest([each.fingerprint for each in datasets.every]),
        scoring=scoring_of(loader, datasets.main),
        family=family,
        configuration=digest([family, sorted(loader.features.drop)]),
    )


def _save_router(
    run: Run, loader: Loader, recipe: Recipe, datasets: Datasets, experiment: Experiment
) -> None:
    """Write the router, its features' importance, and the questions that it learned from."""
    trained = [datasets.main, *datasets.pooled]
    shares = importance(loader.features, experiment.tested, recipe.seed)
    shares.to_parquet(run.folder / "importance.parquet")
    write_trained_questions(run, experiment, trained)
    router = router_file(trained, loader.features, experiment.final, loader.cache, prices=loader.prices)
    router.write(run.folder / "router")


def _closing_lines(invocation: Invocation, run: Run, datasets: Datasets) -> Iterator[str]:
    for route, strategy in datasets.main.strategies.items():
        if not strategy.servable:
            yield f"The route {route} is not servable, so this router cannot answer new questions."
    yield f"Router: {run.router_path} (in MLflow: runs:/{run.id}/router)"
    if run.reference:
        review = invocation.command_line("review", f"run={override_value(run.folder)}", "path=review.csv")
        yield f"Next, see who is right where the router and the reference differ:\n  {review}"


def run(invocation: Invocation) -> Run | Text:
    cfg = invocation.cfg
    settings, features, given_split = (
        settings_of(cfg, TrainSettings),
        build_features(cfg),
        build(cfg, "split"),
    )
    recipe = Recipe(build(cfg, "policy"), *classifier_and_tuning(invocation), settings.seed)
    settle_names(invocation)
    loader = build_loader(invocation, features)
    recipe.policy.check(loader.routes)
    datasets = load_datasets(invocation, loader, check_prices if isinstance(recipe.policy, Economy) else None)
    covered = pd.concat(
        coverage(features, each.data).assign(dataset=each.data.dataset) for each in datasets.every
    )
    lines = list(coverage_lines(covered))
    if settings.features_only:
        return Text(lines)

    data = datasets.main.data
    split = split_for_sweeper(invocation, given_split, given_split.resolved(data))
    if split is not given_split:
        distinct = len(set(data.groups))
        lines.append(f"split=auto takes split={split.name} here ({distinct:,} distinct questions).")
    planned = _planned_run(invocation, settings, loader, recipe, split, datasets)
    name = run_name(planned, invocation)
    with (
        invocation.tracked(name, used_params(cfg, planned, datasets.every, split)) as tracking,
        unfinished(planned.folder),
    ):
        others, pooled = ([each.data for each in group] for group in (datasets.others, datasets.pooled))
        experiment = run_experiment(recipe, split, data, others, loader.jobs, pooled, planned.train_languages)
        trained = with_fit(replace(planned, id=tracking.id), experiment)
        trained = with_validation(trained, recipe, experiment, is_sweep=bool(invocation.sweep_folder))
        covered.to_parquet(trained.folder / "coverage.parquet", index=False)
        write_results(trained, experiment.evaluation(), datasets.every)
        _save_router(trained, loader, recipe, datasets, experiment)
        record_results(tracking, trained)
        record_model(tracking, name, trained)
        record_fit(tracking, experiment.final, trained)
    for warning in exceeded_limits(trained.limits, trained.metrics):
        log.warning("%s", warning)
    lines += ["", name, *summary_lines(trained.metrics), _WHAT_INTERVALS_COVER, ""]
    lines += [
        *classifier_lines(trained),
        *saved_router_lines(experiment),
        *_closing_lines(invocation, trained, datasets),
    ]
    return replace(trained, text=lines)
