"""What a router's audits have shown: its disagreement, its real saving, and whether its promise holds."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from polyroute.base.components import digest
from polyroute.serving.alarm import Alarm, Trial
from polyroute.serving.state import FILE, state_url

# Where earlier releases kept a file of audits for each router.
FOLDER = "audits"
# The name in the records of a router that has a single use.
SINGLE_USE = "default"
# The chance that a promise which holds is ever called broken.
FALSE_ALARM_RISK = 0.01
# A saving is unknown, or a promise unchecked, if more than this share lacks a cost or a comparison.
_MOST_MISSING = 0.1
# Latency is that of so many of each language's latest audits.
_MOST_TIMED = 2000


@dataclass(frozen=True)
class Terms:
    """The router that is audited, the route that it is compared with, and the shares that it promised.

    `given` and `reported` say which model ids differ from training's. Other models are audited afresh.
    """

    router: str
    source: str
    reference: str
    max_disagreement: float | None
    language_limit: float | None
    language_count: int
    confidence: float = 0.95
    use: str = SINGLE_USE
    given: Sequence[str] = ()
    reported: Sequence[str] = ()

    @property
    def changes(self) -> list[str]:
        return [*self.given, *self.reported]

    @property
    def key(self) -> str:
        return digest([self.router, self.use, self.changes])


@dataclass
class Tally:
    """Sums over some routed requests. A request's own tally has NaN for what is unknown."""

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
    # How long the router's own calls took, one after another, and how long the reference's did.
    router_seconds: float = 0.0
    reference_seconds: float = 0.0
    # How many requests or audits are left out of the costs, and how many pairs, for lack of a cost.
    unpriced: int = 0
    unpriced_pairs: int = 0

    @classmethod
    def read(cls, line: dict[str, Any]) -> Self:
        given = {field.name: line[field.name] for field in fields(cls) if field.name in line}
        figures: dict[str, Any] = {name: math.nan if each is None else each for name, each in given.items()}
        return cls(**figures)

    def add(self, other: "Tally") -> None:
        """An unknown cost is counted as such, so that it cannot make the sum unknown for ever."""
        own = self._with_known_costs()
        for name, value in vars(other._with_known_costs()).items():
            setattr(self, name, getattr(own, name) + value)

    def _with_known_costs(self) -> "Tally":
        known = replace(self)
        if math.isnan(self.cost):
            known.cost, known.unpriced = 0.0, known.unpriced + max(1, self.requests)
        if math.isnan(self.audit_cost):
            known.audit_cost, known.unpriced = 0.0, known.unpriced + 1
        if math.isnan(self.router_cost + self.reference_cost):
            known.router_cost = known.reference_cost = 0.0
            known.unpriced_pairs = self.paired
        return known


class Record(NamedTuple):
    """A tally with at most one comparison. Its `id` keeps it from being stored twice."""

    id: str
    time: float
    language: str
    tally: Tally


class Latency(NamedTuple):
    """In seconds."""

    median: float
    p95: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> Self:
        import numpy as np  # `status` may not need it.

        return cls(*np.quantile(seconds, [0.5, 0.95]).tolist())

    def __str__(self) -> str:
        return f"{self.median:.2f} / {self.p95:.2f} s"


@dataclass(frozen=True)
class AuditFigures:
    """Shares are from 0 to 1, and None where they are unknown. `interval` is a 95% one.

    `net_saving` sets all that was spent against the reference on every request, at its mean in the audits.
    `saving` leaves out the audits. Where requests were shadowed, it compares costs on the audited ones.
    `uncompared` requests have a reply of the reference, but no judge said whether the router's agreed.
    """

    requests: int
    audited: int
    disagreement: float | None
    interval: tuple[float, float] | None
    saving: float | None
    net_saving: float | None
    audit_cost: float | None
    is_broken: bool
    uncompared: int
    router_seconds: Latency | None
    reference_seconds: Latency | None

    @classmethod
    def of(cls, tally: Tally, is_broken: bool, timed: Sequence[Tally]) -> Self:
        """`timed` are the tallies of single audits whose calls were timed."""
        disagreement = interval = saving = net_saving = None
        if tally.audited:
            from polyroute.stats import wilson_interval  # It loads NumPy, which `status` may not need.

            disagreement = tally.differing / tally.audited
            interval = wilson_interval(disagreement, tally.audited)
        is_priced = tally.unpriced <= _MOST_MISSING * tally.requests
        has_pairs = tally.reference_cost and tally.unpriced_pairs <= _MOST_MISSING * tally.paired
        if tally.requests and is_priced and has_pairs:
            reference_mean = tally.reference_cost / (tally.paired - tally.unpriced_pairs)
            without_router = tally.requests * reference_mean
            # What has no known cost counts as one call of the reference.
            saving = 1 - (tally.cost + tally.unpriced * reference_mean) / without_router
            net_saving = saving - tally.audit_cost / without_router
            if tally.shadowed:
                saving = 1 - tally.router_cost / tally.reference_cost
        return cls(
            tally.requests,
            tally.audited,
            disagreement,
            interval,
            saving,
            net_saving,
            tally.audit_cost if is_priced else None,
            is_broken,
            uncompared=max(0, tally.paired - tally.audited),
            router_seconds=Latency.of([each.router_seconds for each in timed]) if timed else None,
            reference_seconds=Latency.of([each.reference_seconds for each in timed]) if timed else None,
        )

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
    """One router's audits. `shadowed` says whether some clients got the reference's reply in its place.

    `changes` name the model ids that differ from training's. The promise `is_void` until audits restore it.
    """

    router: str
    source: str
    reference: str
    max_disagreement: float | None
    overall: AuditFigures
    by_language: dict[str, AuditFigures]
    is_broken: bool
    shadowed: bool
    use: str
    changes: list[str]
    is_void: bool

    def lines(self) -> list[str]:
        use = "" if self.use == SINGLE_USE else f", use {self.use}"
        changes = f", where {' and '.join(self.changes)}" if self.changes else ""
        lines = [f"Audits of {self.source} (router {self.router}{use}), against {self.reference}{changes}:"]
        lines.append(f"  {self.overall}")
        lines += [f"    {language}: {figures}" for language, figures in self.by_language.items()]
        if self.overall.router_seconds:
            lines.append(
                f"  Latency, as median / 95th percentile: {self.overall.router_seconds} for the router, and "
                f"{self.overall.reference_seconds} for {self.reference}."
            )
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
        if self.is_void:
            return (
                f"The promise of {promise} is VOID until audits restore it, because "
                f"{' and '.join(self.changes)}, unlike in training."
            )
        compared, uncompared = self.overall.audited, self.overall.uncompared
        if uncompared > _MOST_MISSING * (compared + uncompared):
            return (
                f"The promise of {promise} is UNCHECKED: {uncompared:,} of {compared + uncompared:,} audits "
                "got no verdict. Serve with an audit.judge that works."
            )
        if not compared:
            return f"The promise of {promise} is UNCHECKED: no reply has been compared yet."
        if self.changes:
            return f"Audits have restored the promise of {promise}."
        return f"Nothing shows that the promise of {promise} is broken."


