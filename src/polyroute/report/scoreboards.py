"""Routes, untrained rules, routers and oracles side by side on the same questions."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce

import pandas as pd

from polyroute.report.content import Topic
from polyroute.report.scoring import USAGE
from polyroute.report.study import Study, route_id
from polyroute.results.comparison import Comparison
from polyroute.results.frame import CURVE_LIMITS, MEASURES, Results, compare
from polyroute.results.labels import DEFAULT_ROUTES
from polyroute.results.methods import UNTRAINED_RULES
from polyroute.results.run import Run
from polyroute.results.wording import counted, route_list
from polyroute.routes import Route, best_route
from polyroute.stats import MIN_QUESTIONS

# The kinds of method, in the order of the tables. A `point` is a router at another place on its curve.
KINDS = ("fixed", "per_language", "untrained", "router", "point", "chance_oracle", "oracle")
_ORACLE_TITLES = {"per_language": "best per language", "chance_oracle": "chance oracle", "oracle": "oracle"}
_QUESTION = ["language", "question"]
# A method joins a scoreboard if it answered this share of its questions, since a few requests may fail.
_COVERED_SHARE = 0.9
# Languages with too few questions for an interval are left out, if together they hold under this share.
_STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Entry:
    """What is known of a method on a scoreboard, apart from its results.

    `title` is its name without what tells it from its like, and `routes` are those that it can ask. It is the
    `method` of that name in the results of its `run`, whose router serves it with the override `setting`.
    """

    name: str
    title: str
    kind: str
    routes: tuple[Route, ...]
    servable: bool
    run: Run | None = None
    method: str = ""
    setting: str = ""
    max_cost: float | None = None

    @property
    def identity(self) -> Hashable:
        """What it shares with the same method on another scoreboard, or from another run."""
        router = self.run if self.kind in ("router", "point") else None
        return self.kind, self.method, router, frozenset(route.place for route in self.routes)


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The `results` of the `entries` on one `test_set`. The routes `left_out` answered too little of it."""

    topic: Topic
    test_set: str
    results: Results
    entries: Sequence[Entry]
    left_out: Sequence[Route] = ()
    _comparisons: dict[tuple[str, str], Comparison] = field(default_factory=dict, init=False)

    @property
    def place(self) -> dict[str, str]:
        """The cells that name it in a table."""
        return {**self.topic._asdict(), "test_set": self.test_set}

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    @property
    def routers(self) -> dict[Run, Entry]:
        return {entry.run: entry for entry in self.of_kind("router") if entry.run}

    @property
    def listed(self) -> list[Entry]:
        """The entries that have a row in a table of methods, which is all but the points of curves."""
        return [entry for entry in self.entries if entry.kind != "point"]

    @cached_property
    def by_language(self) -> pd.DataFrame:
        """Accuracy, with a row for each method and a column for each language."""
        return self.results.frame.groupby(["method", "language"])["score"].mean().unstack()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By method, `accuracy` and the usage per question, which is NaN unless it is known for all."""
        usage = self.results.frame.groupby("method")[USAGE].mean(skipna=False)
        return usage.assign(accuracy=self.by_language.mean(axis=1))

    def accuracy(self, entry: Entry) -> float:
        return float(self.summary["accuracy"][entry.name])

    def cost(self, entry: Entry) -> float:
        return float(self.summary["cost"][entry.name])

    @cached_property
    def best(self) -> Entry:
        """The best fixed route on these questions, by the one definition that training uses too."""
        fixed = self.of_kind("fixed")
        accuracy = [self.results.rows(entry.name)["score"].mean() for entry in fixed]
        return fixed[best_route(accuracy, [entry.servable for entry in fixed])]

    @property
    def questions(self) -> pd.MultiIndex:
        return _questions_of(self.results.rows(self.best.name)).unique()

    def routes_among(self, routes: Collection[Route]) -> list[Entry]:
        """The entries of these fixed routes."""
        places = {route.place for route in routes}
        return [entry for entry in self.of_kind("fixed") if entry.routes[0].place in places]

    def baseline_of(self, run: Run) -> Entry:
        """The best fixed route, unless the router itself draws on a better one that cannot be served."""
        unservable = [entry for entry in self.routes_among(run.routes) if not entry.servable]
        return max([self.best, *unservable], key=self.accuracy)

    def compare(self, entry: Entry, baseline: Entry) -> Comparison:
        names = entry.name, baseline.name
        if names not in self._comparisons:
            self._comparisons[names] = compare(self.results, *names)
        return self._comparisons[names]


def asks(rows: pd.DataFrame, route: Route) -> pd.Series:
    """For each row of a run's results, whether its method asked that route of the run."""
    return rows["asked"].map({names: route.name in names.split(",") for names in rows["asked"].unique()})


def _questions_of(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[_QUESTION])


