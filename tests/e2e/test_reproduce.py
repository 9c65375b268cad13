"""The commands of docs/reproduce.md, as they are written but for their scale and where the models are."""

import re
import shlex
import zlib

import pandas as pd
import pytest

from polyroute import Project
from tests.conftest import ENCODER, hub_encoder, latest, read_rows, succeed, tracked_runs, write_rows
from tests.e2e.test_manual import blocks, commands
from tests.hub_rows import mcsqa_row, prox_row

pytestmark = pytest.mark.slow
GRID, CARRYING_OVER = (block.replace("\\\n", "") for block in blocks("docs/reproduce.md", "sh"))


def reply(request):
    number = zlib.crc32(request.prompt.encode())
    translation = f"<translation>Which of these {'is true ' * (number % 2)}?</translation>\n"
    return f"{translation * ('ranslat' in request.prompt)}We think it over.\nAnswer: {'ABC'[number % 3]}"


def test_the_papers_grid(shared, server, root, models_dir, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "unused")
    for code in ("de", "sw", "en"):
        rows = [prox_row(n, f"Frage {code} {n}?", list("xyz"), "A") for n in range(4)]
        write_rows(root / "data" / "mmlu_prox" / f"{code}.jsonl", rows)
    write_rows(root / "data" / "mcsqa" / "de.jsonl", [mcsqa_row(str(n), True) for n in range(4)])
    for name, source in (("global_mmlu", "global_mmlu_lite"), ("xquad", "xquad"), ("xcopa", "xcopa")):
        (root / "data" / name).symlink_to(shared / "benchmarks" / source)
    server.reply = reply
    local = [f"provider.base_url={server.url}", f"dataset.path={root}/data/${{dataset.name}}"]
    small = {
        "generate": [*local, "dataset.limit=2", "dataset.languages=[de,sw]"],
        "train": [
            *("features.parser=spacy", f"features.encoder={hub_encoder(ENCODER)}"),
            *(f"features.models_dir={models_dir}", "features.download=false"),
            *("tune.trials=1", "split.train_share=0.6", "jobs=1"),
        ],
        "analyze": ["quality.bleurt.checkpoint=null", "quality.meteor=null", "samples=0", "jobs=1"],
    }
    both_routes, other_strategies, train, analyze = commands(GRID)
    assert "xcopa lacks de" in succeed(root, *both_routes, *small["generate"])
    # Only the benchmark that is trained on needs more questions.
    more = [each for each in (*both_routes, *small["generate"]) if not re.match(r"dataset(\.limit)?=", each)]
    assert "experiment=paper" in succeed(root, *more, "dataset.limit=30").rpartition("Next:")[2]
    for command in (other_strategies, train, analyze):
        succeed(root, *command, *small[command[0]])

    params = next(run for run in tracked_runs(root, "train") if "multirun" in run.data.tags).data.params
    assert [params[f"{group}.name"] for group in ("policy", "features", "split")] == [
        "pair",
        "paper",
        "paper",
    ]
    assert "127.0.0.1" in params["responses.translate.hosts"]

    def table(name):
        return pd.read_csv(latest(root, "analyze", f"{name}.csv"))

    assert table("table1_strategies").query("model == 'llama'")["strategy"].nunique() >= 6
    assert table("table2_routers")["method"].str.match("pair/(xgb|mlp)").sum() == 2 * 2 * 5
    for name, router in (
        ("table3_importance", "router"),
        ("table4_quality", "routed_by"),
        ("table6_hyperparameters", "router"),
        ("table11_wilcoxon", "router"),
    ):
        assert table(name).groupby("model")[router].nunique().tolist() == [2, 2], name
    latex = latest(root, "analyze", "table2_routers.tex").read_text()
    assert latex.count(r"\begin{table*}") == 2 and latex.count("Oracle &") == 2 * 5


def test_how_far_a_router_carries(shared, root):
    for name in ("llama2_7b.msvamp", "llama2_7b.mgsm", "gpt35.mgsm"):
        rows = pd.DataFrame(read_rows(shared / "recordings" / f"{name}.jsonl.gz"))
        few = rows["language"].isin(["de", "bn"]) & rows["id"].isin(rows["id"].unique()[:25])
        Project(root).import_responses(rows[few])
    variable, *lines = CARRYING_OVER.splitlines()
    for line in lines:
        _, *command = shlex.split(line.replace('"${ON[@]}"', variable.removeprefix("ON=").strip("()")))
        # Each of training's sweeps is cut to its first value.
        first = [each.partition(",")[0] for each in command] if command[0] == "train" else command
        text = succeed(root, *first, "jobs=1")
        assert "worst language" in text.lower()
    assert "gpt35 on mgsm" in text
