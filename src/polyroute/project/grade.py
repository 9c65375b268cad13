"""`polyroute grade`."""

import logging
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING

from omegaconf import DictConfig
from pydantic import PositiveFloat

from polyroute.base.errors import UserError, suggest
from polyroute.generation.grading import FunctionGrader, JudgeGrader, Scores, Submissions
from polyroute.languages import language_code, selects
from polyroute.project.config import build, build_model, names, setting
from polyroute.project.invocation import Invocation, Text
from polyroute.store import Shard, Store
from polyroute.tasks import get_task

if TYPE_CHECKING:
    from polyroute.runs.tracking import TrackedRun

log = logging.getLogger(__name__)


def _wanted(cfg: DictConfig, key: str, stored: set[str]) -> set[str]:
    """The stored names that a setting lists, or all of them."""
    for name in set(names(cfg, key)) - stored:
        raise UserError(f"{key} names '{name}', which the store does not have. {suggest(name, stored)}")
    return set(names(cfg, key)) or stored


def _shards(cfg: DictConfig, store: Store) -> list[Shard]:
    """Each route's responses in the version that `train` would use, so that no other is paid for."""
    stored = {(shard.header.model, shard.header.dataset) for shard in store.shards()}
    models = _wanted(cfg, "models", {model for model, _ in stored})
    datasets = _wanted(cfg, "datasets", {dataset for _, dataset in stored})
    languages = [language_code(name) for name in names(cfg, "languages")]
    return [
        shard
        for model, dataset in sorted(stored)
        if model in models and dataset in datasets
        for (_, language), shard in store.select(model, dataset, names(cfg, "setups")).items()
        if not languages or any(selects(wanted, language) for wanted in languages)
    ]


def _save(submissions: Submissions, grader: str, scores: Scores, tracking: "TrackedRun") -> str:
    """Store the scores, and say how many responses have one."""
    every = submissions.save(grader, scores)
    known = [score for score in every if score is not None]
    tracking.metrics({"graded": len(known), "ungraded": len(every) - len(known)})
    mean = f" Their mean score is {fmean(known):.3f}." if known else ""
    return f"Graded {len(known):,} of {len(every):,} responses.{mean}"


def _grade_by_judge(invocation: Invocation, grader: JudgeGrader, submissions: Submissions) -> list[str]:
    cfg = invocation.cfg
    if "model" not in cfg:
        raise UserError(
            "Name the judge as for generate, such as model=llama provider=openrouter, or use your own "
            "function: grader=function grader.function=MODULE.NAME."
        )
    judge, max_cost = build_model(cfg), setting(cfg, "max_cost", PositiveFloat | None)
    job = grader.job(submissions.answered, judge, Store(invocation.paths.store))
    if setting(cfg, "dry_run", bool):
        return [f"{judge.name} as judge. Still to ask, estimated: {job.dry_run()}"]
    judge.check()
    with invocation.tracked(judge.name) as tracking:
        outcome = job.run(max_cost)
        tracking.metrics(asdict(outcome.usage))
        scores = grader.scores(submissions.answered, job)
        if unreadable := list(scores.values()).count(None):
            log.warning(
                "%d of the judge's replies end in no score from 0 to grader.top_score, so those responses "
                "stay ungraded. Try a higher model.max_tokens, or another judge.",
                unreadable,
            )
        text = [
            f"{judge.name} as judge: {outcome.total('stored'):,} verdicts already stored. {outcome.usage}",
            _save(submissions, grader.name(judge), scores, tracking),
        ]
        if outcome.capped:
            text.append("Stopped at max_cost. Run this again, or with a higher cap, to go on from here.")
        outcome.check("the judge", text)
    return text


def _grade_by_function(invocation: Invocation, grader: FunctionGrader, submissions: Submissions) -> list[str]:
    if setting(invocation.cfg, "dry_run", bool):
        return [f"{grader.name} would be called {len(submissions.answered):,} times."]
    with invocation.tracked(grader.name) as tracking:
        return [_save(submissions, grader.name, grader.scores(submissions.answered), tracking)]


def run(invocation: Invocation) -> Text:
    cfg, store = invocation.cfg, Store(invocation.paths.store)
    grader, tasks = build(cfg, "grader"), [get_task(name).name for name in names(cfg, "tasks")]
    submissions = Submissions(_shards(cfg, store), tasks)
    if not submissions.by_key:
        raise UserError(
            f"{store.folder} has no such responses of the task {' or '.join(tasks)}. Generate or import them "
            "first, or name other tasks, as in tasks=short."
        )
    grade = _grade_by_judge if isinstance(grader, JudgeGrader) else _grade_by_function
    return Text(grade(invocation, grader, submissions))
