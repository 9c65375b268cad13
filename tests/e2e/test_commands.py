import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from polyroute import Router
from polyroute.project.config import CONFIG_FOLDER, build, build_features
from tests import toy
from tests.conftest import REPOSITORY, latest, read_rows, run_cli, succeed, tracked_runs, write_rows
from tests.server import replay

TOY = ["model=recorded", "model.name=toy", "dataset=recorded", "dataset.name=toy"]
KEY = "sk-or-0123456789abcdef"
GROUPS = {
    "generate": ["model", "provider", "dataset", "strategy"],
    "train": ["features", "classifier", "policy", "split"],
}
REQUIRED = {
    "model": ["++model.name=m", "++model.id=m"],
    "provider": ["provider.base_url=http://127.0.0.1/v1"],
    "dataset": ["dataset.name=d"],
    "dataset=file": ["dataset.path=x"],
    "dataset=custom": ["dataset.source=org/name"],
}


def asking(server, root, rows):
    model = ["model=llama", "provider=vllm", f"provider.base_url={server.url}"]
    return [
        *model,
        "dataset=file",
        "dataset.name=toy",
        f"dataset.path={write_rows(root / 'rows.jsonl', rows)}",
    ]


@pytest.fixture
def stocked(root):
    succeed(
        root,
        "import",
        f"path={write_rows(root / 'rows.jsonl', toy.rows(40) + toy.rows(10, 'other', start=50))}",
    )
    return root


@pytest.mark.parametrize(
    ("command", "group", "name"),
    [
        (command, group, path.stem)
        for command, groups in GROUPS.items()
        for group in groups
        for path in sorted((CONFIG_FOLDER / group).glob("*.yaml"))
        if path.stem not in ("base", "hub", "endpoint") and (group, path.stem) != ("model", "recorded")
    ],
)
def test_every_config_builds(command, group, name):
    required = [*REQUIRED.get(group, []), *REQUIRED.get(f"{group}={name}", [])]
    cfg = toy.config(f"{group}={name}", *required, command=command)
    built = build_features(cfg) if group == "features" else build(cfg, group)
    assert built.name == cfg[group].name


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["train.py", "--help"],
        ["generate.py", "--cfg", "job"],
        ["analyze.py", "experiment=paper", "--cfg", "job"],
    ],
)
def test_help_loads_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "paths:" in done.stdout and not loaded & {"numpy", "pandas", "mlflow", "torch", "openai", "ray"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train clasifier=xgb", "Did you mean 'classifier'"),
        ("train classifier=xbg", "Did you mean 'xgb'"),
        ("train tune.trails=3", "Did you mean 'tune.trials'"),
        ("train tune.trials=many", "tune.trials=many is not valid"),
        ("train policy=cascade policy.budget=0.5", "policy.budget=0.5 is not valid"),
        ("train policy.budget=1.3", "policy=cascade"),
        ("train policy=vote", "three routes or more"),
        ("train routes=[native]", "two routes or more"),
        ("train classifier=xgb,mlp", "Add -m"),
        (
            "train dataset=[mgsm,xcopa]",
            "-m dataset=mgsm,xcopa. For one router over several, use train_datasets",
        ),
        ("train model=[llama,deepseek]", "use routes=[a/native,b/translate]"),
        ("generate strategy=[native,translate]", "-m strategy=native,translate"),
        ("analyze model=[llama,deepseek]", "model.name=[llama,deepseek]"),
        ("train policy.tolerance=1", "policy=economy"),
        ("train model=recorded", "model.name is not set"),
        ("train model=recorded model.name=gpt35", "import path=FILE"),
        ("train dataset.languages=[de,42]", "not a language code"),
        ("train seed=[", "Cannot read the override"),
        ("generate", "export OPENROUTER_API_KEY"),
        ("generate provider=custom", "provider.base_url is not set"),
        ("generate provider.concurrency=0", "provider.concurrency=0 is not valid"),
        ("generate model=custom model.name=m", "model.id is not set"),
        ("generate model=recorded model.name=m", "cannot be asked"),
        ("generate model=local dataset=file dataset.name=d dataset.path=absent.csv", "does not exist"),
        ("generate provider.api_key_env=hf_abcDEF0123456789", "seems to hold a key"),
        ("train dataset=file dataset.name=mine hydra.job.name=x", "dataset.path=FILE"),
        ("import", "path is not set"),
        ("serve router=absent provider=vllm", "holds no router"),
        ("analyze runs.latest=perhaps", "runs.latest=perhaps is not valid"),
    ],
)
def test_a_mistake_gets_one_message_with_the_fix(root, monkeypatch, arguments, message):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    code, text = run_cli(root, *arguments.split())
    assert code == 1 and message in text and text.count("Error: ") == 1, text


