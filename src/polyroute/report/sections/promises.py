"""Routers that were trained without gold: their saving, disagreement, reviews and live audits."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from polyroute.languages import display_order, language_name
from polyroute.report.content import (
    ALL_LANGUAGES,
    HowToServe,
    NamedChoice,
    Note,
    Picture,
    Section,
    Topic,
    Verdict,
)
from polyroute.report.figures import forest
from polyroute.report.methods import Method, TestedRouter
from polyroute.report.runs import TrainedRun
from polyroute.report.statistics import share_bound
from polyroute.report.study import ResultSet, Study
from polyroute.report.wording import brief, counted, dollars, interval, percent, points
from polyroute.serving.audits import AuditFigures, AuditSummary

NOT_ACCURACY = "Agreement is not accuracy: where the two differ, either may be right, and both may be wrong."
_BY = ("model", "dataset", "router")


class Promised:
    """A router's held-out results against its reference. Shares are means over questions."""

    def __init__(self, tested: TestedRouter) -> None:
        self.tested, self.run, self.router = tested, tested.run, tested.router
        self.reference = next(method for method in tested.fixed if method.name == tested.run.reference)
        self.recorded = tested.run.metrics[tested.dataset]["disagreement"]
        self.confidence = self.recorded.get("confidence") or 0.95
        model = tested.study.result_set(tested.run, tested.dataset).model
        self.place = {"model": model, "dataset": tested.dataset, "router": self.router.name}
        languages = sorted(self.router.sizes, key=display_order)
        self.rows = [self._row(ALL_LANGUAGES, self.router, self.reference)]
        for code in languages if len(languages) > 1 else ():
            self.rows.append(
                self._row(code, self.router.in_languages([code]), self.reference.in_languages([code]))
            )

    def _row(self, language: str, router: Method, reference: Method) -> dict[str, Any]:
        """The bound of all languages is the run's own, and each language's is exact for its own questions."""
        rate = 1 - router.rows["correct"].mean()
        bound = self.recorded.get("bound") if language == ALL_LANGUAGES else None
        return {
            **self.place,
            **{"language": language, "n": len(router.scores), "disagreement": 100 * rate},
            "bound": 100 * (share_bound(rate, router.questions, self.confidence) if bound is None else bound),
            "saving": 100 * _saving(router, reference),
            "dear_calls": 100 * router.asks(self.reference.routes[0]).mean(),
            "cost_per_1000": 1000 * router.usage["cost"],
        }

    @property
    def saving(self) -> float:
        return _saving(self.router, self.reference)

    @property
    def is_reference(self) -> bool:
        """Whether the saved router found no cheaper rule to promise on, and so only asks its reference."""
        return self.recorded.get("bound") == 0

    def rival_rows(self) -> Iterator[dict[str, Any]]:
        rules = [method for method in self.tested.baselines.values() if method.kind == "untrained"]
        for method in (self.router, *rules, *sorted(self.tested.fixed, key=lambda each: each.usage["cost"])):
            figures = {
                "disagreement": 100 * (1 - method.rows["correct"].mean()),
                "saving": 100 * _saving(method, self.reference),
            }
            yield {
                **self.place,
                "method": method.name,
                **figures,
                "cost_per_1000": 1000 * method.usage["cost"],
            }


def _saving(method: Method, reference: Method) -> float:
    return 1 - method.usage["cost"] / (reference.usage["cost"] or float("nan"))


def _promises(study: Study) -> list[Promised]:
    """The current ones, newest first."""
    groups = [
        group for group in study.reference_groups if not (group.newest.outdated or group.newest.saw_its_test)
    ]
    return [
        Promised(TestedRouter(study, group, dataset)) for group in groups for dataset in group.newest.metrics
    ]


def _audit_of(study: Study, run: TrainedRun) -> AuditSummary | None:
    """The end of its router's path is enough to know it by, and stays when the project moves."""
    own = (audit for audit in study.audits if Path(audit.source).parts[-3:] == Path(run.router).parts[-3:])
    return next(own, None)


