"""Routers that were trained without gold: their saving, disagreement, reviews and live audits."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from polyroute.languages import display_order, language_name
from polyroute.report.content import (
    ALL_LANGUAGES,
    Featured,
    NamedChoice,
    Note,
    Picture,
    Section,
    Topic,
    Verdict,
)
from polyroute.report.figures import forest
from polyroute.report.flow import flow_picture
from polyroute.report.scoreboards import asks
from polyroute.report.study import LiveAudit, Study, route_id
from polyroute.results.behaviour import describe_asking, plain_names
from polyroute.results.frame import Results
from polyroute.results.methods import UNTRAINED_RULES
from polyroute.results.metrics import routed_uses
from polyroute.results.run import Run
from polyroute.results.wording import brief, counted, dollars, percent, points, tidy
from polyroute.review.disagreements import Finding, Part
from polyroute.stats import share_bound

NOT_ACCURACY = "Agreement is not accuracy: where the two differ, either may be right, and both may be wrong."
_BY = ("model", "dataset", "router", "use")
_LATENCY = ("router_median", "router_p95", "reference_median", "reference_p95")
_LATENCY_FORMATS = dict.fromkeys(_LATENCY, "{:.2f} s")
# The confidence of a bound, for a router that promised none.
_DEFAULT_CONFIDENCE = 0.95
# So many last parts of a router's path identify it, and stay the same when the project moves.
_PATH_PARTS = 3
_MOST_ROWS = 8


def latency_cells(seconds: Mapping[str, Mapping[str, float] | None]) -> dict[str, float]:
    """A table's cells for the `median` and `p95` of the `router` and of the `reference`."""
    return {
        f"{side}_{figure}": (seconds.get(side) or {}).get(figure, math.nan)
        for side in ("router", "reference")
        for figure in ("median", "p95")
    }


def _share(share: float | None) -> float:
    return math.nan if share is None else share


class _Promised:
    """A router's held-out results against its reference on one dataset, or in one `use` of that.

    Shares are means over questions. With several uses, `uses` has the routed ones, each with its own promise,
    and the `saving` is a share of the whole bill.
    """

    def __init__(self, study: Study, run: Run, dataset: str, use: str = "") -> None:
        self.run, self.name, self.topic = run, study.label(run), study.topic_of(run, dataset)
        self.use, self.place = use, {**self.topic._asdict(), "router": self.name, "use": use}
        self.results, self.review = study.results(run, dataset), study.reviews.get(run.id)
        self.entry, self.names = run.metrics[dataset], plain_names(run.routes)
        if use:
            self.results, self.entry = self.results.where(use=use), self.entry["uses"][use]
        self.uses = [_Promised(study, run, dataset, name) for name in routed_uses(self.entry)]
        self.reference = next(route for route in run.routes if route.name == run.reference)
        recorded = self.entry["disagreement"]
        self.bound, self.confidence = recorded.get("bound"), recorded.get("confidence") or _DEFAULT_CONFIDENCE
        compared = self.results.where(method=["router", route_id(self.reference)])
        languages = sorted(compared.frame["language"].unique(), key=display_order)
        self.overall = self._row(ALL_LANGUAGES, compared, self.bound)
        self.languages = [
            self._row(code, compared.where(language=code)) for code in languages if languages[1:]
        ]
        # What the proxy would not route saves nothing.
        self.saving = self.entry.get("routed_share", 1) * self.overall["saving"] / 100
        if self.uses:
            self.saving = sum(_share(each.entry["bill_share"]) * each.saving for each in self.uses)
        elif len(self.entry.get("uses", ())) == 1:  # It may be only one of its log's.
            [only] = self.entry["uses"].values()
            self.saving *= only["routed_share"] * (only["bill_share"] or 1)

    @property
    def parts(self) -> list["_Promised"]:
        """What has a promise of its own: each routed use, or else the whole."""
        return self.uses or [self]

    @property
    def of_use(self) -> str:
        return f" in the use {self.use}" if self.use else ""

    def use_rows(self) -> Iterator[dict[str, Any]]:
        """A row for each of a log's uses, routed or not, or else one for the whole."""
        parts = {each.use: each for each in self.uses}
        entries = self.entry["uses"] if len(self.entry.get("uses", ())) > 1 else {"": self.entry}
        for use, entry in entries.items():
            part = parts.get(use) if use else self
            yield {
                **self.place,
                "use": use or "all",
                "requests": entry["n"],
                "bill_share": 100 * _share(entry.get("bill_share", 1)),
                "saving": 100 * part.saving if part else 0.0,
                "disagreement": part.overall["disagreement"] if part else math.nan,
                "bound": part.overall["bound"] if part else math.nan,
                **latency_cells(entry.get("seconds", {})),
                "note": entry.get("advice") or (None if part else "not routed"),
            }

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
        answered = [route for route in self.run.routes if route_id(route) in self.results.methods]
        routes = [row(route.name, route_id(route)) for route in answered]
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


