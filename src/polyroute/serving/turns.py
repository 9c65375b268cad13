"""The turns of the Responses API that no provider has stored, for a later request to name.

They are kept in the proxies' database under a hash of their id and of the client's bearer key. So an id alone
opens nothing, and the database holds neither.
"""

import hashlib
import logging
import time
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sql

from polyroute.base.database import Database, insert_missing
from polyroute.base.errors import UserError
from polyroute.base.json_values import listed, mapping
from polyroute.chat.responses import input_items
from polyroute.serving.exchange import EVENT_STREAM, JSON, Exchange, Refusal
from polyroute.serving.responses import OWN_MARK, as_response, response_events

log = logging.getLogger(__name__)
# As long as OpenAI keeps a response.
_KEPT_SECONDS = 30 * 86400
_TABLES = sql.MetaData()
# A row for each response, and one for each of its output items.
_TURNS = sql.Table(
    "polyroute_turns",
    _TABLES,
    sql.Column("key", sql.String(64), primary_key=True),
    sql.Column("kept_at", sql.Double, nullable=False, index=True),
    sql.Column("content", sql.LargeBinary, nullable=False),
)


def open_turns(url: str) -> Database:
    return Database(url, _TABLES, "the turns of the Responses API")


def _is_own(id: object) -> bool:
    return str(id).partition("_")[2].startswith(OWN_MARK)


def _end_user(request: dict[str, Any]) -> Any:
    return request.get("safety_identifier") or request.get("user")


def _without_own_id(item: Any) -> Any:
    """A provider would look for the id of an item that the proxy made, and not find it."""
    is_own = _is_own(mapping(item).get("id"))
    return {name: value for name, value in item.items() if name != "id"} if is_own else item


@dataclass(frozen=True)
class Turns:
    """The kept turns of the clients that send this `bearer` key."""

    database: Database
    bearer: str

    async def spelled_out(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request with the kept turns and items that it names written into its input."""
        items, previous = [], request.get("previous_response_id")
        if earlier := await self._of_user(previous, request):
            items = [*earlier["input"], *listed(earlier["response"].get("output"))]
            request = {name: value for name, value in request.items() if name != "previous_response_id"}
        elif not isinstance(request.get("input"), list):
            return request
        for item in input_items(request) if request.get("input") else ():
            is_reference = mapping(item).keys() <= {"id", "type"}
            kept = await self._of_user(mapping(item).get("id"), request) if is_reference else None
            items.append(kept["item"] if kept else item)
        return {**request, "input": list(map(_without_own_id, items))}

    async def keep(self, request: dict[str, Any], response: dict[str, Any]) -> None:
        """Keep a turn unless its request says not to. A failing database costs the turn, never the reply."""
        if request.get("store") is False or not response.get("id"):
            return
        rows = {
            item["id"]: {"item": item} for item in listed(response.get("output")) if "id" in mapping(item)
        }
        rows[response["id"]] = {"input": input_items(request), "response": response}

        now, user = time.time(), _end_user(request)
        values = [
            {"key": self._key(id), "kept_at": now, "content": orjson.dumps({**row, "user": user})}
            for id, row in rows.items()
        ]

        def write(connection: sql.Connection) -> None:
            connection.execute(_TURNS.delete().where(_TURNS.c.kept_at < now - _KEPT_SECONDS))
            insert_missing(connection, _TURNS, values)

        try:
            await self.database.run(write)
        except UserError as failure:
            log.warning("A reply cannot be continued: %s", failure)

    async def reply(self, request: dict[str, Any], completion: dict[str, Any], exchange: Exchange) -> None:
        """Answer a Responses request with a chat completion, and keep that turn."""
        response = as_response(completion, request)
        await self.keep(request, response)
        if request.get("stream"):
            await exchange.start(200, EVENT_STREAM)
            await exchange.end(b"".join(response_events(response)))
        else:
            await exchange.reply(200, JSON, orjson.dumps(response))

    async def manage(self, method: str, id: str, action: str) -> dict[str, Any] | None:
        """The reply to a request for `responses/ID/ACTION`, or None if that response is a provider's."""
        kept = await self._find(id)
        if not kept or "response" not in kept:
            return None
        if method == "DELETE":
            output = [mapping(item).get("id") for item in listed(kept["response"].get("output"))]
            rows = _TURNS.c.key.in_([self._key(each) for each in (id, *output)])
            await self.database.run(lambda connection: connection.execute(_TURNS.delete().where(rows)))
            return {"id": id, "object": "response", "deleted": True}
        if action == "input_items":
            return {"object": "list", "data": kept["input"][::-1], "has_more": False}
        return mapping(kept["response"])

    def _key(self, id: object) -> str:
        return hashlib.sha256(orjson.dumps([self.bearer, id])).hexdigest()

    async def _find(self, id: object) -> dict[str, Any] | None:
        """What is kept under an id. Raises a `Refusal` if that is nothing, and no provider has it either."""
        is_fresh = _TURNS.c.kept_at >= time.time() - _KEPT_SECONDS
        query = sql.select(_TURNS.c.content).where(_TURNS.c.key == self._key(id), is_fresh)
        try:
            content = await self.database.run(lambda connection: connection.scalar(query))
        except UserError as failure:
            log.warning("%s", failure)
            if _is_own(id):
                raise Refusal(503, "Earlier turns cannot be read at present. Try again shortly.", 1) from None
            return None
        if content is None and _is_own(id):
            raise _not_found()
        return None if content is None else mapping(orjson.loads(content))

    async def _of_user(self, id: object, request: dict[str, Any]) -> dict[str, Any] | None:
        """What a request names. An application's end users share its key, so theirs must match too."""
        kept = await self._find(id) if id else None
        wanted = "response" if id == request.get("previous_response_id") else "item"
        if kept and (wanted not in kept or kept["user"] not in (None, _end_user(request))):
            raise _not_found()
        return kept


def _not_found() -> Refusal:
    return Refusal(
        404, "No response or item with that id is kept for this key and user. Send the turns anew."
    )
