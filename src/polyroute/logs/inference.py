"""What a log does not say, worked out from all of its rows: their languages, tasks and labels."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

from tqdm import tqdm

from polyroute.base.groups import grouped
from polyroute.base.json_values import mapping
from polyroute.datasets.chats import system_prompt_of, text_of
from polyroute.languages import language_code
from polyroute.languages.detection import detect, ranking
from polyroute.reading.text import split_thinking
from polyroute.rows.cells import cell_text
from polyroute.rows.row import Row

log = logging.getLogger(__name__)
# A last message that is shorter, such as "ok", is read with the user's earlier ones.
_TELLING_CHARS = 40
_PIECE_ENDS = re.compile(r"\n|(?<=[:.!?])\s")
# A line or sentence that this share of the texts has is the application's, and may be in another language.
_TEMPLATE_SHARE = 0.9
# Where less is usually left of the texts, the template is all that shows their language.
_OWN_TEXT_BYTES = 16
_SURE = 0.9
# A language counts as one of the log's by its texts that are at least this likely to be in it.
_LIKELY = 0.25
# The weight, in texts, of a language that no text is likely to be in.
_UNSEEN_WEIGHT = 0.01
_OBJECT = re.compile(r"\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*[\"'}]")
_LABEL_EDGES = " \t\n.。!*`\"'"
_LABEL_WORDS, _LABEL_BYTES, _MOST_LABELS = 3, 50, 100
# A system prompt with this many rows is a job of its own, and may have another task than the rest.
_ROWS_OF_A_JOB = 20


def _users_text(row: Row) -> str:
    """Neither the system prompt nor the reply, which are often in another language than the user's."""
    turns = [text_of(each) for each in row.messages if each["role"] == "user"]
    last = cell_text(row.cell("question"))
    if not turns:
        return f"{last}\n{cell_text(row.cell('context'))}" if len(last) < _TELLING_CHARS else last
    return "\n".join(turns) if len(last) < _TELLING_CHARS else last


def _without_template(texts: Sequence[str]) -> dict[str, str]:
    """Each distinct text, less what the application wraps all of them in."""
    pieces = {text: _PIECE_ENDS.split(text) for text in texts}
    uses = Counter(piece for own in pieces.values() for piece in set(own))
    left = {
        text: "\n".join(piece for piece in own if uses[piece] < _TEMPLATE_SHARE * len(pieces))
        for text, own in pieces.items()
    }
    sizes = (len("".join(filter(str.isalpha, text[:200])).encode()) for text in left.values())
    return left if median(sizes) >= _OWN_TEXT_BYTES else {text: text for text in pieces}


def detected_languages(texts: Sequence[str]) -> list[str]:
    """Each text's language. One that is too short to be sure of leans to the languages of the others."""
    own = _without_template(texts)
    progress = tqdm(own.items(), desc="Detecting languages", unit=" texts", disable=None, delay=2)
    first = {text: detect(part) for text, part in progress}
    weights: Counter[str] = Counter()
    for code, probability in filter(None, first.values()):
        weights[code] += probability >= _LIKELY

    def settled(text: str) -> str:
        if (found := first[text]) is None:
            return max(weights, key=weights.__getitem__, default="en")
        if found[1] >= _SURE or not weights.total():
            return found[0]
        return max(ranking(own[text]), key=lambda pair: pair[1] * (weights[pair[0]] + _UNSEEN_WEIGHT))[0]

    codes = {text: language_code(settled(text)) for text in own}
    return [codes[text] for text in texts]


def _closed_set(replies: Sequence[str]) -> list[str]:
    """The labels, each in its usual spelling, if nearly all replies are short and few of them are new."""
    short = [
        label
        for label in (reply.strip(_LABEL_EDGES) for reply in replies)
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


def _asks_for_json(row: Row) -> bool:
    return str(mapping(row.chat.get("response_format")).get("type")).startswith("json")


def _mostly_objects(cells: Sequence[object]) -> bool:
    return 2 * sum(isinstance(cell, dict) or bool(_OBJECT.match(str(cell))) for cell in cells) > len(cells)


def _task(rows: Sequence[Row]) -> tuple[str | None, list[str], str]:
    """The task of one job's rows, its labels, and the reason. No task where the golds are to decide."""
    replies = [split_thinking(cell_text(row.cell("response")))[1].strip() for row in rows]
    replies = list(filter(None, replies))
    golds = [row.cell("answer") for row in rows if cell_text(row.cell("answer")).strip() not in ("", "[]")]
    if "options" in rows[0].layout.values:
        return "label", [], "have options"
    if _asks_for_json(rows[0]):
        return "json", [], "ask for JSON"
    if _mostly_objects(replies):
        return "json", [], "were answered with objects"
    words = [gold for gold in golds if isinstance(gold, str) and gold.strip()[0].isalpha()]
    if len(words) == len(golds) and (labels := _closed_set([*replies, *words])) and _closed_set(replies):
        return "label", labels, f"were answered with one of {', '.join(labels)[:200]}"
    return (None, [], "") if golds else ("open", [], "were answered in free text")


def _jobs(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows by what the application wants of them, which a live request shows as well."""
    prompts = {row: system_prompt_of(row.messages) for row in rows}
    uses = Counter(prompts.values())

    def job(row: Row) -> object:
        return _asks_for_json(row) or (prompts[row] if uses[prompts[row]] >= _ROWS_OF_A_JOB else None)

    return list(grouped(rows, job).values())


def _fill_tasks(rows: Sequence[Row]) -> None:
    said: Counter[tuple[str, str]] = Counter()
    for job in _jobs(rows):
        task, labels, reason = _task(job)
        for row in job if task else ():
            if row.fill("task", task):
                said[str(task), reason] += 1
            if labels and cell_text(row.cell("task")) == "label":
                row.fill("options", labels)
    for (task, reason), count in said.most_common(5):
        log.info(
            "%s requests %s, so their task is %s. For another, set %svalues.task=NAME.",
            f"{count:,}", reason, task, rows[0].layout.prefix,
        )  # fmt: skip


def complete(rows: Sequence[Row]) -> None:
    """Give the rows the languages that are to be detected, and those of a log their task and model."""
    if undetected := [row for row in rows if row.detects_language]:
        for row, code in zip(undetected, detected_languages(list(map(_users_text, undetected))), strict=True):
            row.set_language(code)
    logged = [
        row for row in rows if row.is_logged and not row.fault and not (row.is_traffic and row.has("task"))
    ]
    _fill_tasks([row for row in logged if not row.cell("options") or "options" in row.layout.values])
    # A request that failed has no completion to name the model.
    if len(models := {cell_text(row.cell("model")) for row in logged} - {""}) == 1:
        for row in logged:
            row.fill("model", *models)
