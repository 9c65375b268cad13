"""The kinds of row that differ from a user's: an application's log, the proxy's recording and an export."""

from collections.abc import Sequence
from typing import Any

import orjson

from polyroute.base.pieces import shared_pieces
from polyroute.chat.fields import allowed
from polyroute.chat.messages import NotReplayable, UnreadableChat, message_text
from polyroute.logs.application import AS_IS, read_logged
from polyroute.logs.chats import request_in
from polyroute.records import Question, Response, canonical_request
from polyroute.rows.cells import cell_text, exact_text, is_exported, restored
from polyroute.rows.layout import Columns
from polyroute.rows.row import TELLING_CHARS, Row
from polyroute.rows.tables import Line

# Only the proxy's rows have all of these. Another table's column `audited` means something else.
_TRAFFIC_COLUMNS = {"audited", "dataset", "strategy"}


class ChatRow(Row):
    """A row that may hold a chat request, which is then in `chat`, in OpenAI's form.

    `dropped` names the request's fields that are not allowed, and so are not in `chat`.
    """

    def __init__(self, line: Line, columns: Columns) -> None:
        super().__init__(line, columns)
        self.dropped: tuple[str, ...] = ()
        self._request_pieces: tuple[str, ...] = ()

    def keep_request(self, request: dict[str, Any]) -> None:
        """Hold the request's allowed fields. A log's rows share the memory of a prompt that they repeat."""
        chat, dropped = allowed(request)
        self.dropped = tuple(dropped)
        try:
            self._request_pieces = shared_pieces(canonical_request(chat)) if chat else ()
        except TypeError as error:
            self.fault = f"its request cannot be written as JSON ({error})"

    @property
    def has_chat(self) -> bool:
        return bool(self._request_pieces)

    @property
    def chat(self) -> dict[str, Any]:
        return orjson.loads(self._request() or "{}")

    def users_text(self) -> str:
        """The user's words alone, since the system prompt and the reply are often in another language."""
        if len(cell_text(self.cell("question"))) < TELLING_CHARS:
            messages = self.chat.get("messages", [])
            if turns := [message_text(message) for message in messages if message["role"] == "user"]:
                return "\n".join(turns)
        return super().users_text()

    def _request(self) -> str | None:
        return "".join(self._request_pieces) or None


class LoggedRow(ChatRow):
    """A request that an application made. It needs no gold, id or language."""

    # Whether the log has all that was asked and answered. If not, `fault` says what it lacks.
    is_replayable = True
    undetected_languages = ("auto", "", "unknown")

    @property
    def has_id(self) -> bool:
        return self.cell("id") not in (None, "")

    def needs_gold(self) -> bool:
        return False

    def is_open_to_inference(self) -> bool:
        """Whether its task and model may be worked out from the other rows of its log."""
        return not self.fault

    def drop_raw_cells(self) -> None:
        """Free the request and the completion as they were logged, since the fields have all they said."""
        self.cells.pop("request", None)
        self.cells.pop("system_prompt", None)
        kept = {name: cell for name, cell in self.line.cells.items() if self._is_still_read(name)}
        self.line = self.line._replace(cells=kept)

    def _is_still_read(self, column: str) -> bool:
        return column == "scored_by"


class _OwnRow(ChatRow):
    """A row that polyroute wrote, with the further columns that say where its response is stored."""

    def __init__(self, line: Line, columns: Columns) -> None:
        super().__init__(line, columns)
        try:
            self.keep_request(request_in(self.cell("request")) or {})
        except UnreadableChat as error:
            self.fault = str(error)

    def own_column(self, name: str) -> Any:
        return self.line.get(name)

    def name(self, field: str) -> str:
        """A generated response is stored under its names exactly as the user typed them."""
        return self.written_name(field) if self.own_column("model_settings") else super().name(field)

    def _audited(self) -> bool | None:
        return self.flag("audited")

    def steps(self, calls: int | None) -> tuple[str, ...]:
        return self.texts_in("steps", self.own_column("steps"))


class TrafficRow(_OwnRow, LoggedRow):
    """A request that the proxy recorded, with the route that answered it."""

    def is_open_to_inference(self) -> bool:
        return super().is_open_to_inference() and not self.has("task")

    def _is_still_read(self, column: str) -> bool:
        return column != "request"


class ExportedRow(_OwnRow):
    """A row that `export` wrote. Its cells are as they were stored, so nothing in them is tidied."""

    def __init__(self, line: Line, columns: Columns) -> None:
        super().__init__(Line(line.place, restored(line.cells)), columns)

    def _untrimmed(self, cell: Any) -> str:
        return exact_text(cell)

    def _trim(self, text: str) -> str:
        return text

    def _without_padding(self, texts: list[str]) -> list[str]:
        return texts

    def name(self, field: str) -> str:
        return (self.raw("id", between="/") or self.required("id")) if field == "id" else super().name(field)

    def _question_text(self) -> str:
        """A failed request has no question if no route answered it."""
        return self.text("question") if self.own_column("error") else self.required("question")

    def _unlabelled(self, options: tuple[str, ...], language: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return options, ()

    def _subset(self) -> str:
        return self.text("subset")

    def needs_gold(self) -> bool:
        return False

    def _answer_cell(self) -> Any:
        return self.cell("answer")

    def final_golds(self) -> list[Any]:
        return self._gold_cells()

    def _as_letters(self, golds: list[Any], question: Question, labels: Sequence[str]) -> list[Any]:
        return golds

    def reply_text(self, option_logprobs: Sequence[float]) -> str:
        return self.raw("response")

    def finish_reason(self) -> str:
        return self.text("finish_reason")

    def failure(self, response: Response, score: float | None) -> str | None:
        return exact_text(self.own_column("error")) or None


def row_of(line: Line, columns: Columns) -> Row:
    """A line as the kind of row that it is."""
    if is_exported(line.cells):
        return ExportedRow(line, columns)
    if line.cells.keys() >= _TRAFFIC_COLUMNS:
        return TrafficRow(line, columns)
    row = Row(line, columns)
    try:
        logged = read_logged(line.cells, row.cells, columns.layout)
    except UnreadableChat as error:
        row = LoggedRow(line, columns)
        row.fault, row.is_replayable = str(error), not isinstance(error, NotReplayable)
        return row
    if logged.request or cell_text(row.cell("strategy")).strip().lower() == AS_IS:
        row = LoggedRow(line, columns)
        row.keep_request(logged.request)
        row.fill("streamed", "true" if logged.request.get("stream") is True else None)
    row.cells |= logged.fields
    for field, cell in logged.defaults:
        row.fill(field, cell)
    return row


def holds_log(rows: Sequence[Row]) -> bool:
    """Whether a table with these first rows is a log, of which a few rows may be no requests at all."""
    return any(isinstance(row, LoggedRow) for row in rows)


def numbered(key: str, copy: int) -> str:
    """The id of one of a request's copies in a log."""
    return key if copy == 1 else f"{key}-{copy}"
