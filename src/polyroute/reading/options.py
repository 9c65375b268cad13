"""A question's options as a reply may refer to them: by letter, by a local label, by number or in full."""

import re
from functools import lru_cache
from string import ascii_uppercase

from polyroute.languages import get_language
from polyroute.languages.phrases import Languages, lower, opens_with
from polyroute.reading.text import plain
from polyroute.records import Question

_LATIN = "A-Za-z\u00c0-\u02af\u1e00-\u1eff"
# A capital letter that is no part of a word, a unit, a formula or an abbreviation. Turkish says `C'dir`.
CAPITAL = re.compile(
    rf"(?<![{_LATIN}\d°/+=&'.-])(?<!\d )[A-Z]"
    rf"(?![{_LATIN}\d+=/^-]|'(?![dt][iıuü]r)|\.[a-z]|\.[A-Z](?![a-z])| [=+<>])"
)
_OPENING_MARKUP = re.compile(r"""(?:[\s*_$`"'“„«「(\[{<【#]|\\[(\[]|\\boxed)*""")
_LABEL_ENDS = re.compile(r"""[)\]}】」*]|['"׳]?[.:。।።]?[ \t]*(?:\n|$)|\. |番|です|입니다""")
_LOCAL_LABEL_ENDS = re.compile(r"['׳]|[,،:]| [-–(]")
# A small or Cyrillic letter before a gloss, as in `b: gout` and `b (gout)`. A formula's `a (b + c)` has none.
_GLOSS = re.compile(r"(?:: | \(| [-–—] )[^\W\d]{2}|(?<=[b-dАВСЕ]), (?![a-z]\b)")
_LETTER_AS_LABEL = re.compile(r"[A-Z](?:[.):] |[.)]?$)")
_SECOND_LETTER = re.compile(
    r"[)*\]]{0,3} ?(?:,|/|、|or|and|oder|und|o|y|e|ou|et|of|ve|veya|или|或|和)"
    r" ?[(*\[]{0,3}[A-Z](?:[).,*\]]|$)"
)
_WORD_FOLLOWS = re.compile(rf" [{_LATIN}\d]")
_GOES_ON = re.compile(rf"[{_LATIN}\d]|[.,]\d")
_AFTER_WORD_PART = re.compile(rf"(?<=[{_LATIN}\d])")
_LETTERED_LINE = re.compile(r"[\W_]{0,6}([A-Z])[.):](?![A-Za-z]\.)")
_OWN_LABEL = re.compile(r"\(?(\w{1,2})(?:\) ?|\. )(?=\S)")
_LONE_CAPITAL = re.compile(r"\b[Α-ΩА-Я]\b(?! \w{4})")
_CYRILLIC_TWINS = str.maketrans("АВСЕ", "ABCE")


def _fold(text: str) -> str:
    return " ".join(lower(text).replace("*", "").split()).strip(" .。।\"'")


def _has_whole(text: str, part: str) -> bool:
    """Whether the part is in the text, and not only inside a longer word or number."""
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        if not (_AFTER_WORD_PART.match(text, start) or _GOES_ON.match(text, start + len(part))):
            return True
    return False


@lru_cache(maxsize=256)
def _local_labels(language: str) -> dict[str, str]:
    """The letter that each label of the language's own script stands for."""
    series = (plain(row) for row in get_language(language).letters)
    return {
        label: letter
        for row in series
        for label, letter in zip(row.split() if " " in row else row, ascii_uppercase, strict=False)
    }


def _own_labels(texts: dict[str, str]) -> dict[str, re.Match[str]]:
    """The label that each option opens with, if they run `(1)`, `(2)`, ... or `a)`, `b)`, ..."""
    labels = {letter: label for letter, text in texts.items() if (label := _OWN_LABEL.match(text))}
    in_order = all(
        label[1].upper() in (letter, str(ascii_uppercase.index(letter) + 1))
        for letter, label in labels.items()
    )
    return labels if in_order and len(labels) == len(texts) else {}


