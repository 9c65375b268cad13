"""`make demo`, and the recordings that it ships."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import REPOSITORY, hub_model

RECORDINGS = REPOSITORY / "demo" / "granite.jsonl.gz"


def test_the_recordings_answer_the_shipped_questions():
    questions = pd.read_csv(REPOSITORY / "src/polyroute/datasets/demo.csv", dtype=str)
    columns = ["id", "language", "question", "answer"]
    expected = set(questions[columns].itertuples(index=False))
    recorded = pd.read_json(RECORDINGS, lines=True, dtype=False).groupby("strategy")
    assert {name: set(rows[columns].itertuples(index=False)) for name, rows in recorded} == dict.fromkeys(
        ("direct", "native", "translate"), expected
    )
    assert RECORDINGS.stat().st_size < 2_000_000


@pytest.mark.slow
def test_the_demo_opens_a_report_with_every_section_filled(root):
    settings = f"ROOT={root}", f"BIN={Path(sys.executable).parent}"
    done = subprocess.run(
        ["make", "--old-file=install", "demo", *settings, f"SMALL_MODEL={hub_model('google/flan-t5-small')}"],
        cwd=REPOSITORY,
        env=os.environ | {"BROWSER": "echo Opened %s"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "local sample translate: 30 generated" in done.stdout and "== Recorded" in done.stdout
    (report,) = root.glob("outputs/analyze/*/report.html")
    assert f"Opened {report.as_uri()}" in done.stdout
    sections = re.findall(r'class="results">(.*?)</section>', report.read_text(), re.DOTALL)
    assert len(sections) == 11 and all("<table" in section for section in sections)
    (translations,) = pd.read_csv(next(report.parent.rglob("translations_parsed.csv"))).itertuples()
    assert translations.scorable == 100
    assert len(pd.read_csv(next(report.parent.rglob("cost_curves.csv")))) > 10
