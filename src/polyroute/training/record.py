"""What a finished training leaves: the fitted facts for its `Run`, and the files of its results."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyroute.base.components import digest
from polyroute.base.folders import write_json
from polyroute.results.run import Limits, Run
from polyroute.routing.policies import Policy, Rule
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.untrained import routes_in_use
from polyroute.table.batch import Flags, LabelledBatch
from polyroute.tasks.span import span_tokens
from polyroute.training.experiment import Evaluation, Experiment
from polyroute.training.loading import Loader, StoredDataset

TRAINED_QUESTIONS = "trained_on.parquet"


def limits_of(policy: Policy, has_reference: bool) -> Limits:
    """The limits in force for a policy, with the defaults filled in."""
    given: dict[str, Any] = {each.name: getattr(policy, each.name, None) for each in fields(Limits)}
    limits = Limits(**given)
    if not isinstance(policy, Economy):
        return limits
    has_promise = has_reference and policy.tolerance is None and policy.max_cost is None
    limits = replace(limits, language_tolerance=policy.language_points(has_promise))
    if has_promise:
        return replace(limits, max_disagreement=policy.limits.overall, confidence=policy.limits.confidence)
    return replace(limits, tolerance=policy.goal.points)


def scoring_of(loader: Loader, stored: StoredDataset) -> str:
    """A fingerprint that runs share if they give the same responses the same scores."""
    return digest([loader.span_metric, stored.settings, *filter(None, [loader.reference_name])])


def with_fit(run: Run, experiment: Experiment) -> Run:
    """A planned run, with what its experiment fitted."""
    fit, batch = experiment.final, experiment.tested[0][1].batch
    assert fit.policy is not None and fit.classifier is not None

    def routes_of(rule: Rule) -> list[str]:
        return [batch.routes[route] for route in routes_in_use(rule, len(batch.routes), batch.needs)]

    return replace(
        run,
        limits=limits_of(fit.policy, run.reference is not None),
        hyperparameters=fit.classifier.model_dump(mode="json", exclude={"name"}),
        fallback=fit.fallback_note,
        candidates=routes_of(fit.rule),
        rules={name: routes_of(rule) for name, rule in fit.baselines.items()},
        training_questions=float(np.mean([len(each.ids) for each, _ in experiment.tested])),
    )


def write_results(run: Run, tested: Evaluation, datasets: Sequence[StoredDataset]) -> None:
    """Write the files that `train` and `evaluate` share into the run's folder."""
    tested.predictions.to_parquet(run.folder / "predictions.parquet", index=False)
    if tested.curve is not None:
        tested.curve.to_parquet(run.folder / "curve.parquet", index=False)
    used = pd.concat(each.used_responses() for each in datasets)
    used.to_parquet(run.folder / "responses.parquet", index=False)
    write_json(run.folder / "metrics.json", tested.metrics)
    run.write()


def learned_from(experiment: Experiment, trained: Sequence[StoredDataset]) -> list[LabelledBatch]:
    """The rows that an experiment's saved router learned from."""
    main, *pooled = (each.data for each in trained)
    return [main.take(pd.Index(main.groups).isin(experiment.final.ids)), *pooled]


def write_trained_questions(run: Run, learned: Sequence[LabelledBatch]) -> None:
    """Write a fingerprint of each question that the saved router learned from, for `evaluate` to look up."""
    fingerprints = {str(each) for data in learned for each in data.text_keys.flat if each}
    further = (lesson.question for data in learned if data.course for lesson in data.course.further)
    fingerprints |= {digest(span_tokens(question.text, question.language)) for question in further}
    pd.DataFrame({"wording": sorted(fingerprints)}).to_parquet(run.folder / TRAINED_QUESTIONS, index=False)


def trained_rows(data: LabelledBatch, folder: Path) -> Flags | None:
    """Which rows the router of a run's folder learned from, in any language. None if that was not kept."""
    if not (file := folder / TRAINED_QUESTIONS).exists():
        return None
    trained = set(pd.read_parquet(file)["wording"])
    is_known = pd.DataFrame(data.text_keys).isin(trained).any(axis=1).to_numpy()
    return pd.Index(data.groups).isin(data.groups[is_known])
