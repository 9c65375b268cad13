"""The languages of rows that do not name theirs, detected in all of them together."""

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest
from statistics import median

from tqdm import tqdm

from polyroute.languages import UNDETERMINED, language_code
from polyroute.languages.detection import chances, detect_all
from polyroute.languages.own_words import SURE, is_question_label, letter_bytes, own_words, pieces_of, prose
from polyroute.rows.row import Row

# A line or sentence that this share of the texts has is the application's, and may be in another language.
_TEMPLATE_SHARE = 0.9
# Where less is usually left of the texts, the template is all that shows their language.
_OWN_TEXT_BYTES = 16
# In a log of several uses, one that this many texts have is likely to be some use's template.
_RECURRING_TEXTS = 10
# A text's language cannot be told unless, with the others' help, it is this many times as likely as the next.
_TOLD_ODDS = 2
# A language counts as one of the log's by its texts that are at least this likely to be in it.
_LIKELY = 0.25
# The weight, in texts, of a language that no text is likely to be in.
_UNSEEN_WEIGHT = 0.01


def _own_parts(texts: Sequence[str]) -> dict[str, str]:
    """Each distinct text's own words, without the template that the application puts around all of them."""
    proses = {text: prose(text) for text in dict.fromkeys(texts)}
    uses = Counter(piece for each in proses.values() for piece in set(pieces_of(each)))
    recurring = {piece for piece, count in uses.items() if count >= _RECURRING_TEXTS}
    template = {piece for piece, count in uses.items() if count >= _TEMPLATE_SHARE * len(proses)}
    left = {
        text: "\n".join(
            piece for piece in pieces_of(each) if piece not in template or is_question_label(piece)
        )
        for text, each in proses.items()
    }
    if median(map(letter_bytes, left.values())) < _OWN_TEXT_BYTES:
        left = proses
    progress = tqdm(left.items(), desc="Detecting languages", unit=" texts", disable=None, delay=2)
    return {text: own_words(part, recurring) for text, part in progress}


def detected_languages(texts: Sequence[str]) -> list[str]:
    """Each text's language. One that is too short to be sure of leans to the others', or else is `und`."""
    own = _own_parts(texts)
    first = dict(zip(own, detect_all((part, None) for part in own.values()), strict=True))
    weights: Counter[str] = Counter()
    for code, probability in filter(None, first.values()):
        weights[code] += probability >= _LIKELY

    codes = {text: found[0] if found else UNDETERMINED for text, found in first.items()}
    unsure = [text for text, found in first.items() if found and found[1] < SURE]
    for text, by_code in zip(unsure, chances([own[text] for text in unsure]), strict=True):
        odds = {code: chance * (weights.get(code, 0) + _UNSEEN_WEIGHT) for code, chance in by_code.items()}
        likeliest, second = nlargest(2, odds, key=odds.__getitem__)
        codes[text] = likeliest if odds[likeliest] >= _TOLD_ODDS * odds[second] else UNDETERMINED
    return [language_code(codes[text]) for text in texts]


def fill_languages(rows: Sequence[Row]) -> None:
    """Give a language to each row that asks for it to be detected."""
    if undetected := [row for row in rows if row.detects_language]:
        codes = detected_languages([row.users_text() for row in undetected])
        for row, code in zip(undetected, codes, strict=True):
            row.cells["language"] = code
