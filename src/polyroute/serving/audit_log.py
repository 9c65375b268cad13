"""The audits' rows in the database that proxies share. They hold no text of any request.

Every proxy reads the rows in the same order, so all of them come to the same verdict.
"""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields

import sqlalchemy as sql

from polyroute.base.database import Database, insert_missing
from polyroute.serving.audits import Audits, Record, Tally, Terms

_TABLES = sql.MetaData()
_AUDITED = sql.Table(
    "polyroute_audited",
    _TABLES,
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("router", sql.Text, nullable=False),
    sql.Column("terms", sql.JSON, nullable=False),
    sql.Column("served_at", sql.Double, nullable=False),
)
_AUDITS = sql.Table(
    "polyroute_audits",
    _TABLES,
    sql.Column("position", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True),
    sql.Column("id", sql.Text, nullable=False, unique=True),
    sql.Column("key", sql.Text, nullable=False),
    sql.Column("use", sql.Text, nullable=False),
    sql.Column("language", sql.Text, nullable=False),
    sql.Column("time", sql.Double, nullable=False),
    *(sql.Column(each.name, sql.Integer if each.type is int else sql.Double) for each in fields(Tally)),
    sql.Index("polyroute_audits_in_order", "key", "position"),
)
_FIRST_IDS = sql.Table(
    "polyroute_first_model_ids",
    _TABLES,
    sql.Column("router", sql.Text, primary_key=True),
    sql.Column("model", sql.Text, primary_key=True),
    sql.Column("id", sql.Text, nullable=False),
)


def audits_database(url: str) -> Database:
    return Database(url, _TABLES, "the audits")


def append(connection: sql.Connection, terms: Terms, records: Iterable[Record]) -> None:
    """Add records, less those that are there. Writers take turns, so that no reader can skip a row."""
    row = {"terms": asdict(terms), "served_at": time.time()}
    insert_missing(connection, _AUDITED, [{"key": terms.key, "router": terms.router, **row}])
    connection.execute(_AUDITED.update().where(_AUDITED.c.key == terms.key).values(row))
    rows = [
        {"id": each.id, "key": terms.key, "use": terms.use, "language": each.language, "time": each.time}
        | {name: None if math.isnan(figure) else figure for name, figure in vars(each.tally).items()}
        for each in records
    ]
    insert_missing(connection, _AUDITS, rows)


def records_after(connection: sql.Connection, terms: Terms, position: int) -> tuple[list[Record], int]:
    """The records that follow a position, and the position of the last."""
    column, records = _AUDITS.c, []
    query = _AUDITS.select().where(column.key == terms.key, column.position > position)
    for row in connection.execute(query.order_by(column.position)):
        records.append(Record(row.id, row.time, row.language, Tally.read(row._asdict())))
        position = row.position
    return records, position


def all_terms(connection: sql.Connection, router: str | None = None) -> list[Terms]:
    """What has been audited, the most recently served last."""
    query = sql.select(_AUDITED.c.terms).order_by(_AUDITED.c.served_at)
    found = connection.scalars(query.where(_AUDITED.c.router == router) if router else query)
    return [Terms(**terms) for terms in found]


def first_ids(connection: sql.Connection, router: str, own: Mapping[str, str]) -> dict[str, str]:
    """The model ids that any proxy saw first. This proxy's `own` are added where there is none."""
    column = _FIRST_IDS.c
    query = sql.select(column.model, column.id).where(column.router == router)
    stored = {row.model: row.id for row in connection.execute(query)}
    new = [{"router": router, "model": model, "id": id} for model, id in own.items() if model not in stored]
    insert_missing(connection, _FIRST_IDS, new)
    return {**own, **stored}


def read_all(url: str) -> list[Audits]:
    database = audits_database(url)
    try:
        with database.begin() as connection:
            return [Audits(terms, records_after(connection, terms, 0)[0]) for terms in all_terms(connection)]
    finally:
        database.close()
