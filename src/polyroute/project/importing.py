"""`polyroute import`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from omegaconf import OmegaConf

from polyroute.datasets.layout import Layout
from polyroute.exchange.importer import ImportResult, import_responses
from polyroute.project.config import checked, setting
from polyroute.project.invocation import Invocation, Result, Text
from polyroute.runs.tracking import record_finished
from polyroute.store import Store


def _lines(result: ImportResult) -> Iterator[str]:
    added: Counter[str] = Counter()
    for header, count in result.added:
        added[f"{header.model} {header.dataset} {header.strategy}"] += count
    for name, count in added.items():
        yield (f"{name}: {count:,} new")
    yield (f"Imported {added.total():,} responses; {result.rows - added.total():,} were already stored.")
    if result.failed:
        yield (
            f"{result.failed:,} rows with a blank response or an error count as failed requests, and are "
            "not scored."
        )
    if result.fuller:
        yield (
            f"{result.fuller:,} rows hold more than an earlier version stored of them, such as scores or "
            "option probabilities. To store that too, add update=true."
        )
    if result.differing:
        yield (
            f"For {result.differing:,} questions the other store has another response, gold or score, and "
            "yours stay. To have both, import it again with values.model=NAME."
        )


def run(invocation: Invocation) -> Result:
    cfg = invocation.cfg
    paths, source = invocation.paths, Path(str(cfg.path)).expanduser()
    layout = checked(
        Layout, OmegaConf.to_container(OmegaConf.masked_copy(cfg, list(Layout.model_fields))), ""
    )
    table = source if invocation.frame is None else invocation.frame
    result = import_responses(table, Store(paths.store), layout, setting(cfg, "update", bool))
    metrics = {"rows": result.rows, "added": sum(count for _, count in result.added)}
    record_finished(
        cfg, paths, "import", f"import {source.name}", {"data_fingerprint": result.fingerprint}, dict(metrics)
    )
    return Text(list(_lines(result)))
