"""The database that processes share: a SQLite file, or PostgreSQL for several machines.

Each user declares its own tables, and writes only portable SQL.
"""

import asyncio
import queue
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, IntegrityError, ProgrammingError, SQLAlchemyError
from sqlalchemy.schema import CreateIndex, CreateTable

from polyroute.base.errors import UserError

_Result = TypeVar("_Result")
_OWNER_ONLY = 0o600


def _engine(url: str, timeout: float) -> sql.Engine:
    address = sql.make_url(url)
    if address.get_backend_name() in ("postgres", "postgresql"):
        if "+" not in address.drivername:
            address = address.set(drivername="postgresql+psycopg")
        limits = {"connect_timeout": max(2, int(timeout))} if "psycopg" in address.drivername else {}
        return sql.create_engine(address, pool_pre_ping=True, connect_args=limits)
    if address.get_backend_name() != "sqlite":
        raise ArgumentError("neither SQLite nor PostgreSQL")
    if address.database in (None, "", ":memory:"):
        return sql.create_engine(address, poolclass=sql.StaticPool, connect_args={"check_same_thread": False})
    path = Path(str(address.database))
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(_OWNER_ONLY)  # It may hold conversations. SQLite gives its journal the same mode.
    # On a network disk, only opening the file anew is sure to show what another machine wrote. For the
    # same reason the file keeps SQLite's rollback journal: its write-ahead log needs shared memory.
    return sql.create_engine(address, poolclass=sql.NullPool, connect_args={"timeout": timeout})


class Database:
    """Some `tables` at a SQLAlchemy URL, which are created at their first use.

    Every failure is a `UserError` that names what the tables hold, their `contents`, and never the URL.
    """

    def __init__(self, url: str, tables: sql.MetaData, contents: str, timeout: float = 10) -> None:
        self._url, self._tables, self._contents, self._timeout = url, tables, contents, timeout
        self._engine: sql.Engine | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] | None = None

    @contextmanager
    def begin(self) -> Iterator[sql.Connection]:
        """A transaction. It blocks, so code on an event loop calls it through `run` or `in_thread`."""
        try:
            self._engine = self._engine or self._open()
            with self._engine.begin() as connection:
                if connection.dialect.name == "postgresql":
                    # A process that freezes while it holds a lock must not stop the others for good.
                    milliseconds = int(1000 * self._timeout)
                    for name in ("statement_timeout", "idle_in_transaction_session_timeout"):
                        connection.exec_driver_sql(f"SET LOCAL {name} = {milliseconds}")
                yield connection
        except (SQLAlchemyError, OSError) as error:
            raise self._unusable(str(getattr(error, "orig", None) or error).partition("\n")[0]) from None

    async def run(self, work: Callable[[sql.Connection], _Result]) -> _Result:
        """Do some work in one transaction, off the event loop."""

        def transaction() -> _Result:
            with self.begin() as connection:
                return work(connection)

        return await self.in_thread(transaction)

    async def in_thread(self, job: Callable[[], _Result]) -> _Result:
        """The result of a job that uses this database. Jobs run one at a time, in the order of their calls.

        One that has begun goes on after its caller has given up. The thread is a daemon, unlike those of an
        executor, so that a database which never answers cannot keep the process from ending.
        """
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=self._work, args=(self._jobs,), daemon=True).start()
        result: Future[_Result] = Future()
        self._jobs.put((job, result))
        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.wrap_future(result)
        except TimeoutError:
            raise self._unusable(f"no answer in {self._timeout:g} s") from None

    def close(self) -> None:
        if self._jobs:
            self._jobs.put(None)
            self._jobs = None
        if self._engine:
            self._engine.dispose()

    @staticmethod
    def _work(jobs: "queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]") -> None:
        for job, result in iter(jobs.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(job())
                except Exception as error:
                    result.set_exception(error)

    def _open(self) -> sql.Engine:
        try:
            engine = _engine(self._url, self._timeout)
        except (ArgumentError, ValueError):  # Their text may hold the password.
            raise UserError(
                "state= is not the URL of a database. Write postgresql://USER@HOST/NAME or sqlite:///PATH."
            ) from None
        except ImportError:
            raise UserError(
                'PostgreSQL needs a driver. Run pip install "psycopg[binary]", and give state= a URL that '
                "begins with postgresql://."
            ) from None
        for table in self._tables.sorted_tables:
            if not sql.inspect(engine).has_table(table.name):
                _create(engine, table)
        return engine

    def _unusable(self, cause: str) -> UserError:
        # A password with an @ in it is read as a part of the host's name, which the cause may then quote.
        if password := re.search("://[^:]*:(.+)@", self._url):
            for part in filter(None, password[1].split("@")):
                cause = cause.replace(part, "***")
        return UserError(
            f"The database that holds {self._contents} cannot be used ({cause}). Check that it can be "
            "reached and written to, and that a SQLite file's disk has file locks."
        )


def _create(engine: sql.Engine, table: sql.Table) -> None:
    try:
        with engine.begin() as connection:
            connection.execute(CreateTable(table, if_not_exists=True))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))
    except (IntegrityError, ProgrammingError):  # PostgreSQL raises these if two processes create it at once.
        if not sql.inspect(engine).has_table(table.name):
            raise


def insert_missing(connection: sql.Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows whose unique keys are not taken."""
    from sqlalchemy.dialects import postgresql, sqlite

    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    if rows:
        connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)
