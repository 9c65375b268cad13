"""The words of a message that a person wrote, without the code, passages and template around them."""

import json
import re
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from itertools import pairwise

from polyroute.base.json_values import texts_in
from polyroute.languages.detection import detect_all

_READ_CHARS = 40_000
_NOT_WORDS = re.compile(
    r"```.*?(?:```|\Z)|https?://\S+|</?[a-zA-Z][^<>]{0,300}>"
    r"|(?<![\w.@-])[a-zA-Z.-]*[\d_@][\w.@-]*",  # An id, a number or an address.
    re.DOTALL | re.ASCII,
)
_PIECE_ENDS = re.compile(r"\n|(?<=[:.!?؟।])\s|(?<=[。？！])")
_QUESTION_MARKS = ("?", "？", "؟")
_QUESTION_LABEL = re.compile(
    r"\W*(?:[\w']+ ){0,2}(?:question|query|q|user|customer)\W{0,3}:\W{0,3}$", re.IGNORECASE
)
# A shorter message has no room for a passage beside the person's words.
_PASSAGE_CHARS = 100
# A person's words are near the start or the end of a long message.
_PIECES_AT_EACH_END = 6
# A sentence shows its language if it has this many bytes of letters, and the detector is this sure.
_TELLING_BYTES, SURE = 20, 0.9
_TELLING_LETTERS, _LAST_LATIN_LETTER = 4, "\u02af"


def letter_bytes(text: str) -> int:
    return len("".join(filter(str.isalpha, text[:200])).encode())


def prose(message: str) -> str:
    """A message without code, markup, links and ids. One in capitals is lowered, for the detector."""
    if message.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            message = "\n".join(texts_in(json.loads(message))).encode(errors="replace").decode()
    if len(message) > _READ_CHARS:
        message = f"{message[: _READ_CHARS // 2]}\n{message[-_READ_CHARS // 2 :]}"
    text = _NOT_WORDS.sub(" ", message)
    if not any(map(str.isalpha, text)):  # An application may put the whole message into a fence.
        text = _NOT_WORDS.sub(" ", message.replace("```", "\n"))
    opening = text[:1000]
    return text.lower() if sum(map(str.isupper, opening)) > sum(map(str.islower, opening)) else text


def pieces_of(text: str) -> list[str]:
    """A text's lines and sentences."""
    return [piece for piece in map(str.strip, _PIECE_ENDS.split(text)) if piece]


def is_question_label(piece: str) -> bool:
    return bool(_QUESTION_LABEL.fullmatch(piece))


def _is_telling(piece: str, probability: float, main: str | None) -> bool:
    """Whether a sentence is surely not in the main language. Beside English, another script shows that."""
    letters = "".join(filter(str.isalpha, piece[:200]))
    in_other_script = sum(letter > _LAST_LATIN_LETTER for letter in letters)
    if main == "en" and in_other_script >= _TELLING_LETTERS and 2 * in_other_script > len(letters):
        return True
    return probability >= SURE and letter_bytes(piece) >= _TELLING_BYTES


def own_words(text: str, recurring: Container[str] = ()) -> str:
    """The part of some `prose` that is in its writer's language: all of it, unless it mixes languages.

    Pasted passages and an application's instructions are mostly English, so the rest is then the person's.
    Beside a passage in another language, it is the question. `recurring` are the pieces that many messages
    share: such a question is the application's.
    """
    pieces = pieces_of(text)
    if len(text) < _PASSAGE_CHARS:
        return "\n".join(piece for piece in pieces if not is_question_label(piece))
    labelled = {after for before, after in pairwise(pieces) if is_question_label(before)}
    if len(pieces) > 2 * _PIECES_AT_EACH_END:
        pieces = [*pieces[:_PIECES_AT_EACH_END], *sorted(labelled)[:2], *pieces[-_PIECES_AT_EACH_END:]]
    detected = zip(pieces, detect_all((piece, None) for piece in pieces), strict=True)
    found = {piece: language for piece, language in detected if language}
    sizes: Counter[str] = Counter()
    for piece, (code, probability) in found.items():
        sizes[code] += int(probability * len(piece))
    main = max(sizes, key=sizes.__getitem__, default=None)
    in_main = [piece for piece in found if found[piece][0] == main]
    others = [piece for piece in found if found[piece][0] != main]
    telling = [piece for piece in others if _is_telling(piece, found[piece][1], main)]
    ends = (*pieces[:1], *pieces[-1:])
    asking = [
        piece for piece in found if piece in labelled or (piece in ends and piece.endswith(_QUESTION_MARKS))
    ]
    if main == "en":
        own = telling or [piece for piece in others if piece in asking]
        return "\n".join(own) or text
    if not telling:
        return text
    asked = [piece for piece in asking if piece not in recurring]
    return "\n".join(asked if asked and set(asked) <= set(telling) else in_main)
