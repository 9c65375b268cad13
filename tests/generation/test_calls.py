"""No paid reply is lost: odd bodies, damaged lines, a full disk, and keys that a server echoes."""

import errno
import html
import json
import math
import resource
import threading
import time
from functools import partial
from urllib.parse import quote

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Endpoint, Response, UserError
from polyroute.backends.masking import KeyMask
from polyroute.backends.replies import parse_body
from polyroute.chat.calls import Call, Reply
from polyroute.store import ShardWriter, Store, lines
from tests.jobs import examples, make_job, only_response, responses, stored_bill
from tests.server import completion

ODD_KEY = 'sk-a/b+c"d\\e&f=0123456789'
FILTERED = [
    (400, {"error": {"code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}}}, {}),
    (403, {"error": {"code": 403, "message": "Your input was flagged"}}, {}),
    {"error": {"code": "content_filter"}},
    {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
]
NAMES = st.sampled_from(
    ["content", "text", "type", "thinking", "reasoning", "logprob", "token", "top_logprobs", "finish_reason"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


def shaped(**fields):
    """An object with some of these fields, or any JSON in its place."""
    return st.fixed_dictionaries({}, optional=fields) | JSON


TOKENS = st.lists(shaped(token=JSON, logprob=JSON, top_logprobs=st.lists(shaped(token=JSON, logprob=JSON))))
CHOICE = shaped(
    message=shaped(content=JSON, reasoning=JSON), finish_reason=JSON, logprobs=shaped(content=TOKENS)
)
USAGE = shaped(
    **dict.fromkeys(["prompt_tokens", "completion_tokens", "total_tokens", "cost", "is_byok"], JSON)
)
BODIES = st.fixed_dictionaries(
    {"choices": st.lists(CHOICE, max_size=1) | JSON, "usage": USAGE, "provider": JSON}
)


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path)


@given(BODIES)
def test_any_body_is_priced_stored_and_read_back(body):
    endpoint = Endpoint(id="m", provider={"base_url": "http://127.0.0.1/v1"}, input_price=1, output_price=1)
    body = parse_body(json.dumps(body).encode(), KeyMask(""))
    reply = Reply(body, "url", 0.1, endpoint.cost(body))
    stored = lines.parse_line(orjson.dumps(lines.call_data("key", Call.of("?"), reply, False))).reply
    response = stored.read()
    assert response == reply.read() and isinstance(response.text, str)
    numbers = [*response.logprobs, *(token.logprob for token in stored.tokens()), response.cost or 0]
    assert all(map(math.isfinite, numbers))


def test_thinking_parts_are_reasoning(server, job):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "7"},
    ]
    server.script(completion(parts))
    response = only_response(job())
    assert (response.reasoning, response.text) == ("hm", "7")


@pytest.mark.parametrize(("sent", "read"), [(b"\xe4\xb8", "\ufffd"), (b"\\ud83d", "?"), (b"\t", "\t")])
def test_a_broken_character_is_bought_once(server, job, sent, read):
    server.script(json.dumps(completion("a#7")).encode().replace(b"#", sent))
    assert (only_response(job()).text, len(server.requests)) == (f"a{read}7", 1)


def test_a_log_probability_of_minus_infinity_reads_as_a_number_in_either_format():
    line = lines.response_data(examples(1)[0], Response("7", logprobs=(-math.inf, -1.0)), [])
    assert lines.parse_line(orjson.dumps(line)).response([]).logprobs == (-9999, -1)


@pytest.mark.parametrize("reason", ["abort", "insufficient_system_resource"])
def test_a_reply_that_the_server_cut_short_is_asked_again(server, job, reason):
    server.script(completion("Answer: 1", reason), "Answer: 17")
    asked = job()
    assert (only_response(asked).text, asked.outcome.usage.calls) == ("Answer: 17", 2)


def test_so_is_one_that_an_earlier_release_kept(job):
    with job().shards["de"].writer() as writer:
        writer.add(examples(1)[0], Response("Answer: 1", finish_reason="abort"))
    assert only_response(job()).text == "Answer: 7"


@pytest.mark.parametrize("name", ["native", "direct"])
@pytest.mark.parametrize("refusal", FILTERED)
def test_a_refusal_is_recorded_and_asked_again_only_on_request(server, job, refusal, name):
    server.script(refusal)
    for _ in range(2):
        outcome = job(1, name).run()
        assert (outcome.total("refused"), outcome.total("failed"), len(server.requests)) == (1, 0, 1)
    assert responses(job(1, name))[0].finish_reason == "content_filter"
    job(1, name, retry_refused=True).run()
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (b"[" * 101 + b"]" * 101, "100 levels"),
        (b"[" * 9**5 + b"]" * 9**5, "100 levels"),
        (b"1" * 10**6, "0.5 MB"),
    ],
    ids=["deep", "very deep", "large"],
)
def test_a_reply_past_a_limit_fails_once_and_spares_the_others(server, job, extra, message):
    server.script(json.dumps(completion("7") | {"extra": "#"}).encode().replace(b'"#"', extra), "7")
    outcome = job(3, provider={"max_reply_megabytes": 0.5}).run()
    [error] = outcome.errors
    assert message in error and (outcome.total("generated"), len(server.requests)) == (2, 3)


@pytest.mark.parametrize(
    "line",
    [
        *("[]", "7", "null", '"call"', "{}", '["sent"]', '{"sent": [], "worst_cost": 1}', '{"unusable": {}}'),
        *('{"id": [], "error": 1}', '{"call": "k", "reply": [], "endpoint": "", "latency": 0, "cost": 0}'),
        '{"id": "9", "question": {"text": "?", "language": "de", "task": "number"}, '
        '"reference": {"answer": "7"}, "response": {"text": "7", "reasoning": 5}}',
    ],
)
def test_a_line_that_is_no_record_is_reported_and_costs_nothing(server, job, tmp_path, caplog, line):
    first = job(2)
    first.run()
    with first.shards["de"].path.open("a") as file:
        file.write(f"{line}\n")
    job(3).run()
    assert "is damaged" in caplog.text
    assert (len(responses(first)), len(server.requests), stored_bill(tmp_path).calls) == (3, 3, 3)


def test_an_empty_used_file_is_reported_and_hides_nothing(job, tmp_path, caplog):
    done = job()
    done.run()
    done.shards["de"].path.with_suffix(".used").write_text("")
    assert list(Store(tmp_path).select("model", "d").values()) == [done.shards["de"]]
    assert "holds no time" in caplog.text


def test_a_file_that_cannot_grow_keeps_whole_lines_and_the_run_goes_on_later(server, job, caplog):
    limits, full = resource.getrlimit(resource.RLIMIT_FSIZE), job(30, provider={"concurrency": 1})
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"de\..*jsonl") as error:
            full.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG and full.shards["de"].path.read_bytes().endswith(b"\n")
    job(30).run()
    assert len(responses(full)) == 30 and len(server.requests) <= 31 and not caplog.text


