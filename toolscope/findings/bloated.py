"""A tool that returns too much, or some operations of which do. The saving is for a cap on its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolscope.analysis.detect.judges import WORTH_RESHAPING_TOKENS
from toolscope.findings.advice import cap_setting, habits, instruction, size_instruction, tool_advice
from toolscope.findings.evidence import Evidence, OperationFigures, ToolEvidence, ToolFigures
from toolscope.findings.finding import (
    HOW_TO_NAME_FILES,
    Finding,
    Saving,
    matters,
)
from toolscope.measure.operations import NO_ARGUMENTS, OTHER
from toolscope.plural import count
from toolscope.replay.harnesses import HARNESSES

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
    return (
        round(p95, -2)
        if notable and len(tool["operations"]) > 1 and p95 >= 2 * WORTH_RESHAPING_TOKENS
        else None
    )


def _share_outside_loops(tool: ToolFigures, carried_in_loops: int) -> float:
    """What a loop repeats is the loop's fault, not the size's."""
    return (tool["share_of_input"] or 0) * (1 - carried_in_loops / max(1, tool["carried_tokens"] or 0))


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        cap, saving, heavy = cap_for(tool), Saving.of(tool.over_cap), _heavy_operations(tool.tool)
        if cap is None or not (tool.tool["bloated"] or (heavy and matters(saving, evidence))):
            continue
        said = (
            _of_size(tool, cap),
            _of_operations(tool.tool, heavy),
            _of_ratio(tool.tool),
            _of_file(tool),
        )
        worst = max(tool.over_cap, key=lambda row: row["saving_tokens"], default=None)
        yield Finding(
            kind="bloated" if tool.tool["bloated"] else "heavy_operation",
            tool=tool.name,
            title="returns too much" if tool.tool["bloated"] else "spends most on a few operations",
            evidence=" ".join(filter(None, said)),
            advice=_advice(tool, [it["operation"] for it in heavy], cap),
            saving=saving,
            lossless=False,
            operation=heavy[0]["operation"] if heavy else "",
            example=worst["example"] if worst else tool.example,
        )


def _weight(figures: OperationFigures | ToolFigures) -> int:
    return figures["carried_tokens"] or figures["tokens"] or 0


def _heavy_operations(tool: ToolFigures) -> list[OperationFigures]:
    least = max(1, _NOTABLE_OPERATION * _weight(tool))
    heavy = [it for it in tool["operations"] if it["operation"] != OTHER and _weight(it) >= least]
    return heavy[:_OPERATIONS_NAMED]


def _of_size(evidence: ToolEvidence, cap: int) -> str:
    tool = evidence.tool
    share = (
        f" It is {tool['share_of_input']:.0%} of the input." if (tool["share_of_input"] or 0) >= 0.01 else ""
    )
    if cap == tool["budget"]:
        return f"Results reach {tool['p95_tokens']:,} tokens at p95, over the budget of {cap:,}.{share}"
    cut = sum(row["calls"] for row in evidence.over_cap)
    return (
        f"Results reach {tool['p95_tokens']:,} tokens at p95.{share} The saving is for a cap of {cap:,} tokens, "
        f"which cuts {cut:,} of {count(tool['calls'], 'result')}."
    )


def _of_operations(tool: ToolFigures, heavy: Sequence[OperationFigures]) -> str:
    # A list of arguments tells the reader something only by its contrast with another.
    if not heavy or len(tool["operations"]) < 2 or ("," in heavy[0]["operation"] and not _of_ratio(tool)):
        return ""
    shares = ", ".join(f"`{it['operation']}` {_weight(it) / _weight(tool):.0%}" for it in heavy)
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
    top = max(tool.files, key=lambda it: it["carried_tokens"], default=None)
    if (
        top is None
        or top["calls"] < 2
        or (share := top["carried_tokens"] / max(1, _weight(tool.tool))) < _NOTABLE_FILE
    ):
        return ""
    said = f"read {top['calls']:,} times, is {min(1, share):.0%} of it."
    return f"`{top['name']}`, {said}" if top["name"] else f"One file, {said} {HOW_TO_NAME_FILES}"


def _advice(tool: ToolEvidence, operations: Sequence[str], cap: int) -> str:
    cut = tool.tool["truncated_calls"] > tool.tool["calls"] / 10
    setting = cap_setting(tool.stack, tool.name, cap)
    lines = " ".join(habits(operations))
    if tool.stack in HARNESSES and not tool.over_mcp:
        line = lines or size_instruction(tool.name, cap)
        return f"{setting} {instruction(tool.stack, line)}".strip()
    if cut:
        owner = (
            "It is cut already, so do not cut it more: add filters, or a tool that returns counts. "
            "guard.page returns one part, and tells the agent how to ask for the rest."
        )
    else:
        owner = (
            "Return less: add filters and a default limit, or a tool that returns counts. Until then, "
            f"guard.trim(max_tokens={cap}) caps it and tells the model so."
        )
    if lines:
        owner += f" Add to the system prompt: `{lines}`"
    advice = tool_advice(
        tool.stack, tool.over_mcp, owner=owner, line=lines, proxy=f"--spill --max-tokens {cap}"
    )
    return f"{setting} Or: {advice}" if setting else advice
