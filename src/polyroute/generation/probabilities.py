"""Each option's probability, read at the token with which a reply gives its answer."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from polyroute.calls import Token
from polyroute.records import Question, Response
from polyroute.tasks import get_task, read_answer

# What a tokenizer may join to a letter, with SentencePiece's and GPT-2's marks for a space.
_PADDING = " \t\n*_$\"'()[]{}.:：\u2581\u0120"
_INTRODUCERS = (":", "：", "{")
_UNCOUNTED = re.compile(r"(?:bytes: ?)?\\x[0-9a-f]{2}|[^!-~]")
_LEAST_PROBABILITY = 1e-9


def _letter(text: str) -> str:
    return text.strip(_PADDING)


def _length(text: str) -> int:
    """The ASCII characters that show. Others may be split over tokens, which servers spell in many ways."""
    return len(_UNCOUNTED.sub("", text))


def _visible(tokens: Sequence[Token], text: str) -> Sequence[Token]:
    """The last tokens, which spell the visible text. Thinking may come before them."""
    missing, start = _length(text), len(tokens)
    while start and missing > 0:
        start -= 1
        token = tokens[start].text
        is_special = token.startswith("<") and token.endswith(">")  # Such as <|end|>.
        missing -= 0 if is_special else _length(token)
    return tokens[start:]


def _answer_token(tokens: Sequence[Token], answer: str) -> Token | None:
    """The last token that gives the answer after a colon or in a box, or else the first that gives it."""
    naming, introduced, before = [], [], ""
    for token in tokens:
        if _letter(token.text) == answer:
            naming.append(token)
            if (
                (before + token.text.partition(answer)[0])
                .rstrip(" \t\n*_$(\u2581\u0120")
                .endswith(_INTRODUCERS)
            ):
                introduced.append(token)
        before = (before + token.text)[-20:]
    return introduced[-1] if introduced else next(iter(naming), None)


def _option_logprobs(token: Token, question: Question) -> tuple[float, ...]:
    """Not renormalised. An option that the server did not list gets the most that it could have had."""
    listed = {
        text: math.exp(min(0, logprob))
        for text, logprob in [*token.alternatives, (token.text, token.logprob)]
    }
    letters = ascii_uppercase[: len(question.options)]
    found = [sum(p for text, p in listed.items() if _letter(text) == letter) for letter in letters]
    share_of_rest = (1 - sum(listed.values())) / max(1, found.count(0))
    unlisted = max(_LEAST_PROBABILITY, min(share_of_rest, *listed.values()))
    return tuple(round(math.log(min(1, probability) or unlisted), 4) for probability in found)


def with_option_logprobs(question: Question, response: Response, tokens: Sequence[Token]) -> Response:
    """The response with `option_logprobs`, if it is to a question with options and its answer is a token."""
    if not (question.options and tokens and get_task(question.task).picks_one_letter):
        return response
    answer = read_answer(response.text, question).answer
    token = answer and _answer_token(_visible(tokens, response.text), answer)
    return replace(response, option_logprobs=_option_logprobs(token, question)) if token else response
