"""What a run records is what it did, and Hydra's and MLflow's own ways of working apply."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from hydra.experimental.callback import Callback
from sklearn.neural_network import MLPClassifier

from polyroute import Project
from polyroute.routing.classifiers import Inputs
from polyroute.routing.classifiers.dense import Mlp
from polyroute.training.experiment import run_experiment
from polyroute.training.splits import Holdout
from tests import toy
from tests.conftest import POLYROUTE, latest, run_cli, succeed, write_rows

pytestmark = pytest.mark.slow
DATA = ["model.name=toy", "dataset.name=toy", "policy=pair", "jobs=1"]
HALF = [*DATA, "split.train_share=0.5"]
RETURNED = []


class Returns(Callback):
    def on_job_end(self, config, job_return, **_):
        RETURNED.append(job_return.return_value)


@pytest.fixture(scope="module")
def home(new_root):
    root = new_root()
    Project(root).import_responses(write_rows(root / "rows.jsonl", toy.rows(40, routes=toy.ROUTES[:2])))
    return root


def runs_in(root, experiment):
    """Oldest first, and without the trials of tuning."""
    client = mlflow.MlflowClient(f"sqlite:///{root}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [run for run in runs[::-1] if "mlflow.parentRunId" not in run.data.tags]


def test_a_tuned_sweep_keeps_given_values_logs_fitted_ones_and_returns_its_objective(home):
    storage = f"sqlite:///{home}/optuna.db"
    tuning = [
        "tune.trials=2",
        "tune.sampler._target_=optuna.samplers.RandomSampler",
        f"tune.storage={storage}",
    ]
    sweep = [
        "-m",
        "classifier=xgb",
        "classifier.max_depth=3,9",
        "classifier.search.n_estimators={low:5,high:9}",
    ]
    callback = f"+hydra.callbacks.returns._target_={__name__}.Returns"
    succeed(home, "train", *sweep, *HALF, *tuning, callback, "experiment_name=depth")
    runs = runs_in(home, "depth")
    assert [run.data.params["classifier.max_depth"] for run in runs] == ["3", "9"]
    assert len({run.data.tags["multirun"] for run in runs}) == 1
    assert [run.data.metrics["At a glance/validation objective"] for run in runs] == RETURNED

    tags = mlflow.MlflowClient(f"sqlite:///{home}/mlflow.db").get_experiment_by_name("depth").tags
    [saved] = (value for key, value in tags.items() if key.startswith("mlflow.sharedViewState."))
    view = json.loads(json.loads(saved)["state"])
    assert (
        view["selectedColumns"][0] == "metrics.`At a glance/accuracy`" and len(view["selectedColumns"]) < 12
    )

    params = runs[-1].data.params
    trees = json.loads(json.loads(latest(home, "train", "router.json").read_text())["model"]["booster"])
    assert (
        int(params["classifier.n_estimators"])
        == len(trees["learner"]["gradient_booster"]["model"]["trees"])
        < 10
    )
    assert params["responses.native.source"] == "imported" and params["split.name"] == "paper"
    assert [key for key in params if key.startswith(("model.", "provider."))] == ["model.name"]
    assert "features.rare" in params and not {"features.encoder", "dataset.path", "split.min_ids"} & set(
        params
    )
    studies = optuna.get_all_study_summaries(storage)
    assert [study.best_trial.value for study in studies] == RETURNED
    assert "max_depth" not in studies[0].best_trial.params


def test_a_presets_own_values_are_not_tuned(home):
    run = Project(home).train(*HALF, "classifier=xgb_llama", "tune.trials=2", experiment_name="preset")
    assert (run.trials, run.hyperparameters["n_estimators"]) == (0, 101)


def test_the_objective_does_not_depend_on_test_questions(tmp_path):
    data, split = toy.loader(tmp_path, toy.rows(40)).load("toy").data, Holdout(name="paper", train_share=0.5)
    [(_, test)], recipe = split.parts(data, 0), toy.recipe("pair")
    flipped = replace(data, correct=np.where(test[:, None], 1 - data.correct, data.correct))
    experiments = [run_experiment(recipe, split, each) for each in (data, flipped)]
    first, second = (recipe.objective(each.final, each.trained) for each in experiments)
    assert 0.5 < first == second < 1


def test_a_sweeper_gets_no_split_that_tests_on_every_question(home):
    mine = home / "conf" / "hydra" / "sweeper"
    mine.mkdir(parents=True)
    (mine / "mine.yaml").write_text("defaults: [basic]\n")
    sweep = ["train", "-m", f"--config-dir={home / 'conf'}", "hydra/sweeper=mine", *DATA, "classifier=linear"]
    code, text = run_cli(home, *sweep, "split=kfold")
    assert code and "would pick its settings on test questions" in text
    assert "split=auto takes split=paper" in succeed(home, *sweep, "experiment_name=sweeper", "verbose=true")


def test_without_gold_nothing_is_logged_as_accuracy(home, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "no gold")
    monkeypatch.setenv("DATABASE", "postgresql://me:hunter2@host/db")
    settings = ["policy=economy", "reference=translate", "prices={native:1,translate:5}", "classifier=linear"]
    Project(home).train(*HALF, *settings, "+note=${oc.env:DATABASE}")
    [run] = runs_in(home, "no gold")
    assert "toy.agreement.router" in run.data.metrics and "accuracy" not in " ".join(run.data.metrics)
    assert run.data.params["note"] == "postgresql://host/db"


def test_a_constant_classifier_is_marked_and_each_router_gets_its_table_4(new_root, home):
    root = new_root()
    (root / "store").symlink_to(home / "store")
    project = Project(root)
    constant = project.train(*HALF, "classifier=xgb", "classifier.min_child_weight=50")
    assert f"learned from {constant.training_labels} labels" in str(
        constant
    ) and "constant classifier" in str(constant)
    assert not project.train(*HALF, "classifier=linear").is_constant
    project.analyze("quality.meteor=null", samples=0, jobs=1)
    for name, column in (
        ("table2_routers", "method"),
        ("table3_importance", "router"),
        ("table4_quality", "routed_by"),
        ("table11_wilcoxon", "router"),
    ):
        table = pd.read_csv(latest(root, "analyze", f"{name}.csv"))
        assert {"pair/xgb (constant classifier)", "pair/linear"} <= set(table[column]), name
        assert {"test_set", "test_questions"} & set(table), name
    latex = latest(root, "analyze", "table2_routers.tex").read_text()
    rows = [line.split(" & ")[1] for line in latex.splitlines() if line.startswith(r"\rowcolor")]
    assert rows == [
        "Native",
        "Translate",
        "Classifier pair/linear",
        "pair/xgb (constant classifier)",
        "Oracle",
    ]
    assert r"\multicolumn{2}{c}{\textbf{High}}" in latex and "in domain, 60 questions" in latex


def test_a_classifier_that_always_picks_one_route_is_constant_too(home):
    run = Project(home).train(*HALF, "classifier=linear", "classifier.C=0.0001", experiment_name="timid")
    assert run.is_constant and "on all 60 test questions" in str(run)


def test_trees_that_are_tuned_on_few_labels_can_split(tmp_path):
    data = toy.loader(tmp_path, toy.rows(10)).load("toy").data
    fit = toy.recipe("pair", "xgb", "classifier.search.n_estimators=null", trials=2).fit(data)
    assert fit.model.gains()


def test_the_mlp_stops_early_on_whole_questions(monkeypatch):
    seen, fit_once = set(), MLPClassifier.partial_fit

    def spy(network, matrix, *others, **named):
        seen.update(matrix[:, 0])
        assert len(matrix) == 270
        return fit_once(network, matrix, *others, **named)

    monkeypatch.setattr(MLPClassifier, "partial_fit", spy)
    question = np.arange(100).repeat(3)
    inputs = Inputs(
        ("number",), (), {}, question[:, None].astype(np.float32), np.empty((300, 0, 0), np.float32)
    )
    model = Mlp(max_iter=30, learning_rate_init=0.02).fit(inputs, question < 50, question.astype(str), 0)
    assert len(seen) == 90 and ((model.logits(inputs) > 0) == (question < 50)).mean() > 0.9


def test_a_plus_before_the_experiment_gets_the_fix_and_advice_keeps_the_experiment(home):
    assert "Write experiment=paper, without the plus" in run_cli(home, "train", "+experiment=paper").text
    text = run_cli(home, "train", "experiment=paper", "features=fast", "model=llama", "dataset=xquad").text
    assert "experiment=paper" in next(line for line in text.splitlines() if "polyroute generate" in line)
    listed = run_cli(home, "train", "--help").text
    assert all(each in listed for each in ("features: all", "experiment: paper", "launcher: joblib"))


def test_bash_completes_commands_and_their_presets():
    script = """
        eval "$(polyroute -sc install=bash)"
        COMP_LINE='polyroute tr' COMP_CWORD=1 hydra_bash_completion; echo "${COMPREPLY[@]}"
        COMP_LINE='polyroute generate strategy=sc' COMP_CWORD=2 hydra_bash_completion; echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(Path(POLYROUTE).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["train", "strategy=scot_native strategy=scot_trans"], done.stderr
