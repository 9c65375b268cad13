"""A setting that needs an extra names its install command before any work."""

import sys

import pytest

from polyroute.base.extras import MODULES
from tests.conftest import run_cli


@pytest.fixture
def default_install(monkeypatch):
    for modules in MODULES.values():
        for module in modules:
            monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train features=paper", "paper"),
        ("train experiment=paper", "paper"),
        ("train features=all features.drop=[entities,pos,syntax]", "encoder"),
        ("train classifier=neural", "neural"),
        ("analyze quality.bleurt.checkpoint=Elron/bleurt-base-512", "local"),
        ("generate model=local dataset=sample dataset.limit=1", "local"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(default_install, root, command, extra):
    code, text = run_cli(root, *command.split())
    assert code == 1 and f"pip install 'polyroute[{extra}]'" in text and "Traceback" not in text
    assert not list(root.glob("store/**/*.jsonl"))
