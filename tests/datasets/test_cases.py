"""Files in the columns of real datasets, and the kinds of fault that they stand for."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import UserError, load_responses
from polyroute.datasets.base import Dataset
from polyroute.datasets.local import FileDataset
from polyroute.exchange.importer import import_responses
from polyroute.records import Example, Question, Reference
from polyroute.rows import streams
from polyroute.rows.cells import parse_structure
from polyroute.rows.golds import without_labels
from polyroute.rows.layout import Layout
from polyroute.rows.names import language_of_file
from polyroute.store import Store
from tests.conftest import read_rows, write_rows

WEEK = {"id": 1, "language": "de", "question": "Wie viele Tage hat eine Woche?"}
XNLI = {"columns": {"context": "premise", "question": "hypothesis", "answer": "label"}}
LABELS = ["entailment", "neutral", "contradiction"]


@pytest.fixture
def cases(shared):
    return shared / "cases" / "files"


def examples(path, **settings):
    return [each for rows in FileDataset(name="d", path=path, **settings).load().values() for each in rows]


def summary(path, **settings):
    return [(e.question.language, e.question.task, *e.reference.golds) for e in examples(path, **settings)]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("belebele_swh.jsonl", {}, [("sw", "choice", "B")] * 3),
        ("codes_three_letter.jsonl", {}, [(code, "number", "7") for code in ("sw", "yo", "fr")]),
        ("codes_regional.jsonl", {"languages": ["zh"]}, [("zh", "number", "7")]),
        ("include_mixed.parquet", {}, [("de", "choice", "C"), ("vi", "choice", "C")]),
        ("mmmlu", {}, [(code, "choice", gold) for code in ("de", "sw") for gold in "AC"]),
        (
            "m3exam.json",
            {"columns": {"question": "question_text", "answer": "answer_text"}},
            [("sw", "choice", "B")],
        ),
        (
            "tydiqa.jsonl",
            {"columns": {"answer": "answers.text"}, "values": {"language": "sw"}},
            [("sw", "span", "Mto Tana", "Tana")],
        ),
        ("answer_list.jsonl", {}, [("sw", "span", "Mto Tana", "Tana")]),
        ("answer_list.csv", {}, [("sw", "span", "Mto Tana")]),
        (
            "mkqa.jsonl",
            {
                "columns": {"question": "queries.de", "answer": "answers.de.text"},
                "values": {"language": "de"},
            },
            [("de", "short", "Nairobi")],
        ),
        (
            "mkqa.jsonl",
            {"columns": {"id": "example_id", "question": "queries"}},
            [("de", "short", "Nairobi"), ("zh", "short", "内罗毕")],
        ),
        (
            "xnli.csv",
            {**XNLI, "values": {"language": "sw", "options": LABELS}, "first_option": 0},
            [("sw", "choice", "C")],
        ),
        ("gsm8k_gold.jsonl", {}, [("de", "number", "28")]),
        ("local_gold_letter.jsonl", {}, [("bn", "choice", "C")]),
    ],
)
def test_each_case_gives_its_result(cases, name, settings, expected):
    assert summary(cases / name, **settings) == expected


def test_options_and_ids(cases):
    assert examples(cases / "numpy_options.csv")[0].question.options == ("weiß", "grün", "rot", "blau")
    m3exam = examples(cases / "m3exam.json", columns={"question": "question_text", "answer": "answer_text"})
    assert m3exam[0].question.options == ("sita", "saba", "nane", "tisa")
    mmmlu = examples(cases / "mmmlu", columns={"options": list("ABCD")})
    assert mmmlu[0].question.options[3] == "None"
    assert [e.id for e in examples(cases / "mmmlu")] == ["sayansi/0", "hesabu/1"] * 2
    assert [e.id for e in examples(cases / "belebele_swh.jsonl")] == ["page-1/1", "page-1/2", "page-2/1"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("xnli.csv", {**XNLI, "values": {"language": "sw"}}, r"dataset\.values\.options="),
        ("duplicate_no_id.jsonl", {}, "same question as .*line 1.* add a column 'id'"),
        ("m3exam.json", {"columns": {"question": "question_text"}}, "dataset.columns.answer=answer_text"),
        ("no_header.csv", {"values": {"language": "ja"}}, "header seems to be missing"),
    ],
)
def test_cases_that_are_refused(cases, name, settings, message):
    with pytest.raises(UserError, match=message):
        examples(cases / name, **settings)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_blank_replies_are_failed_requests_in_every_format(cases, tmp_path, suffix):
    result = import_responses(cases / f"null_response.{suffix}", Store(tmp_path), Layout())
    assert (result.rows, result.failed) == (5, 5)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12), max_size=30))
def test_printed_lists_are_read_back(texts):
    for printed in (str(texts), str(np.array(texts, dtype=object)), repr(np.array(texts, dtype=object))):
        assert parse_structure(printed) == texts or not texts


def test_printed_numbers_and_lists_with_gaps():
    assert parse_structure(str(np.array([-0.5, -10.25, -np.inf]))) == [-0.5, -10.25, -np.inf]
    assert parse_structure(str(np.array(["a"] * 2000))) is None


@pytest.mark.parametrize(
    "options",
    [
        ("1. Mai", "2. Mai"),
        ("(1) and (2)", "(2) and (3)"),
        ("A. Lincoln", "G. Bush"),
        ("1.5", "2.75"),
        ("(1)", "(2)"),
    ],
)
def test_what_only_looks_like_a_label_stays(options):
    assert without_labels(options, "de") == (options, ())


def test_an_interval_is_one_gold(tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [{**WEEK, "task": "math", "answer": "[1, 2]"}])
    assert summary(file) == [("de", "math", "[1, 2]")]


def test_rows_without_gold_load_with_a_warning_that_names_the_other_columns(tmp_path, caplog):
    assert summary(write_rows(tmp_path / "a.jsonl", [{**WEEK, "Ergebnis": 7}])) == [("de", "open")]
    assert "If one of ergebnis holds it, set dataset.columns.answer=NAME" in caplog.text


def test_a_gold_column_under_another_name_is_used_or_set_aside_on_purpose(tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [{**WEEK, "gold": 7}])
    with pytest.raises(UserError, match="'gold' may hold the gold"):
        summary(file)
    assert summary(file, columns={"answer": "gold"}) == [("de", "number", "7")]
    assert summary(file, columns={"answer": []}) == [("de", "open")]


def test_one_blank_gold_among_others_is_refused_unless_it_is_an_empty_list(tmp_path):
    rows = [{**WEEK, "answer": 7}, {**WEEK, "id": 2, "answer": None}]
    with pytest.raises(UserError, match="line 2: 'answer' is empty"):
        summary(write_rows(tmp_path / "a.jsonl", rows))
    rows[1]["answer"] = []
    assert summary(write_rows(tmp_path / "a.jsonl", rows)) == [("de", "number", "7"), ("de", "number")]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("mmlu_SW-KE.csv", "sw"),
        ("zho_Hant.jsonl.gz", "zh-hant"),
        ("German/test-00000-of-00001.parquet", "de"),
        ("mgsm_de_test.tsv", "de"),
        ("my_data.csv", None),
        ("questions_new.csv", None),
    ],
)
def test_the_language_in_a_file_name(tmp_path, name, code):
    assert language_of_file(tmp_path / name) == code


@pytest.mark.parametrize(("prefix", "warns"), [("{}-", True), ("", False)])
def test_languages_that_barely_share_ids_get_a_warning(tmp_path, caplog, prefix, warns):
    rows = [
        {"id": f"{prefix.format(code) * bool(n)}{n}", "language": code, "question": f"{n}?", "answer": n}
        for code in ("de", "sw")
        for n in range(80)
    ]
    examples(write_rows(tmp_path / "a.jsonl", rows))
    assert ("160 questions have 159 ids" in caplog.text) == ("barely share" in caplog.text) == warns
    for code in ("de", "sw"):
        caplog.clear()
        own = [{**row, "response": "1"} for row in rows if row["language"] == code]
        layout = Layout(values={"model": "m", "dataset": "d", "strategy": "native"})
        import_responses(write_rows(tmp_path / "b.jsonl", own), Store(tmp_path / "store"), layout)
    assert ("barely share" in caplog.text) == warns


@pytest.mark.parametrize(("english", "warns"), [("{n} in {code}?", False), ("{n}?", True)])
def test_english_versions_show_whether_unshared_ids_are_translations(tmp_path, caplog, english, warns):
    rows = [
        {"id": f"{code}{n}", "language": code, "question": f"{n}?", "answer": n}
        | {"question_en": english.format(n=n, code=code)}
        for code in ("de", "sw")
        for n in range(20)
    ]
    examples(write_rows(tmp_path / "a.jsonl", rows))
    assert ("barely share" in caplog.text) == warns


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.csv.gz", "language,question\nde,"),
        ("a.tsv.gz", 'language\tquestion\nde\t"'),
        ("a.jsonl.gz", '{"question": "'),
        ("a.json.gz", '[{"question": "'),
    ],
)
def test_a_huge_cell_is_refused_before_it_is_read(tmp_path, monkeypatch, name, start):
    """The file is cut short, so a reader that went on to its end would report that."""
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 300_000)
    monkeypatch.setattr(streams, "MAX_DOCUMENT_BYTES", 300_000)
    (tmp_path / name).write_bytes(gzip.compress(start.encode() + b"x" * 5_000_000)[:-20])
    with pytest.raises(UserError, match="than the limit of"):
        examples(tmp_path / name)


def test_the_row_limit_is_no_limit_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 100_000)
    frame = pd.DataFrame([{**WEEK, "id": n, "question": "x" * 20_000, "answer": 1} for n in range(20)])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert len(examples(tmp_path / "a.csv")) == len(examples(tmp_path / "a.jsonl")) == 20


def test_half_a_character_becomes_a_question_mark(tmp_path):
    row = {**WEEK, "question": "Wie \ud83d viele 😀", "options": ["a\udc00", "b"], "answer": "A"}
    (tmp_path / "a.json").write_text(json.dumps([row]))
    for file in (write_rows(tmp_path / "a.jsonl", [row]), tmp_path / "a.json"):
        [example] = examples(file)
        assert (example.question.text, example.question.options) == ("Wie ? viele 😀", ("a?", "b"))


def test_half_a_character_from_a_plugin_is_refused_by_its_id():
    class Broken(Dataset):
        def load(self):
            return {"de": [Example("q7", Question("\ud83d", "de", "number"), Reference("1"))]}

    with pytest.raises(UserError, match="Question 'q7' of mine"):
        Broken(name="mine").storable()


def stored(path, folder, columns=None, **values):
    place = {"model": "m", "dataset": "d", "strategy": "native", "language": "de"}
    import_responses(path, Store(folder), Layout(columns=columns or {}, values=place | values))
    return load_responses(folder)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("harness_flat_resps", {}),
        ("batch_joined.csv", {}),
        ("batch_joined.jsonl", {}),
        ("batch_joined.jsonl", {"id": "custom_id", "response": "response.body"}),
        ("trace_export.csv", {}),
        ("trace_export.csv", {"question": "input", "response": "output", "answer": "expected"}),
        ("promptfoo.json", {}),
        (
            "promptfoo.json",
            {"question": "vars.question", "answer": "vars.answer", "response": "response.output"},
        ),
    ],
)
def test_other_tools_files_give_the_texts_and_no_json(cases, tmp_path, name, columns):
    frame = stored(cases / name, tmp_path, columns).sort_values("question")
    assert frame[["answer_read", "score"]].to_numpy().tolist() == [["9", 1], ["5", 1]]
    assert [text[:3] for text in frame["question"]] == ["Ann", "Ben"] and "{" not in "".join(
        frame["response"]
    )
    if name.startswith("batch"):
        assert frame[["id", "prompt_tokens", "completion_tokens"]].to_numpy().tolist()[0] == ["q0", 31, 12]
    if name.startswith("trace"):
        assert json.loads(frame["request"].iloc[0])["messages"][0]["role"] == "system"


def test_choosing_two_gets_a_warning_and_then_the_task_that_it_names(cases, tmp_path, caplog):
    stored(cases / "choose_two.jsonl", tmp_path, language="ja")
    assert "values.task=multi" in caplog.text
    scores = stored(cases / "choose_two.jsonl", tmp_path, language="ja", task="multi")["score"].tolist()
    assert scores == [row["right_result"] for row in read_rows(cases / "choose_two.jsonl")]


@pytest.mark.parametrize("column", ["paragraph", "Passage", "story", "article"])
def test_a_passage_is_asked_or_its_column_is_named(tmp_path, caplog, column):
    passage = "Eine Woche beginnt am Montag, und sie endet sieben Tage später am Sonntag."
    link = f"https://example.org/{'x' * 80}"
    [example] = examples(
        write_rows(tmp_path / "a.jsonl", [{**WEEK, column: passage, "url": link, "answer": "sieben"}])
    )
    is_named = f"dataset.columns.context={column}" in caplog.text
    assert (example.question.context, is_named) == ((None, True) if column == "article" else (passage, False))
    assert "url" not in caplog.text


def test_options_in_lettered_columns(cases):
    first, _ = examples(cases / "index_abcd.csv", values={"language": "zh"})
    assert (len(first.question.options), first.reference.answer) == (4, "A")


def test_whole_numbers_that_pandas_wrote_as_floats(tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,part,question,A,B,C,answer\n1.0,2.0,?,x,y,z,2.0\n1.10,01.0,?,x,y,z,0.0\n"
    )
    found = examples(
        tmp_path / "a.csv", columns={"id": ["id", "part"]}, values={"language": "de"}, first_option=0
    )
    assert [(e.id, e.reference.answer) for e in found] == [("1/2", "C"), ("1.10/01.0", "A")]


def test_a_gold_object_stays_whole(tmp_path):
    rows = [{**WEEK, "answer": {"b": 7, "a": "x"}}, {**WEEK, "id": 2, "answer": '{"a": "x", "b": 7}'}]
    found = summary(write_rows(tmp_path / "a.jsonl", rows), values={"task": "json"})
    assert found[0] == found[1] and json.loads(found[0][2]) == rows[0]["answer"]
