"""Runs TRACER or BARGAIN on one split, in their own environment: `python peer_tools.py TOOL FOLDER`.

It reads the split that `benchmarks.peers` wrote to FOLDER. For each setting it writes which test questions
the tool sent to the reference, the cheap answers to the others, and its CPU seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

TRACER_TARGETS = (0.95, 0.9, 0.85, 0.8)
# TRACER's own advice for many labels: its notes give gradient boosting a thousand times the others' time.
TRACER_SKIPPED = ("gbt",)
BARGAIN_TARGETS = (0.95, 0.9, 0.85)
BARGAIN_RISK = 0.05


def refuse_network(event, _):
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.gethostname"):
        raise PermissionError(f"The peers run without a network, and one tried {event}.")


class SharedSearch:
    """TRACER's seeded search for a classifier, run once for the same rows, where TRACER repeats it.

    `reused` holds the CPU seconds of the earlier fits' searches that the present fit has drawn on.
    """

    def __init__(self, search):
        self.search, self.found, self.reused, self.own = search, {}, {}, set()

    def start_fit(self):
        self.reused, self.own = {}, set()

    def __call__(self, *arrays, **options):
        key = tuple(array.tobytes() for array in arrays)
        if key not in self.found:
            started = time.process_time()
            self.found[key] = self.search(*arrays, **options), time.process_time() - started
            self.own.add(key)
        result, seconds = self.found[key]
        if key not in self.own:
            self.reused[key] = seconds
        return result


def run_tracer(split, folder):
    from tracer.api import fit, load_router
    from tracer.config import FitConfig
    from tracer.fit.pipeline import fit_frontier

    train, test = split["train"], split["test"]
    log, saved = folder / "traces.jsonl", folder / "tracer"
    traces = zip(split["texts"][train], split["labels"][train], strict=True)
    log.write_text("".join(json.dumps({"input": text, "teacher": label}) + "\n" for text, label in traces))
    pipeline = sys.modules[fit_frontier.__module__]
    pipeline.search_best_surrogate = search = SharedSearch(pipeline.search_best_surrogate)
    for target in TRACER_TARGETS:
        search.start_fit()
        started = time.process_time()
        config = FitConfig(target, frontier_targets=(target,), skip_candidates=TRACER_SKIPPED, verbose=False)
        if fit(log, saved, split["vectors"][train], config).manifest.selected_method:
            routed = load_router(saved).predict_batch(split["vectors"][test])
            answers, deferred = routed["labels"], ~routed["handled"]
        else:
            answers, deferred = [None] * test.sum(), np.ones(test.sum(), bool)
        yield target, answers, deferred, time.process_time() - started + sum(search.reused.values())


def classifier_as_proxy(split):
    """Return each row's label and its probability, by a logistic regression that did not learn the row."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold

    vectors, labels, train = split["vectors"], split["labels"], np.flatnonzero(split["train"])
    parts = [(train[own], train[rest]) for own, rest in KFold(5, shuffle=True, random_state=0).split(train)]
    answers, scores = np.empty_like(labels), np.zeros(len(labels))
    for learned, rows in [*parts, (train, split["test"])]:
        model = LogisticRegression(C=10, max_iter=1000).fit(vectors[learned], labels[learned])
        answers[rows], scores[rows] = model.predict(vectors[rows]), model.predict_proba(vectors[rows]).max(1)
    return answers, scores


def run_bargain(split, _):
    """BARGAIN samples from the batch that it answers, so it gets all rows, which spreads that cost thin."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    labels, test = split["labels"], split["test"]
    started = time.process_time()
    answers, scores = classifier_as_proxy(split)
    proxy_seconds = time.process_time() - started

    class StoredProxy(Proxy):
        def proxy_func(self, row):
            return answers[row], scores[row]

    class StoredOracle(Oracle):
        def oracle_func(self, row, answer):
            return answer == labels[row], labels[row]

    for target in BARGAIN_TARGETS:
        started = time.process_time()
        quiet = {"verbose": False, "max_workers": 1}
        tool = BARGAIN_A(StoredProxy(**quiet), StoredOracle(**quiet), target, BARGAIN_RISK, verbose=False)
        given, deferred = map(np.array, tool.process(list(range(len(labels))), return_oracle_usage=True))
        yield target, given[test].tolist(), deferred[test], time.process_time() - started + proxy_seconds


def main():
    sys.addaudithook(refuse_network)
    run, folder = {"TRACER": run_tracer, "BARGAIN": run_bargain}[sys.argv[1]], Path(sys.argv[2])
    results = []
    for target, answers, deferred, seconds in run(dict(np.load(folder / "split.npz")), folder):
        print(f"{sys.argv[1]} at {target}: {deferred.mean():.0%} deferred, {seconds:.0f} CPU s", flush=True)
        results.append(
            {"target": target, "answers": answers, "deferred": deferred.tolist(), "CPU s": seconds}
        )
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
