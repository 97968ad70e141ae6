"""`minify`: the same data in fewer tokens."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from toolscope.guard._limit import current_settings
from toolscope.guard._payload import Payload
from toolscope.guard._wrap import UNCHANGED, Guard, GuardedCall, T, guarded
from toolscope.measure import Measurer
from toolscope.measure.minify import shortest_form


@overload
def minify(tool: T, /, *, experiment: str | None = ...) -> T: ...
@overload
def minify(*, experiment: str | None = ...) -> Callable[[T], T]: ...
def minify(tool: Any = None, /, *, experiment: str | None = None) -> Any:
    """Send JSON in the form with the fewest tokens: compact, or with its rows as tables. Nothing is lost."""
    return guarded(tool, Minify(), experiment)


class Minify(Guard):
    name = "minify"

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        if payload.document is None or not payload.can_become_text:
            return UNCHANGED
        text = shortest_form(payload.document, payload.text, Measurer(current_settings()).count)
        return UNCHANGED if text == payload.text else payload.with_text(text)
