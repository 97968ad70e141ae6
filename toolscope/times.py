"""Reads dates and times, for logs, telemetry and the command line alike. A time with no zone is in UTC."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Any

_ISO_8601 = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d(?::\d\d){0,2})(?:[.,](\d+))? ?(?:Z|UTC|([+-]\d\d)(?::?(\d\d))?)?)?",
    re.IGNORECASE,
)
# A count of seconds this large would be in the year 5138, so it is in a finer unit.
_MOST_SECONDS = 10**11
_LATEST_NS = 2**63 - 10**15


def parse_moment(text: str) -> datetime:
    """An ISO 8601 date, or date and time, as a moment in UTC. Raises `ValueError` for anything else."""
    try:
        if (moment := datetime.fromisoformat(text)).tzinfo is timezone.utc:  # as in most rows of most logs
            return moment
    except ValueError:
        pass
    # Python 3.10 reads only what `isoformat` writes, so the usual forms are first spelled that way.
    if found := _ISO_8601.fullmatch(text := text.strip()):
        day, clock, fraction, hours, minutes = found.groups()
        decimals = f".{fraction[:6]:0<6}" if fraction else ""
        text = f"{day}T{clock or '00'}{decimals}{hours or '+00'}:{minutes or '00'}"
    moment = datetime.fromisoformat(text)
    try:
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except OverflowError:
        raise ValueError(f"{text!r} is out of range") from None


def nanoseconds(value: Any) -> int | None:
    """Nanoseconds since the epoch, rounded to a microsecond. None when the value is no time.

    It may be ISO 8601 text, or a count of seconds, milliseconds, microseconds or nanoseconds.
    """
    try:
        if isinstance(value, str):
            value = int(value) if value.isdecimal() and len(value) > 8 else parse_moment(value).timestamp()
        per_second = 1
        while value > _MOST_SECONDS * per_second and per_second < 10**9:
            per_second *= 1000
        at = round(value * 10**6 / per_second) * 1000
    except (TypeError, ValueError, OverflowError):
        return None
    return at if 0 < at < _LATEST_NS else None
