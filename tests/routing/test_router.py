"""Saved routers, offline and live."""

import asyncio
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from polyroute import Endpoint, RequestFailed, Response, Router, UserError
from polyroute.training.saving import router_file
from tests import toy
from tests.conftest import latest, run_cli, succeed, tracked_runs, write_rows
from tests.server import replay
from tests.toy import QUESTION, RIGHT, WRONG

ROWS = toy.rows(60)
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(new_root):
    root = new_root()
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', ROWS)}")
    return root


@pytest.fixture(scope="module")
def trained(home):
    folders = {}

    def train(policy, classifier="blend"):
        if (policy, classifier) not in folders:
            settings = ["routes=[native,translate,sel_trans]"] * (policy == "vote") + [
                "policy.fallback=false"
            ] * (policy == "upfront")
            settings += ["prices={native:1,translate:4}"] * (policy == "economy")
            data = [
                "model=recorded",
                "model.name=toy",
                "dataset=recorded",
                "dataset.name=toy",
                "split.train_share=0.7",
            ]
            settings += ["jobs=1", *(["classifier.trainer.max_epochs=2"] if classifier == "neural" else [])]
            succeed(home, "train", *data, f"policy={policy}", f"classifier={classifier}", *settings)
            folders[policy, classifier] = latest(home, "train", "router")
        return folders[policy, classifier]

    return train


def endpoint(server):
    return Endpoint(id="toy", provider={"base_url": server.url, "retries": 0}, input_price=1, output_price=2)


@pytest.mark.parametrize(
    ("policy", "classifier"),
    [
        ("pair", "mlp"),
        ("verify", "blend"),
        ("upfront", "xgb"),
        ("cascade", "blend"),
        ("vote", "linear"),
        ("pair", "neural"),
        ("economy", "linear"),
    ],
)
def test_live_decisions_equal_the_offline_predictions(trained, server, policy, classifier):
    folder = trained(policy, classifier)
    router, predictions = Router.load(folder), pd.read_parquet(folder.parent / "predictions.parquet")
    server.reply = replay(ROWS)
    predictions = predictions[::3]
    for row in predictions.itertuples():
        own = {r["strategy"]: r for r in ROWS if (r["id"], r["language"]) == (row.id, row.language)}
        text = own["native"]["question"]
        given = router.choose(text, row.language, "number", {route: own[route] for route in router.routes})
        for decision in (given, router.ask(text, endpoint(server), language=row.language)):
            assert (decision.strategy, decision.answer, set(decision.asked)) == (
                row.choice,
                row.answer,
                set(row.asked.split(",")),
            )
            assert decision.confidence == pytest.approx(row.confidence, abs=1e-5)
        assert (given.cost, decision.cost) == (None, pytest.approx(0.0002 * row.calls))
    assert len(server.requests) == predictions["calls"].sum()


def test_the_language_is_detected_and_new_languages_and_tasks_work(trained):
    router = Router.load(trained("verify"))
    decision = router.choose(
        QUESTION, responses={"native": Response(RIGHT, finish_reason="stop"), "translate": WRONG}
    )
    assert (decision.language, decision.strategy, decision.answer) == ("de", "native", "9")
    responses = {
        "native": "Não sei.",
        "translate": {"text": "Answer: B", "logprobs": [-0.1], "reasoning": float("nan")},
    }
    assert router.choose("Qual?", "pt", responses=responses, options=["x", "y"], subject="new").answer == "B"


def test_missing_and_unknown_responses(trained):
    verify, cascade = Router.load(trained("verify")), Router.load(trained("cascade"))
    decision = verify.choose(QUESTION, responses={"translate": WRONG})
    assert (decision.strategy, decision.missing) == ("translate", ("native",))
    plan = cascade.choose(QUESTION)
    assert (plan.answer, plan.missing, plan.calls) == (None, (plan.strategy,), 0)
    with pytest.raises(UserError, match="Pass responses="):
        verify.choose(QUESTION)
    with pytest.raises(UserError, match="Did you mean 'native'"):
        verify.choose(QUESTION, responses={"nativ": RIGHT})


def test_routes_that_are_needed_together_are_asked_together(trained):
    async def ask():
        both = asyncio.Barrier(2)

        async def generate(prompt):
            await asyncio.wait_for(both.wait(), 20)
            return Response(RIGHT)

        return await Router.load(trained("verify")).aask(QUESTION, generate)

    assert asyncio.run(ask()).calls == 2


@pytest.mark.parametrize(
    ("policy", "classifier"), [("pair", "mlp"), ("verify", "blend"), ("upfront", "xgb"), ("cascade", "blend")]
)
def test_if_one_route_fails_the_other_answers(trained, server, policy, classifier):
    router = Router.load(trained(policy, classifier))
    for broken, working in (("translate", "native"), ("native", "translate")):
        server.reply = lambda r, broken=broken: (
            (500, {}, {}) if ("translation:" in r.prompt) == (broken == "translate") else WRONG
        )
        decision = router.ask(QUESTION, endpoint(server))
        assert (decision.strategy, decision.answer, decision.calls) == (working, "11", 1)
    server.script((500, {}, {}))
    with pytest.raises(RequestFailed, match="HTTP 500"):
        router.ask(QUESTION, endpoint(server))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"_target_": "this.s"}}, "imports no code that a file names"),
        ({"model": {"_target_": "os.getcwd"}}, "not a Model"),
        ({"format": 99}, "newer polyroute"),
        ({"rule": None}, "not a whole router"),
    ],
)
def test_a_router_file_runs_no_code_and_its_faults_are_named(trained, tmp_path, change, message):
    folder = shutil.copytree(trained("verify"), tmp_path / "router")
    environment = {"conda.yaml", "python_env.yaml", "requirements.txt"}
    assert {path.name for path in folder.iterdir()} == {"MLmodel", "router.json", *environment}
    (folder / "router.json").write_text(
        json.dumps(json.loads((folder / "router.json").read_bytes()) | change)
    )
    with pytest.raises(UserError, match=message):
        Router.load(folder)
    assert "this" not in sys.modules


