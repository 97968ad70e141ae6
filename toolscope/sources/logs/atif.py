"""Trajectories in ATIF, as Harbor writes them for many agents. A trial is a task, and `result.json` its outcome."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolscope.labels import as_labels
from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count, read_usage
from toolscope.records import Record
from toolscope.sources.files import UnreadableFile, open_utf8, plain_name
from toolscope.sources.log_values import opening_of, run_name, text_of, usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.runs import RunMarks
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "ATIF trajectories (Harbor)"

_VERSION = re.compile(r"ATIF-|1\.\d")
_IS_ATIF = re.compile(rb'"schema_version":\s*"(?:ATIF-|1\.\d)')
_REFERENCE = re.compile(rb'"(?:trajectory_path|continued_trajectory_ref)":\s*"([^"]{1,1000})"')
_SESSION = re.compile(rb'"(?:session_id|sessionId|sessionID|thread_id|id)":\s*"([\w-]{16,100})"')
_OWN_SESSION = re.compile(rb'"session_id":\s*"([\w-]{16,100})"')
_HEAD_BYTES = 2**16


def recognises(value: Any) -> bool:
    return (
        bool(_VERSION.match(str(value["schema_version"])))
        and isinstance(value["steps"], list)
        and "agent" in value
    )


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for run in values:
        with source.part():
            result = _result_of(run, source)
            name = run_name(opening_of(run["steps"], lambda step: lookup(step, "source") == "agent"))
            stated, marks = lookup(result, "trial_name") or run.get("session_id"), RunMarks(source)
            transcript = Transcript(
                source,
                str(stated or f"{source.stem}-{name}"),
                service=str(lookup(run, "agent.name") or ""),
                context=f"run-{name}",
                guessed=not stated,
            )
            _HarborTrial(source, transcript, marks).read(run, transcript)
            rewards = lookup(result, "verifier_result.rewards") or {}
            reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
            if rewards and reward is None:
                source.warn(
                    "its trial has several rewards and none named `reward`, so its outcome is unknown"
                )
            labels = as_labels({"task_name": lookup(result, "task_name")})
            yield from marks.finish(transcript.finish(outcome_of(reward, source), labels=labels))


class _HarborTrial:
    def __init__(self, source: Source, main: Transcript, marks: RunMarks) -> None:
        self._source, self._main, self._marks = source, main, marks
        self._opened = {source.path.name}
        self._agents = 0

    def read(self, run: Any, transcript: Transcript) -> None:
        """A trajectory, its sub-agents, and the files in which it goes on."""
        while run:
            for number, step in enumerate(run["steps"], 1):
                with self._source.part(f"step {number}"):
                    if not step.get("is_copied_context"):
                        self._step(step, run, transcript)
            for embedded in run.get("subagent_trajectories") or ():
                self._sub_agent(embedded, transcript)
            if transcript is self._main:
                transcript.total([_total(run)])
            if run := self._open(run.get("continued_trajectory_ref")):
                transcript.compact()

    def _step(self, step: dict[str, Any], run: dict[str, Any], main: Transcript) -> None:
        at, speaker, extra = nanoseconds(step.get("timestamp")), step["source"], step.get("extra") or {}
        if speaker not in ("agent", "user", "system"):
            raise UnknownRole(speaker)
        agent = f"agent-{extra.get('agent_id') or 'sidechain'}"
        transcript = main.aside(agent) if extra.get("is_sidechain") else main
        if speaker == "agent" and step.get("llm_call_count") != 0:
            metrics = step.get("metrics") or {}
            model = str(step.get("model_name") or lookup(run, "agent.model_name") or "")
            transcript.model_call(_usage(metrics), at, usd=metrics.get("cost_usd"), model=model)
            self._mark(main, [step.get(name) for name in ("timestamp", "message", "tool_calls", "metrics")])
            if (as_count(step.get("llm_call_count")) or 1) > 1:
                self._source.warn(
                    "some steps sum the usage of several model calls, and each is counted as one"
                )
        elif speaker == "user":
            self._mark(main, step.get("message"))
        # A system step that comes later is the harness's note, and no part of the opening prompt.
        role = "system" if speaker == "system" and step is run["steps"][0] else "user"
        transcript.add(MessageText("assistant" if speaker == "agent" else role, text_of(step.get("message"))))
        calls = [
            ToolRequest(
                str(call.get("tool_call_id") or ""), str(call["function_name"]), call.get("arguments")
            )
            for call in step.get("tool_calls") or ()
        ]
        results = lookup(step, "observation.results") or []
        if len(calls) > len(results) == 1 and not results[0].get("source_call_id"):
            # Terminus types several commands, and then reads the screen once.
            typed = "".join(str(lookup(call.arguments, "keystrokes") or "") for call in calls)
            calls = [calls[0]._replace(arguments={"keystrokes": typed}) if typed else calls[0]]
        for call in calls:
            transcript.add(call, at)
        for result in results:
            for reference in result.get("subagent_trajectory_ref") or ():
                self._sub_agent(self._open(reference.get("trajectory_path")), main)
            if speaker == "agent" and (result.get("content") is not None or result.get("source_call_id")):
                transcript.add(_result(result, "" if calls else "terminal"), at)
                self._mark(main, result.get("content"))
        management = extra.get("context_management")
        if management and lookup(management, "boundary") in (None, "replace"):
            transcript.compact()

    def _mark(self, transcript: Transcript, logged: Any) -> None:
        """A sub-agent's file may be missing from one copy of a trial, so its steps do not tell the run."""
        if transcript is self._main:
            self._marks.add(logged, transcript.take())

    def _sub_agent(self, run: Any, parent: Transcript) -> None:
        self._agents += 1
        self.read(run, parent.aside(f"agent-{self._agents}"))

    def _open(self, reference: Any) -> Any:
        """Only a file beside this one, since a trajectory must not lead to files that nobody named."""
        if not reference or (name := Path(reference).name) in self._opened:
            return None
        self._opened.add(name)
        if not (path := self._source.path.with_name(name)).is_file():
            self._source.warn(f"it refers to {name}, which is not beside it, so those calls are missing")
        return self._source.beside(path)


