"""`polyroute grade`: score stored responses by a judge model or by a user's function."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from polyroute.base.errors import UserError
from polyroute.generation.grading import FunctionGrader, JudgeGrader, Scores
from polyroute.generation.submissions import Selection, Submissions, warn_of_mixed_graders
from polyroute.project.buying import BuyingSettings, Caps, buy, estimate_line
from polyroute.project.config import build, build_model
from polyroute.project.invocation import Invocation, Text
from polyroute.project.next_commands import this_command, train_command
from polyroute.project.settings import Names, settings_of
from polyroute.store import Store

if TYPE_CHECKING:
    from polyroute.project.tracking import TrackedRun


@dataclass(frozen=True)
class GradeSettings(BuyingSettings):
    """The command's own settings. conf/grade.yaml explains each."""

    models: Names
    datasets: Names
    languages: Names
    tasks: Names
    setups: Names
    reference: Names


def run(invocation: Invocation) -> Text:
    settings, store = settings_of(invocation.cfg, GradeSettings), Store(invocation.paths.store)
    function, reference = invocation.function, next(iter(settings.reference), None)
    grader = FunctionGrader(function=function) if function else build(invocation.cfg, "grader")
    wanted = Selection(
        settings.models, settings.datasets, settings.languages, settings.tasks, settings.setups
    )
    submissions = Submissions.find(store, wanted, reference)
    if isinstance(grader, JudgeGrader):
        judge = grader.for_agreement() if reference else grader
        text, waits = _grade_by_judge(invocation, settings, judge, submissions)
        if waits:
            return Text(text)
    else:
        text = _grade_by_function(invocation, settings, grader, submissions)
    if settings.dry_run:
        return Text([*text, f"Next: {this_command(invocation, without=['dry_run'])}"])
    if reference:
        text.append(
            f"The scores say how far a response agrees with {reference}, and not whether it is right."
        )
    for dataset in sorted(submissions.datasets):
        if not reference:
            warn_of_mixed_graders(store, dataset)
        text.append(f"Next: {train_command(invocation, dataset, reference)}")
    return Text(text)


def _grade_by_judge(
    invocation: Invocation, settings: GradeSettings, grader: JudgeGrader, submissions: Submissions
) -> tuple[list[str], bool]:
    """What to print, and whether the judge still waits for a batch."""
    if "model" not in invocation.cfg:
        raise UserError(
            "Name the judge as for generate, such as model=llama provider=openrouter, or use your own "
            "function: grader=function grader.function=MODULE.NAME."
        )
    judge = build_model(invocation.cfg)
    job = grader.job(submissions.open, judge, Store(invocation.paths.store))
    job.title, outcome = f"{judge.name} as judge", job.outcome
    if settings.dry_run:
        return [f"{job.title}. {estimate_line(job, job.dry_run())}"], False
    judge.check()
    caps = Caps.of(invocation, judge, settings.max_cost)
    with invocation.tracked(judge.name) as tracking:

        def summary() -> list[str]:
            scores = grader.scores(submissions.open, job)
            is_done = not (outcome.capped or outcome.batches or settings.cancel)
            return [
                f"{job.title}: {outcome.total('stored'):,} verdicts already stored. {outcome.usage}",
                _save(submissions, grader.name(judge), scores, tracking, is_done),
            ]

        def record() -> None:
            tracking.metrics(asdict(outcome.usage))

        text = buy(job, invocation, caps, record, summary, settings.wait, settings.cancel)
    return text, bool(outcome.batches)


def _grade_by_function(
    invocation: Invocation, settings: GradeSettings, grader: FunctionGrader, submissions: Submissions
) -> list[str]:
    if settings.dry_run:
        return [f"{grader.name} would be called {len(submissions.open):,} times."]
    with invocation.tracked(grader.name) as tracking:
        return [_save(submissions, grader.name, grader.scores(submissions.open), tracking)]


def _save(
    submissions: Submissions, grader: str, scores: Scores, tracking: "TrackedRun", is_done: bool = True
) -> str:
    """Store the scores unless another grader's must stay for now, and say which of the two happened."""
    if reason := submissions.why_not_replace(grader, scores, is_done):
        return reason
    every = submissions.save(grader, scores)
    known = [score for score in every if score is not None]
    tracking.metrics({"graded": len(known), "ungraded": len(every) - len(known)})
    mean = f" Their mean score is {fmean(known):.3f}." if known else ""
    return f"Graded {len(known):,} of {len(every):,} responses.{mean}"
