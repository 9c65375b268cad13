"""What to use for each model and dataset, in words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from polyroute.languages import display_order, language_name
from polyroute.report.content import HowToServe, NamedChoice, Note, Topic, Verdict, unserved
from polyroute.report.contest import Contest, contests_of
from polyroute.report.methods import Method
from polyroute.report.sections.promises import reference_verdict
from polyroute.report.sections.strategies import lapse_warnings
from polyroute.report.statistics import MIN_QUESTIONS, Lead
from polyroute.report.study import ResultSet, Study
from polyroute.report.wording import brief, counted, interval, percent, points, route_list, usage

# With fewer question ids than this, intervals from resampling them come out too narrow.
_RELIABLE_QUESTIONS = 30
_SAVINGS = {
    "cost": "spend {:.0%} less",
    "tokens": "use {:.0%} fewer tokens",
    "calls": "make {:.0%} fewer calls",
}


def _language_names(codes: Iterable[str]) -> str:
    return ", ".join(map(language_name, sorted(codes, key=display_order)))


def _against(lead: Lead, rival: str) -> str:
    if not lead.differing:
        return f"level with {rival}"
    compared = f"{interval(vars(lead))} against {rival}"
    if lead.is_too_few:
        return f"{compared}, but they differ on {counted(lead.differing, 'question')}: too few to tell"
    return compared if lead.is_clear else f"{compared}, which is within noise"


def _scores(method: Method) -> str:
    calls, tokens, cost = (None if math.isnan(value) else value for value in method.usage.values())
    seeds = len(method.group.runs) if method.group else 1
    mean = f", as a mean of {seeds} seeds," if seeds > 1 else ""
    price = "an unknown cost" if calls is None else usage(calls, tokens, cost)
    return f"scores {percent(method.accuracy)}{mean} at {price}"


def _name(contest: Contest, method: Method) -> str:
    if (run := contest.run_of(method)) is None:
        return method.name
    if method.kind == "untrained":
        return f"the untrained rule {method.name}"
    result_set, (model, dataset) = contest.stored.result_set, run.source
    owner = "" if result_set.includes(run) and model == run.model else f" of {brief(model)}"
    source = "" if dataset == result_set.dataset else f", trained on {dataset}"
    return f"the router {method.name}{owner}{source}"


def _saving(contest: Contest, method: Method, rival: Method) -> str:
    """As in "to spend 40% less"."""
    assert contest.measure
    return _SAVINGS[contest.measure].format(1 - contest.spend(method) / contest.spend(rival))


def _losses(contest: Contest, method: Method) -> dict[str, Lead]:
    """By language, worst first, its lead over its rival. Empty if there is only one language."""
    leads = contest.language_leads(method)
    return dict(sorted(leads.items(), key=lambda item: item[1].mean)) if len(leads) > 1 else {}


def _with_its_loss(contest: Contest, method: Method) -> str:
    """Its name, and if it clearly loses in any language, its worst one and the next with a clear loss."""
    name, losses = _name(contest, method), _losses(contest, method)
    clear = [code for code, lead in losses.items() if lead.high < 0]
    if not clear or method is contest.stored.best:
        return name
    worst, *others = dict.fromkeys([next(iter(losses)), *clear])
    lost = {code: points(-lead.mean)[1:] for code, lead in losses.items()}
    also = f" and {lost[others[0]]} in {language_name(others[0])}" if others else ""
    return f"{name}, which loses {lost[worst]} points in {language_name(worst)}{also}"


def _advice(contest: Contest) -> str:
    first, cheapest, best = contest.recommended, contest.cheapest, contest.stored.best
    advice = f"Use {_with_its_loss(contest, first)}."
    if contest.saves(cheapest, first):
        return f"{advice} To {_saving(contest, cheapest, first)}, use {_with_its_loss(contest, cheapest)}."
    if thrifty := contest.thrifty:
        saving = _saving(contest, thrifty, best)
        return f"{advice} To {saving} than with {best.name}, use {_with_its_loss(contest, thrifty)}."
    return advice


def _result(contest: Contest, method: Method) -> str:
    """Its score and cost, and what it gains and saves against its rival."""
    result, rival = f"It {_scores(method)}.", contest.rival_of(method)
    if method.kind == "untrained":
        result = f"It asks {route_list([route.name for route in method.routes])}. {result}"
    if rival is None:
        return result
    result += f" It is {_against(contest.lead(method, rival), rival.name)}."
    if contest.saves(method, rival):
        result += f" You {_saving(contest, method, rival)}."
    return result


def _worst(contest: Contest, method: Method) -> str:
    """Its worst language, and any others in which it clearly loses."""
    if not (losses := _losses(contest, method)) or not (rival := contest.rival_of(method)):
        return ""
    (code, lead), *others = losses.items()
    if math.isnan(lead.low):
        return f"Worst language: {language_name(code)}, {points(lead.mean)} points: too few to tell."
    text = f"Worst language: {language_name(code)}, {_against(lead, rival.name)}."
    also = [f"{language_name(code)} ({points(lead.mean)})" for code, lead in others if lead.high < 0]
    return f"{text} It clearly loses in {', '.join(also)}." if also else text


def _role(contest: Contest, method: Method) -> str:
    top, is_cheapest = contest.most_accurate, contest.measure and method is contest.cheapest
    if len(contest.gains) == 1:
        return "The only servable choice"
    if method is top:
        return "Most accurate, and the cheapest within noise of it" if is_cheapest else "Most accurate"
    if is_cheapest:
        return "Cheapest within noise of the most accurate"
    if method is contest.stored.best:
        return "The best fixed route"
    if method is contest.thrifty:
        return "Cheapest within noise of the best fixed route"
    if contest.gains[method].is_clear:
        return "Clearly ahead of the best fixed route"
    return "Within noise of the best fixed route, and cheaper"


def _choices(study: Study, contest: Contest, how_to_serve: HowToServe) -> Iterator[NamedChoice]:
    dataset = contest.stored.result_set.dataset
    for method in contest.named:
        run = contest.run_of(method)
        serving = how_to_serve(method.routes, run, method.setting)
        if unknown := [r.strategy for r in method.routes if not study.terms_of(r, dataset).strategy]:
            first = (
                f"The responses of {unknown[0]} were imported without their prompt, so first add "
                f"`strategy/{unknown[0]}.yaml` to your config folder{' and train again' if run else ''}."
            )
            serving = serving._replace(text=f"{first} {serving.text}")
        role, name, result, worst = (say(contest, method) for say in (_role, _name, _result, _worst))
        loses = any(lead.high < 0 for lead in _losses(contest, method).values())
        yield NamedChoice(role, name, result, serving, worst, loses)


def _on_rivals(study: Study, contest: Contest) -> Iterator[str]:
    best, top, routers = contest.stored.best, contest.most_accurate, contest.ranked("router")
    if best not in contest.named:
        yield f"The best fixed route, {best.name}, {_scores(best)}."
    for method in contest.named:
        rivals = {top.name: top} if top not in (method, best) and method is not best else {}
        if method.kind in ("router", "point") and (rule := contest.routers[method].best_rule):
            rivals = {name: rival for name, rival in rivals.items() if name != rule.name}
            rivals[f"the untrained rule {rule.name}"] = rule
        if leads := [_against(contest.lead(method, rival), name) for name, rival in rivals.items()]:
            yield f"{method.name} is {'; '.join(leads)}."
    own = [router for router in routers if contest.stored.result_set.includes(contest.routers[router].run)]
    for router in [router for router in own if router not in contest.named][:2]:
        lead_in = "The best router is" if router is own[0] else "Another router is"
        yield f"{lead_in} {router.name}. {_result(contest, router)} {_worst(contest, router)}".strip()
    if any(method.kind == "point" for method in contest.named):
        yield (
            "A max_cost is the share of the best fixed route's cost that a router may spend. The points of "
            "its curve are picked on training questions, so another may look a little better on these by "
            "luck."
        )
    if top in contest.routers and len(contest.routers) > 1:
        yield f"Picking the best of {len(contest.gains)} choices on the test questions flatters it a little."
    if not any(map(contest.stored.result_set.includes, study.runs)):
        yield "No router has been trained on it yet."


def _caveats(contest: Contest) -> Iterator[str]:
    stored = contest.stored
    if contest.measure is None:
        yield "To weigh money, give each model's dollars per call: `+prices.MODEL=0.002`."
    for method in stored.fixed:
        if not method.servable:
            yield f"The route {method.name} scores {percent(method.accuracy)}, but is not servable."
    for method in stored.left_out:
        yield f"The route {method.name} is left out: it answered too few of these questions."
    for tested in contest.tested:
        if not tested.router.servable:
            yield f"The router {tested.router.name} has a route that is not servable."
        if tested.run.fell_back and stored.result_set.includes(tested.run):
            yield f"{tested.run.method} found no gain from learning, and fell back to an untrained rule."
            if tested.run.is_overstated:
                yield "Its test scores are of learned rules that were not saved, so it is no choice here."
    for router in contest.routers:
        if router.kind == "router" and router not in contest.gains:
            yield f"The router {router.name} was tested on too few of these questions."


def _doubts(study: Study, contest: Contest) -> Iterator[Note]:
    """What may make the advice itself wrong."""
    best, dataset = contest.stored.best, contest.stored.result_set.dataset
    if best.questions < _RELIABLE_QUESTIONS:
        yield Note(f"{best.questions} questions are too few to trust these intervals.")
    advised = list(filter(None, (contest.recommended, contest.cheapest, contest.thrifty)))
    compared = [*advised, *filter(None, map(contest.rival_of, advised))]
    routes = {route.place: route for method in compared for route in method.routes}
    lapses = lapse_warnings(study)
    if poor := [
        route for route in routes.values() if (route.model, dataset, route.stored_strategy) in lapses
    ]:
        first, *others = poor
        also = (
            f", and those of {route_list([route.name for route in others])} skip a part too" if others else ""
        )
        is_imported = study.terms_of(first, dataset).settings is None
        effect = "If their prompt asked for it, this compares" if is_imported else "So this compares"
        what = lapses[first.model, dataset, first.stored_strategy]
        yield Note(f"Many {first.name} replies {what}{also}. {effect} prompts more than strategies.")
    for tested in contest.tested:
        rule, top = tested.best_rule, contest.most_accurate
        curve = [point["accuracy"] for point in tested.run.metrics[dataset].get("curve", ())]
        highest = max([*curve, rule.accuracy if rule else 0])
        if "rules" not in tested.run.about and highest > top.accuracy + 1e-9:
            text = (
                f"An untrained rule or a curve point of {tested.router.name} scores {percent(highest)}, but "
                "its run is too old to weigh or serve them all. Train it again, with no new call:"
            )
            yield Note(text, command=tested.run.retrain)


def _verdict(study: Study, contest: Contest, how_to_serve: HowToServe) -> Verdict:
    stored, best = contest.stored, contest.stored.best
    place = stored.result_set.model, stored.result_set.dataset
    languages = _language_names(best.by_language.index) if contest.is_partial else ""
    scores = ", ".join(f"{method.name} {percent(method.accuracy)}" for method in stored.fixed)
    if not best.servable:
        return Verdict(*place, "None of its routes is servable.", [f"Scores: {scores}."], languages=languages)
    if best.questions < MIN_QUESTIONS:
        reason = f"A verdict needs at least {MIN_QUESTIONS}. So far: {scores}."
        return Verdict(
            *place, f"Too few questions to choose by: {best.questions}.", [reason], languages=languages
        )
    reasons = [*_on_rivals(study, contest), *_caveats(contest)]
    if not contest.is_partial and (
        left_out := study.languages(stored.result_set) - {*best.by_language.index}
    ):
        reasons.append(f"Too few responses to compare the routes in: {_language_names(left_out)}.")
    choices, doubts = list(_choices(study, contest, how_to_serve)), list(_doubts(study, contest))
    return Verdict(*place, _advice(contest), reasons, choices, doubts, languages, contest.featured)


def _runs_left_out(study: Study, result_set: ResultSet) -> Iterator[Note]:
    for run in filter(result_set.includes, study.runs):
        left_out = f"{study.label(run)}, seed {run.about['seed']}, is left out of the verdict."
        if run.outdated:
            yield Note(f"{left_out} {run.outdated} Train it again, with no new call:", command=run.retrain)
        elif run.apart and not run.reference:
            yield Note(f"{left_out} {run.apart}")


def _without_scores(study: Study, result_set: ResultSet) -> Verdict:
    place = Topic(result_set.model, result_set.dataset)
    if not study.routes(result_set):
        return Verdict(*place, "None of its responses is in this report.", [])
    reason = (
        "Agreement, length and cost are shown below. Accuracy needs an `answer` or a `score`. Without them, "
        "a router can learn to agree with your best route: `polyroute train dataset=DATASET "
        "reference=MODEL/STRATEGY policy=economy policy.max_disagreement=0.1`."
    )
    return Verdict(*place, "There is no gold to choose by.", [reason])


def verdicts(study: Study, how_to_serve: HowToServe = unserved) -> list[Verdict]:
    """Those that weigh a router come first, and of those the ones that weigh the most models."""
    found = []
    for result_set, contests in contests_of(study).items():
        own = [*reference_verdict(study, result_set, how_to_serve)]
        own += [_verdict(study, contest, how_to_serve) for contest in contests]
        first, *others = own or [_without_scores(study, result_set)]
        warnings = [*_runs_left_out(study, result_set), *first.warnings]
        own = [replace(first, warnings=warnings, is_minor=study.is_minor(result_set)), *others]
        has_router = any(map(result_set.includes, study.runs))
        found.append(((not has_router, -len(result_set.models)), own))
    return [verdict for _, own in sorted(found, key=lambda pair: pair[0]) for verdict in own]
