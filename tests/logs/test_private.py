"""What a log must not leak: its secrets, its text to other accounts, and commands to a terminal."""

import json
import os
import stat
import sys

import pandas as pd
import pytest

from polyroute import Project, UserError
from polyroute.chat.calls import Call
from polyroute.commands.cli import run
from polyroute.exchange.entries import Entry, entry_cells
from polyroute.generation.as_is import AsIs
from polyroute.records import Example, Question, Reference, Response, canonical_request
from polyroute.store.header import Header
from tests.conftest import write_rows
from tests.logs.test_chats import MESSAGES, TICKETS, chat, imported, questions

SCHEMA = {"type": "object", "properties": {"api_key": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "log_in", "parameters": SCHEMA}}
CLEAN = {"messages": MESSAGES, "tools": [TOOL], "top_k": 3, "chat_template_kwargs": {"thinking": True}}
LEAKY = {
    **CLEAN,
    "messages": [MESSAGES[0], {**MESSAGES[1], "header": {"cookie": "SECRET"}}],
    "tools": [TOOL, {"type": "mcp", "authorization": "SECRET"}],
    "data_sources": [{"parameters": {"authentication": {"key": "SECRET"}}}],
    "fallbacks": [{"model": "other", "api_key": "SECRET"}],
    "chat_template_kwargs": {"thinking": True, "token": "SECRET"},
    "cookies": "SECRET",
}


def test_only_allowed_fields_are_stored_and_the_others_are_named(tmp_path, caplog):
    [question] = questions(imported(tmp_path, [{"model": "m", "request": LEAKY, "response": "Hallo"}]))
    assert question.request == canonical_request(CLEAN)
    for name in ("cookies", "data_sources", "fallbacks", "messages.header", "tools of type mcp"):
        assert name in caplog.text
    assert "SECRET" not in caplog.text


def test_what_an_earlier_release_stored_is_neither_replayed_nor_exported(caplog):
    leaky, clean = (Question("?", "de", "open", request=canonical_request(each)) for each in (LEAKY, CLEAN))
    assert AsIs(name="as_is").call(leaky) == AsIs(name="as_is").call(clean)
    assert "data_sources" in caplog.text
    assert Call.of("?").within(leaky.request) == Call.of("?").within(clean.request)
    entry = Entry(Header("m", "d", "as_is", "de"), Example("1", leaky, Reference("")), Response("Hallo"))
    assert entry_cells(entry)["request"] == clean.request


def open_to_others(folder):
    return [path for path in folder.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_other_accounts_can_read_nothing_and_the_callers_umask_stays(tmp_path):
    own_mask = os.umask(0o022)
    try:
        project = Project(tmp_path)
        project.import_responses(pd.DataFrame([chat(TICKETS["de"], language="de")]))
        project.export(path=str(tmp_path / "out.csv"))
    finally:
        assert os.umask(own_mask) == 0o022
    assert (tmp_path / "out.csv").exists() and not open_to_others(tmp_path)


@pytest.mark.parametrize("task", ["open", "\x1b[2J"])
def test_a_command_prints_and_logs_escapes_as_text(tmp_path, monkeypatch, capsys, task):
    request = {"messages": MESSAGES, "\x1b]0;title\x07": 1}
    row = {"model": "m\x1b[31m", "request": request, "response": "Hallo", "language": "de", "task": task}
    log, root = write_rows(tmp_path / "log.jsonl", [row]), tmp_path / "project"
    monkeypatch.setattr(sys, "argv", ["polyroute", f"path={log}", f"paths.root={root}"])
    monkeypatch.setattr("logging.root.handlers", [])
    try:
        run("import")
    except SystemExit:
        assert task != "open"
    shown = "".join([*capsys.readouterr(), *(file.read_text() for file in root.rglob("import.log"))])
    assert "\\x1b" in shown and "\x1b" not in shown and "\x07" not in shown
    assert not open_to_others(root)


@pytest.mark.parametrize("form", ["jsonl", "json", "frame"])
def test_a_row_that_is_nested_too_deeply_is_refused_with_a_message(tmp_path, form):
    deep = []
    for _ in range(900 if form == "frame" else 600):
        deep = [deep]
    row = chat("Hallo", stop=deep)
    table = pd.DataFrame([row]) if form == "frame" else tmp_path / f"log.{form}"
    if form != "frame":
        table.write_text(json.dumps(row))
    with pytest.raises(UserError, match="nested too deeply"):
        imported(tmp_path, table)