class Audits:
    """A router's tallies by language, with the alarms that watch them."""

    def __init__(self, terms: Terms, records: Iterable[Record] = ()) -> None:
        self.terms = terms
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._timed: dict[str, deque[Tally]] = defaultdict(lambda: deque(maxlen=_MOST_TIMED))
        # Under None, the alarm for all languages together.
        self._alarms: dict[str | None, Alarm] = {}
        self.trial = Trial(terms.max_disagreement or 0.0, 1 - terms.confidence)
        for record in records:
            self.add(record.language, record.tally)

    @property
    def is_void(self) -> bool:
        has_promise = self.terms.max_disagreement is not None
        return has_promise and bool(self.terms.changes) and not self.trial.is_passed

    @property
    def is_broken(self) -> bool:
        return any(alarm.rings for alarm in self._alarms.values())

    def add(self, language: str, tally: Tally) -> None:
        """Count a tally, which holds at most one comparison."""
        self._tallies[language].add(tally)
        if tally.reference_seconds > 0 and not math.isnan(tally.router_seconds):
            self._timed[language].append(tally)
        if not tally.audited:
            return
        terms = self.terms
        self.trial.observe(tally.differing)
        risk = FALSE_ALARM_RISK if terms.language_limit is None else FALSE_ALARM_RISK / 2
        for key, rate, own_risk in (
            (None, terms.max_disagreement, risk),
            (language, terms.language_limit, risk / terms.language_count),
        ):
            if rate is not None:
                self._alarms.setdefault(key, Alarm(rate, own_risk)).observe(tally.differing)

    def summary(self, uncounted: Iterable[tuple[str, Tally]] = ()) -> AuditSummary:
        """The figures, with some further tallies by language that the alarms have not seen."""
        terms, total = self.terms, Tally()
        tallies: dict[str, Tally] = defaultdict(Tally)
        for language, tally in (*self._tallies.items(), *uncounted):
            tallies[language].add(tally)
            total.add(tally)
        by_language = {
            code: AuditFigures.of(each, self._rings(code), self._timed.get(code, ()))
            for code, each in sorted(tallies.items())
        }
        timed = [each for own in self._timed.values() for each in own]
        return AuditSummary(
            terms.router,
            terms.source,
            terms.reference,
            terms.max_disagreement,
            AuditFigures.of(total, self._rings(None), timed),
            by_language,
            self.is_broken,
            shadowed=total.shadowed > 0,
            use=terms.use,
            changes=terms.changes,
            is_void=self.is_void,
        )

    def _rings(self, language: str | None) -> bool:
        return language in self._alarms and self._alarms[language].rings


def _lines(path: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(orjson.JSONDecodeError):  # Torn by a crash.
                yield orjson.loads(line)


def read_file(path: Path) -> tuple[Terms | None, list[Record]]:
    """The audits in a file of an earlier release, less its damaged lines. It may lack its terms."""
    terms, records = None, []
    for number, line in enumerate(_lines(path)):
        with suppress(TypeError, KeyError):
            if "terms" in line:
                terms = Terms(**line["terms"])
            elif terms:
                id = digest([path.name, number, line])
                records.append(Record(id, line.get("time", 0), line["language"], Tally.read(line)))
    return terms, records


def summarise_audits(root: Path, state: str | None = None) -> list[AuditSummary]:
    """A summary for each router that a project has audited, the most recently served last."""
    stored = []
    if state or (root / FILE).exists():
        from polyroute.serving.audit_log import read_all  # It loads SQLAlchemy.

        stored = read_all(state_url(state, root))
    # A proxy copies its router's file into the database.
    copied = {audits.terms.router for audits in stored}
    paths = sorted((root / FOLDER).glob("*.jsonl"), key=lambda path: path.stat().st_mtime)
    files = [read_file(path) for path in paths if path.stem not in copied]
    summaries = [each.summary() for each in (*(Audits(terms, own) for terms, own in files if terms), *stored)]
    return [summary for summary in summaries if summary.overall.requests]
