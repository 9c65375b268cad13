"""What to use for each model and dataset, in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from polyroute.languages import display_order, language_name
from polyroute.report.choices import Choices, choices_of
from polyroute.report.content import Featured, NamedChoice, Note, Picture, Topic, Verdict
from polyroute.report.flow import flow_picture
from polyroute.report.scoreboards import Entry, Scoreboard
from polyroute.report.sections.promises import reference_verdict
from polyroute.report.sections.strategies import lapse_warnings, translation_findings
from polyroute.report.study import Study
from polyroute.results.behaviour import describe_asking, plain_names
from polyroute.results.comparison import describe, describe_change, describe_score, interval
from polyroute.results.wording import dollars, percent, points, route_list, usage
from polyroute.routes import Route
from polyroute.stats import MIN_QUESTIONS, Difference

# With fewer distinct questions than this, intervals from resampling them come out too narrow.
_RELIABLE_QUESTIONS = 30
_MOST_OTHER_ROUTERS = 2
_SAVINGS = {
    "cost": "spend {:.0%} less",
    "tokens": "use {:.0%} fewer tokens",
    "calls": "make {:.0%} fewer calls",
}
_SPENDING_HEADINGS = {"cost": "cost per 1,000", "tokens": "tokens", "calls": "calls"}
# By language, a choice's gain over its rival, with the worst language first.
LanguageGains = dict[str, Difference]


def _language_names(codes: Iterable[str]) -> str:
    return ", ".join(map(language_name, sorted(codes, key=display_order)))


def _name(entry: Entry) -> str:
    if entry.kind == "untrained":
        return f"the untrained rule {entry.title}"
    return entry.name if entry.kind == "fixed" else f"the router {entry.name}"


def _scores(board: Scoreboard, entry: Entry) -> str:
    """A method's accuracy and usage, as in "scores 80.0% at 1.00 calls per question"."""
    own = board.results.outcome(entry.name)
    spent = "an unknown cost" if own.calls is None else usage(own.calls, own.tokens, own.cost)
    return f"scores {percent(own.score)} at {spent}"


def _language_gains(choices: Choices, entry: Entry) -> LanguageGains:
    gains = {code: comparison.gain for code, comparison in choices.by_language(entry).items()}
    return dict(sorted(gains.items(), key=lambda item: item[1].mean))


def _clear_losses(gains: LanguageGains) -> list[str]:
    return [code for code, gain in gains.items() if gain.high < 0]


def _losses(choices: Choices, entry: Entry) -> str:
    """If a choice clearly loses in any language, a sentence on its worst one and the next clear loss."""
    gains = {} if entry is choices.board.best else _language_gains(choices, entry)
    if not (losses := _clear_losses(gains)):
        return ""
    worst, *others = dict.fromkeys([next(iter(gains)), *losses])
    lost = {code: points(-gain.mean).lstrip("+") for code, gain in gains.items()}
    also = f" and {lost[others[0]]} in {language_name(others[0])}" if others else ""
    return f"It loses {lost[worst]} points in {language_name(worst)}{also}."


def _route_names(board: Scoreboard, routes: Sequence[Route]) -> dict[str, str]:
    """What a sentence calls these routes, so that they are told apart from all those on the scoreboard."""
    on_board = [entry.routes[0] for entry in board.of_kind("fixed")]
    names = plain_names(on_board)
    by_place = {route.place: names[route.name] for route in on_board}
    return names | {route.name: by_place.get(route.place, route.name) for route in routes}


def _route_name(board: Scoreboard, entry: Entry) -> str:
    return _route_names(board, entry.routes)[entry.routes[0].name]


def _plainly(choices: Choices, entry: Entry) -> str:
    """What a choice does, what that changes against the best fixed route, and who loses by it."""
    board = choices.board
    if entry.run is None:
        sentences = [f"Use {_route_name(board, entry)}."]
    else:
        rule = entry.method if entry.kind == "untrained" else "retry" if entry.run.fell_back else ""
        asked = board.results.rows(entry.name)["asked"]
        sentences = [describe_asking(asked, _route_names(board, entry.run.routes), rule)]
    if entry is not board.best:
        sentences.append(describe_change(board.compare(entry, board.best), _route_name(board, board.best)))
    return " ".join(filter(None, [*sentences, _losses(choices, entry)]))


