"""Training on further datasets, without what they share with the test questions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyroute.table.batch import Flags, LabelledBatch
from polyroute.training.splits import shared_questions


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
