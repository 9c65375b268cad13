"""Only the task `math` needs math-verify, and it names the install command before any work."""

import json
import subprocess
import sys

import pytest

from polyroute import Router, UserError
from tests.conftest import REPOSITORY, run_cli, write_rows

INSTALL = "pip install 'polyroute[math]'"


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Responses that are scored without math-verify, so that only an early check can name it."""
    monkeypatch.setitem(sys.modules, "math_verify", None)
    shared = {"model": "m", "dataset": "d", "language": "de", "task": "math"}
    rows = [
        shared
        | {"id": n, "question": f"{n}+0?", "answer": n, "strategy": name, "response": rf"\boxed{{{n}}}"}
        for n in range(40)
        for name in ("native", "translate")
    ]
    return write_rows(tmp_path / "rows.jsonl", rows)


def test_generate_buys_nothing(recorded, root, server):
    model = "model=llama", "provider=vllm", f"provider.base_url={server.url}"
    code, text = run_cli(
        root, "generate", *model, "dataset=file", "dataset.name=d", f"dataset.path={recorded}"
    )
    assert code == 1 and INSTALL in text and not server.requests


def test_train_stops_at_once(recorded, root):
    assert run_cli(root, "import", f"path={recorded}")[0] == 0
    code, text = run_cli(root, "train", "model=m", "dataset=d")
    assert code == 1 and INSTALL in text and "Traceback" not in text


def test_a_router_is_refused_when_it_is_loaded(recorded, tmp_path):
    content = json.loads((REPOSITORY / "tests/released/3/routers/pair-xgb.json").read_text())
    content["trained_on"]["tasks"] = ["math"]
    (tmp_path / "router.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=r"polyroute\[math\]"):
        Router.load(tmp_path)


def test_no_other_task_needs_the_library():
    program = """
import sys
sys.modules.update(math_verify=None, sympy=None)
from polyroute.records import Question
from polyroute.tasks import agree, known_tasks, read_answer, require_extras, score

others = known_tasks().keys() - {"math"}
require_extras(others)
for task in others:
    question = Question("1/2?", "en", task, ("0.5", "x") if task in ("choice", "multi", "label") else ())
    answer = read_answer(r"Answer: \\boxed{\\frac{1}{2}}", question).answer
    agree(answer, "0.5", question)
    if task != "open":
        score(answer, "0.5", question)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
