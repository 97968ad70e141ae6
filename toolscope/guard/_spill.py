"""`spill`: the whole result goes to disk, and the model gets its two ends and a reference."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import Any

from toolscope.errors import ToolscopeError, warn_once
from toolscope.guard import _spill_files
from toolscope.guard._cut_text import cut_text
from toolscope.guard._limit import Limit, current_settings
from toolscope.guard._payload import Payload
from toolscope.guard._trim import Trim
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool
from toolscope.instrument.runtime import default_settings
from toolscope.measure.content import encode
from toolscope.measure.truncation import write_notice

# Room for the shortest marker with its reference.
SMALLEST = 100
_WORDINGS = (
    'showing {shown} of {total} characters. For the rest, call read_spilled(reference="{reference}") '
    "with an offset or a search.",
    'read_spilled(reference="{reference}")',
)


@takes_a_tool
def spill(
    *,
    max_chars: int | None = None,
    max_tokens: int | None = None,
    expires: float | str | None = None,
    experiment: str | None = None,
) -> Guard:
    """Write a result over the limit to disk, and return its head and tail. Give the agent `read_spilled` too.

    With no limit, the tool's budget is the limit. `expires` is seconds or a duration such as "2h"; by
    default the `spill_expires` setting, which is 24 hours.
    """
    return replace(Spill.checked(max_chars, max_tokens, expires), experiment=experiment)


@dataclass
class Spill(Guard):
    limit: Limit
    seconds: float | None
    name = "spill"

    @classmethod
    def checked(cls, max_chars: int | None, max_tokens: int | None, expires: float | str | None) -> Spill:
        limit = Limit.checked(max_chars, max_tokens, SMALLEST)
        if expires is not None:
            return cls(limit, _spill_files.seconds_in(expires))
        # A bad setting is refused now. It is read again at each spill, as `init` may come later.
        with contextlib.suppress(OSError):  # the working folder is gone
            _spill_files.seconds_in(default_settings().spill_expires)
        return cls(limit, None)

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        limit, text = self.limit.or_budget(request.tool), payload.text
        if payload.fits(limit):
            return None
        try:
            seconds = self.seconds or _spill_files.seconds_in(current_settings().spill_expires)
            call = f"{request.tool}{encode(request.arguments, sort_keys=True)!r}"
            reference = _spill_files.write(call, text, seconds)
        except (OSError, ToolscopeError) as error:
            warn_once("spill", f"cannot write to the spill folder ({error}), so results are trimmed instead.")
        else:
            notices = (functools.partial(_notice, wording, len(text), reference) for wording in _WORDINGS)
            if preview := cut_text(text, payload.limit_on_text(limit), notices, tail=True):
                return payload.with_text(preview)
        return Trim(limit, "ends").apply(payload, request)


def _notice(wording: str, total: int, reference: str, shown: int) -> str:
    return write_notice("spilled", wording.format(shown=shown, total=total, reference=reference))