def _saving(choices: Choices, entry: Entry, rival: Entry) -> str:
    """What a choice saves, as in "spend 40% less"."""
    assert choices.measure
    return _SAVINGS[choices.measure].format(1 - choices.spend(entry) / choices.spend(rival))


def _advice(choices: Choices) -> str:
    first, *others = choices.named
    sentences = [_plainly(choices, first)]
    if first is choices.board.best and choices.ranked("router"):
        sentences.append("No router is clearly more accurate.")
    for second in others:
        saving = _saving(choices, second, first)
        if second.run is None:
            sentences += [f"To {saving}, use {_route_name(choices.board, second)}.", _losses(choices, second)]
        else:
            sentences.append(f"To {saving} than that, take choice 2.")
    return " ".join(filter(None, sentences))


def _result(study: Study, choices: Choices, entry: Entry) -> str:
    """A choice's score, and what it gains and saves against its rival on the same questions."""
    if (rival := choices.rival_of(entry)) is None:
        return f"It {_scores(choices.board, entry)}."
    comparison = choices.board.compare(entry, rival)
    seeds = len(study.seeds(entry.run)) if entry.run else 1
    mean = f", as a mean of {seeds} seeds" if seeds > 1 else ""
    return f"It scores {percent(comparison.own.score)}{mean}. {describe(comparison, 'It')}"


def _worst(choices: Choices, entry: Entry, gains: LanguageGains) -> str:
    """A choice's worst language, and any others in which it clearly loses."""
    if not gains or not (rival := choices.rival_of(entry)):
        return ""
    worst = next(iter(gains))
    text = f"Worst language: {language_name(worst)}, {interval(gains[worst])} against {rival.name}."
    others = [code for code in _clear_losses(gains) if code != worst]
    also = ", ".join(f"{language_name(code)} ({points(gains[code].mean)})" for code in others)
    return f"{text} It clearly loses in {also}." if also else text


def _role(choices: Choices, entry: Entry) -> str:
    if len(choices.gains) == 1:
        return "The only servable choice"
    if entry is choices.recommended:
        return "Recommended"
    rival = "choice 1" if entry is choices.cheapest else "the best fixed route"
    return f"The cheapest within noise of {rival}"


def _row_name(choices: Choices, entry: Entry) -> str:
    named = choices.named
    if entry.run is None:
        name = f"always {_route_name(choices.board, entry)}"
    elif entry.kind == "untrained":
        name = f"untrained {entry.title}"
    else:
        name = f"router {entry.setting}".strip() if entry in named else "best router"
        name += " (fell back)" if entry.run.fell_back else ""
    return f"{named.index(entry) + 1}. {name}" if entry in named and len(named) > 1 else name


def _table(choices: Choices) -> list[list[str]]:
    """The named choices beside the best fixed route or the next best, the best rule and the best router."""
    board, best, measure = choices.board, choices.board.best, choices.measure or "calls"
    entries = [*choices.named, best, *choices.ranked("untrained")[:1]]
    if not any(entry.kind in ("router", "point") for entry in entries):
        entries += choices.ranked("router")[:1] or filter(None, [choices.rival_of(best)])
    if len(entries := list(dict.fromkeys(entries))) == 1:
        return []
    rows = [["", "accuracy", "gain (95% interval)", _SPENDING_HEADINGS[measure], "worst language"]]
    for entry in entries:
        gain, spent = choices.gains[entry], board.summary[measure][entry.name]
        spending = {"cost": dollars(1000 * spent), "tokens": f"{spent:,.0f}", "calls": f"{spent:.2f}"}
        lead, worst = "", ""
        if entry is not best:
            lead = f"{points(gain.mean)} ({points(gain.low)} to {points(gain.high)})"
            if gains := _language_gains(choices, entry):
                code = next(iter(gains))
                worst = f"{language_name(code)} {points(gains[code].mean)}"
        rows.append(
            [_row_name(choices, entry), percent(board.accuracy(entry)), lead, spending[measure], worst]
        )
    return rows if len(board.by_language.columns) > 1 else [row[:-1] for row in rows]


def _flow(choices: Choices) -> Picture | None:
    """That of the first named choice that is no fixed route."""
    board = choices.board
    for entry in choices.named:
        if entry.run:
            subject = "the recommended choice" if entry is choices.recommended else "choice 2"
            names = _route_names(board, entry.run.routes)
            return flow_picture(board.results.rows(entry.name), names, board.topic, subject)
    return None


