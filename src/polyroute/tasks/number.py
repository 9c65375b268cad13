"""Word problems. The answer is a plain decimal number."""

import re
from decimal import Decimal
from functools import cached_property

from polyroute.languages.phrases import ends_with, lower, phrases
from polyroute.reading import arithmetic
from polyroute.reading.amounts import Amount, find_amounts
from polyroute.reading.candidates import UNREADABLE, Cue, Reader, Reading
from polyroute.reading.guessing import labelled_lines
from polyroute.reading.markup import Statement, boxes, first_and_last
from polyroute.reading.numerals import canonical, decimal_mark, find_numbers
from polyroute.reading.spelled import find_spelled_amounts
from polyroute.reading.text import first_sentence, plain, sentences_backwards
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, ParsedResponse, SpanMetric, Task

_DECORATION = re.compile(r"(?:[\s*$€£¥₹~≈(\[{<\\–-]|rs\.?|rp|r\$|usd|us)*", re.IGNORECASE)
_CALCULATES = re.compile(r"[^\d\n=]{0,15}?(?:[+×÷*/x]|\s-)\s*[$(\d]|\s*=")
# A sum that is not worked out, a range, a ratio or a time: neither number is the answer.
_JOINS_TWO = re.compile(
    r"[a-z]?(?: ?[+×÷*x±–-] ?| ?\\pm ?|:|\*\*| (?:or|to|oder|ou|o) )[$(]{0,3}"
    r"| *(?:hours?|minutes?|feet|foot|時間|小时|시간) *(?:and )?"
)
# In a box: a symbol, a fraction of more than numbers, a factorial, or a list such as `(3, 4)`.
_NO_PLAIN_NUMBER = re.compile(
    r"\\(?:pi|sqrt|[cdt]?frac|log|ln|infty|overline|bar|dot|binom|sum|int)(?![a-z])|\d!|^\W*\d+[,;] -?\d+\W*$"
)
_VARIABLE = re.compile(r"[xyn]\W*$")
# Many languages put no word between cue and number: `Cevap 28'dir.`, `उत्तर 28 है।`
_NUMBER_ALONE = re.compile(r"-?\d[\d.,]{0,20}(?<![.,])[^\d:.,]{0,10}[.।።](?:\s|$)")
_GSM8K_LINE = re.compile(r"^#### ?(\W{0,3}\d[\d.,/ ]{0,40}%?)$", re.MULTILINE)
_LIST_MARK = re.compile(
    r"^\W{0,4}(?:(?:step|schritt|paso|étape) \d{1,2}\b|\d{1,2}[.)](?=\s+\S))", re.IGNORECASE
)
_OPENS_LIST = re.compile(r"\W{0,4}1[.)] +\S.*\s\W{0,2}2[.)]", re.DOTALL)
_ASIDE = re.compile(r"(?<!\^)\([^()]{0,120}\)")
_CLAUSE_ENDS = re.compile(r"[,;:] |[(=]| [-–—] ")
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|after|for|over|per|on|at|from|nach|für|en|après|pour)(?: the| all)? \$?$"
)
_CIRCUMSTANCE_AFTER = re.compile(r"[^\d\W]{1,3}(?:で(?![すしあ、])|あたり|後)|[^\d､、。]{1,12}(?:には|ため)")
# A text that ends within a clause of purpose, after an earlier number: `18 books to earn another`.
_PURPOSE = re.compile(
    r"\d\D*\b(?:to (?!an? |the |about |be )[a-z]+|pour|para|um|чтобы)\b[^,;.]*$|\d[^\d､]*来[^､]*$"
)
_INEQUALITY = re.compile(r"(?<!\w)\w ?(?:[<>≤≥]|\\[lg]t)$")
_RESULT = re.compile(r"[=≈]([^=≈\n]{1,60})")
_DIGIT = re.compile(r"\d")
# The room for currency signs, markup and words such as `minus` before a number that opens a line.
_LEAD_CHARS = 24
_SHORT_REPLY_CHARS = 30
_WORKING_CHARS = 200


def _answer(amount: Amount) -> str:
    return UNREADABLE if amount.value is None else canonical(amount.value)


