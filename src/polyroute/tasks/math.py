"""Problems with a symbolic answer, such as a fraction, a root, an interval or an expression. It is LaTeX."""

import math
import re

from polyroute.languages import get_language
from polyroute.reading.candidates import WINDOW, Reader, Reading
from polyroute.reading.equivalence import are_equivalent
from polyroute.reading.markup import Statement, boxes
from polyroute.reading.numerals import canonical, parse_digits
from polyroute.reading.text import first_sentence, plain, sentences, unwrap
from polyroute.reading.values import NUMBER, by_value
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, ParsedResponse, SpanMetric, Task

_INLINE = re.compile(
    r"\$\$([^$]{1,400})\$\$|(?<!\\)\$([^$]{1,400})\$|\\\((.{1,400}?)\\\)|\\\[(.{1,400}?)\\\]", re.DOTALL
)
_COMMAND = re.compile(r"\\text[a-z]{0,2}\{[^{}]*\}|\\[A-Za-z]+|\b(?:sqrt|pi|sin|cos|tan|log|ln|exp|inf)\b")
_PROSE = re.compile(r"[^\W\d_A-Za-z\u0370-\u03ff²³¼½¾⅐-⅞]|[^\W\d_]{4}|(?<![-+*/=,^]) [a-z]{2,3}(?: |$)")
_CONJUNCTION = re.compile(r"(?<=[\d$)}]) (?:or|and) (?=[-\d$\\])")
_SPACING = re.compile(r"\\(?:left|right|displaystyle)(?![a-z])|\\[,;!: ]|(?<!\d)\s|\s(?!\d)")
_PLAIN_FUNCTION = re.compile(r"(?<![\\a-z])(?=(?:pi|sin|cos|tan|log|ln|exp)\b)")
_PLAIN_ROOT = re.compile(r"(?:(?<!\\)sqrt|√) ?(?:\(([^()]*)\)|(\d+|[a-z]))")
_SYMBOLS = {"**": "^", "π": r"\pi ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "−": "-", "≤": r"\le ",
            "≥": r"\ge ", "±": r"\pm ", "∪": r"\cup ", "²": "^2", "³": "^3", "{,}": ","}  # fmt: skip
_HAS_WORDS = re.compile(
    r"(?<![\\a-z])[a-z]{3}|\d [a-z]{1,2} |[^\W\d\x00-\x7f\u0370-\u03ff²³¼½¾⅐-⅞]", re.IGNORECASE
)
_NUMBER_CHARS = 60
_JOINT_CHARS = 30
_INTEGER = re.compile(r"-?\d{1,100}")
_VULGAR = re.compile("[¼½¾⅐-⅞]")
_MIXED = re.compile(r"(?<![\w.^_/])(\d{1,20}) {1,2}(\d{1,20})/(\d{1,20})(?![\d.^/])")
# An interval as French and German write it, with its brackets turned outwards at an open end.
_INTERVAL = re.compile(
    r"(?:\\left)?(\[|(?<![\d}])\](?!\{))([^\[\](),]{1,80},[^\[\](),]{1,80}?)(?:\\right)?(\]|\[(?!\w))"
)
_SEMICOLON = re.compile(r"(?<!\\);")
_BETWEEN_BOXES = re.compile(
    r"[\s$*]*(?:\\[)\]])?\s?(,?)\s?([^\s$\\=]{0,8}?)\s?(?:\\[(\[])?[\s$*]*(?:[a-z](?:_\w)? ?= ?)?"
)
_DECIMAL_COMMA = re.compile(r"(-?)(\d{1,20},\d{1,20})")


def _unwrapped(text: str) -> str:
    """A formula without the box, dollar signs, stress or full stop around it."""
    text = next((box for _, box in reversed(boxes(text))), text).strip().removeprefix("**")
    text = re.sub(r"(?<!\\right)[.。।]$", "", text).removesuffix("**").strip()
    inline = _INLINE.fullmatch(text)
    return next(filter(None, inline.groups())).strip() if inline else text


