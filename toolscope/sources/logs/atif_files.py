"""The other files of a Harbor trial: its result, the rest of its trajectory, and the agent's own logs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.sources.files import UnreadableFile, open_utf8, plain_name
from toolscope.sources.source import Source

_IS_ATIF = re.compile(rb'"schema_version":\s*"(?:ATIF-|1\.\d)')
_REFERENCE = re.compile(rb'"(?:trajectory_path|continued_trajectory_ref)":\s*"([^"]{1,1000})"')
_SESSION = re.compile(rb'"(?:session_id|sessionId|sessionID|thread_id|id)":\s*"([\w-]{16,100})"')
_OWN_SESSION = re.compile(rb'"session_id":\s*"([\w-]{16,100})"')
_HEAD_BYTES = 2**16


def result_of(run: dict[str, Any], source: Source) -> Any:
    """The trial's `result.json`. It belongs to `trajectory.json`, or to a file whose total it repeats."""
    folder, total = source.path.resolve().parent, lookup(run, "final_metrics.total_prompt_tokens")
    for place in (folder, folder.parent) if folder.name == "agent" else (folder,):
        result = source.beside(place / "result.json")
        repeats = total and total == lookup(result, "agent_result.n_input_tokens")
        if lookup(result, "task_name", "trial_name") and (source.stem == "trajectory" or repeats):
            return result
    return None


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    named = (
        path for path in paths if re.search("traj|atif", path.name) and plain_name(path).endswith(".json")
    )
    trajectories = {path for path in named if _IS_ATIF.search(_read(path, _HEAD_BYTES))}
    if not trajectories:
        return
    referred, sessions = set(), set()
    for path in trajectories:
        text = _read(path)
        names = (Path(found.decode(errors="replace")).name for found in _REFERENCE.findall(text))
        referred |= {path.parent / name for name in names} - {path}
        sessions.update(_OWN_SESSION.findall(text[:_HEAD_BYTES])[:1])
    folders = {path.parent for path in trajectories}
    # All else in a trial is its settings, its verifier's output, or the log that the trajectory was made from.
    trials = {
        folder.parent
        for folder in folders
        if folder.name == "agent" and (folder.parent / "result.json").exists()
    }
    trials |= {folder for folder in folders if folder.name == "agent"}
    for path in paths:
        if path in trajectories:
            is_side = path in referred
        elif path.name == "result.json" or not trials.isdisjoint(path.parents):
            is_side = path.parent in folders or not trials.isdisjoint(path.parents)
        else:
            head = _read(path, _HEAD_BYTES)
            is_side = not _IS_ATIF.search(head) and not sessions.isdisjoint(_SESSION.findall(head))
        if is_side:
            yield path


def _read(path: Path, enough: float = float("inf")) -> bytes:
    data = bytearray()
    if path.is_file():  # a pipe can be read only once
        with suppress(UnreadableFile), open_utf8(path) as lines:
            while len(data) < enough and (line := next(lines, None)):
                data += line
    return bytes(data)
