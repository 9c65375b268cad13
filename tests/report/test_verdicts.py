"""What the report recommends, and that it stays true when responses, prices and folders change."""

import re
import shlex
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from polyroute import Router
from polyroute.features import Cache
from polyroute.report.content import Topic
from polyroute.report.figures import Palette
from polyroute.report.flow import flows
from polyroute.report.frontier import on_frontier
from polyroute.report.grids import grids
from polyroute.report.samples import pick_samples
from polyroute.report.scoring import LAPSES, score_columns
from polyroute.report.sections.cost import cost
from polyroute.report.sections.strategies import fixed_strategies, health
from polyroute.report.sections.ungraded import without_gold
from polyroute.report.sections.verdicts import verdicts
from polyroute.report.terminal import brief_lines
from polyroute.results.run import Run
from tests import toy
from tests.conftest import latest, succeed, write_rows
from tests.report.made_up import answered, run_of, study_of
from tests.server import replay

QUICK = ["quality.meteor=null", "quality.chrf=null", "jobs=1"]
TRAIN = ["train", "classifier=linear", "split=kfold", "split.folds=2", "jobs=1"]


def table(root, name):
    return pd.read_csv(latest(root, "analyze", f"{name}.csv"))


def test_the_cheapest_choice_within_noise_is_named_and_a_cheaper_worse_one_is_not(tmp_path):
    rows = (
        answered("translate", range(80)) + answered("sel_trans", range(3, 82)) + answered("native", range(50))
    )
    [verdict] = verdicts(study_of(tmp_path, rows, translate=0.004, sel_trans=0.003, native=0.001))
    assert verdict.advice == "Use translate. To spend 25% less, use sel_trans."
    assert [choice.name for choice in verdict.choices] == ["translate", "sel_trans"]
    result = verdict.choices[1].result
    assert "It scores 79.0%. It is 1.0 points less accurate than translate" in result
    assert "25% less than translate, with 1.00 calls per question ($3.00 per 1,000 questions)" in result


def economy_study(folder):
    """Translate is right on 160 of 200. Training prefers max_cost=2, which 0.7 trails by one question."""
    rows = answered("native", [*range(100), *range(160, 200)], 200) + answered("translate", range(160), 200)
    run = run_of(folder, rows, range(200), lambda _: "translate", policy="economy")
    needs_translate, points = range(100, 160), []
    for max_cost, asks_both, last_missed in ((0.7, range(100, 160), 100), (2.0, range(200), None)):
        for number in range(200):
            is_translated = number in needs_translate and number != last_missed
            points.append(
                {
                    "dataset": "d",
                    "language": "de",
                    "id": f"q{number}",
                    "max_cost": max_cost,
                    "tolerance": None,
                }
                | {"asked": "native,translate" if number in asks_both else "native"}
                | {"choice": "translate" if is_translated else "native", "correct": number != last_missed}
                | {"calls": 1 + (number in asks_both)}
            )
    vars(run)["curve"] = pd.DataFrame(points)
    run.metrics["d"]["curve"] = [
        {"max_cost": 0.7, "training_accuracy": 0.9},
        {"max_cost": 2.0, "training_accuracy": 0.99},
    ]
    return study_of(folder, rows, [run], native=0.001, translate=0.004)


def test_a_verdict_is_plain_owns_up_to_a_higher_cost_and_finds_the_cheapest_point(tmp_path):
    study = economy_study(tmp_path)
    [verdict] = verdicts(study)
    assert verdict.advice == (
        "Ask both native and translate, and take the answer that looks most likely to be right. That costs "
        "25% more than translate, and is 20.0 points more accurate. "
        "To spend 56% less than that, take choice 2."
    )
    _, second = verdict.choices
    assert second.name.endswith("max_cost=0.7") and "picked on the test questions" in second.does
    assert second.does.startswith("Ask native first, and translate only when in doubt (30% of questions).")
    assert [row[0] for row in verdict.table[1:]] == [
        "1. router max_cost=2",
        "2. router max_cost=0.7",
        "always translate",
    ]
    assert len(list(brief_lines([verdict] * 30))) < 20

    for sample in pick_samples(study, 200, {Topic("m", "d"): verdict.featured}):
        [decision] = [each for each in sample["decisions"] if each["featured"]]
        assert decision["router"].endswith("max_cost=2") and decision["asked"] == ["native", "translate"]
        assert decision["choice"] == ("translate" if 100 <= int(sample["id"][1:]) < 160 else "native")


