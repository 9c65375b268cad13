"""`polyroute status`. It loads neither MLflow nor pandas, so that it answers at once."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from polyroute.money import dollars
from polyroute.project.invocation import Invocation, Result, Text
from polyroute.project.stored import configured_selection
from polyroute.runs.folders import Paths, RunFolder, find_runs
from polyroute.store import Shard, Store
from polyroute.store.grades import JUDGES_FOLDER
from polyroute.store.selection import Selection
from polyroute.store.summary import Summary, files_being_written, summaries

_WIDTH = 110


def _spend(summary: Summary) -> str:
    """Unknown is never zero: calls without a cost make the sum a lower bound."""
    if summary.unpriced_calls:
        known = f"{dollars(summary.cost)} + {summary.unpriced_calls:,} calls of " * bool(summary.cost)
        text = f"{known}unknown cost"
    else:
        text = dollars(summary.cost)
    return text + f" ({dollars(summary.estimated_cost)} of it estimated)" * bool(summary.estimated_cost)


def _problems(summary: Summary) -> list[str]:
    counts = {"failed": summary.failed, "refused": summary.refused, "cut off": summary.truncated}
    return [f"{count:,} {name}" for name, count in counts.items() if count]


def _totals(summary: Summary) -> str:
    responses = f"{summary.responses:,} response{'s' * (summary.responses != 1)}"
    return ", ".join([responses, *_problems(summary), _spend(summary)])


def _language(code: str, summary: Summary) -> str:
    notes = _problems(summary) + [dollars(summary.cost)] * bool(summary.cost)
    # Spaces that do not break keep a language on one line.
    return (f"{code} {summary.responses:,}" + f" ({', '.join(notes)})" * bool(notes)).replace(" ", "\xa0")


def _route_lines(name: str, shards: Sequence[tuple[Shard, Summary]], running: set[Path]) -> Iterator[str]:
    is_running = any(not running.isdisjoint(shard.files) for shard, _ in shards)
    yield f"  {name}: {_totals(sum((summary for _, summary in shards), Summary()))}{', running' * is_running}"
    languages = ", ".join(_language(shard.header.language, summary) for shard, summary in shards)
    for line in textwrap.wrap(
        languages, _WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    ):
        yield line.replace("\xa0", " ")


def _judge_lines(paths: Paths) -> Iterator[str]:
    store = Store(paths.store / JUDGES_FOLDER)
    shards, by_judge = store.shards(), defaultdict[str, Summary](Summary)
    for shard, summary in zip(shards, summaries(store, shards, paths.cache / "judges.json"), strict=True):
        by_judge[shard.header.model] += summary
    for judge, summary in by_judge.items():
        yield f"Grading by {judge}, besides: {summary.calls:,} calls, {_spend(summary)}."


def _store_lines(paths: Paths, selection: Selection) -> Iterator[str]:
    store = Store(paths.store)
    versions, running = selection.shards(store), files_being_written(store)
    counted = summaries(store, [shard for shard, _ in versions], paths.cache / "status.json")
    groups: dict[str, dict[str, list[tuple[Shard, Summary]]]] = defaultdict(lambda: defaultdict(list))
    for (shard, version), summary in zip(versions, counted, strict=True):
        header = shard.header
        route = header.strategy if version in ("default", "imported") else f"{header.strategy}:{version}"
        groups[f"{header.model} on {header.dataset}"][route].append((shard, summary))
    for title, routes in groups.items():
        yield title
        for route, shards in routes.items():
            yield from _route_lines(route, shards, running)
    yield (
        f"In all: {_totals(sum(counted, Summary()))}."
        if counted
        else f"No responses are stored in {store.folder}."
    )
    yield from _judge_lines(paths)
    jobs = sorted({" ".join(path.relative_to(store.folder).parts[:3]) for path in running})
    yield f"Running now: {'; '.join(jobs)}." if jobs else "No job is writing."


def _result(dataset: str, metrics: dict[str, Any]) -> str:
    accuracy, best, gain = metrics["accuracy"], metrics["best_fixed"], metrics["gain"]
    text = (
        f"{dataset}: {100 * accuracy['router']:.1f}% against {100 * accuracy[best]:.1f}% for {best}, "
        f"{100 * gain['mean']:+.1f} [{100 * gain['low']:+.1f}, {100 * gain['high']:+.1f}]"
    )
    baselines = metrics.get("baselines") or {}
    if rules := [
        (baselines[name], name) for name in ("retry", "majority") if baselines.get(name) is not None
    ]:
        text += f"; untrained {max(rules)[1]} {100 * max(rules)[0]:.1f}%"
    calls, cost = metrics.get("calls_per_question"), metrics.get("cost_per_question")
    usage = ([] if calls is None else [f"{calls:.2f} calls"]) + ([] if cost is None else [f"${cost:.6f}"])
    return text + f"; {' and '.join(usage)} per question" * bool(usage)


def _is_selected(router: RunFolder, selection: Selection) -> bool:
    wanted = ((selection.models, router.models), (selection.datasets, router.metrics))
    return all(not names or any(name in own for name in names) for names, own in wanted)


def _router_lines(root: Path, selection: Selection) -> Iterator[str]:
    trained = find_runs(root, "train")
    routers = [router for router in trained if _is_selected(router, selection)]
    yield "Routers, newest last:" if routers else "No router is trained."
    for router in routers:
        about = router.about
        yield (
            f"  {router.time:%Y-%m-%d %H:%M}  {about['model']}, routes=[{','.join(about['routes'])}] "
            f"policy={about['policy']} split={about['split']}{'  (router=latest)' * (router is trained[-1])}"
        )
        yield from (f"    {_result(dataset, metrics)}" for dataset, metrics in router.metrics.items())
        yield f"    {router.folder / 'router'}"


def run(invocation: Invocation) -> Result:
    cfg = invocation.cfg
    paths, selection = invocation.paths, configured_selection(cfg)
    return Text([*_store_lines(paths, selection), "", *_router_lines(paths.root, selection)])
