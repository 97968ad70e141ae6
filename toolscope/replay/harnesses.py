"""Finished agents, whose users own no tool, and the settings that those users do have.

Each setting's name was checked in the harness's own documentation or source. docs/findings.md has the versions.
"""

from __future__ import annotations

from typing import NamedTuple

_CLAUDE = ".claude/settings.json"
_CODEX = "~/.codex/config.toml"
_GEMINI = ".gemini/settings.json"
# Claude Code ignores smaller values.
CLAUDE_LEAST_COMPACT_WINDOW = 100_000


class Cap(NamedTuple):
    """A setting that limits results. `advice` may name `{tokens}`, `{chars}` and `{half_chars}`."""

    tools: str  # a pattern for the tools that it applies to
    advice: str
    least_tokens: int = 0


class Harness(NamedTuple):
    instructions: str = "AGENTS.md"
    caps: tuple[Cap, ...] = ()
    compact: str = "Compact the conversation, or start a new one, when it passes {at:,} tokens."
    keep_cache: str = ""  # how to keep the cache over a pause
    start_caching: str = "Check that the provider, and any gateway in between, supports prompt caching."


HARNESSES = {
    "claude-code": Harness(
        "CLAUDE.md",
        caps=(
            Cap(
                "Bash|PowerShell",
                f'Set `"bashOutputMaxChars": {{chars}}` in {_CLAUDE}; longer output then goes to a file.',
                least_tokens=1000,
            ),
            Cap(
                "Read",
                "Set `CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS={tokens}`, so that larger files are read in parts.",
            ),
            Cap("mcp__.*", "Set `MAX_MCP_OUTPUT_TOKENS={tokens}`, which limits every MCP tool."),
        ),
        compact=f'Set `"autoCompactWindow": {{at}}` in {_CLAUDE}.',
        keep_cache=f'set `"promptCacheTtl": "1h"` in {_CLAUDE}',
        start_caching="Unset `DISABLE_PROMPT_CACHING`, and check that your gateway passes `cache_control` on.",
    ),
    "codex": Harness(
        caps=(Cap(".*", f"Set `tool_output_token_limit = {{tokens}}` in {_CODEX}."),),
        compact=f"Set `model_auto_compact_token_limit = {{at}}` in {_CODEX}.",
    ),
    "mini-swe-agent": Harness(
        "`instance_template` in the agent's YAML",
        caps=(Cap(".*", "In `observation_template`, change 10000 to {chars} and 5000 to {half_chars}."),),
        compact="mini-swe-agent has no setting for this. Override `DefaultAgent.query` to replace `self.messages` "
        "with a summary when the input passes {at:,} tokens.",
        start_caching="For Claude, set `set_cache_control: default_end` under `model` in the agent's YAML.",
    ),
    "gemini-cli": Harness(
        "GEMINI.md",
        caps=(
            Cap(
                "run_shell_command|mcp_.*",
                f"Set `tools.truncateToolOutputThreshold` to {{chars}} in {_GEMINI}.",
            ),
        ),
        compact=f"In {_GEMINI}, set `model.compressionThreshold` to {{at:,}} divided by the model's context window.",
    ),
    "opencode": Harness(
        # Its `read` tool has a fixed limit of its own.
        caps=(Cap("(?!read$).*", "Set `tool_output.max_bytes` to {chars} in opencode.json."),),
        compact="In opencode.json, lower the model's `limit.context`, and any `limit.input`, to about {at:,}.",
    ),
    "openhands": Harness(
        compact="Give the agent an `LLMSummarizingCondenser` with `max_tokens={at}`.",
        start_caching="Set `caching_prompt=True` on the `LLM`, and check that your gateway supports caching.",
    ),
    "pi": Harness(
        compact="In .pi/settings.json, set `compaction.reserveTokens` to the model's context window less {at:,}.",
        keep_cache="set `PI_CACHE_RETENTION=long`",
    ),
    "openclaw": Harness(
        compact="Set `agents.defaults.contextTokens` to {at} in openclaw.json.",
        keep_cache='set `cacheRetention: "long"` in the model\'s `params` in openclaw.json',
    ),
    "cline": Harness(".clinerules"),
    "roo": Harness(
        "a file in .roo/rules",
        compact="In the context settings, set `autoCondenseContextPercent` to {at:,} tokens' share of the window.",
    ),
}


def policies_of(stack: str) -> tuple[str, ...]:
    """The context policies that a user of this stack can set."""
    if stack == "mini-swe-agent" or stack not in HARNESSES:
        return ("mask", "compact")
    return ("compact",)
