"""`polyroute status`. It loads neither MLflow nor pandas, so that it answers at once."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from polyroute.generation.batch_files import pending_batches
from polyroute.money import dollars
from polyroute.project.invocation import Invocation, Text
from polyroute.project.stored import configured_selection
from polyroute.report.wording import points
from polyroute.runs.folders import Paths, RunFolder, find_runs
from polyroute.serving.audits import summarise_audits
from polyroute.store import Shard, Store
from polyroute.store.grades import JUDGES_FOLDER
from polyroute.store.selection import Selection
from polyroute.store.summary import Summary, files_being_written, summaries

_WIDTH = 110
_UNTRAINED = ("retry", "majority", "agreement")


def _spend(summary: Summary) -> str:
    """Unknown is never zero: calls without a cost make the sum a lower bound."""
    text = dollars(summary.cost)
    if summary.unpriced_calls:
        text = (
            f"{text} + {summary.unpriced_calls:,} calls of unknown cost" if summary.cost else "unknown cost"
        )
    if summary.estimated_cost:
        text += f" ({dollars(summary.estimated_cost)} of it estimated)"
    return text


def _problems(summary: Summary) -> list[str]:
    counts = {"failed": summary.failed, "refused": summary.refused, "cut off": summary.truncated}
    return [f"{count:,} {name}" for name, count in counts.items() if count]


def _totals(summary: Summary) -> str:
    responses = "1 response" if summary.responses == 1 else f"{summary.responses:,} responses"
    return ", ".join([responses, *_problems(summary), _spend(summary)])


def _language(code: str, summary: Summary) -> str:
    notes = [*_problems(summary), dollars(summary.cost)] if summary.cost else _problems(summary)
    text = f"{code} {summary.responses:,} ({', '.join(notes)})" if notes else f"{code} {summary.responses:,}"
    return text.replace(" ", "\xa0")  # Spaces that do not break keep a language on one line.


def _route_lines(name: str, shards: Sequence[tuple[Shard, Summary]], running: set[Path]) -> Iterator[str]:
    is_running = any(not running.isdisjoint(shard.files) for shard, _ in shards)
    totals = _totals(sum((summary for _, summary in shards), Summary()))
    yield f"  {name}: {totals}, running" if is_running else f"  {name}: {totals}"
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
    yield from (f"Damaged, and left out: {path}" for path in store.damaged_files())
    yield from map(str, pending_batches(store))
    jobs = sorted({" ".join(path.relative_to(store.folder).parts[:3]) for path in running})
    yield f"Running now: {'; '.join(jobs)}." if jobs else "No job is writing."


def _scores(metrics: dict[str, Any]) -> str:
    accuracy, best, gain = metrics["accuracy"], metrics["best_fixed"], metrics["gain"]
    if differing := metrics.get("disagreement"):
        return f"differs from {best} on {differing['rate']:.1%} (agreement is not accuracy)"
    text = (
        f"{100 * accuracy['router']:.1f}% against {100 * accuracy[best]:.1f}% for {best}, "
        f"{points(gain['mean'])} [{points(gain['low'])}, {points(gain['high'])}]"
    )
    baselines = metrics.get("baselines") or {}
    if rules := [(baselines[name], name) for name in _UNTRAINED if baselines.get(name) is not None]:
        text += f"; untrained {max(rules)[1]} {100 * max(rules)[0]:.1f}%"
    return text


def _result(dataset: str, metrics: dict[str, Any]) -> str:
    usage, cost = f"{metrics['calls_per_question']:.2f} calls", metrics.get("cost_per_question")
    if cost is not None:
        usage += f" and ${cost:.6f}"
    return f"{dataset}: {_scores(metrics)}; {usage} per question"


def _is_selected(router: RunFolder, selection: Selection) -> bool:
    wanted = ((selection.models, router.models), (selection.datasets, router.metrics))
    return all(not names or any(name in own for name in names) for names, own in wanted)


def _router_lines(root: Path, selection: Selection) -> Iterator[str]:
    trained = find_runs(root, "train")
    routers = [router for router in trained if _is_selected(router, selection)]
    yield "Routers, newest last:" if routers else "No router is trained."
    for router in routers:
        about, routes = router.about, router.about["routes"]
        asked = (
            f"{about['model']}, routes=[{','.join(routes)}]" if len(routes) <= 5 else f"{len(routes)} routes,"
        )
        line = f"  {router.time:%Y-%m-%d %H:%M}  {asked} policy={about['policy']} split={about['split']}"
        yield f"{line}  (router=latest)" if router is trained[-1] else line
        yield from (f"    {_result(dataset, metrics)}" for dataset, metrics in router.metrics.items())
        yield f"    {router.folder / 'router'}"


def run(invocation: Invocation) -> Text:
    paths, selection = invocation.paths, configured_selection(invocation.cfg)
    audits = [line for summary in summarise_audits(paths.root) for line in summary.lines()]
    return Text([*_store_lines(paths, selection), "", *audits, *_router_lines(paths.root, selection)])
