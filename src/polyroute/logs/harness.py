"""The logs of lm-evaluation-harness's `--log_samples`, as lines of a table."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from string import ascii_uppercase
from typing import Any, Protocol

from polyroute.base.errors import UserError
from polyroute.languages import language_code
from polyroute.records import Example
from polyroute.routes import with_sample
from polyroute.rows.layout import Layout
from polyroute.rows.names import language_in, split_off_language
from polyroute.rows.row import example_cells
from polyroute.rows.streams import json_document, json_lines, layout_fault, opening, reading
from polyroute.rows.tables import Line

_SAMPLES_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(?:\.gz)?", re.IGNORECASE)
_RESULTS_NAME = re.compile(r".*_(\d{4}-\d\d-\d\dT[\d.-]+)\.json")
_OPENING = re.compile(r'\{\s*"doc_id":\s*\d+,\s*"doc":')
_TEMPLATE_VARIABLE = re.compile(r"\{\{\s*(\w+)|^(\w+)$")
# What a task gives as its dataset when it reads local files.
_FILE_LOADERS = ("", "json", "csv", "parquet", "text", "arrow")
_ID_COLUMNS = ("sample_id", "id", "question_id", "idx")
_KEPT_COLUMNS = ("options", "choices", "context", "passage", "paragraph", "story", "subject", "category")


class Benchmark(Protocol):
    """A shipped benchmark, which gives the rows in a log the ids that they have when it is loaded."""

    @property
    def name(self) -> str: ...

    def split_names(self) -> list[str]: ...

    def example(self, row: dict[str, Any], language: str, position: int) -> Example: ...


# Finds a benchmark by its hub id, or else by its columns.
FindBenchmark = Callable[[str, Iterable[str]], Benchmark | None]


def is_samples_file(path: Path) -> bool:
    """By the name that the harness gives it, or by how it opens if it was renamed."""
    is_json_lines = path.name.lower().endswith((".jsonl", ".jsonl.gz"))
    return is_json_lines and bool(_SAMPLES_NAME.fullmatch(path.name) or _OPENING.match(opening(path)))


def samples_of_results(path: Path) -> list[Path]:
    """The sample logs that were written with a results file."""
    name = _RESULTS_NAME.fullmatch(path.name)
    return sorted(path.parent.glob(f"samples_*_{name[1]}.jsonl*")) if name else []


@dataclass(frozen=True)
class _Task:
    """One task's log, with what the run's results file says of it. Without that file, little is known."""

    path: Path
    name: str
    results: dict[str, Any]
    layout: Layout

    @classmethod
    def of(cls, path: Path, layout: Layout) -> "_Task":
        name = _SAMPLES_NAME.fullmatch(path.name)
        found = sorted(path.parent.glob(f"*_{name[2]}.json")) if name else []
        with reading(found[0] if found else path):
            results = json_document(found[0], "Move it away.") if found else {}
        return cls(path, name[1] if name else path.name.partition(".")[0], results, layout)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.results.get("configs", {}).get(self.name, {})

    @cached_property
    def language(self) -> str | None:
        if given := self.layout.values.get("language"):
            return language_code(str(given))
        return language_in(self.config.get("dataset_name")) or split_off_language(self.name)[1]

    @property
    def model(self) -> str | None:
        """The model's id, or the name of its folder, which in the hub's cache is `models--OWNER--NAME`."""
        name = self.results.get("model_name")
        if not (name and name.startswith(("/", "."))):
            return name
        cached = re.search("/models--([^/]+)", name)
        return cached[1].replace("--", "/") if cached else PurePosixPath(name).name

    @property
    def source(self) -> str:
        """The hub id of the task's dataset, or without a results file the start of the task's name."""
        return self.config.get("dataset_path") or self.name.partition("_")[0]

    def dataset(self, benchmark: Benchmark | None) -> str:
        """Another split gets another name, since its positions and ids stand for other questions."""
        if benchmark is None:
            source = PurePosixPath(self.config.get("dataset_path") or "").name
            return split_off_language(self.name)[0] if source in _FILE_LOADERS else source.lower()
        split = self.config.get("test_split") or self.config.get("validation_split")
        return benchmark.name if split in (None, *benchmark.split_names()) else f"{benchmark.name}_{split}"

    def question(self, doc: dict[str, Any]) -> Any:
        """From the row and never from the prompt, which may hold solved examples."""
        variables = (
            "".join(groups) for groups in _TEMPLATE_VARIABLE.findall(str(self.config.get("doc_to_text")))
        )
        texts = {name for name in variables if isinstance(doc.get(name), str)}
        return doc[texts.pop()] if len(texts) == 1 and "question" not in doc else doc.get("question")

    def id(self, sample: dict[str, Any]) -> Any:
        """A task that filters its rows counts within them, so a position alone is no id."""
        position = sample["doc_id"]
        if self.config.get("process_docs"):
            position = f"{split_off_language(self.name)[0]}/{position}"
        return next((sample["doc"][name] for name in _ID_COLUMNS if name in sample["doc"]), position)


def _nested_replies(replies: Any) -> list[list[Any]]:
    """Each request's list of replies. Some versions and forks leave out a level of those lists."""
    replies = replies if isinstance(replies, list) else [replies]
    if not isinstance(replies[0], list):
        return [replies]
    is_bare_likelihood = len(replies) > 1 and not isinstance(replies[0][0], list)
    return [[each] for each in replies] if is_bare_likelihood else replies


