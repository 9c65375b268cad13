"""The report on routers: its choices and their commands, its experiments, and runs without gold."""

import json
import re
import shlex
from dataclasses import asdict

import pandas as pd
import pytest
from openai import OpenAI

from polyroute import Project
from polyroute.serving.audits import Terms
from tests import toy
from tests.conftest import tracked_runs

pytestmark = pytest.mark.slow
QUICK = ["quality.meteor=null", "quality.chrf=null", "jobs=1", "verbose=true"]
TRAIN = ["dataset=toy", "classifier=linear", "split=kfold", "split.folds=2", "jobs=1"]
# Two cheap routes that are good but for Swahili, and an expensive one that sometimes gives no answer.
ACCURACY = {
    "small/native": {"de": 0.9, "es": 0.9, "sw": 0.3},
    "small/sel_trans": {"de": 0.8, "es": 0.8, "sw": 0.3},
    "big/translate": 0.95,
}
COSTS = {"small/native": 0.001, "small/sel_trans": 0.001, "big/translate": 0.02}


def tables_of(analysis):
    return {table.name: table.frame for section in analysis.sections for table in section.tables}


@pytest.fixture(scope="module")
def priced(new_root):
    rows = toy.hard_rows(100, ACCURACY, COSTS)
    for row in rows:
        if row["model"] == "big" and int(row["id"][1:]) % 10 == 0:
            row["response"] = "I cannot say."
    project = Project(new_root())
    project.import_responses(pd.DataFrame(rows))
    run = project.train(*TRAIN, "policy=economy", "policy.max_cost=0.15", routes="all")
    return project, run, project.analyze(*QUICK)


def test_no_servable_choice_on_the_page_is_clearly_ahead_of_the_verdicts(priced):
    _, run, analysis = priced
    verdict, tables = analysis.verdicts[0], tables_of(analysis)
    shown = tables["accuracy_against_cost"].query("model == @verdict.model and kind != 'oracle'")
    accuracy = shown.set_index("method")["accuracy"]
    assert accuracy["retry"] > accuracy["big/translate"] + 3
    top = verdict.choices[0]
    at_most_cost = tables["cost_curves"]["accuracy"].iloc[-1]
    assert float(re.search(r"scores ([\d.]+)%", top.result)[1]) >= round(max(*accuracy, at_most_cost), 1)
    assert not verdict.advice.startswith("Use big/translate")
    assert [each.is_minor for each in analysis.verdicts] == [False, True, True]
    assert tracked_runs(run.folder.parents[2], "analyze")[0].info.run_name.startswith("economy@15%/linear: ")


def test_the_worst_language_is_named_as_train_measured_it(priced):
    _, run, analysis = priced
    worst = run.metrics["toy"]["worst_language"]
    gains = (
        tables_of(analysis)["language_gains"].query("choice == 'economy@15%/linear'").set_index("language")
    )
    assert worst["language"] == gains["gain"].idxmin() == "sw" and gains.loc["sw", "note"] == "loses"
    assert gains.loc["sw", ["gain", "low", "high"]].tolist() == pytest.approx(
        [100 * worst[name] for name in ("mean", "low", "high")], abs=0.01
    )
    asked = run.predictions["asked"].str.contains("big/").groupby(run.predictions["language"]).mean()
    assert gains["dear_calls"].to_dict() == pytest.approx((100 * asked).to_dict())
    assert f"Worst language: Swahili, {100 * worst['mean']:+.1f} points" in str(analysis)
    assert all(choice.worst.startswith("Worst language") for choice in analysis.verdicts[0].choices)


def test_each_curve_point_has_its_accuracy_its_cost_and_its_command(priced):
    _, run, analysis = priced
    curve, recorded = tables_of(analysis)["cost_curves"], pd.DataFrame(run.metrics["toy"]["curve"])
    both = curve.merge(recorded, on="max_cost")
    assert len(both) == len(recorded) > 3 and all(
        f"max_cost={each:g} " in command
        for each, command in zip(curve["max_cost"], curve["command"], strict=True)
    )
    assert both["accuracy_x"].tolist() == pytest.approx((100 * both["accuracy_y"]).tolist())
    assert both["cost_per_1000"].tolist() == pytest.approx((1000 * both["cost_y"]).tolist())


def test_the_printed_commands_serve_what_they_name(priced, server):
    project, _, analysis = priced
    server.reply = lambda request: "I cannot say." if "big" in request.body["model"] else "Answer: 9"
    commands = [choice.serving.command for verdict in analysis.verdicts for choice in verdict.choices]
    cheapest_point = tables_of(analysis)["cost_curves"]["command"].iloc[0]
    retry = re.sub(r"max_cost=\S+", "rule=retry", cheapest_point)
    asked = {}
    for command in dict.fromkeys([*commands, cheapest_point, retry]):
        filled = re.sub(r"(models\.(\w+)\.id|model\.name=(\w+) model\.id)=ID", r"\1=\2\3", command)
        words = [
            word for word in shlex.split(filled.replace("=URL", f"={server.url}")) if "paths.root" not in word
        ]
        assert words[:2] == ["polyroute", "serve"]
        before = len(server.requests)
        with project.serve(*words[2:], port=0, workers=0) as proxy:
            client = OpenAI(base_url=proxy.url, api_key="unused")
            client.chat.completions.create(model="auto", messages=[{"role": "user", "content": toy.QUESTION}])
        asked[command] = [request.body["model"] for request in server.requests[before:]]
    assert all(asked.values()) and asked[cheapest_point] == ["small"] and asked[retry] == ["big", "small"]


