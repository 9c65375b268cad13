"""Which option a reply chooses, among those that it names."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import pairwise

from polyroute.languages.phrases import Languages, lower, phrases
from polyroute.reading.candidates import WINDOW, Cue, Reader
from polyroute.reading.guessing import guess_statements
from polyroute.reading.markup import Statement, boxes
from polyroute.reading.mentions import undenied
from polyroute.reading.options import Options
from polyroute.reading.text import first_sentence, sentences

_LETTER_AND_STOP = re.compile(r"(?<= )[A-Z]\. ")
_LETTER_AND_WORDS = re.compile(r"[A-Z] \w+ \w")
_SHORT_REPLY_CHARS = 30
_CONTRAST_CHARS = 160
_LEAD_CHARS = 32
_ENDING_CHARS = 12
_QUESTION_NUMBER = re.compile(r"^(?:Q ?)?\d{1,3}[.):] +(?=\(?[A-Za-z]\b)")
_QUESTIONED = re.compile(r"\? \w{2,5}[,.:] (?:\S{1,6} )?")
_REASON_FOLLOWS = re.compile(r"(?<=\w\w)[*]{0,2} [-–—] ")
_LETTER_IS = re.compile(r"[*(]{0,3}[A-Z][*)]{0,3} (?:is|ist|es|est|é|è) ")


@lru_cache(maxsize=1024)
def _clause_break(languages: Languages) -> re.Pattern[str]:
    return re.compile(rf"[;—]|(?<=[,、،]) ?{phrases('conjunctions', languages).pattern}|, (?=not |nicht )")


@lru_cache(maxsize=1024)
def _copula(languages: Languages) -> re.Pattern[str]:
    return re.compile(rf"(?!option|choice|letter|the)(?:{phrases('links', languages).pattern})[\s:*、]*$")


@lru_cache(maxsize=1024)
def _verdict_leads(languages: Languages) -> re.Pattern[str]:
    """A pattern for a text that ends in the lead-in of a verdict, such as `, so`."""
    return re.compile(rf"[,;､] ?{phrases('verdicts', languages).pattern}[ *(]*$")


@lru_cache(maxsize=1024)
def _contrast(languages: Languages) -> re.Pattern[str]:
    """A pattern for what stands between the letters of `B, sino C`."""
    return re.compile(rf"(?: \w{{2,3}})?, {phrases('denial_ends', languages).pattern} ")


class ChoiceReader(Reader):
    @cached_property
    def options(self) -> Options:
        return Options(self.question, self.languages)

    @cached_property
    def asks_for_exception(self) -> bool:
        """Whether the question asks which option does not hold, so that rejecting one chooses it."""
        return self.says("negations", self.question.text[-WINDOW:])

    def statements(self) -> list[Statement]:
        """Options in a box or after a cue. `Answer D describes...` counts only where nothing surer does."""
        cues = [cue for cue in self.cues if self._leads(cue)]
        sure = [(cue.position, cue.rest) for cue in cues if not self._discusses(cue)]
        stated = self._stated([*boxes(self.text), *sure])
        stated = stated or self._stated((cue.position, cue.rest) for cue in cues)
        return guess_statements(self.text, self.options) if self.lacks_cues and not stated else stated

    def announced(self) -> str | None:
        """A cue followed by a sentence that names one option."""
        for cue in self.last_announcements():
            named = self._named(self._clauses(first_sentence(cue.rest))[0])
            if len(named) == 1 and not self.options.are_listed(cue.rest):
                return named.pop()
        # In `the answer that fits best is C`, words of any kind stand between the cue and its link.
        clauses = (self._clauses(first_sentence(cue.rest))[0] for cue in reversed(self.cues[-3:]))
        return next(filter(None, map(self._after_copula, clauses)), None)

    def conclusion(self, text: str) -> str | None:
        """An option on its own line; else the last verdict; else the only option named, or the last."""
        is_listing = self.options.are_listed(text)
        clauses = self._all_clauses(text)
        if headline := self._headline(text) or self._before_the_others(text):
            return headline
        may_open_with_answer = not is_listing and not self._opens_by_rejecting(clauses)
        if may_open_with_answer and (first := self.options.opening(text[:WINDOW]) or self._bare_label(text)):
            return first
        if exception := self._closing_exception(clauses):
            return exception
        named = [self._named(clause) for clause in clauses]
        for clause, letters in zip(reversed(clauses), reversed(named), strict=True):
            if len(letters) == 1 and self.says("verdicts", self.options.removed_from(clause)):
                return min(letters)
            if self.says("refusals", clause):
                return None
        everything = set().union(*named)
        if len(everything) == 1:
            return everything.pop()
        if clauses and (verdict := self._opening_verdict(clauses[0])):
            return verdict
        closes_on_one = (
            named and len(named[-1]) == 1 and not (is_listing and self.options.opening(clauses[-1]))
        )
        return min(named[-1]) if closes_on_one else self._singled_out(clauses)

    def _closing_exception(self, clauses: list[str]) -> str | None:
        """The letter of a closing `So the wrong one is C`, where the question asks for the wrong one."""
        last = "".join(clauses[-1:])
        letters = self.options.letters_in(last)
        is_verdict = len(letters) == 1 and self.says("verdicts", last[:_SHORT_REPLY_CHARS])
        is_list_item = self.options.label_of_line(last)
        return min(letters) if is_verdict and not is_list_item and self.asks_for_exception else None

    def _bare_label(self, text: str) -> str | None:
        """The option of a reply that is no more than `Option 2`, or `12. d` with the question's number."""
        is_bare = len(text) <= _SHORT_REPLY_CHARS and not self._rejects(text)
        text = _QUESTION_NUMBER.sub("", text)
        return self.options.opening(self.after_links(text)) if is_bare else None

    def _stated(self, openings: Iterable[tuple[int, str]]) -> list[Statement]:
        letters = ((at, self._replacement(rest) or self.options.opening(rest)) for at, rest in openings)
        return sorted(Statement(at, letter) for at, letter in letters if letter)

    def _replacement(self, text: str) -> str | None:
        """The option that a line settles on after it has named another: `not A but C`, `B is small, so C`."""
        line = self.options.in_latin(text.partition("\n")[0][:_CONTRAST_CHARS])
        mentions = self.options.mentions(line)
        if len(mentions) < 2 or line[mentions[0]] == line[mentions[-1]] or self.asks_for_exception:
            return None
        last = mentions[-1]
        if self.options.is_with_text(line[mentions[0] :]) and mentions[0] < 3:
            return None
        ending = first_sentence(self.options.removed_from(line[last + 1 :]))
        if self._rejects(ending) or (len(ending) > _ENDING_CHARS and not self.says("verdicts", ending)):
            return None
        lead = lower(line[mentions[-2] + 1 : last])
        if _QUESTIONED.fullmatch(lead) or _contrast(self.languages).fullmatch(lead):
            return line[last]
        if _LETTER_AND_WORDS.match(line) and self._turns_to(lead, ending):
            return line[last]
        return line[last] if len(lead) <= _LEAD_CHARS and self._spared(line) == line[last] else None

    def _turns_to(self, lead: str, ending: str) -> bool:
        """Whether the words around a later letter prefer it: `, so C` or `, but C is correct`."""
        if _verdict_leads(self.languages).search(lead):
            return True
        return (
            self.says("conjunctions", lead)
            and self.says("verdicts", ending)
            and not self.says("verdicts", lead)
        )

    def _spared(self, clause: str) -> str | None:
        """The one letter that a clause does not deny, if it denies all the others that it names."""
        mentions = self.options.mentions(clause)
        left = undenied(lower(clause), [(at, at + 1) for at in mentions], self.languages)
        letters = {clause[start] for start, _ in left}
        return letters.pop() if len(letters) == 1 and len(left) < len(mentions) else None

    def _spared_text(self, clause: str, letters: set[str]) -> str | None:
        """As `_spared`, for a short clause that gives options in full: `not Venus but Mars`."""
        lowered, texts = lower(clause), self.options.texts
        starts = {letter: lowered.find(texts.get(letter, "\0")) for letter in letters}
        if len(clause) > _CONTRAST_CHARS / 2 or min(starts.values()) < 0 or self.asks_for_exception:
            return None
        spans = {(start, start + len(texts[letter])): letter for letter, start in starts.items()}
        left = undenied(lowered, sorted(spans), self.languages)
        return spans[left[0]] if len(left) == 1 else None

    def _discusses(self, cue: Cue) -> bool:
        """Whether a cue only names an option, as the subject of a sentence that gives no verdict."""
        if cue.announced or not _LETTER_AND_WORDS.match(cue.rest):
            return False
        return not self.says("verdicts", first_sentence(cue.rest))

    def _before_the_others(self, text: str) -> str | None:
        """The one option that a reply names around a list of the other options."""
        lines = [(self.options.label_of_line(line), line) for line in text.splitlines()]
        listed = {label for label, _ in lines if label}
        if len(listed) < 2 or listed >= self.options.letters:
            return None
        prose = "\n".join(line for label, line in lines if not label)
        named = set().union(*map(self._named, self._all_clauses(prose)))
        return named.pop() if len(named) == 1 and named.isdisjoint(listed) else None

    def _opening_verdict(self, clause: str) -> str | None:
        """The option that a reply's first clause picks: `It is B`, or `... B. Lisbon` with label and text."""
        letters = self.options.letters_in(clause)
        if len(letters) != 1 or self._rejects(clause):
            return None
        letter, offset = letters.popitem()
        mention = clause[offset:]
        is_labelled = self.options.is_with_text(mention) or (
            self.options.label_of_line(mention) and letter in self.options.quoted_in(mention)
        )
        has_lead = any(char.isalpha() for char in clause[:offset])
        return letter if has_lead and is_labelled else self._after_copula(clause)

    def _after_copula(self, clause: str) -> str | None:
        """The one letter of a clause, if it stands as in `... is B` and is not rejected."""
        letters = self.options.letters_in(clause)
        if len(letters) != 1 or self._rejects(clause):
            return None
        letter, offset = letters.popitem()
        return letter if self._ends_in_copula(clause[:offset]) else None

    def _singled_out(self, clauses: list[str]) -> str | None:
        """The last clause that points at one letter.

        It is `... is B`, a verdict that a colon explains, or a rejection where the question asks for one.
        """
        for clause in reversed(clauses):
            head, colon, _ = clause.partition(":")
            if colon and len(named := self._named(head)) == 1 and self.says("verdicts", head):
                return named.pop()
            letters = self.options.letters_in(clause)
            if len(letters) == 1 and self.asks_for_exception and self._rejects(clause):
                return min(letters)
            if letter := self._after_copula(clause):
                return letter
        return None

    def _headline(self, text: str) -> str | None:
        """A line such as `B. Lisbon` that opens the reply or follows a colon, and starts no list."""
        lines = ["", *(line.strip("* \t") for line in text.splitlines() if line.strip()), ""]
        labels = [self.options.label_of_line(line) for line in lines]
        for index, label in enumerate(labels):
            if label not in self.options.letters or labels[index + 1]:
                continue
            lead = re.split("[,､、]", lines[index - 1][-30:].rstrip("、"))[-1]
            is_introduced = index == 1 or lead.endswith(":") or self._ends_in_copula(lead)
            starts_list = label == "A" and next(filter(None, labels[index + 1 :]), None) == "B"
            if is_introduced and not starts_list and (self.asks_for_exception or not self._rejects(lead)):
                return label
        return None

    def _leads(self, cue: Cue) -> bool:
        """Whether a cue leads to the answer: `Answer A is wrong` rejects it, and a list picks none."""
        if cue.announced:
            first_lines = cue.rest.split("\n")[:3]
            return (
                not self.options.are_listed("\n".join(first_lines)) or self.options.opening(cue.rest) != "A"
            )
        clause = _REASON_FOLLOWS.split(first_sentence(cue.rest[:60]))[0]
        reason = phrases("conjunctions", self.languages).search(lower(clause))
        return not self._rejects(clause[: reason.start()] if reason else clause)

    def _opens_by_rejecting(self, clauses: list[str]) -> bool:
        if not clauses or not _LETTER_IS.match(clauses[0]):
            return False
        return self.says("negations", clauses[0][:20]) and not self.asks_for_exception

    def _named(self, clause: str) -> set[str]:
        """The options that a clause names, by letter or else in full, unless it rejects them."""
        letters = set(self.options.letters_in(clause)) or self.options.quoted_in(clause)
        if not letters or not self._rejects(clause):
            return letters
        spared = len(letters) > 1 and (self._replacement(clause) or self._spared_text(clause, letters))
        return {spared} if spared else set()

    def _rejects(self, clause: str) -> bool:
        return self.says("negations", self.options.removed_from(clause))

    def _ends_in_copula(self, text: str) -> bool:
        return _copula(self.languages).search(lower(text[-30:])) is not None

    def _all_clauses(self, text: str) -> list[str]:
        return [clause for sentence in sentences(text) for clause in self._clauses(sentence)]

    def _clauses(self, sentence: str) -> list[str]:
        """A sentence's clauses. One ends at `... is C.` too, which `sentences` takes for a label."""
        stops = [
            stop.end()
            for stop in _LETTER_AND_STOP.finditer(sentence)
            if self._ends_in_copula(sentence[: stop.start()])
        ]
        parts = (sentence[start:end] for start, end in pairwise([0, *stops, len(sentence)]))
        return [clause for part in parts for clause in _clause_break(self.languages).split(part)]
