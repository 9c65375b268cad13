"""The calculations that a reply writes out, and whether they hold."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

from polyroute.reading.numerals import Number

_OPERATORS = {"+": "+", "-": "-", "–": "-", "*": "*", "×": "*", "x": "*", "·": "*", "/": "/", "÷": "/",
              "=": "=", "≈": "="}  # fmt: skip
# Between two numbers of a calculation stand a short unit, brackets and one operator.
_JOINT = re.compile(
    r"(?P<percent> ?%)?(?P<unit>[^\d\n=+*×÷()\-:,]{0,32}?)(?P<close>[) ]*)"
    r"(?P<operator>[-+–*×·/÷=≈]|(?<![a-zA-Z])x(?![a-zA-Z]))(?P<open>[\s($€£¥\\]*)"
)
_SENTENCE_ENDS = re.compile(r"[.。] ")
_MAX_TOKENS = 48

# One side of an equals sign: numbers, operators and brackets.
Side = list[float | str]


class Equation(NamedTuple):
    operands: tuple[float, ...]
    operators: str
    result: float
    holds: bool


def _evaluate(side: Side) -> float:
    """The value of a sum of products. Unbalanced brackets are tolerated."""
    outer: list[tuple[list[float], str]] = []
    terms: list[float] = []
    operator = "+"
    for token in [*side, *")" * side.count("(")]:
        if token == "(":
            outer.append((terms, operator))
            terms, operator = [], "+"
            continue
        if token == ")":
            token = sum(terms)
            terms, operator = outer.pop() if outer else ([], "+")
        if isinstance(token, str):
            operator = token
        elif operator in "+-":
            terms.append(token if operator == "+" else -token)
        elif terms and operator == "*":
            terms[-1] *= token
        elif terms:
            terms[-1] *= 1 / token if token else math.inf
    return sum(terms)


def _matches(computed: float, result: float) -> bool:
    """Whether a written result is the computed one. One with decimals may be rounded."""
    return math.isclose(computed, result, rel_tol=1e-6 if float(result).is_integer() else 0.02)


def _extend(sides: list[Side], joint: re.Match[str], value: float) -> None:
    """Add the next number to a calculation, with the operators that stand before it."""
    operator = _OPERATORS[joint["operator"]]
    if joint["percent"]:
        sides[-1] += ["/", 100.0]
    sides[-1] += [")"] * joint["close"].count(")")
    if operator == "=":
        sides.append([])
    else:
        sides[-1].append(operator)
    sides[-1] += ["("] * joint["open"].count("(")
    sides[-1].append(abs(value) if operator == "-" else value)


def _calculations(text: str, numbers: list[Number]) -> list[list[Side]]:
    """Each run of numbers that operators join, split at its equals signs."""
    calculations: list[list[Side]] = []
    for previous, number in zip([None, *numbers], numbers, strict=False):
        joint = _JOINT.fullmatch(text, previous.end, number.start) if previous else None
        if joint and not _SENTENCE_ENDS.search(joint["unit"]) and len(calculations[-1][-1]) < _MAX_TOKENS:
            _extend(calculations[-1], joint, float(number.value))
        else:
            calculations.append([[float(number.value)]])
    return calculations


def _equation(left: Side, right: Side) -> Equation | None:
    """The equation between two sides, or None if neither side calculates anything."""
    worked, stated = (right, left) if len(left) == 1 else (left, right)
    operators = "".join(token for token in worked if isinstance(token, str) and token not in "()")
    if not operators:
        return None
    computed, result = _evaluate(worked), _evaluate(stated)
    holds_in_percent = 100.0 in worked and _matches(computed * 100, result)
    operands = tuple(token for token in worked if not isinstance(token, str))
    return Equation(operands, operators, result, _matches(computed, result) or holds_in_percent)


def find_equations(text: str, numbers: list[Number]) -> list[Equation]:
    """A text's equations: `12 apples × $2 = $24` is one, and `(3 + 4) × 2 = 7 × 2 = 14` two."""
    if "=" not in text and "≈" not in text:
        return []
    pairs = (pair for sides in _calculations(text, numbers) for pair in pairwise(sides))
    return [equation for left, right in pairs if (equation := _equation(left, right))]