class Options:
    """Finds the options that a text names. `plain` must have normalised the text."""

    def __init__(self, question: Question, languages: Languages) -> None:
        texts = {letter: plain(text) for letter, text in question.lettered.items()}
        own = _own_labels(texts)
        self.texts = {
            letter: _fold(text[own[letter].end() :] if own else text) for letter, text in texts.items()
        }
        self.letters = set(texts) or set(ascii_uppercase[:10])
        self.own_labels = {label[1]: letter for letter, label in own.items()}
        self.local_labels = _local_labels(question.language)
        self.languages = languages

    def label_of_line(self, line: str) -> str | None:
        """The letter of a line such as `B. Lisbon`."""
        lettered = _LETTERED_LINE.match(line)
        return lettered[1] if lettered else None

    def are_listed(self, text: str) -> bool:
        """Whether the text goes through the options line by line."""
        lines = text.splitlines()
        local = (self.local_labels.get(label[1]) for line in lines if (label := _OWN_LABEL.match(line)))
        return {"A", "B"} <= {*map(self.label_of_line, lines), *local}

    def opening(self, text: str) -> str | None:
        """The option that the text begins with: in full, by letter, by another label or by number."""
        markup = _OPENING_MARKUP.match(text)
        text = text[markup.end() if markup else 0 :]
        line = text.partition("\n")[0]
        if by_own_label := self.own_labels.get(line.partition(")")[0] if ")" in line else ""):
            return by_own_label
        in_full = self._opening_in_full(_fold(line))
        if in_full and len(self.texts[in_full]) > 1 and not _LETTER_AS_LABEL.match(text):
            return in_full
        if CAPITAL.match(text):
            is_option = text[0] in self.letters and not self._is_word(text, 0)
            is_one_of_two = _SECOND_LETTER.match(line, 1) and not self.is_with_text(line)
            return text[0] if is_option and not is_one_of_two else None
        letter = in_full or self._opening_local_label(text) or self._opening_other_label(text)
        return letter if letter in self.letters else None

    def is_with_text(self, mention: str) -> bool:
        """Whether a text opens with a letter as a label and that option's text, as `B) Lisbon` does."""
        own_text = self.texts.get(mention[0], "")
        is_label = mention[1:2] in tuple(".):") and len(own_text) > 1
        return is_label and _fold(mention[2 : len(own_text) + 20]).startswith(own_text)

    def in_latin(self, text: str) -> str:
        """The text with option labels of another alphabet replaced by their Latin letters."""
        return _LONE_CAPITAL.sub(lambda label: self.local_labels.get(label[0], label[0]), text)

    def mentions(self, text: str) -> list[int]:
        """The offset of each letter that names an option."""
        capitals = (match.start() for match in CAPITAL.finditer(text) if match[0] in self.letters)
        return [at for at in capitals if not self._is_word(text, at)]

    def letters_in(self, sentence: str) -> dict[str, int]:
        """The options that a sentence names by letter, each with the offset of its first mention."""
        return {sentence[at]: at for at in reversed(self.mentions(sentence))}

    def quoted_in(self, sentence: str) -> set[str]:
        """The options that a sentence gives in full, except those that are only a part of another."""
        folded = _fold(sentence)
        quoted = {letter: text for letter, text in self.texts.items() if text and _has_whole(folded, text)}
        return {
            letter
            for letter, text in quoted.items()
            if not any(other != letter and text in longer for other, longer in quoted.items())
        }

    def removed_from(self, sentence: str) -> str:
        """A sentence without the options' texts, whose own words are no verdict on them."""
        folded = _fold(sentence)
        for text in self.texts.values():
            folded = folded.replace(text, " ") if len(text) > 3 else folded
        return folded

    def _opening_in_full(self, folded: str) -> str | None:
        matching = [
            letter
            for letter, text in self.texts.items()
            if text and folded.startswith(text) and not _GOES_ON.match(folded, len(text))
        ]
        return max(matching, key=lambda letter: len(self.texts[letter]), default=None)

    def _opening_local_label(self, text: str) -> str | None:
        for label, letter in self.local_labels.items():
            if lower(text[: len(label)]) != lower(label):
                continue
            rest = text[len(label) :].removeprefix("ـ")
            following = _fold(rest) if rest.startswith(" ") else ""
            is_confirmed = self._opening_in_full(following) == letter or self._follows_letters(following)
            if _LABEL_ENDS.match(rest) or _LOCAL_LABEL_ENDS.match(rest) or is_confirmed:
                return letter
        return None

    def _opening_other_label(self, text: str) -> str | None:
        """A small letter, a Cyrillic one that looks Latin, or a position where no option is a number."""
        if not text or not (_LABEL_ENDS.match(text, 1) or (text[0].isalpha() and _GLOSS.match(text, 1))):
            return None
        if text[0] not in "123456789":
            return text[0].translate(_CYRILLIC_TWINS).upper()
        is_list_item = re.match(r"\d\. \S", text)
        has_numbers = any(re.match(r"\W?\d", option) for option in self.texts.values())
        return None if is_list_item or has_numbers else ascii_uppercase[int(text[0]) - 1]

    def _is_word(self, text: str, at: int) -> bool:
        """Whether a capital is a word: `A simple case` and `I think` hold no option; `A is right` does."""
        if text[at] not in "AI" or not _WORD_FOLLOWS.match(text, at + 1):
            return False
        is_mid_sentence = text[max(0, at - 2) : at].strip()[-1:].isalpha()
        if text[at] == "A" and is_mid_sentence:
            return False
        rest, own_text = _fold(text[at + 2 : at + 200]), self.texts.get(text[at])
        return not (own_text and rest.startswith(own_text)) and not self._follows_letters(rest)

    def _follows_letters(self, folded: str) -> bool:
        return opens_with(folded, self.languages, "after_letters", "ands", "ors", "denials_after")
