"""The real proxy, between the real openai client and a loopback upstream."""

import json
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import openai
import pytest

from polyroute import Endpoint, Router
from polyroute.exchange.importer import import_responses
from polyroute.rows.layout import Layout
from polyroute.serving.routers import fixed_router
from polyroute.store import Store
from tests import toy
from tests.conftest import REPOSITORY, read_rows
from tests.proxy import (
    EVERYDAY,
    HEADERS,
    KEY,
    STALL,
    LiveServer,
    chat,
    get,
    metric,
    post,
    proxy,
    sse,
    sums_router,
    trained,
    wait_until,
)
from tests.server import completion
from tests.toy import QUESTION, RIGHT, WRONG

pytestmark = pytest.mark.slow
TRANSLATED = f"<translation>{toy.ENGLISH.format(4, 5)}</translation>\n{RIGHT}"
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {}}}]
HISTORY = [{"role": "user", "content": "Hallo"}, {"role": "assistant", "content": "Hi"}]
CALL_COST = 150e-6


def one_strategy(name):
    return fixed_router(toy.strategy(name), Endpoint(id="id", name="toy", provider={"base_url": "http://x"}))


@pytest.fixture(scope="module")
def router():
    return sums_router()


@pytest.fixture(scope="module")
def open_router():
    """It learned that `translate` is the better route for free text, and asks one route only."""
    rows = [
        {
            **row,
            "task": "open",
            "answer": None,
            "score": float(row["strategy"] == "translate" or number % 3 == 0),
        }
        for number, row in enumerate(toy.rows(20, routes=toy.ROUTES[:2]))
    ]
    return trained(rows, toy.ROUTES[:2], "upfront", "policy.fallback=false")


@pytest.fixture
def upstream():
    with LiveServer() as server:
        server.reply = lambda request: WRONG if "translation:" in request.prompt else RIGHT
        yield server


@pytest.fixture
def client(router, upstream):
    with proxy(router, upstream) as opened:
        yield opened


def test_it_answers_and_names_the_route(client, upstream):
    raw = chat(client.with_raw_response)
    reply = raw.parse()
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == (RIGHT, 300)
    assert raw.headers["x-polyroute-route"] == reply.polyroute["route"] == "native"
    assert [reply.polyroute[name] for name in ("answer", "language", "calls")] == ["9", "de", 2]
    assert all(KEY not in str(request.headers) for request in upstream.requests)


def test_a_routed_reply_can_be_streamed(client):
    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == RIGHT
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 300)


def test_routed_calls_keep_the_clients_settings_and_get_one_system_message(client, upstream):
    before = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."}]
    kept = {"max_tokens": 50, "reasoning_effort": "low", "user": "u1", "temperature": 0.5}
    plain = {"stop": [], "response_format": {"type": "text"}, "n": 1, "tools": TOOLS, "tool_choice": "none"}
    assert chat(client, before=before, **kept, **plain, extra_body={"top_k": 3}).polyroute["calls"] == 2
    for request in upstream.requests:
        [system, _] = request.body.pop("messages")
        assert system == {"role": "system", "content": "Be brief.\n\nBe kind."}
        assert request.body == {"model": "the-id", "top_k": 3, **kept}


def test_a_direct_route_keeps_its_own_limit_and_log_probabilities(upstream):
    body = completion("B")
    token = {"token": "B", "logprob": -0.1}
    body["choices"][0]["logprobs"] = {"content": [{**token, "top_logprobs": [token]}]}
    upstream.script(body)
    with proxy(one_strategy("direct"), upstream, translate_reply=True) as client:
        text = "Welche Farbe hat der Schnee?\n(1) schwarz\n(2) weiß\nAntwort:"
        reply = chat(client, text, max_completion_tokens=900, logprobs=False)
    [request] = upstream.requests
    assert [request.body.get(name) for name in ("max_tokens", "logprobs", "top_logprobs")] == [16, True, 20]
    assert request.prompt.endswith("Schnee?\nA. schwarz\nB. weiß")
    assert (reply.choices[0].message.content, reply.polyroute["answer"]) == ("(2) weiß", "B")


def test_a_task_that_was_not_trained_on_is_routed_only_if_the_caller_names_it(client, upstream):
    upstream.script("Answer: B")
    text = f"{QUESTION}\nA) 8\nB) 9"
    assert chat(client, text).polyroute["route"] == "direct"
    assert chat(client, text, extra_body={"polyroute": {"task": "choice"}}).polyroute["answer"] == "B"
    upstream.script("Answer: Köln")
    details = {"polyroute": {"language": "de", "context": "Der Dom steht in Köln."}}
    assert chat(client, "Wo?", extra_body=details).polyroute["answer"] == "Köln"


