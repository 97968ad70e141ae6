"""Faults that show in single results. `analysis/detect/judges.py` finds them, and this table words them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from toolscope.analysis.detect.judges import LARGE_RESULT_TOKENS, LONG_LIST_ROWS, PAGE_ROWS, PREVIEW_TOKENS
from toolscope.findings.advice import tool_advice
from toolscope.findings.evidence import Evidence, ToolEvidence
from toolscope.findings.finding import Finding, Summed, matters, summed
from toolscope.replay.harnesses import HARNESSES


class _Fault(NamedTuple):
    title: str
    evidence: str  # may name `{results}` and `{share}`
    owner: str  # a change to the tool's code
    line: str = ""  # an instruction to the agent, which may name `{tool}`
    proxy: str = ""  # the MCP proxy's flags
    of_format: bool = False


_FAULTS = {
    "tsv": _Fault(
        "repeats its field names in every row",
        "Uniform rows in {results} would be {share:.0%} smaller as TSV.",
        "Send the rows as TSV, which names each field once. guard.table does it without loss.",
        "Print lists of JSON rows as TSV, for example with jq -r and @tsv.",
        of_format=True,
    ),
    "pretty_json": _Fault(
        "pays for indentation",
        "Indentation is {share:.0%} of the JSON in {results}.",
        'Serialise without indentation: `json.dumps(value, separators=(",", ":"))`. '
        "For uniform rows, guard.table saves more.",
        "Print JSON without indentation, for example with jq -c.",
        of_format=True,
    ),
    "externalise": _Fault(
        "returns results too large to carry",
        f"{{results}} had over {LARGE_RESULT_TOKENS:,} tokens. The saving is for a preview of {PREVIEW_TOKENS}.",
        "Write the result to a file and return a preview with a reference. guard.spill does that, and has a "
        "tool to read it back.",
        "Send long output to a file, and search that file instead of reading all of it.",
        f"--spill --max-tokens {PREVIEW_TOKENS}",
    ),
    "unbounded_list": _Fault(
        "returns lists with no limit",
        f"Lists of {LONG_LIST_ROWS} rows or more came with no total or cursor in {{results}}. "
        f"The saving is for pages of {PAGE_ROWS}.",
        "Return a page with the total and a cursor. guard.page adds them; guard.refuse asks the model for a "
        "filter instead.",
        f"Ask {{tool}} for at most {PAGE_ROWS} rows, and filter before listing.",
        "--spill",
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
        "the agent and to caches. guard.table(fields=[...]) drops them from rows.",
    ),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    for tool in evidence.tools:
        for kind, fault in _FAULTS.items():
            if not (rows := evidence.sums(tool.name, kind)):
                continue
            found = summed(rows, tool)
            if not _is_worth_saying(kind, tool, found, evidence):
                continue
            line = fault.line.format(tool=tool.name)
            advice = tool_advice(tool.stack, tool.over_mcp, owner=fault.owner, line=line, proxy=fault.proxy)
            yield Finding(
                kind=kind,
                tool=tool.name,
                title=fault.title,
                evidence=fault.evidence.format(results=found.results, share=found.share),
                advice=advice if line else fault.owner,
                saving=found.saving,
                lossless=fault.of_format or kind == "volatile",
                operation=found.operation,
                example=found.example,
                example_flag="refetched" if kind == "volatile" else "",
            )


def _is_worth_saying(kind: str, tool: ToolEvidence, found: Summed, evidence: Evidence) -> bool:
    built_in = tool.stack in HARNESSES and not tool.over_mcp
    if kind == "volatile":  # the user of a harness cannot change what its own tools print
        return not built_in and (bool(tool.tool["looping_calls"]) or matters(found.saving, evidence))
    if kind == "externalise" and built_in and tool.tool["bloated"]:
        return False  # a harness's user has one fix for both: the limit that `bloated` advises
    return matters(found.saving, evidence, tool if _FAULTS[kind].of_format else None)
