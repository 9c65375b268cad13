"""Choices with several right options, as in "choose two". The answer is their letters, such as `A,C`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from polyroute.languages.phrases import Languages, entries, lower, phrases
from polyroute.reading.candidates import UNREADABLE, Reading
from polyroute.reading.choosing import ChoiceReader
from polyroute.reading.markup import Statement, boxes
from polyroute.reading.text import first_sentence, plain
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, ParsedResponse
from polyroute.tasks.choice import Choice, option_letter

_MARKUP = " *_`$\"'()[]{}「」【】.。:-"
_JSON_LIST = re.compile(r'("\w{1,30}"\s?:\s{0,5})\[([^\[\]{}]{1,200})\]')
_LIST_ENDS = re.compile(r"[.。;] | [-–—] |で[すあ]|입니다")
_GOLD_SEPARATOR = re.compile(r"[\s,;、､/&+|]+")


def _joined(letters: Iterable[str]) -> str:
    return ",".join(sorted(set(letters)))


@lru_cache(maxsize=1024)
def _separator(languages: Languages) -> re.Pattern[str]:
    """Punctuation, a space, or a word for "and" that is no letter itself."""
    return re.compile(rf"[\s,;、､،/&+・]+|(?![a-z]\b){phrases('ands', languages).pattern}")


def _lists_as_text(text: str) -> str:
    """JSON's `["A", "C"]` as `"A, C"`, which is read as any other field."""
    return _JSON_LIST.sub(
        lambda field: '{}"{}"'.format(field[1], " ".join(field[2].replace('"', "").split())), text
    )


class MultiReader(ChoiceReader):
    heeds_corrections = False

    def statements(self) -> list[Statement]:
        """The options that are listed in a box or after a cue."""
        openings = [*boxes(self.text), *((cue.position, cue.rest) for cue in self.cues if cue.announced)]
        return sorted(Statement(at, picked) for at, rest in openings if (picked := self._opening(rest)))

    def announced(self) -> str | None:
        return None

    def conclusion(self, text: str) -> str | None:
        """A list on the last or first line; else the options that have a line, a verdict or a mention."""
        lines = text.strip().splitlines() or [""]
        if listed := self._listed(lines[-1]) or self._listed(lines[0]):
            return listed
        if self.says("refusals", text):
            return None
        labelled = [line for line in lines if self.options.label_of_line(line)]
        clauses = self._all_clauses(text)
        verdicts = [clause for clause in clauses if self.says("verdicts", self.options.removed_from(clause))]
        for parts in (labelled, verdicts, clauses):
            named = set().union(*map(self._named, parts))
            if named and named != self.options.letters:
                return _joined(named)
        return None

    def _opening(self, text: str) -> str | None:
        """The options that a text opens with: as a list, in a clause, or one on each line."""
        first, *others = text.partition("\n\n")[0].split("\n")
        lead = _LIST_ENDS.split(first)[0]
        if (listed := self._listed(lead)) and "," in listed:
            return listed
        clause = next(filter(self._named, self._clauses(first_sentence(first))), "")
        listed = self._listed(first)
        named = set(listed.split(",")) if listed else self._named(clause)
        if len(named) > 1 and self.says("ors", self.options.removed_from(clause)):
            return UNREADABLE
        for line in others if len(named) == 1 else ():
            if (self.options.label_of_line(line) or line.strip(_MARKUP)) not in self.options.letters:
                break
            named |= self._named(line)
        return _joined(named) or None

    def _listed(self, line: str) -> str | None:
        """The options of a line that holds nothing but their labels: `a, c`, `AC`, `(1) and (3)`."""
        items = [
            item for part in _separator(self.languages).split(lower(line)) if (item := part.strip(_MARKUP))
        ]
        if len(items) == 1 and items[0].isascii() and items[0].isalpha() and _is_run(items[0], line):
            items = list(items[0])
        has_joint = len(items) > 2 and line.count(",") < len(items) - 1
        if has_joint and items[-2] in entries("ands", self.languages):
            del items[-2]  # Portuguese `A e C`.
        letters = [self.options.opening(item) if len(item) < 4 else None for item in items]
        return _joined(filter(None, letters)) if letters and all(letters) else None


def _is_run(letters: str, line: str) -> bool:
    """Whether letters without a separator are labels, as in `AC` or `bd`, and not a word such as `bad`."""
    return len(set(letters)) == len(letters) and (letters.upper() in line or list(letters) == sorted(letters))


class Multi(Choice):
    name = "multi"
    line = (
        "More than one option may be correct. "
        'End with a line of the form "Answer: X, Y", with the letters of all the correct options.'
    )
    picks_one_letter = False
    question_columns = ()
    response_columns = ()

    def read(self, text: str, question: Question) -> Reading:
        return MultiReader(_lists_as_text(text), question).read()

    def gold(self, cell: GoldCell, question: Question) -> str:
        """One option as for a choice, or several: `A,C`, `a c` or `AC`."""
        parts = [cell.text]
        if cell.text.casefold() not in map(str.casefold, question.options):
            parts = [part for part in _GOLD_SEPARATOR.split(plain(cell.text)) if part not in ("", "and")]
            if len(parts) == 1 and set(parts[0].upper()) <= question.lettered.keys():
                parts = list(parts[0])
        return _joined(option_letter(part, cell, question) for part in parts or [cell.text])

    def right_answers(self, golds: Sequence[str]) -> tuple[str, ...]:
        """The one right answer, which is all the golds together."""
        return (_joined(",".join(golds).split(",")),) if golds else ()

    def chance(self, question: Question) -> float | None:
        """The accuracy of picking a random set of options."""
        return 1 / (2 ** len(question.lettered) - 1) if question.lettered else None

    def answer_text(self, answer: str, question: Question) -> str:
        return "; ".join(filter(None, map(question.lettered.get, answer.split(","))))

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        return {}