def test_the_flow_counts_who_is_asked_and_who_answers_and_guesses_neither():
    rows = pd.DataFrame({"asked": ["a", "a", "a,b", "a,b"], "choice": ["a", None, "b", None]})
    assert flows(rows, {"a": "small"}).to_dict() == {
        ("only small", "small"): 0.5,
        ("small and b", "b"): 0.25,
        ("small and b", "one of those asked"): 0.25,
    }


def test_a_verdict_says_where_translating_helps_and_where_it_hurts(tmp_path):
    rows = []
    for code, native, translated in (("sw", 30, 70), ("de", 90, 60), ("fr", 80, 81)):
        rows += answered("native", range(native), 100, code) + answered(
            "translate", range(translated), 100, code
        )
    assert verdicts(study_of(tmp_path, rows))[0].findings == [
        "Translating to English helps m in Swahili (+40.0 points), and hurts m in German (-30.0 points). "
        "In 1 other language, it makes no clear difference."
    ]


def test_no_method_gets_the_colour_of_native_or_translate():
    palette = Palette()
    others = {palette.style(f"router {number}")["color"] for number in range(30)}
    assert others.isdisjoint(palette.style(name)["color"] for name in ("native", "translate"))


def test_one_question_gives_no_interval_and_a_small_trial_decides_nothing(tmp_path):
    [one] = verdicts(study_of(tmp_path / "one", answered("translate", [0], 1) + answered("native", [], 1)))
    assert one.advice == "Too few questions to choose by: 1." and "+100" not in str(one) and not one.choices
    rows = answered("translate", range(80)) + answered("native", range(50)) + answered("pivot", range(5), 5)
    [verdict] = verdicts(study_of(tmp_path / "trial", rows))
    assert verdict.advice == "Use translate." and "80.0%" in verdict.choices[0].result
    assert "pivot is left out" in " ".join(verdict.reasons)


def test_four_questions_that_differ_are_too_few_to_tell(tmp_path):
    rows = answered("translate", range(84)) + answered("native", range(80))
    [verdict] = verdicts(study_of(tmp_path, rows, translate=0.002, native=0.001))
    assert "they differ on 4 questions, too few to tell" in verdict.choices[0].result
    assert verdict.advice == "Use translate. To spend 50% less, use native."


def test_stray_questions_in_another_language_decide_nothing(tmp_path):
    rows = answered("translate", range(80)) + answered("native", range(50))
    rows += answered("translate", [], 3, "fr") + answered("native", range(3), 3, "fr")
    [verdict] = verdicts(study_of(tmp_path, rows))
    assert verdict.advice == "Use translate." and "compare the routes in: French." in " ".join(
        verdict.reasons
    )


def test_the_difference_between_sensitive_and_agnostic_questions_has_an_interval(tmp_path):
    right = [*range(20), *range(50, 95)]
    rows = [{**row, "subset": "CS" if n < 50 else "CA"} for n, row in enumerate(answered("native", right))]
    [gap] = fixed_strategies(study_of(tmp_path, rows)).tables[-1].frame.itertuples()
    reach = 196 * (0.4 * 0.6 / 49 + 0.9 * 0.1 / 49) ** 0.5
    assert (gap.difference, gap.low, gap.high) == pytest.approx((-50, -50 - reach, -50 + reach), abs=0.01)


def test_replies_that_skip_a_part_are_counted_by_language_and_a_verdict_on_them_warns(tmp_path):
    whole = "Translation: What is one more?\nReasoning: We add one to the number, which gives the sum.\n"
    rows = [{**row, "response": whole + row["response"]} for row in answered("translate", range(30), 40)]
    rows += answered("translate", range(30), 40, "sw")
    imported = study_of(tmp_path, rows)
    assert imported.requests[LAPSES].isna().all(axis=None) and not verdicts(imported)[0].warnings

    [(place, column)] = imported.columns.items()
    prompted = {
        code: replace(shard, header=replace(shard.header, prompt=column.strategy.spec()))
        for code, shard in column.shards.items()
    }
    columns = {place: replace(column, shards=prompted)}
    study = replace(imported, columns=columns, requests=score_columns(columns, Cache(), "contains"))
    shares = health(study).tables[-1].frame.set_index("language")[["skipped_translation", "answered_first"]]
    assert shares.T.to_dict("list") == {"de": [0, 0], "sw": [100, 100]}
    [warning] = verdicts(study)[0].warnings
    assert "hold no translation (Swahili 100%) or answer before any reasoning (Swahili 100%)" in warning.text


