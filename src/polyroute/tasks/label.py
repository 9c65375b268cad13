"""Classification. The answer is one of the question's options, such as `billing`, which have no letters."""

from collections.abc import Sequence

from polyroute.reading.candidates import Reading
from polyroute.reading.labels import closed_set, normal_label, stated_label
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, Task
from polyroute.tasks.span import SpanReader, bare

# Without a closed set, a longer text is prose.
_LABEL_CHARS = 100


class LabelReader(SpanReader):
    def announced(self) -> str | None:
        """None, since a sentence is read whole: its opening may take back what follows the cue."""
        return None

    def is_answered(self, end: int) -> bool:
        return self.conclusion(self.text[:end].strip()) is not None

    def conclusion(self, text: str) -> str | None:
        """The option that the text picks. Without options, its first line, if that is short."""
        if self.question.options:
            return self.label_in(text)
        lines = (line for line in text.splitlines() if line.strip() and not line.startswith("```"))
        return self.label_in(next(lines, ""))

    def label_in(self, text: str) -> str | None:
        """The option that a text is or plainly states. Without options, the text itself."""
        language = self.question.language
        if not self.question.options:
            return (len(text) <= _LABEL_CHARS and normal_label(bare(text) or "", language)) or None
        if text in self.question.options:
            return text
        return stated_label(text, self.question.options, language, self.languages)


class Label(Task):
    name = "label"
    line = 'End with a line of the form "Answer: X", where X is the one label that fits best, word for word.'
    shows_letters = False
    picks_one_letter = False

    def read(self, text: str, question: Question) -> Reading:
        if text and text in question.options:
            return Reading(text)
        reader = LabelReader(text, question)
        reading = reader.read()
        stated = tuple(filter(None, map(reader.label_in, reading.stated)))
        answer = stated[-1] if stated else reader.label_in(reading.answer or "")
        if answer is None and question.options and not reading.stated:
            return Reading(reader.conclusion(reader.text))
        return Reading(answer, reading.cued, stated)

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        return True

    def gold(self, cell: GoldCell, question: Question) -> str:
        """One of the options, or its position if the file says where positions start."""
        if not question.options or cell.text in question.options:
            return cell.text
        labels, _ = closed_set(tuple(question.options), question.language)
        if cell.first_option is not None:
            labels = {str(n): option for n, option in enumerate(question.options, cell.first_option)} | labels
        if label := labels.get(normal_label(cell.text, question.language)):
            return label
        raise cell.error(
            f"the answer '{cell.text[:40]}' is none of the labels {', '.join(question.options)[:200]}. "
            f"Add it to {cell.override('values.options')}, or if answers are positions, set "
            f"{cell.override('first_option')} to 0 or 1"
        )

    def comparable(self, answer: str, question: Question) -> str:
        return normal_label(answer, question.language)

    def chance(self, question: Question) -> float | None:
        return 1 / len(question.options) if question.options else None
