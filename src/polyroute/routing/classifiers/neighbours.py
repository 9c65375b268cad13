"""Retrieval: a row's label is estimated from the nearest training rows of the same route.

A training row is kept as the signs of random projections of its vector (a SimHash). That is small, and unlike
the hashed n-grams themselves, it cannot be read back letter by letter.
"""

from base64 import b64decode, b64encode
from functools import cache, cached_property
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from polyroute.base.components import Component
from polyroute.features.embedding import QUESTION_VECTOR
from polyroute.routing.classifiers.base import Classifier, Inputs, Model
from polyroute.routing.classifiers.encoding import Scaler
from polyroute.table.batch import Flags, Floats, Integers, Names

# Saved routers hold this many signs per row, so it cannot change.
_SIGNS = 512
# A language's rate counts as much as its route's once it has this many rows.
_ROWS_TO_TRUST_LANGUAGE = 20
# Rows whose similarities differ by less are equally near, so that rounding picks no neighbour.
_TIE = 1e-5
_LEAST_PROBABILITY = 0.01
# Rows are handled this many at a time, which bounds the memory.
_BLOCK_ROWS = 500


@cache
def _directions(width: int) -> Floats:
    """Return random directions by [dimension, sign]. NumPy keeps `RandomState` alike in every release."""
    return np.random.RandomState(0).standard_normal((width, _SIGNS)).astype(np.float32)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _blocks(rows: Integers) -> list[Integers]:
    return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]


def _category(inputs: Inputs, name: str) -> Names:
    """Return a category's values, or blanks: `pair` has no route, and the language may have been dropped."""
    return inputs.categories.get(name, np.full(len(inputs), "", object))


def _question_values(inputs: Inputs, columns: list[int]) -> Floats:
    """Return these columns of the question's features, or without any, its n-grams."""
    if columns:
        return np.nan_to_num(inputs.question[:, columns])
    assert inputs.grams is not None
    return np.unpackbits(inputs.grams, axis=1)  # type: ignore[return-value]


def _response_values(inputs: Inputs) -> Floats:
    return inputs.flat()[:, inputs.question.shape[1] :]


class Space(Component):
    """Turns rows into vectors whose cosine is their similarity. Without `columns`, it reads the n-grams."""

    columns: list[int]
    centre: list[float]
    weights: list[float]
    scaler: Scaler
    response_weight: float

    @classmethod
    def fit(cls, inputs: Inputs, response_weight: float) -> Self:
        names = dict.fromkeys(inputs.question_columns)  # `upfront` repeats them for each route.
        columns = [index for index, name in enumerate(names) if name.startswith(QUESTION_VECTOR)]
        centre = _question_values(inputs, columns).mean(axis=0)
        # An n-gram counts by its inverse document frequency.
        weights = np.ones(len(centre)) if columns else 1 - np.log(centre.clip(min=1 / len(inputs)))
        scaler = Scaler.fit(_response_values(inputs))
        return cls(
            columns=columns,
            centre=centre.astype(float).round(5).tolist(),
            weights=weights.round(2).tolist(),
            scaler=scaler,
            response_weight=response_weight if scaler.width else 0,
        )

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.centre, np.float32), np.array(self.weights, np.float32)

    def project(self, inputs: Inputs) -> Floats:
        """Return the projections of each row's unit vector, by [row, sign]."""
        centre, weights = self._arrays
        question = _unit((_question_values(inputs, self.columns) - centre) * weights)
        responses = _unit(self.scaler(_response_values(inputs)))
        parts = [(1 - self.response_weight) ** 0.5 * question, self.response_weight**0.5 * responses]
        vectors = np.hstack(parts, dtype=np.float32)
        return vectors @ _directions(vectors.shape[1])


