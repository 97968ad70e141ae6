"""`refuse`: no rows at all, where a part of them would mislead."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from toolscope.guard._limit import GuardError, Limit, check_count
from toolscope.guard._payload import SHORTEST, Payload
from toolscope.guard._rows import locate_rows
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool
from toolscope.measure.shape import find_rows
from toolscope.measure.truncation import write_notice

_NAMED_FILTERS = 8


@takes_a_tool
def refuse(
    *,
    max_rows: int | None = None,
    max_tokens: int | None = None,
    hint: str = "",
    experiment: str | None = None,
) -> Guard:
    """Above either limit, return a short error that says how many rows matched and that none were returned.

    `hint` says which filters or summary tool to use. By default the error names the tool's parameters.
    """
    if max_rows is None and max_tokens is None:
        raise GuardError("guard.refuse needs max_rows, max_tokens or both.")
    check_count("max_rows", max_rows)
    return Refuse(max_rows, Limit.checked(None, max_tokens), hint, experiment=experiment)


@dataclass
class Refuse(Guard):
    max_rows: int | None
    limit: Limit
    hint: str
    name = "refuse"
    shows_arguments = True

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        rows = len(locate_rows(payload.document)[1])
        rows = max(rows, len(find_rows(payload.document)[0]))  # rows may be keyed by their ids
        if self.max_rows is not None and rows > self.max_rows:
            over = f"{self.max_rows} rows"
        elif not payload.fits(self.limit):
            over = f"{self.limit.tokens} tokens"
        else:
            return None
        size = f"{rows} rows" if rows else f"{len(payload.text)} characters"
        filters = ", ".join([name for name in request.arguments if name != "*"][:_NAMED_FILTERS])
        hint = self.hint or (f"Narrow the request with: {filters}." if filters else "Use a narrower tool.")
        error = f"Error: {size} matched, which is over the limit of {over}. None were returned. {hint}"
        extent = f"showing 0 of {size}"
        notice, bare = write_notice("marked", extent), write_notice("marked", f"{extent}. {hint}")
        limit = payload.limit_on_text(self.limit)
        fitting = [wording for wording in (f"{error}\n{notice}", bare, notice) if limit.fits(wording)]
        return payload.with_text(fitting[0] if fitting else SHORTEST)
