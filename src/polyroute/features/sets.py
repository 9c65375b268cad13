"""A choice of feature groups, and what it yields."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from polyroute.base.components import Component
from polyroute.base.errors import UserError, suggest
from polyroute.base.extras import require
from polyroute.base.parallel import run_all
from polyroute.features.base import FeatureGroup, Matrix
from polyroute.features.cache import Cache
from polyroute.languages.detection import forget_detections
from polyroute.languages.words import forget_words
from polyroute.records import Question
from polyroute.tasks import ParsedResponse


@dataclass(frozen=True)
class Features:
    """The question's features and the response's, with a row per response."""

    question: Matrix
    response: Matrix


def _load_models(group: FeatureGroup, languages: list[str]) -> list[bytes]:
    for language in languages:
        group.load_models(language)
    return [b""] * len(languages)


class FeatureSet(Component):
    name: str
    groups: dict[str, FeatureGroup]
    drop: tuple[str, ...] = ()
    # A saved router's own list, which outlives a change in what its groups declare.
    saved_question_columns: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _check_drop(self) -> Self:
        for name in self.drop:
            if name not in self.groups:
                raise UserError(
                    f"features={self.name} has no group '{name}' to drop. {suggest(name, self.groups)}"
                )
        if not self.active:
            raise UserError("features.drop leaves no feature. Keep at least one group.")
        return self

    @model_validator(mode="after")
    def _check_extras(self) -> Self:
        for name, group in self.active.items():
            if group.extra:
                require(group.extra, f"The feature group {name} of features={self.name}")
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for name, group in self.active.items():
            for column in group.columns:
                if (other := self.group_of[column]) != name:
                    raise UserError(
                        f"The feature groups {name} and {other} both have a column '{column}'. Rename yours."
                    )
        return self

    @cached_property
    def active(self) -> dict[str, FeatureGroup]:
        return {name: group for name, group in self.groups.items() if name not in self.drop}

    @cached_property
    def group_of(self) -> dict[str, str]:
        """The group of each numeric column, in column order."""
        return {column: name for name, group in self.active.items() for column in group.columns}

    @cached_property
    def question_columns(self) -> list[str]:
        if self.saved_question_columns is not None:
            return list(self.saved_question_columns)
        declared = {column for group in self.active.values() for column in group.question_columns}
        return [column for column in self.group_of if column in declared]

    @cached_property
    def response_columns(self) -> list[str]:
        return [column for column in self.group_of if column not in self.question_columns]

    @cached_property
    def _of_question(self) -> NDArray[np.bool_]:
        return np.array([column in self.question_columns for column in self.group_of], bool)

    @property
    def is_heavy(self) -> bool:
        return any(group.heavy for group in self.active.values())

    def categories(self, question: Question) -> dict[str, str]:
        return {
            key: value for group in self.active.values() for key, value in group.categories(question).items()
        }

    def missing_models(self, language: str, cache: Cache) -> list[str]:
        """For each model that a language needs and that does not load, how to get it.

        The cache remembers those that loaded, so that a run on cached features loads none.
        """
        problems = []
        for name, group in {each.cache_name: each for each in self.active.values() if each.heavy}.items():
            try:
                cache.fetch(f"loaded-{name}", [language], partial(_load_models, group))
            except UserError as error:
                problems.append(str(error))
        return problems

    def check_models(self, languages: Iterable[str], cache: Cache, jobs: int) -> None:
        """Raise for all the missing models at once. Translations are in English, so it needs them too."""
        if self.is_heavy:
            work = [(language, cache) for language in dict.fromkeys(["en", *languages])]
            found = run_all(self.missing_models, work, jobs, "loading models")
            if problems := dict.fromkeys(problem for own in found for problem in own):
                raise UserError("\n".join(problems))

    def extract(self, replies: Sequence[ParsedResponse], cache: Cache) -> Features:
        matrix = np.hstack([group.extract(replies, cache) for group in self.active.values()])
        forget_words()
        forget_detections()
        return Features(matrix[:, self._of_question], matrix[:, ~self._of_question])

    def spec(self) -> dict[str, Any]:
        groups = {name: {**group.spec(), "version": group.version} for name, group in self.active.items()}
        return {"name": self.name, "groups": groups, "question_columns": self.question_columns}

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Self:
        groups = {}
        for name, settings in spec["groups"].items():
            groups[name] = FeatureGroup.from_spec(
                {key: value for key, value in settings.items() if key != "version"}
            )
            if groups[name].version != settings["version"]:
                raise UserError(
                    f"The feature group '{name}' has changed since this router was saved. Train it again."
                )
        return cls(name=spec["name"], groups=groups, saved_question_columns=spec["question_columns"])
