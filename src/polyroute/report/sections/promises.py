"""Routers that were trained without gold: their saving, disagreement, reviews and live audits."""

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from polyroute.languages import display_order, language_name
from polyroute.report.content import ALL_LANGUAGES, NamedChoice, Note, Picture, Section, Topic, Verdict
from polyroute.report.figures import forest
from polyroute.report.scoreboards import asks
from polyroute.report.study import LiveAudit, Study, route_id
from polyroute.results.frame import Results
from polyroute.results.methods import UNTRAINED_RULES
from polyroute.results.run import Run
from polyroute.results.wording import brief, dollars, percent, points
from polyroute.review.disagreements import Finding
from polyroute.stats import share_bound

NOT_ACCURACY = "Agreement is not accuracy: where the two differ, either may be right, and both may be wrong."
_BY = ("model", "dataset", "router")
# The confidence of a bound, for a router that promised none.
_DEFAULT_CONFIDENCE = 0.95
# So many last parts of a router's path identify it, and stay the same when the project moves.
_PATH_PARTS = 3


class _Promised:
    """A router's held-out results against its reference on one dataset. Shares are means over questions."""

    def __init__(self, study: Study, run: Run, dataset: str) -> None:
        self.run, self.name, self.topic = run, study.label(run), study.topic_of(run, dataset)
        self.place = {**self.topic._asdict(), "router": self.name}
        self.results, self.review = study.results(run, dataset), study.reviews.get(run.id)
        self.reference = next(route for route in run.routes if route.name == run.reference)
        recorded = run.metrics[dataset]["disagreement"]
        self.bound, self.confidence = recorded["bound"], recorded["confidence"] or _DEFAULT_CONFIDENCE
        compared = self.results.where(method=["router", route_id(self.reference)])
        languages = sorted(compared.frame["language"].unique(), key=display_order)
        self.overall = self._row(ALL_LANGUAGES, compared, self.bound)
        self.languages = [
            self._row(code, compared.where(language=code)) for code in languages if languages[1:]
        ]
        self.saving = self.overall["saving"] / 100

    def _figures(self, results: Results, method: str) -> dict[str, float]:
        own, reference = results.outcome(method), results.outcome(route_id(self.reference))
        cost = math.nan if own.cost is None else own.cost
        return {
            "disagreement": 100 * (1 - own.score),
            "saving": 100 * (1 - cost / (reference.cost or math.nan)),
            "cost_per_1000": 1000 * cost,
        }

    def _row(self, language: str, results: Results, bound: float | None = None) -> dict[str, Any]:
        """The router's figures. Without the `bound` that it promised, the exact one for these questions."""
        rows, figures = results.rows("router"), self._figures(results, "router")
        if bound is None:
            bound = share_bound(figures["disagreement"] / 100, rows["group"].nunique(), self.confidence)
        return {
            **self.place,
            "language": language,
            "n": len(rows.drop_duplicates(["language", "question"])),
            "disagreement": figures["disagreement"],
            "bound": 100 * bound,
            "saving": figures["saving"],
            "dear_calls": 100 * asks(rows, self.reference).mean(),
            "cost_per_1000": figures["cost_per_1000"],
        }

    def method_rows(self) -> list[dict[str, Any]]:
        """The router, the untrained rules, and then each route alone, the cheapest first."""

        def row(name: str, method: str) -> dict[str, Any]:
            return {**self.place, "method": name, **self._figures(self.results, method)}

        rules = [row(rule, rule) for rule in UNTRAINED_RULES if rule in self.results.methods]
        routes = [row(route.name, route_id(route)) for route in self.run.routes]
        return [row(self.name, "router"), *rules, *sorted(routes, key=lambda each: each["cost_per_1000"])]


@lru_cache(maxsize=1)
def _promises(study: Study) -> list[_Promised]:
    """The current routers without gold on each of their datasets, newest first."""
    return [
        _Promised(study, run, dataset)
        for run in study.all_routers
        if run.reference and run not in study.outdated and not run.saw_its_test
        for dataset in run.metrics
    ]


def _is_of(audit: LiveAudit, run: Run) -> bool:
    return Path(audit.router_path).parts[-_PATH_PARTS:] == Path(run.router_path).parts[-_PATH_PARTS:]


def _review_note(study: Study, promised: _Promised) -> Note:
    if (review := promised.review) is None:
        text = "To learn what the disagreements cost in accuracy, judge them:"
        return Note(text, promised.topic, study.commands.review(promised.run))
    return Note(" ".join(review.describe(promised.reference.name).splitlines()), promised.topic)


def _choice(study: Study, promised: _Promised) -> NamedChoice:
    overall, run, reference = promised.overall, promised.run, promised.reference
    result = (
        f"Its answer differed on {percent(overall['disagreement'] / 100)} of {overall['n']:,} held-out "
        f"questions. The bound for new ones is {percent(overall['bound'] / 100)}, with "
        f"{promised.confidence:.0%} confidence."
    )
    if not math.isnan(promised.saving):
        own = dollars(overall["cost_per_1000"])
        theirs = dollars(1000 * promised.results.rows(route_id(reference))["cost"].mean())
        result = f"It costs {own} per 1,000 questions, against {theirs} for {reference.name}. {result}"
    worst, loses = "", False
    if promised.languages:
        row = max(promised.languages, key=lambda row: row["disagreement"])
        worst = (
            f"Worst language: {language_name(row['language'])}, where it differed on "
            f"{percent(row['disagreement'] / 100)} of {row['n']:,} (bound {percent(row['bound'] / 100)})."
        )
        loses = row["disagreement"] > 100 * (run.limits.max_disagreement or 1)
    lead_in, command = study.commands.serve(run.candidate_routes, run)
    serving = Note(lead_in, command=command)
    return NamedChoice("Without gold", f"the router {promised.name}", result, serving, worst, loses)


