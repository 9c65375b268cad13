"""A message suggests only overrides that exist."""

import ast
import re
from functools import cache

import pytest
import yaml

from polyroute import UserError
from polyroute.datasets.examples import read_rows
from polyroute.datasets.local import FileDataset, read_translations
from polyroute.project.config import CONFIG_FOLDER
from polyroute.project.invocation import Presets
from polyroute.rows.layout import FIELDS, SHARED_FIELDS, Layout
from tests import toy
from tests.conftest import REPOSITORY, write_rows

# In a message, VAR stands for what is filled in. An override that begins with + adds its key.
OVERRIDE = re.compile(r"(?<![\w.?&/$<\\+-])((?:VAR)?[a-z][a-z_]*(?:\.(?:[a-z_]+|VAR))*)=(?!=)([\w.-]*)")
GROUPS = {path.name for path in CONFIG_FOLDER.iterdir() if path.is_dir() and path.name != "__pycache__"}
# Their messages are for callers of Python or HTTP, and name arguments.
NOT_ON_THE_COMMAND_LINE = ("routing/", "serving/")


def keys(tree, prefix=""):
    for name, value in tree.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{name}.")


@cache
def settings():
    """Every key of every command and of every group's file."""
    # `key` stands for any override, and `install` is the argument of Hydra's shell completion.
    found = {"hydra.job.chdir", "key", "install", *GROUPS}
    for path in CONFIG_FOLDER.rglob("*.yaml"):
        group, tree = path.parent.name, yaml.safe_load(path.read_text()) or {}
        found.update(keys(tree, f"{group}." if group in GROUPS - {"experiment"} else ""))
    return found | set(keys(yaml.safe_load((CONFIG_FOLDER / "layout.yaml").read_text()), "dataset."))


def unknown_overrides(message):
    for key, value in OVERRIDE.findall(message):
        pattern = re.escape(key).replace("VAR", r"[\w.]*")
        choice = value.rstrip(".") if key in GROUPS and re.fullmatch(r"[a-z_]+\.?", value) else None
        if not any(re.fullmatch(pattern, setting) for setting in settings()):
            yield key
        elif choice and not (CONFIG_FOLDER / key / f"{choice}.yaml").exists():
            yield f"{key}={choice}"


def texts(node):
    """The sentences in a syntax tree, less its docstrings."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "VAR" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield re.sub(r"%[sd]", "VAR", node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def test_the_check_finds_what_does_not_exist():
    message = "Set values.answer=VALUE, dataset.values.language=de, strategy=nope or strategy=native."
    assert list(unknown_overrides(message)) == ["values.answer", "strategy=nope"]


def test_every_message_in_the_source():
    source = REPOSITORY / "src" / "polyroute"
    unknown = {
        (name, key)
        for path in source.rglob("*.py")
        if not (name := path.relative_to(source).as_posix()).startswith(NOT_ON_THE_COMMAND_LINE)
        for text in texts(ast.parse(path.read_text()))
        if re.search(r"[a-z]{2} [a-z]{2}", text) and "<" not in text
        for key in unknown_overrides(text)
    }
    assert not unknown


def test_the_layout_lists_every_field():
    cfg = toy.config(command="import")
    assert (set(cfg["columns"]), set(cfg["values"])) == (set(FIELDS), set(SHARED_FIELDS))


@pytest.mark.parametrize("field", FIELDS)
def test_the_message_about_a_missing_column(tmp_path, field):
    file = write_rows(tmp_path / "rows.jsonl", toy.rows(1))
    for layout in (
        Layout(columns={field: "nope"}),
        FileDataset(name="d", path=file, columns={field: "nope"}),
    ):
        with pytest.raises(UserError, match=rf"{layout.prefix}columns\.{field}=") as raised:
            list(read_rows(file, layout))
        assert not list(unknown_overrides(str(raised.value)))


@pytest.mark.parametrize("row", [{"id": 1, "language": "de"}, {"language": "de", "nllb": "?"}])
def test_the_message_about_a_file_of_translations(tmp_path, row):
    with pytest.raises(UserError, match="no column") as raised:
        read_translations(write_rows(tmp_path / "rows.jsonl", [row]), "nllb", None)
    assert not list(unknown_overrides(str(raised.value)))


def test_an_edited_preset_is_read_anew_also_through_those_that_build_on_it(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "own.yaml").write_text("defaults: [shared, _self_]\nname: own\n")
    for temperature in (0, 1):
        (tmp_path / "model" / "shared.yaml").write_text(f"name: shared\ntemperature: {temperature}\n")
        assert Presets((tmp_path,)).read("model", "own") == {"name": "own", "temperature": temperature}
