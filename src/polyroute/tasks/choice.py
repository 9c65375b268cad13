"""Multiple-choice questions. The answer is an option's letter."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import ClassVar

from polyroute.languages.words import words
from polyroute.reading.candidates import Reading
from polyroute.reading.choosing import ChoiceReader
from polyroute.reading.measures import clip, share
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, ParsedResponse, Task

_LONE_LETTER = re.compile(r"(?<![A-Za-z])[A-Z](?![A-Za-z']| [a-z]{3})")


def option_letter(gold: str, cell: GoldCell, question: Question) -> str:
    """A gold's letter. It may be an option's text, or a position if the file says where those start."""
    count = len(question.options)
    if not 2 <= count <= len(ascii_uppercase):
        raise cell.error(
            f"a choice needs 2 to {len(ascii_uppercase)} options, and this has {count}. "
            f"If they are in other columns, set {cell.override('columns.options')}=[a,b,c,d]"
        )
    first = cell.first_option
    by_position = {} if first is None else {str(n): letter for n, letter in enumerate(ascii_uppercase, first)}
    letter = by_position.get(gold) or gold.strip("(). ").upper()
    if letter in ascii_uppercase[:count] and len(letter) == 1:
        return letter
    by_text = [letter for letter, text in question.lettered.items() if text.casefold() == gold.casefold()]
    could_be_position = gold.isdecimal() and int(gold) <= count
    if len(by_text) == 1 and not could_be_position:
        return by_text[0]
    raise cell.error(
        f"the answer '{gold[:40]}' is not a letter from A to {ascii_uppercase[count - 1]}. "
        f"If answers are positions, set {cell.override('first_option')} to 0 or 1. "
        f"If several options must be picked, set {cell.override('values.task')}=multi"
    )


class Choice(Task):
    name = "choice"
    shares_gold = True
    question_columns: ClassVar[tuple[str, ...]] = ("question_options",)
    response_columns: ClassVar[tuple[str, ...]] = (
        *("letter_share", "letters_named", "last_letter_is_answer", "option_quoted"),
        *("option_support", "option_support_margin", "option_length_rank", "option_position"),
    )

    def read(self, text: str, question: Question) -> Reading:
        return ChoiceReader(text, question).read()

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        return bool(options)

    def gold(self, cell: GoldCell, question: Question) -> str:
        return option_letter(cell.text, cell, question)

    def chance(self, question: Question) -> float | None:
        return 1 / len(question.lettered) if question.lettered else None

    def answer_text(self, answer: str, question: Question) -> str:
        return question.lettered.get(answer, "")

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        options, answer = parsed.question.lettered, parsed.reading.answer
        values: dict[str, float] = {"question_options": len(options)}
        if answer is None or answer not in options:
            return values
        named = [
            letter
            for letter in _LONE_LETTER.findall(f"{clip(parsed.reasoning)}\n{parsed.text}")
            if letter in options
        ]
        said = set(words(parsed.text))
        support = {
            letter: sum(word in said for word in words(text)) / max(1, len(words(text)))
            for letter, text in options.items()
        }
        best_rival_support = max((value for letter, value in support.items() if letter != answer), default=0)
        shorter_options = sum(len(text) < len(options[answer]) for text in options.values())
        return values | {
            "letter_share": share(named.count(answer), len(named)),
            "letters_named": len(set(named)) / len(options),
            "last_letter_is_answer": named[-1:] == [answer],
            "option_quoted": options[answer].strip(" .。") in parsed.text,
            "option_support": support[answer],
            "option_support_margin": support[answer] - best_rival_support,
            "option_length_rank": shorter_options / len(options),
            "option_position": list(options).index(answer) / len(options),
        }
