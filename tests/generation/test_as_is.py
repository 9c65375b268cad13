"""An application's logged requests, replayed on another model."""

import asyncio
from functools import partial

import pytest

from polyroute import Project, Question, UserError
from polyroute.generation.preparation import for_replay
from polyroute.generation.runner import Job
from polyroute.records import Example, Reference, canonical_request
from tests.billing import PRICES, BillingModel
from tests.conftest import write_rows
from tests.jobs import make_job, only_response
from tests.server import completion
from tests.toy import strategy

MESSAGES = [
    {"role": "developer", "content": "Sort tickets."},
    {"role": "user", "content": [{"type": "text", "text": "Hallo"}]},
    {"role": "assistant", "content": "Ja?"},
    {"role": "user", "content": "Wo ist mein Geld?"},
]
JSON = {"type": "json_object"}


def logged(messages=MESSAGES, name="0", **settings):
    request = canonical_request({"model": "dear", "messages": messages, **settings})
    return Example(name, Question(messages[-1]["content"], "de", "open", request=request), Reference(""))


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path, name="as_is")


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"temperature": 0.3, "max_tokens": 9000, "response_format": JSON, "stop": ["\n"]}, {}),
        ({}, {"max_tokens": 4096}),
    ],
)
def test_a_request_goes_unchanged_and_is_bought_once(server, job, settings, added):
    for name in "ab":
        job(asked=[logged(name=name, **settings)]).run()
    [request] = server.requests
    assert request.body == {"model": "m", "messages": MESSAGES, **settings, **added}


def test_a_request_without_a_real_limit_gets_the_models(server, job):
    job(asked=[logged(max_tokens=-1)]).run()
    assert server.requests[0].body["max_tokens"] == 4096


def test_no_setting_lifts_the_limit_that_a_cap_reserves(server, job):
    unlimited = strategy("as_is", "+strategy.settings.max_tokens=null")
    job(name=unlimited, asked=[logged(max_tokens=20)], **PRICES).run(1)
    assert server.requests[0].body["max_tokens"] == 4096


def test_a_limit_is_added_only_for_a_cap_or_on_request(server, root):
    project = Project(root)
    rows = [{"messages": [{"role": "user", "content": f"{n}?"}], "completion": "Ja"} for n in range(3)]
    project.import_responses(write_rows(root / "log.jsonl", rows), "values.model=dear", "values.language=de")
    replay = (
        "model=llama",
        "provider=vllm",
        f"provider.base_url={server.url}",
        "strategy=as_is",
        "dataset=log",
    )
    for more in (
        ["dataset.limit=1", "max_cost=null"],
        ["dataset.limit=2"],
        ["model.max_tokens=4096", "max_cost=null"],
        ["max_cost=1"],
    ):
        project.generate(*replay, *more)
    first, *later = (request.body for request in server.requests)
    assert first.keys() == {"model", "messages"}
    assert [body["max_tokens"] for body in later] == [4096, 4096]


def test_other_settings_are_another_call(server, job):
    job(asked=[logged(name="a", temperature=1), logged(name="b", temperature=0.5)]).run()
    assert sorted(request.body["temperature"] for request in server.requests) == [0.5, 1]


def test_a_question_without_a_request_is_a_plain_message(server, job):
    job().run()
    assert server.requests[0].body["messages"] == [{"role": "user", "content": "Frage 0?"}]


def test_a_setting_can_be_replaced_or_left_out_and_no_text_added(server, job):
    changed = strategy("as_is", "+strategy.settings.stop=null", "+strategy.settings.max_tokens=7")
    job(name=changed, asked=[logged(stop="x", max_completion_tokens=50)]).run()
    assert server.requests[0].body == {"model": "m", "messages": MESSAGES, "max_tokens": 7}
    with pytest.raises(UserError, match=r"Leave out strategy\.system"):
        strategy("as_is", "strategy.system=Hi")


@pytest.mark.parametrize("limit", [{"max_tokens": 20}, {"max_completion_tokens": 2000}])
def test_the_cap_reserves_the_requests_own_limit(server, job, limit):
    server.reply = model = BillingModel(length=lambda _: 1)
    asked = [logged([{"role": "user", "content": f"{n}?"}], str(n), **limit) for n in range(40)]
    cap = 20 * max(limit.values()) * PRICES["output_price"] / 1e6
    assert job(asked=asked, max_tokens=500, **PRICES).run(cap).capped
    assert 0.85 * cap <= model.bill <= cap


def test_a_call_of_a_tool_is_a_response(server, job):
    server.script(completion(None, tool_calls=[{"function": {"name": "refund", "arguments": '{"n":7}'}}]))
    text = only_response(job(asked=[logged()])).text
    assert text == '{"tool_calls": [{"name": "refund", "arguments": {"n": 7}}]}'


def test_another_strategy_answers_within_the_applications_conversation(server, job):
    job(name="self_translate", asked=[logged(response_format=JSON)]).run()
    translating, answering = (request.body for request in server.requests)
    assert len(translating["messages"]) == 1 and "response_format" not in translating
    assert answering["messages"][:-1] == [{"role": "system", "content": "Sort tickets."}, *MESSAGES[1:3]]
    assert answering["response_format"] == JSON


@pytest.mark.slow
def test_a_stored_log_is_replayed_in_a_notebook_and_strays_are_named(server, root, caplog):
    place = {"model": "dear", "dataset": "tickets", "strategy": "as_is", "task": "number", "response": "7"}
    rows = [{**place, "id": n, "language": "de" if n else "wuu", "question": f"Frage {n}?"} for n in range(4)]
    project = Project(root)
    project.import_responses(write_rows(root / "log.jsonl", rows))
    model = "model=llama", "provider=vllm", f"provider.base_url={server.url}"

    async def cell(name):
        return project.generate(*model, dataset="tickets", strategy=name)

    assert (
        "dataset=tickets routes=all reference=dear/as_is policy=economy policy.max_disagreement=0.1"
        in (str(asyncio.run(cell("as_is"))).splitlines()[-1])
    )
    assert asyncio.run(cell("native")).outcome.total("generated") == 3
    assert "leaves out 1 questions (1 in wuu)" in caplog.text and len(server.requests) == 7


def test_a_refused_setting_of_the_request_is_named_with_its_own_fix(server, job):
    server.script((400, {"error": {"message": "temperature must be 1"}}, {}))
    with pytest.raises(UserError, match=r"\+strategy\.settings\.temperature=null"):
        job(asked=[logged(temperature=0.3)]).run()


def test_a_logged_service_tier_is_not_replayed_and_stays_in_the_key(server, job):
    asked = [logged(service_tier="priority")]
    keeping = job(asked=asked)
    replaying = for_replay(keeping.backend, needs_limit=True, sets_temperature=False)
    Job(keeping.store, replaying, keeping.strategy, "d", {"de": asked}).run()
    keeping.run()
    [request] = server.requests
    assert "service_tier" not in request.body
