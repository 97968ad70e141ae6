"""The CI gate: budgets, loops, stalls and growth against a baseline."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from toolscope.errors import ToolscopeError
from toolscope.figures import number, percent
from toolscope.report.headline import Figures
from toolscope.report.notes import notes_for
from toolscope.report.summary import summarise
from toolscope.settings import Settings
from toolscope.store.queries import Selection

# Growth by fewer tokens is noise, whatever share it is of a tiny result.
_NOISE_TOKENS = 20


class ToolBaseline(msgspec.Struct):
    p95_tokens: int | None


class Baseline(msgspec.Struct):
    format: int
    input_tokens_per_resolved_task: int | None
    tools: dict[str, ToolBaseline]


class Check(NamedTuple):
    subject: str
    measure: str
    value: str
    limit: str
    passed: bool


def figures_to_check(selection: Selection, settings: Settings) -> Figures:
    """The report without its findings, which take most of its time."""
    summary = summarise(selection, settings)
    return {**summary.headline, "tools": summary.tools, "notes": notes_for(selection, summary, settings)}


def write_baseline(path: Path, report: Figures) -> None:
    tools = {tool["tool"]: ToolBaseline(tool["p95_tokens"]) for tool in report["tools"]}
    baseline = Baseline(1, report["input_tokens_per_resolved_task"], dict(sorted(tools.items())))
    try:
        path.write_text(json.dumps(msgspec.to_builtins(baseline), indent=2) + "\n", "utf-8")
    except OSError as error:
        raise ToolscopeError(f"Cannot write the baseline {path}: {error.strerror}") from None


def read_baseline(path: Path) -> Baseline:
    try:
        baseline = msgspec.convert(json.loads(path.read_bytes()), Baseline)
    except OSError as error:
        raise ToolscopeError(
            f"Cannot read the baseline {path}: {error.strerror}. `toolscope check --write-baseline` writes one."
        ) from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ToolscopeError(f"{path} is not a toolscope baseline: {error}") from None
    if baseline.format != 1:
        raise ToolscopeError(f"{path} has baseline format {baseline.format}; this release reads format 1.")
    return baseline


def run_checks(report: Figures, baseline: Baseline | None, settings: Settings) -> list[Check]:
    """Failures first."""
    checks = [*_budgets(report), *(_growth(report, baseline, settings.check.max_growth) if baseline else ())]
    if not any(tool["max_tokens"] is not None for tool in report["tools"]):
        checks.append(Check("store", "measured tool results", "0", "at least 1", False))
    for kind, most in (("loop", settings.check.max_loops), ("stall", settings.check.max_stalls)):
        if most is not None:
            found = report[f"{kind}_count"]
            checks.append(Check("all tasks", f"{kind}s", number(found), number(most), found <= most))
    return sorted(checks, key=lambda check: check.passed)


def to_markdown(checks: list[Check], report: Figures) -> str:
    failed = sum(not check.passed for check in checks)
    lines = [
        f"### toolscope check: {f'{failed} of {len(checks)} failed' if failed else 'passed'}",
        "",
        "| | What | Measure | Value | Limit |",
        "|---|---|---|--:|--:|",
        *(
            f"| {'ok' if check.passed else '**FAIL**'} | {_code(check.subject)} | {check.measure} "
            f"| {check.value} | {check.limit} |"
            for check in checks
        ),
    ]
    doubts = [
        note for note in report["notes"] if note["kind"] in ("dropped", "estimated", "unsized", "from_usage")
    ]
    return "\n".join([*lines, *(f"\n> {note['text']}" for note in doubts)]) + "\n"


def _budgets(report: Figures) -> Iterator[Check]:
    for tool in report["tools"]:
        if tool["max_tokens"] is not None:
            largest, budget = tool["max_tokens"], tool["budget"]
            yield Check(
                tool["tool"],
                "tokens in the largest result",
                number(largest),
                number(budget),
                largest <= budget,
            )


def _growth(report: Figures, baseline: Baseline, allowed: float) -> Iterator[Check]:
    pairs = [
        (tool["tool"], "tokens at p95", tool["p95_tokens"], baseline.tools[tool["tool"]].p95_tokens)
        for tool in report["tools"]
        if tool["tool"] in baseline.tools and tool["p95_tokens"] is not None
    ]
    key = "input_tokens_per_resolved_task"
    pairs.append(("all tasks", key.replace("_", " "), report[key], baseline.input_tokens_per_resolved_task))
    for subject, measure, now, before in pairs:
        if before is None:
            continue
        limit = max(before * (1 + allowed), before + _NOISE_TOKENS)
        change = f" ({percent(now / before - 1, signed=True)})" if now is not None and before else ""
        # A figure that the baseline has and this run lacks, as when nothing was resolved, is no pass.
        passed = now is not None and now <= limit
        yield Check(subject, f"{measure}, against {before:,}", number(now) + change, number(limit), passed)


def _code(text: str) -> str:
    """A name as a code span, in which Markdown, HTML and mentions are inert."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
