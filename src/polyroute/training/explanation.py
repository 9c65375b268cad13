"""What `train` says of the router that it saved, and of the features that it had."""

from collections.abc import Iterator, Mapping

import pandas as pd

from polyroute.results.wording import percent
from polyroute.routing.policies import play
from polyroute.routing.policies.base import short_list
from polyroute.routing.policies.curve import BEST_ONLY
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.promise import AUDIT_SHARE, audit_cost
from polyroute.routing.student import Student, WithStudent
from polyroute.training.experiment import Experiment

# A feature group covers a language on a route if it has a value for this share of the responses.
_COVERED_SHARE = 0.5
# A rule that differs now and then needs about this many times the questions of one that never does.
_ROOM_TO_DIFFER = 10


def coverage_lines(coverage: pd.DataFrame) -> Iterator[str]:
    """For each feature group, the languages that it covers and where it is missing."""
    for group, rows in coverage.groupby("group", sort=False):
        gaps = rows[rows["covered"] < _COVERED_SHARE]
        whole = [code for code in rows["language"].unique() if code not in set(gaps["language"])]
        missing = [f"{route} in {' '.join(own['language'].unique())}" for route, own in gaps.groupby("route")]
        note = f"; missing for {short_list(missing)}" if missing else ""
        yield f"The feature group {group} covers {' '.join(whole) or 'no language on every route'}{note}."


def _candidate_lines(rule: EconomyRule, experiment: Experiment) -> Iterator[str]:
    """Each candidate's part in the saved rule. Its score is left to the table of the test questions."""
    fit = experiment.final
    data = fit.practice or experiment.trained
    assert data is not None and rule.best is not None
    batch, cost = data.batch, data.spent_alone("cost").mean(axis=0)
    played = play(rule, batch, fit.logits(batch))
    share = f"{len(rule.candidates)} of {len(batch.routes)}"
    yield f"The saved router asks {share} routes. On its training questions:"
    for route in sorted(rule.candidates, key=cost.__getitem__):
        if route == rule.best:
            role = "the reference" if rule.follows_best else "the best route"
        elif route == rule.student:
            role = "local and free"
        else:
            role = f"{cost[route] / cost[rule.best]:.0%} of the cost"
        is_asked = played.asked[:, route]
        if is_asked.any():
            alone, answers = is_asked & (played.asked.sum(axis=1) == 1), played.choice == route
            part = (
                f"asked on {is_asked.mean():.0%} (alone on {alone.mean():.0%}), answers {answers.mean():.0%}"
            )
        else:
            part = "asked only at other points of the curve"
        if batch.needs and (read := [batch.routes[other] for other in batch.needs[route]]):
            part += f"; it also pays for {short_list(read)}, which it reads"
        yield f"  {batch.routes[route]}: {role}; {part}."
    if protected := [code for code, level in (rule.highest_levels or {}).items() if level == BEST_ONLY]:
        best = batch.routes[rule.best]
        yield f"To keep policy.language_tolerance, these always go to {best}: {' '.join(protected)}."


def _promise(policy: Economy, rule: EconomyRule, experiment: Experiment, names: Mapping[str, str]) -> str:
    data, limits = experiment.trained, policy.limits
    assert data is not None and rule.best is not None and rule.plan.bound is not None
    reference, confidence = data.batch.routes[rule.best], f"{100 * limits.confidence:g}% confidence"
    reference = names.get(reference, reference)
    if rule.plan.first != rule.best:
        each = "" if limits.by_language is None else f", and {percent(limits.by_language)} in each language"
        data = experiment.final.practice or data
        asked = play(rule, data.batch, experiment.final.logits(data.batch)).asked
        audits = audit_cost(rule, asked, data).sum() / data.spent_alone("cost")[:, rule.best].sum()
        return (
            f"Promise: with {confidence}, the saved router differs from {reference} on at most "
            f"{percent(rule.plan.bound)} of new questions like these{each}. It costs about "
            f"{rule.plan.cost:.0%} of what that route does, and {rule.plan.cost + audits:.0%} with the "
            f"audits of {AUDIT_SHARE:.0%} of requests that `serve` makes by default."
        )
    if rule.protected_label:
        return f"Every cheaper rule gives up a label, so the saved router falls back to {reference}."
    needed = limits.questions_needed(data)
    if needed is None:
        advice = "A few questions make up too much of the data: remove their copies, or raise the limit."
    elif needed > len(data):
        advice = (
            f"Too few questions to promise anything: it trained on {len(data):,}, and at least {needed:,} "
            f"are needed even if a cheaper route always agrees. About {_ROOM_TO_DIFFER * needed:,} leave "
            "room to differ."
        )
    else:
        advice = (
            f"A rule that never differs needs {needed:,} questions, and one near the limit many more; it "
            f"trained on {len(data):,}. Add questions or closer routes, or raise the limit."
        )
    return (
        f"No cheaper rule was shown to stay within {percent(limits.overall)} with {confidence}, so the saved "
        f"router falls back to the reference, {reference}. {advice}"
    )


def _label_lines(rule: EconomyRule) -> Iterator[str]:
    if worst := rule.plan.worst_label:
        yield f"Worst label: {worst.label}, missed on {worst.missed} of {worst.questions} held-out questions."
    if kept := rule.protected_label:
        yield (
            f"A cheaper rule was refused because it gives up the label {kept.label}: it missed {kept.missed} "
            f"of {kept.questions} held-out questions."
        )


def _student_line(student: Student) -> str:
    learned = f"The student learned {len(student.labels)} labels from {student.lessons:,} distinct texts."
    if student.replies:
        return learned
    return f"{learned} It gives only second opinions, because the replies are not of a few fixed forms."


def _estimate(policy: Economy) -> str:
    how_sure = "New questions may well lose more; policy.confidence=0.9 makes that rarer, at a higher cost."
    if policy.confidence:
        how_sure = f"It aims to hold in {policy.confidence:.0%} of trainings."
    return f"policy.tolerance={policy.goal.points:g} is an estimate from the training questions. {how_sure}"


def saved_router_lines(
    experiment: Experiment, in_full: bool = True, names: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Whether the saved router fell back and what it promises, and `in_full` also each route's part.

    `names` say what to call a route, where that is not its own name.
    """
    fit = experiment.final
    if note := fit.fallback_note:
        yield f"Validation showed no gain from learning, so the saved router falls back to: {note}."
    if isinstance(fit.rule, EconomyRule) and isinstance(fit.policy, Economy):
        if in_full and len(fit.rule.curve) > 1:
            yield from _candidate_lines(fit.rule, experiment)
        if in_full and isinstance(fit.model, WithStudent):
            yield _student_line(fit.model.student)
        if fit.rule.plan.bound is not None:
            yield _promise(fit.policy, fit.rule, experiment, names or {})
            yield from _label_lines(fit.rule)
        elif fit.policy.goal.points is not None and len(fit.rule.curve) > 1:
            yield _estimate(fit.policy)
