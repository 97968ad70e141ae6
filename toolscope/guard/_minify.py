"""`minify`: the same data in fewer tokens."""

from __future__ import annotations

from typing import Any

from toolscope.guard._limit import current_settings
from toolscope.guard._payload import Payload
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool
from toolscope.measure import Measurer
from toolscope.measure.minify import shortest_form


@takes_a_tool
def minify(*, experiment: str | None = None) -> Guard:
    """Send JSON in the form with the fewest tokens: compact, or with its rows as tables. Nothing is lost."""
    return Minify(experiment=experiment)


class Minify(Guard):
    name = "minify"

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        if payload.document is None or not payload.can_become_text:
            return None
        text = shortest_form(payload.document, payload.text, Measurer(current_settings()).count)
        return None if text == payload.text else payload.with_text(text)
