"""Faults that show in single results. `analysis/detect/judges.py` finds them, and this table words them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from toolscope.analysis.detect.judges import LARGE_RESULT_TOKENS, LONG_LIST_ROWS, PAGE_ROWS
from toolscope.findings.advice import already_guarded, tool_advice
from toolscope.findings.caps import SIZE_GUARDS, changing, fetching, surviving
from toolscope.findings.evidence import AgentEvidence, ToolEvidence
from toolscope.findings.finding import Finding, Fix, Summed, matters, summed
from toolscope.replay.policy import WhatIf


class _Fault(NamedTuple):
    """`owner`, `line` and `proxy` are as in `tool_advice`. They may name `{tool}` and `{budget}`."""

    title: str
    evidence: str  # may name `{results}`
    owner: str
    line: str = ""
    proxy: str = ""
    cut: Callable[[ToolEvidence], WhatIf] | None = None  # what the advice does


_FAULTS = {
    "externalise": _Fault(
        "returns results too large to carry",
        f"{{results}} had over {LARGE_RESULT_TOKENS:,} tokens.",
        "`guard.spill(max_tokens={budget})` writes a longer result to a file and returns both ends of it. Give "
        "the agent `guard.read_spilled` too.",
        "Send long output to a file, and search that file instead of reading all of it.",
        "--spill --max-tokens {budget}",
        lambda tool: WhatIf(tool.name, cap=tool.tool["budget"]),
    ),
    "unbounded_list": _Fault(
        "returns lists with no limit",
        f"Lists of {LONG_LIST_ROWS} rows or more came with no total or cursor in {{results}}.",
        f"Return a page with the total and a cursor, as `guard.page(size={PAGE_ROWS})` does.",
        f"Ask {{tool}} for at most {PAGE_ROWS} rows, and filter before listing.",
        cut=lambda tool: WhatIf(tool.name, rows=PAGE_ROWS),
    ),
    "missing_count": _Fault(
        "is read page after page",
        "The agent read page after page: {results} came after a first page.",
        "Add a tool that counts or sums, so that the agent need not read every page. guard.refuse can point "
        "the model to it.",
        "Do not page through {tool} to count or sum. Filter it, or use a script.",
    ),
    "volatile": _Fault(
        "makes equal results look different",
        "Only timestamps, durations or ids set {results} apart from an earlier one.",
        "Leave timestamps, durations and request ids out of the result, so that equal results look equal to "
        "the agent and to caches.",
    ),
}


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        for kind, fault in _FAULTS.items():
            rows = evidence.sums(tool.name, kind)
            if rows and _is_worth_saying(kind, tool, found := summed(rows, tool), evidence):
                advice, fix = _advise(fault, tool, evidence)
                yield Finding(
                    kind=kind,
                    tool=tool.name,
                    title=fault.title,
                    evidence=fault.evidence.format(results=found.results),
                    advice=advice,
                    cost=found.cost,
                    fix=fix,
                    operation=found.operation,
                    example=found.example,
                    example_flag="refetched" if kind == "volatile" else "",
                )


def _is_worth_saying(kind: str, tool: ToolEvidence, found: Summed, evidence: AgentEvidence) -> bool:
    built_in = not evidence.can_change(tool)
    if kind == "volatile":  # the user of a harness cannot change what its own tools print
        return not built_in and (bool(tool.tool["looping_calls"]) or matters(found.cost, evidence))
    # For such a tool, `bloated` has said all that can be done.
    return matters(found.cost, evidence) and not (kind == "externalise" and built_in and tool.tool["bloated"])


def _advise(fault: _Fault, tool: ToolEvidence, evidence: AgentEvidence) -> tuple[str, Fix | None]:
    owner, line, proxy = (
        text.format(tool=tool.name, budget=tool.tool["budget"])
        for text in (fault.owner, fault.line, fault.proxy)
    )
    advice = tool_advice(tool, evidence, owner=owner, line=line, proxy=proxy) if line else owner
    if (cut := fault.cut) is None or not (evidence.owns_tools or (tool.over_mcp and proxy)):
        return advice, None
    if guarded := already_guarded(tool, *SIZE_GUARDS):
        return guarded, None
    seen = fetching(evidence, [tool.name])
    fix = surviving([partial(changing, cut(tool))], seen, evidence)
    return advice if fix else f"Give it filters, or a way to count. {seen.why_not()}", fix
