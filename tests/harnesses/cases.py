"""The work on which each piece of advice is tried."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tomlkit
from harnesses.rig import ClaudeCode, Codex, GeminiCli, Opencode, mcp_server, source
from harnesses.script import Pause, Script
from scripted_model import Call, Think

LARGE_OPENING = {ClaudeCode: 35_000, Codex: 8000, GeminiCli: 20_000, Opencode: 20_000}  # Codex reads no more
INSTRUCTIONS = {ClaudeCode: "CLAUDE.md", Codex: "AGENTS.md", GeminiCli: "GEMINI.md", Opencode: "AGENTS.md"}
SUMMARY_TOKENS = 5000


class Case(NamedTuple):
    name: str
    finding: str  # its id, less the harness; empty for all that can be applied
    kind: type
    steps: Callable  # from the harness to the steps of one agent
    files: dict
    subagents: int = 0  # each takes the same steps as the main agent
    tasks: int = 1
    options: dict = {}  # noqa: RUF012
    react: Callable | None = None
    by_hand: Callable | None = None  # follows advice that changes no setting
    advised: bool = True  # if not, following it would lose money or gain next to nothing
    summary_tokens: int = SUMMARY_TOKENS

    def harness(self, folder):
        harness = self.kind(folder, self.files, **self.options)
        if self.kind is Codex:
            harness.trust_project()
        return harness

    def script(self, harness):
        subagents = {f"Survey part {number}.": self.steps(harness) for number in range(self.subagents)}
        steps = [*map(harness.delegate, subagents), *self.steps(harness)]
        return Script(steps, subagents=subagents, summary_tokens=self.summary_tokens, react=self.react)


def variants(case):
    """With a small opening, with a large one, and with a sub-agent."""
    instructions = {INSTRUCTIONS[case.kind]: source(LARGE_OPENING[case.kind], seed=999)}
    yield case
    yield case._replace(name=f"{case.name}, large opening", files=case.files | instructions)
    yield case._replace(name=f"{case.name}, sub-agent", subagents=1)


def sources(sizes):
    return {f"part{number}.py": source(tokens, number) for number, tokens in enumerate(sizes)}


def reading(files, harness):
    return [harness.read(name) for name in files]


def printing(files, harness):
    return [harness.shell(f"cat {name}") for name in files]


def thinking(files, harness):
    return [Think(1500, step) for step in reading(files, harness)]


def pausing(files, harness):
    return [
        (step, Pause(600)) if index % 3 == 2 else step for index, step in enumerate(reading(files, harness))
    ]


def listing_rows(tool, harness):
    return [Call(tool, count=count) for count in (600, 60, 500, 650, 40, 550, 620, 50, 640, 30, 20)]


def read_on(request):
    """Fetches the rest of a file that Claude Code has cut, a page in each turn."""
    notice = re.search(
        r"PARTIAL view . (\S+):.* of (\d+) total.*offset=(\d+) limit=(\d+)", request.blocks[-1].text
    )
    if notice:
        path, (lines, offset, limit) = notice[1], map(int, notice.groups()[1:])
        return [
            Call("Read", file_path=path, offset=start, limit=limit) for start in range(offset, lines, limit)
        ]


def shorten_instructions(harness, finding):
    (tokens,) = re.findall(r"to ([\d,]+) tokens", finding["advice"])
    harness.write(INSTRUCTIONS[type(harness)], source(int(tokens.replace(",", "")), seed=999))


LONG = sources([3000] * 90)
SHORTER = sources([3000] * 70)
UNEVEN = sources([6000, 400, 9000, 7000, 300, 8000, 500, 6500, 200, 9000, 300, 400])
PAST_THE_WINDOW = sources([18_000, 400] * 22)
MIXED = sources([9000, 1500, 300, 2500] * 12)
FEW = sources([800] * 12)
WITH_CUTS = UNEVEN | {"big.py": source(30_000), "bigger.py": source(32_000), "biggest.py": source(34_000)}
ROWS = {".mcp.json": {"mcpServers": {"rows": mcp_server(tools=30)}}}
EAGER = {".claude/settings.json": {"env": {"ENABLE_TOOL_SEARCH": "false"}}}
SKILLS = {
    f".claude/skills/job{number}/SKILL.md": f"---\ndescription: {'Ships the shop to staging. ' * 12}\n---\nShip.\n"
    for number in range(20)
}
SERVER = mcp_server()
CODEX_ROWS = {
    ".codex/config.toml": tomlkit.dumps(
        {"mcp_servers": {"rows": SERVER | {"required": True, "default_tools_approval_mode": "approve"}}}
    )
}
OPENCODE_ROWS = {
    "opencode.json": {"mcp": {"rows": {"type": "local", "command": [SERVER["command"], *SERVER["args"]]}}}
}
GPT_5 = {"model": "gpt-5.5"}


def _case(name, finding, kind, steps, files, more=None, **options):
    return Case(name, finding, kind, partial(steps, files), files | (more or {}), **options)


def _instructions(name, kind):
    more = {INSTRUCTIONS[kind]: source(LARGE_OPENING[kind], seed=999)}
    return _case(name, "instructions", kind, reading, FEW, more, subagents=1, by_hand=shorten_instructions)


CASES = [
    *variants(_case("Claude Code, compaction", "compact", ClaudeCode, reading, LONG)),
    _case("Claude Code, compaction, thinking", "compact", ClaudeCode, thinking, SHORTER),
    *variants(_case("Claude Code, Read limit", "cap-read", ClaudeCode, reading, UNEVEN)),
    _case("Claude Code, Read limit, past a compaction", "cap-read", ClaudeCode, reading, PAST_THE_WINDOW),
    _case(
        "Claude Code, Read limit, reads on",
        "cap-read",
        ClaudeCode,
        reading,
        WITH_CUTS,
        react=read_on,
        advised=False,
    ),
    *variants(
        Case("Claude Code, MCP limit", "cap-mcp", ClaudeCode, partial(listing_rows, "mcp__rows__rows"), ROWS)
    ),
    *variants(_case("Claude Code, one-hour cache", "cache-1h", ClaudeCode, pausing, FEW)),
    *variants(_case("Claude Code, unused tools", "unused-tools", ClaudeCode, reading, FEW, tasks=6)),
    _case(
        "Claude Code, unused MCP server", "unused-servers", ClaudeCode, reading, FEW, ROWS | EAGER, tasks=6
    ),
    _case(
        "Claude Code, unused skills", "unused-skills", ClaudeCode, reading, FEW, SKILLS, tasks=6, subagents=1
    ),
    _instructions("Claude Code, shorter instructions", ClaudeCode),
    _case("Claude Code, all together", "", ClaudeCode, pausing, MIXED, subagents=1),
    *variants(_case("Codex, compaction", "compact", Codex, reading, SHORTER)),
    _case("Codex, compaction, gpt-5.5", "compact", Codex, reading, SHORTER, options=GPT_5),
    *variants(_case("Codex, output limit", "cap", Codex, printing, UNEVEN)),
    _case("Codex, output limit, gpt-5.5", "cap", Codex, printing, UNEVEN, options=GPT_5),
    Case(
        "Codex, output limit, MCP",
        "cap",
        Codex,
        partial(listing_rows, "mcp__rows/rows"),
        CODEX_ROWS,
        options=GPT_5,
    ),
    _case("Codex, unused sub-agents", "unused-agents", Codex, reading, FEW, tasks=6),
    _instructions("Codex, shorter instructions", Codex),
    *variants(_case("Gemini CLI, output limit", "cap", GeminiCli, printing, UNEVEN)),
    _case("Gemini CLI, output limit, past its own masking", "cap", GeminiCli, printing, sources([6000] * 28)),
    *variants(_case("opencode, output limit", "cap", Opencode, printing, UNEVEN)),
    Case("opencode, output limit, MCP", "cap", Opencode, partial(listing_rows, "rows_rows"), OPENCODE_ROWS),
]
