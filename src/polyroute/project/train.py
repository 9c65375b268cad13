"""`polyroute train`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pandas as pd
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.folders import run_folder, unfinished
from polyroute.datasets.base import Languages
from polyroute.logs.uses import OTHER
from polyroute.project.config import build, build_features, names
from polyroute.project.invocation import Invocation, Text
from polyroute.project.printing import with_text
from polyroute.project.router_runs import record_fit, record_model, record_results, used_params
from polyroute.project.run_names import run_name
from polyroute.project.settings import Names, settings_of
from polyroute.project.train_data import Datasets, build_loader, load_datasets, settle_names
from polyroute.project.train_uses import UseTrainer, read_log, recipe_for, tested_use
from polyroute.project.tuning import (
    classifier_and_tuning,
    classifier_lines,
    split_for_sweeper,
    with_validation,
)
from polyroute.results.behaviour import plain_names
from polyroute.results.changes import change_lines
from polyroute.results.run import Run
from polyroute.results.summary import exceeded_limits
from polyroute.routing.policies.economy import Economy, check_prices
from polyroute.serving.routers import uncounted_calls
from polyroute.training.bill import whole_bill, with_uses
from polyroute.training.courses import StudentKind
from polyroute.training.experiment import run_experiment
from polyroute.training.explanation import coverage_lines, saved_router_lines
from polyroute.training.fitting import Recipe
from polyroute.training.importance import coverage, importance
from polyroute.training.loading import Loader
from polyroute.training.record import (
    learned_from,
    limits_of,
    scoring_of,
    with_fit,
    write_results,
    write_trained_questions,
)
from polyroute.training.saving import router_file, router_of_uses
from polyroute.training.splits import Split
from polyroute.training.uses import Log, Use

log = logging.getLogger(__name__)
_RECIPE_KEYS = ["features", "classifier", "policy", "tune", "seed", "eval_datasets", "span_metric", "setups"]
# These join a run's fingerprint only when they are set.
_OPTIONAL_KEYS = ["train_datasets", "prices", "reference", "ignored_fields", "train_languages", "uses"]
_WHAT_INTERVALS_COVER = (
    "An interval covers the draw of test questions. It leaves out the draw of training questions; "
    "-m seed=0,1,2 shows that."
)


@dataclass(frozen=True)
class TrainSettings:
    """The settings of conf/train.yaml that belong to no config group and do not select the data."""

    seed: Annotated[int, Field(ge=0, lt=2**32)]
    train_languages: Languages
    student: StudentKind | None
    features_only: bool
    uses: Names
    repeat: str | None


def _family(cfg: DictConfig, loader: Loader, split: Split, has_student: bool) -> str:
    """A fingerprint of all that shapes a router but its dropped features. `split=auto` counts as its pick."""
    keys = [*_RECIPE_KEYS, *(key for key in _OPTIONAL_KEYS if cfg.get(key))]
    settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)
    del settings["features"]["drop"]
    settings |= {"routes": loader.routes, "split": split.spec()}
    if has_student:
        settings["student"] = loader.student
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
    family = _family(invocation.cfg, loader, split, any(each.data.course for each in datasets.every))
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


def _unservable_lines(datasets: Datasets) -> Iterator[str]:
    for route, strategy in datasets.main.strategies.items():
        if not strategy.servable:
            yield f"The route {route} is not servable, so this router cannot answer new questions."


def _in_mlflow(run: Run) -> str:
    return f"In MLflow, the router is runs:/{run.id}/router."


def _train_one(
    invocation: Invocation,
    settings: TrainSettings,
    loader: Loader,
    recipe: Recipe,
    given_split: Split,
    logged: Log | None,
    use: Use | None,
) -> Run | Text:
    """Train one rule: for a benchmark, for one `use` of a log, or with gold for all of a log's uses."""
    cfg, features = invocation.cfg, loader.features
    datasets = load_datasets(invocation, loader, check_prices if isinstance(recipe.policy, Economy) else None)
    covered = pd.concat(
        coverage(features, each.data).assign(dataset=each.data.dataset) for each in datasets.every
    )
    lines = list(coverage_lines(covered))
    if settings.features_only:
        return Text(lines)

    data, learned = datasets.main.data, [datasets.main, *datasets.pooled]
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
        saved = router_file(learned, features, experiment.final, loader.cache, prices=loader.prices)
        advice: Sequence[str] = ()
        if logged and use:
            tested = tested_use(use, saved := replace(saved, use=use.name), datasets.main, experiment)
            evaluation, advice = whole_bill(logged, [tested]), tested.advice
        else:
            evaluation = with_uses(experiment.evaluation(), logged)
        covered.to_parquet(trained.folder / "coverage.parquet", index=False)
        importance(features, experiment.tested, recipe.seed).to_parquet(trained.folder / "importance.parquet")
        write_results(trained, evaluation, datasets.every)
        write_trained_questions(trained, learned_from(experiment, learned))
        saved.write(trained.folder / "router")
        record_results(tracking, trained)
        record_model(tracking, name, trained)
        record_fit(tracking, experiment.final, trained)
        answers = experiment.predictions[experiment.predictions["dataset"] == data.dataset]
        unreadable = (answers["answer"].isna() & (answers["choice"] != saved.best)).mean()
        remarks = [*uncounted_calls(saved, unreadable), *advice, *_unservable_lines(datasets)]
        learning = list(classifier_lines(trained))
        notes = list(saved_router_lines(experiment, in_full=False, names=plain_names(trained.routes)))
        notes += learning if trained.is_constant else []
        details = [_WHAT_INTERVALS_COVER, "", *lines, *learning, *saved_router_lines(experiment)]
        trained = with_text(
            invocation, trained, name, [*notes, *remarks], [*details, *remarks, _in_mlflow(trained)]
        )
    for warning in exceeded_limits(trained.limits, trained.metrics):
        log.warning("%s", warning)
    return trained


