"""What a shard's lines say was paid."""

from collections.abc import Iterable, Iterator

from polyroute.base.components import digest
from polyroute.calls import Reply
from polyroute.money import Usage
from polyroute.store.lines import CallLine, Line, ResponseLine, SentLine, UnusableLine


def bills(lines: Iterable[Line]) -> Iterator[Usage]:
    """The usage of each request and each imported response.

    A request that has no line for its end timed out, or was in flight at a kill. It counts at its worst case.
    """
    unended: dict[str, float | None] = {}
    seen: set[str] = set()
    for line in lines:
        if isinstance(line, SentLine):
            if line.key in unended:
                yield Usage.billed(None, unended[line.key])
            unended[line.key] = line.worst_cost
        elif isinstance(line, UnusableLine) or (isinstance(line, CallLine) and not line.reused):
            worst_cost = unended.pop(line.key, None)
            reply: Reply | None = line.reply if isinstance(line, CallLine) else line.paid
            if reply:
                yield Usage.billed(reply.read(), worst_cost)
        elif isinstance(line, ResponseLine) and not line.calls:
            response = line.response(())
            # A corrected gold, or an import that adds fields, stores the same response again.
            key = digest([line.example.id, response.text, response.reasoning, response.cost, response.tokens])
            if key not in seen:
                seen.add(key)
                yield Usage.of([response])
    yield from (Usage.billed(None, worst_cost) for worst_cost in unended.values())