class NumberReader(Reader):
    @cached_property
    def mark(self) -> str:
        return decimal_mark(self.text, self.question.language)

    @cached_property
    def asked(self) -> str:
        return plain(self.question.text)

    @cached_property
    def given(self) -> set[Decimal]:
        """The numbers of the question."""
        mark = decimal_mark(self.asked, self.question.language)
        return {number.value for number in find_numbers(self.asked, mark, self.languages)}

    @cached_property
    def last_result(self) -> Decimal | None:
        """What the reply's last calculation comes to."""
        result = _RESULT.match(self.text, max(0, self.text.rfind("="), self.text.rfind("≈")))
        amounts = find_amounts(result[1], self.mark, self.languages) if result else []
        return amounts[0].value if amounts else None

    def statements(self) -> list[Statement]:
        """Numbers that stand in a box, after GSM8K's `####` or straight after a cue."""
        marked = boxes(self.text)
        if "####" in self.text:
            marked += [
                Statement(line.start(), line[1]) for line in first_and_last(_GSM8K_LINE.finditer(self.text))
            ]
        found = [(position, self._in_box(content)) for position, content in marked]
        found += [(cue.position, self._after_cue(cue)) for cue in self.cues]
        if not any(answer for _, answer in found) and self.lacks_cues:
            found += [
                (position, self._guessed(position, line)) for position, line in labelled_lines(self.text)
            ]
        return sorted(Statement(position, answer) for position, answer in found if answer)

    def announced(self) -> str | None:
        """A cue followed by a sentence or a number in words, unless a calculation comes after it."""
        for cue in self.last_announcements():
            sentence = first_sentence(cue.rest)
            if self.text.count("=", cue.position) > sentence.count("=") or self.says("refusals", sentence):
                return None
            if self.says("unknowns", sentence):
                return UNREADABLE
            if not _OPENS_LIST.match(cue.rest) and (
                answer := self._in_sentence(sentence) or self._spelled(sentence)
            ):
                return answer
        return None

    def conclusion(self, text: str) -> str | None:
        """The number of the last sentence that has one, unless the reply gives up from there on."""
        for distance, sentence in enumerate(sentences_backwards(text)):
            if self.says("refusals", sentence) and "=" not in sentence:
                return None
            if sentence.rstrip().endswith(("?", "؟")):
                continue
            concludes = distance == 0 and (
                len(text) < _SHORT_REPLY_CHARS or self.says("verdicts", sentence[:15])
            )
            if answer := self._in_sentence(sentence) or (self._spelled(sentence) if concludes else None):
                return answer
        return None

    def _in_box(self, content: str) -> str | None:
        content = re.sub("^- ", "-", content.replace("\n", " ").replace("~", " "))
        if _NO_PLAIN_NUMBER.search(content.rpartition("=")[2]):
            return UNREADABLE
        opening = None if "=" in content else self._opening(content)
        return opening or self._in_sentence(content) or self._spelled(content)

    def _after_cue(self, cue: Cue) -> str | None:
        line = cue.rest.partition("\n")[0]
        if not cue.announced and not _NUMBER_ALONE.match(line):
            return None
        is_list_item = _OPENS_LIST.match(cue.rest) if cue.labelled else _LIST_MARK.match(line)
        answer = None if is_list_item else self._opening(line)
        goes_on_calculating = answer == UNREADABLE and self.text.find("=", cue.position) >= 0
        return None if goes_on_calculating else answer

    def _guessed(self, position: int, line: str) -> str | None:
        """A new number after an unknown label, on the reply's first line or past its last calculation."""
        amounts = find_amounts(line, self.mark, self.languages)
        is_heading = position == 0 and self.text.find("\n\n") == self.text.find("\n")
        is_placed = is_heading or "=" not in self.text[position:]
        is_new = len(amounts) == 1 and amounts[0].value not in self.given
        return self._opening(line) if is_placed and is_new else None

    def _opening(self, line: str) -> str | None:
        """The answer of a line that opens with a number: that number, unless the line goes on to another."""
        amounts = find_amounts(line, self.mark, self.languages) if _DIGIT.search(line, 0, _LEAD_CHARS) else []
        if not amounts or not _DECORATION.fullmatch(line, 0, amounts[0].start):
            return None
        first = amounts[0]
        if "=" in line and _CALCULATES.match(line, first.end):
            return self._in_sentence(first_sentence(line))
        if self._is_bound(line, first) and len(amounts) == 1:
            return UNREADABLE
        if len(amounts) > 1 and _JOINS_TWO.fullmatch(line, first.end, amounts[1].start):
            return UNREADABLE
        if len(amounts) > 1 and "=" not in first_sentence(line) and self._sets_the_scene(line, first):
            clause = _CLAUSE_ENDS.split(first_sentence(line))[0]
            new = [each for each in amounts[1:] if each.end <= len(clause) and each.value not in self.given]
            return _answer(new[-1] if new else first)
        return UNREADABLE if _VARIABLE.match(line, first.end) else _answer(first)

    def _sets_the_scene(self, line: str, amount: Amount) -> bool:
        """Whether a number only leads up to the result, as the question's own or as `4週間で` does."""
        is_the_questions = amount.value in self.given and line[amount.start : amount.end + 3] in self.asked
        return is_the_questions or bool(_CIRCUMSTANCE_AFTER.match(line, amount.end))

    def _is_bound(self, sentence: str, amount: Amount) -> bool:
        """Whether a number only bounds the value, as in `more than 12` or `N > 12`."""
        before = lower(sentence[max(0, amount.start - _LEAD_CHARS) : amount.start]).rstrip(" $*")
        if _INEQUALITY.search(before) or ends_with(before, self.languages, "bounds"):
            return True
        after = lower(sentence[amount.end : amount.end + _LEAD_CHARS])
        following = phrases("bounds_after", self.languages).search(after)
        return following is not None and following.start() <= 2  # A short unit may stand between.

    def _without_bounds(self, sentence: str, amounts: list[Amount]) -> list[Amount]:
        """The amounts that are values. In `between 10 and 12`, the second is a bound as the first is."""
        values, bound_end = [], None
        for amount in amounts:
            joint = "" if bound_end is None else sentence[bound_end : amount.start].strip(" $")
            is_bound = phrases("ands", self.languages).fullmatch(joint) or self._is_bound(sentence, amount)
            bound_end = amount.end if is_bound else None
            if not is_bound:
                values.append(amount)
        return values

    def _spelled(self, sentence: str) -> str | None:
        """The one number that a sentence writes in words."""
        answers = {_answer(amount) for amount in find_spelled_amounts(sentence, self.languages)}
        return answers.pop() if len(answers) == 1 else None

    def _in_sentence(self, sentence: str) -> str | None:
        """A sentence's result, or else its likeliest number: bold, not in the question, not an aside."""
        sentence = _LIST_MARK.sub("", sentence)
        outside = _ASIDE.sub(" ", sentence)
        sentence = outside if _DIGIT.search(outside) else sentence
        amounts = find_amounts(sentence, self.mark, self.languages)
        equals = max(sentence.rfind("="), sentence.rfind("≈"))
        results = [amount for amount in amounts if amount.start > equals]
        if equals >= 0 and results:
            amounts = [results[0], *(amount for amount in results[1:] if amount.value not in self.given)]
        values = self._without_bounds(sentence, amounts)
        if not values:
            return UNREADABLE if amounts else None
        if len(values) == 1:
            return _answer(values[0])

        def rank(amount: Amount) -> tuple[bool, bool, bool, bool, int]:
            before = sentence[max(0, amount.start - 14) : amount.start]
            is_stressed = before.rstrip("$").endswith("**")
            is_result = equals < 0 and amount.value is not None and amount.value == self.last_result
            is_new = amount.value not in self.given
            is_aside = _CIRCUMSTANCE.search(before) or _PURPOSE.search(sentence[: amount.start])
            return is_stressed, is_new, is_result, not is_aside, amount.start

        return _answer(max(values, key=rank))


def number_signals(parsed: ParsedResponse) -> dict[str, float]:
    """Features of the reply's working. If it is too short to show any, the end of its thinking counts too."""
    is_short = len(parsed.text) <= _WORKING_CHARS
    working = f"{parsed.reasoning[-2000:]}\n{parsed.text}" if is_short else parsed.text
    return arithmetic.signals(parsed.question, working, parsed.reading.answer)


class NumberTask(Task):
    name = "number"
    shares_gold = True
    question_columns = arithmetic.QUESTION_COLUMNS
    response_columns = arithmetic.RESPONSE_COLUMNS

    def read(self, text: str, question: Question) -> Reading:
        return NumberReader(text, question).read()

    def gold(self, cell: GoldCell, question: Question) -> str:
        return canonical(cell.number())

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        """1 within a millionth of the gold, or within a thousandth of a gold that is itself that small."""
        tolerance = min(1e-6, abs(float(gold)) / 1000)
        return float(abs(float(answer) - float(gold)) <= tolerance)

    def is_plausible(self, answer: str, question: Question) -> bool:
        """Whether it is a positive whole number, as the answers to word problems nearly always are."""
        return float(answer) > 0 and float(answer).is_integer()

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        return number_signals(parsed)
