"""From a reply to its answer, and from an answer and the gold to a score."""

from polyroute.answers.extraction import Reading, extract_answer, read_answer
from polyroute.answers.scoring import SpanMetric, comparable, score

__all__ = ["Reading", "SpanMetric", "comparable", "extract_answer", "read_answer", "score"]
