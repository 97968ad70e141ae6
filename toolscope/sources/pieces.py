"""Says whose a message's text is: the user's, the model's, or the harness's, and then of what kind.

Harnesses send their own text in the user's role, and mark it only by its wording. A kind is always one of the
names here, never taken from the text, and the only other names kept are those of instruction files.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolscope.measure import Measurer
from toolscope.measure.fingerprint import digest_texts
from toolscope.measure.known import word_set
from toolscope.records import Piece
from toolscope.sources.messages import MessageText

# Stands for a turn in which only the harness spoke. Its counters and clocks say nothing new to the model.
HARNESS_SPOKE = 1

_INJECTED_TAGS = word_set("""
    task-notification local-command-caveat local-command-stdout local-command-stderr bash-stdout ide_opened_file
    ide_selection ide_diagnostics user-prompt-submit-hook environment_context codex_internal_context goal_context
    turn_aborted subagent_notification permissions collaboration_mode multi_agent_role multi_agent_mode
    model_switch hook_prompt skill environment_details session_context
""")
_KINDS = {
    **{tag: ("injected", tag) for tag in _INJECTED_TAGS},
    "skills_instructions": ("listings", "skills"),
    "plugins_instructions": ("listings", "plugins"),
    "apps_instructions": ("listings", "apps"),
    "user_instructions": ("instructions", "AGENTS.md"),
}
_OPENINGS = {
    "# AGENTS.md instructions": ("instructions", "AGENTS.md"),
    "<tools>\nDeferred tool": ("listings", "deferred tools"),
    "The following skills are available": ("listings", "skills"),
    "The following deferred tools": ("listings", "deferred tools"),
    "Available agent types": ("listings", "agents"),
    "Base directory for this skill:": ("injected", "skill"),
    "Stop hook feedback:": ("injected", "stop_hook"),
    "This session is being continued from a previous conversation": ("summaries", ""),
    "Another language model started to solve this problem": ("summaries", ""),
}
_TAG = re.compile(r"<([\w-]{1,40})[ >]")
_ENTRY = re.compile(r"^- ([\w.:/@+-]{1,100}?)(?:: |$)", re.MULTILINE)
REMINDER_START, REMINDER_END = "<system-reminder>", "</system-reminder>"
_INSTRUCTION_FILE = re.compile(
    r"^Contents of (?:[^\n]{0,400}[/\\])?([^\n/\\]{1,80}\.md) \((?:project|user|org|managed|auto)[^\n]{0,200}\):$",
    re.MULTILINE,
)


class Said(NamedTuple):
    """Text whose part is known. It is estimated when it is not worded as it was sent."""

    part: str
    name: str
    text: str
    estimated: bool = False


def said_in(message: MessageText, otherwise: tuple[str, str] | None = None) -> Iterator[Said]:
    """`otherwise` is the part and name of text that no wording gives away, where the role does not tell."""
    role, text = message
    if role == "assistant":
        yield Said("replies", "", text)
        return
    otherwise = otherwise or ("system" if role in ("system", "developer") else "user", "")
    # A system prompt may describe reminders, and a summary may have one inside it.
    is_whole = _by_opening(text, otherwise).part in ("system", "summaries")
    position = 0
    while not is_whole and (start := text.find(REMINDER_START, position)) >= 0:
        if (end := text.find(REMINDER_END, start)) < 0:
            break
        if text[position:start].strip():
            yield _by_opening(text[position:start], otherwise)
        position = end + len(REMINDER_END)
        yield from _in_reminder(text[start:position])
    if text[position:].strip():
        yield _by_opening(text[position:], otherwise)


def _in_reminder(text: str) -> Iterator[Said]:
    """A reminder that holds instruction files is split among them. The first takes the words before it."""
    files = list(_INSTRUCTION_FILE.finditer(text))
    if not files:
        yield _by_opening(text, ("injected", "system-reminder"))
    starts = [0, *(file.start() for file in files[1:]), len(text)]
    for file, start, end in zip(files, starts, starts[1:], strict=False):
        yield Said("instructions", file[1], text[start:end])


def listed_entries(listing: str) -> list[tuple[str, str]]:
    """The name and the text of each entry of a list of skills or agents."""
    starts = list(_ENTRY.finditer(listing))
    ends = [*(start.start() for start in starts[1:]), len(listing)]
    return [
        (start[1], listing[start.start() : end].rstrip()) for start, end in zip(starts, ends, strict=False)
    ]


def measured(measurer: Measurer, said: Iterable[Said]) -> list[Piece]:
    """A piece that is only named counts at least one token, so that the analysis sees it arrive."""
    return [Piece(part, name, max(vague, measurer.repeated(text)), vague) for part, name, text, vague in said]


def summed(*pieces: Piece) -> tuple[Piece, ...]:
    """One piece for each part and name. Negative tokens take away."""
    sums: dict[tuple[str, str, bool], int] = {}
    for piece in pieces:
        key = piece.part, piece.name, piece.estimated
        sums[key] = sums.get(key, 0) + piece.tokens
    return tuple(
        Piece(part, name, tokens, vague) for (part, name, vague), tokens in sums.items() if tokens > 0
    )


def with_speech(digest: int, said: Said) -> int:
    """Continue the hash of what the model was told between two calls, as `ModelCall.user_digest`."""
    if said.part in ("user", "system"):
        return digest_texts(0 if digest == HARNESS_SPOKE else digest, said.text)
    return digest or (HARNESS_SPOKE if said.part == "injected" else 0)


def _by_opening(text: str, otherwise: tuple[str, str]) -> Said:
    head = text[:200].lstrip().removeprefix(REMINDER_START).lstrip()
    if (tag := _TAG.match(head)) and tag[1] in _KINDS:
        return Said(*_KINDS[tag[1]], text)
    return Said(*next((kind for start, kind in _OPENINGS.items() if head.startswith(start)), otherwise), text)
