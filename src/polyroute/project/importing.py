"""`polyroute import`: responses that were recorded elsewhere, into the store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from omegaconf import OmegaConf

from polyroute.exchange.changes import ImportResult, LoggedDataset, LoggedUse
from polyroute.exchange.importer import import_responses
from polyroute.logs.uses import request_of
from polyroute.project.config import checked
from polyroute.project.invocation import Invocation, Result, override_value
from polyroute.project.next_commands import logged_route, train_command
from polyroute.project.tracking import record_finished
from polyroute.results.wording import aligned, dollars
from polyroute.rows.layout import Layout
from polyroute.store import Store

_PROMPT_CHARS = 40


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
    yield from aligned(rows)


@dataclass(frozen=True, repr=False)
class Imported(Result):
    """What an import read and added. `next_commands` replay each log's requests on a cheaper model.

    `student_commands` train on a log of labels as it is.
    """

    counts: ImportResult
    next_commands: list[str]
    student_commands: list[str]

    @property
    def added(self) -> int:
        return sum(count for _, count in self.counts.added)

    def lines(self) -> Iterator[str]:
        counts, by_route = self.counts, Counter[str]()
        for header, count in counts.added:
            by_route[f"{header.model} {header.dataset} {header.strategy}"] += count
        yield from (f"{route}: {count:,} new" for route, count in by_route.items())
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
            yield f"Tasks of {logged.name}: {_counted(logged.tasks)}"
            yield from _bill_lines(logged)
        if self.student_commands:
            yield "A free local classifier can learn the labels from the log alone:"
            yield from (f"  {command}" for command in self.student_commands)
        if self.next_commands:
            yield "Next, replay the requests on a cheaper model, such as this one, for at most $1:"
            yield from (f"  {command}" for command in self.next_commands)


def _replay_command(invocation: Invocation, logged: LoggedDataset) -> str:
    name = override_value(logged.name)
    is_plain = name == logged.name and name not in invocation.presets.names("dataset")
    dataset = [f"dataset={name}"] if is_plain else ["dataset=recorded", f"dataset.name={name}"]
    return invocation.command_line("generate", "strategy=as_is", *dataset, "model=llama", "max_cost=1")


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
        train_command(invocation, logged.name, reference)
        for logged in replayable
        if logged.tasks["label"] and (reference := logged_route(Store(paths.store).shards(None, logged.name)))
    ]
    imported = Imported(counts, [_replay_command(invocation, logged) for logged in replayable], students)
    tags, metrics = {"data_fingerprint": counts.fingerprint}, {"rows": counts.rows, "added": imported.added}
    record_finished(cfg, paths, "import", f"import {path.name}", tags, dict(metrics))
    return imported