def _formula_of(sentence: str) -> str | None:
    """The formula that a sentence is or opens with, or else the last that it sets as mathematics."""
    if boxes(sentence):
        return _unwrapped(sentence) or None
    sentence = (
        _CONJUNCTION.sub(", ", sentence).replace("$, $", ", ").replace("\\), \\(", ", ")
    )  # A list is one formula.
    inline = [next(filter(None, match.groups())).strip() for match in _INLINE.finditer(sentence)]
    if inline:
        opens_with_it = _INLINE.match(sentence.lstrip("* "))
        return (inline[0] if opens_with_it else inline[-1]).rstrip(".") or None
    masked = _COMMAND.sub(lambda command: "\\" * len(command[0]), sentence)
    prose = _PROSE.search(masked)
    formula = _unwrapped(sentence[: prose.start()].rstrip(" ,(") if prose else sentence)
    has_substance = re.search(r"[\d\\π∞¼½¾⅐-⅞]", formula) or (formula and not prose)
    return formula if has_substance else None


class MathReader(Reader):
    normalizes = False
    heeds_corrections = False

    def statements(self) -> list[Statement]:
        """The boxes; without any, the formulas straight after a cue."""
        found: list[Statement] = []
        end = 0
        for at, content in boxes(self.text):
            formula = _unwrapped(content)
            if found and self._continues_list(self.text[end:at], found[-1].answer, formula):
                formula = f"{found.pop().answer}, {formula}"
            found.append(Statement(at, formula))
            end = self.text.find(content, at + len("\\fbox")) + len(content) + 1
        if not found:
            found = [Statement(cue.position, self._after_cue(cue.rest)) for cue in self.cues if cue.announced]
        return [statement for statement in found if statement.answer]

    def _continues_list(self, between: str, last: str, formula: str) -> bool:
        """Whether a box adds a further value to the last, as in `\\boxed{2} and \\boxed{5}`."""
        joint = _BETWEEN_BOXES.fullmatch(between) if len(between) <= _JOINT_CHARS else None
        if (
            not joint
            or len(last) > WINDOW
            or _value(last, self.question.language) == _value(formula, self.question.language)
        ):
            return False
        return self.says("ands", joint[2]) or self.says("ors", joint[2]) or bool(joint[1] and not joint[2])

    def _after_cue(self, rest: str) -> str:
        """A formula, or a number that is partly in words, such as `3 and 1/2`."""
        statement = _statement(rest)
        written = statement.strip(" *.。।")
        if _HAS_WORDS.search(written) and NUMBER.fullmatch(_value(written, self.question.language)):
            return written
        return _formula_of(statement) or ""

    def conclusion(self, text: str) -> str | None:
        """What the last sentence's formula comes to, or else its one number."""
        display = _INLINE.fullmatch(text, max(0, text.rfind("\\["), text.rfind("$$", 0, -2)))
        last = display[0] if display else "".join(sentences(text)[-1:])
        if self.says("refusals", last):
            return None
        formula = _formula_of(last.rpartition("=")[2].strip() if not _INLINE.search(last) else last)
        if formula:
            return formula if re.search("[<>]", formula) else formula.rpartition("=")[2].strip() or None
        with_digits = [word for word in last.split() if re.search(r"\d", word)]
        return _formula_of(with_digits[0]) if len(with_digits) == 1 else None


def _statement(rest: str) -> str:
    """What follows a cue: a formula, which may span lines, or else a sentence."""
    formula = _INLINE.match(rest, 0, WINDOW)
    return formula[0] if formula else first_sentence(rest)


def _with_round_ends(interval: re.Match[str]) -> str:
    opening, ends, closing = interval.groups()
    return f"{opening.replace(']', '(')}{ends}{closing.replace('[', ')')}"


def _value(formula: str, language: str) -> str:
    """The number that a short text is, in plain digits, or else the text."""
    value = by_value(formula, language) if len(formula) <= _NUMBER_CHARS else ""
    return value if NUMBER.fullmatch(value) else formula


