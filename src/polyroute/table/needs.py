"""Routes that read other routes' responses, and so can be asked only after them."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from polyroute.base.errors import UserError
from polyroute.generation.strategies import Strategy
from polyroute.routes import Route

# For each route, the positions of the routes that it reads, in its strategy's order.
Needs = tuple[tuple[int, ...], ...]


def needs_of(routes: Sequence[Route], strategies: Mapping[str, Strategy]) -> Needs:
    """Return what each route reads. Raises a `UserError` if that is missing or forms a cycle."""
    positions = {route.place: position for position, route in enumerate(routes)}
    needs = []
    for route in routes:
        names = strategies[route.name].after if route.name in strategies else ()
        earlier = [Route.parse(name, route.model) for name in names]
        if absent := ["/".join(other.place) for other in earlier if other.place not in positions]:
            raise UserError(
                f"{route.name} reads the responses of {' and '.join(absent)}. Add that to routes."
            )
        needs.append(tuple(positions[other.place] for other in earlier))
    try:
        TopologicalSorter(dict(enumerate(needs))).prepare()
    except CycleError:
        raise UserError(
            "Some routes read each other's responses, so none can be asked first. Leave one out of routes."
        ) from None
    return tuple(needs)


def _reads(needs: Needs) -> NDArray[np.bool_]:
    """Return by [route, other] whether the route reads the other's response."""
    return np.array([[other in needed for other in range(len(needs))] for needed in needs])


def with_needs(wanted: NDArray[np.bool_], needs: Needs) -> NDArray[np.bool_]:
    """Return the routes that are wanted, by [question, route], with all the routes that they need."""
    for _ in filter(None, needs):  # What is needed may itself have needs.
        wanted = wanted | wanted @ _reads(needs)
    return wanted


def needs_among(routes: Sequence[int], needs: Needs) -> Needs:
    """Return what some routes need of each other, directly or not, by their positions in that list."""
    if not any(needs):
        return ()
    itself = np.eye(len(needs), dtype=bool)
    needed = (with_needs(itself, needs) & ~itself)[np.ix_(routes, routes)]
    return tuple(tuple(np.flatnonzero(row).tolist()) for row in needed)


def askable(wanted: NDArray[np.bool_], asked: NDArray[np.bool_], needs: Needs) -> NDArray[np.bool_]:
    """Return the routes to ask now: those that are wanted, or first the ones that they still wait for."""
    unasked = with_needs(wanted & ~asked, needs) & ~asked
    if not any(needs):
        return unasked
    is_waiting = ~asked @ _reads(needs).T
    return unasked & ~is_waiting