def test_what_is_not_routed_goes_up_and_comes_back_whole(client, upstream):
    answer = completion("Use <think> tags.", tool_calls=[{"id": "1", "type": "function"}]) | {"novel": [1]}
    upstream.script((200, answer, {"x-request-id": "abc"}))
    image = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    cases = [
        ("english", toy.ENGLISH.format(4, 5), {}),
        ("free-form", EVERYDAY, {"reasoning_effort": "low", "unknown": {"a": None}, "temperature": None}),
        ("free-form", image, {}),
        ("free-form", QUESTION, {"n": 2}),
        ("free-form", QUESTION, {"logprobs": True}),
        ("free-form", QUESTION, {"stop": ["\n"]}),
        ("free-form", QUESTION, {"response_format": {"type": "json_object"}}),
        ("tools", QUESTION, {"tools": TOOLS}),
        ("multi-turn", None, {"messages": [*HISTORY, {"role": "user", "content": QUESTION}]}),
        (
            "multi-turn",
            None,
            {"messages": [{"role": "developer", "content": "x", "name": "y"}, *HISTORY * 2]},
        ),
    ]
    for reason, text, fields in cases:
        reply = post(client, text, **fields)
        routing = {"route": "direct", "reason": reason, "calls": 1, "cost": CALL_COST}
        assert (reply.json(), reply.headers["x-request-id"]) == ({**answer, "polyroute": routing}, "abc")
        sent = {"messages": [{"role": "user", "content": text}], **fields}
        assert upstream.requests.pop().body == {**sent, "model": "the-id"}
    assert not upstream.requests
    named = chat(client, before=HISTORY, extra_body={"polyroute": {"task": "number"}})
    assert named.polyroute["reason"] == "multi-turn"


def test_a_question_among_tools_is_routed_if_the_user_says_so(router, upstream):
    with proxy(router, upstream, route_with_tools=True) as client:
        assert chat(client, tools=TOOLS).polyroute["route"] == "native"
        assert not any("tools" in request.body for request in upstream.requests)
        assert chat(client, tools=TOOLS, tool_choice="required").polyroute["reason"] == "tools"
        assert chat(client, EVERYDAY, tools=TOOLS).polyroute["route"] == "direct"
        assert upstream.requests[-1].body["tools"] == TOOLS


def test_an_unrouted_stream_arrives_as_it_is_sent(client, upstream):
    first, rest = sse({"content": "<think>"}), [b": ping\n\n", sse({}, "stop"), b"data: [DONE]\n\n"]
    upstream.parts = [first, seen := threading.Event(), *rest]
    with chat(client.with_streaming_response, EVERYDAY, stream=True) as reply:
        parts = reply.iter_bytes()
        assert (next(parts), reply.headers["x-polyroute-reason"]) == (first, "free-form")
        seen.set()
        assert b"".join(parts) == b"".join(rest)
    assert metric(client, "cost_dollars_total", route="direct") > 0


def test_a_stream_that_breaks_off_is_an_error(client, upstream):
    upstream.parts = [sse({"content": "Hallo"}), None]
    with pytest.raises(openai.APIError, match="no whole reply"):
        list(chat(client, EVERYDAY, stream=True))


@pytest.mark.parametrize("status", [400, 429])
def test_an_upstream_refusal_reaches_the_client_without_a_retry(client, upstream, status):
    body = {"error": {"message": "No.", "code": "its_own"}}
    upstream.script((status, body, {"retry-after": "7"}))
    for text, calls in ((EVERYDAY, 1), (QUESTION, 2)):
        upstream.requests.clear()
        reply = post(client, text)
        assert (reply.status_code, reply.headers["retry-after"], reply.json()) == (status, "7", body)
        assert len(upstream.requests) == calls


def test_failures_upstream(client, upstream):
    upstream.reply = lambda request: WRONG if "translation:" in request.prompt else (500, {}, {})
    assert chat(client).polyroute["missing"] == ["native"]
    upstream.script((500, {}, {}), RIGHT)
    assert chat(client).polyroute["missing"] == []
    upstream.script((500, {}, {}))
    assert (post(client, QUESTION).status_code, post(client).status_code) == (502, 500)


