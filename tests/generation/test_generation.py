import asyncio
import io
import signal
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise

import pytest

from polyroute import Question, UserError
from polyroute.backends.local import LocalModel
from polyroute.generation.purchases import MAX_FAILURES_IN_A_ROW
from polyroute.generation.runner import Job
from polyroute.project.config import build_model
from polyroute.records import Example, Reference
from polyroute.store import Store
from tests.conftest import hub_model
from tests.jobs import KEY, examples, make_job, only_response, responses
from tests.server import completion
from tests.toy import config, strategy


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path)


@pytest.mark.parametrize(
    "reply",
    [
        completion("7", reasoning_content="hm"),
        completion("7", reasoning="hm"),
        completion("7", reasoning_details=[{"type": "reasoning.text", "text": "hm"}]),
        completion("<think>hm</think>7"),
        completion("hm</think>7"),
    ],
)
def test_every_shape_of_reasoning(server, job, reply):
    server.script(reply)
    response = only_response(job(input_price=1, output_price=2))
    assert (response.text, response.reasoning, response.tokens, response.cost) == ("7", "hm", 150, 0.0002)
    assert response.latency > 0


def test_null_content_after_running_out_of_tokens_is_kept_as_truncated(server, job):
    server.script(completion(None, "length", reasoning_content="Answer: 7 or"))
    response = only_response(job())
    assert (response.text, response.truncated) == ("", True)


def test_logprobs_are_stored_and_missing_usage_is_unknown(server, job):
    server.script({"choices": [{"message": {"content": "7"}, "logprobs": {"content": [{"logprob": -0.5}]}}]})
    response = only_response(job(logprobs=True, input_price=1, output_price=1))
    assert server.requests[0].body["logprobs"] is True
    assert (response.logprobs, response.tokens, response.cost, response.truncated) == (
        (-0.5,),
        None,
        None,
        None,
    )


@pytest.mark.parametrize(
    "fault",
    [
        (500, b"oops", {}),
        (504, b"", {}),
        (429, {"error": "slow down"}, {}),
        {"error": {"code": 502, "message": "upstream broke"}},
        {"choices": [{"message": {"content": "half"}, "finish_reason": "error"}]},
        (200, b"<html>proxy</html>", {}),
        None,
    ],
)
def test_a_fault_is_retried_and_if_it_lasts_is_left_for_the_next_run(server, job, fault):
    server.script(fault)
    failing = job()
    assert (failing.run().total("failed"), len(server.requests)) == (1, 3)
    assert failing.shards["de"].read() == ({}, {"0"}, False)
    server.script(fault, "7")
    assert only_response(job()).text == "7"
    assert failing.shards["de"].read().failed == set()


def test_an_empty_reply_is_charged_and_left_for_the_next_run(server, job):
    server.script(completion(None))
    outcome = job(input_price=1, output_price=2).run()
    assert (outcome.total("failed"), outcome.usage.cost, len(server.requests)) == (1, 0.0002, 1)


def test_questions_that_always_fail_do_not_block_the_rest(server, job):
    server.reply = lambda request: (500, {}, {}) if int(request.prompt.split()[-1][:-1]) < 60 else "7"
    for _ in range(2):
        with pytest.raises(UserError, match="in a row"):
            job(70, provider={"concurrency": 1, "retries": 0}).run()
    assert len(responses(job())) == 10


def test_a_run_without_a_response_does_not_hide_earlier_ones(server, job, tmp_path):
    good = job()
    good.run()
    server.script((400, {}, {}))
    job(id="other").run()
    assert list(Store(tmp_path).select("model", "d").values()) == [good.shards["de"]]


def test_another_thinking_switch_is_another_setting(job):
    shards = (job(thinking=True, provider={"thinking_on": {name: True}}).shards["de"] for name in "ab")
    assert len({shard.path for shard in shards}) == 2


def test_a_slow_server_times_out(server, job):
    server.reply = lambda request: time.sleep(0.5) or "7"
    assert job(provider={"timeout": 0.05, "retries": 0}).run().total("failed") == 1


def test_a_bad_request_is_not_retried_and_spares_the_others(server, job):
    server.reply = lambda request: (400, {"error": "too long"}, {}) if "Frage 1?" in request.prompt else "7"
    outcome = job(3).run()
    assert (outcome.total("generated"), outcome.total("failed"), len(server.requests)) == (2, 1, 3)


def test_a_pending_request_is_polled(server, job):
    pending = 202, {}, {"NVCF-REQID": "abc"}
    server.script(pending, pending, "7")
    assert only_response(job(provider={"poll_url": f"{server.url}/pexec"})).text == "7"
    assert [request.path for request in server.requests[1:]] == ["/v1/pexec/abc"] * 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": f"bad key {KEY}"}, {}), "refused the API key.*TEST_KEY"),
        ((403, {"detail": "Authorization failed"}, {}), "refused the API key"),
        ({"error": {"code": 402, "message": "no credit"}}, "Add credit"),
        ((404, b"404 page not found", {}), "provider=openrouter"),
        ((410, {"detail": "retired"}, {}), "retired.*provider=openrouter"),
    ],
)
def test_a_hopeless_run_stops_at_once(server, job, monkeypatch, reply, message):
    monkeypatch.setenv("TEST_KEY", KEY)
    server.script(reply)
    with pytest.raises(UserError, match=message) as stop:
        job(100, provider={"concurrency": 2, "api_key_env": "TEST_KEY"}).run()
    assert KEY not in str(stop.value) and len(server.requests) <= 2
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_dead_endpoint_stops_the_run(server, job):
    server.script((503, b"", {}))
    with pytest.raises(UserError, match="in a row"):
        job(500, provider={"retries": 0, "concurrency": 1}).run()
    assert len(server.requests) == MAX_FAILURES_IN_A_ROW


