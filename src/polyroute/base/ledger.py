"""The database tables through which several processes share one spending limit.

A process writes down what it may spend before it spends it, so what a killed process had claimed stays
counted. Only portable SQL is used: the same code runs on a SQLite file and on PostgreSQL.
"""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError, ProgrammingError, SQLAlchemyError
from sqlalchemy.schema import CreateTable

from polyroute.base.errors import UserError

# A process that has not renewed its claim for this long is taken to be dead, and is not waited for.
CLAIM_SECONDS = 10
# A process claims this share of what is left beyond its need, so that few requests touch the database.
_SLACK = 0.01
# Spending leaves a time window in this many steps, which bounds the rows that a process keeps.
_ROWS_PER_WINDOW = 360
_LOCK_TIMEOUT_SECONDS = 60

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


def open_database(url: str, tables: sql.MetaData) -> sql.Engine:
    """An engine for a SQLAlchemy URL, with the tables created if they are missing."""
    address = sql.make_url(url)
    if address.get_backend_name() != "sqlite":
        engine = sql.create_engine(address, pool_pre_ping=True)
    elif address.database:
        # On a network disk, only opening the file anew is sure to show what another machine wrote. For the
        # same reason the file keeps SQLite's rollback journal: its write-ahead log needs shared memory.
        Path(address.database).parent.mkdir(parents=True, exist_ok=True)
        options = {"timeout": _LOCK_TIMEOUT_SECONDS}
        engine = sql.create_engine(address, poolclass=sql.NullPool, connect_args=options)
    else:
        engine = sql.create_engine(
            address, poolclass=sql.StaticPool, connect_args={"check_same_thread": False}
        )
    for table in tables.sorted_tables:
        if not sql.inspect(engine).has_table(table.name):
            _create(engine, table)
    return engine


def _create(engine: sql.Engine, table: sql.Table) -> None:
    try:
        with engine.begin() as database:
            database.execute(CreateTable(table, if_not_exists=True))
    except (IntegrityError, ProgrammingError):  # PostgreSQL raises these if two processes create it at once.
        if not sql.inspect(engine).has_table(table.name):
            raise


class _Row(NamedTuple):
    """Dollars that one process has `spent`, and has `claimed` beyond those for requests still to end."""

    spent: float
    claimed: float
    written_at: float


class Ledger:
    """One process's access to a shared limit. It adds to `spent`, and claims money before it reserves any."""

    def __init__(
        self, url: str, name: str, limit: float, window: float | None, clock: Callable[[], float]
    ) -> None:
        self._name, self._limit, self._window, self._clock = name, limit, window or math.inf, clock
        self._read_at = -math.inf
        # Every row but the one that this process is writing, oldest first, and their sums.
        self._others: list[_Row] = []
        self._others_final = self._others_in_flight = 0.0
        self._start_row()
        with self._explained():
            self._engine = open_database(url, _TABLES)
            with suppress(IntegrityError), self._engine.begin() as database:  # The budget may exist.
                database.execute(_BUDGETS.insert().values(name=name, lock=0))

    @property
    def committed(self) -> float:
        """What all processes have spent, and the others have claimed, as last read."""
        return self.final + self._others_in_flight

    @property
    def final(self) -> float:
        """The part of `committed` that will not come back: what is spent, or claimed by a dead process."""
        return self.spent + self._others_final

    def claim(self, reserved: float, amount: float) -> bool:
        """Whether this process may reserve `amount` more. If not, it gives back all beyond `reserved`."""
        needed, row = reserved + amount, self._written
        is_current = row.claimed > 0 and self._clock() < row.written_at + CLAIM_SECONDS
        if is_current and self.spent + needed <= row.spent + row.claimed:
            return True
        with self._locked() as database:
            spare = self._limit - self.committed - needed
            self._write_own(database, needed + _SLACK * spare if spare >= 0 else reserved)
        return spare >= 0

    def renew(self, reserved: float) -> None:
        """Write down what is spent and reserved, and give back the rest of the claim."""
        if reserved or (self.spent, 0) != self._written[:2]:
            with self._locked() as database:
                self._write_own(database, reserved)

    def hold(self, name: str, dollars: float) -> None:
        """Set the amount of a named row that belongs to no process."""
        with self._locked() as database:
            self._write(database, name, _Row(dollars, 0.0, self._clock()))

    def read(self, max_age: float) -> None:
        """Look at the other processes' spending, unless that was done in the last `max_age` seconds."""
        if self._clock() >= self._read_at + max_age:
            with self._explained(), self._engine.connect() as database:
                self._leave_old_row()
                self._read(database)

    def seconds_until_free(self, dollars: float) -> float:
        """How long it takes until more than this much spending has left the time window."""
        for row in self._others:
            dollars -= row.spent + row.claimed
            if dollars < 0:
                return row.written_at + self._window - self._clock()
        return self._window

    def close(self) -> None:
        self._engine.dispose()

    def _start_row(self) -> None:
        self.spent = 0.0
        self._id, self._opened_at = uuid.uuid4().hex, self._clock()
        self._written = _Row(0.0, 0.0, -math.inf)

    def _row_is_old(self) -> bool:
        return self._clock() >= self._opened_at + self._window / _ROWS_PER_WINDOW

    def _leave_old_row(self) -> None:
        """Go on in a new row once the old one is complete, so that it can leave the time window."""
        if self._row_is_old() and (self.spent, 0) == self._written[:2]:
            self._start_row()

    @contextmanager
    def _locked(self) -> Iterator[sql.Connection]:
        """A transaction that has read the budget's rows, and in which no other process can change them."""
        before = self._id, self._opened_at, self._written, self.spent
        try:
            with self._explained(), self._engine.begin() as database:
                database.execute(_BUDGETS.update().where(_BUDGETS.c.name == self._name).values(lock=0))
                if self._row_is_old():
                    self._write_own(database, 0.0)
                    self._start_row()
                    database.execute(_SPENDING.delete().where(self._is_ours(), ~self._is_in_window()))
                self._read(database)
                yield database
        except BaseException:  # Nothing was written, so no money may be reserved on the strength of it.
            self._id, self._opened_at, self._written, self.spent = before
            self._read_at = -math.inf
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
        rows = database.execute(query.where(self._is_ours(), self._is_in_window(), column.id != self._id))
        self._others, self._read_at = [_Row(*row) for row in rows], now
        self._others_final = self._others_in_flight = 0.0
        for row in self._others:
            self._others_final += row.spent
            if now < row.written_at + CLAIM_SECONDS:
                self._others_in_flight += row.claimed
            else:
                self._others_final += row.claimed

    def _write_own(self, database: sql.Connection, claimed: float) -> None:
        """A row that has not changed is written again only to show that its claim is alive."""
        row = _Row(self.spent, claimed, self._clock())
        is_due = claimed > 0 and row.written_at >= self._written.written_at + 1
        if is_due or row[:2] != self._written[:2]:
            self._write(database, self._id, row)
            self._written = row

    def _write(self, database: sql.Connection, row_id: str, row: _Row) -> None:
        update = _SPENDING.update().where(self._is_ours(), _SPENDING.c.id == row_id).values(row._asdict())
        if not database.execute(update).rowcount:
            database.execute(_SPENDING.insert().values(budget=self._name, id=row_id, **row._asdict()))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
            raise UserError(
                f"The database that holds the spending limit cannot be used ({cause}), so nothing more is "
                "bought. Check that it can be reached and written to, and that its disk has file locks."
            ) from None
