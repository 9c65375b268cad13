"""`polyroute export`: the stored responses as a file, or as a DataFrame."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyroute.base.errors import UserError
from polyroute.base.files import is_replaceable, note_written
from polyroute.exchange.export_files import write_rows
from polyroute.exchange.exporter import response_rows, rows_frame
from polyroute.features import Cache
from polyroute.logs.uses import check_uses
from polyroute.project.invocation import Invocation, Result, Text
from polyroute.project.settings import Names, settings_of
from polyroute.project.stored import configured_selection
from polyroute.store import Store
from polyroute.tasks import SpanMetric

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ExportSettings:
    """Where to write, and how spans are scored. The selection of responses is shared with `status`."""

    path: Path | None
    span_metric: SpanMetric
    uses: Names


def _rows(invocation: Invocation, settings: ExportSettings, cache: Cache) -> Iterator[dict[str, Any]]:
    store, selection = Store(invocation.paths.store), configured_selection(invocation.cfg)
    rows = response_rows(store, selection, settings.span_metric, cache)
    if not settings.uses:
        return rows
    every = list(rows)
    check_uses(settings.uses, filter(None, (row["use"] for row in every)))
    return (row for row in every if row["use"] in settings.uses)


def frame_of(invocation: Invocation) -> "pd.DataFrame":
    """The rows as a frame. It writes nothing, not even to the cache, so the project may be read-only."""
    return rows_frame(_rows(invocation, settings_of(invocation.cfg, ExportSettings), Cache()))


def run(invocation: Invocation) -> Result:
    settings = settings_of(invocation.cfg, ExportSettings)
    path = (settings.path or invocation.paths.output / "responses.jsonl").expanduser()
    if not is_replaceable(path, invocation.paths.cache):  # It may hold grades that were filled in by hand.
        raise UserError(
            f"{path} was edited, or is no earlier export of this project. Delete it, or choose "
            "another path=FILE."
        )
    count = write_rows(path, _rows(invocation, settings, Cache(invocation.paths.cache)))
    note_written(path, invocation.paths.cache)
    return Text([f"Wrote {count:,} rows to {path}"])
