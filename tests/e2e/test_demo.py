"""The demo: its questions, its recordings and its script."""

from types import SimpleNamespace

import pandas as pd
import pytest

from demo import run
from demo.record import RECORDINGS
from polyroute.datasets.local import Demo
from polyroute.results.run import Run
from tests.conftest import succeed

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
        assert found == dict.fromkeys(["direct", "native", "translate"], expected)


def test_the_demo_stops_with_the_code_of_a_command_that_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("subprocess.call", lambda *_, **__: 3)
    with pytest.raises(SystemExit, match="3"):
        run.main(["--root", str(tmp_path)])


@pytest.mark.slow
def test_the_demo_shows_both_results_and_opens_its_report(root, monkeypatch):
    """Its commands run in this process, with two seeds and a single split to save time."""
    opened, texts = [], []

    def call(command, executable):
        _, name, *overrides, _ = command
        quick = ["split=paper", "split.train_share=0.7"] if name == "train" else []
        texts.append(succeed(root, name, *overrides, *quick))

    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    monkeypatch.setattr(run, "subprocess", SimpleNamespace(call=call))
    monkeypatch.setattr(run, "SEEDS", "0,1")
    run.main(["--root", str(root)])
    _, sweep, imported, student, _ = texts

    runs = [Run.read(file.parent) for file in root.glob("outputs/train/*/*/run.json")]
    rows = {line.split()[0]: line for line in sweep.splitlines() if line.startswith("  ")}
    for classifier in ("xgb", "mlp"):
        first, second = (each.metrics["demo"] for each in runs if each.classifier == classifier)
        scores = sorted(100 * entry["accuracy"]["router"] for entry in (first, second))
        assert f"{scores[0]:.1f} to {scores[1]:.1f}" in rows[classifier] and " 2.00 " in rows[classifier]
    assert "untrained retry" in sweep and "Worst language" in sweep and "%|" not in sweep

    assert "prices={as_is:0.001}" in imported
    assert "Worst language" in student and "Agreement is not accuracy" in student
    assert "random mix" not in student and "as_is" not in student
    assert len(student.splitlines()) <= 27
    (report,) = root.glob("outputs/analyze/*/report.html")
    assert opened == [report.as_uri()]
    (translations,) = pd.read_csv(next(report.parent.rglob("translations_parsed.csv"))).itertuples()
    assert translations.scorable > 90