def _requests(sample: dict[str, Any]) -> list[list[Any]]:
    """The context and the continuation of each request. Early versions wrote them as lists."""
    arguments = sample["arguments"]
    return [list(each.values()) for each in arguments.values()] if isinstance(arguments, dict) else arguments


def _scored_options(sample: dict[str, Any]) -> tuple[list[str], list[float]]:
    """The texts whose likelihood was asked for, and their log-probabilities."""
    requests, logprobs = _requests(sample), [float(replies[0][0]) for replies in sample["resps"]]
    half = len(requests) // 2
    # For mutual information, each option is scored a second time without its context.
    if half > 1 and requests[0][0] and [["", each[1]] for each in requests[:half]] == requests[half:]:
        requests, logprobs = requests[:half], logprobs[:half]
    contexts, continuations = ([str(each[part]).strip() for each in requests] for part in (0, 1))
    return (continuations if len(set(continuations)) > 1 else contexts), logprobs


def _choice_cells(sample: dict[str, Any]) -> dict[str, Any]:
    """The options and the gold of a likelihood task of which nothing else is known."""
    scored, target = _scored_options(sample)[0], str(sample["target"]).strip()
    letters = list(ascii_uppercase[: len(scored)])
    positions = [str(position) for position in range(len(scored))]
    gold = next((letters[names.index(target)] for names in (positions, scored) if target in names), target)
    cells: dict[str, Any] = {"task": "choice", "answer": gold}
    if [text.strip("().") for text in scored] != letters:
        return cells | {"options": scored}
    lists = [cell for cell in sample["doc"].values() if isinstance(cell, list) and len(cell) == len(scored)]
    return cells | ({"options": lists[0]} if len(lists) == 1 else {})


def _question_cells(task: _Task, sample: dict[str, Any], benchmark: Benchmark | None) -> dict[str, Any]:
    doc = sample["doc"]
    if benchmark and task.language:
        return example_cells(benchmark.example(doc, task.language, sample["doc_id"]))
    is_likelihood = not isinstance(sample["resps"][0][0], str | None)
    cells = {name: doc[name] for name in doc if name in _KEPT_COLUMNS or name.startswith("option")}
    cells |= {"id": task.id(sample), "question": task.question(doc), "answer": sample["target"]}
    cells |= {"language": task.language or doc.get("language")}
    return {name: cell for name, cell in cells.items() if cell is not None} | (
        _choice_cells(sample) if is_likelihood else {}
    )


def _response_cells(place: str, sample: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of each repeat. A null reply is logged as an empty one."""
    if isinstance(sample["resps"][0][0], str | None):
        return [{"response": text} for text in sample["resps"][0]]
    if not 2 <= len(logprobs := _scored_options(sample)[1]) <= len(ascii_uppercase):
        raise UserError(f"{place}: this task scores texts, and gives no answer. Leave its file out.")
    return [{"response": None, "option_logprobs": logprobs, "calls": 1}]


def _sample_lines(
    task: _Task, place: str, sample: dict[str, Any], benchmark: Benchmark | None
) -> Iterator[Line]:
    # A user's `columns` may name any column of the dataset's row, with or without `doc.` before it.
    own = {key for field in task.layout.columns for key in task.layout.keys(field)}
    mapped = {name: cell for name, cell in Line.of(place, sample["doc"]).cells.items() if name in own}
    run = {"dataset": task.dataset(benchmark), **({"model": task.model} if task.model else {})}
    asked = _question_cells(task, sample, benchmark)
    for number, response in enumerate(_response_cells(place, sample), start=1):
        strategy = with_sample(str(task.layout.values["strategy"]), number)
        metrics = {name: sample[name] for name in own & sample.keys()}
        yield Line.of(place, {**metrics, **run, **asked, **response, **mapped, "strategy": strategy})


def harness_lines(path: Path, layout: Layout, find_benchmark: FindBenchmark) -> Iterator[Line]:
    """A line per question and repeat, although the log repeats each question for every filter."""
    task, seen, benchmark = _Task.of(path, layout), set[int](), None
    with reading(path):
        for place, sample in json_lines(path):
            try:
                if not seen and not layout.columns.keys() & {"question", "options", "answer"}:
                    benchmark = find_benchmark(task.source, sample["doc"])
                if sample["doc_id"] not in seen:
                    seen.add(sample["doc_id"])
                    sample["resps"] = _nested_replies(sample["resps"])
                    yield from _sample_lines(task, place, sample, benchmark)
            except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
                raise UserError(
                    f"{place} is not laid out as this task's samples usually are: {layout_fault(error)}. "
                    "If the question is in another column, name it with columns.question=NAME."
                ) from None
