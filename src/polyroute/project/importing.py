"""`polyroute import`."""

from collections import Counter
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from polyroute.datasets.layout import Layout
from polyroute.exchange.importing import ImportResult, import_responses
from polyroute.project.config import Paths, checked, setting
from polyroute.store import Store


def _report(result: ImportResult) -> None:
    added: Counter[str] = Counter()
    for header, count in result.added:
        added[f"{header.model} {header.dataset} {header.strategy}"] += count
    for name, count in added.items():
        print(f"{name}: {count:,} new")
    print(f"Imported {added.total():,} responses; {result.rows - added.total():,} were already stored.")
    if result.failed:
        print(
            f"{result.failed:,} rows with a blank response or an error count as failed requests, and are "
            "not scored."
        )
    if result.fuller:
        print(
            f"{result.fuller:,} rows hold more than an earlier version stored of them, such as scores or "
            "option probabilities. To store that too, add update=true."
        )
    if result.differing:
        print(
            f"For {result.differing:,} questions the other store has another response, gold or score, and "
            "yours stay. To have both, import it again with values.model=NAME."
        )


def main(cfg: DictConfig) -> None:
    paths, source = Paths.of(cfg), Path(str(cfg.path)).expanduser()
    layout = checked(
        Layout, OmegaConf.to_container(OmegaConf.masked_copy(cfg, list(Layout.model_fields))), ""
    )
    result = import_responses(source, Store(paths.store), layout, setting(cfg, "update", bool))
    _report(result)

    from polyroute.runs.tracking import tracked

    with tracked(cfg, paths, "import", f"import {source.name}") as run:
        run.tags(data_fingerprint=result.fingerprint)
        run.metrics({"rows": result.rows, "added": sum(count for _, count in result.added)})
