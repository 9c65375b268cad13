"""`polyroute generate`."""

import gc
import logging
from dataclasses import asdict

import orjson
from omegaconf import DictConfig
from pydantic import PositiveFloat

from polyroute.commands.config import Paths, build, build_model, setting
from polyroute.components import digest
from polyroute.errors import UserError
from polyroute.generation.runner import Job
from polyroute.store import Store

log = logging.getLogger(__name__)


def main(cfg: DictConfig) -> None:
    paths = Paths.of(cfg)
    backend, dataset, strategy = build_model(cfg), build(cfg, "dataset"), build(cfg, "strategy")
    dry_run, max_cost = setting(cfg, "dry_run", bool), setting(cfg, "max_cost", PositiveFloat | None)
    title = f"{backend.name} {dataset.name} {strategy.name}"
    if not dry_run:
        backend.check()
    job = Job(Store(paths.store), backend, strategy, dataset.name, dataset.load())
    if dry_run:
        usage = job.dry_run()
        print(f"{title}: {job.outcome.total('stored'):,} stored. Still to ask, estimated: {usage}")
        return

    from polyroute.commands.tracking import tracked

    outcome = job.outcome
    with tracked(cfg, paths, "generate", title) as run:
        run.tags(
            data_fingerprint=digest([digest(example) for rows in job.examples.values() for example in rows])
        )
        gc.freeze()  # Or every full collection walks through MLflow and the dataset, and stalls the requests.
        try:
            job.run(max_cost)
        finally:
            totals = {name: outcome.total(name) for name in ("stored", "generated", "truncated", "failed")}
            metrics = {dataset.name: {**totals, **asdict(outcome.usage), "languages": dict(outcome.counts)}}
            (paths.output / "generation.json").write_bytes(orjson.dumps(metrics, option=orjson.OPT_INDENT_2))
            run.metrics(metrics)
        print(
            f"{title}: {totals['generated']:,} generated, {totals['stored']:,} already stored, "
            f"{totals['failed']:,} failed. {outcome.usage}"
        )
        if totals["truncated"]:
            log.warning(
                "%d responses were cut off at model.max_tokens=%d.", totals["truncated"], backend.max_tokens
            )
        if outcome.capped:
            print(f"Stopped at the cost cap, max_cost={max_cost}. Run this again to go on from here.")
        if outcome.errors:
            causes = "".join(f"\n  {count:,} x {error}" for error, count in outcome.errors.most_common(3))
            raise UserError(
                f"{totals['failed']:,} requests of {title} failed. They are not scored; run this again to "
                f"retry them.{causes}"
            )
