"""`polyroute grade`."""

import logging
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING

from omegaconf import DictConfig
from pydantic import PositiveFloat

from polyroute.base.errors import UserError, suggest
from polyroute.generation.grading import FunctionGrader, JudgeGrader, Scores, Submissions, graders_in
from polyroute.languages import language_code, selects
from polyroute.money import estimate_text
from polyroute.project import sweep
from polyroute.project.config import build, build_model, names, setting
from polyroute.project.invocation import Invocation, Text
from polyroute.project.next_commands import batch_lines, this_command, train_command
from polyroute.store import Shard, Store
from polyroute.store.grades import grades_path
from polyroute.tasks import get_task

if TYPE_CHECKING:
    from polyroute.runs.tracking import TrackedRun

log = logging.getLogger(__name__)


def _wanted(cfg: DictConfig, key: str, stored: set[str]) -> set[str]:
    """The stored names that a setting lists, or all of them."""
    for name in set(names(cfg, key)) - stored:
        raise UserError(f"{key} names '{name}', which the store does not have. {suggest(name, stored)}")
    return set(names(cfg, key)) or stored


def _shards(cfg: DictConfig, store: Store, models: set[str]) -> list[Shard]:
    """Each route's responses in the version that `train` would use, so that no other is paid for."""
    stored = {(shard.header.model, shard.header.dataset) for shard in store.shards()}
    datasets = _wanted(cfg, "datasets", {dataset for _, dataset in stored})
    languages = [language_code(name) for name in names(cfg, "languages")]
    return [
        shard
        for model, dataset in sorted(stored)
        if model in models and dataset in datasets
        for (_, language), shard in store.select(model, dataset, names(cfg, "setups")).items()
        if not languages or any(selects(wanted, language) for wanted in languages)
    ]


def _route_of(shard: Shard) -> str:
    return f"{shard.header.model}/{shard.header.strategy}"


def _submissions(cfg: DictConfig, store: Store, reference: str | None) -> Submissions:
    tasks = [get_task(name).name for name in names(cfg, "tasks")]
    models = _wanted(cfg, "models", {shard.header.model for shard in store.shards()})
    shards = _shards(cfg, store, models)
    if reference is None:
        submissions = Submissions.to_grade(shards, tasks)
    else:
        if reference not in (routes := set(map(_route_of, store.shards()))):
            hint = suggest(reference, routes) if routes else "The store is empty."
            raise UserError(f"reference={reference} is no stored MODEL/STRATEGY. {hint}")
        own = [
            shard
            for shard in _shards(cfg, store, {reference.rpartition("/")[0]})
            if _route_of(shard) == reference
        ]
        shards = [shard for shard in shards if _route_of(shard) != reference]
        submissions = Submissions.to_compare(shards, own, tasks)
    if not submissions.keys:
        compared = f" to compare with those of {reference}" if reference else ""
        raise UserError(
            f"{store.folder} has no such responses of the task {' or '.join(tasks)}{compared}. Generate or "
            "import them first, or name other tasks, as in tasks=short."
        )
    return submissions


def _save(
    submissions: Submissions, grader: str, scores: Scores, tracking: "TrackedRun", is_done: bool = True
) -> str:
    """Store the scores, and say how many responses have one. Another grader's stay until this one is done."""
    if others := ", ".join(sorted(graders_in(submissions.keys) - {grader})):
        count = sum(score is not None for score in scores.values())
        if not is_done or (submissions.open and not count):
            return (
                f"The scores of {others} stay in use until this grader has graded every response. It has "
                f"{count:,} of {len(submissions.open):,}."
            )
        log.info("The scores of %s take the place of those of %s.", grader, others)
    every = submissions.save(grader, scores)
    known = [score for score in every if score is not None]
    tracking.metrics({"graded": len(known), "ungraded": len(every) - len(known)})
    mean = f" Their mean score is {fmean(known):.3f}." if known else ""
    return f"Graded {len(known):,} of {len(every):,} responses.{mean}"


def _warn_of_mixed_graders(store: Store, dataset: str) -> None:
    paths = (grades_path(shard.path, shard.header.language) for shard in store.shards(None, dataset))
    if len(graders := graders_in(paths)) > 1:
        log.warning(
            "%s now has the scores of several graders (%s), which cannot be compared. Run this again "
            "without models= and languages=, to grade all of it alike.",
            dataset,
            ", ".join(sorted(graders)),
        )


def _grade_by_judge(
    invocation: Invocation, grader: JudgeGrader, submissions: Submissions
) -> tuple[list[str], bool]:
    """What to print, and whether the judge still waits for a batch."""
    cfg = invocation.cfg
    if "model" not in cfg:
        raise UserError(
            "Name the judge as for generate, such as model=llama provider=openrouter, or use your own "
            "function: grader=function grader.function=MODULE.NAME."
        )
    judge, max_cost = build_model(cfg), setting(cfg, "max_cost", PositiveFloat | None)
    job = grader.job(submissions.open, judge, Store(invocation.paths.store))
    if setting(cfg, "dry_run", bool):
        live = job.dry_run()
        estimate = estimate_text(live, job.in_batches(live).cost)
        return [f"{judge.name} as judge. Still to ask, estimated: {estimate}"], False
    judge.check()
    with invocation.tracked(judge.name) as tracking:
        goes_on, outcome = sweep.run_job(job, invocation, max_cost), job.outcome
        tracking.metrics(asdict(outcome.usage))
        scores = grader.scores(submissions.open, job)
        if unreadable := list(scores.values()).count(None):
            log.warning(
                "%d of the judge's replies end in no score from 0 to grader.top_score, so those responses "
                "stay ungraded. Try a higher model.max_tokens, or another judge.",
                unreadable,
            )
        text = [
            f"{judge.name} as judge: {outcome.total('stored'):,} verdicts already stored. {outcome.usage}"
        ]
        is_done = not (outcome.capped or outcome.batches or cfg.cancel)
        text.append(_save(submissions, grader.name(judge), scores, tracking, is_done))
        if outcome.capped and not outcome.batches:
            text.append("Stopped at max_cost. Run this again, or with a higher cap, to go on from here.")
        text += batch_lines(job, invocation, goes_on)
        if not goes_on:
            outcome.check("the judge", text)
    return text, bool(outcome.batches)


def _grade_by_function(invocation: Invocation, grader: FunctionGrader, submissions: Submissions) -> list[str]:
    if setting(invocation.cfg, "dry_run", bool):
        return [f"{grader.name} would be called {len(submissions.open):,} times."]
    with invocation.tracked(grader.name) as tracking:
        return [_save(submissions, grader.name, grader.scores(submissions.open), tracking)]


def run(invocation: Invocation) -> Text:
    cfg, store = invocation.cfg, Store(invocation.paths.store)
    grader, reference = build(cfg, "grader"), next(iter(names(cfg, "reference")), None)
    submissions = _submissions(cfg, store, reference)
    if isinstance(grader, JudgeGrader):
        text, waits = _grade_by_judge(
            invocation, grader.for_agreement() if reference else grader, submissions
        )
        if waits:
            return Text(text)
    else:
        text = _grade_by_function(invocation, grader, submissions)
    if setting(cfg, "dry_run", bool):
        return Text([*text, f"Next: {this_command(invocation, without=['dry_run'])}"])
    if reference:
        text.append(
            f"The scores say how far a response agrees with {reference}, and not whether it is right."
        )
    for dataset in sorted(submissions.datasets):
        if not reference:
            _warn_of_mixed_graders(store, dataset)
        text.append(f"Next: {train_command(invocation, dataset, reference)}")
    return Text(text)
