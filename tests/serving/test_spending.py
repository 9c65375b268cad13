"""The proxy's spending limit: what it counts, what it refuses, and that it holds over several proxies."""

import json
import multiprocessing
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pytest

from tests import tickets
from tests.proxy import HEADERS, LiveServer, get, metric, post, proxy, sse, sums_router, wait_until
from tests.server import Server, completion

pytestmark = pytest.mark.slow
# Dollars. A reply costs 0.00015, and a request with 50 tokens to write reserves about twice that.
LIMIT = {"limit": 0.002}


def test_the_limit_holds_over_two_proxies_and_a_restart(server, state):
    server.script("Ja.")

    def serving():
        return proxy(sums_router(), server, state=state, spending=LIMIT)

    with serving() as first, serving() as second:
        statuses = [post(client, max_tokens=50).status_code for _ in range(10) for client in (first, second)]
    assert statuses[:2] == [200, 200] and statuses[-2:] == [429, 429]
    with serving() as restarted:
        assert post(restarted, max_tokens=50).status_code == 429
    assert 0.0015 < len(server.requests) * 0.00015 <= LIMIT["limit"]


def test_a_proxy_without_a_limit_opens_no_database(server, tmp_path):
    server.script("Ja.")
    with proxy(sums_router(), server, root=tmp_path) as client:
        assert post(client).status_code == 200
    assert not list(tmp_path.glob("*.db"))


def test_a_streams_usage_is_asked_for_and_hidden_and_without_it_the_worst_case_counts():
    text, done = sse({"content": "Ja."}, "stop"), b"data: [DONE]\n\n"
    usage = sse(usage={"prompt_tokens": 100, "completion_tokens": 900})
    with LiveServer() as server, proxy(sums_router(), server) as client:
        server.parts = [text, usage, done]
        assert post(client, stream=True).content == text + done
        assert server.requests[0].body["stream_options"] == {"include_usage": True}
        assert (
            post(client, stream=True, stream_options={"include_usage": True}).content == text + usage + done
        )
        wait_until(lambda: metric(client, "cost_dollars_total") == pytest.approx(0.002))
        server.parts = [text, done]
        post(client, stream=True, max_tokens=100_000)
        wait_until(lambda: metric(client, "cost_dollars_total") > 0.102)


def test_under_a_limit_a_request_is_bounded_or_refused(server):
    def image(url):
        return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]

    unknown = {
        "previous_response_id": ("responses", {"input": "Hi", "previous_response_id": "resp_1"}),
        "conversation": ("responses", {"input": "Hi", "conversation": "conv_1"}),
        "prompt": ("responses", {"input": "Hi", "prompt": {"id": "pmpt_1"}}),
        "web_search": ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}),
        "input_file": ("responses", {"input": [{"role": "user", "content": [{"type": "input_file"}]}]}),
        "service_tier": ("chat/completions", {"service_tier": "priority"}),
        "plugins": ("chat/completions", {"plugins": [{"id": "web"}]}),
        "own-embedder": ("embeddings", {"input": "Hi", "model": "own-embedder"}),
    }
    too_dear = [
        ("completions", {"prompt": ["Hi"] * 200, "max_tokens": 1000}),
        ("completions", {"prompt": "Hi", "best_of": 20, "max_tokens": 10_000}),
        ("chat/completions", {"n": 30}),
        ("chat/completions", {"messages": image("cat.png") * 3}),
    ]
    with proxy(sums_router(), server, spending={"limit": 0.1, "allow": ["novel"]}) as client:
        for name, (path, fields) in unknown.items():
            reply = post(client, path=path, **fields)
            assert reply.status_code == 400 and f"with {name} costs" in reply.text
        assert [post(client, path=path, **fields).status_code for path, fields in too_dear] == [429] * 4
        assert not server.requests
        for path, fields, limit in [
            ("chat/completions", {"max_tokens": -1, "novel": 1}, {"max_tokens": 4096}),
            ("chat/completions", {"messages": image("data:" + "A" * 150_000)}, {"max_tokens": 4096}),
            ("responses", {"input": "Hi", "store": True}, {"max_output_tokens": 4096}),
            ("completions", {"prompt": [7] * 200, "max_completion_tokens": 900}, {"max_tokens": 900}),
            ("embeddings", {"input": "Hi", "model": "text-embedding-3-small"}, {}),
        ]:
            assert post(client, path=path, **fields).status_code == 200
            assert {name: each for name, each in server.requests[-1].body.items() if "max" in name} == limit


def test_one_dear_reply_locks_nobody_out(server):
    server.script(
        {**completion("Ja."), "usage": {"prompt_tokens": 9, "completion_tokens": 9, "cost": 1}}, "Ja."
    )
    with proxy(sums_router(), server, spending={"limit": 20}) as client:
        assert [post(client, max_tokens=tokens).status_code for tokens in (9, *[4000] * 5)] == [200] * 6


