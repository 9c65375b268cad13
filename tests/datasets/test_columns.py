"""Hub datasets that are described by their columns."""

import random
import shutil
from types import SimpleNamespace

import pytest

from polyroute import UserError
from polyroute.datasets.columns import ColumnDataset
from polyroute.project.config import build
from tests.conftest import write_rows
from tests.hub_rows import dataset
from tests.toy import config


def summary(name, *overrides):
    found = dataset(name, *overrides).load()
    return [
        (code, e.id, e.reference.answer, e.reference.question_en)
        for code, rows in found.items()
        for e in rows
    ]


def repository(folder, rows_by_config):
    """A dataset's repository on disk, which `datasets` reads as it does one on the hub."""
    card = "---\nconfigs:\n"
    for name, rows in rows_by_config.items():
        write_rows(folder / "data" / name / "test.jsonl", rows)
        write_rows(folder / "data" / name / "dev.jsonl", rows[:1])
        card += f"- config_name: {name}\n  data_files:\n  - split: test\n    path: data/{name}/test.jsonl\n"
    (folder / "README.md").write_text(card + "---\n")
    return folder


def afrimmlu(*questions):
    return [
        {"question": text, "choices": "['1', '2', '3', '4']", "answer": "D", "subject": "s"}
        for text in questions
    ]


@pytest.fixture
def cases(shared):
    return shared / "cases" / "files"


@pytest.mark.slow
def test_presets_read_a_local_copy_with_no_mapping(cases):
    def read(name, file, *overrides):
        return [row[:3] for row in summary(name, f"dataset.path={cases / file}", *overrides)]

    assert read("belebele", "belebele_swh.jsonl")[:2] == [("sw", "page-1/1", "B"), ("sw", "page-1/2", "B")]
    assert read("mmmlu", "mmmlu", "dataset.languages=Swahili") == [
        ("sw", "sayansi/0", "A"),
        ("sw", "hesabu/1", "C"),
    ]
    for language in ("dataset.languages=sw", "dataset.values.language=sw"):
        assert read("xnli", "xnli.csv", language) == [("sw", "0", "C")]
    include = read("include", "include_mixed.parquet")
    assert [(code, key[:3], gold) for code, key, gold in include] == [("de", "de/", "C"), ("vi", "vi/", "C")]


def test_mmmlu_ids_lose_the_file_names_in_its_subjects(cases, tmp_path):
    file = (
        shutil.copytree(cases / "mmmlu", tmp_path / "test", copy_function=shutil.copyfile) / "mmlu_SW-KE.csv"
    )
    file.write_text(file.read_text().replace("hesabu", "hesabu_test.csv_sw-KE.csv"))
    assert [row[1] for row in summary("mmmlu", f"dataset.path={tmp_path}")] == ["sayansi/0", "hesabu/1"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["source", "path"])
def test_configs_are_found_by_code_and_joined_by_position(tmp_path, setting):
    repository(tmp_path, {"swa": afrimmlu("Moja?", "Mbili?"), "eng": afrimmlu("One?", "Two?")})
    assert summary("afrimmlu", f"dataset.{setting}={tmp_path}", "dataset.languages=sw") == [
        ("sw", "0", "D", "One?"),
        ("sw", "1", "D", "Two?"),
    ]


@pytest.mark.slow
def test_any_dataset_by_its_columns(tmp_path):
    def rows(text):
        return [{"key": "a", "q": text, "gold": {"text": ["Dodoma"]}, "lang": text[:2]}]

    repository(tmp_path, {"ZH_CN": rows("zh?"), "EN_US": rows("en?"), "all": rows("de?") + rows("sw?")})
    custom = [
        "dataset.name=mine",
        f"dataset.source={tmp_path}",
        "dataset.columns={id: key, question: q, answer: gold.text}",
    ]
    assert summary("custom", *custom, "dataset.languages=zh") == [("zh", "a", "Dodoma", "en?")]
    in_one = summary(
        "custom", *custom, "dataset.config=all", "dataset.columns.language=lang", "dataset.parallel=false"
    )
    assert [row[:2] for row in in_one] == [("de", "de/a"), ("sw", "sw/a")]
    with pytest.raises(UserError, match=r"no column 'nope'.*dataset\.columns\.context=NAME"):
        summary("custom", *custom, "dataset.columns.context=nope")


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("belebele", 122),
        ("include", 44),
        ("mmmlu", 14),
        ("afrimmlu", 18),
        ("xnli", 15),
        ("global_mmlu_lite", 23),
    ],
)
def test_every_config_has_its_own_code_and_the_defaults_exist(name, count):
    preset = dataset(name)
    assert len(preset.configs) == count and set(preset.default_languages) <= preset.configs.keys()


