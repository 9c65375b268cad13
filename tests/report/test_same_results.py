"""The report compares methods on the same questions, and gives the figures that `train` gave."""

import pandas as pd
import pytest

from polyroute import Project
from polyroute.report.sections.across import beside_the_paper
from polyroute.report.sections.routers import routers
from polyroute.report.sections.verdicts import verdicts
from polyroute.results.wording import points
from tests import toy
from tests.report.made_up import answered, run_of, study_of

QUICK = ["quality.meteor=null", "quality.chrf=null", "jobs=1", "samples=0", "verbose=true"]
TRAIN = ["classifier=linear", "split=kfold", "split.folds=2", "jobs=1"]


def tables_of(analysis):
    return {table.name: table.frame for section in analysis.sections for table in section.tables}


@pytest.mark.slow
def test_five_wins_and_no_loss_get_one_interval_from_train_and_the_report(root):
    rows = answered("native", range(100), 200) + answered("translate", range(5, 170), 200)
    for row in rows[200:205]:
        row["response"] = "I cannot say."
    project = Project(root)
    project.import_responses(pd.DataFrame(rows))
    run = project.train(*TRAIN, "dataset=d", "policy.margin=99")
    gain = run.metrics["d"]["gain"]
    assert gain["mean"] == pytest.approx(5 / 200) and gain["low"] < 0
    analysis = project.analyze(*QUICK)
    [row] = tables_of(analysis)["router_gains"].itertuples()
    assert (row.gain, row.low, row.high) == pytest.approx(
        [100 * gain[name] for name in ("mean", "low", "high")]
    )
    words = f"{points(gain['low'])} to {points(gain['high'])}; they differ on 5 questions, too few to tell"
    assert words in str(run) and words in str(analysis)


def test_a_router_that_always_translates_is_level_with_translate_beside_the_paper(tmp_path):
    place = {"model": "llama", "dataset": "global_mmlu"}
    rows = answered("native", range(50), **place) + answered("translate", range(80), **place)
    run = run_of(tmp_path, rows, range(42, 82), lambda _: "translate", policy="pair", classifier="xgb")
    study = study_of(tmp_path, rows, [run])
    yours = beside_the_paper(study).tables[0].frame.query("source == 'yours'").set_index("method")
    assert yours["de"].to_dict() == pytest.approx({"native": 20, "translate": 95, "xgb": 95, "oracle": 95})
    assert set(yours["test_set"]) == {"in domain, 40 questions"}
    [verdict] = verdicts(study)
    assert verdict.advice == "Use translate. No router is clearly more accurate."
    assert "It scores 95.0%" in verdict.choices[0].result
    assert "It scores 95.0%. It is as accurate as translate" in " ".join(verdict.reasons)
    assert "80.0%" not in str(verdict)


def test_the_verdict_weighs_routers_that_cover_its_questions_and_names_the_others(tmp_path):
    rows = answered("native", range(50)) + answered("translate", range(30, 100))
    wide = run_of(tmp_path, rows, range(80), lambda n: "native" if n < 50 else "translate")
    narrow = run_of(tmp_path, rows, range(80, 100), lambda _: "translate", classifier="mlp")
    [verdict] = verdicts(study_of(tmp_path, rows, [narrow, wide]))
    assert verdict.advice.startswith("Pick one route from the question alone: native for 62% of questions")
    assert "37.5 points more accurate than native" in verdict.choices[0].result
    reasons = " ".join(verdict.reasons)
    assert "the same 80 test questions" in reasons and "upfront/mlp is left out" in reasons


def test_routers_whose_answers_were_read_differently_do_not_share_a_table(tmp_path):
    native = answered("native", range(50))
    now, then = (native + answered("translate", range(right)) for right in (80, 79))
    runs = [
        run_of(tmp_path, now, range(100), lambda _: "translate"),
        run_of(tmp_path, then, range(100), lambda _: "translate", classifier="mlp"),
    ]
    accuracy, gains = (table.frame for table in routers(study_of(tmp_path, now, runs)).tables)
    assert gains["gain"].tolist() == [0, 0] and accuracy["test_set"].nunique() == 2


def test_seeds_with_other_test_questions_are_one_router_with_their_mean(tmp_path):
    rows = answered("native", range(50)) + answered("translate", range(20, 100))
    runs = [
        run_of(tmp_path, rows, tested, lambda n: "native" if n < 10 else "translate", seed=seed)
        for seed, tested in enumerate([range(60), range(40, 100)])
    ]
    [row] = routers(study_of(tmp_path, rows, runs)).tables[1].frame.itertuples()
    assert (row.seeds, row.accuracy, row.gain) == pytest.approx((2, 100 * 110 / 120, 100 * 10 / 120))


def test_a_router_is_priced_by_the_report_from_the_routes_that_it_asked(tmp_path):
    rows = answered("native", range(50)) + answered("translate", range(80))
    run = run_of(tmp_path, rows, range(100), lambda n: "native" if n < 25 else "translate")
    [row] = (
        routers(study_of(tmp_path, rows, [run], native=0.001, translate=0.005)).tables[1].frame.itertuples()
    )
    assert (row.cost_per_1000, row.mix) == pytest.approx((0.25 * 1 + 0.75 * 5, 0.25 * 50 + 0.75 * 80))


@pytest.mark.slow
def test_prices_given_to_one_run_outlast_a_later_run_without_any(root):
    accuracy = {"small/native": 0.7, "small/translate": 0.8, "big/translate": 0.95}
    project = Project(root)
    project.import_responses(pd.DataFrame(toy.hard_rows(40, accuracy)))
    given = ["dataset=toy", "routes=all", *TRAIN]
    priced = project.train(*given, "policy=economy", prices={"small": 0.001, "big": 0.01})
    plain = project.train(*given)
    costs = tables_of(project.analyze(*QUICK))["accuracy_against_cost"]
    costs = costs[costs["model"].str.contains("+", regex=False)].set_index("method")
    assert costs.loc[list(accuracy), "cost_per_1000"].tolist() == pytest.approx([1, 1, 10])
    by_router = costs.query("kind == 'router'")["cost"].tolist()
    asked = plain.predictions["asked"]
    plain_cost = (0.001 * asked.str.count("small/") + 0.01 * asked.str.count("big/")).mean()
    assert by_router == pytest.approx([priced.metrics["toy"]["cost_per_question"], plain_cost])