def test_the_providers_key_never_reaches_the_client(router, upstream, monkeypatch):
    monkeypatch.setenv("UPSTREAM_KEY", secret := "sk-upstream/0123456789abcdef")
    with proxy(router, upstream, {"api_key_env": "UPSTREAM_KEY"}) as client:
        for status, expected in ((400, 400), (401, 502)):
            upstream.script((status, {"error": {"message": f"Bad: {secret}"}}, {"x-echo": secret}))
            for reply in (post(client), post(client, QUESTION)):
                assert reply.status_code == expected and secret not in f"{reply.text}{reply.headers}"


def test_the_translation_is_hidden_and_the_reply_can_be_put_into_the_users_language(upstream):
    german = "Wir zählen sie zusammen.\nAntwort: 9"
    upstream.reply = lambda request: german if "reply into German" in request.prompt else TRANSLATED
    with proxy(one_strategy("translate"), upstream, translate_reply=False) as client:
        reply = chat(client)
    assert (reply.choices[0].message.content, reply.polyroute["raw"]) == (RIGHT, TRANSLATED)
    with proxy(one_strategy("translate"), upstream) as client:
        reply = chat(client)
        assert upstream.requests[-1].prompt.endswith(f".\n\n{RIGHT}")
        assert (reply.choices[0].message.content, reply.polyroute["translated"]) == (german, True)
        assert (reply.usage.total_tokens, reply.polyroute["cost"]) == (300, 2 * CALL_COST)
        upstream.script(TRANSLATED, (500, {}, {}))
        assert chat(client).choices[0].message.content == RIGHT
        upstream.script(f"Anna hat zuerst vier Äpfel und kauft dann fünf dazu. {german}")
        assert chat(client).polyroute["calls"] == 1


def test_an_open_router_takes_a_chat_and_streams_the_answer_alone(open_router, upstream):
    text = "Schreibe mir bitte ein Gedicht über den Herbst."
    opening, ending = "Die Blätter fallen leise von den Bäumen", ", der Wind weht kalt."
    written = ["<translation>A poem</translation> Let me see. <ans", f"wer>\n{opening}", f"{ending}</answer>"]
    upstream.script("".join(written))
    with proxy(open_router, upstream) as client:
        reply = chat(client, text, HISTORY)
        assert (reply.choices[0].message.content, reply.polyroute["task"]) == (opening + ending, "open")
        assert upstream.requests[-1].body["messages"][:-1] == HISTORY

        *first, last = (sse({"content": part}) for part in written)
        usage = sse(usage={"prompt_tokens": 100, "completion_tokens": 50})
        upstream.parts = [*first, seen := threading.Event(), last, sse({}, "stop"), usage]
        shown = ""
        for chunk in chat(client, text, HISTORY, stream=True):
            shown += chunk.choices[0].delta.content or ""
            if shown:
                seen.set()
        assert (shown, chunk.polyroute["route"], chunk.polyroute["cost"]) == (
            opening + ending,
            "translate",
            CALL_COST,
        )

        upstream.parts = None
        upstream.script((429, {}, {"retry-after": "3"}))
        assert post(client, text, stream=True).status_code == 429


def test_audits_of_free_text_are_compared_by_the_users_function(open_router, upstream):
    upstream.reply = lambda request: f"<answer>{len(request.prompt)} Blätter</answer>"
    against_native = Router(replace(open_router.saved, best="native"))
    with proxy(against_native, upstream, audit={"share": 1, "function": lambda *_: 0.75}) as client:
        chat(client, "Schreibe mir bitte ein Gedicht über den Herbst.")
        wait_until(lambda: metric(client, "audit_compared", language="all"))
        assert metric(client, "audit_disagreement", language="de") == 0.25


def test_a_router_of_the_first_format_routes_word_problems_only(upstream):
    old = Router.load(REPOSITORY / "tests/released/1/routers/verify-blend.json")
    with proxy(old, upstream, translate_reply=False) as client:
        assert [chat(client, text).polyroute["calls"] for text in (QUESTION, EVERYDAY)] == [2, 1]


@pytest.mark.parametrize(("text", "calls"), [(QUESTION, 2), (EVERYDAY, 1)])
def test_a_client_that_leaves_cancels_its_calls(client, upstream, text, calls):
    upstream.parts = [STALL]
    body = json.dumps({"messages": [{"role": "user", "content": text}]})
    head = "".join(f"{name}: {value}\r\n" for name, value in {**HEADERS, "content-length": len(body)}.items())
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n{head}\r\n{body}".encode())
        wait_until(lambda: len(upstream.requests) == calls)
    wait_until(lambda: len(upstream.dropped) == calls and metric(client, "errors_total", status="499"))
    assert metric(client, "calls_total") == calls


