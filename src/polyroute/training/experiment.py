"""Training on each part of a split, and predicting the questions that it holds out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyroute.base.errors import UserError
from polyroute.base.parallel import run_all
from polyroute.languages import selects
from polyroute.results.frame import chance_oracle, most_accurate_route
from polyroute.results.methods import USAGE
from polyroute.results.metrics import summarise
from polyroute.routes import STUDENT
from polyroute.routing.policies import play
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.fixed import Fixed
from polyroute.routing.policies.promise import audit_cost
from polyroute.routing.policies.untrained import fit_baselines
from polyroute.routing.saved import Promise, RouterFile
from polyroute.table.batch import Flags, LabelledBatch, picked
from polyroute.training.curves import Point, asked_names, curve_of, trace
from polyroute.training.fitting import Fit, Recipe
from polyroute.training.nesting import can_share, shared_fits
from polyroute.training.splits import Pool, Split, shared_questions

Tested = list[tuple[Fit, LabelledBatch]]


class Evaluation(NamedTuple):
    """The contents of metrics.json, predictions.parquet and curve.parquet."""

    metrics: dict[str, dict[str, Any]]
    predictions: pd.DataFrame
    curve: pd.DataFrame | None


@dataclass(frozen=True)
class Experiment:
    """A split's fits and predictions.

    `final` is the fit to save, and `tested` pairs each fit of the split with its test rows.

    `overlap` counts, for each further dataset, the questions that it shares with the first, and how many of
    those are left out because every fit was trained on them.
    """

    final: Fit
    tested: Tested
    predictions: pd.DataFrame
    overlap: dict[str, dict[str, int]]
    # Pairs like those of `tested`, for each further dataset.
    transferred: dict[str, Tested] = field(default_factory=dict)
    # The rows that `final` was trained on.
    trained: LabelledBatch | None = None

    def evaluation(self) -> Evaluation:
        return Evaluation(self.metrics(), self.predictions, self.curve)

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Return the content of metrics.json: an entry per dataset, the main one first."""
        policy, main = self.final.policy, self.tested[0][1]
        routes = main.batch.routes
        reference = None if main.reference is None else routes[main.reference]
        promise, metrics = Promise.of(policy, self.final.rule, routes), {}
        for name, points in self._points.items():
            rows = self.predictions[self.predictions["dataset"] == name]
            metrics[name] = entry = summarise(rows, routes, policy.comparative, reference)
            if curve := curve_of(points, entry["routes"][entry["best_fixed"]]["cost"]):
                entry["curve"] = curve
            if reference:
                is_promised = promise and promise.reference == reference
                for key in ("bound", "confidence", "max_disagreement"):
                    entry["disagreement"][key] = getattr(promise, key) if is_promised else None
            if promise and entry["cost_share"] is not None:
                entry["cost_share_with_audits"] = entry["cost_share"] + _audit_share(self._tested[name])
            if f"{STUDENT}_correct" in rows:
                chosen, score = (rows["choice"] == STUDENT).mean(), rows[f"{STUDENT}_correct"].mean()
                entry[STUDENT] = {"chosen": float(chosen), "accuracy": float(score)}
            if name in self.overlap:
                entry["overlap"] = self.overlap[name]
        return metrics

    @property
    def curve(self) -> pd.DataFrame | None:
        """curve.parquet: a row for each test question at each point. None for a policy without a curve."""
        frames = [point.rows for points in self._points.values() for point in points]
        return pd.concat(frames, ignore_index=True) if frames else None

    @property
    def _tested(self) -> dict[str, Tested]:
        return {self.tested[0][1].dataset: self.tested} | self.transferred

    @cached_property
    def _points(self) -> dict[str, list[Point]]:
        return {name: trace(tested, self.final) for name, tested in self._tested.items()}


