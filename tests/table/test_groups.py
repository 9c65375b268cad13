"""Which questions count as copies of each other."""

import random

import pytest

from polyroute.table import groups_of


@pytest.mark.parametrize("seed", range(20))
def test_a_group_is_all_that_shared_ids_and_identities_connect(seed):
    chance = random.Random(seed)
    ids = [f"q{chance.randrange(25)}" for _ in range(30)]
    identities = [chance.sample("abcdefghijklmnopqrstuvwxyz", chance.randint(0, 2)) for _ in ids]
    marks = [{key, *own} for key, own in zip(ids, identities, strict=True)]

    for start, group in enumerate(groups_of(ids, identities)):
        reached = set(marks[start])
        for _ in marks:
            reached = reached.union(*(own for own in marks if own & reached))
        assert group == min(reached.intersection(ids))
