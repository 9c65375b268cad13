"""The alarm that watches a promise, and the figures that audits give."""

import json
import random
from dataclasses import asdict

import pytest

from polyroute.serving.alarm import Alarm
from polyroute.serving.audits import Audits, Tally, Terms, summarise_audits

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
    assert (summary.overall.requests, summary.overall.net_saving, summary.is_broken) == (104, None, False)
    assert "Agreement is not accuracy" in summary.lines()[-1]
    assert summarise_audits(tmp_path / "none") == []
