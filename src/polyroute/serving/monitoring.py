"""A log line and Prometheus metrics for each request. Neither holds any of its text."""

import logging
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from polyroute.languages import base_code
from polyroute.money import Usage
from polyroute.serving.audits import AuditFigures, AuditSummary
from polyroute.serving.exchange import Exchange

log = logging.getLogger(__name__)
# nginx's status for a client that left before its reply was complete.
CLIENT_LEFT = 499
_LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)
_AUDIT_GAUGES = {
    "requests": "Routed requests since auditing began.",
    "compared": "Those whose answer was compared with the reference's.",
    "disagreement": "The share of those that differed. Agreement is not accuracy.",
    "disagreement_low": "The low end of its 95% interval.",
    "disagreement_high": "The high end of its 95% interval.",
    "saving": "The share of the reference's cost that the router's own calls save.",
    "net_saving": "The share that is saved, net of audits.",
    "cost_dollars": "What the audits cost.",
    "promise_broken": "1 once the promise is clearly broken.",
    "router_median_seconds": "The median time of the router's own calls.",
    "router_p95_seconds": "Its 95th percentile.",
    "reference_median_seconds": "The median time of the reference on the same requests.",
    "reference_p95_seconds": "Its 95th percentile.",
}


def _audit_values(figures: AuditFigures) -> list[float | None]:
    """In the order of `_AUDIT_GAUGES`."""
    disagreement = [figures.disagreement, *(figures.interval or (None, None))]
    money = [figures.saving, figures.net_saving, figures.audit_cost]
    seconds = [*(figures.router_seconds or (None, None)), *(figures.reference_seconds or (None, None))]
    return [figures.requests, figures.audited, *disagreement, *money, figures.is_broken, *seconds]


class Monitor:
    """The proxy's metrics. Only the given `languages` are labels, so that no client can add a series."""

    def __init__(self, languages: Iterable[str]) -> None:
        self._languages = {*languages, "en"}
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"polyroute_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"polyroute_{name}", meaning, labels, registry=registry)

        served = "route", "mode", "use", "language"
        self._requests = counter("requests", "Requests.", *served, "reason", "status")
        self._errors = counter("errors", "Requests that ended in an error.", "mode", "status")
        self._calls = counter("calls", "Billed calls to a model, less those of audits.", *served)
        self._tokens = counter("tokens", "Tokens that models reported.", *served, "kind")
        self._cost = counter("cost_dollars", "Cost, reported or estimated, less that of audits.", *served)
        self._unpriced = counter("unpriced_requests", "Requests whose cost is unknown.", *served)
        self._model_calls = counter("model_calls", "Billed calls, live or for audits.", "model", "purpose")
        self._model_cost = counter("model_cost_dollars", "Their cost, where it is known.", "model", "purpose")
        self._latency = Histogram(
            "polyroute_request_seconds",
            "Time to the reply's end.",
            ["route", "mode"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._audits = [
            gauge(f"audit_{name}", text, "use", "language") for name, text in _AUDIT_GAUGES.items()
        ]
        self.skipped_audits = counter(
            "audits_skipped", "Audits lost to load, failures or the spending limit."
        )
        self.in_progress = gauge("requests_in_progress", "Served or waiting.")
        self.skipped_models = gauge("model_skipped", "1 while a model's circuit breaker is open.", "model")
        self.restarts = gauge("worker_restarts", "Scoring workers that died and were replaced.")

    @property
    def language_count(self) -> int:
        """How many labels a routed request's language can have."""
        return len(self._languages) + 1

    def language_label(self, language: str | None) -> str:
        if language is None:
            return "unknown"
        return next((code for code in (language, base_code(language)) if code in self._languages), "other")

    def metrics(self, summaries: Iterable[AuditSummary]) -> bytes:
        """An audit's figure is left out while it is unknown."""
        for gauge in self._audits:
            gauge.clear()
        for audits in summaries:
            shown = {"all": audits.overall, **audits.by_language} if audits.by_language else {}
            for language, figures in shown.items():
                for gauge, value in zip(self._audits, _audit_values(figures), strict=True):
                    if value is not None:
                        gauge.labels(audits.use, language).set(value)
        return generate_latest(self._registry)

    def count_calls(self, model: str, is_audit: bool, usage: Usage) -> None:
        purpose = "audit" if is_audit else "live"
        self._model_calls.labels(model, purpose).inc(usage.calls)
        if usage.cost is not None:
            self._model_cost.labels(model, purpose).inc(usage.cost)

    def observe(self, exchange: Exchange) -> None:
        status = exchange.status if exchange.has_ended and exchange.status else CLIENT_LEFT
        route, mode, usage, seconds = (
            exchange.route or "none",
            exchange.mode,
            exchange.account.usage,
            exchange.seconds,
        )
        served = route, mode, exchange.use or "", self.language_label(exchange.language)
        self._requests.labels(*served, exchange.reason or "", status).inc()
        if status >= 400:
            self._errors.labels(mode, status).inc()
        self._calls.labels(*served).inc(usage.calls)
        for kind, tokens in (("prompt", usage.prompt_tokens), ("completion", usage.completion_tokens)):
            if tokens is not None:
                self._tokens.labels(*served, kind).inc(tokens)
        if usage.cost is None:
            self._unpriced.labels(*served).inc()
        else:
            self._cost.labels(*served).inc(usage.cost)
        self._latency.labels(route, mode).observe(seconds)
        fields = {
            "status": status,
            "route": exchange.route,
            "reason": exchange.reason,
            "language": exchange.language,
            "calls": usage.calls,
            "tokens": "unknown" if usage.tokens is None else usage.tokens,
            "cost": "unknown" if usage.cost is None else f"{usage.cost:.6f}",
            "seconds": f"{seconds:.3f}",
            "mode": mode,
            "id": exchange.id,
            "use": exchange.use,
        }
        log.info("%s", " ".join(f"{name}={value}" for name, value in fields.items() if value is not None))
