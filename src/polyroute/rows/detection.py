"""The languages of rows that do not name theirs, detected in all of them together."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

from tqdm import tqdm

from polyroute.languages import language_code
from polyroute.languages.detection import detect, ranking
from polyroute.rows.row import Row

_PIECE_ENDS = re.compile(r"\n|(?<=[:.!?])\s")
# A line or sentence that this share of the texts has is the application's, and may be in another language.
_TEMPLATE_SHARE = 0.9
# Where less is usually left of the texts, the template is all that shows their language.
_OWN_TEXT_BYTES = 16
_SURE = 0.9
# A language counts as one of the log's by its texts that are at least this likely to be in it.
_LIKELY = 0.25
# The weight, in texts, of a language that no text is likely to be in.
_UNSEEN_WEIGHT = 0.01


def _without_template(texts: Sequence[str]) -> dict[str, str]:
    """Each distinct text, without the template that the application puts around all of them."""
    pieces = {text: _PIECE_ENDS.split(text) for text in texts}
    uses = Counter(piece for own in pieces.values() for piece in set(own))
    left = {
        text: "\n".join(piece for piece in own if uses[piece] < _TEMPLATE_SHARE * len(pieces))
        for text, own in pieces.items()
    }
    sizes = (len("".join(filter(str.isalpha, text[:200])).encode()) for text in left.values())
    return left if median(sizes) >= _OWN_TEXT_BYTES else {text: text for text in pieces}


def detected_languages(texts: Sequence[str]) -> list[str]:
    """Each text's language. One that is too short to be sure of leans to the languages of the others."""
    own = _without_template(texts)
    progress = tqdm(own.items(), desc="Detecting languages", unit=" texts", disable=None, delay=2)
    first = {text: detect(part) for text, part in progress}
    weights: Counter[str] = Counter()
    for code, probability in filter(None, first.values()):
        weights[code] += probability >= _LIKELY

    def settled(text: str) -> str:
        if (found := first[text]) is None:
            return max(weights, key=weights.__getitem__, default="en")
        if found[1] >= _SURE or not weights.total():
            return found[0]
        return max(ranking(own[text]), key=lambda pair: pair[1] * (weights[pair[0]] + _UNSEEN_WEIGHT))[0]

    codes = {text: language_code(settled(text)) for text in own}
    return [codes[text] for text in texts]


def fill_languages(rows: Sequence[Row]) -> None:
    """Give a language to each row that asks for it to be detected."""
    if undetected := [row for row in rows if row.detects_language]:
        codes = detected_languages([row.users_text() for row in undetected])
        for row, code in zip(undetected, codes, strict=True):
            row.cells["language"] = code