def _review_note(run: TrainedRun, topic: Topic) -> Note:
    if (review := run.review) is None:
        return Note(
            "To learn what the disagreements cost in accuracy, judge them:", topic, run.review_command
        )
    judge = f" by the model {review['judge']}" if review.get("judge") else ""
    low, high = review["interval"]
    difference = interval({"mean": review["difference"], "low": low, "high": high})
    on_sheet = counted(review.get("disagreements", review["reviewed"]), "disagreement")
    reviewed = f"{review['reviewed']:,} of {on_sheet}"
    return Note(
        f"Reviewed{judge}: by {reviewed}, the router's accuracy is {difference} against {run.reference}.",
        topic,
    )


def _choice(promised: Promised, how_to_serve: HowToServe) -> NamedChoice:
    (overall, *languages), run, reference = promised.rows, promised.run, promised.reference
    result = (
        f"Its answer differed on {percent(overall['disagreement'] / 100)} of {overall['n']:,} held-out "
        f"questions. The bound for new ones is {percent(overall['bound'] / 100)}, with "
        f"{promised.confidence:.0%} confidence."
    )
    if not math.isnan(promised.saving):
        own, theirs = (dollars(1000 * each.usage["cost"]) for each in (promised.router, reference))
        result = f"It costs {own} per 1,000 questions, against {theirs} for {reference.name}. {result}"
    worst, loses = "", False
    if languages:
        row = max(languages, key=lambda row: row["disagreement"])
        worst = (
            f"Worst language: {language_name(row['language'])}, where it differed on "
            f"{percent(row['disagreement'] / 100)} of {row['n']:,} (bound {percent(row['bound'] / 100)})."
        )
        loses = row["disagreement"] > 100 * (run.about.get("max_disagreement") or 1)
    name = f"the router {promised.router.name}"
    return NamedChoice("Without gold", name, result, how_to_serve(run.team, run, ""), worst, loses)


def _advice(promised: Promised, audit: AuditSummary | None) -> str:
    reference, overall, review = promised.reference.name, promised.rows[0], promised.run.review
    if audit and audit.is_broken:
        return f"Go back to {reference}: live audits show that the router's promise is broken."
    if math.isnan(promised.saving):
        return f"To see what the router saves against {reference}, give prices: +prices.MODEL=0.002."
    if promised.is_reference or promised.saving <= 0:
        return f"Keep {reference}: on these questions, no cheaper rule can promise to agree with it so often."
    advice = (
        f"Use the router {promised.router.name} in place of {reference}, to spend {promised.saving:.0%} less."
    )
    if overall["disagreement"] > overall["bound"]:
        advice += " On these questions it differed more often than it promises."
    if review and review["interval"][1] < 0:
        advice += f" Its review finds it {points(-review['difference'])[1:]} points less accurate."
    return advice


def reference_verdict(study: Study, result_set: ResultSet, how_to_serve: HowToServe) -> Iterator[Verdict]:
    """The verdict on the newest router that was trained on a result set without gold, if there is one."""
    topic = Topic(result_set.model, result_set.dataset)
    own = [each for each in _promises(study) if (each.place["model"], each.place["dataset"]) == topic]
    if not own:
        return
    promised, *others = sorted(
        own, key=lambda each: each.run.is_reduced or each.run.source != (each.run.model, topic.dataset)
    )
    run = promised.run
    notes, audit = [Note(NOT_ACCURACY), _review_note(run, topic)], _audit_of(study, run)
    if audit:
        notes.append(Note(f"Live: {audit.overall}. {audit.verdict}"))
    reasons = [
        f"The router {each.router.name} saves {each.saving:.0%}, and differs on "
        f"{percent(each.rows[0]['disagreement'] / 100)}."
        for each in others
    ]
    advice, choice = _advice(promised, audit), _choice(promised, how_to_serve)
    yield Verdict(*topic, advice, reasons, [choice], featured=run, notes=notes)


