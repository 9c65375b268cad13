"""A row of a user's table, and the example that it holds.

`Row` is lenient: it trims texts, removes labels from options and accepts a gold in many forms. The rows of
logs and of exports are its subclasses in `polyroute.logs`, which override the steps that differ for them.
"""

import json
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, ClassVar

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.records import Example, Question, Reference, Response
from polyroute.rows.cells import cell_text, items, looks_like_texts, parse_structure
from polyroute.rows.fields import Fields
from polyroute.rows.golds import Gold, latin_letter, without_labels, without_working
from polyroute.rows.layout import Columns
from polyroute.rows.tables import Line
from polyroute.tasks import Task, default_task, get_task

# A question that is shorter, such as "ok", says too little of its language, and is read with its context.
TELLING_CHARS = 40


class Row(Fields):
    """A question with its golds, and perhaps a response, as a person or a script put them in a table."""

    # The values of the field `language` which ask for it to be detected.
    undetected_languages: ClassVar[tuple[str, ...]] = ("auto",)
    # Why the row cannot be read, if that showed while its kind was told.
    fault: str | None = None

    def __init__(self, line: Line, columns: Columns) -> None:
        super().__init__(line, columns)
        self.detects_language = cell_text(self.cell("language")).strip().lower() in self.undetected_languages

    @property
    def has_id(self) -> bool:
        return self.has("id")

    def users_text(self) -> str:
        """The text in which to detect the row's language."""
        question = cell_text(self.cell("question"))
        return (
            question if len(question) >= TELLING_CHARS else f"{question}\n{cell_text(self.cell('context'))}"
        )

    def example(self, dataset: str, likely_task: str) -> Example:
        """The row's example. `likely_task` is its task if it names none, and has no options or context."""
        if self.fault or not self.has("question"):
            raise self.error(self.fault or "it holds no chat request")
        language, given_options = self.language(), self.texts("options")
        task = self._task(given_options, likely_task)
        options, labels = (
            self._unlabelled(given_options, language) if task.shows_letters else (given_options, ())
        )
        given_options_en = self.texts("options_en")
        question = Question(
            text=self._question_text(),
            language=language,
            task=task.name,
            options=options,
            context=self.text("context") or None,
            subject=self.text("subject") or None,
            category=self.text("category") or None,
            dataset=dataset,
            request=self._request(),
            ignored_fields=self._ignored_fields(),
            use=self.text("use") or None,
            streamed=self.flag("streamed") or None,
        )
        gold, *alternatives = self._golds(question, labels) or [""]
        reference = Reference(
            answer=gold,
            question_en=self.text("question_en") or None,
            options_en=self._unlabelled(given_options_en, "en")[0],
            subset=self._subset() or None,
            alternatives=tuple(alternatives),
            context_en=self.text("context_en") or None,
            answer_en=self.text("answer_en") or None,
            audited=self._audited(),
        )
        if self.has_id:
            key = self.name("id")
        elif question.request:
            key = digest(question.request)
        elif reference.question_en:  # So that translations of one question share their id.
            key = digest([reference.question_en, given_options_en])
        else:
            key = digest([question.text, given_options, question.context])
        return Example(key, question, reference)

    def _task(self, options: Sequence[str], likely: str) -> Task:
        context = self.text("context")
        name = self.text("task").lower() or (default_task(options, context) if options or context else likely)
        try:
            return get_task(name)
        except UserError as error:
            problem = str(error).rstrip(".")
            advice = f"If the column means something else, set {self.layout.prefix}columns.task=[]"
            raise self.error(f"{problem[0].lower()}{problem[1:]}. {advice}") from None

    def _question_text(self) -> str:
        return self.required("question")

    def _unlabelled(self, options: tuple[str, ...], language: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return without_labels(options, language)

    def _request(self) -> str | None:
        """The chat request that asked the question, as JSON. A plain question has none."""
        return None

    def _ignored_fields(self) -> tuple[str, ...]:
        """The names in a list, or in a text with commas between them."""
        cell = self.cell("ignored_fields")
        if isinstance(cell, str) and not cell.lstrip().startswith("["):
            return tuple(filter(None, map(str.strip, cell.split(","))))
        return self.texts("ignored_fields")

    def _subset(self) -> str:
        return self.text("subset").upper().strip("-")

    def _audited(self) -> bool | None:
        """A column `audited` may mean anything in a user's table, so the layout must name it."""
        return self.flag("audited") if "audited" in self.layout.columns else None

    def needs_gold(self) -> bool:
        """Whether the row's responses could not be scored without a gold."""
        is_free_form = bool(self.text("task")) and self._task((), "").free_form
        return bool(self.columns.keys["answer"]) and not self.text("score") and not is_free_form

    def _answer_cell(self) -> Any:
        """The field `answer`, as a list if it spells one."""
        cell = self.cell("answer")
        if not (isinstance(cell, str) and looks_like_texts(cell.strip())):
            return cell
        if (listed := parse_structure(cell.strip())) is None:
            raise self.error('\'answer\' looks like a list, but is not a whole one such as ["one", "two"]')
        return listed

    def _gold_cells(self) -> list[Any]:
        """Each gold, as the file has it. For `json` and `tools`, a list or an object is one gold."""
        if self.text("task").lower() in ("json", "tools"):
            cell = self.cell("answer")
            whole = json.dumps(cell, default=str) if isinstance(cell, list | dict) else cell_text(cell)
            return [each for each in (whole, *self.texts("other_answers")) if each.strip() not in ("", "[]")]
        golds = (*items(self._answer_cell()), *self.texts("other_answers"))
        return [each for each in golds if cell_text(each).strip()]

    def final_golds(self) -> list[Any]:
        """Each gold, without any working before its result."""
        return list(map(without_working, self._gold_cells()))

    def _golds(self, question: Question, labels: Sequence[str]) -> tuple[str, ...]:
        """The golds in the form that the task scores by. `labels` are those that the options came with."""
        task = get_task(question.task)
        cells = self._gold_cells() if task.free_form else self.final_golds()
        if question.options and task.shows_letters:
            cells = self._as_letters(cells, question, labels)
        golds = (Gold(self, cell, self._trim(self._untrimmed(cell))) for cell in cells)
        return tuple(dict.fromkeys(task.gold(gold, question) for gold in golds))

    def _as_letters(self, golds: list[Any], question: Question, labels: Sequence[str]) -> list[Any]:
        labelled = dict(zip(self.texts("options"), labels, strict=False))
        return [latin_letter(self, labelled.get(gold, gold), question, labels) for gold in golds]

    def own_column(self, name: str) -> Any:
        """The cell of a column that only polyroute writes. In a user's table, such a column is not read."""
        return None

    def reply_text(self, option_logprobs: Sequence[float]) -> str:
        """The reply. One that is only probabilities gives the likeliest option."""
        text = self.raw("response")
        if text or not option_logprobs:
            return text
        return ascii_uppercase[option_logprobs.index(max(option_logprobs))]

    def finish_reason(self) -> str:
        return self.text("finish_reason").lower()

    def steps(self, calls: int | None) -> tuple[str, ...]:
        """The texts of the calls before the last one."""
        return (self.raw("translation"),) if calls == 2 and self.text("translation") else ()

    def failure(self, response: Response, score: float | None) -> str | None:
        """The error if the row is a failed request, as it is if nothing explains a blank reply."""
        has_failed = response.finish_reason == "error" or (response.is_empty and score is None)
        return "imported as failed" if has_failed else None


def record_cells(record: Question | Reference | Response) -> dict[str, Any]:
    """A record's fields, as cells of their names."""
    values = ((name, getattr(record, name)) for name in record.__dataclass_fields__)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values}


def example_cells(example: Example) -> dict[str, Any]:
    """An example as the cells of a row, without those that belong to its dataset or to one response."""
    cells = {"id": example.id, **record_cells(example.question), **record_cells(example.reference)}
    cells |= {
        "question": cells["text"],
        "answer": cells["answer"] or None,
        "other_answers": cells["alternatives"],
    }
    return {
        name: cell for name, cell in cells.items() if name not in ("text", "alternatives", "dataset", "score")
    }
