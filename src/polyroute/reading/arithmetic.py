"""Features for number questions: is the answer plausible, and does it follow from the question's numbers?"""

import math
from functools import lru_cache
from itertools import combinations

from polyroute.reading.equations import Equation, find_equations
from polyroute.reading.measures import MISSING, clip, share
from polyroute.reading.numerals import Number, decimal_mark, find_numbers, find_spelled
from polyroute.reading.text import plain
from polyroute.records import Question

QUESTION_COLUMNS = ("question_numbers", "question_has_fractions")
_ANSWER_COLUMNS = (
    "answer_whole", "answer_positive", "answer_size", "answer_round", "answer_over_largest_given",
    "answer_above_sum", "answer_is_given", "answer_mentions", "answer_is_last_number", "answer_is_result",
    "answer_in_one_step", "answer_by_sums", "answer_by_all_given",
)  # fmt: skip
_WORKING_COLUMNS = (
    "distinct_numbers", "given_mentioned", "given_unmentioned", "given_computed", "fractional_numbers",
    "negative_numbers", "equations", "equations_over_given", "equations_wrong", "equations_wrong_share",
    "operands_unfounded", "results_unused",
)  # fmt: skip
_CHAIN_COLUMNS = (
    "chain_length", "chain_holds", "chain_given", "chain_unfounded", "chain_reuse", "chain_over_given",
    "last_adds", "last_subtracts", "last_multiplies", "last_divides",
)  # fmt: skip
RESPONSE_COLUMNS = (*_ANSWER_COLUMNS, *_WORKING_COLUMNS, *_CHAIN_COLUMNS)
# Numbers that a solver may bring along: halves, weeks, dozens, minutes, percent.
_COMMONPLACE = {0, 1, 2, 0.5, 7, 12, 24, 60, 100}
_MAX_GIVEN = 8
_TEXT_CHARS = 4000


def _numbers(text: str, language: str) -> list[Number]:
    return find_numbers(text, decimal_mark(text, language), frozenset(["en", language]))


def _one_operation(a: float, b: float) -> set[float]:
    """The values that adding, subtracting, multiplying or dividing two numbers gives."""
    return {a + b, abs(a - b), a * b, *(x / y for x, y in ((a, b), (b, a)) if y)}


def _using_all(values: tuple[float, ...]) -> set[float]:
    """The values that can be calculated by using each number exactly once."""
    if len(values) == 2:
        return _one_operation(*values)
    results: set[float] = set()
    for index, value in enumerate(values):
        for of_the_rest in _using_all(values[:index] + values[index + 1 :]):
            results |= _one_operation(value, of_the_rest)
    return results


class GivenNumbers:
    """A question's numbers, and the values that simple arithmetic on them reaches."""

    def __init__(self, question: str, language: str) -> None:
        text = plain(clip(question, _TEXT_CHARS))
        self.in_digits = [abs(float(number.value)) for number in _numbers(text, language)]
        in_words = [float(value) for value in find_spelled(text, language) if value > 1]
        as_shares = [value / 100 for value in self.in_digits if "%" in text]
        self.numbers = (self.in_digits + in_words)[:_MAX_GIVEN]
        # Every value that a solver can take from the question as it stands.
        self.known = {*self.in_digits, *in_words, *as_shares}
        self.one_step = {value for a, b in combinations(self.numbers, 2) for value in _one_operation(a, b)}
        self.sums = {0.0}
        for value in self.numbers[:5]:
            self.sums = {total + sign * value for total in self.sums for sign in (-1, 0, 1)}
        self.by_all = _using_all(tuple(self.numbers)) if len(self.numbers) in (2, 3) else None

    def relative(self, count: int) -> float:
        """The log ratio of a count to the number of numbers in the question."""
        return math.log1p(count) - math.log(max(1, len(self.numbers)))


_given_numbers = lru_cache(maxsize=64)(GivenNumbers)


