"""The benchmarks' presets, and made-up rows in the columns of those that have no real rows to test on."""

from omegaconf import OmegaConf

from polyroute.project.config import build
from polyroute.project.invocation import Presets


def dataset(name, *overrides):
    """A preset with overrides, read without Hydra, which takes longer than most of these tests."""
    preset = {"dataset": Presets().read("dataset", name)}
    return build(OmegaConf.merge(preset, OmegaConf.from_dotlist(list(overrides))), "dataset")


def prox_row(number, text, options, answer):
    slots = {f"option_{slot}": options[slot] if slot < len(options) else None for slot in range(10)}
    source = {"question_id": number, "category": "computer science", "src": "ori", "question_id_src": number}
    return {**source, **slots, "question": text, "answer": answer, "answer_index": ord(answer) - 65}


def mcsqa_row(key, hard):
    choices = {"label": list("ABCDE"), "text": [f"Wort {n}" for n in range(5)]}
    return {
        "id": key,
        "question": f"Frage {key}?",
        "question_concept": "x",
        "choices": choices,
        "answerKey": "C",
        "hard": hard,
    }
