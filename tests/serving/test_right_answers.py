"""What a client gets when a stream is cut, a reply is unreadable, a model is named or a reader stalls."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest
from starlette.testclient import TestClient

from polyroute import Endpoint, Project
from polyroute.base.errors import UserError
from polyroute.serving import exchange, service
from polyroute.serving.app import create_app
from polyroute.serving.settings import Settings
from tests import tickets
from tests.proxy import EVERYDAY, HEADERS, chat, get, metric, post, proxy, sse, wait_until
from tests.serving.test_served_logs import DOWN, ask, stream_of
from tests.tickets import SYSTEM, TICKET

pytestmark = pytest.mark.slow
OPENING = sse({"role": "assistant"})
CUT_ENDINGS = (
    [],
    [b'data: {"choices": [{"del'],
    [sse({}, "abort"), b"data: [DONE]\n\n"],
    [sse(error={"message": "overloaded"}), b"data: [DONE]\n\n"],
)


def test_a_token_limit_has_the_providers_name_and_a_passed_request_requires_nothing(models):
    cheap, dear, both = models
    with proxy(tickets.router(), both, {"require_parameters": True}) as client:
        ask(client, max_completion_tokens=9)
        post(client, max_completion_tokens=9)
    [routed], [passed] = cheap.requests, dear.requests
    assert routed.body.keys() - passed.body.keys() == {"provider"}
    assert routed.body["max_tokens"] == 9 and "max_completion_tokens" not in passed.body


def test_a_cut_stream_is_failed_over_before_its_first_text_and_an_error_after_it(models, tmp_path):
    cheap, dear, both = models
    for ending in CUT_ENDINGS:
        with proxy(tickets.router(), both, record=tmp_path / "t.jsonl") as client:
            dear.parts = cheap.parts = [sse({"content": "refund"}), *ending]
            for before in ([], [SYSTEM]):
                with pytest.raises(openai.APIError, match=r"no whole reply|did not answer"):
                    list(chat(client, TICKET, before, stream=True))
            assert (tmp_path / "t.jsonl").read_bytes() == b""
        with proxy(tickets.router(), both) as client:
            dear.parts, cheap.parts = [OPENING, *ending], stream_of("Hallo")
            assert post(client, stream=True).content == b"".join(cheap.parts)


def test_a_cut_responses_stream_is_an_error(models):
    _, dear, both = models
    dear.parts = [b'data: {"type": "response.output_text.delta", "delta": "Hal"}\n\n']
    with proxy(tickets.router(), both) as client, pytest.raises(openai.APIError, match="no whole reply"):
        list(client.responses.create(input=EVERYDAY, stream=True))


def test_an_unreadable_reply_goes_to_the_reference(models):
    cheap, dear, both = models
    refusal = "I am sorry, but I cannot help with that."
    cheap.script(refusal)
    with proxy(tickets.router(), both) as client:
        reply = chat(client, TICKET, [SYSTEM])
        assert reply.choices[0].message.content == "refund"
        assert (reply.polyroute["asked"], reply.polyroute["calls"]) == (list(tickets.ROUTES), 2)
        cheap.parts, dear.parts = stream_of(refusal), stream_of("refund")
        assert ask(client, stream=True).content == b"".join(dear.parts)


def test_a_named_model_answers_or_fails_and_an_unknown_one_is_not_found(models):
    cheap, dear, both = models
    with proxy(tickets.router(), both) as client:
        unknown = post(client, model="other")
        assert unknown.status_code == 404 and "default_model=dear" in unknown.text and not dear.requests
        modes = [ask(client, model=name).headers["x-polyroute-mode"] for name in ("dear", "any", "cheap")]
        assert modes == ["routed", "routed", "passed"]
        dear.script(DOWN)
        assert post(client, model="dear-id").status_code == 500 and len(cheap.requests) == 3
    with proxy(tickets.router(), both, default_model="cheap") as client:
        assert post(client, model="other").json()["id"] == "cheap"


def test_a_header_skips_routing_and_a_screenshot_passes(models):
    cheap, dear, both = models
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 300_000}}]
    with proxy(tickets.router(), both) as client:
        reply = chat(client, TICKET, [SYSTEM], extra_headers={"x-polyroute-route": "reference"})
        assert (reply.id, reply.polyroute["reason"]) == ("dear", "requested")
        with pytest.raises(openai.BadRequestError, match="only the value"):
            chat(client, TICKET, [SYSTEM], extra_headers={"x-polyroute-route": "cheap"})
        assert chat(client, image, [SYSTEM]).id == "dear" and dear.requests[-1].prompt == image
    assert not cheap.requests


def test_keep_alives_reach_a_client_while_any_route_may_still_answer(models, monkeypatch):
    cheap, dear, both = models
    monkeypatch.setattr(exchange, "_KEEP_ALIVE_SECONDS", 0.05)
    dear.parts = stream_of("refund")
    with proxy(tickets.router(), both, {"retries": 0}) as client:
        for ending in (b"".join(dear.parts), b'"error"'):
            cheap.parts = [sse({"content": "ref"}), heard := threading.Event()]
            with chat(client.with_streaming_response, TICKET, [SYSTEM], stream=True) as reply:
                parts = reply.iter_bytes()
                assert next(parts).startswith(b": keep-alive\n\n")
                heard.set()
                assert ending in b"".join(parts)
            dear.parts = None
            dear.script(DOWN)


def test_a_stalled_reader_holds_no_place_and_a_full_proxy_is_not_ready(models):
    _, dear, both = models
    dear.parts = [*[sse({"content": "x" * 500_000})] * 14, *stream_of("Ende")]
    body = json.dumps({"stream": True, "messages": [{"role": "user", "content": EVERYDAY}]})
    head = "".join(f"{name}: {value}\r\n" for name, value in {**HEADERS, "content-length": len(body)}.items())
    with (
        proxy(tickets.router(), both, {"concurrency": 1}, max_queue=0, deadline=20) as client,
        ExitStack() as stack,
        ThreadPoolExecutor() as pool,
    ):
        reader = stack.enter_context(socket.create_connection((client.base_url.host, client.base_url.port)))
        reader.sendall(f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n{head}\r\n{body}".encode())
        wait_until(lambda: metric(client, "model_calls_total", model="dear"))
        dear.parts = None
        assert post(client, model="dear").json()["id"] == "dear"

        may_end = threading.Event()
        for server, _ in both.values():
            server.reply = lambda request: may_end.wait(10) and "Hallo"
        held = [pool.submit(post, client, model=name) for name in both]
        wait_until(lambda: metric(client, "requests_in_progress") == 2)
        assert get(client, "/ready").status_code == 503
        may_end.set()
        assert [each.result().status_code for each in held] == [200, 200]
        assert get(client, "/ready").status_code == 200


def test_without_a_key_it_neither_listens_on_a_network_nor_answers_to_a_foreign_domain(root, monkeypatch):
    monkeypatch.delenv("POLYROUTE_API_KEY", raising=False)
    monkeypatch.setattr(service, "_listen", lambda *_: pytest.fail("It must refuse before it listens."))
    with pytest.raises(UserError, match="api_key_env=null"):
        Project(root).serve("provider=vllm", route="native", host="0.0.0.0")

    endpoints = {
        name: Endpoint(id=name, provider={"base_url": "http://127.0.0.1"}) for name in tickets.PRICES
    }
    client = TestClient(
        create_app(tickets.router(), endpoints, settings=Settings(allowed_hosts=["my.example"]))
    )
    hosts = ("localhost:8080", "[::1]:80", "127.0.0.1", "MY.example:1", "other.example", "127.0.0.1.example")
    statuses = [client.get("/v1/models", headers={"host": host}).status_code for host in hosts]
    assert statuses == [200, 200, 200, 200, 403, 403]
    assert client.post("/v1/responses", json={}, headers={"host": "other.example"}).status_code == 403