def _as_latex(formula: str) -> str:
    """A formula with LaTeX's commands for what was typed in plain text, such as `sqrt(2)` or `π`."""
    formula = re.sub(r"[^\D0-9]", lambda digit: plain(digit[0]), formula)
    formula = _VULGAR.sub(lambda part: r"\frac{" + plain(part[0]).strip().replace("/", "}{") + "}", formula)
    formula = _MIXED.sub(r"\1\\frac{\2}{\3}", formula)
    if _SEMICOLON.search(formula):
        formula = _SEMICOLON.sub(",", re.sub(r"(?<=\d)(?:,|\{,\})(?=\d)", ".", formula))
    formula = _INTERVAL.sub(_with_round_ends, formula)
    formula = _PLAIN_FUNCTION.sub(
        r"\\", _PLAIN_ROOT.sub(lambda root: f"\\sqrt{{{root[1] or root[2]}}}", formula)
    )
    for symbol, command in _SYMBOLS.items():
        formula = formula.replace(symbol, command)
    return formula.strip()


def _meanings(formula: str, language: str) -> list[str]:
    """The formula in LaTeX. `3 and 1/2`, and `0,5` with a decimal comma, may be a number or a pair."""
    if _HAS_WORDS.search(formula) and (value := _value(formula, language)) != formula:
        return [value, _as_latex(_CONJUNCTION.sub(", ", formula))]
    latex = _as_latex(formula)
    number = _DECIMAL_COMMA.fullmatch(latex)
    if number and get_language(language).decimal == ",":
        return [number[1] + canonical(parse_digits(number[2], ",")), latex]
    return [latex]


class Math(Task):
    name = "math"
    takes_passage = True
    shares_gold = True
    may_stall = True
    extra = "math"
    response_columns = (
        "math_length",
        "math_is_integer",
        "math_is_decimal",
        "math_in_question",
        "math_mentions",
    )

    def read(self, text: str, question: Question) -> Reading:
        return MathReader(text, question).read()

    def gold(self, cell: GoldCell, question: Question) -> str:
        """The formula itself, or the last box of a worked solution."""
        return _unwrapped(cell.text)

    def comparable(self, answer: str, question: Question) -> str:
        """The formula without its layout. Formulas that differ here may still `agree`."""
        return re.sub(r"\\[dt]frac", r"\\frac", _SPACING.sub("", unwrap(_as_latex(answer))))

    def agree(self, first: str, second: str, question: Question) -> bool:
        return self._answers(first, second, question) or self._answers(second, first, question)

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        return float(self._answers(answer, _unwrapped(gold), question))

    def is_plausible(self, answer: str, question: Question) -> bool:
        """Whether it is a formula with balanced braces, and not words."""
        is_prose = _PROSE.search(_COMMAND.sub("", answer)) and not re.search(r"\d", answer)
        return answer.count("{") == answer.count("}") and not is_prose

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        question = parsed.question
        answer = self.comparable(parsed.reading.answer or "", question)
        if not answer:
            return {}
        return {
            "math_length": math.log1p(len(answer)),
            "math_is_integer": bool(_INTEGER.fullmatch(answer)),
            "math_is_decimal": bool(re.search(r"\d\.\d", answer)),
            "math_in_question": answer in _SPACING.sub("", question.text),
            "math_mentions": math.log1p(_SPACING.sub("", parsed.text).count(answer)),
        }

    def _answers(self, answer: str, gold: str, question: Question) -> bool:
        """Whether the answer equals the gold. math-verify is asked only where their texts cannot tell."""
        first, second = self.comparable(answer, question), self.comparable(gold, question)
        if first == second:
            return True
        if _INTEGER.fullmatch(first) and _INTEGER.fullmatch(second):
            return int(first) == int(second)
        golds, answers = _meanings(gold, question.language), _meanings(answer, question.language)
        return any(are_equivalent(each, other) for each in golds for other in answers)
