import csv
import gzip
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import UserError
from polyroute.datasets.local import FileDataset, Recorded, Sample
from polyroute.exchange.importer import import_responses
from polyroute.rows.layout import Layout
from polyroute.store import Store

ROWS = [
    {
        "id": "007",
        "language": "de",
        "question": 'Was, "bitte";\nist das?',
        "a": "None",
        "b": "NA",
        "answer": "B",
    },
    {"id": "1e3", "language": "sw", "question": "null", "a": "007", "b": "1.50", "answer": "A"},
]


def load(path, **settings):
    found = FileDataset(name="mine", path=path, **{"columns": {"options": ["a", "b"]}, **settings}).load()
    return [
        (e.id, e.question.text, e.question.options, e.reference.answer)
        for rows in found.values()
        for e in rows
    ]


def delimited(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


EXPECTED = [(row["id"], row["question"], (row["a"], row["b"]), row["answer"]) for row in ROWS]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", delimited(ROWS)),
        ("a.tsv", delimited(ROWS, "\t")),
        ("A.CSV", "\ufeff" + delimited(ROWS, ";")),
        ("a.csv", "My questions,,,\n\n" + delimited(ROWS) + ",,,,,\n\n"),
        (
            "a.csv",
            delimited(ROWS).replace("id,language,question", " ID ,Language,QUESTION").replace(",de,", ",DE,"),
        ),
        ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert load(saved(tmp_path, name, text)) == EXPECTED


def test_parquet_and_xlsx(tmp_path):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(ROWS).to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    assert load(tmp_path / "a.parquet") == load(tmp_path / "a.xlsx") == EXPECTED


CELL = st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n",;\t'), min_size=1).map(
    str.strip
)


@given(CELL.filter(bool), CELL.filter(bool), st.sampled_from(",;\t"))
def test_any_text_survives_a_delimited_file(question, option, separator):
    row = {**ROWS[0], "question": question, "a": option}
    with TemporaryDirectory() as folder:
        assert load(saved(Path(folder), "a.csv", delimited([row], separator))) == [
            ("007", question, (option, "NA"), "B")
        ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", delimited([ROWS[0], {**ROWS[1], "answer": "E"}]), r"a\.csv, line 4: the answer 'E'"),
        ("a.csv", delimited([{**ROWS[1], "answer": "1"}]), "dataset.first_option"),
        ("a.csv", delimited(ROWS).replace("question", "Frage"), "dataset.columns.question=NAME"),
        ("a.csv", delimited([ROWS[0], {**ROWS[0], "a": "x"}]), "Give it its own id"),
        ("a.csv", delimited(ROWS).encode("utf-16"), "not UTF-8"),
        ("a.jsonl", JSONL + "{oops\n", "line 3: not valid JSON"),
        ("a.xlsx", "not a workbook", "cannot be read"),
        ("a.csv", "", "has no rows"),
        ("a.docx", "", "Accepted: .csv"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        load(saved(tmp_path, name, text))


@pytest.mark.parametrize("separator", ";\t")
def test_an_ambiguous_number_needs_its_decimal_mark(tmp_path, separator):
    path = saved(tmp_path, "a.csv", "id;Frage;answer\n1;Wie viel?;1.250\n".replace(";", separator))
    settings = {"columns": {"question": "Frage"}, "values": {"language": "de"}}
    with pytest.raises(UserError, match=r"line 2: '1\.250' may be a decimal"):
        load(path, **settings)
    assert [load(path, **settings, decimal=mark)[0][3] for mark in ",."] == ["1250", "1.25"]


def test_the_sample_is_parallel():
    golds = [[(e.id, e.reference.answer) for e in rows] for rows in Sample(name="sample").load().values()]
    assert len(golds) == 3 and golds[0] == golds[1] == golds[2]


def test_a_dataframe_is_read_as_pandas_holds_it(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [1.0, 2.0, np.nan],
            "question": ["Eins?", "Zwei?", None],
            "options": [np.array(["a", "b"]), ("c", "d"), np.nan],
            "answer": pd.array([1, 0, pd.NA]),
            "meta": [{"language": "de"}, {"language": "sw"}, pd.NA],
        }
    ).set_index("id")
    settings = {"columns": {"language": "meta.language"}, "first_option": 0}
    found = FileDataset(name="d", path="-", **settings).opened(tmp_path, frame).load()
    assert [(code, e.id, e.question.options, e.reference.answer) for code, [e] in found.items()] == [
        ("de", "1", ("a", "b"), "B"),
        ("sw", "2", ("c", "d"), "A"),
    ]
    layout = Layout(**settings, values={"model": "m", "dataset": "d", "strategy": "native"})
    import_responses(
        frame.assign(response=["B", np.nan, None], score=[1, None, None]), Store(tmp_path), layout
    )
    assert Recorded(name="d").opened(tmp_path).load() == {"de": found["de"]}
    with pytest.raises(UserError, match="no responses to a dataset 'e'"):
        Recorded(name="e").opened(tmp_path).load()
