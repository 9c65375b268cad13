"""Fitting a student: ridge regression on TF-IDF, solved in its dual one block of lessons at a time.

A small log is one block, and is solved exactly. A large one takes a few passes over small blocks, so time and
memory grow in step with it. The questions that the rule is fitted to come only in the last block, where ridge
regression gives exactly what it would have said of each without learning from it or its copies.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tqdm import tqdm

from polyroute.features.student_grams import BUCKETS, text_of
from polyroute.routing.folds import random_ranks
from polyroute.routing.policies.calibration import Logistic
from polyroute.routing.student import Array, Student, known_share, leading_scores, tf_idf, waves
from polyroute.table.batch import Floats, Integers, LabelledBatch
from polyroute.table.lessons import Lesson

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PENALTY = 0.2
# The Gaussian kernel of sentence vectors: the random directions that approximate it, how fast it falls with
# the cosine, and what it counts for beside n-grams and word pairs of length 1 in all.
_DIRECTIONS, _SHARPNESS, _KERNEL_WEIGHT = 2048, 3.0, 2.0
_WAVE_SCALE = (_KERNEL_WEIGHT / _DIRECTIONS) ** 0.5
_LAST_BLOCK, _BLOCK, _PASSES = 3000, 128, 2
# In a block, the buckets that more than this share of the texts have are multiplied as a dense matrix.
_DENSE_SHARE = 0.03
# With a byte for each weight, a saved student stays under 30 MB.
_MAX_WEIGHTS, _MAX_BUCKETS, _MAX_LABELS = 16_000_000, 400_000, 1000
# The student abstains from texts that are less familiar than all but this share of the log's own.
_UNFAMILIAR_SHARE = 0.02
# A reply that this many distinct questions got is a form, and holds nothing of any one of them.
_REPEATS_OF_A_FORM = 3
# The student answers only where at least this share of the replies are such forms, and so not prose.
_LEAST_FORMULAIC_SHARE = 0.5


class Taught(NamedTuple):
    """A student, and rows with it as a route that answers each as if it had not learned from it."""

    student: Student
    practice: LabelledBatch


class _Vocabulary:
    """The commonest buckets of some lessons, and every bucket's inverse document frequency."""

    def __init__(self, lessons: Sequence[Lesson], size: int) -> None:
        self.frequency = np.zeros(BUCKETS, np.int32)
        for lesson in lessons:
            self.frequency[lesson.grams.buckets] += 1
        seen = np.flatnonzero(self.frequency)
        self.buckets = np.sort(seen[np.argsort(-self.frequency[seen], kind="stable")[:size]])
        self.rows = np.full(BUCKETS, -1, np.int32)
        self.rows[self.buckets] = np.arange(len(self.buckets))
        self.unseen_rarity = float(1 + np.log((1 + len(lessons)) / 2))
        self.rarity = np.full(BUCKETS, self.unseen_rarity, np.float32)
        self.rarity[self.buckets] = 1 + np.log((1 + len(lessons)) / (1 + self.frequency[self.buckets]))

    def matrix(self, lessons: Sequence[Lesson]) -> tuple["csr_array", Integers]:
        """Return the lessons' TF-IDF, with a column only for the rows of the vocabulary that they use."""
        from scipy.sparse import csr_array

        values = np.concatenate([tf_idf(each.grams, self.rarity[each.grams.buckets]) for each in lessons])
        rows = self.rows[np.concatenate([each.grams.buckets for each in lessons])]
        is_kept = rows >= 0
        is_used = np.zeros(len(self.buckets), bool)
        is_used[rows[is_kept]] = True
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[rows[is_kept]]
        ends = np.cumsum([0, *(len(each.grams.buckets) for each in lessons)])
        starts = np.concatenate([[0], np.cumsum(is_kept)])[ends]
        used = np.flatnonzero(is_used)
        return csr_array((values[is_kept], columns, starts), shape=(len(lessons), len(used))), used

    def known_without(self, lesson: Lesson) -> float:
        """Return the share of a lesson's n-grams that would be known if it had not been learned."""
        buckets = lesson.grams.buckets
        return known_share(lesson.grams, (self.frequency[buckets] > 1) & (self.rows[buckets] >= 0))


