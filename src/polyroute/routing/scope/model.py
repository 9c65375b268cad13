"""A logistic regression per task, of its training questions against everyday messages."""

import csv
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, Self

from polyroute.base.components import Component
from polyroute.base.containers import grouped
from polyroute.logs.templates import Request, Template
from polyroute.logs.uses import request_of, templates_of
from polyroute.records import Question
from polyroute.routing.scope.prompts import RequestShape, SharedPrompt, has_history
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
        texts = [_Message(question.text, question.language) for question in questions]
        own, everyday = _Traits.of([*texts, *map(_as_typed, questions)]), _everyday_traits()
        return cls(
            by_form=Weights.fit(own.form, everyday.form),
            with_phrases=Weights.fit(own.with_phrases, everyday.with_phrases) if own.with_phrases else None,
        )

    def log_odds(self, text: str, language: str) -> float:
        form, phrases = form_traits(text, language), phrase_traits(text, language)
        weights = self.with_phrases if phrases and self.with_phrases else self.by_form
        return weights.log_odds(form | phrases)


class Scope(Component):
    """The kinds of question that a router knows. It holds weights and hashes, and none of their text.

    A task that was learned from a log has `templates`, and no request outside them is of that task.
    """

    tasks: dict[str, TaskScope]
    templates: dict[str, list[Template]] = {}
    # What routers of format 3 have in place of `templates`.
    prompts: dict[str, SharedPrompt] = {}

    @classmethod
    def fit(cls, questions: Iterable[Question]) -> Self:
        """No weights are fitted for a free-form task, nor for an only task that its templates tell."""
        by_task = grouped(questions, lambda question: question.task)
        tasks, templates = {}, {}
        for task, own in sorted(by_task.items()):
            if any(question.request for question in own):
                templates[task] = templates_of(list(map(request_of, own)))
            is_told = task in templates and all(each.is_telling for each in templates[task])
            if not (get_task(task).free_form or (is_told and len(by_task) == 1)):
                tasks[task] = TaskScope.fit(random.Random(0).sample(own, min(len(own), _MAX_QUESTIONS)))
        return cls(tasks=tasks, templates=templates)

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

    def tasks_by_prompt(self, request: Mapping[str, Any]) -> list[str]:
        """The tasks whose application's prompt a chat request has."""
        if self.templates:
            return self._matching(Request.of(request), is_telling=True)
        is_chat = has_history(request)
        prompts = {task: prompt for task, prompt in self.prompts.items() if prompt.has_history or not is_chat}
        if not prompts:  # Reading a long chat's words would take longer than passing it on.
            return []
        shape = RequestShape.of(request)
        return [task for task, prompt in prompts.items() if prompt.matches(shape)]

    def tasks_without_prompt(self, request: Mapping[str, Any], among: Iterable[str]) -> list[str]:
        """The tasks, of those given, that a request may be of if its text is like their questions."""
        bare = self._matching(Request.of(request), is_telling=False) if self.templates else []
        told = {*self.templates, *(task for task, prompt in self.prompts.items() if prompt.is_required)}
        return [task for task in among if task in bare or task not in told]

    def _matching(self, request: Request, is_telling: bool) -> list[str]:
        return [
            task
            for task, own in self.templates.items()
            if any(each.is_telling == is_telling and each.matches(request) for each in own)
        ]

    def has_prompt(self, task: str) -> bool:
        return task in self.prompts or any(each.is_telling for each in self.templates.get(task, ()))

    def has_tools(self, task: str) -> bool:
        """Whether the tools of a request with this task's prompt are known to be its application's own."""
        return self.prompts[task].has_tools if task in self.prompts else task in self.templates
