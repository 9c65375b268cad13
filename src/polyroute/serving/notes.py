"""What the proxy says when it starts: its promise, and warnings about its setup."""

from collections.abc import Iterator

from polyroute.backends.endpoint import Endpoint
from polyroute.chat.calls import Call
from polyroute.generation.as_is import AsIs
from polyroute.money import dollars
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.saved import RouterFile
from polyroute.serving.judge import has_free_text
from polyroute.serving.proxy import reference_route
from polyroute.serving.routers import foreign_routes
from polyroute.serving.settings import Settings

_NOT_ACCURACY = "Agreement is not accuracy: where {} is wrong, a router that agrees is wrong too."
_SHADOW = "Shadow: clients get the replies of {}, and the router's choices are only counted."


def promise_notes(saved: RouterFile, settings: Settings) -> Iterator[str]:
    """What the router promises, and what it is expected to cost."""
    reference, promise = reference_route(saved), saved.promise
    if saved.uses:
        for name, own in saved.uses.items():
            first = next(promise_notes(own, settings), "Routed.")
            yield f"{name}: {first if own.is_routing else f'stays with {reference}.'}"
        yield _NOT_ACCURACY.format(reference)
        yield from [_SHADOW.format(reference)] if settings.shadow else []
        return
    is_foreign = any(route in saved.routes_in_use for route in foreign_routes(saved))
    translations = ", translations included" if is_foreign and settings.translate_reply is not False else ""
    if promise:
        yield (
            f"Promise: its answer differs from that of {reference} on at most {promise.bound:.1%} of "
            f"requests like its training ones (limit {100 * promise.max_disagreement:g}%, "
            f"confidence {promise.confidence:.0%}), "
            f"at about {promise.cost_share:.0%} of the cost{translations}{_with_audits(saved, settings)}."
        )
        yield _NOT_ACCURACY.format(reference)
    elif isinstance(saved.rule, EconomyRule):
        yield f"Expected cost: {saved.rule.plan.cost:.0%} of the best route's{translations}."
    if len(saved.routes_in_use) < min(2, len(saved.routes)):
        yield f"This router always asks {reference}, and so saves nothing."
    if settings.shadow:
        yield _SHADOW.format(reference)


def _with_audits(saved: RouterFile, settings: Settings) -> str:
    """The promised cost with that of the audits, each of which asks the routes that the router did not."""
    share, promise = settings.audit.share_for(saved), saved.promise
    if not (promise and share):
        return ""
    audits = f"audits of {100 * share:g}% of requests"
    if settings.audit.judge:
        audits += ", besides the calls of their judge"
    prices = [saved.prices.get(route) for route in saved.routes_in_use]
    if None in prices or not (reference_price := saved.prices.get(promise.reference)):
        return f", plus {audits}"
    unasked = max(0.0, sum(filter(None, prices)) / reference_price - promise.cost_share)
    return f", or {promise.cost_share + share * unasked:.0%} with {audits}"


def setup_warnings(saved: RouterFile, endpoints: dict[str, Endpoint], settings: Settings) -> list[str]:
    warnings = []
    for part in saved.parts:
        if part.is_routing or not saved.uses:
            warnings += [*_router_warnings(part, endpoints), *_settings_warnings(part, endpoints, settings)]
    return list(dict.fromkeys(warnings))


def _router_warnings(saved: RouterFile, endpoints: dict[str, Endpoint]) -> Iterator[str]:
    """Where the served models or requests may differ from those that the router learned from."""
    for model in saved.models:
        route = [name for name in saved.routes_in_use if saved.route(name).model == model][-1]
        learned, served = saved.settings(route), endpoints[model].settings()
        if learned is None and not isinstance(saved.strategy(route), AsIs):
            yield (
                f"This router learned from imported responses of {model}, whose prompts may differ from "
                "those it sends."
            )
        elif learned not in (None, served):
            yield f"This router learned from {learned}, and now serves {served}."
    if saved.fallback:
        yield f"This router found no gain from routing, and uses: {saved.fallback}."
    if saved.scope is None:
        yield (
            "No training questions are known, so the proxy routes what looks like a word problem or an exam "
            f"question with options, where that is among its tasks ({', '.join(saved.trained_on['tasks'])}). "
            "Training a router, which takes no new call, teaches it your questions' kind."
        )
    elif "label" in saved.trained_on["tasks"] and not saved.scope.has_prompt("label"):
        yield (
            "The training questions shared no system prompt, so short ones pass for everyday messages and "
            'are not routed. Import them with their messages, or send "polyroute": {"task": "label"}.'
        )


def _settings_warnings(
    saved: RouterFile, endpoints: dict[str, Endpoint], settings: Settings
) -> Iterator[str]:
    """The settings that will not do what their names suggest, with this router."""
    is_auditing = settings.audit.share_for(saved) or settings.shadow
    if is_auditing and has_free_text(saved) and not (settings.audit.function or settings.audit.judge):
        where = f" of {saved.use}" if saved.use else ""
        effect = "is not routed" if saved.promise and not settings.shadow else "has no live disagreement"
        yield (
            f"Free text{where} {effect} until audit.judge=MODEL or audit.function=MODULE.NAME compares the "
            "replies."
        )
    for endpoint in endpoints.values() if settings.spending.limit else ():
        if (worst := endpoint.worst_case(Call.of("")).cost or 0) >= (settings.spending.limit or 0):
            yield (
                f"One call of {endpoint.name} may cost {dollars(worst)}, more than spending.limit, so a "
                "request without a lower token limit of its own is refused. Lower the model's max_tokens."
            )