def _picture(study: Study, promised: Promised) -> Picture:
    rows, (model, dataset, router) = pd.DataFrame(promised.rows), promised.place.values()
    names = [ALL_LANGUAGES, *map(language_name, rows["language"][1:])]
    rate = rows["disagreement"]
    drawn = rows.assign(
        name=names, series=router, value=rate, low=rate, high=rows["bound"], side=rows["saving"]
    )
    across = f"% of answers that differ from {promised.reference.name}", "% saved"
    limit = 100 * (promised.run.about.get("max_disagreement") or 0)
    figure = forest(drawn, f"{brief(model)} · {dataset}", across, study.palette, limit)
    caption = (
        "Disagreement, with a line up to its bound. The upright line is the limit for all languages together."
    )
    return Picture(f"disagreement {brief(model)} {dataset} {router}", caption, figure, Topic(model, dataset))


def _review_row(review: dict[str, Any]) -> dict[str, Any]:
    low, high = review["interval"]
    return {
        **{"reviewed": review["reviewed"], "disagreements": review.get("disagreements")},
        **{"difference": 100 * review["difference"], "low": 100 * low, "high": 100 * high},
        "judged_by": f"the model {review['judge']}" if review.get("judge") else "whoever filled the sheet",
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
    by_language = [row for each in found for row in each.rows]
    section.add_table("disagreement", caption, by_language, _BY, blank="unknown")
    caption = "The router beside the untrained rules and each route alone."
    by_method = [row for each in found for row in each.rival_rows()]
    section.add_table("disagreement_by_method", caption, by_method, _BY, blank="unknown")
    reviews = [each.place | _review_row(each.run.review) for each in found if each.run.review]
    caption = "Reviews: the router's accuracy less its reference's, in points, with a 95% interval."
    formats = dict.fromkeys(("difference", "low", "high"), "{:+z.1f}")
    section.add_table("reviews", caption, reviews, _BY[:2], formats=formats)
    section.pictures += [_picture(study, each) for each in found if len(each.rows) > 1]
    return [section] if found else []


def _audit_row(language: str, figures: AuditFigures) -> dict[str, Any]:
    low, high = figures.interval or (None, None)
    shares = {"disagreement": figures.disagreement, "low": low, "high": high}
    shares |= {"saving": figures.saving, "net_saving": figures.net_saving}
    return {
        **{"language": language, "requests": figures.requests, "audited": figures.audited},
        **{name: float("nan") if share is None else 100 * share for name, share in shares.items()},
        "note": "promise broken" if figures.is_broken else None,
    }


def live_audits(study: Study) -> list[Section]:
    """The section, if the proxy has audited a router."""
    section = Section(
        "Live audits",
        "On a random share of live requests, the proxy also asked the reference route. The net saving counts "
        f"what those audits cost. {NOT_ACCURACY}",
    )
    rows = []
    for audit in study.audits:
        run = next((run for run in study.runs if _audit_of(study, run) is audit), None)
        name = f"{study.label(run) if run else f'router {audit.router}'} against {audit.reference}"
        topic = Topic(study.result_set(run, run.dataset).model, run.dataset) if run else Topic()
        for language, figures in {ALL_LANGUAGES: audit.overall, **audit.by_language}.items():
            rows.append({**topic._asdict(), "router": name, **_audit_row(language, figures)})
        shadowed = " Some requests were shadowed, which saves nothing." if audit.shadowed else ""
        section.notes.append(Note(f"{name}: {audit.verdict}{shadowed}", topic))
    caption = "Live disagreement (%) with its 95% interval, and the saving before and after the audits' cost."
    section.add_table("live_audits", caption, rows, _BY, blank="unknown", optional=("note",))
    return [section] if rows else []
