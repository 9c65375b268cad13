"""What is counted as billed, and the caps of a job and of a multirun."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from polyroute import Endpoint, Question, Router
from polyroute.backends.backend import most_prompt_tokens
from polyroute.budget import SharedLimit, sqlite_url
from polyroute.records import Example, Reference
from tests.billing import PRICES, WITH_USAGE, WITHOUT_USAGE, BillingModel
from tests.conftest import REPOSITORY, hub_model, latest, run_cli, succeed
from tests.jobs import make_job, responses, stored_bill
from tests.server import completion
from tests.toy import QUESTION

WIDE = {"concurrency": 64}


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path, **PRICES)


@pytest.fixture
def model(server):
    server.reply = BillingModel()
    return server.reply


def test_a_short_first_reply_does_not_open_the_gates(server, job):
    lengths = iter([0.0])
    server.reply = model = BillingModel(length=lambda chance: next(lengths, chance.uniform(0.5, 1)))
    assert job(200, provider=WIDE).run(max_cost=2).capped
    assert 0.9 * 2 <= model.bill <= 2


def test_the_cap_allows_for_a_prompt_in_any_script(job, model):
    asked = [
        Example(str(n), Question(f"{n} {'ශ්‍රී ලංකාව ' * 200}", "de", "number"), Reference("7"))
        for n in range(80)
    ]
    assert job(asked=asked, max_tokens=1, provider=WIDE).run(max_cost=0.3).capped
    assert 0.9 * 0.3 <= model.bill <= 0.3


@pytest.mark.slow
def test_no_real_tokenizer_passes_the_bound():
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    for text in ("ශ්‍රී ලංකාව", "አማርኛ", "𓀀𓀁", "မြန်မာ", "1 2,3"):
        assert len(tokenizer.encode(text * 300).ids) <= most_prompt_tokens([text * 300])


def test_the_worst_case_follows_the_request_as_it_is_sent():
    def worst(**settings):
        endpoint = Endpoint(id="m", provider={"base_url": "http://127.0.0.1/v1"}, max_tokens=10, **settings)
        return endpoint.worst_case_of(endpoint.body([{"role": "user", "content": "ﷺ"}], {}))

    assert worst().completion_tokens == 10
    assert worst(extra_body={"max_completion_tokens": 50, "n": 3}).completion_tokens == 150
    assert worst(extra_body={"tools": ["x" * 1000]}).prompt_tokens > worst().prompt_tokens + 1000
    assert worst().prompt_tokens >= most_prompt_tokens([""]) + 33  # The ligature is 33 bytes under NFKC.


def test_the_last_money_finishes_questions_of_two_calls(job, model):
    capped = job(100, "self_translate", provider=WIDE, max_tokens=1000)
    capped.run(max_cost=0.05)
    assert len(responses(capped)) >= len(model.charges) // 2 - 2 > 0


def test_retries_and_timeouts_are_reserved_too(server, job):
    server.reply = model = BillingModel(["dropped", "cut short", "plain"], length=lambda _: 1)
    outcome = job(100, provider={**WIDE, "retries": 9}).run(max_cost=1)
    assert outcome.capped and 0.9 <= model.bill <= outcome.usage.cost <= 1


def test_prices_that_are_too_low_are_noticed(server, job, caplog):
    server.script(completion("7") | {"usage": {"prompt_tokens": 100, "completion_tokens": 50, "cost": 0.005}})
    outcome = job(300, max_tokens=50, provider=WIDE).run(max_cost=0.2)
    assert 0.18 <= outcome.usage.cost <= 0.2 and "7.1 times" in caplog.text


@pytest.mark.parametrize(
    "first", [completion(""), completion("7") | {"usage": {"prompt_tokens": float("nan")}}]
)
def test_an_odd_first_reply_does_not_end_a_capped_run(server, job, first):
    server.script(first, "7")
    outcome = job(20).run(max_cost=5)
    assert not outcome.capped and outcome.total("generated") >= 19


@pytest.mark.parametrize("kind", WITH_USAGE)
def test_the_reported_cost_is_the_bill(server, job, tmp_path, kind):
    server.reply = model = BillingModel([kind])
    usage = job(3).run().usage
    assert (usage.cost, usage.estimated_calls) == (pytest.approx(model.bill), 0)
    assert stored_bill(tmp_path).cost == pytest.approx(model.bill) and "estimated" not in str(usage)


@pytest.mark.parametrize("kind", [*WITHOUT_USAGE, "dropped", "late"])
def test_what_no_reply_prices_is_estimated_from_above(server, job, kind):
    server.reply = model = BillingModel([kind], length=lambda _: 1)
    usage = job(2, provider={"retries": 0, **({"timeout": 0.3} if kind == "late" else {})}).run().usage
    assert model.bill <= usage.cost == usage.estimated_cost and usage.estimated_calls == 2
    assert "is estimated" in str(usage)


def test_a_server_that_is_not_reached_bills_nothing(server, job):
    server.shutdown()
    server.server_close()
    outcome = job().run()
    assert (outcome.total("failed"), outcome.usage.calls, outcome.usage.cost) == (1, 0, 0)


@pytest.mark.parametrize("kind", ["empty", "cut short", "dropped"])
def test_a_decision_counts_the_calls_of_a_route_that_failed(server, kind):
    working, failing = BillingModel(), BillingModel([kind])
    server.reply = lambda request: (failing if "<translation>" in request.prompt else working)(request)
    endpoint = Endpoint(id="m", provider={"base_url": server.url, "retries": 1, "backoff": 0.01}, **PRICES)
    router = Router.load(REPOSITORY / "tests/released/1/routers/pair-xgb.json")
    decision = router.ask(QUESTION, endpoint, language="de")
    usage, bill = decision.usage, working.bill + failing.bill
    assert (decision.missing, usage.calls) == (("translate",), len(server.requests))
    assert usage.cost - usage.estimated_cost == pytest.approx(working.bill if kind == "dropped" else bill)
    assert usage.cost >= bill - 1e-9


def test_a_job_waits_for_what_another_has_reserved(server, tmp_path):
    model, is_reserved = BillingModel(length=lambda _: 0.01), threading.Event()

    def reply(request):
        if not is_reserved.is_set():
            is_reserved.set()
            time.sleep(0.3)
        return model(request)

    def run(name, count):
        job = make_job(server.url, tmp_path / name, count, max_tokens=1000, **PRICES)
        room_for_one_call = SharedLimit(0.02, sqlite_url(tmp_path / "shared.db"))
        return job.run(shared=room_for_one_call)

    server.reply = reply
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, "first", 1)
        assert is_reserved.wait(60)
        second = run("second", 100)
    assert not first.result().capped and second.capped and second.total("generated") > 10
    assert model.bill <= 0.02


def command(server, *overrides):
    prices = [f"model.{name}={price}" for name, price in PRICES.items()]
    model = [
        "model=llama",
        *prices,
        "model.max_tokens=300",
        "provider=vllm",
        f"provider.base_url={server.url}",
    ]
    return "generate", *model, "dataset=sample", *overrides


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [[], ["launcher=joblib", "hydra.launcher.n_jobs=2"]])
def test_one_cap_covers_a_multirun(server, root, model, launcher):
    name, *overrides = command(server, "strategy=native,translate", "max_total_cost=0.1", *launcher)
    text = succeed(root, name, "-m", *overrides)
    assert 0.09 <= model.bill <= 0.1
    assert re.search(rf"Total of 2 jobs. Spent: .*\${model.bill:.4f}\n$", text)


@pytest.mark.slow
def test_a_job_that_cannot_see_the_ledger_spends_nothing(server, root):
    name, *overrides = command(server, "max_total_cost=1", "~hydra.callbacks.total")
    code, text = run_cli(root, name, "-m", *overrides)
    assert code and "one folder that every job" in text and not server.requests


@pytest.mark.slow
def test_a_dry_multirun_ends_with_one_total_that_counts_a_shared_call_once(server, root):
    name, *overrides = command(server, "dry_run=true", "dataset.limit=2,5", "strategy=native,self_translate")
    last = succeed(root, name, "-m", *overrides).splitlines()[-1]
    assert last.startswith("Total of 4 jobs. Still to ask, estimated: 45 calls;") and not server.requests


@pytest.mark.slow
def test_the_command_reports_the_estimated_part_refusals_and_the_cap(server, root):
    server.reply = BillingModel(["plain", "no usage", "filtered prompt"])
    text = succeed(root, *command(server, "max_cost=0.05"))
    [totals] = json.loads(latest(root, "generate", "generation.json").read_text()).values()
    assert f"of which ${totals['estimated_cost']:.4f} is estimated" in text and "max_cost=0.05" in text
    assert totals["refused"] and f"{totals['refused']} prompts or replies were refused" in text
    assert totals["cost"] == pytest.approx(stored_bill(root / "store").cost)


@pytest.mark.slow
def test_the_command_names_the_limit_that_cut_replies_off(server, root):
    server.script(completion("So", "length"))
    text = succeed(root, *command(server, "dataset.limit=1", "strategy=direct", "strategy.top_logprobs=0"))
    assert "3 responses were cut off at model.max_tokens=300 or strategy.max_tokens=16" in text


def test_one_reply_with_odd_token_counts_does_not_end_the_run(server, job):
    odd = completion("7") | {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.002}}
    server.script(*["7"] * 20, odd, "7")
    outcome = job(400, input_price=1, output_price=1, provider={"concurrency": 1}).run(max_cost=0.05)
    assert outcome.capped and 0.04 < outcome.usage.cost <= 0.05