def _result(promised: _Promised) -> str:
    overall, reference = promised.overall, promised.reference
    result = (
        f"Its answer differed on {percent(overall['disagreement'] / 100)} of {overall['n']:,} held-out "
        f"questions. The bound for new ones is {percent(overall['bound'] / 100)}, with "
        f"{promised.confidence:.0%} confidence."
    )
    if not math.isnan(promised.saving):
        own = dollars(overall["cost_per_1000"])
        theirs = dollars(1000 * promised.results.rows(route_id(reference))["cost"].mean())
        result = f"It costs {own} per 1,000 questions, against {theirs} for {reference.name}. {result}"
    return result


def _result_by_use(promised: _Promised) -> str:
    routed = "; ".join(
        f"{each.use}, where it differed on {percent(each.overall['disagreement'] / 100)} of "
        f"{each.overall['n']:,} (bound {percent(each.overall['bound'] / 100)})"
        for each in promised.uses
    )
    share = f"{len(promised.uses)} of {len(promised.entry['uses'])}"
    return f"A use is one prompt template of your application. The router takes {share}: {routed}."


def _choice(study: Study, promised: _Promised) -> NamedChoice:
    run, worst, loses = promised.run, "", False
    result = _result_by_use(promised) if promised.uses else _result(promised)
    if languages := [(part, row) for part in promised.parts for row in part.languages]:
        part, row = max(languages, key=lambda pair: pair[1]["disagreement"])
        worst = (
            f"Worst language: {language_name(row['language'])}{part.of_use}, where it differed on "
            f"{percent(row['disagreement'] / 100)} of {row['n']:,} (bound {percent(row['bound'] / 100)})."
        )
        loses = row["disagreement"] > 100 * (run.limits.max_disagreement or 1)
    lead_in, command = study.commands.serve(run.candidate_routes, run)
    serving = Note(lead_in, command=command)
    return NamedChoice("Trained without gold", f"the router {promised.name}", result, serving, worst, loses)


def _figure(value: float, form: str) -> str:
    return "" if math.isnan(value) else form.format(tidy(value))


def _table(promised: _Promised) -> list[list[str]]:
    """The uses with the largest bills, or else the router beside the untrained rules and each route."""
    if promised.uses:
        table = [["use", "of the bill", "saving", "differs", "bound"]]
        for row in sorted(promised.use_rows(), key=lambda row: -row["bill_share"])[:_MOST_ROWS]:
            shares = [_figure(row[name], "{:z.0f}%") for name in ("bill_share", "saving")]
            differs, bound = (_figure(row[name], "{:.1f}%") for name in ("disagreement", "bound"))
            table.append([row["use"], *shares, differs or "not routed", bound])
        return table
    table = [["", "saving", f"differs from {promised.names[promised.reference.name]}"]]
    for row in promised.method_rows()[:_MOST_ROWS]:
        method = row["method"]
        name = f"always {promised.names[method]}" if method in promised.names else f"untrained {method}"
        cells = _figure(row["saving"], "{:z.0f}%"), _figure(row["disagreement"], "{:.1f}%")
        table.append(["router" if method == promised.name else name, *cells])
    return table


def _plainly(promised: _Promised) -> str:
    """What the router does, and what that saves."""
    reference, saving = promised.names[promised.reference.name], f"{promised.saving:.0%}"
    if promised.uses:
        routed = f"{len(promised.uses)} of the {counted(len(promised.entry['uses']), 'use')}"
        does = f"Try a cheaper route in {routed}, and leave the rest to {reference}."
        return f"{does} That saves {saving} of the bill."
    does = describe_asking(promised.results.rows("router")["asked"], promised.names)
    differs = percent(promised.overall["disagreement"] / 100)
    return f"{does} That costs {saving} less than {reference}, and changes {differs} of its answers."


