"""Kinds of question, one module each. Importing a module makes its task known by name."""

from polyroute.reading.candidates import Reading
from polyroute.tasks import choice, json, label, math, multi, number, open, short, span, tools  # noqa: F401
from polyroute.tasks.base import (
    GoldCell,
    ParsedResponse,
    SpanMetric,
    Task,
    agree,
    comparable,
    default_task,
    extract_answer,
    get_task,
    grade,
    known_tasks,
    read_answer,
    require_extras,
    score,
)

__all__ = [
    "GoldCell",
    "ParsedResponse",
    "Reading",
    "SpanMetric",
    "Task",
    "agree",
    "comparable",
    "default_task",
    "extract_answer",
    "get_task",
    "grade",
    "known_tasks",
    "read_answer",
    "require_extras",
    "score",
]