def test_a_stuck_database_refuses_requests_and_stalls_nothing_else(server, tmp_path, monkeypatch):
    monkeypatch.setattr("polyroute.serving.spending._DATABASE_TIMEOUT_SECONDS", 1)
    with proxy(sums_router(), server, root=tmp_path, spending=LIMIT) as client, ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(tmp_path / "state.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            held = pool.submit(post, client, max_tokens=50)
            wait_until(lambda: metric(client, "requests_in_progress") == 1)
            assert get(client, "/health").status_code == 200
            assert held.result().status_code == 503 and not server.requests
        assert post(client, max_tokens=50).status_code == 200


class GreedyProvider:
    """It bills every token that a request allows, shows little of it, and often fails after billing."""

    def __init__(self, seed):
        self.charges, self._chance, self._lock = [], random.Random(seed), threading.Lock()

    def __call__(self, request):
        body = request.body
        limit = body.get("max_tokens") or body.get("max_output_tokens") or 1_000_000
        replies = body.get("n", 1) * len(body.get("prompt", ["one"]))
        prompt = len(json.dumps(body.get("messages"))) // 2 + 500_000 * ("previous_response_id" in body)
        usage = {"prompt_tokens": prompt, "completion_tokens": limit * replies}
        with self._lock:
            self.charges.append(tickets.PRICES[body["model"].removesuffix("-id")] * sum(usage.values()) / 1e6)
            fate = self._chance.choice(["whole"] * 5 + ["no usage", "hung", "dropped", "cut"])
        if fate in ("hung", "dropped"):
            time.sleep(0.6 * (fate == "hung"))
            return None
        if not body.get("stream"):
            return {**completion("refund"), "usage": None if fate == "no usage" else usage}
        events = [sse({"content": "refund"}, None if fate == "cut" else "stop")]
        if fate == "whole" and body.get("stream_options", {}).get("include_usage"):
            events.append(sse(usage=usage))
        return 200, b"".join(events), {"content-type": "text/event-stream"}


def random_request(chance):
    body = {"messages": [tickets.SYSTEM, {"role": "user", "content": tickets.TICKET}]}
    body |= chance.choice([{}, {"max_tokens": 300}, {"max_tokens": 2000}])
    path, fields = chance.choice(
        [
            *[("chat/completions", {})] * 4,
            ("chat/completions", {"n": 3}),
            ("completions", {"prompt": ["Hi"] * chance.choice([2, 200])}),
            ("responses", {"input": "Hi", "previous_response_id": "resp_1"}),
        ]
    )
    return path, {**body, **fields, "stream": chance.random() < 0.5}


def serve_when_told(pipe, server, settings):
    pipe.recv()
    models = {name: (server, price) for name, price in tickets.PRICES.items()}
    with proxy(tickets.router(), models, **settings) as client:
        pipe.send(str(client.base_url))
        pipe.recv()


def test_the_bill_stays_under_the_limit_over_streams_hangs_kills_and_two_proxies(state, monkeypatch):
    monkeypatch.setattr("polyroute.base.ledger.CLAIM_SECONDS", 0.4)
    monkeypatch.setattr("polyroute.budget._REFRESH_SECONDS", 0.1)
    seed, limit = len(state.partition(":")[0]), 1.0
    chance, server, provider = random.Random(seed), Server(), GreedyProvider(seed)
    server.reply = provider
    settings = {"state": state, "spending": {"limit": limit}, "audit": {"share": 0.3}, "deadline": 0.8}
    with proxy(tickets.router(), dict.fromkeys(tickets.PRICES, (server, 1))):
        pass  # All is loaded now, so that a forked proxy starts at once.
    forking, spares = multiprocessing.get_context("fork"), []
    for _ in range(4):
        ours, theirs = forking.Pipe()
        spares.append((forking.Process(target=serve_when_told, args=(theirs, server, settings)), ours))
        spares[-1][0].start()
    processes = [process for process, _ in spares]

    def start():
        process, pipe = spares.pop()
        pipe.send("start")
        assert pipe.poll(60)
        return process, pipe.recv(), pipe

    def send(url, path, body):
        with suppress(httpx2.TransportError):
            return http.post(url + path, json=body, headers=HEADERS).status_code

    try:
        with server, httpx2.Client(timeout=30) as http, ThreadPoolExecutor(8) as pool:
            running, statuses = [start(), start()], []
            while len(statuses) < 600 and statuses[-16:].count(429) < 10:
                asked = len(server.requests)
                wave = [
                    pool.submit(send, chance.choice(running)[1], *random_request(chance)) for _ in range(8)
                ]
                if spares and chance.random() < 0.6:
                    wait_until(lambda: len(server.requests) > asked or all(each.done() for each in wave))  # noqa: B023
                    running.pop(chance.randrange(2))[0].kill()
                    running.append(start())
                statuses += [each.result() for each in wave]
    finally:
        for process in processes:
            process.kill()
            process.join()
    assert not spares and {200, 400, 429} <= set(statuses)
    assert limit / 3 < sum(provider.charges) <= limit
