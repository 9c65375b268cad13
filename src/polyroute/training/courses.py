"""What a student learns from stored responses: a lesson for each row, and further ones from a large log."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal

from polyroute.features import Cache
from polyroute.features.student_grams import text_of
from polyroute.records import Example, Question
from polyroute.routing.student import encoder_of
from polyroute.store.catalog import sample_ids
from polyroute.table import Table, identities
from polyroute.table.cells import Row
from polyroute.table.lessons import Course, Lesson
from polyroute.tasks import get_task, read_answer

StudentKind = Literal["ngrams", "encoder"]
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# About this many rows are enough to fit and test a rule, so the rest of a log only teaches the student.
_MOST_ROWS, _LEAST_ROWS_PER_LANGUAGE = 8000, 800


def has_only_labels(table: Table) -> bool:
    return all(each.question.task == "label" for each in table.examples if each)


def sampled(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Return the same share of each language's rows, and enough of a small language's."""
    share = _MOST_ROWS / max(_MOST_ROWS, sum(map(len, tables.values())))
    samples = {}
    for language, table in tables.items():
        kept = set(sample_ids(table.ids, max(_LEAST_ROWS_PER_LANGUAGE, math.ceil(share * len(table)))))
        samples[language] = table.where([key in kept for key in table.ids])
    return samples


@lru_cache(maxsize=4096)
def _label_in(reply: str, options: tuple[str, ...], language: str) -> str | None:
    return read_answer(reply, Question("", language, "label", options)).answer


def _gold(example: Example) -> str | None:
    gold, question = example.reference.answer, example.question
    return (gold if question.options else get_task("label").comparable(gold, question)) or None


def lesson_of(row: Row, reference: int | None) -> Lesson:
    """Return a row's question with the reference's label, or without a reference its gold."""
    cells = [cell for cell in (row if reference is None else [row[reference]]) if cell]
    question = cells[0].example.question
    said = {
        cell.response.text: _label_in(cell.response.text, question.options, question.language)
        for cell in cells
    }
    label = _gold(cells[0].example) if reference is None else next(iter(said.values()))
    return Lesson(question, label, tuple(reply for reply, own in said.items() if own == label))


def further_lessons(logged: Sequence[Table], used: Sequence[Table], reference: int | None) -> list[Lesson]:
    """Return the lessons of the `logged` rows that are not `used`, nor copies or translations of those."""
    ids = {key for table in used for key in table.ids}
    rows = [row for table in logged for key, row in zip(table.ids, table.rows, strict=True) if key not in ids]
    if not rows:
        return []
    taken = {key for table in used for each in table.examples if each for key in identities(each)}
    lessons = []
    for row in rows:
        teacher = next(filter(None, row), None) if reference is None else row[reference]
        if (
            teacher
            and teacher.example.question.task == "label"
            and taken.isdisjoint(identities(teacher.example))
        ):
            lessons.append(lesson_of(row, reference))
    return [each for each in lessons if each.label]


def course_of(
    kind: StudentKind, lessons: Sequence[Lesson], further: Sequence[Lesson], cache: Cache
) -> Course:
    """Return the course of these lessons. For an encoder, it gives each lesson its vector."""
    if kind == "ngrams":
        return Course(None, further)
    every = [*lessons, *further]
    vectors = encoder_of(ENCODER).cached_rows([text_of(each.question) for each in every], cache)
    for lesson, vector in zip(every, vectors, strict=True):
        lesson.vector = vector
    return Course(ENCODER, further)
