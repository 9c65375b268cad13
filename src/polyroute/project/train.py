"""`polyroute train`."""

import logging
from collections.abc import Iterator
from typing import Annotated, Any

import pandas as pd
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from polyroute.base.components import digest
from polyroute.datasets.base import Languages
from polyroute.project.config import build, build_features, names, setting
from polyroute.project.invocation import Invocation, Result, Text, override_value
from polyroute.project.router_runs import RouterRun, record_model, record_results, write_results
from polyroute.project.run_names import run_name
from polyroute.project.summary import run_facts, summary_lines, warnings_of
from polyroute.project.train_data import Datasets, build_loader, load_datasets, settle_names
from polyroute.routing.policies.base import short_list
from polyroute.routing.policies.economy import Economy, check_prices
from polyroute.runs.tracking import TrackedRun
from polyroute.training.experiment import Experiment, run_experiment
from polyroute.training.fitting import Recipe, Tuning
from polyroute.training.importance import coverage, importance
from polyroute.training.loading import Loader
from polyroute.training.saving import router_file
from polyroute.training.splits import Split

log = logging.getLogger(__name__)
_RECIPE_KEYS = ["features", "classifier", "policy", "tune", "seed", "eval_datasets", "span_metric", "setups"]
# These join a run's fingerprint only when they are set.
_OPTIONAL_KEYS = ["train_datasets", "prices", "reference", "ignored_fields", "train_languages"]


def _recipe(cfg: DictConfig) -> Recipe:
    seed = setting(cfg, "seed", Annotated[int, Field(ge=0, lt=2**32)])
    return Recipe(build(cfg, "policy"), build(cfg, "classifier"), setting(cfg, "tune", Tuning), seed)


def _family(cfg: DictConfig, loader: Loader, split: Split) -> str:
    """A fingerprint of all that shapes a router but its dropped features. `split=auto` counts as its pick."""
    keys = [*_RECIPE_KEYS, *(key for key in _OPTIONAL_KEYS if cfg.get(key))]
    settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)
    del settings["features"]["drop"]
    settings |= {"routes": loader.routes, "split": split.spec()}
    data = [str(cfg.dataset.name), names(cfg, "dataset.languages"), cfg.dataset.limit]
    return digest([loader.models, *data, settings])


def _about(
    cfg: DictConfig, loader: Loader, recipe: Recipe, split: Split, datasets: Datasets
) -> dict[str, Any]:
    """run.json. Reruns share a `configuration`, ablations a `family`, and equal baselines a `scoring`."""
    policy, family = recipe.policy, _family(cfg, loader, split)
    goal = policy.goal if isinstance(policy, Economy) and loader.reference is None else None
    return {
        "model": "+".join(loader.models),
        "models": loader.models,
        "dataset": datasets.main.data.dataset,
        "train_datasets": [each.data.dataset for each in datasets.pooled],
        "train_languages": setting(cfg, "train_languages", Languages),
        "routes": loader.routes,
        "reference": loader.reference_name,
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
        "scoring": digest(
            [loader.span_metric, datasets.main.settings, *filter(None, [loader.reference_name])]
        ),
        "family": family,
        "configuration": digest([family, sorted(loader.features.drop)]),
    }


def _coverage_lines(covered: pd.DataFrame) -> Iterator[str]:
    """A language counts as covered on a route if the group gave a value for most of its responses."""
    for group, rows in covered.groupby("group", sort=False):
        gaps = rows[rows["covered"] < 0.5]
        whole = [code for code in rows["language"].unique() if code not in set(gaps["language"])]
        missing = [f"{route} in {' '.join(own['language'].unique())}" for route, own in gaps.groupby("route")]
        note = f"; missing for {short_list(missing)}" if missing else ""
        yield f"The feature group {group} covers {' '.join(whole) or 'no language on every route'}{note}."