def test_coinciding_markers_all_show_and_many_routes_are_not_all_named(tmp_path):
    rows = [row for n in range(12) for row in answered(f"way{n}", range(30 - n if n > 1 else 30), 40)]
    study = study_of(tmp_path, rows, **{f"way{n}": max(n, 1) for n in range(12)})
    lines = {line.get_label(): line for line in cost(study).pictures[0].figure.axes[0].lines}
    assert set(lines) == {"frontier", "way0", "way1", "other routes"}
    below, above = lines["way0"], lines["way1"]
    assert below.get_xydata().tolist() == above.get_xydata().tolist() == [[1000, 75]]
    assert (
        below.get_markersize() > above.get_markersize() + 4 and len(lines["other routes"].get_xdata()) == 10
    )


def test_an_unservable_route_is_marked_and_a_route_pays_for_all_its_calls(tmp_path):
    scores = {"english": 95, "native": 40, "translate": 50, "judge": 70, "self_translate": 45}
    rows = [row for name, right in scores.items() for row in answered(name, range(right))]
    study = study_of(tmp_path, rows, **dict.fromkeys(scores, 0.01))
    assert verdicts(study)[0].advice == "Use judge."
    spent = cost(study).tables[0].frame.set_index("method")
    assert spent["calls"].to_dict() == {**dict.fromkeys(scores, 1), "self_translate": 2, "judge": 3}
    assert spent.loc["judge", "cost"] == pytest.approx(0.03)
    assert spent["note"].dropna().to_dict() == {"english": "not servable"}
    assert list(spent["frontier"].dropna().index) == ["translate", "judge"]


def test_the_frontier_keeps_ties_and_drops_what_is_beaten_or_unpriced():
    points = pd.DataFrame(
        {"cost": [1, 1, 1, 2, 3, None], "accuracy": [60, 60, 50, 60, 70, 99], "usable": True}
    )
    assert on_frontier(points, "cost").tolist() == [True, True, False, False, True, False]


@pytest.mark.slow
def test_the_verdict_and_table_1_round_alike_and_show_translates_lead(tmp_path):
    right = dict(
        zip(["de", "es", "fr", "sw", "zh", "ja", "ru", "th"], [41, 52, 17, 9, 33, 28, 45, 38], strict=True)
    )
    rows = [row for code, n in right.items() for row in answered("translate", range(n), 250, code)]
    study = study_of(tmp_path, rows + [row for code in right for row in answered("native", [], 250, code)])
    [grid] = grids(fixed_strategies(study).tables[0])
    means = {row[0][0]: row[grid.header.index("mean")][0] for row in grid.rows}
    assert means == {"native": "0.0", "translate": "13.2", "translate minus native": "+13.2"}
    assert "scores 13.2%" in verdicts(study)[0].choices[0].result


def test_without_gold_there_is_agreement_length_and_cost_and_nothing_failed(tmp_path):
    rows = answered("native", range(70)) + answered("translate", range(100))
    for row in rows:
        del row["answer"]
    study = study_of(tmp_path, rows, native=0.001, translate=0.002)
    agreement, usage = (each.frame for each in without_gold(study)[0].tables)
    assert agreement["de"].tolist() == [70] and usage["cost_per_1000"].tolist() == pytest.approx([1, 2])
    assert not health(study).tables[-1].frame["failed"].any()
    assert verdicts(study)[0].advice == "There is no gold to choose by."
    outcomes = pd.Series([sample["outcome"] for sample in pick_samples(study, 100)])
    assert outcomes.value_counts().to_dict() == {"no gold, routes agree": 70, "no gold, routes disagree": 30}


def test_refusals_are_counted_and_recorded_scores_and_further_golds_count(tmp_path):
    refused = [
        {**row, "response": "", "finish_reason": "content_filter"} for row in answered("native", [], 10)
    ]
    rows = refused + answered("translate", [], 10, score=0.25) + answered("pivot", [], 10, answer=["0", "2"])
    shares = health(study_of(tmp_path, rows)).tables[-1].frame.set_index("strategy")
    assert shares["refused"].to_dict() == {"native": 100, "translate": 0, "pivot": 0}
    assert shares["accuracy"].to_dict() == {"native": 0, "translate": 25, "pivot": 10}


def pasted(text, command):
    """The arguments of the first such command in the output, and its `paths.root`."""
    _, *arguments, root = shlex.split(re.search(rf"polyroute {command} .*", text)[0])
    return arguments, root.removeprefix("paths.root=").strip("'")


@pytest.mark.slow
def test_a_run_is_outdated_once_its_responses_are_replaced_and_its_command_renews_it(root, server):
    rows = toy.rows(45, routes=toy.ROUTES[:2])
    questions = [{name: row[name] for name in ("id", "language", "question", "answer")} for row in rows[::2]]
    file = write_rows(root / "my questions.jsonl", questions[:120])
    data = [
        "model=llama",
        "provider=vllm",
        f"provider.base_url={server.url}",
        "dataset=file",
        "dataset.name=toy",
    ]
    data.append(f"dataset.path='{file}'")
    server.reply = replay(rows)
    succeed(root, "generate", "-m", *data, "strategy=native,translate")
    succeed(root, *TRAIN, *data)
    write_rows(file, questions)
    succeed(root, "generate", "-m", *data, "strategy=native,translate")
    added = succeed(root, "analyze", *QUICK)
    assert (
        "llama on toy: Ask both native and translate, and take the answer" in added
        and "replaced" not in added
    )
    serve = dict(argument.split("=", 1) for argument in pasted(added, "serve")[0][1:])
    assert Router.load(serve["router"]).routes == ("native", "translate")
    assert serve.keys() == {"router"}

    server.reply = lambda request: f"Answer: {sum(map(int, re.findall(r'[0-9]+', request.prompt)[-2:]))}"
    succeed(root, "generate", *data, "strategy=translate", "strategy.instruction=Better")
    replaced = succeed(root, "analyze", *QUICK)
    assert (
        "llama on toy: Use translate." in replaced
        and "were replaced or removed: 120 of translate" in replaced
    )
    assert table(root, "router_gains")["note"].tolist() == ["outdated"]
    retrain, where = pasted(replaced, "train")
    succeed(where, *retrain)
    assert "replaced" not in succeed(root, "analyze", *QUICK) and len(table(root, "router_gains")) == 1


@pytest.fixture(scope="module")
def joined(new_root):
    """A project with two models, two samples of one route, and a router over them in two seeds."""
    root = new_root()
    again = [{**row, "strategy": "native@2"} for row in toy.rows(40, model="small", routes=["sel_trans"])]
    rows = (
        toy.rows(40, model="small", routes=["native"])
        + again
        + toy.rows(40, model="big", routes=["translate"])
    )
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', rows)}")
    data = ["model=recorded", "model.name=small", "dataset=recorded", "dataset.name=toy"]
    routes = ["routes=[native,small/native@2,big/translate]", "+prices.small=0.001", "+prices.big=0.01"]
    succeed(root, TRAIN[0], "-m", *TRAIN[1:], *data, *routes, "seed=0,1")
    return root


@pytest.mark.slow
def test_a_copied_project_reports_on_two_models_and_leaves_the_original_alone(joined, tmp_path):
    copy = shutil.copytree(joined, tmp_path / "a copy")
    before = {path: path.stat().st_mtime for path in joined.rglob("*")}
    text = succeed(f"'{copy}'", "analyze", *QUICK, "model.name=small", "+prices.big=0.02")
    assert before == {path: path.stat().st_mtime for path in joined.rglob("*")} and str(joined) not in text

    assert (
        "small+big on toy: Ask all of native, small/native@2 and big, and take" in text
        and "+models.big.id=ID" in text
    )
    methods = table(copy, "table2_routers")["method"].str.partition(" (")[0].tolist()
    assert methods[:3] == ["native", "small/native@2", "big/translate"] and {"retry", "majority"} <= set(
        methods
    )
    [gains] = table(copy, "router_gains").itertuples()
    runs = [Run.read(file.parent) for file in copy.glob("outputs/train/*/*/run.json")]
    seeds = pd.Series([100 * run.metrics["toy"]["accuracy"]["router"] for run in runs])
    assert (gains.seeds, gains.accuracy, gains.spread) == pytest.approx(
        (2, seeds.mean(), seeds.std()), abs=1e-3
    )
    assert gains.cost_per_1000 == 1 + 1 + 20
    assert set(table(copy, "selection_rate")["model"]) == {"small+big"}
    assert {"small/native@2", "big/translate"} <= set(table(copy, "samples")["choice"])