def _named_choice(study: Study, choices: Choices, entry: Entry) -> NamedChoice:
    dataset = choices.board.topic.dataset
    lead_in, command = study.commands.serve(entry.routes, entry.run, entry.setting)
    if unknown := [route.strategy for route in entry.routes if not study.column(route, dataset).strategy]:
        first = (
            f"The responses of {unknown[0]} were imported without their prompt, so first add "
            f"`strategy/{unknown[0]}.yaml` to your config folder{' and train again' if entry.run else ''}."
        )
        lead_in = f"{first} {lead_in}"
    gains = _language_gains(choices, entry)
    does = "" if entry is choices.recommended else _plainly(choices, entry)
    if choices.is_picked_on_test(entry):
        does += " This limit was picked on the test questions, which flatters it a little."
    return NamedChoice(
        role=_role(choices, entry),
        name=_name(entry),
        result=_result(study, choices, entry),
        serving=Note(lead_in, command=command),
        worst=_worst(choices, entry, gains),
        loses=bool(_clear_losses(gains)),
        does=does,
    )


def _rivals(study: Study, choices: Choices) -> Iterator[str]:
    """How the named choices stand against the others: the best route, the best rule and other routers."""
    board, named = choices.board, choices.named
    if board.best not in named:
        yield f"The best fixed route, {board.best.name}, {_scores(board, board.best)}."
    for second in named[1:]:
        yield describe_score(board.compare(second, choices.recommended), "Choice 2", "choice 1")
    best_rule = max(board.of_kind("untrained"), key=board.accuracy, default=None)
    if best_rule and choices.recommended.kind in ("router", "point"):
        yield describe_score(board.compare(choices.recommended, best_rule), "Choice 1", _name(best_rule))
    if (top := choices.contenders[0]) not in named and top.kind != "router":
        yield f"The most accurate is {_name(top)}. {_result(study, choices, top)}"
    if (thrifty := choices.thrifty) and thrifty not in named:
        lead_in = "The cheapest within noise of the best fixed route is"
        result = f"{_result(study, choices, thrifty)} {_losses(choices, thrifty)}"
        yield f"{lead_in} {_name(thrifty)}. {result}".strip()
    own = [router for router in choices.ranked("router") if router.run in study.runs_on(board.topic)]
    for router in [router for router in own if router not in named][:_MOST_OTHER_ROUTERS]:
        lead_in = "The best router is" if router is own[0] else "Another router is"
        worst = _worst(choices, router, _language_gains(choices, router))
        yield f"{lead_in} {router.name}. {_result(study, choices, router)} {worst}".strip()


def _caveats(study: Study, choices: Choices) -> Iterator[str]:
    """What the figures are of, and what was not weighed."""
    board = choices.board
    if board.routers:
        yield f"Every figure here is of the same {board.test_set}."
    if any(entry.kind == "point" for entry in choices.named):
        yield "A max_cost is the share of the best fixed route's cost that a router may spend."
    if choices.recommended.run and sum(bool(entry.run) for entry in choices.contenders) > 1:
        count = len(choices.contenders)
        yield f"Picking the best of {count} choices on the test questions flatters it a little."
    if not study.runs_on(board.topic):
        yield "No router has been trained on it yet."
    if choices.measure is None:
        yield "To weigh money, give each model's dollars per call: `+prices.MODEL=0.002`."
    for route in board.of_kind("fixed"):
        if not route.servable:
            yield f"The route {route.name} scores {percent(board.accuracy(route))}, but is not servable."
    for left_out in board.left_out:
        yield f"The route {left_out.name} is left out: it answered too few of these questions."
    for run, router in board.routers.items():
        if not router.servable:
            yield f"The router {router.name} has a route that is not servable."
        if run.fell_back and run in study.runs_on(board.topic):
            yield f"{run.method} found no gain from learning, and fell back to an untrained rule."
            if run.is_overstated:
                yield "Its test scores are of learned rules that were not saved, so it is no choice here."
    for run in choices.elsewhere:
        yield (
            f"The router {study.label(run)} is left out: its test questions or their scores are not these. "
            "Its own are under RQ2."
        )
    columns = (study.column(route, board.topic.dataset) for route in study.routes(board.topic))
    stored = {code for column in columns for code in column.shards}
    if not choices.is_partial and (missing := stored - set(board.by_language.columns)):
        yield f"Too few responses to compare the routes in: {_language_names(missing)}."