def _chain_signals(answer: float, equations: list[Equation], given: GivenNumbers) -> dict[str, float]:
    """Features of the equations that led to the answer, which are traced back from it."""
    steps, inputs = [], [answer]
    for equation in reversed(equations):
        if equation.result in inputs:
            inputs = [value for value in inputs if value != equation.result] + list(equation.operands)
            steps.append(equation)
    if not steps:
        return {"chain_length": 0}
    used = [value for value in inputs if value in given.known]
    reuses = sum(max(0, used.count(value) - max(1, given.numbers.count(value))) for value in set(used))
    operations = sum(len(step.operators) for step in steps)
    last_operators = steps[0].operators
    return {
        "chain_length": math.log1p(operations),
        "chain_holds": all(step.holds for step in steps),
        "chain_given": share(len(set(given.numbers).intersection(used)), len(set(given.numbers))),
        "chain_unfounded": math.log1p(len(set(inputs) - given.known - _COMMONPLACE)),
        "chain_reuse": math.log1p(reuses),
        "chain_over_given": given.relative(operations),
        "last_adds": "+" in last_operators,
        "last_subtracts": "-" in last_operators,
        "last_multiplies": "*" in last_operators,
        "last_divides": "/" in last_operators,
    }


def _working_signals(values: list[float], equations: list[Equation], given: GivenNumbers) -> dict[str, float]:
    """Features of all the numbers and equations of a reply, whatever its answer."""
    seen, asked = set(values), set(given.in_digits)
    distinct = set(equations)
    operands = {value for equation in distinct for value in equation.operands}
    results = {equation.result for equation in distinct}
    wrong = sum(not equation.holds for equation in distinct)
    return {
        "distinct_numbers": math.log1p(len(seen - given.known)),
        "given_mentioned": share(len(asked & seen), len(asked)),
        "given_unmentioned": len(asked - seen),
        "given_computed": share(len(asked & operands), len(asked)),
        "fractional_numbers": math.log1p(sum(not value.is_integer() for value in seen - given.known)),
        "negative_numbers": any(value < 0 for value in results),
        "equations": math.log1p(len(distinct)),
        "equations_over_given": given.relative(len(distinct)),
        "equations_wrong": math.log1p(wrong),
        "equations_wrong_share": share(wrong, len(distinct)),
        "operands_unfounded": math.log1p(len(operands - results - given.known - _COMMONPLACE)),
        "results_unused": math.log1p(len(results - operands)),
    }


def _answer_signals(
    answer: float, values: list[float], equations: list[Equation], given: GivenNumbers
) -> dict[str, float]:
    """Features of the answer's value, compared with the numbers in the question and in the reply."""
    size = math.log1p(abs(answer))
    return {
        "answer_whole": answer.is_integer(),
        "answer_positive": answer > 0,
        "answer_size": size,
        "answer_round": answer % 5 == 0,
        "answer_over_largest_given": size - math.log1p(max(given.numbers, default=0)),
        "answer_above_sum": answer > sum(given.numbers),
        "answer_is_given": answer in given.known,
        "answer_mentions": math.log1p(values.count(answer)),
        "answer_is_last_number": values[-1:] == [answer],
        "answer_is_result": bool(equations) and equations[-1].result == answer,
        "answer_in_one_step": answer in given.one_step,
        "answer_by_sums": answer in given.sums,
        "answer_by_all_given": MISSING if given.by_all is None else answer in given.by_all,
    }


def signals(question: Question, working: str, answer: str | None) -> dict[str, float]:
    given, text = _given_numbers(question.text, question.language), plain(clip(working, _TEXT_CHARS))
    numbers = _numbers(text, question.language)
    values = [float(number.value) for number in numbers]
    equations = find_equations(text, numbers)
    found = {
        "question_numbers": math.log1p(len(given.numbers)),
        "question_has_fractions": any(not value.is_integer() for value in given.known),
        **_working_signals(values, equations, given),
    }
    if answer is not None:
        found |= _answer_signals(float(answer), values, equations, given)
        found |= _chain_signals(float(answer), equations, given)
    return found