def _audit_share(tested: Tested) -> float:
    """Return what the default audits would cost on the test questions, as a share of the reference's."""
    audits = reference = 0.0
    for fit, test in tested:
        if isinstance(fit.rule, EconomyRule):
            test = fit.seen(test)
            asked = play(fit.rule, test.batch, fit.logits(test.batch)).asked
            audits += audit_cost(fit.rule, asked, test).sum()
        reference += test.spent_alone("cost")[:, fit.per_language.default].sum()
    return float(audits / reference) if reference else 0.0


def predict(fit: Fit, data: LabelledBatch) -> pd.DataFrame:
    """Return a row per question. docs/formats.md describes the columns."""
    stored, data = data, fit.seen(data)  # The untrained rules get no student.
    batch, logits = data.batch, fit.logits(data.batch)
    played = play(fit.rule, batch, logits)
    learned = play(fit.replaced, batch, logits) if fit.replaced else played
    routes = np.array(batch.routes, object)
    columns = {
        "dataset": data.dataset,
        "use": data.dataset,
        "language": batch.languages,
        "id": data.ids,
        "group": data.groups,
        "choice": routes[played.choice],
        "answer": picked(data.answers, played.choice),
        "correct": picked(data.correct, played.choice),
        "confidence": played.confidence,
        "asked": asked_names(played.asked, batch.routes),
        **{usage: data.spent(usage, played.asked) for usage in USAGE},
        "seconds": data.waited(played.asked),
        "fallback": fit.fallback is not None,
        "learned": picked(data.correct, learned.choice),
        "per_language": picked(data.correct, fit.per_language.routes(batch.languages)),
        "chance": np.nan if data.chance is None else data.chance,
    }
    if batch.student is not None:
        columns[f"{STUDENT}_correct"] = data.correct[:, batch.student]
    data, batch, routes = stored, stored.batch, routes[: len(stored.batch.routes)]
    for name, rule in fit.baselines.items():
        decided = play(rule, batch)
        columns[name] = picked(data.correct, decided.choice)
        columns[f"{name}_choice"] = routes[decided.choice]
        columns[f"{name}_asked"] = asked_names(decided.asked, batch.routes)
        columns |= {f"{name}_{usage}": data.spent(usage, decided.asked) for usage in USAGE}
    by_route = {
        "correct": data.correct,
        **{usage: data.spent_alone(usage) for usage in USAGE},
        "truncated": data.truncated,
    }
    for index, route in enumerate(batch.routes):
        columns[f"{route}.seconds"] = data.waited(np.tile(routes == route, (len(data), 1)))
        columns[f"{route}.unparsed"] = np.equal(data.answers[:, index], np.array(None))
        columns |= {f"{route}.{name}": values[:, index] for name, values in by_route.items()}
    return pd.DataFrame(columns)


def _transfer(
    fits: Sequence[Fit], source: LabelledBatch, other: LabelledBatch
) -> tuple[Tested, dict[str, int]]:
    """Pair each question of `other` with the first fit that was not trained on it, and count the overlap."""
    shared = shared_questions(source, other)
    waiting, tested = np.ones(len(other), bool), []
    for fit in fits:
        rows = waiting & np.array([fit.ids.isdisjoint(shared.get(key, ())) for key in other.groups])
        if rows.any():
            tested.append((fit, other.take(rows)))
        waiting &= ~rows
    if not tested:
        raise UserError(f"Every question of {other.dataset} was trained on. Take it out of eval_datasets.")
    return tested, {"shared_questions": len(shared), "left_out": len(set(other.groups[waiting]))}


def _fit(recipe: Recipe, pool: Pool, rows: Flags) -> Fit:
    """Fit on the pool. The baselines get the main dataset alone, so that they are harder to beat."""
    fit = recipe.fit(pool.everything.take(rows))
    main_rows, further_rows = rows[: len(pool.main)], rows[len(pool.main) :]
    if main_rows.any() and further_rows.any():
        return fit.with_baselines(pool.main.take(main_rows))
    return fit


