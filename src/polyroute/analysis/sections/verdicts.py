"""What to use for each model and dataset, in words."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from polyroute.analysis.comparisons import comparisons_of
from polyroute.analysis.content import Note, Topic
from polyroute.analysis.contest import Contest, contests
from polyroute.analysis.methods import MIN_QUESTIONS, Method
from polyroute.analysis.runs import TrainedRun
from polyroute.analysis.study import ResultSet, Study
from polyroute.analysis.wording import interval, percent, points, usage
from polyroute.languages import display_order, language_name
from polyroute.routes import Route
from polyroute.training.metrics import Interval

# With fewer question ids than this, intervals from resampling them come out too narrow.
_RELIABLE_QUESTIONS = 30
# A smaller saving is not worth a place in the headline.
_NOTABLE_SAVING = 0.05
_SAVINGS = {
    "cost": "spend {:.0%} less",
    "tokens": "use {:.0%} fewer tokens",
    "calls": "make {:.0%} fewer calls",
}
# From a choice's routes, and its run if it is a router, to how it is served.
HowToServe = Callable[[Sequence[Route], TrainedRun | None], Note]


@dataclass(frozen=True)
class NamedChoice:
    """A route or a router that a verdict names."""

    role: str
    name: str
    result: str
    serving: Note


@dataclass(frozen=True)
class Verdict:
    """`languages` is set where it speaks of only some. `featured` is the run of its leading router."""

    model: str
    dataset: str
    advice: str
    reasons: list[str]
    choices: list[NamedChoice] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
    languages: str = ""
    featured: TrainedRun | None = None


def _language_names(codes: Iterable[str]) -> str:
    return ", ".join(map(language_name, sorted(codes, key=display_order)))


def _against(lead: Interval, rival: str) -> str:
    if {points(bound) for bound in lead} == {points(0)}:
        return f"level with {rival}"
    noise = ", which is within noise" if lead.low <= 0 <= lead.high else ""
    return f"{interval(lead._asdict())} against {rival}{noise}"


def _scores(method: Method) -> str:
    calls, tokens, cost = (None if math.isnan(value) else value for value in method.usage.values())
    seeds = len(method.group.runs) if method.group else 1
    mean = f", as a mean of {seeds} seeds," if seeds > 1 else ""
    price = "an unknown cost" if calls is None else usage(calls, tokens, cost)
    return f"scores {percent(method.accuracy)}{mean} at {price}"


def _name(contest: Contest, method: Method) -> str:
    if (run := contest.run_of(method)) is None:
        return method.name
    result_set = contest.stored.result_set
    owner = "" if result_set.includes(run) else f" of {run.model}"
    source = "" if run.dataset == result_set.dataset else f", trained on {run.dataset}"
    return f"the router {method.name}{owner}{source}"


def _advice(contest: Contest) -> str:
    first, cheapest = contest.recommended, contest.cheapest
    advice = f"Use {_name(contest, first)}."
    saved = contest.spend(first) - contest.spend(cheapest)
    if contest.measure and saved > _NOTABLE_SAVING * contest.spend(first):
        saving = _SAVINGS[contest.measure].format(saved / contest.spend(first))
        return f"{advice} To {saving}, use {_name(contest, cheapest)}."
    return advice


def _result(contest: Contest, method: Method) -> str:
    """Its score and cost, and its lead over the best other fixed route, the top choice and the best rule."""
    best, top = contest.stored.best, contest.most_accurate
    if method is best:
        leads = {rival.name: method.lead_over(rival) for rival in contest.ranked("fixed")[1:2]}
    else:
        leads = {best.name: contest.gains[method]}
    if top not in (method, best):
        leads[top.name] = method.lead_over(top)
    if method in contest.routers and (rule := contest.routers[method].best_rule):
        leads[f"the untrained rule {rule.name}"] = method.lead_over(rule)
    known = [_against(lead, rival) for rival, lead in leads.items() if not math.isnan(lead.low)]
    return f"It {_scores(method)}." + (f" It is {'; '.join(known)}." if known else "")


def _choices(study: Study, contest: Contest, how_to_serve: HowToServe) -> Iterator[NamedChoice]:
    top, cheapest, dataset = contest.most_accurate, contest.cheapest, contest.stored.result_set.dataset
    if len(contest.gains) == 1:
        roles = {top: "The only servable choice"}
    elif contest.measure and cheapest is top:
        roles = {top: "Most accurate, and the cheapest within noise of it"}
    else:
        roles = {top: "Most accurate"}
        roles.setdefault(cheapest, "Cheapest within noise of it")
        roles.setdefault(contest.recommended, "The best fixed route")
    for method, role in roles.items():
        run = contest.run_of(method)
        serving = how_to_serve(method.routes, run)
        if unknown := [r.strategy for r in method.routes if not study.terms_of(r, dataset).strategy]:
            first = (
                f"The responses of {unknown[0]} were imported without their prompt, so first add "
                f"`strategy/{unknown[0]}.yaml` to your config folder{' and train again' if run else ''}."
            )
            serving = serving._replace(text=f"{first} {serving.text}")
        yield NamedChoice(role, _name(contest, method), _result(contest, method), serving)


def _on_rivals(study: Study, contest: Contest) -> Iterator[str]:
    best, routers = contest.stored.best, contest.ranked("router")
    named = contest.most_accurate, contest.cheapest, contest.recommended
    if best not in named:
        yield f"The best fixed route, {best.name}, {_scores(best)}."
    if routers and routers[0] not in named:
        yield f"The best router is {routers[0].name}. {_result(contest, routers[0])}"
    model_count = len(contest.stored.result_set.models)
    thrifty = (1 - _NOTABLE_SAVING) * contest.spend(contest.cheapest)
    own = [router for router in routers[1:] if len({route.model for route in router.routes}) == model_count]
    for router in [router for router in own if contest.spend(router) < thrifty][:1]:
        yield f"The router {router.name} costs less, and is clearly behind. {_result(contest, router)}"
    if contest.most_accurate in routers and len(routers) > 1:
        yield f"Picking the best of {len(routers)} routers on the test questions flatters it a little."
    if not any(map(contest.stored.result_set.includes, study.runs)):
        yield "No router has been trained on it yet."


def _caveats(contest: Contest) -> Iterator[str]:
    stored = contest.stored
    if stored.best.questions < _RELIABLE_QUESTIONS:
        yield f"{stored.best.questions} questions are too few to trust these intervals."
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
    for router in contest.routers:
        if router not in contest.gains:
            yield f"The router {router.name} was tested on too few of these questions."


def _verdict(study: Study, contest: Contest, how_to_serve: HowToServe) -> Verdict:
    stored, best = contest.stored, contest.stored.best
    place = stored.result_set.model, stored.result_set.dataset
    compared = _language_names(best.by_language.index)
    languages = compared if contest.is_partial else ""
    scores = ", ".join(f"{method.name} {percent(method.accuracy)}" for method in stored.fixed)
    if not best.servable:
        return Verdict(*place, "None of its routes is servable.", [f"Scores: {scores}."], languages=languages)
    if best.questions < MIN_QUESTIONS:
        reason = f"A verdict needs at least {MIN_QUESTIONS}. So far: {scores}."
        return Verdict(
            *place, f"Too few questions to choose by: {best.questions}.", [reason], languages=languages
        )
    reasons = [*_on_rivals(study, contest), *_caveats(contest)]
    if not contest.is_partial and len(best.by_language) < len(study.languages(stored.result_set)):
        reasons.append(f"The routes can be compared only in {compared}.")
    choices = list(_choices(study, contest, how_to_serve))
    return Verdict(*place, _advice(contest), reasons, choices, languages=languages, featured=contest.featured)


def _warnings(study: Study, result_set: ResultSet) -> Iterator[Note]:
    """One for each run that is kept out of the verdict."""
    for run in filter(result_set.includes, study.runs):
        left_out = f"{study.label(run)}, seed {run.about['seed']}, is left out of the verdict."
        if run.outdated:
            yield Note(f"{left_out} {run.outdated} Train it again, with no new call:", command=run.retrain)
        elif run.apart:
            yield Note(f"{left_out} {run.apart}")


def _without_scores(study: Study, result_set: ResultSet) -> Verdict:
    place = Topic(result_set.model, result_set.dataset)
    if not study.routes(result_set):
        return Verdict(*place, "None of its responses is in this report.", [])
    reason = "Agreement, length and cost are shown below. Accuracy needs an `answer` or a `score`."
    return Verdict(*place, "There is no gold to choose by.", [reason])


def verdicts(study: Study, how_to_serve: HowToServe = lambda routes, run: Note("")) -> list[Verdict]:
    """Those that weigh a router come first."""
    found = []
    for result_set in study.result_sets:
        own = [_verdict(study, each, how_to_serve) for each in contests(comparisons_of(study), result_set)]
        first, *others = own or [_without_scores(study, result_set)]
        found.append([replace(first, warnings=list(_warnings(study, result_set))), *others])
    found.sort(key=lambda own: not any(verdict.featured or verdict.warnings for verdict in own))
    return [verdict for own in found for verdict in own]
