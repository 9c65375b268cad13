"""Buying in batches, with OpenAI's SDK against a loopback provider that keeps its own bill."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

from polyroute import Project, UserError
from polyroute.generation.batch_files import pending_batches
from polyroute.store import ShardWriter, Store
from tests.batches import BatchProvider, result_line
from tests.billing import PRICES, PROCESSES, BillingModel
from tests.conftest import run_cli, succeed, write_rows
from tests.jobs import KEY, make_job, responses, shipped, stored_bill
from tests.server import completion
from tests.toy import strategy

BATCH = {"batch": True, "backoff": 0.001}


@pytest.fixture
def provider(server):
    server.reply = BatchProvider()
    return server.reply


@pytest.fixture
def job(server, tmp_path):
    def make(count=6, name="native", retry_refused=False, **provider):
        settings = {"max_tokens": 500, "retry_refused": retry_refused, **PRICES}
        return make_job(server.url, tmp_path, count, name, BATCH | provider, **settings)

    return make


def times_bought(provider):
    return set(Counter(charge.prompt for charge in provider.model.charges).values())


def sizes(provider):
    return [len(requests) for requests in provider.requests.values()]


@pytest.mark.parametrize("api", ["openai", "openrouter"])
def test_two_calls_go_in_rounds_at_half_price_and_responses_keep_the_live_one(job, provider, tmp_path, api):
    provider.polls, asked = (
        2,
        job(5, "self_translate", batch_api=api, batch_requests=3, require_parameters=True),
    )
    outcome = asked.run()
    assert (outcome.total("generated"), outcome.total("stored"), times_bought(provider)) == (5, 0, {1})
    assert sizes(provider) == [3, 2, 3, 2]
    assert outcome.usage.cost == pytest.approx(provider.bill) == stored_bill(tmp_path).cost
    assert sum(response.cost for response in responses(asked)) == pytest.approx(2 * provider.bill)
    replies = {charge.id: charge.prompt for charge in provider.model.charges}
    for example, response in asked.shards["de"].read().rows.values():
        assert example.question.text in replies[response.steps[0].split()[0]]
    assert [path.name for path in (tmp_path / "_batches").iterdir()] in ([], ["batches.lock"])


def test_a_batch_is_split_by_size_too(job, provider):
    job(batch_megabytes=0.0015).run(wait=False)
    assert (
        len(provider.files) > 1
        and max(map(len, provider.files.values())) <= 1500
        and sum(sizes(provider)) == 6
    )


def test_live_and_batch_runs_buy_nothing_that_the_other_has_or_waits_for(job, provider, tmp_path):
    provider.ending = lambda batch: None
    job(2, batch=False).run()
    assert (job(4).run(wait=False).pending, job(4).run(wait=False).pending, sizes(provider)) == (2, 2, [2])
    assert job(6).dry_run().calls == 2
    live = job(6, batch=False).run()
    assert (live.total("generated"), live.pending, len(pending_batches(Store(tmp_path)))) == (2, 2, 1)
    provider.ending = lambda batch: "completed"
    job(6, batch=False).run()
    assert (len(responses(job())), times_bought(provider), pending_batches(Store(tmp_path))) == (6, {1}, [])


def test_a_job_waits_for_a_call_in_another_jobs_batch(job, provider):
    job(3, "translate").run(wait=False)
    provider.polls = 3
    assert job(3, strategy("translate", "strategy.name=twin")).run().total("stored") == 0
    assert (sizes(provider), job(3, "translate").run().total("failed"), times_bought(provider)) == (
        [3],
        0,
        {1},
    )


@pytest.mark.parametrize(("api", "expected"), [("openai", [6, 3]), ("openrouter", [6, 6])])
def test_what_expires_is_sent_again(job, provider, api, expected):
    provider.ending = lambda batch: "expired" if batch["id"] == "batch_0" else "completed"
    assert job(batch_api=api).run().total("generated") == 6
    assert (sizes(provider), times_bought(provider)) == (expected, {1})


def test_lines_are_retried_reported_and_refused_as_live_requests_are(job, provider, tmp_path):
    replies = {
        "Frage 0?": (500, {"error": {"message": "oops"}}, {}),
        "Frage 1?": (400, {"error": {"message": "too long"}}, {}),
        "Frage 2?": (400, {"error": {"code": "content_filter"}}, {}),
        "Frage 3?": completion(""),
    }
    provider.model = lambda request: replies.get(request.prompt[-8:], completion("7"))
    outcome = job(5, retry_refused=True).run()
    assert [outcome.total(name) for name in ("generated", "refused", "failed")] == [2, 1, 3]
    assert (
        sizes(provider) == [5, 1, 1]
        and outcome.usage.cost == pytest.approx(0.0007) == stored_bill(tmp_path).cost
    )
    replies.clear()
    assert job(5).run().total("generated") == 3


def test_a_mistake_names_its_fix_and_is_not_held_against_the_next_run(job, provider):
    working = provider.model
    provider.model = lambda _: (400, {"error": {"message": "Unsupported value: 'temperature'"}}, {})
    with pytest.raises(UserError, match=r"model\.temperature=null"):
        job().run()
    provider.model = working
    assert (job().run().total("generated"), sizes(provider)) == (6, [6, 6])


def test_replies_that_the_strategy_cannot_use_are_not_bought_round_after_round(job, provider):
    with pytest.raises(UserError, match="needs log-probabilities"):
        job(3, "direct").run()
    assert sizes(provider) == [3]


def test_a_batch_that_the_queue_has_no_room_for_is_halved(job, provider):
    def ending(batch):
        if batch["request_counts"]["total"] <= 2:
            return "completed"
        batch["errors"] = {"data": [{"code": "token_limit_exceeded", "line": None}]}
        return "failed"

    provider.ending = ending
    assert (job(8).run().total("generated"), sizes(provider)) == (8, [8, 4, 2, 2, 2, 2])


def test_a_file_that_fails_for_one_line_is_sent_again_without_it(job, provider):
    def ending(batch):
        batch["errors"] = {"data": [{"code": "invalid_request", "line": 2, "message": "odd line"}]}
        return "failed" if batch["id"] == "batch_0" else "completed"

    provider.ending = ending
    outcome = job().run()
    assert (outcome.total("generated"), sizes(provider)) == (5, [6, 5]) and "odd line" in str(outcome.errors)


def test_cancelling_keeps_what_finished_and_buys_no_more(job, provider, tmp_path):
    provider.ending = lambda batch: None
    job().run(wait=False)
    outcome = job().run(cancel=True)
    assert (outcome.total("generated"), outcome.total("failed"), sizes(provider)) == (3, 0, [6])
    provider.ending = lambda batch: "completed"
    assert (job().run().total("generated"), times_bought(provider)) == (3, {1})


def test_a_batch_that_is_gone_is_named_and_can_be_given_up(job, provider, tmp_path):
    job().run(wait=False)
    provider.batches.clear()
    with pytest.raises(UserError, match=r"batch_0.*cancel=true"):
        job().run()
    job().run(cancel=True)
    assert not pending_batches(Store(tmp_path))


@pytest.mark.parametrize("api", ["openai", "openrouter"])
@pytest.mark.parametrize("was_started", [True, False])
def test_a_lost_answer_to_starting_a_batch_starts_no_second(job, server, provider, api, was_started):
    def reply(request):
        if request.path == "/v1/batches" and request.body:
            server.reply = provider
            return (was_started and provider(request) and None) or (502, b"", {})
        return provider(request)

    server.reply = reply
    assert (job(batch_api=api).run().total("generated"), sizes(provider)) == (6, [6])


def test_the_cap_reserves_at_the_batch_price_and_lasts_while_a_batch_is_pending(job, provider):
    provider.model, cap = BillingModel(length=lambda _: 0.5), 0.03
    first = job(40).run(cap, wait=False)
    assert first.capped and 0.9 * cap < first.batches[0].reserved <= cap and sizes(provider) == [10]
    while job(40).run(cap, wait=False).batches:
        pass
    assert 0.9 * cap < provider.bill <= cap and len(sizes(provider)) > 2


def test_no_key_reaches_a_file_and_no_openai_variable_another_server(
    job, server, provider, tmp_path, monkeypatch
):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAccept: private")
    monkeypatch.setenv("TEST_KEY", KEY)
    echoes = [(500, {"error": f"got {KEY}"}, {}), completion(f"got {KEY}")]
    provider.model = lambda request: echoes["Frage 0?" in request.prompt]
    for _ in range(2):
        job(2, api_key_env="TEST_KEY", api_version="v9").run(wait=False)
    kept = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert kept.count("got ***") == 2 and KEY not in kept
    for request in server.requests:
        assert request.headers["authorization"] == f"Bearer {KEY}" and "api-version=v9" in request.path
        assert "private" not in str(request.headers)


def test_a_server_without_batches_says_so(job, server, tmp_path):
    server.script((404, b"Not Found", {}))
    with pytest.raises(UserError, match=r"leave out provider\.batch=true"):
        job().run()
    assert not pending_batches(Store(tmp_path))
    with pytest.raises(ValueError, match="has no Batch API"):
        job(batch_api=None)


def states_after_a_kill(run, folder, server, monkeypatch):
    """The folder and the provider as a kill would leave them at each step of a run.

    The steps are each request, and the moments before a file is renamed or deleted, or a line is stored.
    """
    provider, states = server.reply, []

    def note():
        copy = folder.with_name(f"step-{len(states)}")
        states.append((shutil.copytree(folder, copy), provider.copy()))

    def noting(function):
        return lambda *arguments, **options: note() or function(*arguments, **options)

    folder.mkdir()
    server.reply = lambda request: (provider(request), note())[0]
    with monkeypatch.context() as patch:
        for owner, name in (
            (Path, "replace"),
            (Path, "unlink"),
            (ShardWriter, "add_call"),
            (ShardWriter, "add"),
        ):
            patch.setattr(owner, name, noting(getattr(owner, name)))
        run(folder)
    return states


def files_and_batches(folder, provider):
    """All that the next command can see of a state."""
    files = [path for path in folder.rglob("*.json*") if path.suffix != ".lock"]
    return frozenset((path.name, path.read_bytes()) for path in files), str(provider.batches)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "name", "cap"), [("openai", "self_translate", 0.007), ("openrouter", "native", 0.006)]
)
def test_a_kill_at_any_step_buys_nothing_twice_and_keeps_the_cap(
    server, tmp_path, monkeypatch, api, name, cap
):
    def run(folder, cap=cap):
        settings = BATCH | {"batch_api": api, "batch_requests": 2}
        job = make_job(server.url, folder, 3, name, settings, max_tokens=500, **PRICES)
        job.run(cap)
        return job

    server.reply = BatchProvider(BillingModel(seed=1, length=lambda chance: chance.uniform(0.6, 1)))
    server.reply.ending = lambda batch: "expired" if batch["id"] == "batch_0" else "completed"
    states = states_after_a_kill(run, tmp_path / "whole", server, monkeypatch)
    distinct = {files_and_batches(*state): state for state in states}.values()
    assert len(distinct) > 20
    for folder, provider in distinct:
        server.reply = provider
        # A run that has begun to delete its batches' records has ended, and the next has a new allowance.
        if len(list(folder.glob("_batches/*.batch.json"))) >= len(provider.batches):
            run(folder)
        assert provider.bill <= cap, folder
        assert (len(responses(run(folder, None))), times_bought(provider)) == (3, {1}), folder
        assert all(batch["status"] in ("completed", "expired") for batch in provider.batches.values()), folder
        assert stored_bill(folder).cost == pytest.approx(provider.bill), folder


def run_in_batches(url, folder, asking):
    make_job(url, folder, 6, asking, BATCH, max_tokens=500, **PRICES).run()


@pytest.mark.slow
def test_a_process_that_is_killed_as_its_batch_starts_is_picked_up(server, provider, job, tmp_path):
    process = PROCESSES.Process(target=run_in_batches, args=(server.url, tmp_path, shipped("native")))

    def reply(request):
        answer = provider(request)
        if provider.batches and process.is_alive():
            process.kill()
        return answer

    server.reply = reply
    process.start()
    process.join()
    assert (process.exitcode, pending_batches(Store(tmp_path))[0].id) == (-9, None)
    assert (job().run().total("generated"), sizes(provider)) == (6, [6])


def model_at(server, provider="custom"):
    prices = [f"model.{name}={price}" for name, price in PRICES.items()]
    model = ["model=custom", "model.name=m", "model.id=m", "model.max_tokens=300", *prices]
    at = [f"provider={provider}", f"provider.base_url={server.url}"]
    return *model, *at, "provider.batch=true", "provider.backoff=0.001"


@pytest.mark.slow
def test_a_multirun_submits_every_job_before_it_waits_and_keeps_one_cap(server, provider, root):
    provider.ending = lambda batch: "completed" if len(provider.batches) > 1 else None
    provider.model = BillingModel(length=lambda _: 1)
    command = (
        "generate",
        "-m",
        *model_at(server),
        "dataset=sample",
        "dataset.limit=2",
        "strategy=native,self_translate",
    )
    estimate = succeed(root, *command, "dry_run=true").splitlines()[-1]
    live, batched = map(float, re.search(r"\$(\S+) live, or \$(\S+) with", estimate).groups())
    assert batched == pytest.approx(live / 2, abs=1e-4)
    text = succeed(root, *command, "max_total_cost=0.03")
    assert (
        sizes(provider)[:2] == [6, 6] and 0.027 < provider.bill <= 0.03 and "Stopped at the cost cap" in text
    )
    assert re.search(rf"Total of 2 jobs. Spent: .*\${provider.bill:.4f}\n$", text)
    provider.model = lambda _: (400, {"error": {"message": "too long"}}, {})
    code, text = run_cli(root, *command, "max_total_cost=0.03")
    assert code == 1 and "too long" in text and not list(root.glob("store/_batches/*.json"))


@pytest.mark.slow
def test_vllm_gets_a_file_and_a_crashed_run_is_not_repeated(server, root):
    project, model = Project(root), BillingModel()

    def generate_and_run(lines):
        text = str(project.generate(*model_at(server, "vllm"), "dataset=sample", "dataset.limit=2"))
        command = shlex.split(re.search("Run: (vllm run-batch .*)", text)[1])
        requests, results = (Path(command[command.index(flag) + 1]) for flag in ("-i", "-o"))
        asked = list(map(json.loads, requests.read_text().splitlines()))
        write_rows(results, [result_line(model, each["custom_id"], each["body"]) for each in asked[:lines]])
        return len(asked), results

    count, results = generate_and_run(4)
    results.write_text(results.read_text() + '{"custom_id": "to')
    assert (count, generate_and_run(2)[0]) == (6, 2)
    done = project.generate(*model_at(server, "vllm"), "dataset=sample", "dataset.limit=2")
    assert (done.outcome.total("generated"), len(model.charges), server.requests) == (2, 6, [])
    assert len(project.responses()) == 6


@pytest.mark.slow
def test_a_judge_grades_in_a_batch(server, provider, root):
    common = {"model": "a", "dataset": "chat", "strategy": "native", "language": "de", "task": "open"}
    project = Project(root)
    project.import_responses(
        write_rows(root / "rows.jsonl", [{**common, "question": "Wo?", "response": "Da"}])
    )
    provider.model = lambda _: completion("Score: 4")
    assert "1 response waits" in str(project.grade(*model_at(server), wait=False))
    assert len(pending_batches(Store(root / "store"))) == 1
    project.grade(*model_at(server))
    assert (list(project.responses()["score"]), sizes(provider)) == ([0.4], [1])


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["provider=anthropic", "model=local"])
def test_what_has_no_batches_says_so(root, choice):
    with pytest.raises(UserError, match=r"has no Batch API.*Leave out provider\.batch=true"):
        Project(root).generate(choice, "provider.batch=true", "dataset=sample", "model.id=m")


def refusing_to_start(provider, refusal):
    """The provider, except where `refusal` has an error for a request to start a batch."""
    return lambda request: (
        (request.path == "/v1/batches" and request.body and refusal(request)) or provider(request)
    )


def test_a_batch_that_is_refused_at_once_for_a_full_queue_is_halved(job, server, provider):
    def refusal(request):
        if len(provider.files[request.body["input_file_id"]].splitlines()) > most:
            return 400, {"error": {"code": "token_limit_exceeded"}}, {}
        return None

    server.reply, most = refusing_to_start(provider, refusal), 2
    assert (job(8).run().total("generated"), sizes(provider), times_bought(provider)) == (8, [2] * 4, {1})
    most = 0
    with pytest.raises(UserError, match="token_limit_exceeded"):
        job(10).run()


def test_uploaded_prompts_are_deleted_once_the_results_are_stored(job, provider):
    job().run(wait=False)
    assert not provider.deleted
    job().run()
    assert provider.deleted == {provider.batches["batch_0"]["input_file_id"]}


@pytest.mark.parametrize("status", ["cancelled", "completed"])
def test_a_batch_costs_what_it_reports_whether_its_results_are_missing_or_lack_usage(
    job, provider, tmp_path, status
):
    provider.model = lambda _: {"choices": completion("7")["choices"]}
    job(batch_api="openrouter").run(wait=False)
    provider.batches["batch_0"]["usage"], provider.ending = {"cost": 0.0035}, lambda batch: status
    outcome = job(batch_api="openrouter").run(cancel=True)
    assert outcome.usage.cost == pytest.approx(0.0035) == stored_bill(tmp_path).cost


def test_openrouters_refusals_name_their_cause(job, server, provider):
    no_batches = 400, {"error": {"message": "Model m does not have a :batch endpoint."}}, {}
    server.reply = refusing_to_start(provider, lambda _: no_batches)
    with pytest.raises(UserError, match=r"leave out provider\.batch=true"):
        job(batch_api="openrouter").run()
    provider.ending = lambda batch: None
    server.reply = lambda request: (403, b"Forbidden", {}) if "cancel" in request.path else provider(request)
    job(batch_api="openrouter").run(wait=False)
    with pytest.raises(UserError, match="does not let this account cancel"):
        job(batch_api="openrouter").run(cancel=True)


def test_a_batch_api_of_another_shape_is_a_plain_error(job, server, provider):
    def reply(request):
        if request.path.startswith("/v1/batches"):
            return {"job": provider(request)} if request.body else []
        return provider(request)

    server.reply = reply
    with pytest.raises(UserError, match="is not OpenAI's"):
        job().run()
    assert sizes(provider) == [6]


def test_azures_batches_are_outside_the_deployment(job, server):
    server.script((404, b"", {}))
    with pytest.raises(UserError):
        job(base_url=server.url.replace("/v1", "/openai/deployments/mine"), api_version="v9").run()
    assert server.requests[0].path == "/openai/files?api-version=v9"


def test_failed_polls_are_retried_by_the_one_rule(job, server, provider):
    server.reply = lambda request: (503, b"", {}) if "/batches/" in request.path else provider(request)
    with pytest.raises(UserError, match="Run this again later"):
        job(retries=2).run()
    assert sum("/batches/" in request.path for request in server.requests) == 1 + 3 * 2
