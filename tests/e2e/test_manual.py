"""The tutorial's code and the README's commands run as they are written, but for where the models are."""

import json
import re
import shlex

import pytest
from openai import OpenAI

from polyroute import Project
from tests import toy
from tests.conftest import REPOSITORY, latest, read_rows, succeed, write_rows
from tests.server import replay

pytestmark = pytest.mark.slow
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def commands(block):
    """Each line's arguments, from the command's name on."""
    return [[name.removesuffix(".py"), *rest] for _, name, *rest in map(shlex.split, block.splitlines())]


def without_figures(text):
    """Another processor may round a router's results differently."""
    return re.sub(r"0\.\d+|\d+%|(?<=worst: )\w+", "N", text)


def test_the_tutorial_prints_what_it_shows(server, tmp_path, monkeypatch, capsys):
    (tmp_path / "demo").symlink_to(REPOSITORY / "demo")
    monkeypatch.chdir(tmp_path)
    names, served = {}, f'"provider=ollama", "provider.base_url={server.url}"'
    for code, shown in zip(*(blocks("docs/tutorial.md", kind) for kind in ("python", "text")), strict=True):
        exec(code.replace('"provider=ollama"', served), names)
        assert without_figures(capsys.readouterr().out) == without_figures(shown)
    assert server.requests


def test_the_readmes_paths_without_a_key(server, root, monkeypatch):
    (root / "demo").symlink_to(REPOSITORY / "demo")
    monkeypatch.chdir(root)
    _, research, _, logs = map(commands, blocks("README.md", "sh"))
    imported, sweep, analyze = research
    succeed(root, *imported)
    assert "always translate 79.8%" in succeed(root, *sweep, "split.folds=2", "split=kfold", "jobs=1")
    assert "granite on demo" in succeed(root, *analyze, "quality.meteor=null", "jobs=1")

    imported, train, serve = logs
    succeed(root, *imported)
    assert "Promise" in succeed(root, *train, "jobs=1")
    server.script("shipping")
    requests = [row["request"] for row in read_rows(REPOSITORY / "demo" / "tickets.jsonl.gz")[:30]]
    with Project(root).serve(*serve[1:], f"provider.base_url={server.url}", port=0, workers=0) as proxy:
        chat = OpenAI(base_url=proxy.url, api_key="unused").chat.completions
        models = [chat.create(**request).model for request in requests]
    assert 0 < models.count("student") < len(requests) and server.requests


def test_the_readmes_study(server, root, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "unused")
    rows = [row for row in toy.rows(20) if row["language"] == "de"]
    server.reply = replay(rows)
    file = ["dataset=file", "dataset.name=mgsm", f"dataset.path={write_rows(root / 'rows.jsonl', rows)}"]
    generate, sweep, ablation = commands(blocks("README.md", "sh")[2])
    succeed(
        root, *(each for each in generate if each != "dataset=mgsm"), *file, f"provider.base_url={server.url}"
    )
    assert "4 runs" in succeed(root, *sweep, "split=paper", "split.train_share=0.7", "jobs=1")
    succeed(root, *ablation, "split=paper", "split.train_share=0.7", "jobs=1")
    assert json.loads(latest(root, "train", "run.json").read_text())["dropped"] == ["evidence"]
    assert "llama on mgsm" in succeed(root, "analyze", "quality.meteor=null")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_survive_zsh(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    lines += [
        line for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$")
    ]
    for line in lines:
        assert not re.search(r"[\[{#*]", re.sub(r"'[^']*'|\"[^\"]*\"", "", line)), line
