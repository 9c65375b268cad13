"""Random mixes of replies, kills and caps, after which the bill, the report and the store must agree."""

import json
import random
from collections import Counter

import pytest

from tests.billing import KINDS, PRICES, PROCESSES, TIMEOUT, WITH_USAGE, BillingModel
from tests.jobs import make_job, responses, shipped, stored_bill

QUESTIONS, CENT = 30, 0.01
ROUNDING = 1e-9


def job_for(url, folder, asking, concurrency, timeout=TIMEOUT):
    provider = {"concurrency": concurrency, "timeout": timeout, "retries": 1, "backoff": 0.001}
    return make_job(url, folder, QUESTIONS, asking, provider, max_tokens=500, **PRICES)


def generate(settings, cap, report):
    report.send(job_for(*settings).run(cap).usage)


def run_process(server, model, settings, cap, kill_at):
    """What a run reported, or None if the server killed it, which it does at request number `kill_at`."""
    reported, report = PROCESSES.Pipe(duplex=False)
    process, first = PROCESSES.Process(target=generate, args=(settings, cap, report)), len(server.requests)

    def reply(request):
        if kill_at and process.pid and len(server.requests) - first >= kill_at:
            process.kill()
        return model(request)

    server.reply = reply
    process.start()
    process.join()
    assert process.exitcode in (0, -9)
    return reported.recv() if reported.poll() else None


def stored_reply_ids(folder):
    lines = (raw for path in folder.rglob("*.jsonl") for raw in path.open("rb") if raw.endswith(b"\n"))
    return {line["reply"].get("id") for line in map(json.loads, lines) if "reply" in line}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_bill_the_report_and_the_store_agree(server, tmp_path, seed):
    chance = random.Random(seed)
    model = BillingModel(["plain"] * 3 + [*KINDS[seed::8], *chance.sample(KINDS, 6)], seed)
    asking, concurrency = shipped(chance.choice(["native", "self_translate"])), chance.choice([3, 8, 32])
    runs = []
    for number in range(4):
        cap, kill_at = chance.choice([None, 2 * CENT, 6 * CENT]), chance.choice([None, chance.randint(1, 15)])
        before = stored_bill(tmp_path)
        settings = f"{server.url}/run{number}", tmp_path, asking, concurrency
        reported = run_process(server, model, settings, cap, kill_at)
        after = stored_bill(tmp_path)
        added = [getattr(after, name) - getattr(before, name) for name in ("calls", "cost", "estimated_cost")]
        if reported:
            assert added == pytest.approx([reported.calls, reported.cost, reported.estimated_cost])
        runs.append((cap, *added))

    stored = stored_reply_ids(tmp_path)
    for number, (cap, calls, cost, estimated) in enumerate(runs):
        charges = [charge for charge in model.charges if f"/run{number}/" in charge.path]
        known = [charge for charge in charges if charge.id in stored and charge.kind in WITH_USAGE]
        assert cost - estimated == pytest.approx(sum(charge.dollars for charge in known), abs=ROUNDING)
        assert sum(charge.dollars for charge in charges) <= cost + ROUNDING
        assert len(charges) <= calls and cost <= (cap or cost) + ROUNDING

    server.reply = finishing = BillingModel()
    last = job_for(server.url, tmp_path, asking, concurrency, timeout=60)
    last.run()
    usable = [c for c in model.charges if c.id in stored and c.kind not in ("cut short", "empty")]
    bought_last = [c for c in finishing.charges if "/run" not in c.path]  # Not a killed run's stragglers.
    assert max(Counter(charge.prompt for charge in usable + bought_last).values()) == 1
    assert len(responses(last)) == QUESTIONS
