"""The text of every tool result in a folder of real runs, for the benchmarks that study text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolscope.measure import snapshot


def real_results(data: Path) -> dict[str, list[str]]:
    return {
        "tau2": list(_tau2(data / "tau2")),
        "mini-swe-agent/first": list(_mini_swe_agent(data / "mini-swe-agent" / "first")),
        "mini-swe-agent/rerun": list(_mini_swe_agent(data / "mini-swe-agent" / "rerun")),
        "claude-code": list(_claude_code(data / "claude-code")),
        "codex": list(_codex(data / "codex")),
    }


def _text(value: Any) -> str:
    content = snapshot(value)
    return content.text() if content else ""


def _rows(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.rglob("*.jsonl")):
        yield from (json.loads(line) for line in path.read_bytes().splitlines() if line.strip())


def _tau2(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*.json")):
        for run in json.loads(path.read_bytes())["simulations"]:
            yield from (_text(turn["content"]) for turn in run["messages"] if turn["role"] == "tool")


def _mini_swe_agent(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*.json")):
        for message in json.loads(path.read_bytes())["messages"]:
            if "raw_output" in message.get("extra", {}):
                yield _text(message["content"])


def _claude_code(folder: Path) -> Iterator[str]:
    for row in _rows(folder):
        blocks = row["message"]["content"] if row.get("type") == "user" else ""
        if isinstance(blocks, list):
            yield from (_text(block.get("content", "")) for block in blocks if block["type"] == "tool_result")


def _codex(folder: Path) -> Iterator[str]:
    for row in _rows(folder):
        item = row.get("payload", row)
        if str(item.get("type")).endswith("_call_output"):
            yield _text(item["output"])