def covers(rows: pd.DataFrame, questions: pd.DataFrame) -> bool:
    """Whether a method with these rows answered nearly all of the questions."""
    return bool(_questions_of(questions).isin(_questions_of(rows)).mean() >= _COVERED_SHARE)


def scored_alike(study: Study, first: Run, second: Run, dataset: str) -> bool:
    """Whether two runs gave the same scores to the responses that they share.

    If they did not, as after a change to the answer reader, their difference is not only the routers'.
    """
    shared = {route_id(route) for route in first.routes} & {route_id(route) for route in second.routes}
    own, other = (
        study.results(run, dataset).where(method=shared).frame[["method", *_QUESTION, "score"]]
        for run in (first, second)
    )
    both = own.drop_duplicates().merge(other.drop_duplicates(), on=["method", *_QUESTION])
    return both["score_x"].equals(both["score_y"])


# A scoreboard's entries


def _route_rows(study: Study, topic: Topic, runs: Sequence[Run]) -> dict[Route, pd.DataFrame]:
    """Each route's rows. A run's own routes keep its scores, so that one answer reader judged both sides."""
    stored = study.routes(topic) if all(map(study.is_comparable, runs)) else []
    routes, tested = {route.place: route for route in stored}, {}
    for run in runs:
        for route in run.routes:
            routes.setdefault(route.place, route)
            if route.place not in tested:
                tested[route.place] = study.results(run, topic.dataset).rows(route_id(route))
    return {
        route: tested[place] if place in tested else study.stored_results(route, topic.dataset)
        for place, route in routes.items()
    }


def _is_servable(study: Study, routes: Sequence[Route], dataset: str) -> bool:
    return all(study.column(route, dataset).servable for route in routes)


def _entries_of(study: Study, run: Run, dataset: str, name: str) -> Iterator[Entry]:
    """A run's router, the points of its curve, its untrained rules and its oracles."""
    results = study.results(run, dataset)

    def entry(title: str, kind: str, routes: Sequence[Route], method: str, setting: str = "") -> Entry:
        servable = _is_servable(study, routes, dataset)
        return Entry(title, title, kind, tuple(routes), servable, run, method, setting)

    title = f"{run.policy}/{run.classifier}"
    found = [replace(entry(title, "router", run.candidate_routes, "router"), name=name)]
    for limit in CURVE_LIMITS:
        for value in [] if run.curve is None else sorted(run.curve[limit].dropna().unique()):
            setting = f"{limit}={value:g}"
            point = entry(title, "point", run.candidate_routes, setting, setting)
            max_cost = float(value) if limit == "max_cost" else None
            found.append(replace(point, name=f"{name} at {setting}", max_cost=max_cost))
    for rule in UNTRAINED_RULES:
        routes = [route for route in run.routes if route.name in run.rules.get(rule, run.route_names)]
        found.append(entry(rule, "untrained", routes, rule, f"rule={rule}" if rule in run.rules else ""))
    found += [entry(title, kind, run.routes, kind) for kind, title in _ORACLE_TITLES.items()]
    # A method that only some seeds or questions have would be scored on other questions than the router.
    size = len(results.rows("router"))
    return (
        each for each in found if each.method in results.methods and len(results.rows(each.method)) == size
    )


def _named_apart(entries: Sequence[Entry]) -> list[Entry]:
    """The entries under unique names. A rule or an oracle lists its routes where that tells it apart."""
    counts = Counter(entry.name for entry in entries)
    named: dict[str, Entry] = {}
    for entry in entries:
        name, routes = entry.name, [route.name for route in entry.routes]
        # Scripts know the oracle and the best per language by names that always list the routes.
        lists_routes = entry.kind in ("oracle", "per_language") or (
            entry.kind in ("untrained", "chance_oracle") and counts[name] > 1
        )
        if lists_routes and routes != DEFAULT_ROUTES:
            name += f" ({route_list(routes)})"
        while name in named:
            name += "*"
        named[name] = replace(entry, name=name)
    return list(named.values())


def scoreboard(
    study: Study, topic: Topic, test_set: str, questions: pd.DataFrame, routers: Mapping[Run, str]
) -> Scoreboard:
    """A topic's routes and the named `routers`, on the `questions`, which are rows of some results."""
    dataset, wanted = topic.dataset, _questions_of(questions)
    asked = questions[["dataset", "seed", "use", *_QUESTION, "group"]]
    found: dict[Hashable, tuple[Entry, pd.DataFrame]] = {}
    left_out = []
    for route, rows in _route_rows(study, topic, list(routers)).items():
        if covers(rows, questions):
            entry = Entry(route.name, route.name, "fixed", (route,), _is_servable(study, [route], dataset))
            found[entry.identity] = (
                entry,
                asked.merge(rows[[*_QUESTION, *MEASURES]].drop_duplicates(_QUESTION)),
            )
        else:
            left_out.append(route)
    for run, name in routers.items():
        results = study.results(run, dataset)
        is_wanted = _questions_of(results.frame).isin(wanted)
        on_questions = Results(results.frame[is_wanted])
        for entry in _entries_of(study, run, dataset, name):
            # Routers over the same routes share their rules and oracles.
            found.setdefault(entry.identity, (entry, on_questions.rows(entry.method)))
    in_order = sorted(found.values(), key=lambda pair: KINDS.index(pair[0].kind))
    entries = _named_apart([entry for entry, _ in in_order])
    frames = [rows.assign(method=entry.name) for entry, (_, rows) in zip(entries, in_order, strict=True)]
    return Scoreboard(topic, test_set, Results.of(pd.concat(frames)), entries, left_out)


