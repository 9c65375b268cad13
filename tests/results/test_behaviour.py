import pandas as pd
import pytest

from polyroute.results.behaviour import describe_asking, plain_names
from polyroute.results.comparison import Comparison, Outcome, describe_change
from polyroute.routes import Route
from polyroute.stats import Difference


@pytest.mark.parametrize(
    ("counts", "rule", "sentence"),
    [
        ({"a": 5}, "retry", "Ask only a."),
        ({"a,b": 5}, "", "Ask both a and b, and take the answer that looks most likely to be right."),
        ({"a,b,c": 5}, "majority", "Ask all of a, b and c, and take the answer that most of them give."),
        ({"b": 3, "a,b": 1}, "", "Ask b first, and a only when in doubt (25% of questions)."),
        (
            {"b": 999, "a,b": 1},
            "retry",
            "Ask b first, and a only when that gives no plausible answer (under 1% of questions).",
        ),
        (
            {"a,b": 3, "a,b,c": 1},
            "agreement",
            "Ask a and b first, and c only when their answers differ (25% of questions).",
        ),
        (
            {"a": 1, "b": 3},
            "",
            "Pick one route from the question alone: b for 75% of questions and a for 25%.",
        ),
        (
            {"a": 7, "b": 1, "a,b": 2},
            "",
            "Ask one route first, and another only when in doubt: "
            "in all, a for 90% of questions and b for 30%.",
        ),
    ],
)
def test_the_sentence_follows_from_what_was_asked(counts, rule, sentence):
    asked = pd.Series([routes for routes, count in counts.items() for _ in range(count)])
    assert describe_asking(asked, {}, rule) == sentence


def test_a_route_is_called_by_its_model_only_where_that_tells_it_apart():
    names = plain_names([Route.parse(name, "") for name in ("a/native", "a/translate", "b/native")])
    assert [names["a/native"], names["b/native"]] == ["a/native", "b"]


def test_a_change_says_when_it_costs_more_and_when_its_gain_is_noise():
    gain = Difference(0.01, -0.01, 0.03, 0.3, 40)
    comparison = Comparison(Outcome("r", 0.81, cost=1.37), Outcome("b", 0.8, cost=1), gain, 500)
    assert describe_change(comparison, "big") == (
        "That costs 37% more than big, and is 1.0 points more accurate, which is within noise."
    )