def _total(run: dict[str, Any]) -> Usage:
    """It covers the trial so far, with its sub-agents and the files that this one continues."""
    counts = usage_of(
        input_tokens=lookup(run, "final_metrics.total_prompt_tokens"),
        output_tokens=lookup(run, "final_metrics.total_completion_tokens"),
        cache_read=lookup(run, "final_metrics.total_cached_tokens"),
    )
    return {**counts, "model": str(lookup(run, "agent.model_name") or "")}


def _usage(metrics: dict[str, Any]) -> Usage:
    """`extra` has what the provider reported besides, under the provider's names."""
    extra, sent = metrics.get("extra") or {}, metrics.get("prompt_tokens")
    stated = read_usage(
        {"usage": {**extra, "prompt_tokens": sent, "completion_tokens": metrics.get("completion_tokens")}}
    )
    counts = usage_of(
        input_tokens=stated["input_tokens"],
        output_tokens=stated["output_tokens"],
        cache_read=stated["cache_read_tokens"] if "passes" in stated else metrics.get("cached_tokens"),
        cache_write=stated["cache_write_tokens"],
        cache_write_1h=stated["cache_write_1h_tokens"],
    )
    stated.pop("unread_usage", None)  # `extra` may hold any number
    return {**stated, **counts}


def _result(result: dict[str, Any], tool: str) -> ToolResult:
    # The converter for Claude Code appends the output once more, which the model never read.
    sent = lookup(result, "extra.tool_result_metadata.raw_tool_result.content", "content") or ""
    failed = lookup(result, "extra.tool_result_is_error", "extra.is_error") is True
    if isinstance(sent, list) and any(lookup(part, "source.path") for part in sent):
        sent = text_of(sent)  # its images are files, of unknown size
    return ToolResult(str(result.get("source_call_id") or ""), sent, failed, tool)


def _result_of(run: dict[str, Any], source: Source) -> Any:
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
    trajectories = {path for path in named if _IS_ATIF.search(_bytes_of(path, _HEAD_BYTES))}
    if not trajectories:
        return
    referred, sessions = set(), set()
    for path in trajectories:
        text = _bytes_of(path)
        names = (Path(found.decode(errors="replace")).name for found in _REFERENCE.findall(text))
        referred |= {path.parent / name for name in names} - {path}
        sessions.update(_OWN_SESSION.findall(text[:_HEAD_BYTES])[:1])
    folders = {path.parent for path in trajectories}
    # All else in a trial is its settings, its verifier's output, or the log that the trajectory was made from.
    agents = {folder for folder in folders if folder.name == "agent"}
    trials = agents | {folder.parent for folder in agents if (folder.parent / "result.json").exists()}
    for path in paths:
        if path in trajectories:
            is_side = path in referred
        elif not trials.isdisjoint(path.parents):
            is_side = True
        elif path.name == "result.json":
            is_side = path.parent in folders
        else:
            head = _bytes_of(path, _HEAD_BYTES)
            is_side = not _IS_ATIF.search(head) and not sessions.isdisjoint(_SESSION.findall(head))
        if is_side:
            yield path


def _bytes_of(path: Path, enough: float = float("inf")) -> bytes:
    data = bytearray()
    if path.is_file():  # a pipe can be read only once
        with suppress(UnreadableFile), open_utf8(path) as lines:
            while len(data) < enough and (line := next(lines, None)):
                data += line
    return bytes(data)
