"""A run of `train` or `evaluate` in words, and the facts of it that run.json keeps."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from polyroute.languages import display_order, get_language
from polyroute.report.wording import cost_of, gain_of, interval, percent, points, usage
from polyroute.routing.policies import Policy, Rule
from polyroute.routing.policies.base import short_list
from polyroute.routing.policies.curve import BEST_ONLY
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.untrained import routes_in_use
from polyroute.training.experiment import Experiment
from polyroute.training.splits import Split

Entry = Mapping[str, Any]
_NOT_ACCURACY = (
    "Agreement is not accuracy: where the two differ, either may be right. `polyroute review` tells which."
)


def _table(result: Entry) -> str:
    codes = sorted(result["languages"], key=display_order)
    columns = {code: result["languages"][code]["accuracy"] for code in codes}
    table = 100 * pd.DataFrame({**columns, "mean": result["accuracy"]})
    if "disagreement" in result:
        table = table.drop(["per_language", "oracle"])
    for name in ("unparsed", "truncated"):
        shares = {route: values[name] for route, values in result["routes"].items()}
        table[name] = pd.Series(
            {route: "unknown" if v is None else f"{100 * v:.1f}" for route, v in shares.items()}
        )
    return table.to_string(float_format="{:.1f}".format, na_rep="")


def _rate(found: Entry) -> str:
    return f"{percent(found['rate'])} (95% interval {percent(found['low'])} to {percent(found['high'])})"


def _saving(result: Entry) -> str:
    share, best = result["cost_share"], result["best_fixed"]
    if share is None:
        return f"It takes {cost_of(dict(result))}."
    change = f"saves {1 - share:.0%}" if share <= 1 else f"costs {share - 1:.0%} more"
    return f"It {change}: it takes {cost_of(dict(result))}, {share:.0%} of the cost of {best}."


def _router(result: Entry) -> Iterator[str]:
    best, worst = result["best_fixed"], result["worst_language"]
    if found := result.get("disagreement"):
        yield f"Router: its answer differs from that of {best} on {_rate(found)}. {_saving(result)}"
        loss = f"differs on {_rate(result['languages'][worst['language']]['disagreement'])}"
    else:
        gain = f"{interval(result['gain'])} against {best}." if "curve" in result else gain_of(dict(result))
        yield f"Router: {gain} {_saving(result)}"
        if abs(result["gain_by_question"]["mean"] - result["gain"]["mean"]) > 0.005:
            pooled = interval(result["gain_by_question"])
            yield f"That is a mean over languages. Over questions, it is {pooled}."
        loss = interval(worst)
    if len(result["languages"]) > 1 or "curve" in result:
        name = get_language(worst["language"]).name
        yield f"Worst language: {name} ({worst['language']}), {loss}, on {worst['n']:,} questions."


def _rivals(result: Entry) -> Iterator[str]:
    scores = result["baselines"]
    for name, spent in result["baseline_usage"].items():
        yield (
            f"Untrained {name}: {percent(scores[name])}, at {usage(**spent)}. "
            f"The router against it: {interval(result['gain_over'][name])}."
        )
    if scores["mix"] is not None:
        yield f"Fixed routes mixed at random, at the router's cost: {percent(scores['mix'])}."
    if cheaper := result["best_cheaper"]:
        yield (
            f"Best cheaper route: {cheaper['route']}, {percent(cheaper['accuracy'])} at "
            f"{cheaper['cost_share']:.0%} of the cost."
        )
    if scores["chance_oracle"] is not None and "curve" not in result:
        chance = percent(scores["chance_oracle"])
        yield f"With random guessers in place of the other routes, the oracle would be {chance}."


def _curve(result: Entry) -> Iterator[str]:
    best, measure = result["best_fixed"], "agreement" if "disagreement" in result else "accuracy"
    rows = [
        {
            "policy.max_cost": f"{point['max_cost']:g}",
            "cost": "unknown" if point["cost_share"] is None else percent(point["cost_share"]),
            measure: percent(point["accuracy"]),
            "points": points(point["accuracy"] - result["accuracy"][best]),
        }
        for point in result["curve"]
    ]
    yield f"The curve, against {best}. `serve max_cost=` moves the router along it."
    yield pd.DataFrame(rows).to_string(index=False)


def _dataset(name: str, result: Entry) -> Iterator[str]:
    measure = f"agreement with {result['best_fixed']}" if "disagreement" in result else "accuracy"
    yield f"\n{name}: {measure} (%) on {result['n']:,} test questions\n{_table(result)}"
    yield from _router(result)
    yield from _rivals(result)
    if (error := result["calibration"]["ece"]) is not None:
        yield f"Calibration error: {error:.3f}."
    if (overlap := result.get("overlap")) and overlap["shared_questions"]:
        yield (
            f"{overlap['shared_questions']:,} questions are also in the training dataset; "
            f"{overlap['left_out']:,} of them are left out here."
        )
    if result["fallback_share"]:
        yield (
            f"{result['fallback_share']:.0%} of these came from a fold that fell back to an untrained rule."
        )
        if result["learned"] != result["accuracy"]["router"]:
            yield f"The learned rule alone would have {percent(result['learned'])}."
    if "curve" in result and "disagreement" not in result:
        yield from _curve(result)


def _team(rule: EconomyRule, experiment: Experiment) -> Iterator[str]:
    """Why each route is in the team: its part in the saved rule, on the training questions."""
    data, fit = experiment.trained, experiment.final
    assert data is not None and fit.policy is not None and rule.best is not None
    batch, cost = data.batch, data.spent_alone("cost").mean(axis=0)
    standing = rule.standings(batch, fit.logits(fit.policy, batch))
    [(choice, asked)] = rule.replay([rule.plan], batch, standing)
    members, best = rule.candidates, batch.routes[rule.best]
    yield f"\nThe team, {len(members)} of {len(batch.routes)} routes, on the training questions:"
    for route in sorted(members, key=cost.__getitem__):
        score = percent(data.correct[:, route].mean())
        if route == rule.best:
            merit = "the reference" if rule.follows_best else f"the best route, {score} right"
        else:
            measure = "in agreement" if rule.follows_best else "right"
            merit = f"{score} {measure} at {cost[route] / cost[rule.best]:.0%} of the cost"
        if (is_asked := asked[:, route]).any():
            alone, answers = is_asked & (asked.sum(axis=1) == 1), choice == route
            part = (
                f"asked on {is_asked.mean():.0%} (alone on {alone.mean():.0%}), answers {answers.mean():.0%}"
            )
        else:
            part = "asked only at other points of the curve"
        if batch.needs and (read := [batch.routes[other] for other in batch.needs[route]]):
            part += f"; it also pays for {short_list(read)}, which it reads"
        yield f"  {batch.routes[route]}: {merit}; {part}."
    if held := [code for code, level in (rule.highest_levels or {}).items() if level == BEST_ONLY]:
        yield f"To keep policy.language_tolerance, these always go to {best}: {' '.join(held)}."


def _promise(policy: Economy, rule: EconomyRule, experiment: Experiment) -> str:
    data, limits = experiment.trained, policy.limits
    assert data is not None and rule.best is not None and rule.plan.bound is not None
    reference, confidence = data.batch.routes[rule.best], f"{100 * limits.confidence:g}% confidence"
    if rule.plan.first != rule.best:
        each = "" if limits.by_language is None else f", and {percent(limits.by_language)} in each language"
        return (
            f"Promise: with {confidence}, the saved router differs from {reference} on at most "
            f"{percent(rule.plan.bound)} of new questions like these{each}. It costs about "
            f"{rule.plan.cost:.0%} of what that route does."
        )
    needed = limits.questions_needed(data)
    if needed is None:
        advice = "A few questions make up too much of the data: remove their copies, or raise the limit."
    elif needed > len(data):
        advice = (
            f"Too few questions to promise anything: it trained on {len(data):,}, and at least {needed:,} "
            f"are needed even if a cheaper route always agrees. About {10 * needed:,} leave room to differ."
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


def summary_lines(metrics: Mapping[str, Entry], experiment: Experiment | None = None) -> list[str]:
    """The results on each dataset, and with the experiment of a training, what was saved."""
    lines = [line for name, result in metrics.items() for line in _dataset(name, result)]
    if experiment:
        fit = experiment.final
        lines.append(
            "\nAn interval covers the draw of test questions. It leaves out the draw of training questions; "
            "-m seed=0,1,2 shows that."
        )
        if note := fit.fallback_note:
            lines.append(
                f"Validation showed no gain from learning, so the saved router falls back to: {note}."
            )
        if isinstance(fit.rule, EconomyRule) and isinstance(fit.policy, Economy):
            if len(fit.rule.curve) > 1:
                lines += _team(fit.rule, experiment)
            if fit.rule.plan.bound is not None:
                lines.append(_promise(fit.policy, fit.rule, experiment))
    if any("disagreement" in result for result in metrics.values()):
        lines.append(_NOT_ACCURACY)
    return lines


def _limits(policy: Policy, has_reference: bool) -> dict[str, Any]:
    """The limits in force, with the defaults filled in."""
    names = ("tolerance", "max_cost", "max_disagreement", "language_tolerance", "confidence", "max_calls")
    limits = {name: getattr(policy, name, None) for name in ("budget", *names)}
    if isinstance(policy, Economy):
        if has_reference and policy.tolerance is None and policy.max_cost is None:
            return limits | {
                "max_disagreement": policy.limits.overall,
                "confidence": policy.limits.confidence,
            }
        limits["tolerance"] = policy.goal.points
    return limits


def warnings_of(policy: Policy, metrics: Mapping[str, Entry]) -> list[str]:
    """A line for each of the policy's limits that the test questions went over."""
    warnings = []
    for dataset, result in metrics.items():
        limits, worst = _limits(policy, "disagreement" in result), result["worst_language"]
        reached = {
            "budget": result["calls_per_question"],
            "max_cost": result["cost_share"] or 0,
            "tolerance": -100 * result["gain_by_question"]["mean"],
            "max_disagreement": result.get("disagreement", {}).get("rate", 0),
            "language_tolerance": -100 * worst["mean"],
        }
        for name, value in reached.items():
            if limits[name] is not None and value > limits[name] + 1e-9:
                where = f" in {worst['language']}" if name == "language_tolerance" else ""
                warnings.append(
                    f"On {dataset} the router went over policy.{name} ({value:.2f}{where}), which it fits "
                    "to the training questions."
                )
    return warnings


def run_facts(split: Split, experiment: Experiment) -> dict[str, Any]:
    """What run.json keeps of a finished training."""
    fit, data = experiment.final, experiment.tested[0][1]
    assert fit.policy is not None and fit.classifier is not None
    routes = data.batch.routes

    def team(rule: Rule) -> list[str]:
        return [routes[route] for route in routes_in_use(rule, len(routes), data.batch.needs)]

    return {
        **_limits(fit.policy, data.reference is not None),
        "reference": None if data.reference is None else routes[data.reference],
        "hyperparameters": fit.classifier.model_dump(mode="json", exclude={"name"}),
        "fallback": fit.fallback_note,
        "team": team(fit.rule),
        "rules": {name: team(rule) for name, rule in fit.baselines.items()},
        "train_limit": split.train_limit,
        "training_questions": float(np.mean([len(each.ids) for each, _ in experiment.tested])),
    }
