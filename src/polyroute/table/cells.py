"""Lining up the stored responses of several routes to the same questions, in one language."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from polyroute.generation.strategies import Materials
from polyroute.records import Example, Response
from polyroute.store import IMPORTED
from polyroute.store.catalog import sample_ids
from polyroute.table.columns import Column


class Cell(NamedTuple):
    """One route's response to one question."""

    example: Example
    response: Response


# A cell per column, or None where the route has no current response.
Row = list[Cell | None]


def _read(column: Column, language: str) -> tuple[dict[str, Cell], set[str], bool]:
    """Return a column's cells by id, the ids whose request failed, and whether a line was damaged."""
    if (shard := column.shards.get(language)) is None:
        return {}, set(), False
    rows, failed, has_damage = shard.read()
    if shard.setup == IMPORTED and (strategy := column.strategy):
        rows = {key: (example, strategy.counted(reply)) for key, (example, reply) in rows.items()}
    return {key: Cell(*row) for key, row in rows.items()}, failed, has_damage


def oldest_first(columns: Sequence[Column], language: str) -> list[int]:
    """Return the columns' positions, in the order in which their shards were last written to."""
    times = [column.shards[language].last_used if language in column.shards else 0.0 for column in columns]
    return sorted(range(len(columns)), key=times.__getitem__)


def _with_current_gold(cell: Cell | None, current: Example | None) -> Cell | None:
    """Return the cell with its question's current gold, or None if it answers an older text."""
    if cell is None or current is None:
        return None
    own = cell.example
    if own is current or (own == current and not own.reference.alternatives):
        return Cell(current, cell.response)  # The routes then share one copy of the question.
    if own.question.asked != current.question.asked:
        return None
    if not current.reference.golds:
        return cell
    # A score is one response's, and the English gold counts only for a route that was asked in English.
    english_golds = {own.reference.answer_en, current.reference.answer_en}
    shared = [gold for gold in current.reference.alternatives if gold not in english_golds]
    english = [gold for gold in own.reference.alternatives if gold in english_golds]
    reference = replace(current.reference, alternatives=(*shared, *english), score=own.reference.score)
    return Cell(Example(current.id, current.question, reference), cell.response)


def _needed_positions(columns: Sequence[Column]) -> dict[int, list[int]]:
    """Return the positions that each column reads, for those whose needs are all among `columns`."""
    positions = {column.route.place: at for at, column in enumerate(columns)}
    needs = {at: [route.place for route in column.needs] for at, column in enumerate(columns)}
    return {
        at: [positions[place] for place in places]
        for at, places in needs.items()
        if places and positions.keys() >= set(places)
    }


def _without_stale(row: Row, needs: dict[int, list[int]]) -> Row:
    """Return the row without any response that was based on other responses, since replaced."""
    kept = list(row)
    for at, needed in needs.items():
        if (cell := row[at]) and (inputs_fingerprint := cell.response.saw):
            earlier = {str(other): found.response for other in needed if (found := row[other])}
            kept[at] = cell if Materials(earlier=earlier).fingerprint == inputs_fingerprint else None
    return kept


def join(
    columns: Sequence[Column], language: str, limit: int | None
) -> tuple[list[str], list[Row], Sequence[set[str]], bool]:
    """Return the questions' ids, their rows, each column's failed ids, and whether a line was damaged.

    Shots are left out.
    """
    stored, failed, has_damage = zip(*(_read(column, language) for column in columns), strict=True)
    shots = {key for column in columns if column.strategy for key in column.strategy.shot_ids}
    known = set[str]().union(*stored, *failed) - shots
    answered = known.intersection(*stored)
    ids = sample_ids(answered if limit and len(answered) >= limit else known, limit)

    # The route that was stored last has each question's current text and gold.
    order = oldest_first(columns, language)
    current = {key: cell.example for at in order for key, cell in stored[at].items()}

    needs = _needed_positions(columns)
    rows = [
        _without_stale([_with_current_gold(cells.get(key), current.get(key)) for cells in stored], needs)
        for key in ids
    ]
    return ids, rows, failed, any(has_damage)
