"""Whether a router's promise stands, as all the proxies that share a database see it."""

import asyncio
import logging
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from polyroute.base.errors import UserError
from polyroute.serving.audits import FOLDER, Audits, AuditSummary, Record, Tally, Terms, read_file
from polyroute.serving.model_ids import ModelIds

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from polyroute.base.database import Database

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
# An audit is stored at once, and the counts of the other requests this often.
_COUNTS_SECONDS = 10


class _News(NamedTuple):
    """What a look at the database found. `terms` say which audits the `records` continue."""

    terms: Terms
    records: list[Record]
    position: int
    first_ids: dict[str, str]
    reported: set[str]


class SharedVerdict:
    """One proxy's view of a router's audits. `announce` is called whenever the promise's standing changes.

    `audits` holds the stored records alone, in their stored order. While the database fails, this proxy's
    unsaved records have an alarm of their own.
    """

    def __init__(self, terms: Terms, ids: ModelIds, announce: Callable[[AuditSummary], None]) -> None:
        self._ids, self._announce = ids, announce
        self.audits, self._position = Audits(terms), 0
        self._database: Database | None = None
        self._unsaved: list[tuple[Terms, Record]] = []
        self._offline: Audits | None = None
        self._counts: dict[str, Tally] = defaultdict(Tally)
        self._counted_at = time.monotonic()
        self._is_registered = False
        self._announced: str | None = None
        self._has_news = asyncio.Event()

    @property
    def problem(self) -> str | None:
        """Why the promise does not stand, as the header `x-polyroute-reason` says it."""
        if self.audits.is_broken or (self._offline and self._offline.is_broken):
            return "promise-broken"
        return "model-changed" if self.audits.is_void else None

    def summary(self) -> AuditSummary:
        if self._offline and self._offline.is_broken:
            return self._offline.summary()
        return self.audits.summary(self._counts.items())

    def open(self, url: str, root: Path | None) -> None:
        """Read what is stored, after copying in the file that an earlier release left in the project."""
        from polyroute.serving import audit_log  # It loads SQLAlchemy.

        self._database, terms = audit_log.audits_database(url), self.audits.terms
        with self._database.begin() as connection:
            if root and (old := read_file(root / FOLDER / f"{terms.router}.jsonl")[1]):
                audit_log.append(connection, terms, old)
            self._ids.first = audit_log.first_ids(connection, terms.router, self._ids.first)
        self._follow_ids()
        while not self._is_registered:  # A look may show that the models have changed since.
            with self._database.begin() as connection:
                self._take(self._next_look()(connection), saved=0)

    @asynccontextmanager
    async def sharing(self) -> AsyncIterator[None]:
        """Keeps in step with the database, off the event loop."""
        if self._database is None:
            yield
            return
        task = asyncio.create_task(self._keep_in_step(self._database))
        try:
            yield
        finally:
            task.cancel()
            self._record_counts()
            await self._step(self._database)
            self._database.close()

    def add(self, language: str, tally: Tally) -> None:
        if not tally.paired:
            self._counts[language].add(tally)
            return
        tally.add(self._counts.pop(language, Tally()))
        self._record(language, tally)
        if self._offline:
            self._offline.add(language, tally)
            self._announce_any_change()
        self._has_news.set()

    def notice(self, model: str, reported: str | None) -> None:
        """Take in the id that a model's reply named."""
        known = len(self._ids.reported)
        self._ids.notice(model, reported)
        if len(self._ids.reported) > known:
            self._follow_ids()
            self._announce_any_change()
            self._has_news.set()

    def _follow_ids(self) -> None:
        """Turn to the audits of the models that are served now."""
        terms = replace(self.audits.terms, given=self._ids.given, reported=sorted(self._ids.reported))
        if terms.key != self.audits.terms.key:
            self._record_counts()
            self.audits, self._position, self._is_registered = Audits(terms), 0, False

    def _record(self, language: str, tally: Tally) -> None:
        self._unsaved.append((self.audits.terms, Record(uuid.uuid4().hex, time.time(), language, tally)))

    def _record_counts(self) -> None:
        while self._counts:
            self._record(*self._counts.popitem())
        self._counted_at = time.monotonic()

    async def _keep_in_step(self, database: "Database") -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._has_news.wait()
            self._has_news.clear()
            if time.monotonic() > self._counted_at + _COUNTS_SECONDS:
                self._record_counts()
            await self._step(database)

    async def _step(self, database: "Database") -> None:
        count = len(self._unsaved)
        try:
            self._take(await database.run(self._next_look()), saved=count)
        except UserError as problem:
            if not self._offline:
                log.warning("%s This proxy keeps its audits until then.", problem)
                self._offline = Audits(self.audits.terms, [record for _, record in self._unsaved])

    def _next_look(self) -> Callable[["Connection"], _News]:
        """The work of storing what is unsaved and reading what is new. It may run in another thread."""
        terms, batches = self.audits.terms, {}
        if not self._is_registered:
            batches[terms.key] = terms, list[Record]()
        for own_terms, record in self._unsaved:
            batches.setdefault(own_terms.key, (own_terms, []))[1].append(record)
        # In one order everywhere, so that two proxies never wait for each other's locks.
        in_order = [batches[key] for key in sorted(batches)]
        return partial(_look, terms, self._position, in_order, dict(self._ids.first))

    def _take(self, news: _News, saved: int) -> None:
        del self._unsaved[:saved]
        self._offline = None
        if news.terms is self.audits.terms:
            self._position, self._is_registered = news.position, True
            for record in news.records:
                self.audits.add(record.language, record.tally)
        self._ids.first |= news.first_ids
        if news.reported - self._ids.reported:
            self._ids.reported |= news.reported
            self._follow_ids()
            self._has_news.set()
        else:
            self._announce_any_change()

    def _announce_any_change(self) -> None:
        if self.problem != self._announced:
            self._announced = self.problem
            self._announce(self.summary())


def _look(
    terms: Terms,
    position: int,
    batches: list[tuple[Terms, list[Record]]],
    own_ids: dict[str, str],
    connection: "Connection",
) -> _News:
    from polyroute.serving import audit_log

    for batch in batches:
        audit_log.append(connection, *batch)
    # Proxies that ask the same ids learn from each other what the provider has reported.
    alike = [
        each for each in audit_log.all_terms(connection, terms.router) if [*each.given] == [*terms.given]
    ]
    return _News(
        terms,
        *audit_log.records_after(connection, terms, position),
        audit_log.first_ids(connection, terms.router, own_ids),
        {change for each in alike for change in each.reported},
    )
