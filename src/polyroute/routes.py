"""A route: a model, a strategy and a sample number, written `MODEL/STRATEGY@SAMPLE`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from polyroute.base.errors import UserError

# The route of the local classifier. It has no model, and no stored responses.
STUDENT = "student"
_SAMPLE = re.compile(r"(.+)@([1-9]\d{0,3})")


def split_sample(name: str) -> tuple[str, int]:
    """A name without its sample number, and that number: `native@2` gives `native` and 2."""
    match = _SAMPLE.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 1)


def with_sample(strategy: str, sample: int) -> str:
    return strategy if sample == 1 else f"{strategy}@{sample}"


@dataclass(frozen=True)
class Route:
    """`name` is the route as the user wrote it, and is what outputs show."""

    name: str
    model: str
    strategy: str
    sample: int = 1

    @classmethod
    def parse(cls, name: str, default_model: str) -> Self:
        """A bare strategy belongs to `default_model`. A model's name may hold slashes of its own."""
        model, slash, rest = name.rpartition("/")
        if not rest or (slash and not model):
            raise UserError(f"'{name}' is not a route. Write STRATEGY, MODEL/STRATEGY or STRATEGY@2.")
        return cls(name, model or default_model, *split_sample(rest))

    @property
    def stored_strategy(self) -> str:
        """The strategy with its sample number, as the store and an imported row name it."""
        return with_sample(self.strategy, self.sample)

    @property
    def place(self) -> tuple[str, str]:
        """What identifies the route, however it was written."""
        return self.model, self.stored_strategy


def best_route(accuracy: Sequence[float], servable: Sequence[bool] | None = None) -> int:
    """The position of the most accurate route, among those that can be served if any can.

    `accuracy` is each route's mean over the same questions, so that a language weighs by its size and a few
    stray questions decide nothing. A tie goes to the earlier route.
    """
    return max(
        range(len(accuracy)), key=lambda at: (servable is None or servable[at], round(accuracy[at], 9))
    )