@pytest.mark.slow
def test_a_training_run_is_written_and_tracked(stocked):
    text = succeed(
        stocked,
        "train",
        *TOY,
        "split=kfold",
        "split.folds=2",
        "policy=pair",
        "classifier=neural",
        "tune.trials=2",
        "tune.folds=2",
        "classifier.trainer.max_epochs=3",
        "eval_datasets=[other]",
        "jobs=1",
    )
    metrics = json.loads(latest(stocked, "train", "metrics.json").read_text())
    predictions = pd.read_parquet(latest(stocked, "train", "predictions.parquet"))
    assert {
        name: (m["n"], m["calls_per_question"], m["tokens_per_question"]) for name, m in metrics.items()
    } == {"toy": (120, 2, None), "other": (30, 2, None)}
    assert list(metrics["toy"]["accuracy"]) == ["native", "translate", "per_language", "router", "oracle"]
    assert predictions.query("dataset == 'toy'")["correct"].mean() == pytest.approx(
        metrics["toy"]["accuracy"]["router"]
    )
    assert "response_quality covers" in latest(stocked, "train", "details.txt").read_text("utf-8")
    assert "On other, the router is" in text and "covers" not in text and len(text.splitlines()) < 30
    *trials, parent = tracked_runs(stocked, "train")
    assert parent.info.run_name == (
        "pair/neural, toy on toy, seed 0, fast features, kfold split, split.folds=2, tune.trials=2, "
        "tune.folds=2, classifier.trainer.max_epochs=3, eval_datasets=[other]"
    )
    assert [trial.data.tags["mlflow.parentRunId"] for trial in trials] == [parent.info.run_id] * 2
    assert parent.data.params["classifier.trainer.max_epochs"] == "3"
    assert {"toy.languages.sw.accuracy.router", "other.gain.low", "val_loss"} <= parent.data.metrics.keys()
    assert "data_fingerprint" in parent.data.tags
    assert ("mlflow.source.git.commit" in parent.data.tags) == (REPOSITORY / ".git").exists()


@pytest.mark.slow
def test_the_suggested_command_supplies_what_train_lacks(shared, server, root):
    rows = [
        r for r in read_rows(shared / "recordings" / "gpt35.mgsm.jsonl.gz") if r["language"] in ("de", "sw")
    ]
    server.reply = replay(rows)
    data = [
        "dataset=file",
        "dataset.name=mgsm",
        f"dataset.path={write_rows(root / 'rows.jsonl', rows)}",
        "dataset.limit=25",
    ]
    sweep = [
        "train",
        "-m",
        "classifier=xgb,mlp",
        "model=deepseek,llama",
        *data,
        "provider=vllm",
        f"provider.base_url={server.url}",
        "split.train_share=0.5",
        "jobs=1",
    ]
    code, text = run_cli(root, *sweep)
    commands = [
        shlex.split(line)[2:-1] for line in text.splitlines() if line.startswith("  ") and "generate" in line
    ]
    assert code == 1 and len(commands) == 2
    for command in commands:
        succeed(root, "generate", *command)
    succeed(root, *sweep)
    assert [run.data.metrics["mgsm.tokens_per_question"] >= 150 for run in tracked_runs(root, "train")] == [
        True
    ] * 4


@pytest.mark.slow
def test_failed_requests_fail_the_command_and_are_never_scored(server, root):
    rows = toy.rows(30)
    answer = replay(rows)
    server.reply = lambda request: (
        (400, {"error": "no"}, {}) if "hat 10 " in request.prompt else answer(request)
    )
    data = asking(server, root, rows)
    assert "estimated: 90 calls" in succeed(root, "generate", *data, "dry_run=true") and not server.requests
    code, text = run_cli(root, "generate", "-m", *data, "strategy=native,translate")
    assert code == 1 and "run this again" in text
    assert "native lacks 1 (de 1)" in succeed(
        root, "train", *data, "split=kfold", "classifier=linear", "jobs=1"
    )
    assert len(pd.read_parquet(latest(root, "train", "predictions.parquet"))) == 89


@pytest.mark.slow
def test_a_router_keeps_the_prompts_that_its_responses_were_made_with(server, root):
    rows = toy.rows(20)
    server.reply = replay(rows)
    data = asking(server, root, rows)
    succeed(root, "generate", *data)
    succeed(root, "generate", *data, "strategy=translate", "strategy.instruction='Use <translation> tags.'")
    succeed(root, "train", *data, "split.train_share=0.5", "classifier=linear")
    saved = Router.load(latest(root, "train", "router")).saved
    assert saved.strategies["translate"].wording("de")["instruction"] == "Use <translation> tags."
    assert sorted(saved.strategies["native"].pinned) == ["de", "es", "sw"]


def test_keys_reach_no_file(server, root, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    server.script("Answer: A", (400, {"error": f"key {KEY} may not"}, {}))
    data = ["generate", f"provider.base_url={server.url}", "dataset=sample", "dataset.limit=1"]
    texts = [run_cli(root, *data).text]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    for override in (
        f"+provider.api_key=x{KEY[::-1]}",
        f"provider.api_key_env={KEY}",
        f"provider.base_url=http://u:{KEY}@127.0.0.1/v1",
    ):
        texts.append(run_cli(root, *data, override).text)
        assert "provider.api_key_env=NAME" in texts[-1]
    saved = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file()).decode(errors="ignore")
    assert not any(secret in text for text in (*texts, saved) for secret in (KEY, KEY[::-1]))


@pytest.mark.slow
def test_a_user_adds_a_feature_group_with_one_class_and_one_file(stocked, tmp_path):
    (tmp_path / "features").mkdir()
    (tmp_path / "features" / "mine.yaml").write_text(
        "defaults: [fast, _self_]\ngroups:\n  size: {_target_: tests.feature_tools.Counted}\n"
    )
    succeed(
        stocked,
        "train",
        "--config-dir",
        tmp_path,
        *TOY,
        "features=mine",
        "classifier=linear",
        "split.train_share=0.5",
    )
    assert "size" in Router.load(latest(stocked, "train", "router")).saved.features.response_columns
