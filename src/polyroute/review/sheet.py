"""The spreadsheet of a review: writing it blind, and reading its verdicts however it was saved again."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from polyroute.base.errors import UserError
from polyroute.base.files import is_replaceable, note_written, replacing
from polyroute.chat.thinking import split_thinking
from polyroute.features import Cache
from polyroute.generation.grading import conversation_of
from polyroute.generation.strategies import labels, layout
from polyroute.reading.measures import clip
from polyroute.results.run import Run
from polyroute.review.disagreements import VERDICTS, Disagreement, Verdict
from polyroute.rows.cells import XLSX_CELL_CHARS, cell_text, guarded
from polyroute.rows.tables import Line, UnknownHeader, read_table
from polyroute.store import Store
from polyroute.store.lines import response_key
from polyroute.table import Table, columns_of

NO_ANSWER = "(no answer)"
# A spreadsheet would turn these into dates or other numbers.
_LOOKS_NUMERIC = re.compile(r"0\d+|\d{12,}|\d+[eE][-+]?\d+|\d+(?:[-/:]\d+){1,2}")


class SheetRow(NamedTuple):
    """Its fields are the sheet's columns. `judge` names the model that gave the verdict, if one did."""

    id: str
    language: str
    question: str
    first_answer: str
    second_answer: str
    first_response: str
    second_response: str
    right: str
    judge: str
    instructions: str
    key: str


def blind_row(disagreement: Disagreement, table: Table, reference: str) -> SheetRow:
    """`table` holds the question, with the routes of the router's choice and of the `reference`."""
    routes, at = [column.route.name for column in table.columns], table.ids.index(disagreement.id)

    def said(route: str) -> tuple[str, str]:
        """A route's answer and its response."""
        cell, answer = table.rows[at][routes.index(route)], table.answers[at, routes.index(route)]
        assert cell is not None
        return NO_ANSWER if answer is None else answer, split_thinking(cell.response.text)[1]

    theirs = said(reference)
    if disagreement.choice in routes:
        sides = [said(disagreement.choice), theirs]
    else:  # The student has only a label, so both sides show theirs alone, and neither gives itself away.
        sides = [(label, label) for label in (disagreement.answer or NO_ANSWER, theirs[0])]
    if disagreement.router_side == "second":
        sides.reverse()
    answers, responses = zip(*sides, strict=True)
    question = next(filter(None, table.rows[at])).example.question
    return SheetRow(
        id=disagreement.id,
        language=disagreement.language,
        question=question.text
        if question.request and not question.context
        else layout(question, labels("en"), bool(question.context)),
        first_answer=answers[0],
        second_answer=answers[1],
        first_response=responses[0],
        second_response=responses[1],
        right="",
        judge="",
        instructions=conversation_of(question),
        key=disagreement.key,
    )


def blind_rows(run: Run, disagreements: Sequence[Disagreement], store: Store, cache: Cache) -> list[SheetRow]:
    """A run's disagreements with their texts, which must still be those that it was tested on."""
    assert run.reference is not None
    columns = columns_of(store, run.dataset, run.routes, run.setups)
    tested_keys = set(run.responses.loc[run.responses["dataset"] == run.dataset, "key"])
    tables = {}
    for language in {each.language for each in disagreements}:
        ids = {each.id for each in disagreements if each.language == language}
        table = Table.read(columns, language, cache)
        tables[language] = table = table.where([key in ids for key in table.ids])
        # A use's candidates may be fewer than the run's routes, so only the responses that are shown count.
        rows = dict(zip(table.ids, table.rows, strict=True))
        shown = [
            rows[each.id][at] if each.id in rows else None
            for each in disagreements
            for at, route in enumerate(run.route_names)
            if each.language == language and route in (each.choice, run.reference)
        ]
        if not all(cell and response_key(*cell) in tested_keys for cell in shown):
            raise UserError(
                "Some responses of this run were replaced since. Train again, which buys nothing."
            )
    return [blind_row(each, tables[each.language], run.reference) for each in disagreements]


def _as_text(cell: str) -> str:
    return f"'{cell}" if _LOOKS_NUMERIC.fullmatch(cell) else guarded(cell)


