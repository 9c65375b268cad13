"""The alarm that watches a promise, and the figures that audits give."""

import json
import math
import random
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest

from polyroute import Project, Router
from polyroute.serving.alarm import Alarm, Trial
from polyroute.serving.audits import Audits, Tally, Terms, summarise_audits
from polyroute.serving.model_ids import is_same_model
from polyroute.serving.notes import promise_notes
from polyroute.serving.relay import named_model
from polyroute.serving.settings import Settings
from tests import tickets
from tests.conftest import write_rows
from tests.proxy import client_of, metric, post, proxy, wait_until
from tests.server import completion

TERMS = Terms("abc", "the/router", "dear/as_is", 0.1, None, 3)


def audits_until_alarm(rates, seed, risk=0.01):
    alarm, chance = Alarm(0.1, risk), random.Random(seed)
    for count, rate in enumerate(rates, 1):
        alarm.observe(chance.random() < rate)
        if alarm.rings:
            return count
    return None


def test_an_alarm_that_is_read_after_every_audit_keeps_its_risk():
    false_alarms = sum(audits_until_alarm([0.1] * 400, seed, risk=0.2) is not None for seed in range(150))
    assert 0 < false_alarms <= 0.2 * 150


def test_a_long_good_record_does_not_hide_a_turn_for_the_worse():
    delays = [audits_until_alarm([0.03] * 3000 + [0.5] * 100, seed) - 3000 for seed in range(5)]
    assert all(0 < delay < 70 for delay in delays)


def test_one_language_can_break_its_own_promise():
    audits = Audits(Terms(**asdict(TERMS) | {"language_limit": 0.2}))
    for number in range(600):
        language = "de" if number % 20 else "sw"
        audits.add(language, Tally(requests=1, audited=1, differing=language == "sw"))
    summary = audits.summary()
    assert summary.is_broken and not summary.overall.is_broken and "BROKEN in sw." in summary.verdict


def test_a_project_s_audits_are_summed_by_language_past_a_torn_line(tmp_path):
    audit = {"paired": 1, "audited": 1, "router_cost": 1, "reference_cost": 10, "audit_cost": 10}
    lines = [
        {"terms": asdict(TERMS)},
        *({"language": "de", "requests": 10, "cost": 10, **audit, "differing": n < 1} for n in range(10)),
        {"language": "sw", "requests": 4, "cost": None},
    ]
    (tmp_path / "audits").mkdir()
    texts = list(map(json.dumps, lines))
    (tmp_path / "audits/abc.jsonl").write_text("\n".join([*texts[:3], texts[3][:20], *texts[3:]]))
    [summary] = summarise_audits(tmp_path)
    german = summary.by_language["de"]
    assert (german.requests, german.audited, german.disagreement) == (100, 10, 0.1)
    assert german.interval == pytest.approx((0.018, 0.404), abs=1e-3)
    assert (german.saving, german.net_saving) == pytest.approx((0.9, 0.8))
    assert (summary.overall.requests, summary.is_broken) == (104, False)
    assert summary.overall.net_saving == pytest.approx(1 - 240 / 1040)
    assert "Agreement is not accuracy" in summary.lines()[-1]
    assert summarise_audits(tmp_path / "none") == []


def test_a_reply_without_a_cost_leaves_the_saving_unknown_only_while_such_replies_are_common():
    priced = Tally(requests=1, cost=1, audit_cost=2, paired=1, router_cost=1, reference_cost=10)
    audits = Audits(TERMS)
    audits.add("de", replace(priced, cost=math.nan, audit_cost=math.nan, reference_cost=math.nan))
    audits.add("de", priced)
    assert (audits.summary().overall.saving, audits.summary().overall.net_saving) == (None, None)
    for _ in range(98):
        audits.add("de", priced)
    overall = audits.summary().overall
    assert (overall.saving, overall.net_saving) == pytest.approx((1 - 119 / 1000, 1 - 317 / 1000))


def test_a_few_audits_of_hard_requests_do_not_hide_what_the_others_saved():
    audits = Audits(TERMS)
    audits.add("de", Tally(requests=99, cost=99))
    audits.add("de", Tally(requests=1, cost=10, audit_cost=1, paired=1, router_cost=10, reference_cost=10))
    assert "saving 89%, or 89% net" in str(audits.summary().overall)


