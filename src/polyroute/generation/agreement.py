"""A grader's scores of how far free-text responses agree with another route's. They are not grades."""

from pathlib import Path

from polyroute.base.components import digest
from polyroute.records import Question, Response
from polyroute.store import Shard
from polyroute.store.grades import JUDGES_FOLDER, read_grades


def agreement_key(question: Question, response: Response, reference: Response) -> str:
    """A fingerprint of all that a score depends on, so that it is lost when either reply changes."""
    return digest([question.asked, response.text, reference.text])


def agreements_path(shard: Shard) -> Path:
    """One file serves all of a dataset, so that a table never holds two graders' scores."""
    store_folder = shard.path.parents[3]
    return store_folder / JUDGES_FOLDER / f"agreement.{digest(shard.header.dataset)}.json"


def read_agreements(shard: Shard) -> tuple[str | None, dict[str, float]]:
    """The grader of a shard's dataset, and its scores from 0 to 1, by `agreement_key`."""
    return read_grades(agreements_path(shard))
