"""Finished agents, whose users own no tool: the settings that they have, and what each really does.

A harness with a `version` was run at that version, and `tests/harnesses` compares these facts with its bill.
The settings of the others were only read in their documentation, so no saving is promised for them.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypedDict

Key = tuple[str, ...]


class SettingChange(TypedDict):
    harness: str
    key: list[str]
    value: object
    action: Literal["set", "add"]  # "add" appends the items that the list at `key` lacks


class HarnessLimit(NamedTuple):
    """A setting that cuts results. Its value counts the provider's tokens, unless it has `chars_per_unit`."""

    name: str  # its part of a finding's id
    key: Key
    tools: str  # a pattern for the tools that it cuts
    risk: str
    notice_tokens: int  # what it adds to a result that it cuts
    chars_per_unit: float | None = None
    units_per_token: int = 1  # for choosing a value
    cuts_over: float = 1.0  # the size from which it cuts, and the size that it leaves, as shares of the value
    leaves: float = 1.0
    head: float = 1.0  # the share of what it leaves that is from the result's start; the rest is from its end
    models: str = ".*"  # a pattern for those with which it cuts in this way
    refuses: str = ""  # a pattern for the operations that get an error instead, and must be made again
    also: tuple[tuple[Key, object], ...] = ()  # settings that go with it


class Compaction(NamedTuple):
    """The defaults are those of an agent that sends its whole history to be summarised."""

    key: Key = ()
    buffer_tokens: int = 0  # it compacts this much before the setting's value
    usual_tokens: float = math.inf  # where it compacts by default; a higher value would put that off
    chars_per_token: float | None = None  # by which it estimates the results that it has not yet sent
    prompt_tokens: int = 0  # of the request for the summary
    added_tokens: int = 0  # what stands around the summary afterwards
    keeps_last_turn: bool = False  # the newest call and its result are not summarised
    uncached_models: str = ""  # a pattern for those whose request for a summary misses the cache
    # Set where only the tools and the system prompt stay cached: their size, for a log that does not show it.
    cached_tokens: int | None = None
    masks: bool = False  # past some size it masks old results by itself, which takes no call

    def earliest(self, limit: int) -> int:
        """No smaller request is compacted, however far the estimate of its newest results is out."""
        return limit if self.chars_per_token is None else limit * 2 // 3


class Feature(NamedTuple):
    """A group of tools that a setting turns off."""

    name: str
    key: Key
    parts: tuple[
        str, ...
    ]  # what then leaves the opening prompt: the tools' namespace, and what goes with them


class Harness(NamedTuple):
    instructions: str = "AGENTS.md"
    version: str = ""
    settings_file: str = ""
    limits: tuple[HarnessLimit, ...] = ()
    compaction: Compaction = Compaction()
    main_cache_key: Key = ()  # the cache's lifetime in the main conversation, and in sub-agents
    subagent_cache_key: Key = ()
    deny_key: Key = ()  # a list of tools that are then not sent to the model
    unlist_skill: tuple[Key, str] | None = None  # under this key, a skill with this value is not listed
    needed: tuple[str, ...] = ()  # tools and skills to keep, even where they went unused
    features: tuple[Feature, ...] = ()
    logged_as: Mapping[str, Key] = {}  # for what its log shows of its settings: the setting itself
    start_caching: str = ""
    is_own_code: bool = False  # its users change its code
    # Advice that has not been run. It may name `{at}`, `{chars}` and `{half_chars}`.
    untried_limit: str = ""
    untried_compaction: str = ""
    untried_cache: str = ""


# These call Codex's tools themselves. Later ones write a script that does.
_PLAIN_CODEX_MODELS = r"gpt-5(?:\.[0-5])?(?:-.*)?"

