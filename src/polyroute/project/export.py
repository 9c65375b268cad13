"""`polyroute export`."""

from pathlib import Path
from typing import TYPE_CHECKING

from polyroute.exchange.export_files import write_rows
from polyroute.exchange.exporter import load_responses, response_rows
from polyroute.project.config import setting
from polyroute.project.invocation import Invocation, Result, Text
from polyroute.project.stored import configured_selection
from polyroute.store import Store
from polyroute.tasks import SpanMetric

if TYPE_CHECKING:
    import pandas as pd


def frame_of(invocation: Invocation) -> "pd.DataFrame":
    cfg, chosen = invocation.cfg, configured_selection(invocation.cfg)
    names = chosen.models, chosen.datasets, chosen.routes, chosen.languages
    return load_responses(invocation.paths.store, *names, setting(cfg, "span_metric", SpanMetric))


def run(invocation: Invocation) -> Result:
    cfg, paths = invocation.cfg, invocation.paths
    path = paths.output / "responses.jsonl" if cfg.path is None else Path(str(cfg.path)).expanduser()
    span_metric = setting(cfg, "span_metric", SpanMetric)
    rows = response_rows(Store(paths.store), configured_selection(cfg), span_metric)
    return Text([f"Wrote {write_rows(path, rows):,} rows to {path}"])
