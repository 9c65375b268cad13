"""`polyroute train`."""

from typing import Annotated

import pandas as pd
from omegaconf import DictConfig
from pydantic import Field

from polyroute.project.config import build, setting
from polyroute.project.invocation import Invocation
from polyroute.project.printing import print_coverage, print_results, print_router, warn_of_missed_limits
from polyroute.project.train_data import build_loader, load_datasets
from polyroute.project.train_outputs import describe_run, write_experiment, write_json
from polyroute.training.experiment import run_experiment
from polyroute.training.fitting import Recipe, Tuning
from polyroute.training.importance import coverage


def _recipe(cfg: DictConfig) -> Recipe:
    seed = setting(cfg, "seed", Annotated[int, Field(ge=0, lt=2**32)])
    return Recipe(build(cfg, "policy"), build(cfg, "classifier"), setting(cfg, "tune", Tuning), seed)


def run(invocation: Invocation) -> None:
    cfg = invocation.cfg
    paths = invocation.paths
    loader, given_split, recipe = build_loader(invocation), build(cfg, "split"), _recipe(cfg)
    recipe.policy.check(loader.routes)
    datasets = load_datasets(invocation, loader)
    covered = pd.concat(
        [coverage(loader.features, each.data).assign(dataset=each.data.dataset) for each in datasets.every]
    )
    print_coverage(covered)
    if setting(cfg, "features_only", bool):
        return
    from polyroute.runs.results import record_results, run_name

    data, router = datasets.main.data, paths.output / "router"
    others, pooled = ([each.data for each in group] for group in (datasets.others, datasets.pooled))
    split = given_split.resolved(data)
    if split is not given_split:
        print(f"split=auto takes split={split.name} here ({len(set(data.ids)):,} question ids).")
    about = describe_run(cfg, loader, recipe, split, datasets)
    with invocation.tracked(run_name(about)) as tracking:
        tracking.tags(
            data_fingerprint=about["fingerprint"],
            configuration=about["configuration"],
            datasets="\n".join(each.dataset for each in (data, *others)),
            models="\n".join(loader.models),
        )
        experiment = run_experiment(recipe, split, data, others, loader.jobs, pooled)
        metrics, fit = experiment.metrics(recipe.policy), experiment.final
        about["hyperparameters"] = fit.classifier.model_dump(mode="json", exclude={"name"})
        about["fallback"] = fit.fallback_note
        write_json(paths.output / "metrics.json", metrics)
        write_json(paths.output / "run.json", about)
        covered.to_parquet(paths.output / "coverage.parquet", index=False)
        write_experiment(paths.output, loader, recipe, datasets, experiment)
        record_results(tracking, about, metrics, router)
        tracking.metrics(fit.model.curves())
        for number, trial in enumerate(fit.trials):
            name = f"trial {number} (pruned)" if trial.pruned else f"trial {number}"
            tracking.child(name, trial.settings, {"validation_accuracy": trial.accuracy})
    print_results(run_name(about), metrics, fit.fallback_note)
    warn_of_missed_limits(about, metrics)
    print_router(router, tracking.id, datasets.main.strategies)
