"""`compare` and `describe`, and that every output takes its figures from them."""

import numpy as np
import pandas as pd
import pytest

from polyroute.results.comparison import describe, describe_score
from polyroute.results.frame import Results, compare, compare_by_language
from polyroute.results.metrics import summarise
from polyroute.results.scorecard import Scorecard
from polyroute.results.summary import brief_lines, side_by_side, summary_lines


def answers(method, scores, language="de", first=0, **columns):
    questions = [str(number) for number in range(first, first + len(scores))]
    return pd.DataFrame(
        {"method": method, "language": language, "question": questions, "score": scores, **columns}
    )


def results_of(*parts, reference=None):
    return Results.of(pd.concat(parts), reference)


def predictions(router, languages="de", **routes):
    """A run's predictions. The first route costs 1, the next 2, and the router 1.2."""
    ids = [f"q{number}" for number in range(len(router))]
    columns = {"dataset": "toy", "language": languages, "id": ids, "group": ids, "correct": router}
    first = next(iter(routes))
    columns |= {"choice": first, "asked": first, "confidence": 0.5, "fallback": False, "chance": np.nan}
    columns |= {"calls": 1, "tokens": np.nan, "cost": 1.2, "learned": router, "per_language": routes[first]}
    for cost, (route, scores) in enumerate(routes.items(), 1):
        own = {"correct": scores, "calls": 1, "tokens": np.nan, "cost": cost, "unparsed": 0, "truncated": 0}
        columns |= {f"{route}.{name}": values for name, values in own.items()}
    return pd.DataFrame(columns)


def test_two_methods_are_compared_only_on_the_questions_that_both_answered():
    everything = answers("translate", [0] * 50 + [1, 0] * 25, calls=1, cost=[9] * 50 + [2] * 50)
    tested = answers("router", [1, 0] * 25, first=50, calls=1, cost=1).sample(frac=1, random_state=0)
    found = compare(results_of(everything, tested), "router", "translate")
    assert (found.questions, found.gain.mean, found.baseline.score, found.cost_share) == (50, 0, 0.5, 0.5)
    assert compare(results_of(everything, tested), "translate", "router").own.score == 0.5


def test_methods_without_a_common_question_are_not_compared():
    results = results_of(answers("a", [1] * 20), answers("b", [0] * 20, first=20))
    assert describe(compare(results, "a", "b")) == "a and b answered no question in common."
    assert compare_by_language(results, "a", "b") == {}


def test_seeds_on_the_same_questions_do_not_narrow_the_interval():
    route, scores = answers("route", [0] * 100), [1, 0] * 50
    one = compare(results_of(route, answers("router", scores)), "router", "route")
    seeds = results_of(route, *(answers("router", scores, seed=seed) for seed in range(3)))
    three = compare(seeds, "router", "route")
    assert (three.questions, three.gain.low, three.gain.high) == pytest.approx(
        (100, one.gain.low, one.gain.high)
    )
    assert compare(seeds, "route", "router").gain.mean == -0.5


def test_a_cost_that_is_unknown_on_one_question_is_unknown():
    results = results_of(
        answers("a", [1] * 20, calls=1, cost=[np.nan] + [1] * 19), answers("b", [1] * 20, calls=1, cost=2)
    )
    found = compare(results, "a", "b")
    assert found.cost_share is None and "cost unknown" in describe(found)


def test_a_comparison_is_put_into_plain_sentences():
    results = results_of(
        answers("The router", [1] * 90 + [0] * 110, calls=1.5, tokens=300, cost=0.002),
        answers("big", [1] * 150 + [0] * 50, calls=1, tokens=200, cost=0.003),
    )
    assert describe(compare(results, "The router", "big")) == (
        "The router is 30.0 points less accurate than big (95% interval -36.5 to -24.0). "
        "It costs 33% less than big, with 1.50 calls and 300 tokens per question ($2.00 per 1,000 questions)."
    )


def test_five_wins_and_no_loss_get_one_interval_in_every_output():
    rows = predictions([1] * 105 + [0] * 95, native=[0] * 200, translate=[1] * 100 + [0] * 100)
    routes = ["native", "translate"]
    compared = compare(Results.of_predictions(rows, routes), "router", "translate")
    sentence, entry = describe_score(compared, "The router"), summarise(rows, routes)
    assert sentence.endswith("(95% interval -0.1 to +5.0; they differ on 5 questions, too few to tell).")
    assert (entry["gain"]["low"], entry["gain"]["high"]) == (compared.gain.low, compared.gain.high)
    assert sentence in "\n".join(summary_lines({"toy": entry}))
    assert sentence in brief_lines(Scorecard(entry))
    assert "+2.5 (-0.1, +5.0)" in side_by_side([({}, Scorecard(entry))])


def test_agreement_is_always_a_mean_over_questions():
    cheap = [1] * 90 + [1] * 5 + [0] * 5  # 95% of the questions, and 75% as a mean of the two languages.
    rows = predictions(cheap, ["de"] * 90 + ["sw"] * 10, cheap=cheap, dear=[1] * 100)
    entry = summarise(rows, ["cheap", "dear"], reference="dear")
    card = Scorecard(entry)
    text = "\n".join([*summary_lines({"toy": entry}), *brief_lines(card), side_by_side([({}, card)])])
    assert "all questions" in text and "Best cheaper route: cheap, 95.0%" in text
    assert "differs from dear on 5.0% of questions" in text and "75.0" not in text and "25.0" not in text
    assert entry["accuracy"]["cheap"] == 0.75
    gain, disagreement = entry["gain_by_question"], entry["disagreement"]
    assert (-gain["high"], -gain["low"]) == (disagreement["low"], disagreement["high"])


def test_accuracy_says_which_mean_it_is():
    router = [1] * 90 + [0] * 10
    rows = predictions(router, ["de"] * 90 + ["sw"] * 10, native=[0] * 100, translate=[1] * 100)
    text = "\n".join(summary_lines({"toy": summarise(rows, ["native", "translate"])}))
    assert "mean of languages" in text and "The router is 50.0 points less accurate" in text
    assert "is a mean over languages. Over questions, it is -10.0 points" in text


def test_a_route_may_have_the_name_of_an_untrained_rule():
    rows = predictions([1] * 20, native=[0] * 20, retry=[1] * 10 + [0] * 10)
    rows = rows.assign(retry=1.0, retry_calls=2, retry_tokens=np.nan, retry_cost=3)
    entry = summarise(rows, ["native", "retry"])
    assert (entry["accuracy"]["retry"], entry["baselines"]["retry"]) == (0.5, 1)
    assert Scorecard(entry).against_best_rule.baseline.score == 1
