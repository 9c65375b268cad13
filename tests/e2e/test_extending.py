"""docs/extending.md runs as it is written, with a loopback server and a tiny model for the real ones."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from polyroute import Project
from polyroute.features import FeatureSet
from polyroute.features.question import QuestionLevel
from tests.conftest import REPOSITORY, latest, read_rows, succeed, write_rows
from tests.e2e.test_manual import blocks, commands

pytestmark = pytest.mark.slow
PAGE, GRANITE = "docs/extending.md", "ibm-granite/granite-3.3-2b-instruct"


def save_tiny_granite(folder):
    """Granite's architecture with random weights, one layer more than the probe reads, and a token a byte."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GraniteConfig, GraniteModel, PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"vocab_size": 256, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    GraniteModel(GraniteConfig(**sizes, num_hidden_layers=9)).save_pretrained(folder)


@pytest.fixture
def clone(root, monkeypatch):
    """A folder with the page's files, and a part of the demo's recordings."""
    monkeypatch.chdir(root)
    monkeypatch.syspath_prepend(root)
    for text in [*blocks(PAGE, "python"), *blocks(PAGE, "yaml")]:
        if text.startswith("# "):
            file = Path(text.splitlines()[0].removeprefix("# "))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    recorded = read_rows(REPOSITORY / "demo" / "recordings" / "part-01.jsonl.gz")
    write_rows(
        root / "demo/recordings/part.jsonl", [row for row in recorded if row["language"] in ("de", "ja")]
    )
    save_tiny_granite(root / GRANITE)  # A folder of that name is found before the hub's model.
    yield root
    for file in root.glob("*.py"):
        sys.modules.pop(file.stem, None)


def saved_router(root):
    return json.loads(latest(root, "train", "router.json").read_text())


def test_the_examples_run(clone, server, monkeypatch, capsys):
    monkeypatch.setenv("OPENROUTER_API_KEY", "unused")
    [_, importing], [generate], [stump], [probe] = map(commands, blocks(PAGE, "sh"))
    succeed(clone, *importing)

    server.script("My draft.\nAnswer: A")
    succeed(clone, *generate, f"provider.base_url={server.url}")
    responses = Project(clone).responses("model=llama", "dataset=demo")
    prompts = [request.body["messages"][-1]["content"] for request in server.requests]
    assert set(responses["calls"]) == {2}
    assert sum("give the answer again.\n\nMy draft." in each for each in prompts) == len(responses)

    succeed(clone, *stump, "split=paper", "split.train_share=0.7", "jobs=1")
    router = saved_router(clone)
    assert router["model"]["_target_"] == "stump.StumpModel" and np.ptp(router["model"]["log_odds"]) > 0
    assert "question_characters" in router["features"]["question_columns"]

    succeed(clone, *probe, "split=paper", "split.train_share=0.7", "policy.fallback=false")
    router = saved_router(clone)
    hidden = router["features"]["question_columns"].index("hidden_7")
    assert hidden in router["model"]["scaler"]["kept"]  # It varies from question to question.
    assert len(sys.modules["probe"].first_layers(GRANITE, 8, False)[1].layers) == 8

    capsys.readouterr()
    exec(blocks(PAGE, "python")[-1], {})
    assert capsys.readouterr().out in ("native 0\n", "translate 0\n")


def test_a_column_that_another_group_has_is_refused():
    with pytest.raises(ValueError, match="question and mine both have a column 'question_punct_density'"):
        FeatureSet(name="mine", groups={"question": QuestionLevel(), "mine": QuestionLevel()})