HARNESSES = {
    # `bashOutputMaxChars` is left out on purpose: it cuts the end off a failing command's output, with no notice.
    "claude-code": Harness(
        "CLAUDE.md",
        version="2.1.358",
        settings_file=".claude/settings.json",
        limits=(
            HarnessLimit(
                "read",
                ("env", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"),
                "Read",
                "The model gets the first page of a longer file, and is told how to read on.",
                notice_tokens=128,
                cuts_over=1.09,  # it counts a file before it numbers the lines
                leaves=0.93,
                refuses=".*range",
            ),
            HarnessLimit(
                "mcp",
                ("env", "MAX_MCP_OUTPUT_TOKENS"),
                "mcp__.*",
                "The model gets the start of a longer result of any MCP tool, and is told to ask for less.",
                notice_tokens=65,
                chars_per_unit=4,
                # With a file, the model gets no data and is told to read all of the file, which saves nothing.
                also=((("env", "ENABLE_MCP_LARGE_OUTPUT_FILES"), "false"),),
            ),
        ),
        compaction=Compaction(
            ("autoCompactWindow",),
            buffer_tokens=33_000,
            usual_tokens=367_000,
            chars_per_token=2.15,
            prompt_tokens=1130,
            added_tokens=500,
            keeps_last_turn=True,
            cached_tokens=9600,
        ),
        main_cache_key=("promptCacheTtl",),
        subagent_cache_key=("subagentPromptCacheTtl",),
        deny_key=("permissions", "deny"),
        unlist_skill=(("skillOverrides",), "user-invocable-only"),
        needed=(
            *("Read", "Edit", "Write", "Bash", "PowerShell", "Grep", "Glob", "Agent", "Task", "TaskOutput"),
            *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "WaitForMcpServers"),
            *("ToolSearch", "Skill", "/workflow-authoring"),  # without one of these, the opening grows
        ),
        logged_as={"read_max_tokens": ("env", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS")},
        start_caching="Unset `DISABLE_PROMPT_CACHING`, and check that your gateway passes `cache_control` on.",
    ),
    "codex": Harness(
        version="0.177.4",
        settings_file=".codex/config.toml",
        limits=tuple(
            HarnessLimit(
                "",
                ("tool_output_token_limit",),
                tools,
                "The model gets the start and the end of any longer result, and is told of the cut.",
                notice_tokens=10,
                head=0.5,
                chars_per_unit=chars_per_unit,
                models=models,
            )
            for tools, models, chars_per_unit in (
                ("(?!mcp__).*", _PLAIN_CODEX_MODELS, 4.1),
                (".*", ".*", 4.8),
            )
        ),
        compaction=Compaction(
            ("model_auto_compact_token_limit",),
            usual_tokens=244_800,
            chars_per_token=4,
            prompt_tokens=90,
            added_tokens=80,
            uncached_models=_PLAIN_CODEX_MODELS,
        ),
        features=(
            Feature(
                "agents",
                ("agents", "enabled"),
                ("collaboration", "list_agent_models", "multi_agent_role", "multi_agent_mode"),
            ),
        ),
        logged_as={"tool_output_token_limit": ("tool_output_token_limit",)},
    ),
    # `model.compressionThreshold` is left out on purpose: it does nothing while one prompt is being worked on.
    "gemini-cli": Harness(
        "GEMINI.md",
        version="0.72.0",
        settings_file=".gemini/settings.json",
        limits=(
            HarnessLimit(
                "",
                ("tools", "truncateToolOutputThreshold"),
                "run_shell_command",
                "The model gets both ends of a longer result, and the name of a file that has all of it.",
                notice_tokens=80,
                head=0.2,
                chars_per_unit=1,
                units_per_token=4,
            ),
        ),
        compaction=Compaction(keeps_last_turn=True, masks=True),
    ),
    "opencode": Harness(
        version="1.19.5",
        settings_file="opencode.json",
        limits=(
            HarnessLimit(
                "",
                ("tool_output", "max_bytes"),
                "(?!read$).*",
                "The model gets one end of a longer result, and the name of a file that has all of it.",
                notice_tokens=35,
                head=0,
                chars_per_unit=1,
                units_per_token=4,
            ),
        ),
        untried_compaction="In opencode.json, lower the model's `limit.context` to {at:,} plus its room for output.",
    ),
    "mini-swe-agent": Harness(
        "`instance_template` in the agent's YAML",
        is_own_code=True,
        untried_limit="In `observation_template`, change 10000 to {chars} and 5000 to {half_chars}.",
        start_caching="Set `set_cache_control: default_end` under `model` in the agent's YAML.",
    ),
    "openhands": Harness(
        untried_compaction="Give the agent an `LLMSummarizingCondenser` with `max_tokens={at}`.",
        start_caching="Set `caching_prompt=True` on the `LLM`, and check that your gateway supports caching.",
    ),
    "pi": Harness(
        untried_compaction="In .pi/settings.json, set `compaction.reserveTokens` to the model's context window "
        "less {at:,}.",
        untried_cache="Set `PI_CACHE_RETENTION=long`.",
    ),
    "openclaw": Harness(
        untried_compaction="Set `agents.defaults.contextTokens` to {at} in openclaw.json.",
        untried_cache='Set `cacheRetention: "long"` in the model\'s `params` in openclaw.json.',
    ),
    "cline": Harness(".clinerules"),
    "roo": Harness(
        "a file in .roo/rules",
        untried_compaction="In the context settings, set `autoCondenseContextPercent` to {at:,} tokens' share of "
        "the window.",
    ),
}
_OWN_CODE = Harness("the system prompt", is_own_code=True)


def harness_of(stack: str) -> Harness:
    """An agent that is written by hand or on a framework has no settings, but its user can change its code."""
    return HARNESSES.get(stack, _OWN_CODE)


def change(stack: str, key: Key, value: object) -> SettingChange:
    return {
        "harness": stack,
        "key": list(key),
        "value": str(value) if key[0] == "env" else value,
        "action": "add" if isinstance(value, list) else "set",
    }


def describe_changes(changes: list[SettingChange]) -> str:
    """A sentence with the lines to write, for the settings of one harness."""
    file = HARNESSES[changes[0]["harness"]].settings_file
    said = []
    for one in changes:
        *parents, name = one["key"]
        value, within = json.dumps(one["value"], ensure_ascii=False), ".".join(parents)
        if one["action"] == "add":
            said.append(f"add `{value[1:-1]}` to `{'.'.join(one['key'])}`")
        elif file.endswith(".toml"):
            said.append(f"set `{'.'.join(one['key'])} = {value}`")
        else:
            said.append(f'set `"{name}": {value}`' + (f" under `{within}`" if within else ""))
    return f"In {file}, {' and '.join(said)}."
