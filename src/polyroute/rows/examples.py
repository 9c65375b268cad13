"""From a table's rows to checked examples, and back."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.base import are_few
from polyroute.logs.inference import complete
from polyroute.records import Example, Question, Reference, Response, canonical_request
from polyroute.rows.cells import cell_text
from polyroute.rows.golds import final_golds, read_golds, without_labels
from polyroute.rows.row import PREVIEW_ROWS, OddLanguage, Row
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
# An unused column is named if most of its cells are this long, and are no link or id.
_LONG_BYTES = 60
_ONE_WORD = re.compile(r"[!-~]+")
_NAMED_ROWS = 10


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
        advice = f"If the column means something else, set {row.layout.prefix}columns.task=[]"
        raise row.error(f"{problem[0].lower()}{problem[1:]}. {advice}") from None


def _needs_gold(row: Row) -> bool:
    """Whether a row could not be scored without one."""
    is_free_form = bool(row.text("task")) and _task(row, (), "").free_form
    return not (row.exact or row.is_logged or row.text("score") or is_free_form or not row.columns("answer"))


def _refuse_misnamed_gold(row: Row) -> None:
    if row.has("answer") or not _needs_gold(row):
        return
    if likely := [name for name in row.unused_columns() if _GOLD_COLUMN.search(name)]:
        setting = f"{row.layout.prefix}columns.answer"
        raise row.error(
            f"no column 'answer', but '{likely[0]}' may hold the gold. Set {setting}={likely[0]} to use it, "
            f"or {setting}=[] to go on without gold"
        )


def _ignored_fields(row: Row) -> tuple[str, ...]:
    """A list, or the names themselves with commas between them."""
    cell = row.cell("ignored_fields")
    if isinstance(cell, str) and not cell.lstrip().startswith("["):
        return tuple(filter(None, map(str.strip, cell.split(","))))
    return row.texts("ignored_fields")


def _request(row: Row) -> str | None:
    try:
        return canonical_request(row.chat) if row.chat else None
    except TypeError as error:
        raise row.error(f"its request cannot be written as JSON ({error})") from None


def _example(row: Row, dataset: str, likely_task: str) -> Example:
    if row.fault or not row.has("question"):
        raise row.error(row.fault or "it holds no chat request")
    language, given_options = row.language(), row.texts("options")
    task = _task(row, given_options, likely_task)
    is_as_given = row.exact or not task.shows_letters
    options, labels = (given_options, ()) if is_as_given else without_labels(given_options, language)
    options_en = row.texts("options_en")
    question = Question(
        # An exported failure has no question if no route answered it.
        text=row.text("question") if row.exact and row.column("error") else row.required("question"),
        language=language,
        task=task.name,
        options=options,
        context=row.text("context") or None,
        subject=row.text("subject") or None,
        category=row.text("category") or None,
        dataset=dataset,
        request=_request(row),
        ignored_fields=_ignored_fields(row),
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
        audited=row.flag("audited") if row.is_polyroutes or "audited" in row.layout.columns else None,
    )
    if row.has_id:
        return Example(row.name("id"), question, reference)
    if question.request:
        return Example(digest(question.request), question, reference)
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


def _warn_of_unused_texts(preview: Sequence[Row]) -> None:
    """A passage under a name that polyroute does not know would be missing from every prompt."""
    for name in preview[0].unused_columns() if preview else ():
        texts = [cell_text(row.column(name)).strip() for row in preview]
        long = [text for text in texts if len(text.encode()) >= _LONG_BYTES and not _ONE_WORD.fullmatch(text)]
        if 2 * len(long) > len(texts):
            log.warning(
                "%s: the column '%s' holds long texts, and is not used. If the questions need it as their "
                "passage, set %scolumns.context=%s.",
                preview[0].place.rpartition(", ")[0], name, preview[0].layout.prefix, name,
            )  # fmt: skip


def _warn_of_several_golds(row: Row) -> None:
    log.warning(
        "%s lists several options as its gold, and any one of them counts as right. If all must be picked, "
        "set %svalues.task=multi.",
        row.place, row.layout.prefix,
    )  # fmt: skip


def _report_odd_rows(odd: Sequence[tuple[Row, UserError]], total: int) -> None:
    """A few are counted and named. More point to a wrong setting, and are refused."""
    if not are_few(len(odd), total):
        others = f" Of the {total:,} rows, {len(odd):,} cannot be read." if len(odd) > 1 else ""
        raise UserError(f"{odd[0][1]}{others}")
    named = [
        row.place.rpartition(", ")[2]
        + (f" ('{row.text('language')[:20]}')" if isinstance(error, OddLanguage) else "")
        for row, error in odd[:_NAMED_ROWS]
    ]
    log.warning("Left out %d of %d rows: %s. The first is %s", len(odd), total, ", ".join(named), odd[0][1])


def _previewed(rows: Iterator[Row]) -> tuple[list[Row], Iterable[Row]]:
    """The first rows, and all. Those of a log, or whose language is to be detected, are completed first."""
    preview = list(islice(rows, PREVIEW_ROWS))
    if not any(row.is_logged or row.detects_language for row in preview):
        return preview, chain(preview, rows)
    whole = [*preview, *rows]
    complete(whole)
    return preview, whole


def with_examples(
    rows: Iterator[Row], dataset: str | None = None, on_error: Callable[[Row, UserError], None] | None = None
) -> Iterator[tuple[Row, Example]]:
    """Each row of one table with its example. Without `dataset`, the rows name theirs.

    With `on_error`, a faulty row goes to that function and is left out. Without it, only a few rows with an
    odd language are, or a few of a log. A log's repeats of a request get its id with `-2`, `-3` and so on.
    """
    preview, every_row = _previewed(rows)
    is_log = any(row.is_logged for row in preview)
    has_gold = any(map(final_golds, preview))
    if preview and not (is_log or preview[0].exact):
        if not has_gold:
            _refuse_misnamed_gold(preview[0])
        _warn_of_unused_texts(preview)
    likely_task = _likely_task([row for row in preview if not row.fault and row.has("question")])
    without_gold, first_without_gold, several_golds = 0, None, None
    read = 0
    odd: list[tuple[Row, UserError]] = []
    copies: Counter[tuple[str, ...]] = Counter()
    for row in every_row:
        try:
            example = _example(row, dataset or row.name("dataset"), likely_task)
            if has_gold and not example.reference.answer:
                _refuse_blank_gold(row)
        except UserError as error:
            if on_error:
                on_error(row, error)
            elif is_log or isinstance(error, OddLanguage):
                odd.append((row, error))
            else:
                raise
            continue
        if row.is_logged and not row.has_id:
            copies[key := (example.id, row.text("model"), row.text("strategy"))] += 1
            example = replace(example, id=numbered(example.id, copies[key]))
        if not example.reference.answer and _needs_gold(row):
            without_gold, first_without_gold = without_gold + 1, first_without_gold or row
        if example.reference.alternatives and example.question.task == "choice" and not row.exact:
            several_golds = several_golds or row
        read += 1
        yield row, example
    if odd:
        _report_odd_rows(odd, read + len(odd))
    if first_without_gold:
        _warn_of_no_gold(first_without_gold, without_gold)
    if several_golds:
        _warn_of_several_golds(several_golds)


def numbered(key: str, copy: int) -> str:
    """The id of one of a request's copies in a log."""
    return key if copy == 1 else f"{key}-{copy}"


def record_cells(record: Question | Reference | Response) -> dict[str, Any]:
    """A record's fields, as cells of their names."""
    values = ((name, getattr(record, name)) for name in record.__dataclass_fields__)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values}


def example_cells(example: Example) -> dict[str, Any]:
    """An example as the cells of a row, less those that belong to its dataset or to one response."""
    cells = {"id": example.id, **record_cells(example.question), **record_cells(example.reference)}
    cells |= {
        "question": cells["text"],
        "answer": cells["answer"] or None,
        "other_answers": cells["alternatives"],
    }
    return {
        name: cell for name, cell in cells.items() if name not in ("text", "alternatives", "dataset", "score")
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
    examples = [each for each in examples if each.question.request is None and each.reference.audited is None]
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
