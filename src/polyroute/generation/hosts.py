"""Noticing that a model's routes were not served alike, which blurs any comparison of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from polyroute.chat.calls import REFUSED
from polyroute.records import Response


@dataclass
class Served:
    """How a route's responses were served. Only those that name a host count, so imported ones do not."""

    hosts: Counter[str] = field(default_factory=Counter)
    with_reasoning: int = 0
    # The model ids that the replies named.
    models: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, responses: Iterable[Response]) -> Self:
        served = cls()
        for response in responses:
            served.add(response)
        return served

    def add(self, response: Response) -> None:
        if response.host and response.calls and response.finish_reason != REFUSED:
            self.hosts[response.host] += 1
            self.with_reasoning += bool(response.reasoning)
            if response.reported_model:
                self.models.add(response.reported_model)

    def __add__(self, other: "Served") -> "Served":
        with_reasoning = self.with_reasoning + other.with_reasoning
        return Served(self.hosts + other.hosts, with_reasoning, self.models | other.models)


def _host_shares(served: Served) -> str:
    return ", ".join(
        f"{host} {count / served.hosts.total():.0%}" for host, count in served.hosts.most_common(4)
    )


def uneven_serving(routes: Mapping[str, Served | Iterable[Response]]) -> list[str]:
    """A sentence for each way in which the responses of one model's routes were not served alike."""
    tallies = {name: each if isinstance(each, Served) else Served.of(each) for name, each in routes.items()}
    tallies = {name: served for name, served in tallies.items() if served.hosts}
    whole, notes = sum(tallies.values(), Served()), []
    if len(whole.hosts) > 1:
        listing = "; ".join(f"{name}: {_host_shares(served)}" for name, served in tallies.items())
        notes.append(
            f"The responses were served by different hosts ({listing}), which may run the model differently. "
            "On OpenRouter, pin one with provider.hosts=[NAME]."
        )
    if 0 < whole.with_reasoning < whole.hosts.total():
        listing = "; ".join(
            f"{name}: {served.with_reasoning:,} of {served.hosts.total():,}"
            for name, served in tallies.items()
        )
        notes.append(
            f"Only some replies have reasoning ({listing}). Set model.thinking to true or false, and use a "
            "host that honours it."
        )
    return notes
