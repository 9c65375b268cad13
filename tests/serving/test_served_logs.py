"""The proxy with a router that learned from an application's log: its routes, its audits and its failures."""

import json
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from polyroute import Project
from polyroute.serving import failover
from polyroute.serving.audits import summarise_audits
from polyroute.serving.failover import CircuitBreaker
from polyroute.tasks import get_task
from tests import tickets
from tests.conftest import read_rows
from tests.proxy import EVERYDAY, STALL, chat, get, metric, post, proxy, sse, sums_router, wait_until
from tests.server import completion
from tests.tickets import FORMAT, SYSTEM, TICKET
from tests.toy import QUESTION, RIGHT, WRONG

pytestmark = pytest.mark.slow
CHEAP_CALL, DEAR_CALL = 150e-6, 1500e-6
DOWN = (500, {}, {})


def ask(client, text=TICKET, system=SYSTEM, **fields):
    return post(client, messages=[system, {"role": "user", "content": text}], **fields)


def stream_of(text):
    return [
        sse({"role": "assistant", "content": text[:3]}),
        sse({"content": text[3:]}, "stop"),
        b"data: [DONE]\n\n",
    ]


def test_a_short_ticket_goes_up_and_comes_back_unchanged(models):
    cheap, dear, both = models
    answer = {"id": "own", "novel": [1], **completion(" Refund.\n")}
    cheap.script((200, answer, {"x-request-id": "abc"}))
    fields = {"stop": ["x"], "user": "u", "top_k": None, "tools": []}
    with proxy(tickets.router(), both) as client:
        for text in (TICKET, "hi", "Fehler:\n1. zu teuer\n2. kaputt"):
            reply = ask(client, text, model="dear", max_completion_tokens=9, **fields)
            messages = [SYSTEM, {"role": "user", "content": text}]
            assert cheap.requests.pop().body == {
                "model": "cheap-id",
                "messages": messages,
                "max_tokens": 9,
                **fields,
            }
            routing = (content := reply.json()).pop("polyroute")
            assert (content, reply.headers["x-request-id"]) == (answer, "abc")
            assert (routing["route"], routing["task"], routing["answer"]) == (
                "cheap/as_is",
                "label",
                "refund",
            )
    assert not dear.requests


def test_a_request_of_another_kind_goes_to_the_reference(models):
    cheap, dear, both = models
    other = {"role": "system", "content": SYSTEM["content"].replace("topic", "urgency")}
    history = [SYSTEM, {"role": "user", "content": "Hallo"}, {"role": "assistant", "content": "?"}]
    with proxy(tickets.router(), both) as client:
        replies = [ask(client, system=other), post(client, TICKET), post(client, QUESTION), ask(client, n=2)]
        reasons = [reply.headers["x-polyroute-reason"] for reply in replies]
        assert reasons == ["other-prompt"] * 3 + ["free-form"]
        assert chat(client, TICKET, history).polyroute["reason"] == "multi-turn"
    assert (len(cheap.requests), len(dear.requests)) == (0, 5)


def test_a_stream_is_the_models_own(models):
    cheap, _, both = models
    cheap.parts = stream_of("refund")
    with proxy(tickets.router(), both) as client:
        reply = ask(client, stream=True)
    assert (reply.content, reply.headers["x-polyroute-route"]) == (b"".join(cheap.parts), "cheap/as_is")
    assert cheap.requests[0].body.keys() == {"model", "messages", "stream", "stream_options"}


def test_the_references_stream_is_live_also_when_it_is_asked_second(models):
    cheap, dear, both = models
    first, *rest = stream_of("refund")
    cheap.script(DOWN)
    dear.parts = [first, seen := threading.Event(), *rest]
    with (
        proxy(tickets.router(), both) as client,
        chat(client.with_streaming_response, TICKET, [SYSTEM], stream=True) as reply,
    ):
        assert next(reply.iter_bytes()) == first
        seen.set()


