"""How rare the audits' false alarms are, and how soon a cheap model that turns bad is caught."""

import numpy as np

from benchmarks.common import parser, print_table
from polyroute.serving.alarm import Alarm
from polyroute.serving.audits import FALSE_ALARM_RISK

PROMISE, GOOD_RATE = 0.1, 0.06


def audits_until_alarm(rates, chance):
    """None if it never rings. It is read after every audit."""
    alarm = Alarm(PROMISE, FALSE_ALARM_RISK)
    for count, differs in enumerate((chance.random(len(rates)) < rates).tolist(), 1):
        alarm.observe(differs)
        if alarm.rings:
            return count
    return None


def repeated_test_rings(rates, chance):
    """Whether a one-sided z-test at the same risk, made anew after each audit from the 30th, ever rings."""
    counts = np.arange(1, len(rates) + 1)
    excess = np.cumsum(chance.random(len(rates)) < rates) - PROMISE * counts
    return bool((excess > 2.326 * np.sqrt(counts * PROMISE * (1 - PROMISE)))[29:].any())


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--runs", type=int, default=1000)
    arguments.add_argument("--audits", type=int, default=5000, help="in a run whose promise holds")
    options = arguments.parse_args()
    chance, rows = np.random.default_rng(0), []
    for rate in (PROMISE, GOOD_RATE):
        rates = np.full(options.audits, rate)
        rung = sum(audits_until_alarm(rates, chance) is not None for _ in range(options.runs))
        naive = sum(repeated_test_rings(rates, chance) for _ in range(options.runs))
        rows.append({"True disagreement": f"{rate:.0%}", "False alarms": rung, "A repeated z-test's": naive})
    print_table(f"{options.runs} runs of {options.audits} audits, with a promise of {PROMISE:.0%}", rows)

    rows, runs = [], options.runs // 5
    for rate in (0.12, 0.15, 0.2, 0.3, 0.5, 1.0):
        row = {"Disagreement turns to": f"{rate:.0%}"}
        for good in (0, 2000):
            rates = np.concatenate([np.full(good, GOOD_RATE), np.full(50_000, rate)])
            delays = [(audits_until_alarm(rates, chance) or np.inf) - good for _ in range(runs)]
            median, tail = np.percentile(delays, [50, 90], method="higher")
            row[f"After {good} good audits"] = f"{median:.0f} ({tail:.0f})"
        rows.append(row)
    print_table(f"Audits until the alarm in {runs} runs: median (90th percentile)", rows)


if __name__ == "__main__":
    main()