def test_overload_is_refused_and_a_request_ends_at_its_deadline(router, upstream):
    upstream.parts = [STALL]
    with (
        proxy(router, upstream, {"concurrency": 1}, max_queue=1, deadline=1.5) as client,
        ThreadPoolExecutor() as pool,
    ):
        held = [pool.submit(post, client) for _ in range(2)]
        wait_until(lambda: metric(client, "requests_in_progress") == 2)
        refused = post(client)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert [each.result().status_code for each in held] == [504, 504]
        wait_until(lambda: upstream.dropped)
        upstream.parts = None
        assert post(client).status_code == 200


def test_past_the_spending_limit_it_refuses_or_asks_the_cheapest_route(router, upstream):
    written, usage = upstream.reply, {"prompt_tokens": 100, "completion_tokens": 4000}
    upstream.reply = lambda request: {**completion(written(request)), "usage": usage}
    spending = {"limit": 3.5 * 4100e-6, "per": "hour"}
    with proxy(router, upstream, spending=spending) as client:
        replies = [post(client, text) for text in (QUESTION, EVERYDAY, EVERYDAY, QUESTION)]
    assert ([reply.status_code for reply in replies], len(upstream.requests)) == ([200, 200, 429, 429], 3)
    assert 3500 < int(replies[-1].headers["retry-after"]) <= 3600
    two_calls_first = {**router.saved.strategies, "native": toy.strategy("self_translate")}
    dearer = Router(replace(router.saved, strategies=two_calls_first))
    with proxy(dearer, upstream, spending={**spending, "then": "cheapest"}) as client:
        assert [chat(client).polyroute["asked"] for _ in range(2)] == [["native", "translate"], ["translate"]]


def test_each_request_is_logged_and_counted_without_its_text(client, upstream, caplog):
    caplog.set_level(logging.INFO, "polyroute.serving.monitoring")
    reply = chat(client)
    upstream.script((429, {}, {}))
    post(client)
    own = {"route": "native", "mode": "routed", "language": "de"}
    assert metric(client, "calls_total", **own) == 2
    assert metric(client, "tokens_total", kind="prompt", **own) == 200
    assert metric(client, "cost_dollars_total", **own) == 2 * CALL_COST
    assert metric(client, "model_cost_dollars_total", model="toy", purpose="live") == 2 * CALL_COST
    assert (
        metric(client, "request_seconds_count", route="native")
        == metric(client, "errors_total", status="429")
        == 1
    )
    routed, refused = (record.message for record in caplog.records if record.name.endswith("monitoring"))
    assert routed.startswith("status=200 route=native language=de calls=2 tokens=300 cost=0.000300")
    assert routed.endswith(reply.id) and "Anna" not in caplog.text
    assert refused.startswith("status=429 route=direct reason=free-form calls=0")


def test_a_recording_has_only_the_allowed_fields_of_a_request(router, upstream, tmp_path, caplog):
    with proxy(router, upstream, record=tmp_path / "traffic.jsonl") as client:
        chat(client, extra_body={"fallbacks": [{"api_key": "SECRET"}]})
    recorded = (tmp_path / "traffic.jsonl").read_text()
    assert "messages" in recorded and "SECRET" not in recorded + caplog.text and "fallbacks" in caplog.text


def test_recorded_traffic_can_be_imported_past_a_torn_row(router, upstream, tmp_path):
    root = tmp_path
    with proxy(router, upstream, record=root / "traffic.jsonl") as client:
        routed = [chat(client, before=[{"role": "system", "content": "Be brief."}]), chat(client)]
        chat(client, EVERYDAY)
    rows = read_rows(root / "traffic.jsonl")
    assert {(row["id"], row["strategy"], row["response"]) for row in rows[:4]} == {
        (reply.id, *pair) for reply in routed for pair in (("native", RIGHT), ("translate", WRONG))
    }
    first = rows[0]
    assert (first["router"], first["audited"], first["system"]) == (router.saved.id, False, "Be brief.")
    assert first["confidence"] == routed[0].polyroute["confidence"] and first["time"].endswith("+00:00")
    assert [row["chosen"] for row in rows[:2]] == [True, False]
    assert [rows[4][name] for name in ("question", "language", "response")] == [EVERYDAY, "de", RIGHT]
    with (root / "traffic.jsonl").open("ab") as file:
        file.write('{"id": "torn", "question": "Ä'.encode()[:-1])
    with proxy(router, upstream, record=root / "traffic.jsonl") as client:
        chat(client)
    import_responses(root / "traffic.jsonl", store := Store(root / "store"), Layout())
    assert sorted(len(shard.read().rows) for shard in store.shards()) == [1, 3, 3]


