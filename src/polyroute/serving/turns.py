"""Conversations that a Responses request may continue, though no provider has stored them."""

from typing import Any

import orjson

from polyroute.chat.responses import input_items

_KEPT_BYTES = 8_000_000


class RoutedTurns:
    """The latest routed turns, by the id that a later request gives as its `previous_response_id`."""

    def __init__(self) -> None:
        self._conversations: dict[str, bytes] = {}
        self._bytes = 0

    def keep(self, request: dict[str, Any], id: str, text: str) -> None:
        if request.get("store") is False:
            return
        self._conversations[id] = orjson.dumps(
            [*input_items(request), {"role": "assistant", "content": text}]
        )
        self._bytes += len(self._conversations[id])
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._conversations.pop(next(iter(self._conversations))))

    def spelled_out(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request with the routed turns that it names written into its input."""
        earlier = self._conversations.get(str(request.get("previous_response_id")))
        if earlier is None:
            return request
        rest = {name: value for name, value in request.items() if name != "previous_response_id"}
        return {**rest, "input": [*orjson.loads(earlier), *input_items(request)]}
