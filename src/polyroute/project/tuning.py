"""The classifier of `train`: what may be tuned, what a sweeper may see, and what came of the fit."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf, open_dict

from polyroute.base.containers import flatten
from polyroute.base.errors import UserError
from polyroute.base.files import locked
from polyroute.project.config import build, checked, composed, plain, setting
from polyroute.project.invocation import Invocation, Presets
from polyroute.results.run import Run
from polyroute.results.wording import counted
from polyroute.routing.classifiers import Classifier
from polyroute.routing.policies.economy import Economy
from polyroute.training.experiment import Experiment
from polyroute.training.fitting import Recipe
from polyroute.training.splits import Holdout, Split
from polyroute.training.tuning import Tuning

log = logging.getLogger(__name__)
# The share of questions that a Hydra sweeper may see, where `split=auto` would have tested on them all.
_SWEEPERS_SHARE = 0.7
# About this many training rows are scored to tell whether a classifier is constant.
_PROBED_ROWS = 1000


def _given_settings(invocation: Invocation) -> list[str]:
    """The classifier's settings that an override names, or that a file of the user's has changed."""
    cfg, presets = invocation.cfg, Presets()
    shipped: dict[str, Any] = {}
    if cfg.classifier.get("name") in presets.names("classifier"):
        groups = [
            group for group in ("classifier", "policy") if cfg[group].get("name") in presets.names(group)
        ]
        preset = composed("train", [f"{group}={cfg[group].name}" for group in groups]).classifier
        shipped = dict(flatten(plain(preset)))
    return [
        key
        for key, value in flatten(plain(cfg.classifier))
        if invocation.sets(f"classifier.{key}") or shipped.get(key, value) != value
        if not {"search", "_target_"} & set(key.split("."))
    ]


def _remove_search(classifier: DictConfig) -> None:
    with open_dict(classifier):
        classifier.pop("search", None)
    for _, part in classifier.items_ex(resolve=False):
        if isinstance(part, DictConfig):
            _remove_search(part)


def _open_storage(url: str, invocation: Invocation) -> None:
    """Set up the studies' database once, since processes that do so together crash in its migration."""
    from optuna.storages import RDBStorage
    from sqlalchemy.exc import SQLAlchemyError

    try:
        with locked(invocation.paths.root / "optuna"):
            RDBStorage(url)
    except (SQLAlchemyError, ImportError) as error:
        raise UserError(
            f"tune.storage cannot be opened ({type(error).__name__}). Give a database's URL, such as "
            "sqlite:///optuna.db, and install its driver."
        ) from None


def classifier_and_tuning(invocation: Invocation) -> tuple[Classifier, Tuning]:
    """Build both. The config is left with only the search that takes place."""
    cfg, fixed = invocation.cfg, []
    if setting(cfg, "tune.trials", int):
        given = _given_settings(invocation)
        for key in given:
            *owner, name = key.split(".")
            if search := OmegaConf.select(cfg.classifier, ".".join([*owner, "search"])):
                with open_dict(search):
                    search.pop(name, None)
        fixed = [key for key in given if "." not in key]
        invocation.save_config()  # A rerun from that file has no overrides to tell what was given.
        if not build(cfg, "classifier").is_tunable:
            log.info("Nothing is tuned: classifier.search has no setting that was not given.")
            cfg.tune.trials = 0
    if not cfg.tune.trials:
        _remove_search(cfg.classifier)
        with open_dict(cfg.tune):
            del cfg.tune["sampler"], cfg.tune["storage"]
    classifier = build(cfg, "classifier")
    tuning = checked(Tuning, build(cfg, "tune") | {"fixed": fixed}, "tune")
    if tuning.storage:
        _open_storage(tuning.storage, invocation)
    return classifier, tuning


def split_for_sweeper(invocation: Invocation, given: Split, resolved: Split) -> Split:
    """The split to use. A sweeper that picks settings by the objective must never see a test question."""
    is_optimised = invocation.sweep_folder and invocation.choice("hydra/sweeper") not in (None, "basic")
    if not (is_optimised and resolved.refits):
        return resolved
    if resolved is given:
        raise UserError(
            f"split={given.name} tests on every question, so the sweeper would pick its settings on test "
            f"questions. Use split=paper split.train_share={_SWEEPERS_SHARE}, or tune.trials=N, which tunes "
            "within each fold."
        )
    return Holdout(name="paper", train_share=_SWEEPERS_SHARE, train_limit=resolved.train_limit)


def with_validation(run: Run, recipe: Recipe, experiment: Experiment, is_sweep: bool) -> Run:
    """The run, with its classifier's labels, whether that is constant, and its objective in validation."""
    fit = experiment.final
    data = fit.practice or experiment.trained  # With a student, only the first has its route.
    assert data is not None
    logits = fit.logits(data.batch.take(np.arange(0, len(data), 1 + len(data) // _PROBED_ROWS)))
    choices = experiment.predictions.loc[experiment.predictions["dataset"] == run.dataset, "choice"]
    # Under economy, or after a fallback, it is the rule and not the classifier that keeps to one route.
    keeps_to_one = choices.nunique() == 1 and not (fit.fallback or isinstance(fit.policy, Economy))
    return replace(
        run,
        training_labels=len(fit.policy.examples(data).labels),
        is_constant=keeps_to_one or np.allclose(logits, logits[0], rtol=0),
        validation_objective=recipe.objective(fit, data) if is_sweep or fit.trials else None,
    )


def classifier_lines(run: Run) -> Iterator[str]:
    yield f"The classifier learned from {counted(run.training_labels or 0, 'label')}."
    if run.is_constant:
        choices = run.tested_on(run.dataset)["choice"]
        what = "scores every question alike"
        if choices.nunique() == 1:
            what = f"picks {choices.iloc[0]} on all {len(choices):,} test questions"
        yield (
            f"It is a constant classifier: it {what}. This result therefore says little about the learner or "
            "its features. Train on more questions, as with split=kfold."
        )
