"""`Project`, the names that it takes from the store, and what the table rules out."""

import asyncio
import random

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import polyroute
from polyroute import Project, UserError
from polyroute.features import FeatureSet
from polyroute.project.invocation import override_value
from polyroute.table import groups_of
from tests import toy
from tests.conftest import latest, succeed, tracked_runs
from tests.server import replay

QUICK = ["classifier=linear", "split.train_share=0.6", "jobs=1"]
pytestmark = pytest.mark.slow


@pytest.fixture
def project(root):
    return Project(root)


@given(st.text(st.characters(codec="utf-8"), max_size=12) | st.text("\\'${}, :=", max_size=6))
def test_any_text_is_the_same_text_as_an_override(text):
    value = OverridesParser.create().parse_override(f"key={override_value(text)}").value()
    assert text == "???" or OmegaConf.create({"key": value}).key == text


def test_the_main_job_runs_on_frames_inside_an_event_loop(project, server):
    rows = toy.rows(20)
    server.reply = replay(rows)
    questions = pd.DataFrame(rows)[["id", "language", "question", "answer", "task"]].drop_duplicates()
    model = ["model=custom", "model.name=org/m-3.10", "model.id=m", "provider=vllm"]
    model += [f"provider.base_url={server.url}", "model.input_price=1", "model.output_price=2"]

    async def notebook():
        project.generate(*model, questions=questions, dataset="sums")
        project.generate(*model, strategy="translate", dataset="sums")
        return project.train(*QUICK, "policy=economy", routes="all")

    run = asyncio.run(notebook())
    assert len(server.requests) == 120 == len(project.responses(model="org/m-3.10", dataset="sums"))
    assert run.metrics["sums"]["accuracy"]["router"] == pytest.approx(run.predictions["correct"].mean())
    assert run.router.routes == ("native", "translate") and (run.folder / "metrics.json").exists()
    assert run.router.saved.token_prices["native"].output == 2
    assert len(repr(run.router)) < 400 and "Project" in dir(polyroute)

    priced = project.train(*QUICK, prices={"org/m-3.10": 0.5})
    assert set(priced.predictions["native.cost"]) == {0.5}


def test_a_mistake_raises_with_the_fix(project):
    project.import_responses(pd.DataFrame(toy.rows(2) + toy.rows(2, "other")))
    for overrides, message in {
        ("clasifier=xgb",): "Did you mean 'classifier'",
        ("model=tyo",): "Did you mean 'toy'",
        ("model=toy",): "The store has other, toy for toy. Pick one, as in dataset=other",
        ("dataset=toy", "prices={tyo:1}"): "prices names 'tyo'",
        ("dataset=toy", "reference=toy/nativ"): "not among the routes",
    }.items():
        with pytest.raises(UserError, match=message):
            project.train(*overrides)


def test_the_advice_names_the_model_that_lacks_responses(project):
    rows = [row for row in toy.rows(2) if (row["strategy"] == "native") == (row["id"] == "q0")]
    project.import_responses(pd.DataFrame(rows))
    with pytest.raises(UserError, match=r"generate -m model=custom model\.name=toy model\.id=ID dataset=toy"):
        project.train(routes="all")


def test_missing_gold_and_prices_are_named_before_any_feature(project, monkeypatch):
    ungraded = [{**row, "answer": None} for row in toy.rows(3, "ungraded")]
    unpriced = [{**row, "cost": None if row["language"] == "sw" else 1} for row in toy.rows(20)]
    project.import_responses(pd.DataFrame(ungraded))
    project.import_responses(pd.DataFrame(unpriced))
    monkeypatch.setattr(FeatureSet, "extract", lambda *_: pytest.fail("features were computed"))
    with pytest.raises(UserError, match="no gold answer"):
        project.train(*QUICK, dataset="toy", eval_datasets=["ungraded"])
    with pytest.raises(UserError, match="prices"):
        project.train(*QUICK, "policy=economy", dataset="toy")


def test_copies_under_other_ids_share_a_fold(project):
    coin = random.Random(0)
    rows = [{**row, "score": coin.randint(0, 1)} for row in toy.rows(40) if row["language"] == "de"]
    spellings = {"a": str, "b": str.upper, "c": lambda text: f" {text[:-1]}"}
    copies = [
        {**row, "id": f"{name}{row['id']}", "question": spelled(row["question"]), "question_en": None}
        for name, spelled in spellings.items()
        for row in rows
    ]
    project.import_responses(pd.DataFrame(copies))
    tested = project.train(*QUICK).predictions
    assert set(tested["id"].str[1:].value_counts()) == {3} and tested["group"].nunique() == 16


