"""Solved examples, shown before the question in its own language."""

import re
from collections.abc import Mapping, Sequence

from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset
from polyroute.datasets.local import FileDataset
from polyroute.generation.direct import Direct
from polyroute.generation.strategies import Strategy, Wording, labels, layout, prompt, shot_pieces
from polyroute.records import Example

Examples = Mapping[str, Sequence[Example]]
# The form of the last line, as a task's line quotes it: "Answer: X".
_FORM = re.compile(r"""["“„«「]\s*([^"“”„«»「」]+[:：]\s*)X\s*["”“»」]""")


class _ShotsFile(FileDataset):
    def how_to_supply(self, field: str) -> str:
        return f"The file in strategy.shots_path needs a column named {field}."


def _shot(strategy: Strategy, example: Example, wording: Wording, worked: str | None) -> tuple[str, str]:
    """An example's prompt, and its worked reply or else its answer in the form that the prompt asks for."""
    question, answer = example.question, example.reference.answer
    if isinstance(strategy, Direct):
        question, answer = strategy.shown(question), strategy.mirrored(answer, question)
    texts = {**labels("en"), **wording}
    form = _FORM.search(texts.get(question.task, ""))
    asked = prompt(question, texts) if "instruction" in texts else layout(question, texts)
    return asked, worked or f"{form[1] if form else ''}{answer}"


def _first_solved(pool: Examples, language: str, count: int) -> list[Example]:
    solved = [example for example in pool.get(language, ()) if example.reference.answer]
    if len(solved) < count:
        raise UserError(
            f"strategy.shots={count} needs that many examples with an answer in '{language}', and there are "
            f"{len(solved)}. Lower it, or give a file of them with strategy.shots_path=FILE."
        )
    return solved[:count]


def with_shots(strategy: Strategy, dataset: Dataset, examples: Examples) -> tuple[Strategy, Examples]:
    """The strategy with its shots pinned, and the examples that are left to ask.

    Shots are the first rows of `shots_path`, or else of the dataset. A question that serves as a shot in any
    language is asked in none.
    """
    if not strategy.shots:
        if strategy.shots_path:
            raise UserError("Say how many examples of strategy.shots_path to show, as in strategy.shots=3.")
        return strategy, examples
    whole = dataset.replace(limit=None, languages=tuple(examples)).load()
    pool, worked = whole, {}
    if strategy.shots_path:
        file = _ShotsFile(name=dataset.name, path=strategy.shots_path)
        pool, worked = file.load(), file.column("response")
    shots = {language: _first_solved(pool, language, strategy.shots) for language in examples}
    shown = {shot.question.asked for rows in shots.values() for shot in rows}
    taken = {example.id for rows in whole.values() for example in rows if example.question.asked in shown}
    pinned = {}
    for language, rows in shots.items():
        pinned[language] = wording = dict(strategy.wording(language))
        for number, shot in enumerate(rows, start=1):
            texts = _shot(strategy, shot, wording, worked.get((language, shot.id)))
            wording.update(zip(shot_pieces(number), texts, strict=True))
    left = {
        language: [example for example in rows if example.id not in taken]
        for language, rows in examples.items()
    }
    return strategy.replace(pinned=pinned, shot_ids=sorted(taken), shots_path=None), left
