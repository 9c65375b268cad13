"""Which price a response has, and what a dry run expects."""

from functools import partial

import pytest

from polyroute import Response
from polyroute.money import Price, Prices
from polyroute.routes import Route
from tests.jobs import make_job, only_response
from tests.server import completion

NATIVE = Route.parse("native", "m")
PRESETS = {"m": Price(input=100, output=100)}


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path, input_price=1, output_price=2)


@pytest.mark.parametrize(
    ("given", "cost"),
    [
        ({}, 0.0004),
        ({"m": Price(input=10, output=20)}, 0.004),
        ({"m": Price(input=0)}, 0.01),
        ({"m": Price(call=3)}, 6),
        ({"m": Price(input=10, output=20), "m/native": Price(call=4)}, 8),
    ],
)
def test_a_given_price_outranks_a_computed_cost_and_a_preset_does_not(job, given, cost):
    price = Prices(given, PRESETS).for_route(NATIVE)
    assert Price(**price.model_dump()).of(only_response(job(1, "self_translate"))) == pytest.approx(cost)


def test_a_reported_or_imported_cost_outranks_every_price(server, job):
    server.script(completion("7") | {"usage": {"prompt_tokens": 100, "completion_tokens": 50, "cost": 0.5}})
    assert [Price(call=3).of(each) for each in (only_response(job()), Response("7", cost=0.5))] == [0.5, 0.5]


@pytest.mark.parametrize(("thinking", "tokens"), [(True, 1200), (False, 16)])
def test_a_dry_run_counts_the_thinking_before_a_direct_answer(job, thinking, tokens):
    assert job(1, "direct", thinking=thinking, expected_tokens=1200).dry_run().completion_tokens == tokens