def _advice(promised: _Promised, audit: LiveAudit | None) -> str:
    reference, review = promised.reference.name, promised.review
    if audit and audit.is_broken:
        return f"Go back to {reference}: live audits show that the router's promise is broken."
    if math.isnan(promised.saving):
        return f"To see what the router saves against {reference}, give prices: +prices.MODEL=0.002."
    # A bound of zero means that the saved router found no cheaper rule, and only asks its reference.
    if promised.bound == 0 or promised.saving <= 0:
        return f"Keep {reference}: on these questions, no cheaper rule can promise to agree with it so often."
    advice = f"Use the router {promised.name} in place of {reference}, to spend {promised.saving:.0%} less."
    if promised.overall["disagreement"] > promised.overall["bound"]:
        advice += " On these questions it differed more often than it promises."
    if review and review.interval[1] < 0:
        advice += f" Its review finds it {points(-review.difference).lstrip('+')} points less accurate."
    return advice


def reference_verdict(study: Study, topic: Topic) -> Iterator[Verdict]:
    """The verdict on the newest router that was trained on a topic without gold, if there is one."""

    def is_experiment(each: _Promised) -> bool:
        return each.run.is_reduced or each.run.source != (each.run.model, topic.dataset)

    if not (own := [each for each in _promises(study) if each.topic == topic]):
        return
    promised, *others = sorted(own, key=is_experiment)
    notes = [Note(NOT_ACCURACY), _review_note(study, promised)]
    if audit := next((audit for audit in study.audits if _is_of(audit, promised.run)), None):
        notes.append(Note(f"Live: {audit.figures}. {audit.verdict}"))
    reasons = [
        f"The router {each.name} saves {each.saving:.0%}, and differs on "
        f"{percent(each.overall['disagreement'] / 100)}."
        for each in others
    ]
    choices = [_choice(study, promised)]
    yield Verdict(*topic, _advice(promised, audit), reasons, choices, featured=promised.run, notes=notes)


def _picture(study: Study, promised: _Promised) -> Picture:
    rows, (model, dataset) = pd.DataFrame([promised.overall, *promised.languages]), promised.topic
    names, rate = [ALL_LANGUAGES, *map(language_name, rows["language"][1:])], rows["disagreement"]
    drawn = rows.assign(
        name=names, series=promised.name, value=rate, low=rate, high=rows["bound"], side=rows["saving"]
    )
    across = f"% of answers that differ from {promised.reference.name}", "% saved"
    limit = 100 * (promised.run.limits.max_disagreement or 0)
    figure = forest(drawn, f"{brief(model)} · {dataset}", across, study.palette, limit)
    caption = (
        "Disagreement, with a line up to its bound. The upright line is the limit for all languages together."
    )
    return Picture(f"disagreement {brief(model)} {dataset} {promised.name}", caption, figure, promised.topic)


def _review_row(review: Finding) -> dict[str, Any]:
    low, high = review.interval
    return {
        "reviewed": review.reviewed,
        "disagreements": review.disagreements,
        "difference": 100 * review.difference,
        "low": 100 * low,
        "high": 100 * high,
        "judged_by": f"the model {review.judge}" if review.judge else "whoever filled the sheet",
    }


def promises(study: Study) -> list[Section]:
    """The section, if a router was trained without gold."""
    section = Section(
        "Saving and disagreement",
        f"These routers learned to give their reference route's answer for less. {NOT_ACCURACY} A review of "
        "the disagreements gives the difference in accuracy.",
        pictures_first=True,
    )
    found = _promises(study)
    caption = "Disagreement with the reference (%) on held-out questions, its upper bound, and the saving."
    by_language = [row for each in found for row in (each.overall, *each.languages)]
    section.add_table("disagreement", caption, by_language, _BY, blank="unknown")
    caption = "The router beside the untrained rules and each route alone."
    by_method = [row for each in found for row in each.method_rows()]
    section.add_table("disagreement_by_method", caption, by_method, _BY, blank="unknown")
    reviews = [each.place | _review_row(each.review) for each in found if each.review]
    caption = (
        "Reviews: by how many points the router is more accurate than its reference, with a 95% interval."
    )
    formats = dict.fromkeys(("difference", "low", "high"), "{:+z.1f}")
    section.add_table("reviews", caption, reviews, _BY[:2], formats=formats)
    section.pictures += [_picture(study, each) for each in found if each.languages]
    return [section] if found else []


def live_audits(study: Study) -> list[Section]:
    """The section, if the proxy has audited a router."""
    section = Section(
        "Live audits",
        "On a random share of live requests, the proxy also asked the reference route. The net saving counts "
        f"what those audits cost. {NOT_ACCURACY}",
    )
    rows = []
    for audit in study.audits:
        run = next((run for run in study.runs if _is_of(audit, run)), None)
        name = f"{study.label(run) if run else f'router {audit.router_id}'} against {audit.reference}"
        topic = study.topic_of(run) if run else Topic()
        rows += [{**topic._asdict(), "router": name, **row} for row in audit.by_language]
        shadowed = " Some requests were shadowed, which saves nothing." if audit.was_shadowed else ""
        section.notes.append(Note(f"{name}: {audit.verdict}{shadowed}", topic))
    caption = "Live disagreement (%) with its 95% interval, and the saving before and after the audits' cost."
    section.add_table("live_audits", caption, rows, _BY, blank="unknown", optional=("note",))
    return [section] if rows else []
