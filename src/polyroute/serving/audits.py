"""What a router's audits have shown: its live disagreement, its real saving, and whether its promise holds.

The proxy appends to `audits/ROUTER_ID.jsonl`: the `Terms` at each start, and then a `Tally` at a time. The
file holds no text of any request.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import orjson

from polyroute.serving.alarm import Alarm

FOLDER = "audits"
# The chance that a promise which holds is ever called broken.
FALSE_ALARM_RISK = 0.01


@dataclass(frozen=True)
class Terms:
    """The router that is audited, the route that it is compared with, and the shares that it promised."""

    router: str
    source: str
    reference: str
    max_disagreement: float | None
    language_limit: float | None
    language_count: int


@dataclass
class Tally:
    """Sums over some routed requests. A cost is NaN once a part of it is unknown."""

    requests: int = 0
    # What was spent to answer them, and afterwards on auditing them.
    cost: float = 0.0
    audit_cost: float = 0.0
    # How many have a reply of the reference, and what the router's own calls and that reply cost there.
    paired: int = 0
    router_cost: float = 0.0
    reference_cost: float = 0.0
    # Of those, how many were compared, how many differed, and in how many the client got the reference's.
    audited: int = 0
    differing: float = 0.0
    shadowed: int = 0

    @classmethod
    def read(cls, line: dict[str, Any]) -> Self:
        given = {field.name: line[field.name] for field in fields(cls) if field.name in line}
        figures: dict[str, Any] = {name: math.nan if each is None else each for name, each in given.items()}
        return cls(**figures)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


@dataclass(frozen=True)
class AuditFigures:
    """Shares are from 0 to 1, and None where they are unknown. `interval` is a 95% one.

    `saving` sets the router's own calls against the reference's, on the audited requests. `net_saving` sets
    all that was spent, audits included, against the reference on every request, at its mean in the audits.
    """

    requests: int
    audited: int
    disagreement: float | None
    interval: tuple[float, float] | None
    saving: float | None
    net_saving: float | None
    audit_cost: float | None
    is_broken: bool

    @classmethod
    def of(cls, tally: Tally, is_broken: bool) -> Self:
        disagreement = interval = saving = net_saving = None
        if tally.audited:
            from polyroute.stats import wilson_interval  # It loads NumPy, which `status` may not need.

            disagreement = tally.differing / tally.audited
            interval = wilson_interval(disagreement, tally.audited)
        if tally.reference_cost and tally.requests:
            saving = _known(1 - tally.router_cost / tally.reference_cost)
            without_router = tally.requests * tally.reference_cost / tally.paired
            net_saving = _known(1 - (tally.cost + tally.audit_cost) / without_router)
        figures = disagreement, interval, saving, net_saving, _known(tally.audit_cost)
        return cls(tally.requests, tally.audited, *figures, is_broken)

    def __str__(self) -> str:
        parts = [f"{self.audited:,} of {self.requests:,} requests compared"]
        if self.interval:
            low, high = self.interval
            parts.append(f"disagreement {self.disagreement:.1%} ({low:.1%} to {high:.1%})")
        if self.saving is not None and self.net_saving is not None:
            parts.append(f"saving {self.saving:.0%}, or {self.net_saving:.0%} net of audits")
        return "; ".join(parts)


@dataclass(frozen=True)
class AuditSummary:
    """One router's audits. `shadowed` says whether some clients got the reference's reply in its place."""

    router: str
    source: str
    reference: str
    max_disagreement: float | None
    overall: AuditFigures
    by_language: dict[str, AuditFigures]
    is_broken: bool
    shadowed: bool

    def lines(self) -> list[str]:
        lines = [f"Audits of {self.source} (router {self.router}), against {self.reference}:"]
        lines.append(f"  {self.overall}")
        lines += [f"    {language}: {figures}" for language, figures in self.by_language.items()]
        if self.shadowed:
            lines.append("  Some requests were shadowed: they saved nothing, and count as audits.")
        return [*lines, f"  {self.verdict} Agreement is not accuracy."]

    @property
    def verdict(self) -> str:
        if self.max_disagreement is None:
            return "This router made no promise about disagreement."
        promise = f"at most {100 * self.max_disagreement:g}% disagreement"
        if self.overall.is_broken:
            return f"The promise of {promise} is BROKEN."
        if languages := [language for language, each in self.by_language.items() if each.is_broken]:
            return f"The promise for each language is BROKEN in {', '.join(languages)}."
        return f"Nothing shows that the promise of {promise} is broken."


class Audits:
    """A router's tallies by language, with the alarms that watch them."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        # Under None, the alarm for all languages together.
        self._alarms: dict[str | None, Alarm] = {}

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """What a file holds, less its damaged lines. None if there is no such file."""
        audits = None
        for line in _lines(path):
            with suppress(TypeError, KeyError):
                if "terms" in line:
                    audits = audits or cls(Terms(**line["terms"]))
                    audits.terms = Terms(**line["terms"])
                elif audits:
                    audits.add(line["language"], Tally.read(line))
        return audits

    @property
    def is_broken(self) -> bool:
        return any(alarm.rings for alarm in self._alarms.values())

    def add(self, language: str, tally: Tally) -> None:
        """Count a tally, which holds at most one comparison."""
        self._tallies[language].add(tally)
        if not tally.audited:
            return
        terms = self.terms
        risk = FALSE_ALARM_RISK if terms.language_limit is None else FALSE_ALARM_RISK / 2
        for key, rate, own_risk in (
            (None, terms.max_disagreement, risk),
            (language, terms.language_limit, risk / terms.language_count),
        ):
            if rate is not None:
                self._alarms.setdefault(key, Alarm(rate, own_risk)).observe(tally.differing)

    def summary(self) -> AuditSummary:
        terms, total = self.terms, Tally()
        for tally in self._tallies.values():
            total.add(tally)
        return AuditSummary(
            terms.router,
            terms.source,
            terms.reference,
            terms.max_disagreement,
            AuditFigures.of(total, self._rings(None)),
            {code: AuditFigures.of(each, self._rings(code)) for code, each in sorted(self._tallies.items())},
            self.is_broken,
            shadowed=total.shadowed > 0,
        )

    def _rings(self, language: str | None) -> bool:
        return language in self._alarms and self._alarms[language].rings


def _lines(path: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(orjson.JSONDecodeError):  # Torn by a crash.
                yield orjson.loads(line)


def summarise_audits(root: Path) -> list[AuditSummary]:
    """A summary for each router that was audited in a project's folder, the most recently served last."""
    paths = sorted((root / FOLDER).glob("*.jsonl"), key=lambda path: path.stat().st_mtime)
    summaries = [audits.summary() for path in paths if (audits := Audits.read(path))]
    return [summary for summary in summaries if summary.overall.requests]
