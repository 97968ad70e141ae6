"""The filters that every command, the Python API and the dashboard take. Each keeps or leaves out whole tasks."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta, timezone
from typing import Any, NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.labels import parse_labels
from toolscope.records import Labels
from toolscope.settings import parse_duration
from toolscope.store.queries import Filter
from toolscope.times import parse_moment

Time = str | datetime | date | timedelta


def parse_time(given: Time) -> datetime:
    """A moment in UTC, from a time that long ago (`7d`), a date, or a date and time. No zone means UTC."""
    if isinstance(given, str):
        given = _read_time(given.strip())
    if isinstance(given, timedelta):
        given = datetime.fromtimestamp(max(0, time.time() - given.total_seconds()), timezone.utc)
    if not isinstance(given, date):
        raise ToolscopeError(f"{given!r} is not a time. Give text such as '7d', a datetime or a timedelta.")
    moment = given if isinstance(given, datetime) else datetime(given.year, given.month, given.day)
    return moment.astimezone(timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment


def _read_time(text: str) -> datetime | timedelta:
    try:
        if text.lower().endswith(("s", "m", "min", "h", "d", "w")):
            return timedelta(seconds=parse_duration(text))
        return parse_moment(text)
    except (ValueError, ToolscopeError):
        raise ToolscopeError(
            f"{text!r} is not a time. Give a time ago such as 90m or 7d, a date such as 2026-03-01, "
            "or a date and time such as 2026-03-01T14:30 (UTC, unless it has an offset)."
        ) from None


def show_time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _as_labels(given: Mapping[str, object] | Iterable[str] | str) -> Labels:
    if isinstance(given, Mapping):
        return parse_labels(f"{key}={value}" for key, value in given.items())
    return parse_labels([given] if isinstance(given, str) else given)


class FilterOption(NamedTuple):
    name: str  # the flag, the keyword of the API, and the key in the dashboard's address
    field: str  # of `Filter`
    metavar: str
    help: str
    parse: Callable[[Any], Any] = str
    repeats: bool = False


FILTERS = (
    FilterOption(
        "since", "since", "TIME", "Only tasks last active after this: 90m, 7d, 2026-03-01.", parse_time
    ),
    FilterOption("until", "until", "TIME", "Only tasks last active before this.", parse_time),
    FilterOption("variant", "variant", "NAME", "Only this variant."),
    FilterOption("service", "service", "NAME", "Only this service."),
    FilterOption("model", "model", "NAME", "Only tasks that called this model."),
    FilterOption("task", "task_id", "ID", "Only this task."),
    FilterOption("label", "labels", "KEY=VALUE", "Only tasks with this label.", _as_labels, repeats=True),
)
_BY_KEYWORD = {option.name: option for option in FILTERS} | {option.field: option for option in FILTERS}


def make_filter(**given: Any) -> Filter:
    """The filter for these values of `FILTERS`. None leaves one out."""
    if unknown := given.keys() - _BY_KEYWORD.keys():
        known = ", ".join(option.name for option in FILTERS)
        raise ToolscopeError(f"There is no filter {min(unknown)!r}. The filters are: {known}.")
    options = ((_BY_KEYWORD[name], value) for name, value in given.items() if value is not None)
    chosen = Filter(**{option.field: option.parse(value) for option, value in options})
    if chosen.since and chosen.until and chosen.since >= chosen.until:
        raise ToolscopeError(
            f"`since` ({show_time(chosen.since)}) must be earlier than `until` ({show_time(chosen.until)})."
        )
    return chosen


def describe_filter(chosen: Filter) -> str:
    """The filter in words, such as "variant v2, tenant=acme". Empty when it keeps every task."""
    return ", ".join(_phrases(chosen))


def as_flags(chosen: Filter) -> list[str]:
    """The arguments that give a command this filter."""
    flags: list[str] = []
    for option in FILTERS:
        value = getattr(chosen, option.field)
        if isinstance(value, tuple):
            flags += (f"--{option.name}={key}={text}" for key, text in value)
        elif value is not None:
            flags.append(
                f"--{option.name}={value.isoformat('T', 'seconds') if isinstance(value, datetime) else value}"
            )
    return flags


def no_match(chosen: Filter) -> str:
    return f"No task matches the filter ({describe_filter(chosen)})."


def _phrases(chosen: Filter) -> Iterator[str]:
    for option in FILTERS:
        value = getattr(chosen, option.field)
        if isinstance(value, tuple):
            yield from (f"{key}={text}" for key, text in value)
        elif value is not None:
            yield f"{option.name} {show_time(value) if isinstance(value, datetime) else value or '(none)'}"
