"""`polyroute export`."""

from pathlib import Path

from omegaconf import DictConfig

from polyroute.exchange.export_files import write_rows
from polyroute.exchange.exporting import response_rows
from polyroute.project.config import Paths, setting
from polyroute.project.selecting import configured_selection
from polyroute.store import Store
from polyroute.tasks import SpanMetric


def main(cfg: DictConfig) -> None:
    paths = Paths.of(cfg)
    path = paths.output / "responses.jsonl" if cfg.path is None else Path(str(cfg.path)).expanduser()
    rows = response_rows(
        Store(paths.store), configured_selection(cfg), setting(cfg, "span_metric", SpanMetric)
    )
    print(f"Wrote {write_rows(path, rows):,} rows to {path}")
