"""A spread of single questions for the report's browser, with each route's response and router's decision."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from polyroute.languages import language_name
from polyroute.reading.measures import clip
from polyroute.records import Question
from polyroute.report.content import Featured, Topic
from polyroute.report.scoring import KEYS, QUESTION, answers_agree
from polyroute.report.study import Study
from polyroute.routes import STUDENT, Route

_TEXT_CHARS = 1600
_ANSWER_CHARS = 200
# A score from here up counts as right.
_RIGHT = 0.5
_NO_GOLD = "no gold"
Sample = dict[str, Any]


def _browsable(study: Study) -> pd.DataFrame:
    """The responses whose texts were kept."""
    return study.requests.loc[
        study.requests["cell"].notna(), [*KEYS, "cell", "answer", "unparsed", "correct"]
    ]


def _outcomes(scores: pd.DataFrame, chosen: pd.Series | None = None) -> pd.Series:
    """In words, by question. `scores` has a column per route, and `chosen` is a router's score."""
    right, graded = (scores >= _RIGHT).sum(axis=1), scores.notna().sum(axis=1)
    words = pd.Series("routes differ", scores.index)
    if chosen is not None:
        words += (chosen >= _RIGHT).map({True: ", router right", False: ", router wrong"})
    return words.mask(right == graded, "all right").mask(right == 0, "all wrong").mask(graded == 0, _NO_GOLD)


def _decisions(study: Study, featured: Featured, dataset: str) -> pd.DataFrame:
    """By question: whom a method asked and chose, and the outcome among its run's candidate routes.

    The run records a confidence and an answer only for the router itself.
    """
    run, method, _ = featured
    rows = study.results(run, dataset).rows(method).rename(columns={"question": "id"})
    rows = rows[rows["seed"] == run.seed].set_index(QUESTION)
    tested = run.tested_on(dataset).set_index(QUESTION).reindex(rows.index)
    is_right = rows["score"] >= _RIGHT
    if run.reference:
        outcome = is_right.map({True: f"{_NO_GOLD}, router agrees", False: f"{_NO_GOLD}, router differs"})
    else:
        scores = tested[[f"{route.name}.correct" for route in run.candidate_routes]]
        outcome = _outcomes(scores.assign(chosen=rows["score"]), rows["score"])
    only_route = rows["asked"].mask(rows["asked"].str.contains(","))
    decisions = rows[["asked"]].assign(
        choice=rows["choice"].astype(object).fillna(only_route), outcome=outcome
    )
    if method == "router":
        decisions = decisions.join(tested.filter(["confidence", "answer"]))
    return decisions.astype(object).where(decisions.notna(), None)


def _candidates(study: Study, topic: Topic, featured: Featured | None) -> pd.DataFrame:
    """The questions to draw from: the featured router's test questions, if there is one."""
    dataset = topic.dataset
    scores = {route.name: study.route_rows(route, dataset)["correct"] for route in study.routes(topic)}
    of_all = _outcomes(pd.DataFrame(scores))
    outcome = _decisions(study, featured, dataset)["outcome"] if featured else of_all
    questions = of_all.to_frame("outcome_of_all").assign(outcome=outcome).dropna()
    kept = _browsable(study)
    kept = kept[(kept["dataset"] == dataset) & kept["model"].isin(study.topics[topic])]
    return (
        questions.reset_index()
        .merge(kept[QUESTION].drop_duplicates())
        .assign(model=topic.model, dataset=dataset)
    )


def _question_text(question: Question) -> str:
    options = (f"{letter}. {text}" for letter, text in question.lettered.items())
    return clip("\n".join([question.context or "", question.text, *options]).strip(), _TEXT_CHARS, " […] ")


def _sample(drawn: Sample, routes: Sequence[Route], stored: Mapping[tuple[str, ...], Any]) -> Sample:
    """A drawn question with its text and each route's response."""
    question = drawn["language"], drawn["id"]
    keys = {route.name: (route.model, drawn["dataset"], route.stored_strategy, *question) for route in routes}
    rows = {name: stored[key] for name, key in keys.items() if key in stored}
    first, *others = rows.values()
    example = first.cell.example
    if drawn["outcome_of_all"] == _NO_GOLD and others:
        agree = all(answers_agree(first.answer, other.answer, example.question) for other in others)
        outcome = f"{_NO_GOLD}, routes {'agree' if agree else 'disagree'}"
        drawn = drawn | {name: outcome for name in ("outcome", "outcome_of_all") if drawn[name] == _NO_GOLD}
    responses = [
        {
            "strategy": name,
            "text": clip(row.cell.response.text, _TEXT_CHARS, "\n[…]\n"),
            "answer": None if row.unparsed else clip(row.answer, _ANSWER_CHARS, " […] "),
            "correct": None if pd.isna(row.correct) else bool(row.correct >= _RIGHT),
        }
        for name, row in rows.items()
    ]
    return drawn | {
        "language_name": language_name(drawn["language"]),
        "question": _question_text(example.question),
        "gold": clip(" | ".join(example.reference.golds), _TEXT_CHARS, " […] "),
        "responses": responses,
    }


