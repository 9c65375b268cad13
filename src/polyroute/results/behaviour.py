"""What a router or a rule does, in a sentence without code names, from the routes that it asked."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from polyroute.results.run import Run
from polyroute.results.wording import listed, whole_percent
from polyroute.routes import STUDENT, Route

# A sentence names this many routes, and counts the rest.
_MOST_NAMED = 3
# When each untrained rule asks a further route. A router does so "when in doubt".
_OCCASIONS = {"retry": "when that gives no plausible answer", "agreement": "when their answers differ"}


def plain_names(routes: Sequence[Route]) -> dict[str, str]:
    """What a sentence calls each route: just its model, where that tells it from the others."""
    counts = Counter(route.model for route in routes)
    names = {route.name: route.name for route in routes}
    for route in routes:
        if counts[route.model] == 1 and (len(counts) > 1 or route.strategy == "as_is"):
            names[route.name] = route.model
    return {STUDENT: "the local student"} | names


def asked_shares(asked: pd.Series) -> pd.Series:
    """The share of questions on which each route was asked, largest first. `asked` is that of `Results`."""
    counts: Counter[str] = Counter()
    for routes, count in asked.value_counts().items():
        counts.update(dict.fromkeys(str(routes).split(","), count))
    return pd.Series(dict(counts.most_common()), dtype=float) / len(asked)


def _few(phrases: Sequence[str], conjunction: str) -> str:
    if len(phrases) > _MOST_NAMED + 1:
        phrases = [*phrases[:_MOST_NAMED], f"{len(phrases) - _MOST_NAMED} others"]
    return listed(phrases, conjunction)


def describe_asking(asked: pd.Series, names: Mapping[str, str], rule: str = "") -> str:
    """A sentence such as "Ask gpt35 first, and s1_32b only when in doubt (23% of questions)."

    `asked` is that of `Results`, `names` are from `plain_names`, and `rule` names an untrained rule.
    """
    shares = asked_shares(asked).rename(lambda route: names.get(route, route))
    always, sometimes = shares[shares == 1].index.tolist(), shares[shares < 1].index.tolist()
    if len(shares) == 1:
        return f"Ask only {always[0]}."
    if not sometimes:
        everyone = f"both {listed(always)}" if len(always) == 2 else f"all of {_few(always, 'and')}"
        answer = "most of them give" if rule == "majority" else "looks most likely to be right"
        return f"Ask {everyone}, and take the answer that {answer}."

    calls, occasion = asked.str.count(",") + 1, _OCCASIONS.get(rule, "when in doubt")
    if calls.min() == len(always):
        further = f"{whole_percent((calls > len(always)).mean())} of questions"
        return f"Ask {_few(always, 'and')} first, and {_few(sometimes, 'or')} only {occasion} ({further})."
    with_shares = [f"{route} for {whole_percent(shares[route])}" for route in shares.index]
    with_shares[0] += " of questions"
    if calls.max() == 1:
        return f"Pick one route from the question alone: {_few(with_shares, 'and')}."
    if calls.min() > 1:
        return f"Ask several routes, and more of them {occasion}: {_few(with_shares, 'and')}."
    return f"Ask one route first, and another only {occasion}: in all, {_few(with_shares, 'and')}."


def describe_router(run: Run, dataset: str | None = None) -> str:
    """What a run's router did on the test questions of a dataset, by default its own."""
    asked = run.tested_on(dataset or run.dataset)["asked"]
    return describe_asking(asked, plain_names(run.routes), "retry" if run.fell_back else "")