def _save_router(
    invocation: Invocation, loader: Loader, recipe: Recipe, datasets: Datasets, experiment: Experiment
) -> None:
    """The router, the features' importance, and the wordings of the questions that it learned from."""
    folder, trained = invocation.paths.output, [datasets.main, *datasets.pooled]
    shares = importance(recipe.policy, loader.features, experiment.tested, recipe.seed)
    shares.to_parquet(folder / "importance.parquet")
    main = datasets.main.data
    learned_from = [
        main.take(pd.Index(main.groups).isin(experiment.final.ids)),
        *(each.data for each in datasets.pooled),
    ]
    wordings = sorted({str(wording) for data in learned_from for wording in data.wordings.flat if wording})
    pd.DataFrame({"wording": wordings}).to_parquet(folder / "trained_on.parquet", index=False)
    router = router_file(
        trained, loader.features, recipe.policy, experiment.final, loader.cache, prices=loader.prices
    )
    router.write(folder / "router")


def _record_fit(tracking: TrackedRun, experiment: Experiment) -> None:
    tracking.metrics(experiment.final.model.curves())
    for number, trial in enumerate(experiment.final.trials):
        name = f"trial {number} (pruned)" if trial.pruned else f"trial {number}"
        tracking.child(
            name,
            trial.settings,
            dict.fromkeys(("validation_objective", "validation_accuracy"), trial.accuracy),
        )


def _closing_lines(invocation: Invocation, datasets: Datasets, run_id: str, has_reference: bool) -> list[str]:
    folder = invocation.paths.output
    lines = [
        f"The route {route} is not servable, so this router measures and cannot answer new questions."
        for route, strategy in datasets.main.strategies.items()
        if not strategy.servable
    ]
    lines.append(f"Router: {folder / 'router'} (in MLflow: runs:/{run_id}/router)")
    if has_reference:
        review = invocation.command_line("review", f"run={override_value(folder)}", "path=review.csv")
        lines.append(f"Next, see who is right where the router and the reference differ:\n  {review}")
    return lines


def run(invocation: Invocation) -> Result:
    cfg, folder = invocation.cfg, invocation.paths.output
    features, given_split, recipe = build_features(cfg), build(cfg, "split"), _recipe(cfg)
    settle_names(invocation)
    loader = build_loader(invocation, features)
    recipe.policy.check(loader.routes)
    datasets = load_datasets(invocation, loader, check_prices if isinstance(recipe.policy, Economy) else None)
    covered = pd.concat(
        coverage(features, each.data).assign(dataset=each.data.dataset) for each in datasets.every
    )
    lines = list(_coverage_lines(covered))
    if setting(cfg, "features_only", bool):
        return Text(lines)

    data, split = datasets.main.data, given_split.resolved(datasets.main.data)
    if split is not given_split:
        lines.append(
            f"split=auto takes split={split.name} here ({len(set(data.groups)):,} distinct questions)."
        )
    about = _about(cfg, loader, recipe, split, datasets)
    name = run_name(about, invocation)
    with invocation.tracked(name) as tracking:
        others, pooled = ([each.data for each in group] for group in (datasets.others, datasets.pooled))
        experiment = run_experiment(
            recipe, split, data, others, loader.jobs, pooled, about["train_languages"]
        )
        metrics = experiment.metrics(recipe.policy)
        about |= {"id": tracking.id, **run_facts(split, experiment)}
        covered.to_parquet(folder / "coverage.parquet", index=False)
        write_results(folder, about, metrics, experiment, datasets.every)
        _save_router(invocation, loader, recipe, datasets, experiment)
        record_results(tracking, about, metrics)
        record_model(tracking, name, about, folder / "router")
        _record_fit(tracking, experiment)
    for warning in warnings_of(recipe.policy, metrics):
        log.warning("%s", warning)
    lines += ["", name, *summary_lines(metrics, experiment)]
    lines += _closing_lines(invocation, datasets, tracking.id, loader.reference is not None)
    return RouterRun(folder, text=lines)