def test_groups_join_through_ids_and_identities():
    ids, identities = ["d", "c", "c", "b", "a"], [["x"], ["x"], ["y"], ["z", "y"], ["w"]]
    assert groups_of(ids, identities) == ["b", "b", "b", "b", "a"]


def test_traffic_trains_only_where_it_was_audited(project):
    def traffic(dataset, is_audited):
        rows = [{**row, "audited": is_audited(int(row["id"][1:]))} for row in toy.rows(60, dataset)]
        is_hard = lambda row: int(row["id"][1:]) % 2  # noqa: E731
        return [row for row in rows if row["strategy"] == "native" or row["audited"] or is_hard(row)]

    project.import_responses(pd.DataFrame(traffic("audits", lambda n: n % 3 == 0)))
    project.import_responses(pd.DataFrame(traffic("biased", lambda n: False)))
    run = project.train(*QUICK, dataset="audits")
    assert set(pd.read_parquet(run.folder / "responses.parquet")["id"]) == {f"q{n}" for n in range(0, 60, 3)}
    unmarked = pd.DataFrame(traffic("traffic", lambda n: False)).drop(columns="audited")
    request_ids = [
        f"chatcmpl-{int(key[1:]):032x}" for key in unmarked["id"]
    ]  # As the first proxy wrote them.
    project.import_responses(unmarked.assign(id=request_ids))
    for dataset in ("biased", "traffic"):
        with pytest.raises(UserError, match=r"biased.*audit\.share"):
            project.train(*QUICK, dataset=dataset)


def test_a_sweep_is_compared_and_named_and_a_saved_config_runs_again(project, root):
    project.import_responses(pd.DataFrame(toy.rows(20) + toy.rows(20, model="second")))
    text = succeed(
        root, "train", "-m", "split.train_share=0.5,0.6", "model=toy", "classifier=linear", "jobs=1"
    )
    assert "picks" not in text  # They were validated on different questions.
    assert text.count("The router has") == 2 and "over best untrained" in text
    [details] = root.glob("outputs/train/*/details.txt")
    header, *rows = details.read_text("utf-8").splitlines()[-3:]
    assert header.split()[:5] == ["split.train_share", "validation", "dataset", "router", "learned"]
    assert [row.split()[0] for row in rows] == ["0.5", "0.6"]
    names = sorted(run.info.run_name for run in tracked_runs(root, "train"))
    assert [name.split(", ")[0] for name in names] == ["split.train_share=0.5", "split.train_share=0.6"]

    first = latest(root, "train", "predictions.parquet")
    succeed(root, "train", "--config-path", first.parent / ".hydra", "--config-name", "config")
    again = latest(root, "train", "predictions.parquet")
    assert again != first and pd.read_parquet(again).equals(pd.read_parquet(first))


def test_an_import_is_a_run_in_mlflow(tmp_path):
    import mlflow

    Project(tmp_path).import_responses(pd.DataFrame(toy.rows(2)))
    [run] = tracked_runs(tmp_path, "import")
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"rows": 18, "added": 18})
    assert run.data.params["paths.root"] == str(tmp_path)
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    assert [each.path for each in client.list_artifacts(run.info.run_id)] == [".hydra"]


def test_a_saved_router_is_tried_on_other_responses_without_fitting(project, caplog):
    project.import_responses(pd.DataFrame(toy.rows(30) + toy.rows(10, "later", start=50)))
    project.import_responses(
        pd.DataFrame(toy.rows(10, "later", "other", start=50)).assign(response=toy.WRONG)
    )
    trained = project.train(*QUICK, model="toy", dataset="toy", eval_datasets=["later"])
    later = project.evaluate(router=trained, dataset="later", jobs=1)
    assert later.metrics["later"]["accuracy"] == trained.metrics["later"]["accuracy"]
    assert later.router.saved.id == trained.router.saved.id and "too good" not in caplog.text

    other = project.evaluate(router=trained.router, dataset="later", model="other", jobs=1)
    assert other.metrics["later"]["accuracy"]["router"] == 0 < later.metrics["later"]["accuracy"]["router"]

    assert len(project.evaluate(router="latest", skip_trained=False, jobs=1).predictions) == 90
    assert "trained on 54 of these 90" in caplog.text
    held_out = project.evaluate(router="latest", jobs=1)
    assert held_out.metrics["toy"]["accuracy"] == trained.metrics["toy"]["accuracy"]