def test_a_router_can_be_registered_and_loaded_by_uri(trained, home, monkeypatch):
    import mlflow

    trained("verify")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    [run] = [run for run in tracked_runs(home, "train") if "verify" in run.info.run_name]
    mlflow.register_model(f"runs:/{run.info.run_id}/router", "toy")
    for uri in (f"runs:/{run.info.run_id}/router", "models:/toy/1"):
        assert (
            Router.load(uri).choose(QUESTION, responses={"native": RIGHT, "translate": WRONG}).answer == "9"
        )
    rows = pd.DataFrame([{"question": QUESTION, "language": None, "native": WRONG, "translate": RIGHT}])
    assert mlflow.pyfunc.load_model("models:/toy/1").predict(rows)["strategy"].tolist() == ["translate"]
    with pytest.raises(UserError, match="cannot fetch"):
        Router.load("models:/absent/1")


def test_an_economy_router_moves_along_its_curve_without_training(trained):
    router = Router.load(trained("economy", "linear"))
    doubtful = {"native": WRONG, "translate": RIGHT}
    assert router.saved.prices == {"native": 1, "translate": 4}
    assert router.at(max_cost=1).choose(QUESTION, responses=doubtful).answer == "9"
    assert router.at(max_cost=0.25).choose(QUESTION, responses=doubtful).asked == ("native",)
    assert router.at(tolerance=50).choose(QUESTION, responses=doubtful).asked == ("native",)
    for goal, message in (
        ({"max_cost": 0.1}, "alone costs 0.25 times"),
        ({"max_cost": 0.5, "tolerance": 1}, "only one"),
        ({"tolerance": -1}, "from 0 up"),
    ):
        with pytest.raises(UserError, match=message):
            router.at(**goal)
    with pytest.raises(UserError, match="only policy=economy"):
        Router.load(trained("verify")).at(max_cost=0.5)


def test_a_response_of_a_route_that_the_rule_never_asks_gets_a_message(tmp_path):
    accuracy = {f"weak{number}/native": 0.2 for number in range(6)} | {"big/native": 0.9}
    costs = dict.fromkeys(accuracy, 0.1) | {"big/native": 1}
    source = toy.loader(tmp_path, toy.hard_rows(20, accuracy, costs), tuple(accuracy))
    stored, recipe = source.load("toy"), toy.recipe("economy")
    fit = recipe.fit(stored.data)
    router = Router(router_file([stored], source.features, fit))
    outsider = next(route for at, route in enumerate(router.routes) if at not in fit.rule.candidates)
    with pytest.raises(UserError, match=r"asks only .*big/native.*at least one"):
        router.choose(QUESTION, "de", responses={outsider: RIGHT})
    decision = router.choose(QUESTION, "de", responses={outsider: WRONG, "big/native": RIGHT})
    assert (decision.answer, decision.asked) == ("9", ("big/native",))


def test_an_untrained_rule_can_take_the_learned_ones_place_and_a_router_is_brief(trained):
    router = Router.load(trained("economy", "linear"))
    retry = router.untrained("retry")
    assert retry.choose(QUESTION, responses={"native": RIGHT, "translate": "Hm."}).asked == (
        "translate",
        "native",
    )
    assert retry.saved.id != router.saved.id and len(repr(router)) < 120 > len(repr(router.saved))
    with pytest.raises(UserError, match="no untrained rule 'agreement'"):
        router.untrained("agreement")


def test_a_run_reports_its_baselines_its_prices_and_its_curve(trained):
    [result] = json.loads((trained("economy", "linear").parent / "metrics.json").read_text()).values()
    assert result["baselines"]["retry"] == result["accuracy"]["translate"]
    assert result["baselines"]["chance_oracle"] is None
    assert result["baseline_usage"]["majority"] == {"calls": 2, "tokens": None, "cost": 5}
    assert result["curve"][0]["accuracy"] == pytest.approx(result["accuracy"]["native"])
    assert result["curve"][-1]["accuracy"] > result["accuracy"]["translate"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["policy=economy"], "prices={native:0.001,translate:0.001}"),
        (["policy=economy", "+prices.nativ=1"], "Did you mean 'native'"),
        (["policy=economy", "+prices.toy=-1"], "prices.toy.call=-1 is not valid"),
        (["train_datasets=[a]", "eval_datasets=[a]"], "Take it out of one"),
    ],
)
def test_mistakes_in_prices_and_datasets_name_their_fix(home, overrides, message):
    code, text = run_cli(home, "train", "model=recorded", "model.name=toy", "dataset.name=toy", *overrides)
    assert code and message in text


def test_a_linear_router_decides_without_the_training_libraries(trained):
    heavy = {"sklearn", "scipy", "pandas", "pyarrow", "mlflow", "xgboost", "polyroute.training"}
    script = (
        "import sys; from polyroute import Router; "
        "Router.load(sys.argv[1]).choose(sys.argv[2], responses={'native': '9', 'translate': '11'}); "
        f"print(*sys.modules.keys() & {heavy})"
    )
    command = [sys.executable, "-c", script, trained("economy", "linear"), QUESTION]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == []
