"""The scores that a grader gave. They lie beside the responses, where `generate` and `import` leave them."""

from collections.abc import Mapping
from pathlib import Path

import orjson

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.files import locked, replacing
from polyroute.records import Example, Response

Rows = dict[str, tuple[Example, Response]]
# Within the store: a store of its own for judges' calls, which are no route's responses.
JUDGES_FOLDER = "_grading"


def grade_key(example: Example, response: Response) -> str:
    """A fingerprint of all that a grade depends on, so that a changed reply or reference loses its grade."""
    question = example.question
    return digest([question.asked, question.language, example.reference.golds, response.text])


def grades_path(shard_path: Path, language: str) -> Path:
    """One file serves a route's language, under every setup."""
    return shard_path.with_name(f"{language}.grades.json")


def read_grades(path: Path) -> tuple[str | None, dict[str, float]]:
    """A file's grader and its scores, by `grade_key`."""
    if not path.exists():
        return None, {}
    try:
        content = orjson.loads(path.read_bytes())
        return content["grader"], dict(content["scores"])
    except (ValueError, LookupError, TypeError):
        raise UserError(
            f"{path} is damaged. Delete it and run `polyroute grade` again, which buys no call twice."
        ) from None


def with_grades(rows: Rows, path: Path) -> Rows:
    """The rows with each response's grade as its reference's score, even in place of an imported one."""
    _, scores = read_grades(path)
    if not scores:
        return rows
    graded = dict(rows)
    for key, (example, response) in rows.items():
        if (score := scores.get(grade_key(example, response))) is not None:
            graded[key] = example.with_score(score), response
    return graded


def save_grades(path: Path, grader: str, scores: Mapping[str, float | None]) -> None:
    """Add scores to a file; None removes one. Another grader's go, since two scales must not mix."""
    with locked(path):
        earlier_grader, earlier = read_grades(path)
        merged = {**(earlier if earlier_grader == grader else {}), **scores}
        known = {key: score for key, score in merged.items() if score is not None}
        with replacing(path) as scratch:
            scratch.write_bytes(orjson.dumps({"grader": grader, "scores": known}))