class Memory(Component):
    """One route's training rows: their signs in Base64, and how far each label lies from its usual rate."""

    rate: float
    language_rates: dict[str, float]
    signs: str = ""
    residuals: list[float] = []

    @classmethod
    def of_rates(cls, labels: Flags, languages: Names) -> Self:
        """Return a memory that has no rows yet. A small language's rate is drawn toward the overall one."""
        rate, language_rates = float(labels.mean()), {}
        for language in sorted(set(languages)):
            own = labels[languages == language]
            total = own.sum() + _ROWS_TO_TRUST_LANGUAGE * rate
            language_rates[language] = float(total / (len(own) + _ROWS_TO_TRUST_LANGUAGE))
        return cls(rate=rate, language_rates=language_rates)

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if 8 * len(b64decode(self.signs)) != _SIGNS * len(self.residuals):
            raise ValueError("the stored rows and their labels differ in number")
        return self

    def rates(self, languages: Names) -> Floats:
        return np.array([self.language_rates.get(language, self.rate) for language in languages])

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats]:
        """The rows, scaled so that a projection's product with one estimates their cosine; and residuals."""
        bits = np.unpackbits(np.frombuffer(b64decode(self.signs), np.uint8)).reshape(-1, _SIGNS)
        step = np.float32(np.sqrt(np.pi / 2) / _SIGNS)
        return np.where(bits, step, -step), np.array(self.residuals, np.float32)

    def correction(self, projections: Floats, neighbours: int, smoothing: float) -> Floats:
        """Return the mean residual of each row's neighbours, which weigh by their squared similarity."""
        rows, residuals = self._arrays
        if not len(rows):
            return np.zeros(len(projections))
        similarity = projections @ rows.T
        rank = max(0, len(rows) - neighbours)
        farthest = np.partition(similarity, rank, axis=1)[:, rank, None]
        weights = np.where(similarity >= farthest - _TIE, similarity.clip(min=0) ** 2, 0)
        return weights @ residuals / (weights.sum(axis=1) + smoothing)


class NeighboursModel(Model):
    """Each route's rate in the row's language, corrected by the labels of the nearest training rows."""

    space: Space
    routes: dict[str, Memory]
    neighbours: int
    smoothing: float

    def logits(self, inputs: Inputs) -> Floats:
        routes, languages = _category(inputs, "route"), _category(inputs, "language")
        estimates = np.full(len(inputs), 0.5)
        for route, memory in self.routes.items():
            for rows in _blocks(np.flatnonzero(routes == route)):
                projections = self.space.project(inputs.take(rows))
                correction = memory.correction(projections, self.neighbours, self.smoothing)
                estimates[rows] = memory.rates(languages[rows]) + correction
        estimates = estimates.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.log(estimates / (1 - estimates))


class Neighbours(Classifier):
    """k nearest neighbours, by the question's n-grams or by its vector if the features have one."""

    name: str = "knn"
    neighbours: PositiveInt = 30
    smoothing: PositiveFloat = 1.0
    response_weight: float = Field(default=0.7, ge=0, le=1)
    max_rows: PositiveInt = 20_000

    takes_fractions = True

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> NeighboursModel:
        kept = self._sample(ids, seed)
        space = Space.fit(inputs.take(kept), self.response_weight)
        routes, languages = _category(inputs, "route"), _category(inputs, "language")
        memories = {}
        for route in sorted(set(routes)):
            memory = Memory.of_rates(labels[routes == route], languages[routes == route])
            own = kept[routes[kept] == route]
            signs = b"".join(np.packbits(space.project(inputs.take(rows)) > 0).data for rows in _blocks(own))
            residuals = (labels[own] - memory.rates(languages[own])).round(3)
            memories[route] = memory.replace(signs=b64encode(signs).decode(), residuals=residuals.tolist())
        return NeighboursModel(
            space=space, routes=memories, neighbours=self.neighbours, smoothing=self.smoothing
        )

    def _sample(self, ids: Names, seed: int) -> Integers:
        """Return at most `max_rows` rows, taken question by question so that routes share their questions."""
        questions, of_row = np.unique(ids, return_inverse=True)
        ranks = np.random.default_rng(seed).permutation(len(questions))
        return np.sort(np.argsort(ranks[of_row], kind="stable")[: self.max_rows])
