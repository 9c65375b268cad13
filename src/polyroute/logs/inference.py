"""What a log does not say, worked out from all of its rows: their uses, tasks, labels and model."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from polyroute.base.containers import grouped
from polyroute.base.json_values import mapping
from polyroute.chat.thinking import split_thinking
from polyroute.logs.rows import LoggedRow
from polyroute.logs.templates import Request
from polyroute.logs.uses import Group, split_uses
from polyroute.records import Question
from polyroute.rows.cells import cell_text
from polyroute.tasks import get_task

log = logging.getLogger(__name__)
_OBJECT = re.compile(r"\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*[\"'}]")
_STRING_ARRAY = re.compile(r'\s*\[\s*(?:"|\])')
# As in `Category: billing`.
_LABEL_PREFIX = re.compile(r"\A[^\W\d][\w ]{0,30}[*_]*[:：]")
_ANY_QUESTION = Question("", "en", "tools")
_LABEL_EDGES = " \t\n.。!*`\"'"
_LABEL_WORDS, _LABEL_BYTES, _MOST_LABELS = 3, 50, 100


def _closed_set(replies: Sequence[str]) -> list[str]:
    """The labels, each in its usual spelling, if nearly all replies are short and few of them are new."""
    short = [
        label
        for label in (_LABEL_PREFIX.sub("", reply.lstrip("*")).strip(_LABEL_EDGES) for reply in replies)
        if 0 < len(label.encode()) <= _LABEL_BYTES
        and len(label.split()) <= _LABEL_WORDS
        and "\n" not in label
    ]
    spellings = grouped(short, lambda label: re.sub(r"[\s_-]+", " ", label.casefold()))
    seen_once = sum(len(same) == 1 for same in spellings.values())
    is_closed = len(short) >= 0.9 * len(replies) and seen_once <= max(2, len(short) / 10)
    if not is_closed or not 2 <= len(spellings) <= min(_MOST_LABELS, len(short) - 1):
        return []
    return sorted(Counter(same).most_common(1)[0][0] for same in spellings.values())


def _asks_for_json(row: LoggedRow) -> bool:
    return str(mapping(row.chat.get("response_format")).get("type")).startswith("json")


def _mostly_objects(cells: Sequence[object]) -> bool:
    return 2 * sum(isinstance(cell, dict) or bool(_OBJECT.match(str(cell))) for cell in cells) > len(cells)


def _task(rows: Sequence[LoggedRow]) -> tuple[str | None, list[str], str]:
    """The task of one use's rows, its labels, and the reason. No task where the golds are to decide."""
    replies = [split_thinking(cell_text(row.cell("response")))[1].strip() for row in rows]
    replies = list(filter(None, replies))
    golds = [row.cell("answer") for row in rows if cell_text(row.cell("answer")).strip() not in ("", "[]")]
    if any(get_task("tools").read(reply, _ANY_QUESTION).answer for reply in replies if "tool_calls" in reply):
        return "tools", [], "may be answered with tool calls"
    if "options" in rows[0].layout.values:
        return "label", [], "have options"
    if _asks_for_json(rows[0]):
        return "json", [], "ask for JSON"
    if _mostly_objects(replies):
        return "json", [], "were answered with objects"
    if not golds and 2 * sum(bool(_STRING_ARRAY.match(reply)) for reply in replies) > len(replies):
        return "json", [], "were answered with lists"
    words = [gold for gold in golds if isinstance(gold, str) and gold.strip()[0].isalpha()]
    if len(words) == len(golds) and (labels := _closed_set([*replies, *words])) and _closed_set(replies):
        return "label", labels, f"were answered with one of {', '.join(labels)[:200]}"
    return (None, [], "") if golds else ("open", [], "were answered in free text")


def _asked(row: LoggedRow) -> Request:
    plain = {"messages": [{"role": "user", "content": cell_text(row.cell("question"))}]}
    return Request.of(row.chat or plain)


def _by_use(rows: Sequence[LoggedRow]) -> Iterator[tuple[Group | None, list[LoggedRow]]]:
    """The rows of each use that the log names, and then those of each prompt template among the others."""
    by_name = grouped(rows, lambda row: cell_text(row.cell("use")).strip())
    unnamed = by_name.pop("", [])
    for own in by_name.values():
        yield None, own
    for group in split_uses(map(_asked, unnamed)):
        yield group, [unnamed[position] for position in group.positions]


def _fill_tasks(rows: Sequence[LoggedRow]) -> None:
    said: Counter[tuple[str, str]] = Counter()
    for group, use in _by_use(rows):
        task, labels, reason = _task(use)
        for row in use:
            if group and row.has_chat:
                row.fill("use", group.name(cell_text(use[0].cell("task")) or task))
        for row in use if task else ():
            if row.fill("task", task):
                said[str(task), reason] += 1
            if labels and cell_text(row.cell("task")) == "label":
                row.fill("options", labels)
    for (task, reason), count in said.most_common(5):
        log.info(
            "%s requests %s, so their task is %s. For another, set %svalues.task=NAME.",
            f"{count:,}", reason, task, rows[0].layout.prefix,
        )  # fmt: skip


def infer_missing(rows: Sequence[LoggedRow]) -> None:
    """Give a log's rows their use, task and labels, and the model if all others name the same one."""
    rows = [row for row in rows if row.is_open_to_inference()]
    _fill_tasks([row for row in rows if not row.cell("options") or "options" in row.layout.values])
    # A request that failed has no completion to name the model.
    if len(models := {cell_text(row.cell("model")) for row in rows} - {""}) == 1:
        for row in rows:
            row.fill("model", *models)
