"""The database tables through which several processes share one spending limit.

A process writes down what it may spend before it spends it, so what a killed process had claimed stays
counted. Only portable SQL is used: the same code runs on a SQLite file and on PostgreSQL.
"""

import math
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sql

from polyroute.base.database import Database, insert_missing

# A process that has not renewed its claim for this long is taken to be dead, and is not waited for.
CLAIM_SECONDS = 10
# A process claims this share of what is left beyond its need, so that few requests touch the database.
_SLACK = 0.01
# Spending leaves a time window in this many steps, which bounds the rows that a process keeps.
_ROWS_PER_WINDOW = 360

_TABLES = sql.MetaData()
# One row per budget, which a process locks while it changes that budget's spending.
_BUDGETS = sql.Table(
    "polyroute_budgets",
    _TABLES,
    sql.Column("name", sql.String(200), primary_key=True),
    sql.Column("lock", sql.Integer),
)
_SPENDING = sql.Table(
    "polyroute_spending",
    _TABLES,
    sql.Column("budget", sql.String(200), primary_key=True),
    sql.Column("id", sql.String(200), primary_key=True),
    sql.Column("spent", sql.Double, nullable=False),
    sql.Column("claimed", sql.Double, nullable=False),
    sql.Column("written_at", sql.Double, nullable=False),
)


class _Row(NamedTuple):
    """Dollars that one process has `spent`, and has `claimed` beyond those for requests still to end."""

    spent: float
    claimed: float
    written_at: float


class Claim(NamedTuple):
    """Until the time `ends_at`, a process may have this `total` spent and reserved without asking again."""

    total: float = -math.inf
    ends_at: float = -math.inf


class Others(NamedTuple):
    """The spending in the time window, as last read.

    `final` will not come back: it is spent, or claimed by a dead process. The reader adds its own total to
    it, so the reader's earlier rows have been taken off. `in_flight` is claimed by living processes.
    """

    final: float
    in_flight: float
    rows: list[_Row]


class Ledger:
    """One process's access to a shared limit. Its methods block, and take turns.

    They take `spent`, all that the process has ever spent, and `reserved`, what it has set aside now. Another
    thread may look at `others` meanwhile.
    """

    def __init__(
        self,
        url: str,
        name: str,
        limit: float,
        window: float | None,
        clock: Callable[[], float],
        timeout: float,
    ) -> None:
        self._name, self._limit, self._window, self._clock = name, limit, window or math.inf, clock
        # All that this process has spent, and the part of it that is in its earlier rows.
        self._spent = self._in_earlier_rows = 0.0
        self._start_row()
        self._turn = threading.Lock()
        self.database = Database(url, _TABLES, "the spending limit", timeout)
        with self.database.begin() as database:
            insert_missing(database, _BUDGETS, [{"name": name, "lock": 0}])
            self._read(database)

    def claim(self, spent: float, reserved: float, amount: float) -> Claim:
        """Claim `amount` more. If that does not fit, give back all beyond `reserved`, and claim nothing."""
        with self._locked(spent) as database:
            spare = self._limit - self.others.final - self.others.in_flight - spent - reserved - amount
            claimed = reserved + amount + _SLACK * spare if spare >= 0 else reserved
            self._write_own(database, claimed)
        return Claim(spent + claimed, self._written.written_at + CLAIM_SECONDS) if spare >= 0 else Claim()

    def renew(self, spent: float, reserved: float) -> None:
        """Write down what is spent and reserved, and give back the rest of the claim."""
        with self._turn:
            is_written = (spent - self._in_earlier_rows, 0) == self._written[:2]
        if reserved or not is_written:
            with self._locked(spent) as database:
                self._write_own(database, reserved)

    def hold(self, name: str, dollars: float) -> None:
        """Set the amount of a named row that belongs to no process."""
        with self._locked(self._spent) as database:
            self._write(database, name, _Row(dollars, 0.0, self._clock()))

    def read(self) -> None:
        """Look at the other processes' spending."""
        with self._turn, self.database.begin() as database:
            # Go on in a new row once the old one is complete, so that it can leave the time window.
            if self._row_is_old() and (self._spent - self._in_earlier_rows, 0) == self._written[:2]:
                self._start_row()
            self._read(database)

    def seconds_until_free(self, dollars: float) -> float:
        """How long it takes until more than this much spending has left the time window."""
        for row in self.others.rows:
            dollars -= row.spent + row.claimed
            if dollars < 0:
                return row.written_at + self._window - self._clock()
        return self._window

    def _start_row(self) -> None:
        self._in_earlier_rows = self._spent
        self._id, self._opened_at = uuid.uuid4().hex, self._clock()
        self._written = _Row(0.0, 0.0, -math.inf)

    def _row_is_old(self) -> bool:
        return self._clock() >= self._opened_at + self._window / _ROWS_PER_WINDOW

    @contextmanager
    def _locked(self, spent: float) -> Iterator[sql.Connection]:
        """A transaction that has read the budget's rows, and in which no other process can change them."""
        with self._turn:
            self._spent = spent
            before = self._id, self._opened_at, self._written, self._in_earlier_rows
            try:
                with self.database.begin() as database:
                    database.execute(_BUDGETS.update().where(_BUDGETS.c.name == self._name).values(lock=0))
                    if self._row_is_old():
                        self._write_own(database, 0.0)
                        self._start_row()
                        database.execute(_SPENDING.delete().where(self._is_ours(), ~self._is_in_window()))
                    self._read(database)
                    yield database
            except BaseException:  # Nothing was written.
                self._id, self._opened_at, self._written, self._in_earlier_rows = before
                raise

    def _is_ours(self) -> sql.ColumnElement[bool]:
        return _SPENDING.c.budget == self._name

    def _is_in_window(self) -> sql.ColumnElement[bool]:
        """A claim may be spent until it runs out, so it counts for that much longer."""
        column, start = _SPENDING.c, max(-1.0, self._clock() - self._window)
        return (column.written_at > start) | (
            (column.claimed > 0) & (column.written_at > start - CLAIM_SECONDS)
        )

    def _read(self, database: sql.Connection) -> None:
        column, now = _SPENDING.c, self._clock()
        query = sql.select(column.spent, column.claimed, column.written_at).order_by(column.written_at)
        found = database.execute(query.where(self._is_ours(), self._is_in_window(), column.id != self._id))
        rows, final, in_flight = [_Row(*row) for row in found], -self._in_earlier_rows, 0.0
        for row in rows:
            final += row.spent
            if now < row.written_at + CLAIM_SECONDS:
                in_flight += row.claimed
            else:
                final += row.claimed
        self.others, self.read_at = Others(final, in_flight, rows), now

    def _write_own(self, database: sql.Connection, claimed: float) -> None:
        """A row that has not changed is written again only to show that its claim is alive."""
        row = _Row(self._spent - self._in_earlier_rows, claimed, self._clock())
        is_due = claimed > 0 and row.written_at >= self._written.written_at + 1
        if is_due or row[:2] != self._written[:2]:
            self._write(database, self._id, row)
            self._written = row

    def _write(self, database: sql.Connection, row_id: str, row: _Row) -> None:
        update = _SPENDING.update().where(self._is_ours(), _SPENDING.c.id == row_id).values(row._asdict())
        if not database.execute(update).rowcount:
            database.execute(_SPENDING.insert().values(budget=self._name, id=row_id, **row._asdict()))
