"""From a table's rows to checked examples, and back."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.cells import cell_text
from polyroute.datasets.golds import final_golds, read_golds, without_labels
from polyroute.datasets.rows import PREVIEW_ROWS, Row
from polyroute.records import Example, Question, Reference
from polyroute.tasks import Task, default_task, get_task

log = logging.getLogger(__name__)
_GOLD_COLUMN = re.compile(
    r"answer|gold|target|solution|truth|expected|correct|^(?:label|reference|key|gt)s?$"
    r"|antwort|lösung|réponse|respuesta|resposta|jibu|ответ|答案|正解|정답"
)
_CLASS_LABEL = re.compile(r"\d|[A-J]|entailment|neutral|contradiction")
_TWO_LETTERS = re.compile(r"[^\W\d_]{2}")
# Languages that share less of their ids are taken for unrelated, which a user should know.
_LEAST_SHARED_IDS = 0.25


def _names_no_task(row: Row) -> bool:
    return not (row.exact or row.text("task") or row.texts("options"))


def _refuse_class_labels(rows: Sequence[Row]) -> None:
    """Golds such as `2` or `C` without options would be scored as a span or a number, and always wrong."""
    golds = [(row, cell_text(gold).strip()) for row in rows for gold in final_golds(row)[:1]]
    if not golds or not all(_CLASS_LABEL.fullmatch(gold) for _, gold in golds):
        return
    row, gold = golds[0]
    if row.text("context"):
        is_label = 2 * sum(each in other.text("context").split() for other, each in golds) < len(golds)
    else:
        is_label = not gold.isdecimal() or row.columns("answer") == ["label"]
    if is_label:
        prefix = row.layout.prefix
        raise row.error(
            f"the answer '{gold}' looks like the label of an option, and there are no options. Name their "
            f"columns with {prefix}columns.options=[a,b,c], or give them once for the file with "
            f"{prefix}values.options=[yes,maybe,no]. If it is no label, set {prefix}values.task=NAME"
        )


def _likely_task(preview: Sequence[Row]) -> str:
    """The task of the rows that name none, and have neither options nor a context."""
    undecided = [row for row in preview if _names_no_task(row)]
    _refuse_class_labels(undecided)
    bare = [row for row in undecided if not row.text("context")]
    golds = [cell_text(gold) for row in bare for gold in final_golds(row)[:1]]
    if bare and not golds:
        task, reason = "open", "has no gold"
    elif 2 * sum(bool(_TWO_LETTERS.search(gold)) and not gold[0].isdigit() for gold in golds) > len(golds):
        task, reason = "short", "has answers in words"
    else:
        return default_task((), None)
    log.info(
        "%s %s, so its task is %s. For another, set %svalues.task=NAME.",
        bare[0].place.rpartition(", ")[0], reason, task, bare[0].layout.prefix,
    )  # fmt: skip
    return task


def _task(row: Row, options: Sequence[str], likely: str) -> Task:
    context = row.text("context")
    name = row.text("task").lower() or (default_task(options, context) if options or context else likely)
    try:
        return get_task(name)
    except UserError as error:
        problem = str(error).rstrip(".")
        raise row.error(problem[0].lower() + problem[1:]) from None


def _needs_gold(row: Row) -> bool:
    """Whether a row could not be scored without one."""
    is_free_form = bool(row.text("task")) and _task(row, (), "").free_form
    return not (row.exact or row.text("score") or is_free_form or not row.columns("answer"))


def _refuse_misnamed_gold(row: Row) -> None:
    if row.has("answer") or not _needs_gold(row):
        return
    if likely := [name for name in row.unused_columns() if _GOLD_COLUMN.search(name)]:
        setting = f"{row.layout.prefix}columns.answer"
        raise row.error(
            f"no column 'answer', but '{likely[0]}' may hold the gold. Set {setting}={likely[0]} to use it, "
            f"or {setting}=[] to go on without gold"
        )


def _example(row: Row, dataset: str, likely_task: str) -> Example:
    language, given_options = row.language(), row.texts("options")
    options, labels = (given_options, ()) if row.exact else without_labels(given_options, language)
    options_en = row.texts("options_en")
    question = Question(
        # An exported failure has no question if no route answered it.
        text=row.text("question") if row.exact and row.column("error") else row.required("question"),
        language=language,
        task=_task(row, options, likely_task).name,
        options=options,
        context=row.text("context") or None,
        subject=row.text("subject") or None,
        category=row.text("category") or None,
        dataset=dataset,
    )
    gold, *alternatives = read_golds(row, question, labels) or [""]
    subset = row.text("subset")
    reference = Reference(
        answer=gold,
        question_en=row.text("question_en") or None,
        options_en=options_en if row.exact else without_labels(options_en, "en")[0],
        subset=(subset if row.exact else subset.upper().strip("-")) or None,
        alternatives=tuple(alternatives),
        context_en=row.text("context_en") or None,
        answer_en=row.text("answer_en") or None,
    )
    if row.has("id"):
        return Example(row.name("id"), question, reference)
    english = [reference.question_en, options_en] if reference.question_en else None
    return Example(digest(english or [question.text, given_options, question.context]), question, reference)


def _refuse_blank_gold(row: Row) -> None:
    if row.has("answer") and not cell_text(row.cell("answer")).strip() and _needs_gold(row):
        raise row.error("'answer' is empty. Fill it in, write [] if it has no gold, or remove the row")


def _warn_of_no_gold(first: Row, count: int) -> None:
    where, hint = f"{first.place} and {count - 1:,} more rows" if count > 1 else first.place, ""
    if unused := ", ".join(first.unused_columns())[:300]:
        hint = f" If one of {unused} holds it, set {first.layout.prefix}columns.answer=NAME."
    log.warning("%s: there is no gold 'answer', so responses cannot be scored.%s", where, hint)


def with_examples(
    rows: Iterator[Row], dataset: str | None = None, on_error: Callable[[Row, UserError], None] | None = None
) -> Iterator[tuple[Row, Example]]:
    """Each row of one table with its example. Without `dataset`, the rows name theirs.

    With `on_error`, a faulty row goes to that function and is left out.
    """
    preview = list(islice(rows, PREVIEW_ROWS))
    has_gold = any(map(final_golds, preview))
    if preview and not has_gold:
        _refuse_misnamed_gold(preview[0])
    likely_task = _likely_task(preview)
    without_gold, first_without_gold = 0, None
    for row in chain(preview, rows):
        try:
            example = _example(row, dataset or row.name("dataset"), likely_task)
            if has_gold and not example.reference.answer:
                _refuse_blank_gold(row)
        except UserError as error:
            if on_error is None:
                raise
            on_error(row, error)
            continue
        if not example.reference.answer and _needs_gold(row):
            without_gold, first_without_gold = without_gold + 1, first_without_gold or row
        yield row, example
    if first_without_gold:
        _warn_of_no_gold(first_without_gold, without_gold)


def example_cells(example: Example) -> dict[str, Any]:
    """An example as the cells of a row."""
    question, reference = example.question, example.reference
    return {
        "id": example.id,
        "language": question.language,
        "task": question.task,
        "question": question.text,
        "options": list(question.options),
        "context": question.context,
        "answer": reference.answer or None,
        "other_answers": list(reference.alternatives),
        "subject": question.subject,
        "category": question.category,
        "subset": reference.subset,
        "question_en": reference.question_en,
        "options_en": list(reference.options_en),
        "context_en": reference.context_en,
        "answer_en": reference.answer_en,
    }


def _are_known_to_differ(examples: Iterable[Example]) -> bool:
    """Whether all have an English version, and those show that no two ids are translations of each other."""
    first_ids: dict[tuple[str, ...], str] = {}
    for example in examples:
        text, options = example.reference.question_en, example.reference.options_en
        if not text or first_ids.setdefault((text, *options), example.id) != example.id:
            return False
    return True


def warn_of_unshared_ids(dataset: str, examples: Sequence[Example]) -> None:
    """Log a warning if a language has few ids in common with the others."""
    if _are_known_to_differ(examples):
        return
    by_language: dict[str, set[str]] = defaultdict(set)
    for example in examples:
        by_language[example.question.language].add(example.id)
    uses = Counter(key for own in by_language.values() for key in own)
    # A large language is not blamed for ids that the smaller ones cannot have.
    total = sum(uses.values())
    apart = [
        language
        for language, own in by_language.items()
        if sum(uses[key] > 1 for key in own) < _LEAST_SHARED_IDS * min(len(own), total - len(own))
    ]
    if apart:
        log.warning(
            "The languages of %s barely share ids (%s): %d questions have %d ids. If they are translations, "
            "give each the `id` of its original, or else a split will train on translations of its test "
            "questions.",
            dataset, ", ".join(sorted(apart)), total, len(uses),
        )  # fmt: skip
