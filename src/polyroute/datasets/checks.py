"""What shows only in a whole table: its likely task, a misnamed column, missing golds and unshared ids."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from polyroute.logs.rows import ExportedRow, holds_log
from polyroute.records import Example
from polyroute.rows.cells import cell_text
from polyroute.rows.row import Row
from polyroute.tasks import default_task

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


def _leaves_task_open(row: Row) -> bool:
    if row.fault or not row.has("question") or isinstance(row, ExportedRow):
        return False
    return not row.text("task") and not row.texts("options")


def _refuse_class_labels(rows: Sequence[Row]) -> None:
    """Golds such as `2` or `C` without options would be scored as a span or a number, and always wrong."""
    golds = [(row, cell_text(gold).strip()) for row in rows for gold in row.final_golds()[:1]]
    if not golds or not all(_CLASS_LABEL.fullmatch(gold) for _, gold in golds):
        return
    row, gold = golds[0]
    if row.text("context"):
        is_label = 2 * sum(each in other.text("context").split() for other, each in golds) < len(golds)
    else:
        is_label = not gold.isdecimal() or row.columns.keys["answer"] == ["label"]
    if is_label:
        prefix = row.layout.prefix
        raise row.error(
            f"the answer '{gold}' looks like the label of an option, and there are no options. Name their "
            f"columns with {prefix}columns.options=[a,b,c], or give them once for the file with "
            f"{prefix}values.options=[yes,maybe,no]. If it is no label, set {prefix}values.task=NAME"
        )


def likely_task(preview: Sequence[Row]) -> str:
    """The task of the rows that name none, and have neither options nor a context."""
    undecided = list(filter(_leaves_task_open, preview))
    _refuse_class_labels(undecided)
    bare = [row for row in undecided if not row.text("context")]
    golds = [cell_text(gold) for row in bare for gold in row.final_golds()[:1]]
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


def _refuse_misnamed_gold(row: Row) -> None:
    if row.has("answer") or not row.needs_gold():
        return
    if likely := [name for name in row.unused_columns() if _GOLD_COLUMN.search(name)]:
        setting = f"{row.layout.prefix}columns.answer"
        raise row.error(
            f"no column 'answer', but '{likely[0]}' may hold the gold. Set {setting}={likely[0]} to use it, "
            f"or {setting}=[] to go on without gold"
        )


def _refuse_blank_gold(row: Row) -> None:
    if row.has("answer") and not cell_text(row.cell("answer")).strip():
        raise row.error("'answer' is empty. Fill it in, write [] if it has no gold, or remove the row")


def _warn_of_no_gold(first: Row, count: int) -> None:
    where, hint = f"{first.place} and {count - 1:,} more rows" if count > 1 else first.place, ""
    if unused := ", ".join(first.unused_columns())[:300]:
        hint = f" If one of {unused} holds it, set {first.layout.prefix}columns.answer=NAME."
    log.warning("%s: there is no gold 'answer', so responses cannot be scored.%s", where, hint)


def _warn_of_unused_texts(preview: Sequence[Row]) -> None:
    """A passage under a name that polyroute does not know would be missing from every prompt."""
    for name in preview[0].unused_columns() if preview else ():
        texts = [cell_text(row.line.get(name)).strip() for row in preview]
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


class TableChecks:
    """Checks a table's columns by its first rows, then each row's gold, and warns once at the end."""

    def __init__(self, preview: Sequence[Row]) -> None:
        self._has_gold = any(row.final_golds() for row in preview)
        self._is_export = bool(preview) and isinstance(preview[0], ExportedRow)
        self._without_gold = 0
        self._first_without_gold: Row | None = None
        self._first_with_several: Row | None = None
        if preview and not self._is_export and not holds_log(preview):
            if not self._has_gold:
                _refuse_misnamed_gold(preview[0])
            _warn_of_unused_texts(preview)

    def check(self, row: Row, example: Example) -> None:
        """Raises if the row's gold is blank while others have one."""
        reference = example.reference
        if not reference.answer and row.needs_gold():
            if self._has_gold:
                _refuse_blank_gold(row)
            self._without_gold += 1
            self._first_without_gold = self._first_without_gold or row
        if reference.alternatives and example.question.task == "choice" and not self._is_export:
            self._first_with_several = self._first_with_several or row

    def warn(self) -> None:
        if self._first_without_gold:
            _warn_of_no_gold(self._first_without_gold, self._without_gold)
        if self._first_with_several:
            _warn_of_several_golds(self._first_with_several)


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
