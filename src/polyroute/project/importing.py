"""`polyroute import`: responses that were recorded elsewhere, into the store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from omegaconf import OmegaConf

from polyroute.exchange.changes import ImportResult, LoggedDataset, LoggedUse
from polyroute.exchange.importer import import_responses
from polyroute.logs.uses import request_of
from polyroute.project.config import checked, setting
from polyroute.project.invocation import Invocation, Result, override_value
from polyroute.project.models import Models
from polyroute.project.next_commands import logged_route, train_command
from polyroute.project.tracking import record_finished
from polyroute.results.wording import aligned, dollars
from polyroute.routes import Route
from polyroute.rows.layout import Layout
from polyroute.store import Store

_PROMPT_CHARS = 40
# With more routes than this, each gets a line only with `verbose`.
_MOST_ROUTES_LISTED = 6
_ASSUMED_PRICE = "prices={as_is:0.001}"


class ImportSettings(Layout):
    """What to import, and how its columns map to polyroute's fields."""

    path: str


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())


def _prompt_of(use: LoggedUse) -> str:
    """The first words of a use's system prompt, by which its owner knows it."""
    return " ".join(request_of(use.questions[0]).instructions.split())[:_PROMPT_CHARS]


def _bill_lines(logged: LoggedDataset) -> Iterator[str]:
    total = sum(use.cost or 0 for use in logged.uses)
    is_priced = total > 0 and all(use.cost is not None for use in logged.uses)
    rows = [["use", "requests", "cost", "of the bill", "task", "languages", "prompt"]]
    for use in logged.uses:
        tasks = Counter(question.task for question in use.questions)
        languages = Counter(question.language for question in use.questions)
        cost = "unknown" if use.cost is None else dollars(use.cost)
        share = f"{(use.cost or 0) / total:.0%}" if is_priced else "unknown"
        codes = " ".join(code for code, _ in languages.most_common())
        rows.append(
            [use.name, f"{len(use.questions):,}", cost, share, " ".join(tasks), codes, _prompt_of(use)]
        )
    yield f"Uses of {logged.name} (columns.use=COLUMN takes your own names):"
    is_costless = all(use.cost is None for use in logged.uses)
    yield from aligned([[*row[:2], *row[4:]] for row in rows] if is_costless else rows)


@dataclass(frozen=True, repr=False)
class Imported(Result):
    """What an import read and added. `next_commands` replay each log's requests on a cheaper model.

    `student_commands` train on a log of labels as it is, and `train_commands` on other recordings.
    """

    counts: ImportResult
    next_commands: list[str]
    student_commands: list[str]
    train_commands: list[str]
    verbose: bool

    @property
    def added(self) -> int:
        return sum(count for _, count in self.counts.added)

    def lines(self) -> Iterator[str]:
        counts, by_route = self.counts, Counter[str]()
        for header, count in counts.added:
            by_route[f"{header.model} {header.dataset} {header.strategy}"] += count
        if self.verbose or len(by_route) <= _MOST_ROUTES_LISTED:
            yield from (f"{route}: {count:,} new" for route, count in by_route.items())
        else:
            datasets = ", ".join(dict.fromkeys(header.dataset for header, _ in counts.added))
            yield f"{len(by_route)} routes have new responses on {datasets}; verbose=true lists them."
        stored = counts.rows - self.added
        noun, verb = "response" if self.added == 1 else "responses", "was" if stored == 1 else "were"
        yield f"Imported {self.added:,} {noun}; {stored:,} {verb} already stored."
        if counts.failed == 1:
            yield "1 row with a blank response or an error counts as a failed request, and is not scored."
        elif counts.failed:
            yield (
                f"{counts.failed:,} rows with a blank response or an error count as failed requests, and are "
                "not scored."
            )
        if counts.differing:
            yield (
                f"For {counts.differing:,} questions the other store has another response, gold or score, "
                "and yours stay. To have both, import it again with values.model=NAME."
            )
        for logged in counts.logs:
            how = ", detected (values.language=auto)" if logged.has_detected_languages else ""
            yield f"Languages of {logged.name}{how}: {_counted(logged.languages)}"
            yield from _bill_lines(logged)
        if self.train_commands:
            yield "Next, train a router:"
            yield from (f"  {command}" for command in self.train_commands)
        if self.student_commands:
            yield "A free local classifier can learn the labels from the log alone:"
            yield from (f"  {command}" for command in self.student_commands)
            if any(_ASSUMED_PRICE in command for command in self.student_commands):
                yield "The log has no costs, so that assumes a price in dollars per call. Put in your own."
        if self.next_commands:
            yield "Next, replay the requests on a cheaper model, such as this one, for at most $1:"
            yield from (f"  {command}" for command in self.next_commands)


def _replay_command(invocation: Invocation, logged: LoggedDataset) -> str:
    name = override_value(logged.name)
    is_plain = name == logged.name and name not in invocation.presets.names("dataset")
    dataset = [f"dataset={name}"] if is_plain else ["dataset=recorded", f"dataset.name={name}"]
    return invocation.command_line("generate", "strategy=as_is", *dataset, "model=llama", "max_cost=1")


def _missing_price(invocation: Invocation, logged: LoggedDataset, reference: str) -> list[str]:
    """The override without which a log cannot be trained on if neither it nor its model has a price."""
    if all(use.cost is not None for use in logged.uses):
        return []
    model = Models(invocation).named(Route.parse(reference, "").model)
    return [] if model.price.is_known else [_ASSUMED_PRICE]


def _train_commands(invocation: Invocation, counts: ImportResult) -> list[str]:
    """The command that trains on a file's one dataset, if that is no log and has several routes."""
    datasets = {header.dataset for header, _ in counts.added}
    routes = {(header.model, header.strategy) for header, _ in counts.added}
    if counts.logs or len(datasets) != 1 or len(routes) < 2 or invocation.frame is not None:
        return []
    return [invocation.command_line("train", f"dataset={override_value(datasets.pop())}", "routes=all")]


def run(invocation: Invocation) -> Imported:
    cfg, paths = invocation.cfg, invocation.paths
    given = OmegaConf.masked_copy(cfg, list(ImportSettings.model_fields))
    settings = checked(ImportSettings, OmegaConf.to_container(given, resolve=True, throw_on_missing=True), "")
    path = Path(settings.path).expanduser()
    source = path if invocation.frame is None else invocation.frame
    counts = import_responses(source, Store(paths.store), settings)
    # The proxy's traffic needs no replay: its audits have asked every route.
    replayable = [logged for logged in counts.logs if not logged.is_traffic]
    students = [
        train_command(invocation, logged.name, reference, *_missing_price(invocation, logged, reference))
        for logged in replayable
        if logged.tasks["label"] and (reference := logged_route(Store(paths.store).shards(None, logged.name)))
    ]
    replays = [_replay_command(invocation, logged) for logged in replayable]
    verbose = setting(cfg, "verbose", bool)
    imported = Imported(counts, replays, students, _train_commands(invocation, counts), verbose)
    tags, metrics = {"data_fingerprint": counts.fingerprint}, {"rows": counts.rows, "added": imported.added}
    record_finished(cfg, paths, "import", f"import {path.name}", tags, dict(metrics))
    return imported
