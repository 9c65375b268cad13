"""`polyroute status`. It loads neither MLflow nor pandas, so that it answers at once."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from polyroute.base.folders import Paths, find_runs
from polyroute.generation.batch_files import pending_batches
from polyroute.money import dollars
from polyroute.project.invocation import Invocation, Text
from polyroute.project.stored import configured_selection
from polyroute.results.run import Run, read_runs
from polyroute.serving.audits import summarise_audits
from polyroute.store import Shard, Store
from polyroute.store.grades import JUDGES_FOLDER
from polyroute.store.selection import Selection
from polyroute.store.summary import Summary, files_being_written, summaries

_WIDTH = 110
_MOST_ROUTES_NAMED = 5
_MOST_ROUTERS = 3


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


def _is_selected(run: Run, selection: Selection) -> bool:
    has_model = not selection.models or not set(selection.models).isdisjoint(run.models)
    has_dataset = not selection.datasets or not set(selection.datasets).isdisjoint(run.metrics)
    return has_model and has_dataset


def _run_lines(run: Run, is_latest: bool) -> Iterator[str]:
    # These load NumPy, which a project without routers need not wait for.
    from polyroute.results.scorecard import Scorecard
    from polyroute.results.summary import bill_lines, brief_lines

    if len(run.routes) <= _MOST_ROUTES_NAMED:
        asked = f"{run.model}, routes=[{','.join(run.route_names)}]"
    else:
        asked = f"{len(run.routes)} routes,"
    title = f"  {run.files.time:%Y-%m-%d %H:%M}  {asked} policy={run.policy} split={run.split}"
    yield f"{title}  (router=latest)" if is_latest else title
    for dataset, entry in run.metrics.items():
        if len(entry.get("uses", ())) > 1:  # A mean over all uses would hide the worst one.
            yield from ("    " + line.lstrip("\n") for line in bill_lines(dataset, entry))
            continue
        scores, *others = brief_lines(Scorecard.of(run, dataset))
        yield f"    {dataset}: {scores}"
        yield from (f"      {line}" for line in others)
    yield f"    {run.router_path}"


def _router_lines(root: Path, selection: Selection, verbose: bool) -> Iterator[str]:
    folders = find_runs(root, "train")
    runs = [run for run in read_runs(folders) if _is_selected(run, selection)]
    if len(runs) > _MOST_ROUTERS and not verbose:
        yield f"Routers, newest last ({_MOST_ROUTERS} of {len(runs):,}; verbose=true lists all):"
        runs = runs[-_MOST_ROUTERS:]
    elif runs:
        yield "Routers, newest last:"
    else:
        yield "No router is listed." if folders else "No router is trained."
    for run in runs:
        yield from _run_lines(run, is_latest=run.folder == folders[-1].folder)


def run(invocation: Invocation) -> Text:
    paths, selection = invocation.paths, configured_selection(invocation.cfg)
    audited = summarise_audits(paths.root, invocation.cfg.state)
    audits = [line for summary in audited for line in summary.lines()]
    routers = _router_lines(paths.root, selection, invocation.cfg.verbose)
    return Text([*_store_lines(paths, selection), "", *audits, *routers])
