"""Reading the answer to a question about a passage."""

import re

from polyroute.answers.text import WINDOW, Statement, boxes, cues, says, sentences, unwrap
from polyroute.languages.phrases import lower, phrases
from polyroute.records import Question

_LABEL = re.compile(r"[^\n:：ঃ.]{0,25}?[:：ঃ][\s*_]{0,20}")
_PAIRS = {
    '"': '"',
    "'": "'",
    "«": "»",
    "“": "”",
    "„": "“",
    "‘": "’",
    "「": "」",
    "『": "』",
    "[": "]",
    "`": "`",
}
_STRESSED = re.compile(r'\*\*([^*\n]{1,200})\*\*|[“"«„「]([^“”"«»「」\n]{1,200})[”"»“」]')


def _bare(line: str) -> str | None:
    """A line without its markup, quotes and full stop."""
    line = unwrap(next((box for _, box in boxes(line)), line)).replace("**", "").strip(" \t\r*_")
    if not re.search(r"\b[A-Z]\.[A-Z]\.$", line):
        line = line.rstrip(".。।")
    if line[:1] in _PAIRS and (end := line.find(_PAIRS[line[0]], 1)) > 0:
        trailing = line[end + 1 :].strip()
        line = line[1:end].rstrip(".。।") if not trailing or trailing.startswith("(") else line
    return line.strip() or None


class SpanReader:
    """Spans are returned as written, so the text is not normalised."""

    def __init__(self, text: str, question: Question) -> None:
        self.text = text

    def statements(self) -> list[Statement]:
        """What stands in a box, or on the line after a cue and a colon."""
        found = list(boxes(self.text))
        for cue in phrases("cues").finditer(lower(self.text)):
            end = cue.end() - cue[0].endswith((":", "："))
            if label := _LABEL.match(self.text, end):
                line = self.text[label.end() : label.end() + WINDOW].partition("\n")[0]
                found.append(Statement(cue.start(), line))
        return sorted(Statement(at, answer) for at, line in found if (answer := _bare(line)))

    def announced(self) -> str | None:
        for cue in reversed([cue for cue in cues(self.text) if cue.announced][-3:]):
            sentence = next(iter(sentences(cue.rest)), "")
            if not says("refusals", sentence) and (answer := _bare(sentence.rstrip(".。।\"'"))):
                return answer
        return None

    def conclusion(self, text: str) -> str | None:
        """The one stressed or quoted phrase of the last sentence, or else that sentence."""
        last = sentences(text)[-1:]
        if not last or says("refusals", last[0]) or last[0].rstrip("* ").endswith((":", "：")):
            return None
        stressed = _STRESSED.findall(last[0])
        return _bare("".join(stressed[0]) if len(stressed) == 1 else last[0])
