"""Retrieval and a probe of hidden states, with one call, beside the routers that read two responses."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import TWO_ROUTES, imported, loader, parser, print_table
from benchmarks.routers import Setup, fit_folds
from polyroute.results.frame import Results, compare, compare_by_language, most_accurate_route
from polyroute.results.methods import method_name
from polyroute.results.wording import points
from polyroute.training.experiment import predict

MANUAL = Path(__file__).parents[1] / "docs" / "extending.md"
# The probe's layer and penalty were fixed before any result was seen.
PROBED_MODEL, LAYER, PENALTY = "ibm-granite/granite-3.3-2b-instruct", 8, "classifier.C=0.001"
PROBE = (
    f"+features.groups.hidden={{_target_:probe.HiddenState,model:{PROBED_MODEL},layer:{LAYER},int8:true}}",
)
ENCODER = ("features=encoder", "features.precision=float32")


@dataclass(frozen=True)
class Method:
    name: str
    policy: str
    overrides: tuple[str, ...]
    features: tuple[str, ...] = ()


METHODS = (
    Method("upfront", "upfront", ("classifier=blend",)),
    Method("upfront, knn", "upfront", ("classifier=knn",)),
    Method("upfront, knn, encoder", "upfront", ("classifier=knn",), ENCODER),
    Method("upfront, probe", "upfront", ("classifier=linear", PENALTY), PROBE),
    Method("pair", "pair", ("classifier=xgb",), ("features.drop=[evidence]",)),
    Method("verify", "verify", ("classifier=blend",)),
    Method("verify, knn", "verify", ("classifier=knn",)),
)


def install_probe(folder):
    """Make the manual's probe importable, so that what is measured is what it shows."""
    code = re.search(r"```python\n(# probe\.py\n.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    (folder / "probe.py").write_text(code)
    sys.path.insert(0, str(folder))


def table_row(name, predictions, method="router"):
    """A method's accuracy, calls, gain over the best route with its interval, and its worst language."""
    results = Results.of_predictions(predictions, TWO_ROUTES, None)
    own = method if method in TWO_ROUTES else method_name(method, TWO_ROUTES)
    best = most_accurate_route(predictions, TWO_ROUTES)
    overall, by_language = compare(results, own, best, "languages"), compare_by_language(results, own, best)
    worst = min(by_language, key=lambda language: by_language[language].gain.mean)
    gain, accuracy = overall.gain, results.scores_by_language().mean(axis=1)
    calls = 1 if method == "per_language" else overall.own.calls  # Each of the two routes takes one.
    row = {
        "": name,
        "calls": "–" if calls is None else f"{calls:.2f}",
        "accuracy": f"{100 * accuracy[own]:.1f}",
        "gain": f"{points(gain.mean)} ({points(gain.low)}, {points(gain.high)})",
        "worst language": f"{worst} {points(by_language[worst].gain.mean)}",
    }
    if method == "router":
        row["without the fallback"] = points(accuracy[method_name("learned", TWO_ROUTES)] - accuracy[best])
    return row


def measure(recording, options):
    model, dataset = recording.split(".")
    is_left_out = {ENCODER: recording not in options.encode, PROBE: recording not in options.probe}
    loaded, rows = {}, []
    for method in METHODS:
        if is_left_out.get(method.features):
            continue
        if method.features not in loaded:
            reader = loader(options.root, model, overrides=method.features, jobs=options.jobs)
            loaded[method.features] = reader.load(dataset).data
        setup = Setup(model, dataset, policies=(method.policy,))
        tested = fit_folds(setup, loaded[method.features], options, overrides=method.overrides)
        predictions = pd.concat([predict(*pair) for pair in tested[method.policy]], ignore_index=True)
        if not rows:
            untrained = (most_accurate_route(predictions, TWO_ROUTES), "oracle", "per_language", "retry")
            rows += [table_row(name, predictions, name) for name in untrained]
        rows.append(table_row(method.name, predictions))
    print_table(f"{recording}, {len(loaded[()])} questions", rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", help="as MODEL.DATASET; default: all with both routes")
    arguments.add_argument("--encode", nargs="+", default=[], help="those to try the encoder on")
    arguments.add_argument("--probe", nargs="+", default=[], help="those of granite to try the probe on")
    arguments.add_argument("--overrides", nargs="+", default=[], help="such as policy.folds=8")
    arguments.add_argument("--seeds", type=int, default=1)
    arguments.add_argument("--jobs", type=int, default=2, help="processes that compute features")
    options = arguments.parse_args()
    stored = imported(options.recordings, options.root)
    install_probe(options.root)
    with threadpool_limits(1):
        for recording in options.only or [".".join(key) for key in stored if {*TWO_ROUTES} <= {*stored[key]}]:
            measure(recording, options)


if __name__ == "__main__":
    main()
