"""`trim`: cut a result to a limit, and say so."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from toolscope.guard._cut_json import Smaller, first_fit, stages
from toolscope.guard._cut_text import cut_text
from toolscope.guard._limit import GuardError, Limit, Written
from toolscope.guard._payload import SHORTEST, Payload, annotated
from toolscope.guard._rows import locate_columns
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool
from toolscope.measure.json_text import parse_json
from toolscope.measure.truncation import write_notice
from toolscope.measure.truncation.in_json_fields import cut_in_fields

Keep = Literal["head", "ends"]

_EXTENT = "showing {shown} of {total} {unit}"
_ADVICE = ". The same call gives the same cut: narrow the request with a filter or a smaller range."
_OWN_PAGES = ". The result's own cursor or next page skips the rest of these: ask for a smaller page."
_PLACEHOLDER = re.compile(r"\{(shown|total|unit)\}")


@takes_a_tool
def trim(
    *,
    max_chars: int | None = None,
    max_tokens: int | None = None,
    keep: Keep = "head",
    marker: str | None = None,
    experiment: str | None = None,
) -> Guard:
    """Cut results to either or both limits, marker included. JSON stays valid.

    Of text, `keep` keeps the "head" or both "ends". `marker` sets the marker's words, and may hold
    `{shown}`, `{total}` and `{unit}`.
    """
    if max_chars is None and max_tokens is None:
        raise GuardError("guard.trim needs max_chars, max_tokens or both.")
    if keep not in ("head", "ends"):
        raise GuardError(f'keep is "head" or "ends", not {keep!r}.')
    if marker is not None and not isinstance(marker, str):
        raise GuardError(f"marker is text, not {marker!r}.")
    return Trim(Limit.checked(max_chars, max_tokens), keep, marker, experiment=experiment)


@dataclass
class Trim(Guard):
    limit: Limit
    keep: Keep = "head"
    marker: str | None = None
    name = "trim"

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        limit = self.limit.or_budget(request.tool)
        if payload.fits(limit):
            return None
        if payload.document is None:
            return payload.with_text(self._text(payload, payload.limit_on_text(limit)))
        return payload.with_document(self.document(payload, limit))

    def limit_on_pages(self) -> Limit:
        return self.limit

    def document(self, payload: Payload, limit: Limit) -> Any:
        if limit.fits(payload.written(payload.document)):
            return payload.document  # losing its white space was enough

        advice = _OWN_PAGES if cut_in_fields(payload.document).kind == "paged" else _ADVICE
        lists = len(locate_columns(payload.document))

        def marked(wording: str | None, smaller: Smaller) -> Any:
            if wording is None:
                return annotated(smaller.document, {"truncated": True, **_counts(smaller)})
            notice = _json_notice(wording, smaller, payload, lists)
            return annotated(smaller.document, {"truncated": True, "notice": notice})

        def written(wording: str | None, smaller: Smaller) -> Written:
            return payload.written(marked(wording, smaller))

        for ways in stages(payload.document, len(payload.text)):
            # The wording gives way before the data does.
            for wording in (*self._wordings(advice), None):
                if (smaller := first_fit(ways, limit, functools.partial(written, wording))) is not None:
                    return marked(wording, smaller)
        return {"truncated": True}

    def _text(self, payload: Payload, limit: Limit) -> str:
        text = payload.text
        quote: Callable[[str], str] = str
        if text.startswith('"') and isinstance(inner := parse_json(text), str):  # a JSON string stays one
            text, quote = inner, payload.render
        notices = [
            functools.partial(_notice, wording, total=len(text), unit="characters")
            for wording in self._wordings(_ADVICE)
        ]
        cut = cut_text(text, limit, [*notices, lambda shown: SHORTEST], tail=self.keep == "ends", quote=quote)
        return cut or quote(SHORTEST)

    def _wordings(self, advice: str) -> tuple[str, str]:
        """The marker, and a shorter one for when that does not fit."""
        return self.marker or _EXTENT + advice, _EXTENT


def _notice(wording: str, shown: int, total: int, unit: str) -> str:
    values = {"shown": shown, "total": total, "unit": unit}
    return write_notice("marked", _PLACEHOLDER.sub(lambda found: str(values[found[1]]), wording))


def _counts(smaller: Smaller) -> dict[str, int]:
    """The shortest way to state them. A clipped string states its own."""
    rows = smaller.rows if smaller.rows_shown < smaller.rows else 0
    return {
        name: count for name, count in (("total_rows", rows), ("left_out", smaller.items_dropped)) if count
    }


def _json_notice(wording: str, smaller: Smaller, payload: Payload, lists: int) -> str:
    counts = ((smaller.strings_clipped, "strings clipped"), (smaller.items_dropped, "nested items left out"))
    others = "".join(f"; {what}: {count}" for count, what in counts if count)
    if lists > 1 and smaller.rows_shown < smaller.rows:
        others = f", in each of {lists} lists{others}"
    wording = wording.replace(_EXTENT, _EXTENT + others) if _EXTENT in wording else wording + others
    if smaller.rows_shown < smaller.rows:
        return _notice(wording, smaller.rows_shown, smaller.rows, "rows")
    shown, total = len(payload.render(smaller.document)), len(payload.text)
    return _notice(wording, shown, total, "characters")
