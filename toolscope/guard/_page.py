"""`page`: a page at a time. Later pages come from a copy of the first result, so none skips or repeats.

A copy belongs to its task or conversation. With neither there is no telling who holds a cursor, so the tool runs
again, and the caller gets only rows that it has just returned to them. A call that may change something is never
run again, so it is then not paged.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, overload

from cachetools import TTLCache

from toolscope.errors import warn_once
from toolscope.guard._cut_json import cut_json
from toolscope.guard._frameworks import Parameter
from toolscope.guard._limit import NO_LIMIT, check_count, outer_limit
from toolscope.guard._owner import current_owner
from toolscope.guard._payload import Payload, annotated
from toolscope.guard._rerun import may_change_something, starts_alike
from toolscope.guard._rows import Path, locate_columns, with_columns
from toolscope.guard._spill_files import seconds_in
from toolscope.guard._wrap import Guard, GuardedCall, T, guarded
from toolscope.measure import Content, digest
from toolscope.measure.content import encode
from toolscope.measure.exact_json import read_exactly, write_exactly
from toolscope.measure.forks import ForkSafeLock
from toolscope.measure.truncation import find_cut, write_notice
from toolscope.measure.truncation.in_json_fields import cut_in_fields
from toolscope.measure.truncation.verdict import strongest
from toolscope.records import Truncation

# For each guarded tool. Past either, the cursor that was used longest ago expires.
_KEPT_RESULTS = 1000
_KEPT_CHARS = 32_000_000
_CLIPPED = " Long values were cut to fit."
_lock = ForkSafeLock()


# Not `takes_a_tool`, whose types say that the tool's signature stays as it is.
@overload
def page(tool: T, /, *, size: int = ..., expires: float | str = ..., experiment: str | None = ...) -> Any: ...
@overload
def page(
    *, size: int = ..., expires: float | str = ..., experiment: str | None = ...
) -> Callable[[T], Any]: ...
def page(
    tool: Any = None, /, *, size: int = 20, expires: float | str = "1h", experiment: str | None = None
) -> Any:
    """Return `size` rows with the total and the exact next call. The tool gains a `cursor` parameter.

    A cursor `expires` that long after it was last used: seconds, or a duration such as "10m".
    """
    check_count("size", size or 0)
    guard = Page(size, seconds_in(expires), experiment)
    if tool is None:  # each tool needs copies of its own
        return lambda tool: page(tool, size=size, expires=expires, experiment=experiment)
    return guarded(tool, guard)


@dataclass
class _Listing:
    """The copy of one result. It is kept as JSON, which is small and cannot be changed by the agent."""

    key: str
    arguments: str
    envelope: str
    columns: dict[Path, list[str]]
    chars: int
    form: Payload
    own_cut: Truncation  # what the tool itself says is missing from the result
    starts: set[int]  # where the cursors given out so far begin

    @classmethod
    def of(cls, payload: Payload, request: GuardedCall) -> _Listing:
        columns, arguments = locate_columns(payload.document), _canonical(request.arguments)
        without_rows = with_columns(payload.document, {path: [] for path in columns})
        envelope = write_exactly(without_rows)
        return cls(
            # The same result gets the same cursor, so that a loop still shows as one.
            key=f"{digest(arguments + payload.text):016x}",
            arguments=arguments,
            envelope=envelope,
            columns={path: list(map(write_exactly, column)) for path, column in columns.items()},
            chars=len(payload.text),
            form=payload.emptied(),
            own_cut=strongest([find_cut(envelope, without_rows), cut_in_fields(payload.document)]).kind,
            starts=set(),
        )

    @property
    def total(self) -> int:
        return max(map(len, self.columns.values()))

    def document(self, start: int, end: int) -> Any:
        parts = {path: f"[{','.join(column[start:end])}]" for path, column in self.columns.items()}
        columns = {path: read_exactly(part) for path, part in parts.items()}
        return with_columns(read_exactly(self.envelope), columns)

    def rows_from(self, start: int) -> set[tuple[str | None, ...]]:
        return set(zip_longest(*(column[start:] for column in self.columns.values())))


class Page(Guard):
    name = "page"
    compares_arguments = shows_arguments = True
    parameter = Parameter("cursor", "For a later page: the next_cursor of the page before. Otherwise null.")

    def __init__(self, size: int, seconds: float, experiment: str | None) -> None:
        super().__init__(experiment=experiment)
        self._size = size
        self._listings: TTLCache[tuple[str, str], _Listing] = TTLCache(
            _KEPT_CHARS, seconds, getsizeof=_room_taken
        )

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        if request.added is not None:
            return None if payload.document is None else self._page_of_rerun(payload, request)
        rows = max(map(len, locate_columns(payload.document).values()))
        if rows <= 1 or (rows <= self._size and payload.fits(outer_limit.get())):
            return None
        if not current_owner() and may_change_something(request.tool, request.arguments):
            warn_once(
                f"page {request.tool}",
                f"{request.tool} seems to change something, so guard.page will not run it again for a later "
                "page, and its result goes on whole. Call it inside `with toolscope.task(...)` to page it.",
            )
            return None
        return self._page(_Listing.of(payload, request), 0, request)

    def answer(self, request: GuardedCall) -> Any:
        listing, start = self._find(request)
        if listing is None:
            return _error("this cursor is unknown or has expired.", request)
        if start not in listing.starts:
            return _error("this cursor was altered. Copy next_cursor exactly.", request)
        if listing.arguments != _canonical(request.arguments):
            return _error("this cursor is for other arguments. Repeat those in next_call exactly.", request)
        if not current_owner():
            return None
        result = self._page(listing, start, request)
        # LangChain's message names the first call, so LangChain is left to make one for this call.
        return result.content if type(result).__name__ == "ToolMessage" else result

    def _find(self, request: GuardedCall) -> tuple[_Listing | None, int]:
        key, _, position = str(request.added).strip().partition("-")
        start = int(position) if position.isdecimal() and len(position) < 13 else 0
        with _lock:
            return self._listings.get((current_owner(), key)), start

    def _page_of_rerun(self, payload: Payload, request: GuardedCall) -> Any:
        fresh, (kept, start) = _Listing.of(payload, request), self._find(request)
        if kept is not None and list(kept.columns) == list(fresh.columns):
            if kept.rows_from(start) <= fresh.rows_from(0):
                return self._page(replace(fresh, key=kept.key, columns=kept.columns), start, request)
            pairs = zip(kept.columns.values(), fresh.columns.values(), strict=True)
            if start < fresh.total and any(starts_alike(before, after, start) for before, after in pairs):
                return self._page(fresh, start, request)
        if not fresh.total:
            return payload.with_text(_error("the result has changed, and now has no rows.", request))
        # To go on from the cursor would skip rows that the model has never seen.
        return self._page(fresh, 0, request, " The result has changed, so this is its first page again.")

    def _page(self, listing: _Listing, start: int, request: GuardedCall, remark: str = "") -> Any:
        """A trim around the page would drop rows that the cursor has passed, so the page holds its limit."""
        limit, form = outer_limit.get(), listing.form

        def with_next_call(document: Any, end: int, remark: str) -> Any:
            return annotated(document, _fields(listing, start, end, request, remark))

        def page_to(end: int) -> Any:
            return with_next_call(listing.document(start, end), end, remark)

        end = min(start + self._size, listing.total)
        if limit == NO_LIMIT or limit.fits(form.written(page_to(end))):
            document = page_to(end)
        elif fitting := limit.most(lambda end: form.written(page_to(end)), start + 1, end - 1):
            end, document = fitting, page_to(fitting)
        else:
            end, remark = start + 1, remark + _CLIPPED
            clipped = cut_json(
                listing.document(start, end),
                limit,
                lambda smaller: form.written(with_next_call(smaller.document, end, remark)),
                listing.chars,
            )
            if clipped is None or not clipped.rows_shown:
                return form.with_text("Error: one row is over the size limit. Narrow the request.")
            document = with_next_call(clipped.document, end, remark)
        self._keep(listing, end)
        return form.with_document(document)

    def _keep(self, listing: _Listing, next_start: int) -> None:
        """Keeping it again renews its time. Cursors from an earlier, equal result stay good."""
        key = current_owner(), listing.key
        with _lock:
            listing.starts |= self._listings.get(key, listing).starts
            if next_start < listing.total:
                listing.starts.add(next_start)
            self._listings[key] = listing


def _fields(listing: _Listing, start: int, end: int, request: GuardedCall, remark: str) -> dict[str, Any]:
    total, rows = listing.total, f"{start + 1}-{end}"
    if listing.own_cut == "none":
        extent = f"showing {rows} of {total} rows.{remark}"
    else:
        extent = f"rows {rows} of the {total} that this call returned, which are only a part.{remark}"
    if end < total:
        cursor = f"{listing.key}-{end}"
        arguments = {**json.loads(listing.arguments), request.parameter: cursor}
        again = "" if current_owner() else ", which runs the tool again"
        return {
            "total": total,
            "next_cursor": cursor,
            "next_call": {"name": request.tool, "arguments": read_exactly(json.dumps(arguments))},
            "notice": write_notice("paged", f"{extent} For more, make next_call{again}."),
        }
    last = (
        "This is the last page." if listing.own_cut == "none" else "For more, follow the tool's own fields."
    )
    kind = listing.own_cut
    if kind == "silent" or (kind == "none" and _CLIPPED in remark):
        kind = "marked"
    return {"total": total, "next_cursor": None, "notice": write_notice(kind, f"{extent} {last}")}


def _error(cause: str, request: GuardedCall) -> str:
    return f"Error: {cause} Call {request.tool} without {request.parameter} to start from the first page."


def _room_taken(listing: _Listing) -> int:
    return min(max(listing.chars, _KEPT_CHARS // _KEPT_RESULTS), _KEPT_CHARS)


def _canonical(arguments: dict[str, Any]) -> str:
    return Content(encode(arguments, sort_keys=True, exact=True)).text()
