"""`polyroute review`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import PositiveFloat

from polyroute.base.errors import UserError
from polyroute.features import Cache
from polyroute.generation.grading import prompt_job, replies_of
from polyroute.project.config import build_model, setting
from polyroute.project.history import History
from polyroute.project.invocation import Invocation, Result, override_value
from polyroute.report.wording import points
from polyroute.review.disagreements import Disagreement, accuracy_difference, disagreements_of
from polyroute.review.judge import judge_prompt, with_verdict
from polyroute.review.sheet import SheetRow, blind_row, check_replaceable, read_verdicts, write_sheet
from polyroute.routes import Route, split_sample
from polyroute.routing.saved import RouterFile
from polyroute.runs.folders import LATEST, RunFolder, latest_run, write_json
from polyroute.store import Store
from polyroute.store.lines import response_key
from polyroute.table import Table, columns_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Review(Result):
    """The `sheet`, and review.json's content in `result` once its verdicts were read."""

    folder: Path
    sheet: Path
    text: Sequence[str]
    result: dict[str, Any] | None = None

    def lines(self) -> Sequence[str]:
        return self.text


def _reviewed_run(invocation: Invocation) -> RunFolder:
    given = str(invocation.cfg.run)
    if given == LATEST:
        run = latest_run(invocation.paths.root)
    else:
        folder = Path(given).expanduser().resolve()
        run = RunFolder(folder.parent if folder.name == "router" else folder)
    if not (run.folder / "run.json").exists():
        raise UserError(f"{run.folder} holds no run. Give the folder that train wrote, or run=latest.")
    if not run.about.get("reference"):
        raise UserError(
            f"The run in {run.folder} was scored by gold, so its accuracy is known. review is for a run that "
            "was trained with reference=MODEL/STRATEGY."
        )
    return run


def _used_responses(run: RunFolder) -> pd.DataFrame:
    used = pd.read_parquet(run.folder / "responses.parquet")
    return used[used["dataset"] == run.about["dataset"]]


def _blind_rows(
    invocation: Invocation, run: RunFolder, disagreements: Sequence[Disagreement]
) -> list[SheetRow]:
    """The disagreements with their texts, which must still be those that the run was tested on."""
    used, paths, setups = _used_responses(run), invocation.paths, run.config.get("setups") or []
    places = used[["route", "model", "strategy"]].drop_duplicates().itertuples(index=False)
    routes = [Route(name, model, *split_sample(strategy)) for name, model, strategy in places]
    columns = columns_of(
        Store(paths.store), run.about["dataset"], routes, [setups] if isinstance(setups, str) else setups
    )
    tables, tested_keys = {}, set(used["key"])
    for language in {each.language for each in disagreements}:
        ids = {each.id for each in disagreements if each.language == language}
        table = Table.read(columns, language, Cache(paths.cache))
        tables[language] = table = table.where([key in ids for key in table.ids])
        is_same = all(response_key(*cell) in tested_keys for _, _, cell in table.cells())
        if not (is_same and len(table) == len(ids) and table.exists.all()):
            raise UserError(
                "Some responses of this run were replaced since. Train again, which buys nothing."
            )
    return [blind_row(each, tables[each.language], run.about["reference"]) for each in disagreements]


def _judged(invocation: Invocation, rows: list[SheetRow], sheet: Path) -> list[str]:
    """Write the sheet as a judge model fills it, as far as `max_cost` goes."""
    judge, max_cost = build_model(invocation.cfg), setting(invocation.cfg, "max_cost", PositiveFloat | None)
    judge.check()
    prompts = {judge_prompt(row): "en" for row in rows}  # As one language, they are asked in order.
    job = prompt_job(prompts, judge, Store(invocation.paths.store), "review")
    with invocation.tracked(f"{judge.name} fills {sheet.name}") as tracking:
        outcome = job.run(max_cost)
        tracking.metrics(asdict(outcome.usage))
        replies = replies_of(job)
        rows = [with_verdict(row, replies.get(judge_prompt(row)), judge.name) for row in rows]
        write_sheet(sheet, rows)
        filled = sum(bool(row.right) for row in rows)
        text = [f"{judge.name} judged {filled:,} of them, marked in the column `judge`. {outcome.usage}"]
        if outcome.capped:
            text.append("Stopped at max_cost. Run this again, or with a higher cap, to go on from here.")
        outcome.check("the judge", text)
    return text


