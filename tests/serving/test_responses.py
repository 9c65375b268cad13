"""The Responses API through the proxy, with the real openai client."""

import logging

import openai
import pytest
from openai.types.responses import Response

from polyroute.money import Price, Prices
from tests import tickets
from tests.proxy import EVERYDAY, get, proxy, sse, trained
from tests.server import completion
from tests.tickets import SYSTEM, TICKET

pytestmark = pytest.mark.slow
ASKED = {"model": "dear", "instructions": SYSTEM["content"], "input": TICKET}
TOOL = {"type": "function", "name": "look_up", "parameters": {"type": "object"}}


def texts(request):
    contents = [item["content"] for item in request.body["input"]]
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


def test_a_routed_reply_has_the_sdks_type_and_the_models_token_details(models):
    cheap, _, both = models
    body = completion("refund")
    body["usage"] |= {"prompt_tokens_details": {"cached_tokens": 80}}
    body["usage"] |= {"completion_tokens_details": {"reasoning_tokens": 40}}
    cheap.script(body)
    with proxy(tickets.router(), both) as client:
        raw = client.responses.with_raw_response.create(**ASKED, prompt_cache_retention="24h")
        usage = Response.model_validate_json(raw.text).usage
        assert (usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens) == (
            80,
            40,
        )
        assert cheap.requests[0].body["prompt_cache_retention"] == "24h"
        stored = client.responses.with_raw_response.create(**ASKED, store=True)
        assert stored.headers["x-polyroute-reason"] == "responses/store"


def test_a_routed_turn_is_continued_on_another_proxy_and_only_by_its_owner(models, tmp_path, caplog):
    _, dear, both = models
    caplog.set_level(logging.INFO, "polyroute")
    with proxy(tickets.router(), both, root=tmp_path) as client:
        first = client.responses.create(**ASKED, user="anna")
    assert first.id[-30:] not in caplog.text and "mode=routed" in caplog.text
    follow_up = {"model": "dear", "input": "Warum?", "previous_response_id": first.id}
    with proxy(tickets.router(), both, root=tmp_path, key="") as client:
        for stranger, user in ((client.with_options(api_key="other"), "anna"), (client, "ben")):
            with pytest.raises(openai.NotFoundError):
                stranger.responses.create(**follow_up, user=user)
        with pytest.raises(openai.NotFoundError):
            client.with_options(api_key="other").responses.retrieve(first.id)
        assert not dear.requests

        client.responses.create(**follow_up, user="anna")
        assert texts(dear.requests[-1]) == [TICKET, "refund", "Warum?"]
        client.responses.create(input=[{"type": "item_reference", "id": first.output[0].id}], user="anna")
        assert texts(dear.requests[-1]) == ["refund"] and "id" not in dear.requests[-1].body["input"][0]
        assert client.responses.retrieve(first.id).output_text == "refund"
        client.responses.delete(first.id)
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(first.id)


def test_a_provider_without_the_api_gets_the_chat_twin_with_its_tools(models):
    _, dear, both = models
    call = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": '{"a": 1}'}}
    dear.script(completion(None, "tool_calls", tool_calls=[call]), "Morgen.")
    with proxy(tickets.router(), both, {"responses_api": None}) as client:
        with client.responses.stream(model="dear", input=EVERYDAY, tools=[TOOL], store=True) as stream:
            first = stream.get_final_response()
        assert [(each.call_id, each.name, each.arguments) for each in first.output] == [
            ("call_1", "look_up", '{"a": 1}')
        ]
        result = [{"type": "function_call_output", "call_id": "call_1", "output": "unterwegs"}]
        second = client.responses.create(model="dear", input=result, previous_response_id=first.id)
        assert second.output_text == "Morgen."
        with pytest.raises(openai.BadRequestError, match="no Responses API"):
            client.responses.create(model="dear", input="Hallo", tools=[{"type": "web_search"}])
    assert {request.path for request in dear.requests} == {"/v1/chat/completions"}
    assert dear.requests[0].body["tools"][0]["function"]["name"] == "look_up"
    assert [each["role"] for each in dear.requests[1].body["messages"]] == ["user", "assistant", "tool"]


def test_a_routed_request_keeps_its_tools_and_gets_the_calls(models):
    cheap, _, both = models
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": TOOL["parameters"]}}]
    call = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    said = completion(None, "tool_calls", tool_calls=[call])
    rows = [
        {
            **row,
            "request": {**row["request"], "tools": tools},
            "task": "tools",
            "options": None,
            "response": said,
        }
        for row in tickets.rows("label")
    ]
    limits = "policy.max_disagreement=0.2", "policy.max_calls=1", "policy.language_tolerance=100"
    prices = Prices({model: Price(input=price, output=price) for model, price in tickets.PRICES.items()})
    router = trained(rows, tickets.ROUTES, "economy", *limits, reference=tickets.ROUTES[1], prices=prices)
    cheap.script(said)
    with proxy(router, both) as client:
        reply = client.responses.create(**ASKED, tools=[TOOL])
    assert [(each.type, each.call_id) for each in reply.output] == [("function_call", "call_1")]
    assert (reply.polyroute["route"], cheap.requests[0].body["tools"]) == ("cheap/as_is", tools)


def test_the_proxy_keeps_the_turns_of_a_provider_that_stores_none(models):
    _, dear, both = models
    said = {"id": "gen-1", "output": [{"role": "assistant", "content": "Morgen."}]}
    dear.parts = [sse(type="response.completed", response=said)]
    with proxy(tickets.router(), both, {"responses_api": "stateless"}) as client:
        list(client.responses.create(input=EVERYDAY, stream=True, store=True))
        list(client.responses.create(input="Wann?", stream=True, previous_response_id="gen-1"))
    assert texts(dear.requests[1]) == [EVERYDAY, "Morgen.", "Wann?"]
    assert not any(each.body["store"] or "previous_response_id" in each.body for each in dear.requests)


def test_the_rest_of_the_api_is_passed_through(models):
    _, dear, both = models
    with proxy(tickets.router(), both) as client:
        client.conversations.create()
        client.conversations.items.list("conv_1", limit=2)
        client.responses.retrieve("resp_1")
        client.responses.input_tokens.count(model="dear", input="a")
        client.responses.compact(model="dear", input="a")
        assert get(client, "/v1/responses/a%2F..%2F..%2Ffiles").status_code == 404
    assert [request.path.removeprefix("/v1/") for request in dear.requests] == [
        *("conversations", "conversations/conv_1/items?limit=2", "responses/resp_1"),
        *("responses/input_tokens", "responses/compact"),
    ]
    assert dear.requests[-2].body["model"] == "dear-id"