def _lapse_warning(study: Study, choices: Choices) -> Iterator[Note]:
    """A warning if many replies of a route that the advice rests on skip a part of their prompt."""
    dataset, lapses = choices.board.topic.dataset, lapse_warnings(study)
    compared = [*choices.named, *filter(None, map(choices.rival_of, choices.named))]
    routes = {route.place: route for entry in compared for route in entry.routes}
    poor = [route for route in routes.values() if (route.model, dataset, route.stored_strategy) in lapses]
    if not poor:
        return
    first, *others = poor
    what = lapses[first.model, dataset, first.stored_strategy]
    also = f", and those of {route_list([each.name for each in others])} skip a part too" if others else ""
    is_imported = study.column(first, dataset).settings is None
    effect = "If their prompt asked for it, this compares" if is_imported else "So this compares"
    yield Note(f"Many {first.name} replies {what}{also}. {effect} prompts more than strategies.")


def _verdict(study: Study, choices: Choices) -> Verdict:
    board = choices.board
    languages = _language_names(board.by_language.columns) if choices.is_partial else ""
    scores = ", ".join(f"{route.name} {percent(board.accuracy(route))}" for route in board.of_kind("fixed"))
    questions = board.results.rows(board.best.name)["group"].nunique()
    if not board.best.servable:
        advice = "None of its routes is servable."
        return Verdict(*board.topic, advice, [f"Scores: {scores}."], languages=languages)
    if questions < MIN_QUESTIONS:
        reason = f"A verdict needs at least {MIN_QUESTIONS}. So far: {scores}."
        return Verdict(
            *board.topic, f"Too few questions to choose by: {questions}.", [reason], languages=languages
        )
    warnings = list(_lapse_warning(study, choices))
    if questions < _RELIABLE_QUESTIONS:
        warnings.insert(0, Note(f"{questions} questions are too few to trust these intervals."))
    leader, is_minor = choices.featured, study.is_minor(board.topic)
    return Verdict(
        *board.topic,
        advice=_advice(choices),
        reasons=[*_rivals(study, choices), *_caveats(study, choices)],
        choices=[_named_choice(study, choices, entry) for entry in choices.named],
        warnings=warnings,
        languages=languages,
        featured=Featured(leader.run, leader.method, leader.name) if leader and leader.run else None,
        table=_table(choices),
        flow=None if is_minor else _flow(choices),
    )


def _runs_left_out(study: Study, topic: Topic) -> Iterator[Note]:
    for run in study.runs_on(topic):
        left_out = f"{study.label(run)}, seed {run.seed}, is left out of the verdict."
        if run in study.outdated:
            text = f"{left_out} {study.outdated[run]} Train it again, with no new call:"
            yield Note(text, command=study.commands.retrain(run))
        elif run in study.apart and not run.reference:
            yield Note(f"{left_out} {study.apart[run]}")


def _without_scores(study: Study, topic: Topic) -> Verdict:
    if not study.routes(topic):
        return Verdict(*topic, "None of its responses is in this report.", [])
    reason = (
        "Agreement, length and cost are shown below. Accuracy needs an `answer` or a `score`. Without them, "
        "a router can learn to agree with your best route: `polyroute train dataset=DATASET "
        "reference=MODEL/STRATEGY policy=economy policy.max_disagreement=0.1`."
    )
    return Verdict(*topic, "There is no gold to choose by.", [reason])


def verdicts(study: Study) -> list[Verdict]:
    """Every topic's verdicts. Topics with a router come first, and of those the ones with the most models."""
    found = []
    for topic in sorted(study.topics, key=lambda each: (not study.runs_on(each), -len(study.topics[each]))):
        own = [
            *reference_verdict(study, topic),
            *(_verdict(study, each) for each in choices_of(study)[topic]),
        ]
        first, *others = own or [_without_scores(study, topic)]
        warnings = [*_runs_left_out(study, topic), *first.warnings]
        findings = translation_findings(study, study.topics[topic], topic.dataset)
        found += [
            replace(first, warnings=warnings, is_minor=study.is_minor(topic), findings=findings),
            *others,
        ]
    return found
