"""Importing the logs of lm-evaluation-harness and Inspect."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from backports.zstd import zipfile as zstd_zipfile

from polyroute import UserError, load_responses
from polyroute.datasets.catalog import GlobalMmlu
from polyroute.exchange.importer import import_responses
from polyroute.rows.layout import Layout
from polyroute.store import Store
from tests.conftest import write_rows

LOGS = Path(__file__).parent / "samples"
STAMP = "2026-01-02T03-04-05.678"


def imported(path, root, columns=None, **values):
    layout = Layout(columns=columns or {}, values={"strategy": "native", **values})
    import_responses(path, Store(root / "store"), layout)
    return load_responses(root)


def records(frame, *columns):
    return sorted(
        map(tuple, frame[list(columns)].astype(object).where(frame.notna(), None).to_numpy()), key=str
    )


def harness_log(folder, task, config, doc, target, requests, resps):
    arguments = {f"gen_args_{n}": {"arg_0": a, "arg_1": b} for n, (a, b) in enumerate(requests)}
    sample = {"doc_id": 4, "doc": doc, "target": target, "arguments": arguments, "resps": resps}
    write_rows(folder / f"results_{STAMP}.json", [{"model_name": "org/m", "configs": {task: config}}])
    return write_rows(folder / f"samples_{task}_{STAMP}.jsonl", [sample])


def rewritten(name, target, change):
    """An Inspect log in the older deflate layout, with its members changed."""
    with zstd_zipfile.ZipFile(LOGS / "inspect" / name) as source:
        members = {member: json.loads(source.read(member)) for member in source.namelist()}
    change(members)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, json.dumps(content))
    return target


def test_generated_text_counts_once_for_all_filters_and_repeats_are_samples(tmp_path):
    frame = imported(LOGS / "lm_eval" / "tiny-chat", tmp_path)
    assert records(frame, "model", "dataset", "language", "strategy", "id", "answer_read", "score") == [
        ("tiny-chat", "mgsm", "de", strategy, *row)
        for strategy in ("native", "native@2")
        for row in (("0", "7", 1.0), ("1", "11", 0.0))
    ]


def test_likelihoods_become_option_logprobs_and_the_likeliest_option(tmp_path):
    frame = imported(LOGS / "lm_eval" / "tiny-base", tmp_path, {"id": "key"})
    assert records(frame, "dataset", "id", "question", "options", "option_logprobs", "response", "score") == [
        ("colours", key, f"Welche Farbe hat {thing}?", ["grün", "weiß", "rot"], [-2, -0.25, -2], "B", score)
        for key, thing, score in (("grass", "Gras", 0.0), ("snow", "Schnee", 1.0))
    ]


def test_real_harness_rows_get_the_ids_of_the_benchmark_and_are_scored_anew(shared, tmp_path):
    frame = imported(shared / "logs" / "lm_eval", tmp_path)
    assert set(records(frame, "dataset", "language")) == {
        ("global_mmlu_lite", "en"),
        ("global_mmlu_lite", "sw"),
    }
    settings = {"name": "d", "source": "", "available": ["sw"], "default_languages": ["sw"]}
    questions = GlobalMmlu(**settings, path=shared / "benchmarks" / "global_mmlu_lite").load()["sw"]
    expected = {
        (e.id, e.question.text.strip(), e.reference.answer)
        for e in questions
        if e.question.category == "STEM"
    }
    assert set(records(frame[frame["language"] == "sw"], "id", "question", "answer")) == expected
    assert frame[frame["language"] == "en"]["score"].mean() > 0.5


def test_a_benchmark_is_known_by_its_source_and_another_split_keeps_apart(tmp_path):
    config = {"dataset_path": "facebook/xnli", "dataset_name": "sw", "validation_split": "validation"}
    doc = {"premise": "Jua linawaka.", "hypothesis": "Ni usiku.", "label": 2}
    resps = [[[logprob, "False"]] for logprob in ("-3", "-inf", "-1")]
    file = harness_log(tmp_path / "logs", "xnli_sw", config, doc, "2", [("", text) for text in "xyz"], resps)
    assert records(imported(file, tmp_path), "model", "dataset", "id", "context", "answer", "score") == [
        ("org/m", "xnli_validation", "4", "Jua linawaka.", "C", 1.0)
    ]


def test_an_unknown_task_takes_its_question_from_the_row_and_a_listed_target_whole(tmp_path):
    config = {"dataset_path": "org/Capitals", "dataset_name": "deu_Latn", "doc_to_text": "F: {{frage}}"}
    doc, requests = (
        {"frage": "Hauptstadt von Italien?"},
        [("F: Solved example. F: Hauptstadt von Italien?", {})],
    )
    file = harness_log(
        tmp_path / "logs", "capitals", config, doc, "['Rom', 'Roma']", requests, [["Roma", ""]]
    )
    assert records(imported(file.parent, tmp_path), "dataset", "language", "question", "score", "error") == [
        ("capitals", "de", "Hauptstadt von Italien?", 1.0, None),
        ("capitals", "de", "Hauptstadt von Italien?", None, "imported as failed"),
    ]


def test_a_log_needs_a_strategy_and_without_its_results_a_model(tmp_path):
    [samples] = (LOGS / "lm_eval" / "tiny-chat").glob("samples_*")
    with pytest.raises(UserError, match=r"values\.strategy=native"):
        import_responses(samples, Store(tmp_path), Layout())
    alone = Path(shutil.copy(samples, tmp_path))
    with pytest.raises(UserError, match=r"values\.model=VALUE"):
        imported(alone, tmp_path)
    assert len(imported(alone, tmp_path, model="m")) == 4


def test_inspect_epochs_are_samples_with_reasoning_usage_and_failures(tmp_path):
    frame = imported(LOGS / "inspect" / "sums.eval", tmp_path)
    first = frame[frame["strategy"] == "native"]
    assert records(first, "id", "language", "reasoning", "finish_reason", "prompt_tokens", "score") == [
        ("hour", "de", None, "error", None, None),
        ("week", "de", "Let me think.", "stop", 30, 1.0),
        ("year", "de", "Let me think.", "length", 30, 0.0),
    ]
    assert frame["strategy"].value_counts().to_dict() == {"native": 3, "native@2": 3}


def test_inspect_choices_score_as_inspect_did_in_either_format_and_when_shuffled(tmp_path):
    imported(LOGS / "colours.json", tmp_path)
    frame = imported(LOGS / "inspect", tmp_path).query("task == 'choice'")
    assert records(frame, "dataset", "language", "answer", "answer_read", "score") == [
        ("colours", "de", "B", "B", 1.0),
        ("shuffled", "de", "B", "C", 0.0),
    ]


def test_a_real_inspect_log(shared, tmp_path):
    frame = imported(shared / "logs" / "inspect", tmp_path)
    assert records(frame, "model", "language", "subject", "answer", "answer_read", "prompt_tokens") == [
        ("openai/gpt-4o", "en", "college_physics", "A", "C", 153)
    ]


def test_a_killed_run_with_a_model_grader_keeps_its_samples_and_their_grades(tmp_path):
    def kill_and_grade(members):
        del members["header.json"]
        sample = members["samples/snow_epoch_1.json"]
        sample |= {"choices": None, "scores": {"model_graded_qa": {"value": "P"}}, "total_time": float("nan")}

    frame = imported(rewritten("colours.eval", tmp_path / "a.eval", kill_and_grade), tmp_path)
    assert records(frame, "task", "score", "scored_by") == [("open", 0.5, "recorded")]


def test_chunked_and_damaged_inspect_logs_are_refused_by_name(tmp_path):
    chunked = rewritten(
        "colours.eval", tmp_path / "a.eval", lambda m: m.update({"samples/1_epoch_1/sample.json": {}})
    )
    with pytest.raises(UserError, match="chunked layout"):
        imported(chunked, tmp_path)
    chunked.write_bytes(chunked.read_bytes()[:500])
    with pytest.raises(UserError, match=r"a\.eval cannot be read"):
        imported(chunked, tmp_path)


def test_promptfoo_prompts_repeats_failures_and_scores(tmp_path):
    def result(label, output, **more):
        prompt = {"label": label, "raw": f"{label}: Wie heißt die Hauptstadt?"}
        reply = {"output": output, "tokenUsage": {"prompt": 9, "completion": 2}}
        asked = {"provider": {"id": "openai:m", "label": ""}, "prompt": prompt, "vars": {"land": "Italien"}}
        return {**asked, "response": reply, "score": 1, **more}

    wrong = {
        "score": 0,
        "error": "Expected Rom",
        "failureReason": 1,
        "gradingResult": {"componentResults": [{}]},
    }
    results = [result("a", "Rom"), result("a", "Paris", **wrong), result("b", None, failureReason=2)]
    file = write_rows(tmp_path / "a.json", [{"evalId": None, "results": {"version": 3, "results": results}}])
    frame = imported(file, tmp_path, language="de")
    assert records(frame, "model", "strategy", "response", "score", "prompt_tokens") == [
        ("openai:m", "native", "Rom", None, 9),
        ("openai:m", "native@2", "Paris", 0.0, 9),
        ("openai:m", "native_2", None, None, None),
    ]


def test_likelihoods_without_their_inner_lists_and_a_sample_without_replies(tmp_path):
    doc, requests = {"question": "Farbe?"}, [("F", "rot"), ("F", "weiß")]
    file = harness_log(tmp_path / "a", "farben_de", {}, doc, "1", requests, [["-2", "False"], ["-1", "True"]])
    assert records(imported(file, tmp_path), "option_logprobs", "score") == [([-2, -1], 1.0)]
    file.write_text(file.read_text().replace("resps", "other"))
    with pytest.raises(UserError, match="it has no field 'resps'"):
        imported(file, tmp_path)
