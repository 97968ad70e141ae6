"""Numbers and lists in words, as in "2,000 tasks" and "a, b and c"."""

from collections.abc import Sequence

_NAMES_SHOWN = 6


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], *, every: bool = False) -> str:
    """A long list is cut short, unless `every` is set."""
    if len(names) > _NAMES_SHOWN and not every:
        names = (*names[:_NAMES_SHOWN], f"{len(names) - _NAMES_SHOWN:,} more")
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