def _advice(promised: _Promised, audits: list[LiveAudit]) -> str:
    reference, review = promised.reference.name, promised.review
    if broken := [audit.use for audit in audits if audit.is_broken]:
        where = f" for {' and '.join(broken)}" if promised.uses else ""
        return f"Go back to {reference}{where}: live audits show that the router's promise is broken."
    if math.isnan(promised.saving):
        return f"To see what the router saves against {reference}, give prices: +prices.MODEL=0.002."
    # A bound of zero means that the saved router found no cheaper rule, and only asks its reference.
    if promised.bound == 0 or promised.saving <= 0:
        return f"Keep {reference}: on these questions, no cheaper rule can promise to agree with it so often."
    advice = _plainly(promised)
    for part in promised.parts:
        if part.overall["disagreement"] > part.overall["bound"]:
            advice += f" On these questions it differed more often than it promises{part.of_use}."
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
    # Of a use's audits, the last are those of the models that were served most recently.
    audits = list({audit.use: audit for audit in study.audits if _is_of(audit, promised.run)}.values())
    for audit in audits:
        where = f", in the use {audit.use}" if promised.uses else ""
        notes.append(Note(f"Live{where}: {audit.figures}. {audit.verdict}"))
    reasons = [
        f"The router {each.name} saves {each.saving:.0%}, and differs on "
        f"{percent(each.overall['disagreement'] / 100)}."
        for each in others
    ]
    yield Verdict(
        *topic,
        _advice(promised, audits),
        reasons,
        [_choice(study, promised)],
        featured=Featured(promised.run, "router", promised.name),
        notes=notes,
        table=_table(promised),
        flow=flow_picture(promised.results.rows("router"), promised.names, topic, "the router"),
    )


def _picture(study: Study, promised: _Promised) -> Picture:
    rows, (model, dataset) = pd.DataFrame([promised.overall, *promised.languages]), promised.topic
    names, rate = [ALL_LANGUAGES, *map(language_name, rows["language"][1:])], rows["disagreement"]
    drawn = rows.assign(
        name=names, series=promised.name, value=rate, low=rate, high=rows["bound"], side=rows["saving"]
    )
    across = f"% of answers that differ from {promised.reference.name}", "% saved"
    limit = 100 * (promised.run.limits.max_disagreement or 0)
    title = " · ".join(filter(None, [brief(model), dataset, promised.use]))
    figure = forest(drawn, title, across, study.palette, limit)
    caption = (
        "Disagreement, with a line up to its bound. The upright line is the limit for all languages together."
    )
    name = f"disagreement {brief(model)} {dataset} {promised.name} {promised.use}".strip()
    return Picture(name, caption, figure, promised.topic)


def _review_rows(review: Finding) -> Iterator[dict[str, Any]]:
    """The whole, and then its parts."""
    counts = review.questions, review.disagreements, review.reviewed
    for part in (Part(None, None, *counts, review.difference, review.interval), *review.parts):
        low, high = part.interval or (math.nan, math.nan)
        yield {
            "use": part.use,
            "language": part.language or ALL_LANGUAGES,
            "reviewed": part.reviewed,
            "disagreements": part.disagreements,
            "difference": 100 * _share(part.difference),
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
    parts = [part for each in found for part in each.parts]
    caption = (
        "By use: its share of the bill, the saving on it, its disagreement (%) and the bound, and the "
        "latency of the router and of the reference, as median and 95th percentile."
    )
    by_use = [row for each in found for row in each.use_rows()]
    formats = _LATENCY_FORMATS | {"bill_share": "{:.0f}%"}
    section.add_table("uses", caption, by_use, _BY[:3], formats=formats, optional=("note", *_LATENCY))
    caption = "Disagreement with the reference (%) on held-out questions, its upper bound, and the saving."
    by_language = [row for each in parts for row in (each.overall, *each.languages)]
    section.add_table("disagreement", caption, by_language, _BY, blank="unknown")
    caption = "The router beside the untrained rules and each route alone."
    by_method = [row for each in parts for row in each.method_rows()]
    section.add_table("disagreement_by_method", caption, by_method, _BY, blank="unknown")
    reviews = [each.place | row for each in found if each.review for row in _review_rows(each.review)]
    caption = (
        "Reviews: by how many points the router is more accurate than its reference, with a 95% interval."
    )
    formats = dict.fromkeys(("difference", "low", "high"), "{:+z.1f}")
    section.add_table("reviews", caption, reviews, _BY[:3], formats=formats, optional=("use",))
    section.pictures += [_picture(study, each) for each in parts if each.languages]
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
        rows += [{**topic._asdict(), "router": name, "use": audit.use, **row} for row in audit.by_language]
        shadowed = " Some requests were shadowed, which saves nothing." if audit.was_shadowed else ""
        where = f", in the use {audit.use}" if audit.use else ""
        section.notes.append(Note(f"{name}{where}: {audit.verdict}{shadowed}", topic))
    caption = (
        "Live disagreement (%) with its 95% interval, the saving before and after the audits' cost, and the "
        "latency of the router and of the reference, as median and 95th percentile."
    )
    options = {"blank": "unknown", "formats": _LATENCY_FORMATS, "optional": ("note", *_LATENCY)}
    section.add_table("live_audits", caption, rows, _BY, **options)
    return [section] if rows else []
