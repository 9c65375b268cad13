"""Numbers in words, the same in the terminal, the verdicts and the tables."""

from collections.abc import Iterator, Sequence

_MOST_LISTED = 4


def tidy(value: float) -> float:
    """A value to six significant digits, as CSV files hold it and as every shown figure is rounded from.

    Sums taken in another order differ in their last bits, and would round 13.15 now up and now down.
    """
    return float(f"{round(value, 12):z.6g}")


def percent(share: float) -> str:
    return f"{tidy(100 * share):.1f}%"


def whole_percent(share: float) -> str:
    """A share without decimals, which is never rounded to none or to all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{tidy(share):.0%}"


def points(share: float) -> str:
    """A difference of two shares in percentage points, with its sign."""
    return f"{tidy(100 * share):+z.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(phrases: Sequence[str], conjunction: str = "and") -> str:
    """Phrases as in "a, b and c"."""
    *others, last = phrases
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def brief(models: str) -> str:
    """Models that are joined by `+`, in a few words if they are many."""
    first, *others = models.split("+")
    return models if len(others) < _MOST_LISTED - 1 else f"{first} and {len(others)} more"


def route_list(names: Sequence[str]) -> str:
    return "+".join(names) if len(names) <= _MOST_LISTED else f"{len(names)} routes"


def dollars(amount: float) -> str:
    """An amount with its cents, or with two digits if it is under ten cents."""
    return f"${tidy(amount):.2g}" if 0.0001 <= amount < 0.1 else f"${tidy(amount):,.2f}"


def usage(calls: float, tokens: float | None, cost: float | None) -> str:
    """What a method spends per question. What is unknown is said to be."""
    if tokens is None:
        spent, unknown = f"{tidy(calls):.2f} calls", "tokens and cost unknown"
    else:
        spent, unknown = f"{tidy(calls):.2f} calls and {tidy(tokens):,.0f} tokens", "cost unknown"
    price = unknown if cost is None else f"{dollars(1000 * cost)} per 1,000 questions"
    return f"{spent} per question ({price})"


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The rows of a small table as indented lines, with each column as wide as its longest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