def test_a_promise_is_unchecked_until_replies_are_compared_and_while_its_judge_fails():
    audits = Audits(TERMS)
    audits.add("de", Tally(requests=50))
    assert "UNCHECKED: no reply" in audits.summary().verdict
    audits.add("de", Tally(paired=1, audited=1))
    assert audits.summary().verdict.startswith("Nothing shows")
    audits.add("de", Tally(paired=1))
    assert "UNCHECKED: 1 of 2 audits got no verdict" in audits.summary().verdict


def test_latency_is_that_of_the_audits_whose_calls_were_all_timed():
    audits = Audits(TERMS)
    for seconds in [*range(101), math.nan]:
        audits.add("de", Tally(paired=1, router_seconds=seconds, reference_seconds=200))
    assert "50.00 / 95.00 s for the router, and 200.00 / 200.00 s" in "".join(audits.summary().lines())


def test_a_trial_is_rarely_passed_at_the_promised_rate_and_soon_below_it():
    def is_passed(rate, seed):
        trial, chance = Trial(0.1, 0.05), random.Random(seed)
        for _ in range(300):
            trial.observe(chance.random() < rate)
        return trial.is_passed

    assert 0 < sum(is_passed(0.1, seed) for seed in range(300)) <= 0.05 * 300
    assert all(is_passed(0.01, seed) for seed in range(20))


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("openai/gpt-4o", "GPT-4o", True),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", True),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("mistral-large", "mistral-large-2411", True),
        ("meta-llama/llama-3-8b", "someone/llama-3-8b", False),
        ("classifier", "classifier-8192", False),
    ],
)
def test_an_id_without_a_date_stands_for_any_snapshot(one, other, is_same):
    assert is_same_model(one, other) == is_same


@pytest.mark.parametrize(
    ("name", "model"),
    [("gpt-4", "gpt-4-0613"), ("gpt-4o", "gpt-4o-2024-08-06"), ("gpt-4o-2024-11-20", None), (None, None)],
)
def test_a_request_may_name_a_served_snapshot_without_its_date(name, model):
    upstreams = [
        SimpleNamespace(model=each, is_called=lambda _: False) for each in ("gpt-4o-2024-08-06", "gpt-4-0613")
    ]
    assert getattr(named_model(upstreams, name), "model", None) == model


def served(client):
    """Who answered a ticket, and why if it was not routed."""
    headers = post(client, messages=[tickets.SYSTEM, {"role": "user", "content": tickets.TICKET}]).headers
    return headers["x-polyroute-model"], headers.get("x-polyroute-reason")


ROUTED, BROKEN, VOID = ("cheap", None), ("dear", "promise-broken"), ("dear", "model-changed")


def trained_on(**facts):
    saved = tickets.router().saved
    return Router(replace(saved, trained_on={**saved.trained_on, **facts}))


@pytest.mark.slow
def test_by_default_a_promise_is_audited_at_a_stated_cost_and_broken_on_every_proxy(
    models, state, tmp_path, monkeypatch
):
    cheap, dear, both = models
    promise = next(promise_notes(tickets.router().saved, Settings()))
    assert "about 10% of the cost, or 12% with audits of 2% of requests" in promise
    with (
        proxy(tickets.router(), both, state=state, audit={}) as first,
        proxy(tickets.router(), both, state=state, audit={}) as second,
    ):
        monkeypatch.setattr(random, "random", lambda: 0.021)
        assert served(first) == ROUTED and not dear.requests
        monkeypatch.setattr(random, "random", lambda: 0.019)
        cheap.script("billing")
        wait_until(lambda: served(first) == BROKEN)
        wait_until(lambda: metric(second, "audit_promise_broken", language="all"))
        assert served(second) == BROKEN
    assert summarise_audits(tmp_path, state)[0].is_broken


