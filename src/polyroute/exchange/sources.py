"""What a path holds to import: tables, other tools' logs, or another store."""

from collections.abc import Iterator
from pathlib import Path

from polyroute.base.errors import UserError
from polyroute.datasets.fields import Row
from polyroute.datasets.layout import Layout
from polyroute.datasets.rows import read_rows, rows_of
from polyroute.datasets.streams import opening
from polyroute.datasets.tables import SUFFIXES, table_files
from polyroute.exchange.harness_logs import harness_lines, is_samples_file, samples_of_results
from polyroute.exchange.inspect_logs import inspect_lines, is_inspect_log

_REQUIRED = ("model", "dataset", "strategy", "response")
# How the tools name their logs, by which they are found in nested folders.
_LOG_NAMES = ("samples_*.jsonl*", "*.eval", "????-??-??T*.json")


def _is_store_file(path: Path) -> bool:
    first_line = opening(path).partition("\n")[0]
    return first_line.startswith('{"format":') and '"settings":' in first_line


def store_folder(path: Path) -> Path | None:
    """The store that a path is, or that it holds as a project folder does."""
    for folder in (path / "store", path):
        if any(map(_is_store_file, folder.glob("*/*/*/*.jsonl"))):
            return folder
    return None


def _is_log(path: Path) -> bool:
    return is_samples_file(path) or is_inspect_log(path)


def source_files(path: Path) -> list[Path]:
    """The file itself, or a folder's tables and the logs anywhere below it."""
    if path.is_file():
        if path.name.endswith(".jsonl") and _is_store_file(path):
            raise UserError(f"{path} is one file of a store. Give the store's whole folder as path=FOLDER.")
        return (None if is_inspect_log(path) else samples_of_results(path)) or [path]
    tables = [file for file in table_files(path) if not samples_of_results(file)]
    logs = [file for name in _LOG_NAMES for file in path.rglob(name) if file.is_file() and _is_log(file)]
    if logs:  # Beside logs, a .json file is a tool's own listing.
        tables = [file for file in tables if file.suffix != ".json" or _is_log(file)]
    if not (tables or logs):
        raise UserError(
            f"{path} holds nothing to import. Accepted: {', '.join(SUFFIXES)}; the logs of Inspect, and of "
            "lm-evaluation-harness with --log_samples; and another polyroute store."
        )
    return sorted({*tables, *logs})


def source_rows(file: Path, layout: Layout) -> Iterator[Row]:
    if not _is_log(file):
        return read_rows(file, layout, _REQUIRED)
    if "strategy" not in layout.values:
        raise UserError(
            f"{file} does not say which strategy its prompts stand for. Add values.strategy=native, or "
            "another name for them."
        )
    lines = harness_lines(file, layout) if is_samples_file(file) else inspect_lines(file, layout)
    # The lines name the strategy with their own sample number.
    values = {field: value for field, value in layout.values.items() if field != "strategy"}
    return rows_of(lines, layout.replace(values=values), _REQUIRED)