def _predictions(datasets: Sequence[Tested]) -> pd.DataFrame:
    """Return each dataset's predictions, with the one baseline that depends on all of them."""
    frames = []
    for tested in datasets:
        # A rule that applies to some fits only is left out.
        rows = pd.concat([predict(fit, test) for fit, test in tested], join="inner", ignore_index=True)
        routes = tested[0][1].batch.routes
        frames.append(
            rows.assign(chance_oracle=chance_oracle(rows, routes, most_accurate_route(rows, routes)))
        )
    predictions = pd.concat(frames, join="inner").sort_values(
        ["dataset", "language", "id"], ignore_index=True
    )
    if predictions["correct"].isin([0, 1]).all():
        predictions["correct"] = predictions["correct"].astype(bool)
    return predictions


def _in_languages(data: LabelledBatch, selectors: Sequence[str] | None) -> Flags:
    stored = sorted(set(data.batch.languages))
    for each in selectors or ():
        if not any(selects(each, code) for code in stored):
            raise UserError(f"train_languages names {each}, and {data.dataset} has {', '.join(stored)}.")
    kept = [code for code in stored if not selectors or any(selects(each, code) for each in selectors)]
    return np.isin(data.batch.languages, kept)


def run_experiment(
    recipe: Recipe,
    split: Split,
    data: LabelledBatch,
    others: Sequence[LabelledBatch] = (),
    jobs: int = 1,
    pooled: Sequence[LabelledBatch] = (),
    train_languages: Sequence[str] | None = None,
) -> Experiment:
    """Fit and test the recipe by the split. `others` are also tested on, and `pooled` trained on.

    With `train_languages`, only those are trained on, and the test questions stay the same.
    """
    recipe.policy.check(data.batch.routes)
    split, pool = split.resolved(data), Pool.of(data, pooled)
    parts, allowed = split.parts(data, recipe.seed), _in_languages(pool.everything, train_languages)
    whole_parts = [train for train, _ in parts] + ([np.ones(len(data), bool)] if split.refits else [])
    training = [
        split.limited(pool.everything, pool.training_rows(train) & allowed, recipe.seed)
        for train in whole_parts
    ]
    for rows in training:
        if not rows.any():
            raise UserError(
                f"split={split.name} leaves no question of {data.dataset} to train on. Add questions, or "
                "languages if you set train_languages."
            )
        recipe.check(pool.everything.take(rows))
    jobs = 1 if recipe.is_quick(pool.everything) else jobs
    if not pooled and can_share(recipe, training):
        fits = shared_fits(recipe, data, training, jobs)
    else:
        fits = run_all(_fit, [(recipe, pool, rows) for rows in training], jobs, "fitting")
    tested = [(fit, data.take(test)) for fit, (_, test) in zip(fits, parts, strict=False)]
    transferred, overlap = {}, {}
    for other in others:
        transferred[other.dataset], overlap[other.dataset] = _transfer(fits[::-1], pool.everything, other)
    predictions = _predictions([tested, *transferred.values()])
    return Experiment(fits[-1], tested, predictions, overlap, transferred, pool.everything.take(training[-1]))


def evaluate(saved: RouterFile, data: LabelledBatch) -> Evaluation:
    """Test a saved router on stored responses, which must have its features and its routes in its order.

    Nothing of the router is fitted. One that was saved without its untrained rules gets those of `data`.
    """
    baselines = dict(saved.baselines) or fit_baselines(data)
    per_language = baselines.pop("per_language", None)
    if not isinstance(per_language, Fixed):
        per_language = Fixed.fit(data, per_language=True)
    fit = Fit(
        policy=saved.policy,
        classifier=None,
        model=saved.model,
        rule=saved.rule,
        per_language=per_language,
        baselines=baselines,
        ids=frozenset(),
        fallback=saved.fallback,
    )
    experiment = Experiment(fit, [(fit, data)], _predictions([[(fit, data)]]), {})
    return experiment.evaluation()
