"""The demo: its questions, its recordings and its script."""

import shlex

import pandas as pd
import pytest

from demo import run
from demo.record import RECORDINGS
from polyroute import Project
from polyroute.datasets.local import Demo

QUESTIONS = pd.read_csv(Demo(name="demo").path, dtype=str)


def test_each_part_has_the_same_mix_in_every_language():
    counts = pd.crosstab([QUESTIONS["part"], QUESTIONS["language"]], QUESTIONS["subject"])
    assert counts.to_numpy().tolist() == [[3, 5, 4]] * 50
    assert sum(map(len, Demo(name="demo").load().values())) == 600


def test_each_sums_gold_is_what_its_formula_gives():
    sums = QUESTIONS[QUESTIONS["subject"] == "sums"]
    assert [eval(formula) for formula in sums["formula"]] == pytest.approx(
        sums["answer"].astype(int).tolist()
    )


def test_the_recordings_are_whole_parts_of_the_questions():
    parts = sorted(RECORDINGS.glob("part-*.jsonl.gz"))
    columns = ["id", "language", "question", "answer"]
    assert parts and sum(path.stat().st_size for path in parts) < 2_000_000
    for number, path in enumerate(parts, start=1):
        expected = set(QUESTIONS[QUESTIONS["part"] == str(number)][columns].itertuples(index=False))
        recorded = pd.read_json(path, lines=True, dtype=False).groupby("strategy")
        found = {name: set(rows[columns].itertuples(index=False)) for name, rows in recorded}
        assert found == dict.fromkeys(run.ROUTES, expected)


def easy_and_hard(**right):
    rows = pd.DataFrame({"group": range(10), "kind": ["easy"] * 5 + ["hard"] * 5})
    for cost, route in enumerate(run.ROUTES):
        rows[f"{route}.correct"], rows[f"{route}.cost"] = right[route], cost
    return rows


def test_one_route_per_kind_is_chosen_without_the_question_itself():
    rows = easy_and_hard(direct=[1] * 5 + [0] * 5, native=[1] * 9 + [0], translate=[1] * 10)
    choice = run.one_route_per_kind(rows, "translate", 0.01)
    assert choice.tolist() == ["direct"] * 5 + ["translate"] * 4 + ["native"]


def test_one_route_per_kind_has_the_routers_limit_which_is_on_the_average():
    rows = easy_and_hard(direct=[0] + [1] * 4 + [0] * 5, native=[0] * 10, translate=[1] * 10)
    assert run.one_route_per_kind(rows, "translate", 0.15).tolist() == ["direct"] * 5 + ["translate"] * 5


@pytest.mark.slow
def test_the_demo_opens_its_report_and_ends_with_the_finding_and_a_command(root, capsys, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    run.main(["--root", str(root)])
    *_, first, second, third, _, _, command = capsys.readouterr().out.splitlines()
    accuracy = Project(root).responses(*run.STORED).groupby("strategy")["score"].mean()
    assert f"{100 * (accuracy['translate'] - accuracy['native']):+.1f} (" in first
    assert first in (RECORDINGS.parents[1] / "docs" / "demo.md").read_text("utf-8")
    assert run.PER_KIND in second and third.startswith("3. Without gold")
    (report,) = root.glob("outputs/analyze/*/report.html")
    assert opened == [report.as_uri()]
    (translations,) = pd.read_csv(next(report.parent.rglob("translations_parsed.csv"))).itertuples()
    assert translations.scorable > 90
    assert len(pd.read_csv(next(report.parent.rglob("cost_curves.csv")))) > 10
    _, name, *overrides, _ = shlex.split(command)
    assert name == "train" and Project(root).train(*overrides, features_only=True)
