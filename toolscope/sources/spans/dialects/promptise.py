"""Promptise: the GenAI conventions, with a preview of each result."""

from __future__ import annotations

import re

from toolscope.sources.spans.dialects import genai
from toolscope.sources.spans.reading import Excerpt, Reading, ToolSpan
from toolscope.sources.spans.span import Span

MARKS = ("promptise.arguments", "promptise.result_preview")

_CUT = re.compile(r"\.\.\. \[truncated, (\d{1,12}) total chars\]$")
# It masks personal data in the preview only, with the like of [EMAIL].
_MASK = re.compile(r"\[[A-Z_]{3,20}\]")


def read(span: Span) -> Reading | None:
    reading = genai.read(span)
    if isinstance(reading, ToolSpan):
        preview = span.get("promptise.result_preview")
        if isinstance(preview, str) and (cut := _CUT.search(preview)):
            preview = Excerpt(preview[: cut.start()], int(cut[1]))
        elif isinstance(preview, str) and _MASK.search(preview):
            preview = Excerpt(preview, len(preview))
        return reading._replace(arguments=span.get("promptise.arguments"), result=preview)
    return None