def test_retry_after_is_honoured(server, job):
    server.script((429, {}, {"Retry-After": "0.4"}), "7")
    job().run()
    assert server.requests[1].time - server.requests[0].time >= 0.4


def test_the_rate_limit_spaces_requests(server, job):
    job(6, provider={"requests_per_minute": 300}).run()
    assert sum(b.time - a.time for a, b in pairwise(server.requests)) > 0.6


def test_concurrency_backs_off_to_what_the_server_allows(server, job):
    room = threading.Semaphore(3)

    def reply(request):
        if not room.acquire(blocking=False):
            return 429, {}, {}
        time.sleep(0.02)
        room.release()
        return "7"

    server.reply = reply
    assert job(80, provider={"concurrency": 32, "retries": 8}).run().total("generated") == 80
    assert len(server.requests) < 2 * 80


def test_a_rerun_asks_only_for_what_is_missing_or_changed(server, job):
    job(3).run()
    first, second, *rest = examples(4)
    asked = [
        replace(first, reference=Reference("8")),
        replace(second, question=Question("Neu?", "de", "number")),
        *rest,
    ]
    rerun = job(asked=asked)
    rerun.run()
    assert sorted(request.prompt.rpartition(": ")[2] for request in server.requests[3:]) == [
        "Frage 3?",
        "Neu?",
    ]
    assert rerun.shards["de"].read().rows["0"][0].reference.answer == "8"


@pytest.mark.parametrize(
    "change", [{"id": "other"}, {"temperature": 0.7}, {"max_tokens": 9}, {"thinking": True}, "prompt"]
)
def test_other_settings_never_reuse_mix_or_delete(server, job, tmp_path, caplog, change):
    old = job(2, "translate")
    old.run()
    server.script("new")
    new = (
        job(1, strategy("translate", "strategy.instruction=Hi"))
        if change == "prompt"
        else job(1, "translate", **change)
    )
    assert only_response(new).text == "new" and len(responses(old)) == 2
    assert list(Store(tmp_path).select("model", "d").values()) == [old.shards["de"]]
    assert "several" in caplog.text


def test_the_first_of_two_calls_is_not_paid_twice(server, job):
    server.script("How much?", (400, {}, {}), "7")
    job(1, "self_translate").run()
    response = only_response(job(1, "self_translate"))
    assert (response.steps, response.tokens, len(server.requests)) == (("How much?",), 300, 3)


def test_a_dry_run_asks_nothing_and_counts_what_is_missing(server, job):
    job(2, "prompt_routing").run()
    usage = job(5, "prompt_routing", input_price=0, output_price=10, expected_tokens=100).dry_run()
    assert (usage.calls, usage.cost, len(server.requests)) == (6, pytest.approx(0.006), 4)


@pytest.mark.parametrize(
    ("provider", "model_id", "switch"),
    [
        ("openrouter", "deepseek/deepseek-chat-v3.1", {"reasoning": {"enabled": True}}),
        ("nim", "deepseek-ai/deepseek-v3.1", {"chat_template_kwargs": {"thinking": True}}),
        ("ollama", "deepseek-v3.1", {}),
    ],
)
def test_each_provider_gets_its_own_id_and_thinking_switch(provider, model_id, switch):
    body = build_model(config(f"provider={provider}", command="generate")).body([], {})
    assert body == {"model": model_id, "messages": [], "max_tokens": 8192, "temperature": 0, **switch}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_local_model_answers_alike_alone_and_in_a_batch(tmp_path, name):
    asked = {
        "en": [
            Example(text, Question(text, "en", "number"), Reference("2"))
            for text in ("1 + 1?", "What is two times four, please?")
        ]
    }
    found = []
    for size in (1, 2):
        model = LocalModel(id=hub_model(name), max_tokens=3, batch_size=size, logprobs=True)
        job = Job(Store(tmp_path / str(size)), model, strategy("native"), "d", asked)
        job.run()
        found.append({key: response for key, (_, response) in job.shards["en"].read().rows.items()})
    for key, response in found[0].items():
        assert response.text == found[1][key].text != ""
        assert len(response.logprobs) == response.completion_tokens


def test_progress_shows_a_call_before_its_question_ends(server, job, monkeypatch):
    shown = threading.Event()

    class Screen(io.StringIO):
        def write(self, text):
            if "0/1" in text and "calls 1," in text:
                shown.set()
            return len(text)

    def reply(request):
        if len(server.requests) == 2:
            shown.wait(10)
        return "Answer: 7"

    monkeypatch.setattr("sys.stderr", Screen())
    server.reply = reply
    job(1, "self_translate").run()
    assert shown.is_set()


def test_ctrl_c_in_a_notebook_stops_the_job_and_keeps_its_replies(server, job):
    is_stopped = threading.Event()

    def reply(request):
        if len(server.requests) == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            is_stopped.wait(30)
        return "7"

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            job(9, provider={"concurrency": 1}).run()

    server.reply, handler = reply, signal.signal(signal.SIGINT, signal.default_int_handler)
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(cell())
    signal.signal(signal.SIGINT, handler)
    is_stopped.set()
    assert (len(responses(job())), len(server.requests)) == (3, 4)