def _write_csv(path: Path, rows: Sequence[Sequence[str]]) -> None:
    """With a byte order mark, without which Excel misreads UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(SheetRow._fields)
        writer.writerows([guarded(key), *map(_as_text, cells)] for key, *cells in rows)


def _write_workbook(path: Path, rows: Sequence[Sequence[str]]) -> None:
    import xlsxwriter

    as_text = {"strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(path, as_text) as book:
        sheet, right = book.add_worksheet("review"), SheetRow._fields.index("right")
        wrapped = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
        for number, cells in enumerate([SheetRow._fields, *rows]):
            for column, cell in enumerate(cells):
                sheet.write_string(number, column, cell, wrapped)
        sheet.set_column(2, right - 1, 40)
        sheet.data_validation(1, right, max(1, len(rows)), right, {"validate": "list", "source": [*VERDICTS]})
        sheet.freeze_panes(1, 0)


_WRITERS = {".csv": _write_csv, ".xlsx": _write_workbook}


@dataclass(frozen=True)
class Sheet:
    """A sheet to write. The project's `cache` folder has a fingerprint of each one as it was written."""

    path: Path
    cache: Path

    def check_replaceable(self) -> None:
        """Only a file that `write` made, and that nobody has changed since, is replaced."""
        if self.path.suffix.lower() not in _WRITERS:
            raise UserError(
                f"{self.path} is not a kind of sheet that review writes. End it in .csv or .xlsx."
            )
        if not is_replaceable(self.path, self.cache):
            raise UserError(
                f"{self.path} holds verdicts, edits or other data, and was left as it is. Read it with "
                "verdicts=, or choose another path=."
            )

    def write(self, rows: Sequence[SheetRow]) -> None:
        """A text too long for a cell is cut to its two ends. Excel counts some characters as two."""
        fitted = [[clip(cell, XLSX_CELL_CHARS // 2 - 10, "\n[...]\n") for cell in row] for row in rows]
        with replacing(self.path) as scratch:
            _WRITERS[self.path.suffix.lower()](scratch, fitted)
            note_written(scratch, self.cache)
            self.check_replaceable()  # It may have been edited while a judge was at work.


def _text(line: Line, column: str) -> str:
    return cell_text(line.cells.get(column)).strip().removeprefix("'")


def _lines(path: Path) -> Iterator[Line]:
    """Keys and verdicts are ASCII, so the rest may be in any of Excel's older encodings."""
    try:
        yield from read_table(path, SheetRow._fields, errors="replace")
    except UnknownHeader:
        raise UserError(
            f"{path} has none of a sheet's columns. Keep its first row, and save it as CSV or .xlsx, and not "
            "as UTF-16 ('Unicode Text')."
        ) from None


def read_verdicts(
    path: Path, disagreements: Sequence[Disagreement]
) -> tuple[dict[str, Verdict], dict[str, str]]:
    """By key: the verdicts, and the model that gave each one, where a model did."""
    keys = {(each.language, each.id): each.key for each in disagreements}
    known = set(keys.values())
    verdicts: dict[str, Verdict] = {}
    judges: dict[str, str] = {}
    for line in _lines(path):
        if "right" not in line.cells:
            raise UserError(f"{path} has no column 'right'. Give the sheet that `review path=` wrote.")
        if not (typed := _text(line, "right")):
            continue
        verdict = next((each for each in VERDICTS if each == typed.lower().rstrip(".")), None)
        if verdict is None:
            raise UserError(
                f"{line.place}: '{typed[:40]}' is no verdict. Write {', '.join(VERDICTS)} or nothing."
            )
        key = _text(line, "key").lower() or keys.get((_text(line, "language").lower(), _text(line, "id")))
        if key not in known:
            raise UserError(
                f"{line.place} is no disagreement of this run. Give the run= that wrote the sheet."
            )
        if verdicts.setdefault(key, verdict) != verdict:
            raise UserError(f"{line.place}: an earlier row has another verdict on this question. Keep one.")
        if judge := _text(line, "judge"):
            judges[key] = judge
    return verdicts, judges
