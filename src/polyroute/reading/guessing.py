"""Finding the answer by the reply's layout alone, for a language that has no known cues."""

import re

import regex

from polyroute.reading.candidates import UNREADABLE
from polyroute.reading.markup import COLONS, Statement, first_and_last
from polyroute.reading.options import CAPITAL, Options

_NEAR_CHARS = 300
_BRIEF_WORDS = 6
# Khmer and Armenian have colons of their own, and Burmese writes a dash.
_COLON = rf"(?:[{COLONS}៖՝]|(?<=(?:^|\n)\S{{2,12}} )[-–])"
_AFTER_LABEL = regex.compile(rf"(?r)[\p{{L}}\p{{M}}]{{2}}[ *]{{0,3}}{_COLON}(?:[\s*(]|\\\[){{0,8}}$")
_AFTER_WORD = regex.compile(r"(?r)\p{L}\p{M}*,?(?: [-–—])? [ *(\"]{0,4}$")
_SET_OFF = re.compile(r"\)|\*\*|\"?(?:[.,:。।]| [-–—(]|[ \t]*(?:\n|$))")
_ONE_WORD_FOLLOWS = re.compile(r" [^\s\d]{2,30}?(?:[*.:。।]| [-–—(]|[ \t]*(?:\n|$))")
_SECOND_LETTER = re.compile(r"[)*]{0,3} [^\W\d]{1,3} [*(]{0,3}[A-J](?:[).,*]|\n|$)")
_IN_FORMULA = re.compile(r"\(|-[A-Z]| - [a-z]\b|\.[A-Z][a-z]+\b(?!:)")
_IN_LIST = re.compile(r"\b[A-Z], $")
_SENTENCE_BREAK = re.compile(r"\n|[.!?。।] ")
_LABELLED_LINE = regex.compile(
    rf"^[ *#]{{0,6}}[\p{{L}}\p{{M}}']{{2,20}}(?: [\p{{L}}\p{{M}}']{{2,20}})?"
    rf"[ *]{{0,3}}[{COLONS}][ *]{{0,3}}(.{{1,100}})$",
    regex.MULTILINE,
)
_TWO_OPTION_LINES = re.compile(r"\n[A-Z][.)] ([^\n]{1,300})\n[A-Z][.)] ")


def labelled_lines(text: str) -> list[Statement]:
    """The rest of each short line that opens with one or two words and a colon."""
    return [Statement(line.start(), line[1]) for line in first_and_last(_LABELLED_LINE.finditer(text))]


def _sureness(text: str, at: int, options: Options) -> int:
    """How surely a letter is the answer: 3 after `Word:`, 2 if set off, 1 in a brief sentence, else 0."""
    before, mention = text[max(0, at - _NEAR_CHARS) : at], text[at : at + _NEAR_CHARS]
    if _IN_FORMULA.match(text, at + 1) or _IN_LIST.search(before[-6:]):
        return 0
    is_set_off, has_one_word = _SET_OFF.match(mention, 1), _ONE_WORD_FOLLOWS.match(mention, 1)
    is_one_of_two = _SECOND_LETTER.match(mention, 1)
    if _AFTER_LABEL.search(before):
        opens_line = not before.rpartition("\n")[2].strip(" *(")
        starts_list = opens_line and any(map(options.label_of_line, text[at : at + 4000].split("\n")[1:]))
        is_option = has_one_word or is_one_of_two or options.opening(mention) == text[at]
        return 3 if is_option and not starts_list else 0
    if is_one_of_two or not _AFTER_WORD.search(before):
        return 0
    is_brief = has_one_word and len(_SENTENCE_BREAK.split(before)[-1].split()) <= _BRIEF_WORDS
    has_own_text = has_one_word and text[at] in options.quoted_in(mention.partition("\n")[0])
    return 2 if is_set_off or has_own_text else int(bool(is_brief))


def _further_question(text: str, start: int, options: Options) -> int:
    """The offset at which the reply goes on to a question with other options, or else its end."""
    for listing in _TWO_OPTION_LINES.finditer(text, start):
        asks = "?" in text[max(start, listing.start() - _NEAR_CHARS) : listing.start()]
        if asks and not options.is_with_text(listing[0][1:]):
            return listing.start()
    return len(text)


def guess_statements(text: str, options: Options) -> list[Statement]:
    """The letters that are set off most plainly, up to any question of the model's own making."""
    letters = first_and_last(match.start() for match in CAPITAL.finditer(text) if match[0] in options.letters)
    marked = {at: sureness for at in letters if (sureness := _sureness(text, at, options))}
    if not marked:
        return []
    end = _further_question(text, min(marked), options)
    best = max(sureness for at, sureness in marked.items() if at <= end)
    surest = (at for at, sureness in marked.items() if sureness == best and at <= end)
    return [Statement(at, UNREADABLE if _SECOND_LETTER.match(text, at + 1) else text[at]) for at in surest]
