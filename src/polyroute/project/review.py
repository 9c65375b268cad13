"""`polyroute review`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from polyroute.base.errors import UserError
from polyroute.base.folders import run_folder, write_json
from polyroute.features import Cache
from polyroute.generation.grading import prompt_job, replies_of
from polyroute.project.buying import Caps, MaxCost, buy
from polyroute.project.config import build_model
from polyroute.project.history import History
from polyroute.project.invocation import Invocation, Result, override_value
from polyroute.project.settings import settings_of
from polyroute.results.metrics import routed_uses
from polyroute.results.run import Run
from polyroute.review.disagreements import Disagreement, Finding, disagreements_of, parts_of
from polyroute.review.judge import judge_prompts, verdicts_on
from polyroute.review.sheet import Sheet, SheetRow, blind_rows, read_verdicts
from polyroute.store import Store


@dataclass(frozen=True)
class ReviewSettings:
    """The settings of conf/review.yaml, apart from the judge."""

    run: Path
    path: Path | None
    verdicts: Path | None
    max_cost: MaxCost


@dataclass(frozen=True, repr=False)
class Review(Result):
    """The `sheet`, and review.json's content in `result` once its verdicts were read."""

    folder: Path
    sheet: Path
    text: Sequence[str]
    result: dict[str, Any] | None = None

    def lines(self) -> Sequence[str]:
        return self.text


def _judged(invocation: Invocation, rows: list[SheetRow], sheet: Sheet, max_cost: float | None) -> list[str]:
    """Write the sheet as a judge model fills it, as far as the cap goes."""
    judge = build_model(invocation.cfg)
    judge.check()
    caps = Caps.of(invocation, judge, max_cost)
    # As one language, they are asked in order.
    prompts = {prompt: "en" for row in rows for prompt in judge_prompts(row)}
    job = prompt_job(prompts, judge, Store(invocation.paths.store), "review")
    job.title = f"{judge.name} as judge"

    def fill() -> list[str]:
        replies = replies_of(job)
        verdicts = [list(verdicts_on(row, replies)) for row in rows]
        sheet.write(
            [
                row._replace(right=said[0], judge=judge.name) if len(said) == 1 else row
                for row, said in zip(rows, verdicts, strict=True)
            ]
        )
        consistent = sum(len(said) == 1 for said in verdicts)
        contradicted = sum(len(said) > 1 for said in verdicts)
        text = [
            f"{judge.name} judged {consistent:,} of them, marked in the column `judge`. {job.outcome.usage}"
        ]
        if contradicted:
            text.append(
                f"On {contradicted:,}, its verdict changed when the two responses changed places. Those rows "
                "are left empty: judge them yourself, or use another judge."
            )
        return text

    with invocation.tracked(f"{judge.name} fills {sheet.path.name}") as tracking:
        return buy(job, invocation, caps, lambda: tracking.metrics(asdict(job.outcome.usage)), fill)


def _write(
    invocation: Invocation, settings: ReviewSettings, run: Run, disagreements: list[Disagreement]
) -> Review:
    paths = invocation.paths
    sheet = Sheet(settings.path.expanduser() if settings.path else paths.output / "review.csv", paths.cache)
    sheet.check_replaceable()
    rows = blind_rows(run, disagreements, Store(paths.store), Cache(paths.cache))
    text = [
        f"The router and {run.reference} differ on {len(rows):,} of {run.metrics[run.dataset]['n']:,} "
        f"held-out questions. They are in {sheet.path}, blind and in random order."
    ]
    if "model" in invocation.cfg:
        text += _judged(invocation, rows, sheet, settings.max_cost)
    else:
        sheet.write(rows)
        text.append(
            "From the top down, put first, second, both or neither under `right`. You may stop early."
        )
    places = {"run": run.folder, "verdicts": sheet.path}
    arguments = [f"{key}={override_value(invocation.short(path))}" for key, path in places.items()]
    return Review(
        paths.output, sheet.path, [*text, f"Next:\n  {invocation.command_line('review', *arguments)}"]
    )


def _serve_command(invocation: Invocation, run: Run) -> str:
    reference = [route for route in run.routes if route.name == run.reference]
    return History(invocation).serve([*reference, *run.candidate_routes], run)[1]


def _record(invocation: Invocation, run: Run, finding: Finding) -> None:
    """Log the finding in a run of its own, and beside the figures of the run that it reviews."""
    import mlflow

    names = ("reviewed", "disagreements", "model_verdicts", "difference")
    figures = {name: getattr(finding, name) for name in names}
    figures["low"], figures["high"] = finding.interval
    with invocation.tracked(f"review of {run.dataset}, run {run.id[:6]}") as tracking:
        write_json(invocation.paths.output / "review.json", asdict(finding))
        tracking.metrics(figures)
        with suppress(mlflow.MlflowException):  # The run may have been tracked elsewhere.
            replace(tracking, id=run.id).metrics({"review": figures})


def _read(invocation: Invocation, sheet: Path, run: Run, disagreements: list[Disagreement]) -> Review:
    verdicts, judges = read_verdicts(sheet, disagreements)
    if disagreements and not verdicts:
        raise UserError(f"{sheet} has no verdict yet. Put first, second, both or neither under `right`.")
    entry = run.metrics[run.dataset]
    parts = parts_of(run.tested_on(run.dataset), routed_uses(entry), disagreements, verdicts)
    finding = Finding.of(run.id, entry["n"], disagreements, verdicts, judges, list(parts))
    _record(invocation, run, finding)
    text = [finding.describe(str(run.reference)), *finding.table()]
    text.append(f"Next, serve it:\n  {_serve_command(invocation, run)}")
    return Review(invocation.paths.output, sheet, text, asdict(finding))


def run(invocation: Invocation) -> Review:
    settings = settings_of(invocation.cfg, ReviewSettings)
    if settings.verdicts and (settings.path or "model" in invocation.cfg):
        raise UserError("verdicts= reads a filled sheet. Write the sheet first, with path= and any judge.")
    reviewed = Run.read(run_folder(str(settings.run), invocation.paths.root))
    if not reviewed.reference:
        raise UserError(
            f"The run in {reviewed.folder} was scored by gold, so its accuracy is known. review is for a run "
            "that was trained with reference=MODEL/STRATEGY."
        )
    disagreements = disagreements_of(reviewed.tested_on(reviewed.dataset), reviewed.id)
    if settings.verdicts:
        return _read(invocation, settings.verdicts.expanduser(), reviewed, disagreements)
    return _write(invocation, settings, reviewed, disagreements)
