"""Dividing questions so that no copy or translation of a test question is trained on, in any dataset."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.folds import held_out_folds, random_ranks
from polyroute.table.batch import Flags, LabelledBatch

_MOST_LESSONS_FOR_KFOLD = 8000
_STUDENT_TRAIN_SHARE = 0.8


class Split(Component):
    """A way to hold out test questions. With `refits`, the saved router is fitted on all rows.

    `train_limit` is the most questions that any fit is trained on. The test questions stay the same.
    """

    name: str
    train_limit: PositiveInt | None = None
    refits: ClassVar[bool] = True

    def resolved(self, data: LabelledBatch) -> "Split":
        """Return the split that it amounts to on this data."""
        return self

    def limited(self, data: LabelledBatch, train: Flags, seed: int) -> Flags:
        """Return the training rows of at most `train_limit` random groups. A lower limit takes a subset."""
        if self.train_limit is None:
            return train
        groups, group = np.unique(data.groups, return_inverse=True)
        ranks = np.random.default_rng([seed, 1]).permutation(len(groups))[group]
        return train & np.isin(ranks, np.unique(ranks[train])[: self.train_limit])

    @abstractmethod
    def parts(self, data: LabelledBatch, seed: int) -> list[tuple[Flags, Flags]]:
        """Return pairs of training rows and test rows."""


class Holdout(Split):
    """Trains on one share of the groups, and tests on the rest."""

    train_share: float = Field(default=0.1, gt=0, lt=1)
    refits = False

    def parts(self, data: LabelledBatch, seed: int) -> list[tuple[Flags, Flags]]:
        ranks = random_ranks(data, seed)
        # Evenly spaced ranks: those at which the share of the ranks so far reaches the next whole number.
        train = np.floor((ranks + 1) * self.train_share + 1e-9) > np.floor(ranks * self.train_share + 1e-9)
        return [(train, ~train)]


class KFold(Split):
    """Tests each fold once, by a fit on the other folds."""

    folds: int = Field(default=5, ge=2)

    def parts(self, data: LabelledBatch, seed: int) -> list[tuple[Flags, Flags]]:
        return [(~test, test) for test in held_out_folds(data, self.folds, seed)]


class Auto(Split):
    """`paper` where its share holds `min_ids` question ids, else `kfold`. A setting of either picks it."""

    min_ids: int = Field(default=500, ge=1)
    train_share: float | None = Field(default=None, gt=0, lt=1)
    folds: int | None = Field(default=None, ge=2)

    def resolved(self, data: LabelledBatch) -> Split:
        if self.train_share and self.folds:
            raise UserError(
                "split.train_share belongs to split=paper and split.folds to split=kfold. Give one."
            )
        if self.train_share:
            return Holdout(name="paper", train_share=self.train_share, train_limit=self.train_limit)
        if self.folds:
            return KFold(name="kfold", folds=self.folds, train_limit=self.train_limit)
        if data.course:  # A student needs most of the rows, and a large log leaves enough to test on.
            if len(data) + len(data.course.further) <= _MOST_LESSONS_FOR_KFOLD:
                return KFold(name="kfold", train_limit=self.train_limit)
            return Holdout(name="paper", train_share=_STUDENT_TRAIN_SHARE, train_limit=self.train_limit)
        paper = Holdout(name="paper", train_limit=self.train_limit)
        [(train, _)] = paper.parts(data, seed=0)
        if len(set(data.groups[train])) >= self.min_ids:
            return paper
        return KFold(name="kfold", train_limit=self.train_limit)

    def parts(self, data: LabelledBatch, seed: int) -> list[tuple[Flags, Flags]]:
        return self.resolved(data).parts(data, seed)


class LeaveLanguageOut(KFold):
    """Each test row is new twice over: neither its language nor its question was trained on."""

    def parts(self, data: LabelledBatch, seed: int) -> list[tuple[Flags, Flags]]:
        languages = data.batch.languages
        if len(set(languages)) < 2:
            raise UserError(f"split={self.name} needs two languages or more. Use split=kfold.")
        folds = super().parts(data, seed)
        pairs = [
            (train & (languages != code), test & (languages == code))
            for code in sorted(set(languages))
            for train, test in folds
        ]
        return [(train, test) for train, test in pairs if test.any()]


def shared_questions(source: LabelledBatch, other: LabelledBatch) -> dict[str, set[str]]:
    """Return, for each group of `other`, the groups of `source` that ask the same question in any language.

    Unrelated datasets may both count from 0, so equal ids match only once texts show that they share ids.
    """
    rows_by_text = defaultdict(list)
    for row, text_keys in enumerate(source.text_keys):
        for text in filter(None, text_keys):
            rows_by_text[text].append(row)
    shared: dict[str, set[str]] = defaultdict(set)
    with_equal_id = set()
    for key, group, text_keys in zip(other.ids, other.groups, other.text_keys, strict=True):
        if rows := [row for text in text_keys for row in rows_by_text.get(text, ())]:
            shared[group].update(source.groups[rows])
            if key in source.ids[rows]:
                with_equal_id.add(group)
    if 2 * len(with_equal_id) > len(shared):
        source_groups = dict(zip(source.ids, source.groups, strict=True))
        for key, group in zip(other.ids, other.groups, strict=True):
            if key in source_groups:
                shared[group].add(source_groups[key])
    return dict(shared)


@dataclass(frozen=True)
class Pool:
    """The rows of the main dataset, which is split and tested on, followed by those that are only trained on.

    A further question that an earlier dataset also asks joins its group there, so that inner folds keep the
    two together. It may match several groups: `twins` holds, for the group that it joins, all of those.
    """

    main: LabelledBatch
    everything: LabelledBatch
    twins: dict[str, set[str]]

    @classmethod
    def of(cls, main: LabelledBatch, further: Sequence[LabelledBatch] = ()) -> Self:
        everything, twins = main, defaultdict[str, set[str]](set)
        for other in further:
            shared = shared_questions(everything, other)
            for groups in shared.values():
                twins[min(groups)] |= groups.union(*(twins[group] for group in groups))
            joined = [min(shared[key]) if key in shared else f"{other.dataset}:{key}" for key in other.groups]
            everything = LabelledBatch.join([everything, replace(other, groups=np.array(joined, object))])
        return cls(main, everything, dict(twins))

    def training_rows(self, train: Flags) -> Flags:
        """Return the rows in `train`, and the further rows whose question and language are not held out."""
        main, size = self.main, len(self.main)
        held_out_groups = set(main.groups[~train])
        held_out_groups |= {group for group, others in self.twins.items() if others & held_out_groups}
        held_out_languages = set(main.batch.languages) - set(main.batch.languages[train])
        further = zip(self.everything.groups[size:], self.everything.batch.languages[size:], strict=True)
        kept = [
            group not in held_out_groups and language not in held_out_languages for group, language in further
        ]
        return np.concatenate([train, np.array(kept, bool)])