def test_replies_in_flight_are_stored_in_the_spare_room_when_the_disk_fills(server, job, monkeypatch):
    everyone, add_call, failures = threading.Barrier(4), ShardWriter.add_call, [errno.ENOSPC]

    def add_call_failing_once(*arguments, **options):
        if failures:
            raise OSError(failures.pop(), "No space left on device")
        add_call(*arguments, **options)

    server.reply = lambda request: str(everyone.wait(30))
    monkeypatch.setattr(ShardWriter, "add_call", add_call_failing_once)
    with pytest.raises(OSError, match="No space"):
        job(20, provider={"concurrency": 4}).run()
    assert job(4).run().total("stored") == len(server.requests) == 4


def test_replies_in_flight_are_stored_before_a_hopeless_run_stops(server, job):
    everyone = threading.Barrier(4)
    server.reply = lambda _: (time.sleep(0.2) or "7") if everyone.wait(30) else (402, {}, {})
    with pytest.raises(UserError, match="Add credit"):
        job(20, provider={"concurrency": 4}).run()
    assert (len(responses(job())), len(server.requests)) == (3, 4)


def in_json(text):
    return json.dumps(text)[1:-1].replace("/", "\\/").replace("+", "\\u002B")


@pytest.mark.parametrize(
    "spell",
    [str, in_json, lambda key: in_json(in_json(key)), partial(quote, safe=""), html.escape],
    ids=["plain", "JSON", "JSON twice", "URL", "HTML"],
)
@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_an_echoed_key_reaches_no_store_log_or_error(
    server, job, tmp_path, monkeypatch, caplog, spell, status
):
    monkeypatch.setenv("TEST_KEY", ODD_KEY)
    echo = f"got {spell(ODD_KEY)}."
    server.script((status, completion(echo) | {echo: [echo]}, {}), (status, echo.encode(), {}))
    try:
        shown = str(job(2, provider={"api_key_env": "TEST_KEY", "retries": 0}).run().errors)
    except UserError as error:
        shown = f"{error} {error.body}"
    everything = shown + caplog.text + "".join(path.read_text() for path in tmp_path.rglob("*.jsonl"))
    assert "got ***." in everything and "0123456789" not in everything


def test_a_placeholder_key_is_left_in_a_reply(server, job, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "EMPTY")
    server.script("The set is EMPTY")
    assert only_response(job(provider={"api_key_env": "TEST_KEY"})).text == "The set is EMPTY"