# Which questions a scoreboard is on


def compared_languages(study: Study, topic: Topic) -> frozenset[str]:
    """The languages in which every model of a topic has scores, and two routes if any language has two.

    A few stray questions would weigh as much as any other language, so their language is left out.
    """
    models, rows = study.topics[topic], study.responses[["model", "dataset", "strategy", "language"]]
    rows = rows[(rows["dataset"] == topic.dataset) & rows["model"].isin(models)]
    routes = rows.groupby(["language", "model", "strategy"], as_index=False).size()
    languages = routes.groupby("language").agg(
        questions=("size", "max"), routes=("size", "count"), models=("model", "nunique")
    )
    is_shared = (languages["routes"] > 1) & (languages["models"] == len(models))
    sizes = languages["questions"][is_shared] if is_shared.any() else languages["questions"]
    stray = sizes[sizes < MIN_QUESTIONS]
    return frozenset(
        sizes.drop(stray.index).index if stray.sum() < _STRAY_SHARE * sizes.sum() else sizes.index
    )


def stored_board(study: Study, topic: Topic) -> Scoreboard | None:
    """A topic's routes on their stored responses, or None if it has no scores.

    The questions are those that the two fullest routes share, so that a small trial narrows nothing.
    """
    languages = compared_languages(study, topic)
    stored = (study.stored_results(route, topic.dataset) for route in study.routes(topic))
    scored = [own for rows in stored if len(own := rows[rows["language"].isin(languages)])]
    if not scored:
        return None

    def in_both(rows: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
        return rows[_questions_of(rows).isin(_questions_of(other))]

    fullest, *others = sorted(scored, key=len, reverse=True)
    shared = next((both for other in others if len(both := in_both(fullest, other))), fullest)
    questions = reduce(in_both, [rows for rows in scored if covers(rows, shared)], shared)
    return scoreboard(study, topic, f"all stored, {counted(len(questions), 'question')}", questions, {})


def _sharing_a_test(study: Study, topic: Topic) -> list[tuple[str, list[Run]]]:
    """A topic's routers in groups that have the same test questions and scores, each with its domain."""
    groups: list[tuple[tuple[str, int, bool], list[Run]]] = []
    for run in sorted((run for run in study.runs_on(topic) if run in study.routers), key=study.label):
        trained_on = run.source[1]
        domain = "in domain" if topic.dataset == trained_on else f"out of domain, trained on {trained_on}"
        domain += ", outdated" if run in study.outdated else ""
        # With several seeds, a question weighs as often as it was tested.
        weights = study.results(run, topic.dataset).rows("router").value_counts(_QUESTION, normalize=True)
        test = domain, int(pd.util.hash_pandas_object(weights.round(12)).sum()), study.is_comparable(run)
        for other_test, runs in groups:
            if other_test == test and all(scored_alike(study, run, each, topic.dataset) for each in runs):
                runs.append(run)
                break
        else:
            groups.append((test, [run]))
    return [(domain, runs) for (domain, *_), runs in groups]


@lru_cache(maxsize=1)
def router_boards(study: Study) -> list[Scoreboard]:
    """A scoreboard for each set of test questions that routers share."""
    boards = []
    for topic in study.topics:
        seen: Counter[str] = Counter()
        for domain, runs in _sharing_a_test(study, topic):
            questions = study.results(runs[0], topic.dataset).rows("router")
            name = f"{domain}, {counted(_questions_of(questions).nunique(), 'question')}"
            seen[name] += 1
            test_set = name if seen[name] == 1 else f"{name}, set {seen[name]}"
            boards.append(
                scoreboard(study, topic, test_set, questions, {run: study.label(run) for run in runs})
            )
    return sorted(boards, key=lambda board: tuple(board.place.values()))


def with_stored(study: Study, boards: Sequence[Scoreboard]) -> list[Scoreboard]:
    """These scoreboards, and the stored routes of every topic that has none among them."""
    routed = {board.topic for board in boards}
    stored = [
        board for topic in study.topics if topic not in routed and (board := stored_board(study, topic))
    ]
    return sorted([*boards, *stored], key=lambda board: tuple(board.place.values()))
