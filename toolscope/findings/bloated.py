"""A tool that returns too much, or some operations of which do. The fix is a cap on its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from toolscope.analysis.detect.judges import WORTH_RESHAPING_TOKENS
from toolscope.findings.advice import habits
from toolscope.findings.caps import cap_by_guard, cap_by_limit
from toolscope.findings.evidence import AgentEvidence, OperationFigures, ToolEvidence, ToolFigures
from toolscope.findings.finding import HOW_TO_NAME_FILES, FaultCost, Finding, matters
from toolscope.measure.operations import NO_ARGUMENTS, OTHER
from toolscope.plural import listed
from toolscope.replay.harnesses import HarnessLimit, Key
from toolscope.replay.shrink import limit_on

# A tool within its budget is still bloated when it is this much of the input, and not small.
_LARGE_SHARE = 0.4
# From this share on, the heaviest operations of a tool that is not bloated are worth naming.
_NOTABLE_SHARE = 0.2
_NOTABLE_OPERATION = 0.1
_OPERATIONS_NAMED = 3
_NOTABLE_RATIO = 3
_NOTABLE_FILE = 0.2


def is_bloated(tool: ToolFigures, carried_in_loops: int) -> bool:
    p95, share = tool["p95_tokens"] or 0, _share_outside_loops(tool, carried_in_loops)
    return p95 > tool["budget"] or (share >= _LARGE_SHARE and p95 > tool["budget"] / 2)


def cap_for(evidence: ToolEvidence) -> int | None:
    """The cap to advise: the budget, or less for a tool that is within it and still costly. None for a healthy tool."""
    tool = evidence.tool
    p95 = tool["p95_tokens"] or 0
    if p95 > tool["budget"]:
        return tool["budget"]
    if tool["bloated"]:
        return round(p95 // 2, -2) or max(1, p95 // 2)
    notable = _share_outside_loops(tool, evidence.carried_in_loops) >= _NOTABLE_SHARE
    # Its results are small on the whole, so only the largest twentieth are cut.
    is_worth_it = notable and len(tool["operations"]) > 1 and p95 >= 2 * WORTH_RESHAPING_TOKENS
    return round(p95, -2) if is_worth_it else None


def _share_outside_loops(tool: ToolFigures, carried_in_loops: int) -> float:
    """What a loop repeats is the loop's fault, not the size's."""
    return (tool["share_of_input"] or 0) * (1 - carried_in_loops / max(1, tool["carried_tokens"] or 0))


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    """A harness's limit may cover several tools, and is then advised once, with the costliest."""
    limited: dict[Key, Finding] = {}
    for tool in sorted(evidence.tools, key=lambda tool: -(tool.tool["cost_usd"] or 0)):
        cap, cost = cap_for(tool), FaultCost.of(tool.over_cap)
        is_heavy = tool.tool["bloated"] or (_heavy_operations(tool.tool) and matters(cost, evidence))
        if cap is None or not is_heavy:
            continue
        limit = limit_on(evidence.sample.harness, tool.name)
        if limit and (first := limited.get(limit.key)):
            limited[limit.key] = replace(
                first, other_tools=(*first.other_tools, tool.name), cost=first.cost + cost
            )
        elif (finding := _finding(tool, evidence, cap, limit)).fix and limit:
            limited[limit.key] = replace(finding, name=f"cap-{limit.name}")
        else:
            yield finding
    for finding in limited.values():
        others = f" The limit also covers {listed(finding.other_tools)}." if finding.other_tools else ""
        yield replace(finding, evidence=finding.evidence + others)


def _finding(tool: ToolEvidence, evidence: AgentEvidence, cap: int, limit: HarnessLimit | None) -> Finding:
    heavy = _heavy_operations(tool.tool)
    said = (_of_size(tool, cap), _of_operations(tool.tool, heavy), _of_ratio(tool.tool), _of_file(tool))
    worst = max(tool.over_cap, key=lambda row: row["saving_tokens"], default=None)
    lines = " ".join(habits([operation["operation"] for operation in heavy]))
    advice, fix = (
        cap_by_limit(tool, evidence, limit, cap, lines) if limit else cap_by_guard(tool, evidence, cap, lines)
    )
    return Finding(
        kind="bloated" if tool.tool["bloated"] else "heavy_operation",
        name=f"cap-{tool.name}",
        tool=tool.name,
        title="returns too much" if tool.tool["bloated"] else "spends most on a few operations",
        evidence=" ".join(filter(None, said)),
        advice=advice,
        cost=FaultCost.of(tool.over_cap),
        fix=fix,
        operation=heavy[0]["operation"] if heavy else "",
        example=worst["example"] if worst else tool.example,
    )


def _weight(figures: OperationFigures | ToolFigures) -> int:
    return figures["carried_tokens"] or figures["tokens"] or 0


def _heavy_operations(tool: ToolFigures) -> list[OperationFigures]:
    least = max(1, _NOTABLE_OPERATION * _weight(tool))
    heavy = [one for one in tool["operations"] if one["operation"] != OTHER and _weight(one) >= least]
    return heavy[:_OPERATIONS_NAMED]


def _of_size(evidence: ToolEvidence, cap: int) -> str:
    tool = evidence.tool
    of_input = tool["share_of_input"] or 0
    share = f" It is {of_input:.0%} of the input." if of_input >= 0.01 else ""
    if cap == tool["budget"]:
        return f"Results reach {tool['p95_tokens']:,} tokens at p95, over the budget of {cap:,}.{share}"
    cut = sum(row["calls"] for row in evidence.over_cap)
    return f"Results reach {tool['p95_tokens']:,} tokens at p95, and {cut:,} of them are over {cap:,}.{share}"


def _of_operations(tool: ToolFigures, heavy: Sequence[OperationFigures]) -> str:
    # A list of arguments tells the reader something only by its contrast with another.
    if not heavy or len(tool["operations"]) < 2 or ("," in heavy[0]["operation"] and not _of_ratio(tool)):
        return ""
    shares = ", ".join(f"`{one['operation']}` {_weight(one) / _weight(tool):.0%}" for one in heavy)
    return f"By operation: {shares}."


def _of_ratio(tool: ToolFigures) -> str:
    """Names an argument whose absence makes results far larger."""
    if not tool["operations"]:
        return ""
    top, *others = tool["operations"]
    given = set(top["operation"].split(",")) - {NO_ARGUMENTS}
    for other in others:
        names = set(other["operation"].split(",")) - {NO_ARGUMENTS, OTHER}
        ratio = (top["tokens"] / top["calls"]) / max(1, other["tokens"] / other["calls"])
        if names > given and ratio >= _NOTABLE_RATIO:
            return f"Calls without `{','.join(sorted(names - given))}` are {ratio:,.0f} times larger."
    return ""


def _of_file(tool: ToolEvidence) -> str:
    top = max(tool.files, key=lambda file: file["carried_tokens"], default=None)
    share = top["carried_tokens"] / max(1, _weight(tool.tool)) if top else 0
    if top is None or top["calls"] < 2 or share < _NOTABLE_FILE:
        return ""
    said = f"read {top['calls']:,} times, is {min(1, share):.0%} of it."
    return f"`{top['name']}`, {said}" if top["name"] else f"One file, {said} {HOW_TO_NAME_FILES}"
