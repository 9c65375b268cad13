"""A stored response or failure as the cells of a row, and back."""

from typing import Any, NamedTuple

import orjson

from polyroute.chat.calls import finite_logprob
from polyroute.chat.fields import allowed_text
from polyroute.records import Example, Response
from polyroute.rows.cells import exact_text, parse_structure
from polyroute.rows.row import Row, example_cells, record_cells
from polyroute.store.header import Header

# What `scored_by` says of a score that follows from the reply and the gold, and so is not imported.
OWN_SCORING = "polyroute"
# Rounding may put a certain option's log-probability slightly above 0.
_LOGPROB_ROUNDING = 0.01


class Entry(NamedTuple):
    """A question's response in a shard, or without one the `error` of its failed request."""

    header: Header
    example: Example
    response: Response | None
    error: str | None = None


def _json(settings: dict[str, Any] | None) -> str | None:
    return None if settings is None else orjson.dumps(settings).decode()


def entry_cells(entry: Entry) -> dict[str, Any]:
    """All that is stored. The number of calls is left empty for an imported response that gave none."""
    header, response = entry.header, entry.response or Response("", finish_reason="error")
    is_generated = header.settings is not None and entry.response is not None
    return {
        **vars(header),
        **example_cells(entry.example),
        **record_cells(response),
        "request": allowed_text(entry.example.question.request),
        "response": entry.response and response.text,
        "score": entry.example.reference.score,
        "error": entry.error,
        "calls": response.calls if is_generated else response.recorded_calls,
        "cost_is_computed": response.cost_is_computed or None,
        "model_settings": _json(header.settings),
        "strategy_settings": _json(header.prompt),
    }


def _own_text(row: Row, column: str) -> str | None:
    """The text of a column that only polyroute writes."""
    return exact_text(row.own_column(column)) or None


def _own_settings(row: Row, column: str) -> dict[str, Any] | None:
    if (text := _own_text(row, column)) is None:
        return None
    cell = row.own_column(column)
    if not isinstance(settings := cell if isinstance(cell, dict) else parse_structure(text), dict):
        raise row.error(f"'{column}' is no longer the JSON object that was exported. Export the file again")
    return settings


def _header(row: Row, example: Example) -> Header:
    strategy, settings = row.name("strategy"), _own_settings(row, "model_settings")
    return Header(
        row.name("model"),
        row.name("dataset"),
        strategy.lower() if settings is None else strategy,
        example.question.language,
        settings,
        _own_settings(row, "strategy_settings"),
        _own_text(row, "wording"),
    )


def _score(row: Row) -> float | None:
    score = None if row.line.get("scored_by") == OWN_SCORING else row.number("score")
    if score is not None and not 0 <= score <= 1:
        raise row.error(
            f"'score' must be from 0 to 1, not {row.text('score')}. To leave the column out, set "
            "columns.score=[]"
        )
    return score


def _option_logprobs(row: Row, example: Example) -> tuple[float, ...]:
    logprobs, options = row.numbers("option_logprobs"), example.question.options
    if logprobs and len(logprobs) != len(options):
        raise row.error(
            f"'option_logprobs' has {len(logprobs)} numbers for {len(options)} options. Give one for each"
        )
    if not all(logprob <= _LOGPROB_ROUNDING for logprob in logprobs):
        raise row.error("'option_logprobs' must be the logarithms of probabilities, which are at most 0")
    return tuple(map(finite_logprob, logprobs))


def _response(row: Row, example: Example, header: Header) -> Response:
    calls, option_logprobs = row.count("calls"), _option_logprobs(row, example)
    steps = row.steps(calls)
    is_implied = header.settings is not None and calls == 1 + len(steps)
    return Response(
        text=row.reply_text(option_logprobs),
        reasoning=row.raw("reasoning") or None,
        finish_reason=row.finish_reason() or None,
        prompt_tokens=row.count("prompt_tokens"),
        completion_tokens=row.count("completion_tokens"),
        latency=row.number("latency"),
        cost=row.number("cost"),
        logprobs=tuple(map(finite_logprob, row.numbers("logprobs"))),
        steps=steps,
        option_logprobs=option_logprobs,
        recorded_calls=None if is_implied else calls,
        host=row.text("host") or None,
        saw=_own_text(row, "saw"),
        cost_is_computed=(_own_text(row, "cost_is_computed") or "").lower() in ("1", "true"),
    )


def read_entry(row: Row, example: Example) -> Entry:
    """The response or the failed request that a row holds, with the shard that it belongs to."""
    header, score = _header(row, example), _score(row)
    response = _response(row, example, header)
    if error := row.failure(response, score):
        return Entry(header, example, None, error)
    return Entry(header, example.with_score(score), response)