def _routed(
    study: Study, topic: Topic, drawn: pd.DataFrame, featured: Featured | None
) -> dict[tuple[str, str], list[Sample]]:
    """By language and id, what the featured method and each current router decided.

    `routes` maps the topic's name of each route that it asked, or could have asked, to its own name.
    """
    names = {route.place: route.name for route in study.routes(topic)}
    questions, decided = pd.MultiIndex.from_frame(drawn[QUESTION]), defaultdict(list)
    methods = [featured] if featured else []
    for run in study.all_routers:
        is_featured = featured and (featured.run, featured.method) == (run, "router")
        if run in study.runs_on(topic) and study.is_comparable(run) and not is_featured:
            methods.append(Featured(run, "router", study.label(run)))
    for method in methods:
        decisions, candidates = _decisions(study, method, topic.dataset), method.run.candidate_routes
        for question, decision in decisions[decisions.index.isin(questions)].to_dict("index").items():
            asked = decision["asked"].split(",")
            # A test fold's router may have asked other routes than the saved one can.
            shown = [route for route in method.run.routes if route in candidates or route.name in asked]
            routes = {names[route.place]: route.name for route in shown if route.place in names}
            answer = decision.pop("answer", None)
            if decision["choice"] == STUDENT and answer:
                decision["answer"] = clip(answer, _ANSWER_CHARS, " […] ")
            own = {"router": method.name, "featured": method is featured, "routes": routes, "asked": asked}
            decided[question].append(decision | own)
    return decided


def pick_samples(study: Study, count: int, featured: Mapping[Topic, Featured] | None = None) -> list[Sample]:
    """Models, datasets, languages and outcomes take turns, so any start of the list is a fair spread.

    Outcomes are those of each topic's `featured` router, or else of all its routes. A model that only serves
    a router over several is shown with those.
    """
    topics = [topic for topic in study.topics if study.routes(topic) and not study.is_minor(topic)]
    if not topics or not count:
        return []
    leading = featured or {}
    parts = (_candidates(study, topic, leading.get(topic)) for topic in topics)
    questions = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0)
    turn = questions.groupby(["model", "dataset", "language", "outcome"]).cumcount()
    drawn = questions.loc[turn.sort_values(kind="stable").index[:count]].reset_index(drop=True)
    rows = _browsable(study).merge(drawn[["dataset", *QUESTION]].drop_duplicates())
    stored, samples = {row[: len(KEYS)]: row for row in rows.itertuples(index=False)}, {}
    for key, own in drawn.groupby(["model", "dataset"]):
        topic = Topic(*map(str, key))
        routes, decided = study.routes(topic), _routed(study, topic, own, leading.get(topic))
        for position, row in own.to_dict("index").items():
            samples[position] = _sample(row, routes, stored) | {
                "decisions": decided[row["language"], row["id"]]
            }
    return [samples[position] for position in drawn.index]


def question_counts(study: Study) -> list[Sample]:
    """How many questions the samples are drawn from, by model, dataset and language."""
    counts = []
    answered = study.answered[KEYS]
    for topic, models in study.topics.items():
        if study.is_minor(topic):
            continue
        rows = answered[(answered["dataset"] == topic.dataset) & answered["model"].isin(models)]
        for language, count in rows.groupby("language")["id"].nunique().items():
            counts.append({**topic._asdict(), "language": language, "count": count})
    return counts


def sample_rows(samples: Sequence[Sample]) -> pd.DataFrame:
    """A row per response, with the featured router's decision."""
    rows = []
    for sample in samples:
        decision: Sample = next((each for each in sample["decisions"] if each["featured"]), {})
        shared = {
            **{name: sample[name] for name in (*QUESTION, "outcome", "model", "dataset")},
            **{name: decision.get(name) for name in ("router", "choice", "confidence")},
            **{name: sample[name] for name in ("question", "gold")},
        }
        rows += [shared | response for response in sample["responses"]]
    return pd.DataFrame(rows)
