"""Augments ADK, under its own names or OpenInference's. Either way it keeps only the start of a result."""

from __future__ import annotations

import re

from toolscope.sources.spans.dialects import genai, openinference
from toolscope.sources.spans.reading import Excerpt, ModelSpan, Reading, Step, ToolSpan
from toolscope.sources.spans.span import Span

MARKS = ("augments.tool.name", "augments.agent.name", "gen_ai.system", *openinference.MARKS)

_CUT = re.compile(r"\.\.\. \[truncated; (\d{1,12}) chars total\]$")


def read(span: Span) -> Reading | None:
    reading: Reading | None
    if tool := span.text("augments.tool.name"):
        reading = ToolSpan(tool, "", span.get("augments.tool.input"), span.get("augments.tool.output"))
    elif agent := span.text("augments.agent.name"):
        return Step(agent)
    elif span.scope.startswith("augments"):
        reading = openinference.read(span) or genai.read(span)
    else:
        return None
    if isinstance(reading, ModelSpan) and reading.provider == "augments":
        return reading._replace(provider="")
    if (
        isinstance(reading, ToolSpan)
        and isinstance(text := reading.result, str)
        and (cut := _CUT.search(text))
    ):
        return reading._replace(result=Excerpt(text[: cut.start()], int(cut[1])))
    return reading