def test_a_stream_that_hangs_before_its_first_text_is_failed_over(models):
    cheap, dear, both = models
    cheap.parts, dear.parts = [b": working\n\n", sse({"role": "assistant"}), STALL], stream_of("refund")
    with proxy(tickets.router(), both, deadline=1) as client:
        assert ask(client, stream=True).content == b"".join(dear.parts)


def test_a_reply_that_fails_its_schema_is_no_answer():
    good, bad = '{ "topic":  "refund" }', '{"topic": "other"}'
    with tickets.models("json") as (cheap, dear, both), proxy(tickets.router("json"), both) as client:
        for written, model in ((good, "cheap"), (bad, "dear")):
            cheap.parts = dear.parts = None
            cheap.script(written)
            dear.script(good)
            reply = chat(client, TICKET, [SYSTEM], response_format=FORMAT)
            assert (reply.choices[0].message.content, reply.polyroute["route"]) == (good, f"{model}/as_is")
            twin = client.responses.create(
                model="any",
                instructions=SYSTEM["content"],
                input=TICKET,
                text={"format": {"type": "json_schema", **FORMAT["json_schema"]}},
            )
            assert (twin.output_text, twin.polyroute["route"]) == (good, f"{model}/as_is")
            cheap.parts, dear.parts = stream_of(written), stream_of(good)
            streamed = ask(client, response_format=FORMAT, stream=True)
            assert (streamed.content, streamed.headers["x-polyroute-model"]) == (
                b"".join(stream_of(good)),
                model,
            )
        assert all(request.body["response_format"] == FORMAT for request in cheap.requests)
        assert len(dear.requests) == 3


def test_an_audit_follows_the_reply_and_is_counted_apart(models, tmp_path):
    cheap, dear, both = models
    dear.reply = lambda request: "billing" if replied.wait(10) else None
    replied, record = threading.Event(), tmp_path / "traffic.jsonl"
    with proxy(
        tickets.router(), both, {"concurrency": 1}, tmp_path, audit={"share": 1}, record=record
    ) as client:
        assert ask(client).json()["polyroute"]["cost"] == CHEAP_CALL
        wait_until(lambda: dear.requests)
        dear.reply = lambda request: "Hallo"
        assert post(client).status_code == 200  # The audit's call is still open, and holds no place.
        replied.set()
        wait_until(lambda: metric(client, "audit_compared", language="de"))
        assert metric(client, "audit_disagreement", language="all") == 1
        assert metric(client, "cost_dollars_total", mode="routed") == CHEAP_CALL
        assert metric(client, "model_cost_dollars_total", model="dear", purpose="audit") == DEAR_CALL
    [summary] = summarise_audits(tmp_path)
    figures = summary.by_language["de"]
    assert (figures.saving, figures.net_saving) == pytest.approx((0.9, -0.1))
    rows = [row for row in read_rows(record) if row["dataset"] == "traffic"]
    assert [(row["model"], row["audited"], row["chosen"]) for row in rows] == [
        ("cheap", True, True),
        ("dear", True, False),
    ]
    assert len(cheap.requests) == 1 and b"Geld" not in (tmp_path / "state.db").read_bytes()


def test_audits_leave_the_end_of_the_spending_limit_to_clients(models):
    _, dear, both = models
    with proxy(tickets.router(), both, audit={"share": 1}, spending={"limit": 0.008}) as client:
        for count in range(1, 9):
            assert ask(client, max_tokens=50).status_code == 200
            wait_until(
                lambda count=count: (
                    (metric(client, "audit_compared", language="all") or 0)
                    + metric(client, "audits_skipped_total")
                    == count
                )
            )
        assert 0 < len(dear.requests) < 8 and metric(client, "model_cost_dollars_total") <= 0.008


