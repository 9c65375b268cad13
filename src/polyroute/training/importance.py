"""What each feature group contributes, and which languages it covers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from polyroute.features import FeatureSet
from polyroute.table.batch import LabelledBatch
from polyroute.training.fitting import Fit

_MAX_QUESTIONS = 3000
_SHUFFLES = 3


def _loss(fit: Fit, data: LabelledBatch) -> float:
    """Return the classifier's summed log loss."""
    inputs, labels, _ = fit.policy.examples(data)
    if not len(labels):
        return 0.0
    logits = fit.model.logits(inputs)
    return float((np.logaddexp(0, logits) - labels * logits).sum())


def _shuffled(data: LabelledBatch, members: set[str], random: np.random.Generator) -> LabelledBatch:
    """Return the data in which each question has another question's values of the features in `members`."""
    batch = data.batch
    donor = batch.take(random.permutation(len(batch)))
    mixed = replace(
        batch,
        categories={
            name: (donor if name in members else batch).categories[name] for name in batch.categories
        },
        question=np.where(
            [name in members for name in batch.question_columns], donor.question, batch.question
        ),
        responses=np.where(
            [name in members for name in batch.response_columns], donor.responses, batch.responses
        ),
    )
    return replace(data, batch=mixed)


def importance(features: FeatureSet, tested: Sequence[tuple[Fit, LabelledBatch]], seed: int) -> pd.DataFrame:
    """Return each group's share of split gain, and of the test loss that shuffling its features adds."""
    random = np.random.default_rng(seed)
    members = {name: set(group.features) for name, group in features.active.items()}
    gain: dict[str, float] = defaultdict(float)
    added: dict[str, float] = defaultdict(float)
    for fit, test in tested:
        sample = fit.seen(test).take(random.permutation(len(test))[: max(1, _MAX_QUESTIONS // len(tested))])
        base, gains = _loss(fit, sample), fit.model.gains()
        for name, own in members.items():
            gain[name] += sum(value for feature, value in gains.items() if feature.partition(":")[0] in own)
            added[name] += sum(_loss(fit, _shuffled(sample, own, random)) - base for _ in range(_SHUFFLES))
    table = pd.DataFrame({"gain": gain, "permutation": added}).clip(lower=0)
    shares = (table / table.sum()).rename_axis("group").reset_index()
    return shares.assign(title=[features.active[name].title or name for name in shares["group"]])


def coverage(features: FeatureSet, data: LabelledBatch) -> pd.DataFrame:
    """Return the share of responses that have a value, for each group whose tool may lack a language."""
    batch, rows = data.batch, []
    for name, group in features.active.items():
        if not group.probe:
            continue
        is_missing = np.isnan(batch.responses[:, :, batch.response_columns.index(group.probe)])
        for language in dict.fromkeys(batch.languages):
            covered = 1 - is_missing[batch.languages == language].mean(axis=0)
            rows += [
                (name, language, route, share) for route, share in zip(batch.routes, covered, strict=True)
            ]
    return pd.DataFrame(rows, columns=["group", "language", "route", "covered"])