def test_the_key_guards_all_but_health(client, upstream):
    assert [model.id for model in client.models.list()] == ["toy"]
    for call in (lambda c: c.models.list(), chat):
        with pytest.raises(openai.AuthenticationError):
            call(client.with_options(api_key="wrong"))
    assert get(client, "/metrics", {}).status_code == 401
    assert get(client, "/health", {}).json() == {"status": "ok"}
    assert get(client, "/ready", {}).json() == {"status": "ready"}
    assert not upstream.requests


def test_bad_requests(client, upstream):
    nested = json.loads("[" * 500 + "]" * 500)
    for fields in [
        *({"temperature": value} for value in (float("nan"), float("inf"), "NaN")),
        *({"polyroute": details} for details in ({"language": "??"}, {"task": "none"}, {"tsk": "number"})),
        {"messages": []},
        {"metadata": nested},
    ]:
        reply = post(client, QUESTION, **fields)
        assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")
    assert not upstream.requests


def test_an_oversized_request_is_refused_before_its_body_is_sent(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=20) as connection:
        head = f"Host: x\r\nAuthorization: Bearer {KEY}\r\nContent-Length: 999999999\r\n"
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunked = httpx2.post(
        f"{client.base_url}chat/completions", content=iter([b" " * 11_000_000] * 2), headers=HEADERS
    )
    assert chunked.status_code == 413


def test_concurrent_clients_each_get_their_own_answer(client, upstream):
    upstream.reply = lambda request: f"Answer: {request.prompt.split('hat ')[1].split()[0]}"
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda n: chat(client, toy.QUESTIONS["de"].format(n, 5)), range(40)))
    assert [reply.polyroute["answer"] for reply in replies] == [str(n) for n in range(40)]


def test_metrics_tell_the_strategy_direct_from_a_passed_request_and_bound_their_languages(upstream):
    upstream.script("9")
    direct = one_strategy("direct").saved
    with proxy(
        Router(replace(direct, strategies={"direct": toy.strategy("direct", "strategy.top_logprobs=0")})),
        upstream,
    ) as client:
        replies = [
            post(client, QUESTION, polyroute={"language": code, "task": "number"}) for code in ("de", "yo")
        ]
        replies.append(post(client))
        assert {reply.headers["x-polyroute-route"] for reply in replies} == {"direct"}
        assert [reply.headers["x-polyroute-mode"] for reply in replies] == ["routed", "routed", "passed"]
        for name in ("requests_total", "calls_total", "request_seconds_count"):
            assert [metric(client, name, route="direct", mode=mode) for mode in ("routed", "passed")] == [
                2,
                1,
            ]
        assert metric(client, "requests_total", language="other") == 2


def test_a_passed_request_keeps_the_models_hosts(router, upstream):
    with proxy(router, upstream, {"hosts": ["one"]}) as client:
        post(client)
    assert upstream.requests[0].body["provider"] == {"order": ["one"], "allow_fallbacks": False}


def test_concurrent_dear_requests_stay_within_the_limit(router, upstream):
    def reply(request):
        time.sleep(0.05)
        return {
            **completion("Ja."),
            "usage": {"prompt_tokens": 10, "completion_tokens": request.body["max_tokens"]},
        }

    upstream.reply = reply
    with proxy(router, upstream, spending={"limit": 0.01}) as client, ThreadPoolExecutor(12) as pool:
        assert post(client, max_tokens=10).status_code == 200
        assert post(client, max_tokens=20_000).status_code == 429
        statuses = [each.status_code for each in pool.map(lambda _: post(client, max_tokens=3000), range(12))]
        assert sorted(statuses) == [200] * 3 + [429] * 9
        assert 0.009 < metric(client, "cost_dollars_total") <= 0.01


