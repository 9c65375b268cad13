"""RQ2: routers beside the fixed strategies and the oracle."""

import pandas as pd

from polyroute.analysis.content import Picture, Section, Table, by_language
from polyroute.analysis.figures import frontier
from polyroute.analysis.study import Study, strategy_order
from polyroute.components import digest

NO_RUNS = (
    "No router has been trained. Run `polyroute train model=recorded model.name=MODEL dataset=recorded "
    "dataset.name=DATASET`."
)
_PLACE = ["model", "dataset", "test_set"]
_KINDS = ("fixed", "per_language", "router", "oracle")


def results(study: Study) -> pd.DataFrame:
    """A row per method and language. Runs on the same questions share a `test_set` and its baselines."""
    rows = []
    test_sets: dict[tuple[str, str, str], str] = {}
    for run in sorted(study.runs, key=lambda run: (run.model, run.dataset, study.label(run))):
        routes = run.about["routes"]
        among = f" ({run.traits()['routes']})" if run.traits()["routes"] else ""
        for dataset, result in run.metrics.items():
            tested = run.tested_on(dataset)
            domain = "in domain" if dataset == run.dataset else f"out of domain, trained on {run.dataset}"
            key = (
                run.model,
                dataset,
                digest([domain, tested["language"].tolist(), tested["id"].tolist(), run.about["scoring"]]),
            )
            if key not in test_sets:
                name = f"{domain}, {len(tested):,} questions"
                twins = sum(
                    other[:2] == key[:2] and text.startswith(name) for other, text in test_sets.items()
                )
                test_sets[key] = f"{name}, set {twins + 1}" if twins else name
            per_route = result["routes"]
            methods = {route: ("fixed", route, per_route[route]) for route in routes} | {
                "per_language": ("per_language", f"best per language{among}", {}),
                "router": (
                    "router",
                    study.label(run),
                    {n: result[f"{n}_per_question"] for n in ("calls", "tokens", "cost")},
                ),
                "oracle": ("oracle", f"oracle{among}", {}),
            }
            rows += [
                {
                    **dict(zip(_PLACE, (run.model, dataset, test_sets[key]), strict=True)),
                    "kind": kind,
                    "method": method,
                    "run": run if kind == "router" else None,
                    "language": language,
                    "accuracy": values["accuracy"][name],
                    **{price: usage.get(price) for price in ("calls", "tokens", "cost")},
                }
                for name, (kind, method, usage) in methods.items()
                for language, values in result["languages"].items()
            ]
    frame = pd.DataFrame(rows).drop_duplicates([*_PLACE, "method", "language"])
    orders = {"kind": _KINDS.index, "method": strategy_order}
    frame = frame.sort_values(
        [*_PLACE, "kind", "method"], key=lambda column: column.map(orders.get(str(column.name), str))
    )
    return frame.astype(dict.fromkeys(("calls", "tokens", "cost"), float))


def _summary(study: Study) -> Table:
    rows = [
        {
            "model": run.model,
            "dataset": dataset,
            "router": study.label(run),
            "trained_on": run.dataset,
            "accuracy": 100 * result["accuracy"]["router"],
            "best_fixed": result["best_fixed"],
            **{
                name: 100 * result["gain"][key]
                for name, key in (("gain", "mean"), ("low", "low"), ("high", "high"))
            },
            "headroom_recovered": None if (share := result["headroom_recovered"]) is None else 100 * share,
            "calls": result["calls_per_question"],
            "calibration_error": result["calibration"]["ece"],
            "fell_back": 100 * result["fallback_share"],
        }
        for run in study.runs
        for dataset, result in run.metrics.items()
    ]
    formats = dict.fromkeys(("gain", "low", "high"), "{:+.1f}") | dict.fromkeys(
        ("headroom_recovered", "fell_back"), "{:.0f}%"
    )
    caption = "Each router's gain in points over the best fixed strategy, with its 95% interval."
    frame = pd.DataFrame(rows).sort_values(["model", "dataset", "router"])
    return Table(
        "router_gains",
        caption,
        frame,
        ("model", "dataset"),
        formats=formats | {"calls": "{:.2f}", "calibration_error": "{:.3f}"},
    )


def table2(study: Study) -> Table:
    caption = (
        "Tables 2, 9 and 10. Accuracy (%) of fixed strategies, routers and the oracle on the test questions."
    )
    return by_language("table2_routers", caption, results(study), [*_PLACE, "method"], _PLACE)


def routers(study: Study) -> Section:
    section = Section(
        "RQ2: learned routers",
        "Can the choice be learned? A router is named policy/classifier, with its budget after an @. The "
        "oracle is right whenever one route is; headroom is its lead over the best fixed strategy.",
    )
    if study.runs:
        section.tables += [table2(study), _summary(study)]
    else:
        section.missing.append(NO_RUNS)
    return section


def cost(study: Study) -> Section:
    section = Section(
        "Accuracy against cost", "Up and to the left is better. A line joins the budgets of one policy."
    )
    if not study.runs:
        section.missing.append(NO_RUNS)
        return section
    rows = results(study)
    points = rows[rows["kind"] != "per_language"].groupby(
        [*_PLACE, "kind", "method"], sort=False, as_index=False
    )
    frame = points[["accuracy", "calls", "tokens", "cost"]].mean()
    frame["accuracy"] *= 100
    formats = {"calls": "{:.2f}", "tokens": "{:.0f}", "cost": "${:.5f}"}
    section.tables.append(
        Table(
            "accuracy_against_cost",
            "Per question.",
            frame,
            tuple(_PLACE),
            formats=formats,
            blank="unknown",
            folded=True,
        )
    )
    main = {(run.model, study.label(run)) for run in study.main_runs()}
    shown = frame[
        [
            kind != "router" or key in main
            for kind, key in zip(
                frame["kind"], zip(frame["model"], frame["method"], strict=True), strict=True
            )
        ]
    ]
    for (model, dataset, test_set), part in shown.groupby(_PLACE, sort=False):
        if (part["kind"] == "router").any():
            figure = frontier(
                part.assign(series=part["method"].str.replace(r"@[\d.]+", "", regex=True)),
                f"{model} · {dataset}",
            )
            section.pictures.append(
                Picture(f"cost {model} {dataset} {test_set}", f"{model} on {dataset}: {test_set}.", figure)
            )
    if frame["tokens"].isna().all():
        section.notes.append("These responses have no token counts, so only calls are drawn.")
    if not any(run.about["budget"] for run in study.runs):
        section.missing.append(
            "For a curve of budgets, add `-m policy=cascade policy.budget=1.1,1.3,1.5` to `polyroute train`."
        )
    return section