def _write(
    invocation: Invocation, run: RunFolder, disagreements: list[Disagreement], questions: int
) -> Review:
    cfg, folder = invocation.cfg, invocation.paths.output
    sheet = folder / "review.csv" if cfg.path is None else Path(str(cfg.path)).expanduser()
    check_replaceable(sheet)
    rows = _blind_rows(invocation, run, disagreements)
    text = [
        f"The router and {run.about['reference']} differ on {len(rows):,} of {questions:,} held-out "
        f"questions. They are in {sheet}, blind and in random order."
    ]
    if "model" in cfg:
        text += _judged(invocation, rows, sheet)
    else:
        write_sheet(sheet, rows)
        text.append(
            "From the top down, put first, second, both or neither under `right`. You may stop early."
        )
    arguments = f"run={override_value(run.folder)}", f"verdicts={override_value(sheet)}"
    return Review(folder, sheet, [*text, f"Next:\n  {invocation.command_line('review', *arguments)}"])


def _finding(result: dict[str, Any], reference: str) -> str:
    low, high = map(points, result["interval"])
    judged = (
        f", {result['model_verdicts']:,} of them by the model {result['judge']}" if result["judge"] else ""
    )
    return (
        f"{result['reviewed']:,} of {result['disagreements']:,} disagreements have a verdict{judged}.\n"
        f"The router's accuracy less that of {reference}: {points(result['difference'])} points "
        f"(95% interval {low} to {high})."
    )


def _serve_command(invocation: Invocation, run: RunFolder) -> str:
    source = run.about.get("router") or run.folder / "router"
    saved = RouterFile.read(source)
    routes = [saved.route(name) for name in dict.fromkeys([run.about["reference"], *saved.team])]
    choice = [f"router={override_value(source)}", "audit.share=0.05"]
    return History(invocation).serve_command(routes, choice, run.config.get("plugins", ()))


def _record(invocation: Invocation, run: RunFolder, result: dict[str, Any]) -> None:
    """In a run of its own, and beside the figures of the run that it reviews."""
    import mlflow

    figures = {name: result[name] for name in ("reviewed", "disagreements", "model_verdicts", "difference")}
    figures["low"], figures["high"] = result["interval"]
    with invocation.tracked(f"review of {run.about['dataset']}, run {run.id[:6]}") as tracking:
        write_json(invocation.paths.output / "review.json", result)
        tracking.metrics(figures)
        with suppress(mlflow.MlflowException):  # The run may have been tracked elsewhere.
            replace(tracking, id=run.id).metrics({"review": figures})


def _read(
    invocation: Invocation, run: RunFolder, disagreements: list[Disagreement], questions: int
) -> Review:
    sheet = Path(str(invocation.cfg.verdicts)).expanduser()
    verdicts, judges = read_verdicts(sheet, disagreements)
    if disagreements and not verdicts:
        raise UserError(f"{sheet} has no verdict yet. Put first, second, both or neither under `right`.")
    difference, interval = accuracy_difference(disagreements, verdicts, questions)
    result = {
        "run": run.id,
        "questions": questions,
        "disagreements": len(disagreements),
        "reviewed": len(verdicts),
        "model_verdicts": len(judges),
        "judge": " and ".join(sorted(set(judges.values()))) or None,
        "difference": difference,
        "interval": list(interval),
    }
    _record(invocation, run, result)
    text = [_finding(result, run.about["reference"]), f"Next, serve it:\n  {_serve_command(invocation, run)}"]
    return Review(invocation.paths.output, sheet, text, result)


def run(invocation: Invocation) -> Review:
    cfg = invocation.cfg
    if cfg.verdicts is not None and (cfg.path is not None or "model" in cfg):
        raise UserError("verdicts= reads a filled sheet. Write the sheet first, with path= and any judge.")
    reviewed = _reviewed_run(invocation)
    tested = reviewed.predictions[reviewed.predictions["dataset"] == reviewed.about["dataset"]]
    step = _write if cfg.verdicts is None else _read
    return step(invocation, reviewed, disagreements_of(tested, reviewed.id), len(tested))
