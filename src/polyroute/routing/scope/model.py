"""A logistic regression per task, of its training questions against everyday messages."""

import csv
import random
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

from polyroute.base.components import Component
from polyroute.records import Question
from polyroute.routing.scope.traits import Traits, form_traits, phrase_traits
from polyroute.tasks import get_task

# The log-odds that a question needs. Rewriting a message does more harm than missing a question, so the bar
# is above even. A list of options is evidence of its own, which lowers it.
_BAR, _BAR_WITH_OPTIONS = 1.25, -1.0
_MAX_QUESTIONS = 600
_SENTENCE_END = re.compile(r"(?<=\D\D[.!?])\s+|(?<=[。！？।؟])(?=.)|\n")


class _Message(NamedTuple):
    text: str
    language: str


class Weights(Component):
    bias: float
    by_trait: dict[str, float]

    @classmethod
    def fit(cls, questions: Sequence[Traits], messages: Sequence[Traits]) -> Self:
        from sklearn.linear_model import LogisticRegression

        names = list(questions[0])
        rows = [[traits[name] for name in names] for traits in (*questions, *messages)]
        labels = [1] * len(questions) + [0] * len(messages)
        # Each side weighs as much as the messages do, so that few questions are regularised like many.
        weights = {0: 1.0, 1: len(messages) / len(questions)}
        fitted = LogisticRegression(class_weight=weights, max_iter=1000).fit(rows, labels)
        by_trait = dict(zip(names, fitted.coef_[0].round(3).tolist(), strict=True))
        return cls(bias=round(float(fitted.intercept_[0]), 3), by_trait=by_trait)

    def log_odds(self, traits: Traits) -> float:
        return self.bias + sum(weight * traits.get(name, 0.0) for name, weight in self.by_trait.items())


class _Traits(NamedTuple):
    """The traits of some texts: by form for all, and with phrases for those whose language has a list."""

    form: list[Traits]
    with_phrases: list[Traits]

    @classmethod
    def of(cls, texts: Sequence[_Message]) -> Self:
        pairs = [(form_traits(*text), phrase_traits(*text)) for text in texts]
        return cls([form for form, _ in pairs], [form | phrases for form, phrases in pairs if phrases])


@cache
def _everyday_traits() -> _Traits:
    """The traits of the shipped messages.

    Those are short and most hold numbers, which says nothing about messages at large. So each also counts
    after another one in its language, and without its numbers.
    """
    with files(__package__).joinpath("everyday.csv").open(encoding="utf-8") as file:
        messages = [_Message(row["text"], row["language"]) for row in csv.DictReader(file)]
    chance, variants = random.Random(0), []
    for text, language in messages:
        before = chance.choice([other.text for other in messages if other.language == language])
        variants += [_Message(f"{before} {text}", language), _Message(re.sub(r"\d+", "", text), language)]
    return _Traits.of(messages + variants)


def _as_typed(question: Question) -> _Message:
    """A question as a person might put it: its last two sentences, with a question mark if it has no end."""
    ending = " ".join(_SENTENCE_END.split(question.text.strip())[-2:])
    return _Message(f"{ending}?" if ending[-1:].isalnum() else ending, question.language)


class TaskScope(Component):
    """`by_form` serves the languages that have no list of phrases."""

    by_form: Weights
    with_phrases: Weights | None

    @classmethod
    def fit(cls, questions: Sequence[Question]) -> Self:
        sample = random.Random(0).sample(questions, min(len(questions), _MAX_QUESTIONS))
        texts = [_Message(question.text, question.language) for question in sample]
        own, everyday = _Traits.of([*texts, *map(_as_typed, sample)]), _everyday_traits()
        return cls(
            by_form=Weights.fit(own.form, everyday.form),
            with_phrases=Weights.fit(own.with_phrases, everyday.with_phrases) if own.with_phrases else None,
        )

    def log_odds(self, text: str, language: str) -> float:
        form, phrases = form_traits(text, language), phrase_traits(text, language)
        weights = self.with_phrases if phrases and self.with_phrases else self.by_form
        return weights.log_odds(form | phrases)


class Scope(Component):
    """The kinds of question that a router knows. It holds weights, and none of the questions' text."""

    tasks: dict[str, TaskScope]

    @classmethod
    def fit(cls, questions: Iterable[Question]) -> Self:
        """A free-form task takes any message, so it needs no weights."""
        by_task: dict[str, list[Question]] = {}
        for question in questions:
            if not get_task(question.task).free_form:
                by_task.setdefault(question.task, []).append(question)
        return cls(tasks={task: TaskScope.fit(own) for task, own in sorted(by_task.items())})

    @classmethod
    @cache
    def stock(cls) -> Self:
        """For a router that has none: fitted to MGSM and Global-MMLU-Lite by benchmarks/scope.py."""
        return cls.model_validate_json(files(__package__).joinpath("stock.json").read_bytes())

    def task_of(self, text: str, language: str, options: Sequence[str], among: Iterable[str]) -> str | None:
        """The task, of those given, whose questions the text is most like; None if it is like none."""
        suited = [task for task in among if task in self.tasks and get_task(task).suits(options, None)]
        odds = {task: self.tasks[task].log_odds(text, language) for task in suited}
        best = max(odds, key=odds.__getitem__, default=None)
        return best if best and odds[best] >= (_BAR_WITH_OPTIONS if options else _BAR) else None
