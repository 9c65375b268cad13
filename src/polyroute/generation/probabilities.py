"""Each option's probability, read at the token with which a reply gives its answer."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase

from polyroute.chat.calls import Token
from polyroute.chat.thinking import split_thinking
from polyroute.languages.spelling import normalize
from polyroute.reading.candidates import expected_languages
from polyroute.reading.options import Options
from polyroute.reading.text import plain
from polyroute.records import Question, Response
from polyroute.tasks import get_task, read_answer

# What a tokenizer may join to a letter, with SentencePiece's and GPT-2's marks for a space.
_PADDING = " \t\n*_$\"'()[]{}.:：\u2581\u0120"
_INTRODUCERS = (":", "：", "{")
_UNCOUNTED = re.compile(r"(?:bytes: ?)?\\x[0-9a-f]{2}|[^!-~]")
_MAX_MENTIONS = 50
_LEAST_PROBABILITY = 1e-9


def _letter(text: str) -> str:
    """A token without padding. A full-width letter is its plain one."""
    return normalize("NFKC", text).strip(_PADDING)


def _length(text: str) -> int:
    """The ASCII characters that show. Others may be split over tokens, which servers spell in many ways."""
    return len(_UNCOUNTED.sub("", text))


def _visible(tokens: Sequence[Token], text: str) -> Sequence[Token]:
    """The last tokens, which spell the visible text. Thinking may come before them."""
    missing, start = _length(text), len(tokens)
    while start and (missing > 0 or not _length(tokens[start - 1].text)):
        start -= 1
        token = tokens[start].text
        is_special = token.startswith("<") and token.endswith(">")  # Such as <|end|>.
        missing -= 0 if is_special else _length(token)
    return tokens[start:]


def _text(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens).replace("\u2581", " ").replace("\u0120", " ")


def _opens_with_answer(text: str, answer: str, options: Options) -> bool:
    """Whether a reply gives its answer before anything else, and does not just go through the options."""
    line = text.partition("\n")[0]
    return _letter(line) == answer or (options.opening(line) == answer and not options.are_listed(text))


def _deciding_token(tokens: Sequence[Token], naming: list[int], answer: str, question: Question) -> Token:
    """The token at which the reply first gives the answer that it keeps. A repetition is always near certain.

    `naming` holds the positions of the tokens that name that option.
    """
    text = _text(tokens).strip()
    stated = read_answer(text, question).stated
    changes = max((place for place, each in enumerate(stated, 1) if each != answer), default=0)
    options = Options(question, expected_languages(question))
    if not changes and _opens_with_answer(plain(split_thinking(text)[1]), answer, options):
        return tokens[naming[0]]
    for index in naming[-_MAX_MENTIONS:] if len(stated) > changes else ():
        so_far = read_answer(_text(tokens[: index + 1]), question).stated
        if len(so_far) > changes and so_far[-1] == answer:
            return tokens[index]
    # Tokens may spell a cue in bytes, so that only its colon shows.
    leads = {index: _text(tokens[max(0, index - 8) : index + 1]).rstrip(_PADDING)[:-1] for index in naming}
    introduced = [index for index in naming if leads[index].rstrip(" \t\n*_$(").endswith(_INTRODUCERS)]
    return tokens[introduced[-1] if introduced else naming[0]]


def _option_logprobs(
    token: Token, question: Question, option_of: Callable[[str], str | None]
) -> tuple[float, ...]:
    """Not renormalised. An option that the server did not list gets the most that it could have had."""
    listed = {
        text: math.exp(min(0, logprob))
        for text, logprob in [*token.alternatives, (token.text, token.logprob)]
    }
    letters = ascii_uppercase[: len(question.options)]
    found = [sum(p for text, p in listed.items() if option_of(text) == letter) for letter in letters]
    share_of_rest = (1 - sum(listed.values())) / max(1, found.count(0))
    unlisted = max(_LEAST_PROBABILITY, min(share_of_rest, *listed.values()))
    return tuple(round(math.log(min(1, probability) or unlisted), 4) for probability in found)


def with_option_logprobs(question: Question, response: Response, tokens: Sequence[Token]) -> Response:
    """The response with `option_logprobs`, if it is to a question with options and its answer is a token."""
    if not (question.options and tokens and get_task(question.task).picks_one_letter):
        return response
    answer = read_answer(response.text, question).answer
    if answer is None:
        return response
    tokens, options = _visible(tokens, response.text), Options(question, expected_languages(question))

    def by_any_label(text: str) -> str | None:
        """For a reply that writes `b`, `2` or a letter of its own script."""
        label = _letter(text)
        return options.opening(label) if len(label) == 1 else None

    for option_of in (_letter, by_any_label):
        if naming := [index for index, token in enumerate(tokens) if option_of(token.text) == answer]:
            token = _deciding_token(tokens, naming, answer, question)
            return replace(response, option_logprobs=_option_logprobs(token, question, option_of))
    return response