def test_a_cheap_model_that_turns_bad_is_caught_and_traffic_goes_to_the_reference(models, tmp_path, caplog):
    cheap, _, both = models
    audit = {"share": 1, "then": "reference"}

    def routes(client, count):
        before, taken = metric(client, "audit_compared", language="all") or 0, []
        for _ in range(count):
            taken.append(ask(client).headers["x-polyroute-model"])
        wait_until(lambda: metric(client, "audit_compared", language="all") == before + count)
        return taken

    with proxy(tickets.router(), both, root=tmp_path, audit=audit) as client:
        assert set(routes(client, 20)) == {"cheap"}
        assert metric(client, "audit_promise_broken", language="all") == 0
        cheap.script("billing")
        routes(client, 10)
        assert routes(client, 1) == ["dear"] and metric(client, "audit_promise_broken", language="all") == 1
    assert "promise of at most 10% disagreement is BROKEN" in caplog.text
    with proxy(tickets.router(), both, root=tmp_path, audit=audit) as client:
        assert ask(client).headers["x-polyroute-reason"] == "promise-broken"


def test_in_a_shadow_the_client_gets_the_reference_and_the_routers_choice_is_recorded(models, tmp_path):
    cheap, dear, both = models
    cheap.script("billing")
    with proxy(tickets.router(), both, root=tmp_path, shadow=True, record=tmp_path / "t.jsonl") as client:
        assert ask(client).json()["id"] == "dear"
        *text, done = stream_of("refund")
        dear.parts = [*text, sse(usage=completion("")["usage"]), done]
        assert ask(client, stream=True).content == b"".join([*text, done])
    assert (len(cheap.requests), len(dear.requests)) == (2, 2)
    rows = read_rows(tmp_path / "t.jsonl")
    assert {(row["model"], row["chosen"], row["shadow"], row["audited"]) for row in rows} == {
        ("dear", False, True, True),
        ("cheap", True, True, True),
    }
    [summary] = summarise_audits(tmp_path)
    assert summary.shadowed and summary.overall.disagreement == 1 and summary.overall.net_saving < 0


def test_generate_does_not_buy_what_the_proxy_paid_for(models, root):
    cheap, _, both = models
    with proxy(tickets.router(), both, record=root / "traffic.jsonl") as client:
        ask(client)
    project = Project(root)
    project.import_responses(root / "traffic.jsonl")
    model = ["model=custom", "model.name=cheap", "model.id=cheap-id", "provider=custom"]
    project.generate(*model, f"provider.base_url={cheap.url}", "strategy=as_is", "dataset=traffic")
    assert len(cheap.requests) == 1


def test_a_hung_model_is_failed_over_and_fills_only_its_own_queue(models):
    cheap, dear, both = models
    cheap.parts = [STALL]
    with (
        proxy(tickets.router(), both, {"concurrency": 1}, max_queue=1, deadline=3) as client,
        ThreadPoolExecutor() as pool,
    ):
        held = [pool.submit(ask, client) for _ in range(2)]
        wait_until(lambda: cheap.requests and metric(client, "requests_in_progress") == 2)
        assert [ask(client).json()["id"], post(client).json()["id"]] == ["dear", "dear"]
        assert not any(each.done() for each in held)
        assert [each.result().json()["polyroute"]["missing"] for each in held] == [["cheap/as_is"]] * 2
    assert len(dear.requests) == 4


def test_a_model_that_keeps_failing_is_skipped_unless_it_is_the_last(models, monkeypatch):
    cheap, dear, both = models
    monkeypatch.setattr(failover, "_FIRST_OPEN_SECONDS", 60)
    cheap.script(DOWN)
    with proxy(tickets.router(), both, {"retries": 0}) as client:
        assert [ask(client).json()["id"] for _ in range(5)] == ["dear"] * 5
        assert (len(cheap.requests), metric(client, "model_skipped", model="cheap")) == (3, 1)
        dear.script(DOWN)
        assert [ask(client).status_code for _ in range(3)] == [502] * 3
        assert (get(client, "/ready").status_code, get(client, "/health").status_code) == (503, 200)
        cheap.script("refund")
        assert ask(client).headers["x-polyroute-model"] == "cheap"
        assert get(client, "/ready").status_code == 200