def _train_several(
    invocation: Invocation, settings: TrainSettings, loader: Loader, recipe: Recipe, split: Split, logged: Log
) -> Run:
    """Train a rule for each use of a log, and save them as one router."""
    cfg, uses = invocation.cfg, logged.selected(settings.uses)
    if cfg.train_datasets or cfg.eval_datasets:
        raise UserError(
            f"{cfg.dataset.name} has several uses, so it is trained on alone. Pick one, as in "
            f"'uses=[{uses[0].name}]', or test the router on another log with `polyroute evaluate`."
        )
    trainer = UseTrainer(invocation, logged, loader, recipe, split)
    parts = [trainer.train(use, settings.train_languages) for use in uses]
    saved = router_of_uses([part.saved for part in parts])
    datasets = Datasets(parts[0].stored, [], [part.stored for part in parts[1:]])
    planned = _planned_run(invocation, settings, loader, recipe, split, datasets)
    routes = [route for route in planned.routes if route.name in saved.routes]
    planned = replace(planned, routes=routes, candidates=list(saved.routes_in_use))
    name = run_name(planned, invocation)
    with (
        invocation.tracked(name, used_params(cfg, planned, datasets.every, split)) as tracking,
        unfinished(planned.folder),
    ):
        trained = replace(planned, id=tracking.id)
        write_results(trained, whole_bill(logged, parts), datasets.every)
        write_trained_questions(trained, trainer.learned)
        saved.write(trained.folder / "router")
        record_results(tracking, trained)
        record_model(tracking, name, trained)
        for use, experiment in trainer.experiments.items():
            assert experiment.final.classifier is not None
            tracking.params({f"classifier.{use}": experiment.final.classifier.model_dump(exclude={"name"})})
        notes = list(_unservable_lines(datasets))
        details = [*trainer.lines(parts), "", *notes, _in_mlflow(trained)]
        return with_text(invocation, trained, name, notes, details)


def _train(invocation: Invocation, settings: TrainSettings) -> Run | Text:
    cfg = invocation.cfg
    features, split = build_features(cfg), build(cfg, "split")
    recipe = Recipe(build(cfg, "policy"), *classifier_and_tuning(invocation), settings.seed)
    settle_names(invocation)
    loader = build_loader(
        invocation, features, settings.student if isinstance(recipe.policy, Economy) else None
    )
    recipe.policy.check(loader.routes)
    if (logged := read_log(invocation, loader)) is None:
        return _train_one(invocation, settings, loader, recipe, split, None, None)

    uses = logged.selected(settings.uses)
    if loader.reference:
        uses = [use for use in uses if use.name != OTHER] or uses
        if len(uses) > 1 and not settings.features_only:
            return _train_several(invocation, settings, loader, recipe, split, logged)
    loader = logged.loader_of(loader, uses)
    if len(uses) > 1:
        return _train_one(invocation, settings, loader, recipe, split, logged, None)
    return _train_one(
        invocation, settings, loader, recipe_for(uses[0], recipe, invocation), split, logged, uses[0]
    )


@rare_collections()
def run(invocation: Invocation) -> Run | Text:
    settings = settings_of(invocation.cfg, TrainSettings)
    earlier = Run.read(run_folder(settings.repeat, invocation.paths.root)) if settings.repeat else None
    trained = _train(invocation, settings)
    if earlier and isinstance(trained, Run):
        return replace(trained, text=[*trained.text, *change_lines(earlier, trained)])
    return trained
