"""The logs of Inspect, as `.eval` or `.json`, as lines of a table."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from polyroute.base.errors import UserError
from polyroute.routes import with_sample
from polyroute.rows.layout import Layout
from polyroute.rows.names import language_in, split_off_language
from polyroute.rows.streams import (
    MAX_DOCUMENT_BYTES,
    json_document,
    layout_fault,
    opening,
    parse_json,
    reading,
)
from polyroute.rows.tables import Line

log = logging.getLogger(__name__)
_OPENING = re.compile(r'\{(?:\s*"\w+":\s*(?:[\w.]+|"[\w.]+"),)*\s*"eval":\s*\{')
_LANGUAGE_KEYS = ("language", "lang", "locale", "languages")
_IDS_WITH_LANGUAGE = (
    re.compile(r"(?P<code>[a-z]+)[_/-](?P<rest>.+)"),
    re.compile(r"(?P<rest>.+)[_/-](?P<code>[a-z]+)"),
)
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


def is_inspect_log(path: Path) -> bool:
    is_json = path.name.lower().endswith((".json", ".json.gz"))
    return path.suffix.lower() == ".eval" or (is_json and bool(_OPENING.match(opening(path))))


def _archive(path: Path) -> Iterator[dict[str, Any]]:
    """The header of an `.eval` file, and then each sample. A killed run has only the start of its header."""
    from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and the later one counts.
            members = {member.filename: member for member in archive.infolist()}
            samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
            if any(name.endswith("/sample.json") for name in samples):
                raise UserError(
                    f"{path} has Inspect's chunked layout, which polyroute does not read. Convert it with "
                    "`inspect log convert --to json`."
                )
            for name in ["header.json" if "header.json" in members else "_journal/start.json", *samples]:
                if members[name].file_size > MAX_DOCUMENT_BYTES:
                    raise UserError(
                        f"{path}: {name} is larger than the limit of {MAX_DOCUMENT_BYTES // 1_000_000} MB."
                    )
                yield parse_json(archive.read(members[name]).decode())
    except (zipfile.BadZipFile, ZstdError) as error:
        raise ValueError(error) from None


def _header_and_samples(path: Path) -> tuple[dict[str, Any], Iterable[dict[str, Any]]]:
    if path.suffix.lower() == ".eval":
        parts = _archive(path)
        return next(parts), parts
    content = json_document(path, "Convert it with `inspect log convert --to eval`.")
    return content, content.get("samples") or ()


def _parts(message: dict[str, Any], kind: str) -> str:
    """A message's `text` or its `reasoning`. Redacted reasoning is a cipher, with at most a summary."""
    content = message["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    texts = (part.get("summary" if part.get("redacted") else kind) for part in parts if part["type"] == kind)
    return "\n".join(filter(None, texts))


def _question(given: str | list[dict[str, Any]]) -> str:
    """The last thing that the user says, since solved examples may come before it."""
    if isinstance(given, str):
        return given
    return _parts([message for message in given if message["role"] == "user"][-1], "text")


def _language(run: dict[str, Any], sample: dict[str, Any]) -> str | None:
    """No field of a log names it, but tasks tend to put it in their metadata, arguments or name."""
    for settings in (sample.get("metadata") or {}, run.get("task_args") or {}):
        for given in map(settings.get, _LANGUAGE_KEYS):
            if code := language_in(given[0] if isinstance(given, list) and len(given) == 1 else given):
                return code
    return split_off_language(run["task"].rpartition("/")[2])[1]


def _id(sample: dict[str, Any], language: str | None) -> str:
    """Without a language at its start or end, so that `de_7` and `sw_7` are one question."""
    key = str(sample["id"])
    for pattern in _IDS_WITH_LANGUAGE:
        if (match := pattern.fullmatch(key)) and language and language_in(match["code"]) == language:
            return match["rest"]
    return key


def _usage(outputs: list[dict[str, Any]]) -> dict[str, Any]:
    """The totals of the calls that led to a response. `input_tokens` leaves out the cached ones."""
    usages = [output.get("usage") or {} for output in outputs]
    times = [output.get("time") for output in outputs]
    cells: dict[str, Any] = {"latency": sum(times) if times and None not in times else None}
    if usages and all(usages):
        prompt = sum(usage.get(name) or 0 for usage in usages for name in _INPUT_TOKENS)
        written, total = (
            sum(usage.get(name) or 0 for usage in usages) for name in ("output_tokens", "total_tokens")
        )
        costs = [usage.get("total_cost") for usage in usages]
        cells |= {"prompt_tokens": prompt, "completion_tokens": max(written, total - prompt)}
        cells["cost"] = None if None in costs else sum(costs)
    return cells


def _response_cells(sample: dict[str, Any]) -> dict[str, Any]:
    output = sample.get("output") or {}
    if sample.get("error") or output.get("error") or not output.get("choices"):
        return {"response": None, "finish_reason": "error"}
    choice = output["choices"][0]
    calls = max(1, sum(message.get("source") == "generate" for message in sample.get("messages", ())))
    # A grader's calls come after the solver's.
    events = [
        event["output"]
        for event in sample.get("events", ())
        if event["event"] == "model" and not event.get("error")
    ]
    return {
        "response": output.get("completion") or _parts(choice["message"], "text"),
        "reasoning": _parts(choice["message"], "reasoning"),
        "finish_reason": _FINISH_REASONS.get(choice.get("stop_reason"), choice.get("stop_reason")),
        "logprobs": [token["logprob"] for token in (choice.get("logprobs") or {}).get("content", ())],
        "calls": calls,
        **_usage([output] if calls == 1 else events[:calls] if len(events) >= calls else []),
    }


def _share(grade: Any) -> float | None:
    """A scorer's value from 0 to 1. None for another scale, or a structure."""
    if isinstance(grade, str):
        return _GRADES.get(grade)
    return float(grade) if isinstance(grade, int | float) and 0 <= grade <= 1 else None


def _score_cells(sample: dict[str, Any]) -> dict[str, Any]:
    """Inspect's own score, where polyroute could not work one out. Elsewhere its reader scores all alike."""
    scores: dict[str, Any] = sample.get("scores") or {"": {}}
    scorer, score = next(iter(scores.items()))
    target = sample.get("target")
    needs_all_targets = bool(sample.get("choices")) and isinstance(target, list) and len(target) > 1
    if target and not needs_all_targets and not scorer.startswith("model_graded"):
        return {}
    return {"score": _share(score.get("value")), **({} if sample.get("choices") else {"task": "open"})}


def _cells(run: dict[str, Any], sample: dict[str, Any], strategy: str) -> dict[str, Any]:
    metadata, language = sample.get("metadata") or {}, _language(run, sample)
    return {
        **{name: metadata[name] for name in ("subject", "category") if name in metadata},
        **({"language": language} if language else {}),
        "metadata": metadata,
        "scores": sample.get("scores"),
        "model": run["model"],
        "dataset": split_off_language(run["task"].rpartition("/")[2])[0],
        "strategy": with_sample(strategy, sample.get("epoch", 1)),
        "id": _id(sample, language),
        "question": _question(sample["input"]),
        "options": sample.get("choices"),
        "answer": sample.get("target") or [],
        **_response_cells(sample),
        **_score_cells(sample),
    }


def inspect_lines(path: Path, layout: Layout) -> Iterator[Line]:
    """A line per sample and epoch."""
    try:
        with reading(path):
            header, samples = _header_and_samples(path)
            if header.get("status") != "success":
                log.warning("%s is of a run that did not finish. The samples that it has are read.", path)
            for sample in samples:
                cells = _cells(header["eval"], sample, str(layout.values["strategy"]))
                yield Line(f"{path}, sample {sample['id']}", cells)
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not laid out as an Inspect log: {layout_fault(error)}. Check that it is whole."
        ) from None
