"""Which price a response has, and what a dry run expects."""

import json
import re
from functools import partial

import pytest

from polyroute import Endpoint, Response, UserError
from polyroute.money import SHORTEST_LONG_PROMPT, Price, Prices, list_price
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


def test_a_given_price_outranks_a_reported_or_logged_cost_and_a_models_own_does_not(server, job):
    server.script(completion("7") | {"usage": {"prompt_tokens": 100, "completion_tokens": 50, "cost": 0.5}})
    responses = only_response(job()), Response("7", prompt_tokens=100, completion_tokens=50, cost=0.5)
    for given, cost in (({}, 0.5), ({"m": Price(call=3)}, 3), ({"m": Price(input=0, output=0)}, 0)):
        price = Prices(given, PRESETS).for_route(NATIVE)
        assert [price.of(each) for each in responses] == [cost, cost]


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0.5, "prompt_tokens": 10, "completion_tokens": 10}, 0.5),
        ({"prompt_tokens": 1_000_000, "completion_tokens": 500_000}, 6),
        ({"prompt_tokens": 10, "steps": ("a translation",)}, 0.02),
        ({"cost": 0.0}, 0.01),
        ({"recorded_calls": 0}, 0),
    ],
)
def test_without_a_given_price_a_response_costs_what_was_recorded_else_its_tokens_else_its_calls(
    fields, cost
):
    assert Price(input=2, output=8, call=0.01, is_preset=True).of(Response("", **fields)) == cost


def test_an_unknown_price_is_not_zero_and_the_most_exact_name_wins():
    prices = Prices({"big": Price(call=1, input=2), "big/native": Price(call=3)})
    assert prices.for_route(Route.parse("native@2", "big")) == Price(call=3, input=2)
    assert prices.for_route(Route.parse("small/native", "big")).of(Response("")) is None


def test_the_prices_of_a_training_rank_between_the_given_and_the_models_own():
    given_then, own_then = {"native": Price(call=2)}, {"native": Price(call=2, is_preset=True)}
    assert Prices({}, PRESETS, given_then).for_route(NATIVE) == Price(call=2)
    assert Prices({"m": Price(call=3)}, PRESETS, given_then).for_route(NATIVE) == Price(call=3)
    assert Prices({}, PRESETS, own_then).for_route(NATIVE).input == 100
    assert Prices({}, {}, own_then).for_route(NATIVE).of(Response("7")) == 2


def test_an_unknown_cost_is_never_zero_and_half_a_price_is_refused(caplog):
    assert Prices().for_route(NATIVE).of(Response("7", prompt_tokens=1, completion_tokens=1)) is None
    assert Price(input=1, output=1).of(Response("7")) is None
    assert Price(input=1, output=7).of(Response("7", cost=0.5)) == 0.5
    assert "no token counts" in caplog.text
    with pytest.raises(UserError, match="price of m is incomplete"):
        Prices({"m": Price(input=1)}).for_route(NATIVE)


@pytest.mark.parametrize(
    ("model", "entry"),
    [
        (("gpt-4o-mini-2024-07-18",), "gpt-4o-mini at OpenAI"),
        (("gpt-4o-mini", "custom", "http://127.0.0.1:1/v1"), "gpt-4o-mini at OpenAI"),
        (
            ("openai/gpt-4o-mini", "custom", "https://openrouter.ai/api/v1"),
            "openai/gpt-4o-mini at OpenRouter",
        ),
        (("gpt-4o-mini", "anthropic"), None),
        (("mine", "openai"), None),
        (("mine",), None),
    ],
)
def test_a_list_price_is_that_of_the_provider_or_else_of_the_maker(model, entry):
    listed = list_price(*model)
    assert (listed and listed.entry) == entry
    assert listed is None or (listed.price.input, listed.price.output) == (0.15, 0.6)


@pytest.mark.parametrize("tokens", [1000, 200_000, 200_001])
def test_a_long_prompt_is_reserved_and_counted_at_its_tier_of_the_list_price(tokens):
    from genai_prices import Usage, calc_price

    model, price = "gemini-2.5-pro", list_price("gemini-2.5-pro").price
    bill = float(calc_price(Usage(input_tokens=tokens, output_tokens=100), model).total_price)
    prices = {"input_price": price.input, "output_price": price.output}
    endpoint = Endpoint(id=model, name="m", provider={"base_url": "http://127.0.0.1:1/v1"}, **prices)
    counts = {"prompt_tokens": tokens, "completion_tokens": 100}
    assert endpoint.cost(completion("7") | {"usage": counts}) == pytest.approx(bill)
    request = {"messages": [{"role": "user", "content": "x" * tokens}], "max_tokens": 100}
    assert endpoint.worst_case_of(request).cost >= bill
    stored = Price(**json.loads(price.model_dump_json()))
    assert stored.of(Response("7", **counts)) == pytest.approx(bill)
    assert price.updated(Price(input=1, output=0)).of(Response("7", **counts)) == tokens / 1e6


def test_no_list_price_rises_for_a_prompt_that_counts_as_short():
    from genai_prices.data_snapshot import get_snapshot

    starts = re.findall(r"Tier\(start=(\d+)", repr(get_snapshot().providers))
    assert min(map(int, starts)) >= SHORTEST_LONG_PROMPT


@pytest.mark.parametrize(("thinking", "tokens"), [(True, 1200), (False, 16)])
def test_a_dry_run_counts_the_thinking_before_a_direct_answer(job, thinking, tokens):
    assert job(1, "direct", thinking=thinking, expected_tokens=1200).dry_run().completion_tokens == tokens