def test_a_skipped_model_that_has_recovered_answers_when_the_other_hangs(models, monkeypatch):
    cheap, dear, both = models
    monkeypatch.setattr(failover, "_FIRST_OPEN_SECONDS", 60)
    cheap.script(DOWN, DOWN, DOWN, "refund")
    with proxy(tickets.router(), both, {"retries": 0}, deadline=2) as client:
        assert [ask(client).headers["x-polyroute-model"] for _ in range(4)] == ["dear"] * 4
        dear.parts = [STALL]
        assert ask(client).headers["x-polyroute-model"] == "cheap"


def test_an_open_circuit_breaker_lets_one_call_through_after_longer_and_longer():
    now = [0.0]
    breaker = CircuitBreaker("cheap", lambda: now[0])
    for _ in range(3):
        assert not breaker.is_open
        breaker.failed("down")
    for rest in (5, 10, 20, 40, 60, 60):
        now[0] += rest - 1
        assert breaker.is_open
        now[0] += 1
        assert not breaker.is_open
        breaker.called()
    breaker.answered()
    assert not breaker.is_open


def test_another_model_stands_in_for_an_unrouted_request_unless_that_is_ruled_out(models):
    cheap, dear, both = models
    dear.parts = [STALL]
    with proxy(tickets.router(), both, deadline=1) as client:
        assert post(client).json()["id"] == "cheap"
        dear.parts = None
        dear.script(DOWN)
        assert post(client).json()["id"] == "cheap"
        assert post(client, model="dear").status_code == 500
        assert post(client, path="embeddings").status_code == 500
        cheap.script(DOWN)
        dear.script("Hallo")
        assert post(client, model="cheap").status_code == 500
    dear.script(DOWN)
    cheap.script("Hallo")
    with proxy(tickets.router(), both, fail_over=False) as client:
        assert post(client, EVERYDAY).status_code == 500


def test_a_worker_decides_as_a_thread_does_and_is_replaced_when_it_dies(server, caplog):
    server.reply = lambda request: WRONG if "translation:" in request.prompt else RIGHT
    others = set(multiprocessing.active_children())
    with proxy(sums_router(), server) as client:
        by_thread = chat(client).polyroute
    with proxy(sums_router(), server, workers=1) as client:
        for deaths in range(2):
            assert chat(client).polyroute == by_thread
            assert metric(client, "worker_restarts") == deaths
            [worker] = set(multiprocessing.active_children()) - others
            os.kill(worker.pid, signal.SIGKILL)
        assert chat(client).polyroute == by_thread and get(client, "/ready").status_code == 200
    assert "A worker process died" in caplog.text and set(multiprocessing.active_children()) == others


def test_a_reply_in_hand_is_sent_when_scoring_outlasts_the_deadline(server):
    server.script(RIGHT)
    others = set(multiprocessing.active_children())
    with proxy(sums_router(), server, workers=1, deadline=1) as client:
        get(client, "/ready")
        [worker] = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, signal.SIGSTOP)
        routing = chat(client).polyroute
    assert (routing["answer"], routing["confidence"]) == ("9", None)


def test_a_math_request_that_stalls_holds_up_no_other(server, monkeypatch):
    began, may_end = multiprocessing.Event(), multiprocessing.Event()

    def slow(*_):
        began.set()
        return may_end.wait(10)

    monkeypatch.setattr(type(get_task("math")), "agree", slow)
    server.reply = lambda request: (
        f"Answer: \\boxed{{{len(request.prompt)}}}" if "Löse" in request.prompt else RIGHT
    )
    with proxy(sums_router(), server, workers=1) as client, ThreadPoolExecutor() as pool:
        held = pool.submit(post, client, "Löse die Gleichung.", polyroute={"task": "math", "language": "de"})
        assert began.wait(10)
        started = time.monotonic()
        assert chat(client).polyroute["answer"] == "9" and not held.done()
        assert time.monotonic() - started < 9
        may_end.set()
        assert json.loads(held.result().content)["polyroute"]["task"] == "math"