def test_the_cheapest_route_is_the_one_that_was_measured_so(router, upstream):
    def reply(request):
        tokens = 3000 if "translation:" in request.prompt else 4000
        return {**completion(RIGHT), "usage": {"prompt_tokens": 100, "completion_tokens": tokens}}

    upstream.reply = reply
    with proxy(router, upstream, spending={"limit": 0.0095, "then": "cheapest"}) as client:
        assert len(chat(client).polyroute["asked"]) == 2
        assert chat(client).polyroute["asked"] == ["translate"]
    measured = {**router.saved.trained_on, "prices": {"native": 0.002, "translate": 0.001}}
    trained_so = Router(replace(router.saved, trained_on=measured))
    with proxy(trained_so, upstream, spending={"limit": 0, "then": "cheapest"}) as client:
        reply = post(client, QUESTION)
    assert (reply.json()["polyroute"]["asked"], reply.headers["x-polyroute-reason"]) == (
        ["translate"],
        "spending-limit",
    )


def test_a_plain_responses_request_is_routed_as_its_chat_twin(client, upstream):
    chat(client, before=[{"role": "system", "content": "Be brief."}], max_tokens=70)
    asked = {
        "model": "any",
        "instructions": "Be brief.",
        "max_output_tokens": 70,
        "tools": [],
        "store": False,
    }
    whole = client.responses.create(input=QUESTION, **asked)
    bodies = [json.dumps(request.body, sort_keys=True) for request in upstream.requests]
    assert set(bodies[:2]) == set(bodies[2:])
    assert (whole.output_text, whole.usage.total_tokens, whole.polyroute["route"]) == (RIGHT, 300, "native")
    items = [{"role": "user", "content": [{"type": "input_text", "text": QUESTION}]}]
    with client.responses.stream(input=items, **asked) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == RIGHT
    first = client.responses.create(model="any", input=QUESTION)
    upstream.script({"id": "resp_2"})
    client.responses.create(model="toy", input="Warum?", previous_response_id=first.id)
    asked_first, [replied], asked_next = (item["content"] for item in upstream.requests[-1].body["input"])
    assert (asked_first, replied["text"], asked_next) == (QUESTION, RIGHT, "Warum?")
    assert "previous_response_id" not in upstream.requests[-1].body


def test_other_paths_pass_through_under_the_same_key_and_meter(client, upstream):
    usage = {"input_tokens": 100, "output_tokens": 50}
    upstream.script({"id": "resp_1", "output": [], "usage": usage})
    for asked in ({"input": EVERYDAY}, {"input": QUESTION, "previous_response_id": "resp_0"}):
        assert client.responses.create(model="toy", **asked).id == "resp_1"
        assert upstream.requests.pop()[:2] == ("/v1/responses", {**asked, "model": "the-id"})
    upstream.script({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}})
    assert client.embeddings.create(model="embedder", input="a").data[0].embedding == [0.5]
    assert upstream.requests.pop().body["model"] == "embedder"
    upstream.script({"choices": [{"text": "b"}], "usage": {"prompt_tokens": 2, "completion_tokens": 1}})
    assert client.completions.create(model="toy", prompt="a").choices[0].text == "b"
    upstream.script({"id": "maker/other"})
    assert [client.models.retrieve(name).id for name in ("toy", "maker/other")] == ["toy", "maker/other"]
    assert [request.path for request in upstream.requests] == ["/v1/completions", "/v1/models/maker/other"]
    upstream.parts = [
        b"event: response.completed\n" + sse(type="response.completed", response={"usage": usage})
    ]
    [event] = client.responses.create(model="toy", input=EVERYDAY, stream=True)
    assert event.response.usage.output_tokens == 50
    assert metric(client, "cost_dollars_total") == pytest.approx(3 * CALL_COST + 10e-6)

    upstream.requests.clear()
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").embeddings.create(model="embedder", input="a")
    assert post(client, "x" * 20_000_000, "embeddings").status_code == 413
    assert (
        post(client, path="files").status_code
        == get(client, "/v1/models/a%2F..%2F..%2Ffiles").status_code
        == 404
    )
    assert not upstream.requests


def test_only_the_configured_origins_get_a_preflight(router, client, upstream):
    def allowed(client, origin):
        asked = {"origin": origin, "access-control-request-method": "POST"}
        asked["access-control-request-headers"] = "authorization, content-type"
        reply = httpx2.options(f"{client.base_url}chat/completions", headers=asked)
        return reply.is_success, reply.headers.get("access-control-allow-origin")

    page = "https://app.example"
    assert allowed(client, page) == (False, None)
    with proxy(router, upstream, cors_origins=[page]) as own:
        assert [allowed(own, page), allowed(own, "https://other.example")] == [(True, page), (False, None)]
