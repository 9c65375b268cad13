from collections import Counter

import pandas as pd
import pytest

from polyroute import UserError
from tests.conftest import write_rows
from tests.hub_rows import dataset, mcsqa_row, prox_row


def load(name, path, *overrides):
    return dataset(name, f"dataset.path={path}", *overrides).load()


def test_global_mmlu_keeps_labels_and_joins_only_true_translations(shared):
    found = load("global_mmlu_lite", shared / "benchmarks" / "global_mmlu_lite")
    assert list(found) == ["zh", "de", "bn", "sw"]
    assert Counter(example.reference.subset for example in found["de"]) == {"CS": 200, "CA": 200}
    assert all(example.reference.question_en for example in found["de"])
    assert Counter(e.question.subject for e in found["zh"] if not e.reference.question_en) == {
        "high_school_world_history": 10
    }


def test_a_limit_takes_the_same_questions_in_every_language_across_subjects(shared):
    found = load("global_mmlu_lite", shared / "benchmarks" / "global_mmlu_lite", "dataset.limit=20")
    assert len({tuple(example.id for example in rows) for rows in found.values()}) == 1
    assert len({example.question.subject for example in found["de"]}) > 8


def test_xquad(shared):
    rows = load("xquad", shared / "benchmarks" / "xquad", "dataset.languages=[hi]")["hi"]
    assert len(rows) == 1190
    assert all(e.reference.answer in e.question.context and e.reference.question_en for e in rows)


def test_xcopa_asks_the_same_in_every_language(shared):
    found = load("xcopa", shared / "benchmarks" / "xcopa")
    asked = [
        [(e.question.subject, e.reference.answer, e.reference.question_en) for e in rows]
        for rows in found.values()
    ]
    assert asked[0] == asked[1] == asked[2] and len(asked[0]) == 500


def test_mgsm_is_parallel_by_position_and_skips_a_language_it_lacks(shared, caplog):
    found = load("mgsm", shared / "benchmarks" / "mgsm", "dataset.languages=[bn,yo,sw]")
    assert list(found) == ["bn", "sw"] and "lacks yo" in caplog.text
    assert all(e.reference.question_en for e in found["bn"])
    assert [e.reference for e in found["bn"]] == [e.reference for e in found["sw"]]


def test_mmlu_prox_letters_follow_slots(tmp_path):
    write_rows(
        tmp_path / "zh.jsonl",
        [
            prox_row(1, "哪个？", [*"甲乙丙丁戊己庚辛", "", "癸"], "J"),
            prox_row(2, "几？", list("一二三"), "A"),
        ],
    )
    write_rows(tmp_path / "en.jsonl", [prox_row(2, "How many?", ["one", "two", "three"], "A")])
    first, second = load("mmlu_prox", tmp_path)["zh"]
    assert (first.question.lettered["J"], "I" in first.question.lettered) == ("癸", False)
    assert (len(second.question.options), second.reference.question_en) == (3, "How many?")


def test_mcsqa_takes_hard_rows_of_every_split(tmp_path):
    (tmp_path / "de").mkdir()
    for split in ("train", "validation", "test"):
        rows = [mcsqa_row(f"{split}1", True), mcsqa_row(f"{split}2", False)]
        pd.DataFrame(rows).to_parquet(tmp_path / "de" / f"{split}-00000-of-00001.parquet")
    found = load("mcsqa", tmp_path)["de"]
    assert [(e.id, e.reference.answer) for e in found] == [
        (f"de/{s}1", "C") for s in ("train", "validation", "test")
    ]


def test_the_hub_call_names_the_right_config_and_split(tmp_path):
    """`source` is a repository on disk here, which `datasets` reads as it does one on the hub."""
    card = "---\nconfigs:\n"
    for code in ("de", "en"):
        row = {
            "id": "a",
            "context": "Köln",
            "question": f"{code}?",
            "answers": {"text": ["Köln"], "answer_start": [0]},
        }
        write_rows(tmp_path / f"{code}.jsonl", [row])
        card += f"- config_name: xquad.{code}\n  data_files:\n  - split: validation\n    path: {code}.jsonl\n"
    (tmp_path / "README.md").write_text(card + "---\n")
    [example] = load("xquad", "null", f"dataset.source={tmp_path}", "dataset.languages=de")["de"]
    assert (example.question.text, example.reference.question_en) == ("de?", "en?")


def test_the_wrong_columns_are_named(tmp_path):
    write_rows(tmp_path / "de.jsonl", [{"question": "?"}])
    with pytest.raises(UserError, match="lacks mgsm's column 'answer_number'"):
        load("mgsm", tmp_path)


def test_a_copy_of_a_repository_gives_only_the_files_of_its_configs_and_split(tmp_path):
    def row(premise):
        return {"premise": premise, "choice1": "a", "choice2": "b", "question": "cause", "label": 0, "idx": 1}

    for name in ("sw/test", "sw/validation", "translation-sw/test"):
        write_rows(tmp_path / f"{name}.jsonl", [row(name)])
    [example] = load("xcopa", tmp_path)["sw"]
    assert example.question.text.startswith("sw/test")
    with pytest.raises(UserError, match="has no file for 'id'"):
        load("xcopa", tmp_path, "dataset.languages=id")
    with pytest.raises(UserError, match=r"xcopa has no setting dataset\.columns"):
        load("xcopa", tmp_path, "dataset.columns.question=premise")