@pytest.mark.slow
def test_an_option_named_none_stays_text_in_a_repository_of_csv_files(cases, tmp_path):
    shutil.copyfile(cases / "mmmlu" / "mmlu_SW-KE.csv", tmp_path / "sw.csv")
    card = "---\nconfigs:\n- config_name: SW_KE\n  data_files:\n  - split: test\n    path: sw.csv\n---\n"
    (tmp_path / "README.md").write_text(card)
    first, _ = dataset("mmmlu", f"dataset.source={tmp_path}", "dataset.languages=sw").load()["sw"]
    assert (first.id, first.question.options[3]) == ("sayansi/0", "None")


def test_a_failed_download_is_reported_and_not_repeated_with_blank_options(monkeypatch, tmp_path):
    import datasets

    def load_dataset(source, name, split, revision, keep_default_na=True):
        if not keep_default_na:
            raise ConnectionError("connection reset")
        rows = [{"question": "?", "choices": ["1", None, "3", "4"], "answer": "D"}]
        return datasets.Dataset.from_list(rows, info=datasets.DatasetInfo(builder_name="csv"))

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    with pytest.raises(UserError, match=r"Could not load .*connection reset"):
        summary("afrimmlu", f"dataset.source={tmp_path}", "dataset.languages=yo")


def test_a_few_faulty_rows_are_left_out_and_later_ids_stay_parallel(tmp_path, caplog):
    rows = afrimmlu("", *["?"] * 100)
    write_rows(tmp_path / "swa.jsonl", rows)
    assert [row[1] for row in summary("afrimmlu", f"dataset.path={tmp_path}")] == [
        str(n) for n in range(1, 101)
    ]
    assert "Left out 1 faulty rows" in caplog.text
    write_rows(tmp_path / "swa.jsonl", rows[:20])
    with pytest.raises(UserError, match="line 1: 'question' is empty"):
        summary("afrimmlu", f"dataset.path={tmp_path}")


def test_a_code_takes_its_own_language_or_else_its_varieties(tmp_path):
    row = {
        "Question": "?",
        "A": "a",
        "B": "b",
        "C": "c",
        "D": "d",
        "Answer": "A",
        "Subject": "s",
        "Unnamed: 0": 0,
    }
    for name in ("hin_Deva", "hin_Latn", "mmlu_ES-LA"):
        write_rows(tmp_path / f"{name}.jsonl", [row])
    assert list(dataset("mmmlu", f"dataset.path={tmp_path}", "dataset.languages=[hi,es]").load()) == [
        "hi",
        "es-la",
    ]


@pytest.mark.slow
def test_every_language_is_loaded_at_one_commit_which_is_recorded(monkeypatch):
    import datasets
    from huggingface_hub import HfApi

    loads = []

    def load_dataset(source, name, split, revision):
        loads.append((source, name, split, revision))
        return datasets.Dataset.from_list(afrimmlu("?"))

    monkeypatch.setattr(
        HfApi, "dataset_info", lambda _, source, revision, timeout: SimpleNamespace(sha=f"sha-{revision}")
    )
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    cfg = config("dataset=afrimmlu", "dataset.languages=yo", "dataset.revision=v2", command="generate")
    pinned = build(cfg, "dataset")
    pinned.load()
    assert loads == [("masakhane/afrimmlu", name, "test", "sha-v2") for name in ("eng", "yor")]
    assert pinned.origin() == {"source": "masakhane/afrimmlu", "revision": "sha-v2"}


def exam(subjects, language, skipped=None):
    """Thirty rows per subject. A text names its row in words that hold no digit."""
    golds = random.Random(0)
    rows = {
        subject: [
            {"question": f"{language} {subject} {'x' * n}?", "choices": list("wxyz"), "subject": subject}
            | {"answer": golds.choice("ABCD")}
            for n in range(30)
        ]
        for subject in ("law", "maths", "maps")
    }
    return [row for subject in subjects for n, row in enumerate(rows[subject]) if (subject, n) != skipped]


@pytest.mark.parametrize(
    ("subjects", "skipped", "columns", "fewest", "most"),
    [
        (["maps", "law", "maths"], None, {}, 90, 90),
        (["maps", "law", "maths"], None, {"subject": []}, 0, 0),
        (["law", "maps", "maths"], None, {"subject": []}, 20, 30),
        (["law", "maths", "maps"], ("maths", 10), {}, 50, 70),
    ],
)
def test_no_row_gets_the_english_of_another(tmp_path, caplog, subjects, skipped, columns, fewest, most):
    write_rows(tmp_path / "eng.jsonl", exam(["law", "maths", "maps"], "en"))
    write_rows(tmp_path / "yor.jsonl", exam(subjects, "yo", skipped))
    found = ColumnDataset(name="d", source="", path=tmp_path, columns=columns).load()
    english = {example.id: example.question.text for example in found["en"]}
    joined = [example for example in found["yo"] if example.reference.question_en]
    assert all(e.question.text[2:] == e.reference.question_en[2:] == english[e.id][2:] for e in joined)
    assert fewest <= len(joined) <= most and ("do not line up" in caplog.text) == (most < 90)