@pytest.mark.slow
def test_the_alarm_of_an_earlier_releases_file_is_kept_and_counted_once(models, tmp_path):
    terms = {"router": (id := tickets.router().saved.id), "source": "", "reference": "dear/as_is"}
    terms |= {"max_disagreement": 0.1, "language_limit": None, "language_count": 5}
    audit = {"time": 1, "language": "de", "requests": 1, "paired": 1, "audited": 1, "differing": 1}
    (tmp_path / "audits").mkdir()
    (tmp_path / f"audits/{id}.jsonl").write_text(
        "\n".join(map(json.dumps, [{"terms": terms}, *[audit] * 20]))
    )
    for _ in range(2):
        with proxy(tickets.router(), models[2], root=tmp_path, audit={"share": 0}) as client:
            assert served(client) == BROKEN
    assert [each.overall.audited for each in summarise_audits(tmp_path)] == [20]


@pytest.mark.slow
def test_another_reported_model_voids_the_promise_until_audits_restore_it(models, tmp_path):
    cheap, _, both = models
    router = trained_on(reported_models={"cheap/as_is": ["cheap-id-2026-01-01"]})
    with proxy(router, both, root=tmp_path, audit={}) as client:
        cheap.script({**completion("refund"), "model": "cheap-id-2026-01-01"})
        assert [served(client), served(client)] == [ROUTED, ROUTED]
        cheap.script({**completion("refund"), "model": "cheap-id-2026-09-09"})
        assert [served(client), served(client)] == [ROUTED, VOID]
    assert "VOID" in summarise_audits(tmp_path)[-1].verdict
    with proxy(router, both, root=tmp_path, audit={}) as restarted:
        assert served(restarted) == VOID
        wait_until(lambda: served(restarted) == ROUTED)
    restored = summarise_audits(tmp_path)[-1]
    assert restored.overall.audited >= 30 and "restored" in restored.verdict


@pytest.mark.slow
def test_another_given_model_voids_the_promise_and_a_bad_one_never_serves(models):
    cheap, _, both = models
    routes = tickets.router().saved.trained_on["routes"]
    router = trained_on(
        routes=routes | {"cheap/as_is": routes["cheap/as_is"] | {"settings": {"id": "other"}}}
    )
    cheap.script("billing")
    with proxy(router, both, audit={}) as client:
        wait_until(lambda: served(client) != VOID)
        assert served(client) == BROKEN


@pytest.mark.slow
def test_training_keeps_the_reported_ids_and_the_judge_with_which_audits_compare_free_text(root, server):
    verdict = ["Score: 10"]

    def reply(request):
        model = request.body["model"]
        text = verdict[0] if model == "judge" else f"<answer>{model} says hello</answer>"
        return {**completion(text), "model": f"{model}-2026-01-01"}

    def model(name, price):
        own = [
            f"model.name={name}",
            f"model.id={name}",
            f"model.input_price={price}",
            f"model.output_price={price}",
        ]
        return ["model=custom", *own, "provider=custom", f"provider.base_url={server.url}"]

    server.reply, project = reply, Project(root)
    rows = [
        {"question": f"Erzähl mir etwas über die Zahl {n}.", "language": "de", "task": "open"}
        for n in range(60)
    ]
    dataset = ["dataset=file", f"dataset.path={write_rows(root / 'chats.jsonl', rows)}", "dataset.name=chats"]
    for name, price in tickets.PRICES.items():
        project.generate(*model(name, price), *dataset, "strategy=native")
    project.grade(*model("judge", 1), "datasets=[chats]", "reference=dear/native")
    limits = "policy.max_disagreement=0.4", "policy.language_tolerance=100"
    routes = "routes=[cheap/native,dear/native]", "reference=dear/native"
    project.train("dataset=chats", "policy=economy", "classifier=linear", *routes, *limits)
    [path] = (root / "outputs").glob("train/**/router.json")
    assert Router.load(path).saved.trained_on["reported_models"]["cheap/native"] == ["cheap-2026-01-01"]
    verdict[0] = "Score: 0"
    with project.serve("audit.share=1", router="latest", port=0, workers=0) as service:
        client = client_of(service.url)
        wait_until(lambda: post(client, rows[0]["question"]).headers["x-polyroute-model"] == "dear")
    assert "BROKEN" in str(project.status())
    with proxy(Router.load(path), dict.fromkeys(tickets.PRICES, (server, 1)), audit={}) as without_judge:
        headers = post(without_judge, rows[0]["question"]).headers
    assert (headers["x-polyroute-model"], headers["x-polyroute-reason"]) == ("dear", "no-judge")