class _Ridge:
    """Weights for the vocabulary and for the waves of any sentence vectors, with a column per label."""

    def __init__(self, lessons: Sequence[Lesson], labels: list[str]) -> None:
        self.labels = np.array(labels, object)
        self.vocabulary = _Vocabulary(lessons, min(_MAX_BUCKETS, _MAX_WEIGHTS // max(1, len(labels))))
        width = _vectors(lessons[:1]).shape[1]
        signs = np.random.default_rng(0).choice([-1, 1], (width, _DIRECTIONS if width else 0))
        self.directions = (_SHARPNESS**0.5 * signs).astype(np.float32)
        self.weights = np.zeros((len(self.vocabulary.buckets), len(labels)), np.float32)
        self.wave_weights = np.zeros((2 * signs.shape[1], len(labels)), np.float32)

    def targets(self, lessons: Sequence[Lesson]) -> Floats:
        return (np.array([each.label for each in lessons], object)[:, None] == self.labels).astype(np.float32)

    def step(self, lessons: Sequence[Lesson], duals: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Fit one block, given its dual weights so far. Returns their change, and the inverted kernel."""
        from scipy.linalg import inv

        grams, rows = self.vocabulary.matrix(lessons)
        vectors = _WAVE_SCALE * waves(_vectors(lessons), self.directions)
        kernel = _products(grams) + vectors @ vectors.T
        kernel[np.diag_indices_from(kernel)] += _PENALTY
        inverse = inv(kernel, overwrite_a=True, check_finite=False)
        weights = self.weights[rows]
        residuals = self.targets(lessons) - grams @ weights - vectors @ self.wave_weights
        change = inverse @ (residuals - _PENALTY * duals)
        self.weights[rows] = weights + grams.T @ change
        self.wave_weights += vectors.T @ change
        return change, inverse

    def descend(self, lessons: Sequence[Lesson]) -> None:
        duals = np.zeros((len(lessons), len(self.labels)), np.float32)
        starts = list(range(0, len(lessons), _BLOCK)) * _PASSES
        for start in tqdm(
            starts, "student", unit=" blocks", delay=5, mininterval=2, leave=False, disable=None
        ):
            block = slice(start, start + _BLOCK)
            duals[block] += self.step(lessons[block], duals[block])[0]

    def finish(self, groups: Sequence[Sequence[Lesson]]) -> dict[Lesson, Floats]:
        """Fit the last block. Returns each lesson's scores as they would be without its group."""
        lessons = [lesson for group in groups for lesson in group]
        duals, inverse = self.step(lessons)
        scores, start = self.targets(lessons), 0
        for group in groups:
            own = slice(start, start + len(group))
            scores[own] -= np.linalg.solve(inverse[own, own], duals[own])
            start = own.stop
        return dict(zip(lessons, scores, strict=True))


def _vectors(lessons: Sequence[Lesson]) -> Floats:
    return np.array([() if each.vector is None else each.vector for each in lessons], np.float32)


def _products(grams: "csr_array") -> Floats:
    """Return the dot product of every two rows."""
    is_common = np.bincount(grams.indices, minlength=grams.shape[1]) > _DENSE_SHARE * grams.shape[0]
    common, rare = grams[:, np.flatnonzero(is_common)].toarray(), grams[:, np.flatnonzero(~is_common)]
    return common @ common.T + (rare @ rare.T).toarray()


def _reply_forms(lessons: Sequence[Lesson]) -> dict[str, str]:
    """Return the commonest reply for each label. There is none if the replies are mostly prose."""
    counts = Counter((each.label, reply) for each in lessons if each.label for reply in set(each.replies))
    forms = {pair: count for pair, count in counts.most_common() if count >= _REPEATS_OF_A_FORM}
    if sum(forms.values()) < _LEAST_FORMULAIC_SHARE * counts.total():
        return {}
    return dict(reversed(forms.keys()))


def _labels(lessons: Sequence[Lesson]) -> list[str]:
    """Return the labels to learn. Without a closed set, a rare one may be a user's words, and is left out."""
    counts = Counter(each.label for each in lessons if each.label)
    listed = {each.label for each in lessons if each.question.options}
    common = counts.most_common(_MAX_LABELS)
    return sorted(label for label, count in common if label in listed or count >= _REPEATS_OF_A_FORM)


def teach(data: LabelledBatch, seed: int) -> Taught:
    """Fit a student to the rows and to the further lessons of their languages. A text counts once."""
    assert data.lessons is not None and data.course is not None
    ranks, languages = random_ranks(data, seed), set(data.batch.languages)
    by_group: dict[int, dict[str, Lesson]] = defaultdict(dict)
    for rank, lesson in zip(ranks.tolist(), data.lessons, strict=True):
        by_group[rank].setdefault(text_of(lesson.question), lesson)
    further = {
        text_of(each.question): each for each in data.course.further if each.question.language in languages
    }

    random = np.random.default_rng(seed)
    order = random.permutation(len(by_group))
    fits_last = np.cumsum([len(by_group[rank]) for rank in order]) <= _LAST_BLOCK
    last = [list(by_group[rank].values()) for rank in order[fits_last]]
    earlier = [*further.values(), *(each for rank in order[~fits_last] for each in by_group[rank].values())]
    earlier = [earlier[at] for at in random.permutation(len(earlier))]
    room = _LAST_BLOCK - sum(map(len, last))
    last, earlier = last + [[each] for each in earlier[:room]], earlier[room:]

    lessons = [*earlier, *(lesson for group in last for lesson in group)]
    ridge = _Ridge(lessons, _labels(lessons))
    ridge.descend(earlier)
    scores = ridge.finish(last)
    known = {lesson: ridge.vocabulary.known_without(lesson) for lesson in scores}
    student = _student(ridge, lessons, scores, list(known.values()), data.course.encoder)

    rows = np.flatnonzero(np.isin(ranks, order[fits_last]))
    firsts = [by_group[ranks[row]][text_of(data.lessons[row].question)] for row in rows]
    opinions = [student.opinion(each.question, scores[each], known[each]) for each in firsts]
    return Taught(student, student.labelled(data.take(rows), opinions))


def _student(
    ridge: _Ridge,
    lessons: Sequence[Lesson],
    scores: dict[Lesson, Floats],
    known: list[float],
    encoder: str | None,
) -> Student:
    """Return the student to save, with its confidence calibrated on the held-out `scores`."""
    vocabulary, labels = ridge.vocabulary, ridge.labels.tolist()
    is_right = [bool(labels) and labels[own.argmax()] == lesson.label for lesson, own in scores.items()]
    scales = np.abs(ridge.weights).max(axis=1, initial=1e-12) / np.iinfo(np.int8).max
    # Scores differ by tenths, which the penalty of a logistic regression would flatten.
    stretch = 10.0
    fitted = Logistic.fit(
        stretch * np.array([leading_scores(own) for own in scores.values()]), np.array(is_right)
    )
    return Student(
        labels=labels,
        replies=_reply_forms(lessons),
        buckets=Array.of(vocabulary.buckets, "<i4"),
        rarity=Array.of(vocabulary.rarity[vocabulary.buckets], "<f4"),
        unseen_rarity=vocabulary.unseen_rarity,
        weights=Array.of(np.rint(ridge.weights / scales[:, None]), "|i1"),
        scales=Array.of(scales, "<f4"),
        encoder=encoder,
        directions=Array.of(ridge.directions, "<f4") if encoder else None,
        wave_weights=Array.of(_WAVE_SCALE * ridge.wave_weights, "<f4") if encoder else None,
        calibration=fitted.replace(weights=[stretch * weight for weight in fitted.weights]),
        least_known=float(np.quantile(known, _UNFAMILIAR_SHARE)),
        mean_length=max(1.0, float(np.mean([len(text_of(each.question)) for each in lessons]))),
        lessons=len(lessons),
    )
