"""The results that `promptfoo eval --output FILE.json` writes, as lines of a table."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.routes import with_sample
from polyroute.rows.layout import Layout
from polyroute.rows.streams import json_document, layout_fault, opening, reading
from polyroute.rows.tables import Line

_OPENING = re.compile(r'\{\s*(?:"evalId":\s*[^,]+,\s*)?"results":\s*\{\s*"(?:version|timestamp|results)"')
# A result's `failureReason` if the request failed. Its `error` also tells of an assertion that failed.
_REQUEST_FAILED = 2


def is_promptfoo_log(path: Path) -> bool:
    return path.name.lower().endswith((".json", ".json.gz")) and bool(_OPENING.match(opening(path)))


def _cells(result: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """The test's variables are columns. Without one for the question, the prompt as it was sent is that."""
    variables = Line.of("", result.get("vars") or mapping(result.get("testCase")).get("vars") or {}).cells
    reply, provider = mapping(result.get("response")), result["provider"]
    output, usage = reply.get("output"), mapping(reply.get("tokenUsage"))
    is_asserted = mapping(result.get("gradingResult")).get("componentResults")
    has_gold = "answer" in variables or "answer" in layout.columns
    has_failed = reply.get("error") or result.get("failureReason") == _REQUEST_FAILED
    cells = {
        **variables,
        "model": provider if isinstance(provider, str) else provider.get("label") or provider["id"],
        "response": orjson.dumps(output).decode() if isinstance(output, list | dict) else output,
        "finish_reason": "error" if has_failed else reply.get("finishReason"),
        # A cached reply reports no usage, and a test without assertions scores 1.
        "prompt_tokens": usage.get("prompt") or None,
        "completion_tokens": usage.get("completion") or None,
        "cost": result.get("cost") or None,
        "latency": result["latencyMs"] / 1000 if result.get("latencyMs") else None,
        "score": result.get("score") if is_asserted and not has_gold else None,
    }
    if "question" not in variables and (prompt := mapping(result.get("prompt")).get("raw")):
        cells["question"] = prompt
        cells.setdefault("id", digest(variables))
    # A user's `columns` may name any part of the result by its path.
    own = {key for field in layout.columns for key in layout.keys(field)}
    whole = Line.of("", result)
    return cells | {key: whole.get(key) for key in own if "." in key and whole.has(key)}


def promptfoo_lines(path: Path, layout: Layout) -> Iterator[Line]:
    """A line per result. A second prompt is the strategy `NAME_2`, and a repeat is a further sample."""
    prompts: dict[Any, int] = {}
    repeats: Counter[bytes] = Counter()
    try:
        with reading(path):
            results = json_document(path, "Run fewer tests at a time.")["results"]["results"]
        for number, result in enumerate(results, start=1):
            cells = _cells(result, layout)
            prompt = prompts.setdefault(mapping(result.get("prompt")).get("label"), len(prompts) + 1)
            strategy = str(layout.values["strategy"]) + (f"_{prompt}" if prompt > 1 else "")
            repeats[key := orjson.dumps([cells["model"], strategy, result.get("vars")])] += 1
            place = {"dataset": path.name.partition(".")[0], "strategy": with_sample(strategy, repeats[key])}
            yield Line(f"{path}, result {number}", cells | place)
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not laid out as promptfoo's results are: {layout_fault(error)}."
        ) from None