@pytest.fixture(scope="module")
def experiments(new_root):
    """One model's routers on less data, in one language and on another model; and two that fall back."""
    project = Project(new_root())
    rows = toy.rows(50, routes=toy.ROUTES[:2]) + toy.rows(15, model="other", routes=toy.ROUTES[:2], start=60)
    project.import_responses(pd.DataFrame(rows))
    for override in ("split.train_limit=12", "train_languages=[de]", "seed=0"):
        whole = project.train(*TRAIN, override, model="toy")
    project.evaluate(router=str(whole.folder), model="other", jobs=1)
    for dropped in ("[]", "[evidence]"):
        fallen = project.train(*TRAIN, "policy.margin=99", f"features.drop={dropped}", model="toy")
    return project.analyze(*QUICK, samples=0), whole, fallen


def test_one_table_and_figure_each_for_data_size_and_transfer(experiments):
    analysis, whole, _ = experiments
    tables, gain = tables_of(analysis), 100 * whole.metrics["toy"]["gain"]["mean"]
    assert tables["training_size"]["training_questions"].tolist() == [12, 25]
    assert tables["training_size"]["gain"].iloc[-1] == pytest.approx(gain)
    moves = tables["transfer"].set_index("tested")["gain"]
    assert list(moves.index) == ["as trained", "from de to the other 2", "in de alone", "on the model other"]
    assert moves["as trained"] == pytest.approx(gain)
    figures = {file.stem for file in analysis.report.parent.glob("figures/*.png")}
    assert {"size_toy_toy", "transfer_toy_toy"} <= figures
    assert not re.search(
        "train_limit=12|train_languages=.de", " ".join(each.advice for each in analysis.verdicts)
    )


def test_wilcoxon_keeps_configurations_apart_and_corrects_for_them(experiments):
    tests = tables_of(experiments[0])["table11_wilcoxon"]
    assert tests["router"].nunique() == 5 and set(tests["pairs"]) == {3}
    assert tests["p_holm"].min() == pytest.approx(min(1, len(tests) * tests["p_value"].min()))


def test_a_router_that_fell_back_is_marked_and_its_ablation_compares_what_was_learned(experiments):
    analysis, _, fallen = experiments
    tables = tables_of(analysis)
    for name in ("router_gains", "table3_importance", "table11_wilcoxon", "ablations"):
        routers = tables[name]["router"]
        assert routers.str.contains("fell back").any()
        assert (routers.str.contains("fell back") >= routers.str.contains("margin=99")).all()
    full, ablated = tables["ablations"].itertuples()
    assert full.note == ablated.note == "fell back" and ablated.change == 0
    assert ablated.learned == pytest.approx(100 * fallen.metrics["toy"]["learned"])
    assert ablated.learned_change == pytest.approx(ablated.learned - full.learned) != 0


def test_without_gold_the_report_gives_saving_disagreement_the_review_and_audits(root):
    accuracy = {"small/native": {"de": 0.99, "es": 0.99, "sw": 0.85}, "big/native": 1.0}
    rows = pd.DataFrame(toy.hard_rows(120, accuracy, {"small/native": 0.001, "big/native": 0.01}))
    project = Project(root)
    project.import_responses(rows.drop(columns="answer"))
    run = project.train(*TRAIN, "policy=economy", "policy.max_disagreement=0.25", reference="big/native")
    sheet = project.review(path=root / "review.csv").sheet
    pd.read_csv(sheet).assign(right="both").to_csv(root / "filled.csv", index=False)
    review = project.review(verdicts=root / "filled.csv").result
    terms = Terms("abc", str(run.folder / "router"), "big/native", 0.25, None, 3)
    audit = {"language": "sw", "requests": 10, "cost": 1, "paired": 1, "audited": 1, "reference_cost": 1}
    lines = [{"terms": asdict(terms)}, *({**audit, "differing": n % 10 > 0} for n in range(40))]
    (root / "audits").mkdir()
    (root / "audits" / "abc.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    analysis = project.analyze(*QUICK)
    text, tables, metrics = str(analysis), tables_of(analysis), run.metrics["toy"]
    rows = tables["disagreement"].set_index("language")
    assert rows.loc["all languages", ["disagreement", "bound", "saving"]].tolist() == pytest.approx(
        [
            100 * share
            for share in (
                metrics["disagreement"]["rate"],
                metrics["disagreement"]["bound"],
                metrics["saving"],
            )
        ]
    )
    assert rows.loc["sw", "bound"] > rows.loc["sw", "disagreement"] > rows.loc["de", "disagreement"]
    assert "Worst language: Swahili" in text and "Agreement is not accuracy" in text
    overall, *by_language = tables["reviews"]["reviewed"]
    assert overall == sum(by_language) == review["reviewed"]
    assert "disagreements have a verdict. The router is" in text
    assert tables["live_audits"]["disagreement"].tolist() == [90, 90]
    assert analysis.verdicts[0].advice.startswith("Go back to big/native")
    assert "table2_routers" not in tables and "No router has been trained" not in analysis.report.read_text()
