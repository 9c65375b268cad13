"""The screenful that `train` and `evaluate` print: what was found, one small table, and who loses."""

from collections.abc import Iterator, Mapping

from polyroute.results.behaviour import describe_asking, describe_router, plain_names
from polyroute.results.comparison import Outcome, describe_cost, describe_score
from polyroute.results.methods import cheaper_choices
from polyroute.results.run import Run
from polyroute.results.scorecard import Scorecard
from polyroute.results.summary import (
    bill_lines,
    can_mix,
    caveat_lines,
    is_part_of_bill,
    latency_lines,
    saving_lines,
    worst_language_line,
)
from polyroute.results.wording import aligned, counted, dollars, percent, tidy

# With more routes than this, the table has only the best one and the best that costs less.
_MOST_ROUTES_SHOWN = 4
_NO_RIVAL = "No untrained rule saves anything."


def subject(run: Run, dataset: str) -> str:
    """Whose responses to what a result is of: `gpt35 on mgsm`."""
    return f"{run.model if len(run.models) <= 2 else counted(len(run.models), 'model')} on {dataset}"


def _rival_rules(card: Scorecard) -> list[Outcome]:
    """The untrained rules. Without gold, one that costs no less than the reference is no rival."""
    rules, full_cost = [each.baseline for each in card.against_rules], card.against_best.baseline.cost
    if not (card.reference and full_cost):
        return rules
    return [rule for rule in rules if rule.cost is None or tidy(rule.cost) < tidy(full_cost)]


def _outcomes(card: Scorecard, names: Mapping[str, str]) -> dict[str, Outcome]:
    """The table's rows by their titles: single routes, untrained rules, and the router."""
    routes, router = card.entry["routes"], card.against_best.own
    mix, cheaper = cheaper_choices(routes, card.scores, card.best_route, router.cost)
    shown = list(routes)
    if len(shown) > _MOST_ROUTES_SHOWN:
        shown = [cheaper["route"], card.best_route] if cheaper else [card.best_route]
    rows = {}
    for route in shown:
        usage = routes[route]
        rows[f"always {names.get(route, route)}"] = Outcome(
            route, card.scores[route], usage["calls"], cost=usage["cost"]
        )
    rows |= {f"{rule.method} (untrained)": rule for rule in _rival_rules(card)}
    if mix is not None and can_mix(card.entry) and (card.against_best.cost_share or 0) < 1:
        rows["a random mix of routes"] = Outcome("mix", mix, cost=router.cost)
    return rows | {"the router": router}


def _table(card: Scorecard, names: Mapping[str, str]) -> Iterator[str]:
    outcomes = _outcomes(card, names)
    rows = [["", "agreement" if card.reference else "accuracy", "calls", "per 1,000 questions"]]
    for title, outcome in outcomes.items():
        calls = "" if outcome.calls is None else f"{outcome.calls:.2f}"
        cost = "unknown" if outcome.cost is None else dollars(1000 * outcome.cost)
        rows.append([title, percent(outcome.score), calls, cost])
    is_priced = any(outcome.cost is not None for outcome in outcomes.values())
    return aligned(rows if is_priced else [row[:-1] for row in rows])


def _dataset_lines(run: Run, dataset: str) -> Iterator[str]:
    card, names = Scorecard.of(run, dataset), plain_names(run.routes)
    entry, best = card.entry, names.get(card.best_route, card.best_route)
    yield f"What the router does: {describe_router(run, dataset)}"
    yield describe_score(card.against_best, "The router", best)
    yield describe_cost(card.against_best, best)
    yield from ("", *_table(card, names), "")
    # Without gold, the rule that agrees most is the one that always asks the reference.
    if (over_rule := card.against_best_rule) and not card.reference:
        yield describe_score(over_rule, "The router", f"the best untrained rule, {over_rule.baseline.method}")
    if card.reference and not _rival_rules(card):
        yield _NO_RIVAL
    if len(entry["languages"]) > 1:
        yield worst_language_line(*card.worst_language, best)
    yield from latency_lines(card)
    yield from caveat_lines(card)
    if is_part_of_bill(entry):
        yield from saving_lines(entry)


def _use_lines(run: Run, dataset: str) -> Iterator[str]:
    """A log's bill by use, and then what the router does in each use, or why it does nothing."""
    card, names, tested = Scorecard.of(run, dataset), plain_names(run.routes), run.tested_on(dataset)
    yield from bill_lines(dataset, card.entry, with_times=False)
    rules, full_cost = _rival_rules(card), card.against_best.baseline.cost
    if not rules:
        yield _NO_RIVAL
    for rule in rules:
        if rule.cost is not None and full_cost:
            share = f"{rule.cost / full_cost:.0%} of the cost"
            yield f"The untrained rule {rule.method} differs on {percent(1 - rule.score)}, at {share}."
    if confidence := card.entry["disagreement"].get("confidence"):
        yield f"A promise holds with {100 * confidence:g}% confidence, for new requests like these."
    yield ""
    for name, use in card.entry["uses"].items():
        if use["routed_share"]:
            action = describe_asking(tested.loc[tested["use"] == name, "asked"], names)
        else:
            action = f"It stays with {names.get(card.best_route, card.best_route)}."
        yield f"{name}: {action} {use['advice'] or ''}".rstrip()


def screen_lines(run: Run) -> Iterator[str]:
    """A run's result on its own dataset, and in a line or two on each further one."""
    entry = run.metrics[run.dataset]
    languages = f" in {len(entry['languages'])} languages" if len(entry["languages"]) > 1 else ""
    kind = "question" if run.saw_its_test else "held-out question"
    yield f"{subject(run, run.dataset)}, tested on {counted(entry['n'], kind)}{languages}."
    yield from (_use_lines if len(entry.get("uses", ())) > 1 else _dataset_lines)(run, run.dataset)
    for dataset in run.metrics:
        if dataset != run.dataset:
            yield from _further_lines(Scorecard.of(run, dataset), dataset)


def _further_lines(card: Scorecard, dataset: str) -> Iterator[str]:
    comparison, over_rule = card.against_best, card.against_best_rule
    yield f"{describe_score(comparison, f'On {dataset}, the router')} {describe_cost(comparison)}"
    notes = list(caveat_lines(card))
    if over_rule:
        rule, own = over_rule.baseline, percent(comparison.own.score)
        notes.insert(0, f"It has {own}, and the untrained rule {rule.method} {percent(rule.score)}.")
    if len(card.entry["languages"]) > 1:
        notes.append(worst_language_line(*card.worst_language))
    if notes:
        yield f"  {' '.join(notes)}"
