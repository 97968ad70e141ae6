"""OpenHands conversations: an exported array of events, a folder with a file for each, or an evaluation's rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.records import Record
from toolscope.sources.log_values import run_name
from toolscope.sources.logs.openhands_events import AppEvents, SdkEvents
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.runs import opening_marked
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "OpenHands events"

_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\da-fA-F-]+)?\.json")


def recognises(value: Any) -> bool:
    return any(map(_is_event, (_listed(value) or [value])[:5]))


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """The first event's file stands for its conversation."""
    firsts = {path.parent.parent: path for path in paths if _number(path) == 0}
    for path in paths:
        in_subfolder = path.parent.name in ("events", "event_cache")
        first = firsts.get(path.parent.parent if in_subfolder else path.parent)
        if first not in (None, path) and (
            in_subfolder or path.name in ("base_state.json", "TASKS.json", "init.json")
        ):
            yield path


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    if _number(source.path) == 0:
        folder = source.path.resolve().parent
        state = source.beside(folder.with_name("base_state.json")) or {}
        yield from _read_run(
            _stored_events(folder, source), source, str(state.get("id") or folder.parent.name), state
        )
        return
    for value in values:
        if _is_event(value):  # one on each line
            yield from _read_run(chain([value], values), source, "", {})
        else:
            with source.part():
                name = str(lookup(value, "instance_id", "conversation_id") or "")
                yield from _read_run(_listed(value), source, name, value if isinstance(value, dict) else {})


def _read_run(listed: Iterable[Any], source: Source, task_id: str, run: dict[str, Any]) -> Iterator[Record]:
    events = iter(listed)
    if (first := next((event for event in events if _is_event(event)), None)) is None:
        source.skipped.append(f"line {source.line}: it has no events")
        return
    name = run_name([first.get("id"), first.get("timestamp")])
    opening = [first.get(field) for field in ("id", "timestamp", "message")]
    transcript = Transcript(
        source,
        task_id or f"{source.stem}-{name}",
        service="openhands",
        at=nanoseconds(first.get("timestamp")),
        context=f"run-{name}" if "instance_id" in run else "",
        guessed=not task_id,
    )
    reader = (
        SdkEvents(transcript, source, _stated_calls(run))
        if "kind" in first
        else AppEvents(transcript, source, lookup(run, "metrics.accumulated_token_usage"))
    )
    for number, event in enumerate(chain([first], events), 1):
        with source.part(f"event {number}"):
            reader.add(event, nanoseconds(event.get("timestamp")))
        yield from opening_marked(transcript.take(), opening)
    reader.finish()
    outcome = outcome_of(lookup(run, "report.resolved", "test_result.report.resolved"), source)
    ending = transcript.finish(outcome, step_limit="maximum iteration" in str(run.get("error")))
    yield from opening_marked(ending, opening)


def _stated_calls(run: dict[str, Any]) -> dict[str, list[Any]]:
    """Each call's usage from a saved state, under the name of the model's job, such as `condenser`."""
    by_job = lookup(run, "stats.usage_to_metrics", "stats.service_to_metrics") or {
        "agent": run.get("metrics")
    }
    calls: dict[str, list[Any]] = defaultdict(list)
    for job, metrics in by_job.items():
        calls[job] += lookup(metrics, "token_usages") or ()
    return calls


def _stored_events(folder: Path, source: Source) -> Iterator[Any]:
    source.depends_on(folder)
    numbered = ((number, path) for path in folder.iterdir() if (number := _number(path)) is not None)
    for _, path in sorted(numbered):
        if (event := source.beside(path)) is not None:
            source.move_to(path)
            yield event


def _number(path: Path) -> int | None:
    found = _EVENT_FILE.fullmatch(path.name)
    return int(found[1]) if found and path.absolute().parent.name == "events" else None


def _listed(value: Any) -> list[Any]:
    events = lookup(value, "history", "trajectory", "events", "items") if isinstance(value, dict) else value
    return events if isinstance(events, list) else []


def _is_event(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("source") not in ("agent", "user", "environment"):
        return False
    is_sdk = isinstance(value.get("kind"), str) and "timestamp" in value
    return is_sdk or ("action" in value and "args" in value) or ("observation" in value and "extras" in value)
