"""Inspect's evaluation logs, as `.eval` or `.json`. A sample in one epoch is a task, and its score the outcome."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import zstandard

from toolscope.labels import as_labels
from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count
from toolscope.records import Outcome, Record
from toolscope.sources.files import MAX_VALUE_BYTES, UNKNOWN_FORMAT, UnreadableFile, parse_value
from toolscope.sources.log_values import run_name, text_of, usage_of, with_images
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult, definitions_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "Inspect logs"

_GRADES = {"c": 1, "i": 0, "p": 0.5, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_ATTACHMENT = "attachment://"
_SCORING = ("scorers", "scorer")
MAGIC = b"PK\x03\x04"

_ZSTD = 93  # a method that `zipfile` reads only from Python 3.14
# An entry's own header, of which only the lengths of the name and of the extra field are wanted.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    struct.error,
    EOFError,
    RuntimeError,
    ValueError,
)


def recognises(value: Any) -> bool:
    return "task" in value["eval"] and "model" in value["eval"]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for log in values:
        samples = 0
        for samples, sample in enumerate(log.get("samples") or (), 1):
            with source.part(f"sample {samples}"):
                yield from _Sample(source, log["eval"], sample).read()
        if not samples:
            source.warn("it has no samples")


class _Sample:
    def __init__(self, source: Source, header: dict[str, Any], sample: dict[str, Any]) -> None:
        self._source, self._header, self._sample = source, header, sample
        # A retry of an evaluation copies the finished samples into its new log.
        first: Any = next(iter(sample.get("events") or ()), {})
        name = run_name(sample.get("uuid") or first.get("timestamp") or header.get("run_id"))
        task_id = f"{header['task']}/{sample['id']}/{sample.get('epoch', 1)}"
        self._main = Transcript(source, task_id, service="inspect", context=f"run-{name}")
        self._pool = lookup(sample, "events_data.messages", "message_pool") or []
        self._spans: dict[Any, Transcript | None] = {None: self._main}  # None for a scorer's
        self._requests: dict[Transcript, list[Any]] = {}  # the latest of each context
        self._waiting: dict[str, Transcript] = {}  # by call id
        self._tool_events: dict[str, Any] = {}
        self._tools: Any = None
        self._definitions: tuple[tuple[str, int], ...] = ()

    def read(self) -> Iterator[Record]:
        yield from self._events(self._sample.get("events") or (), self._main)
        for message in self._sample.get("messages") or ():
            if message["role"] == "tool":
                self._answer(message)
        for call_id in list(self._waiting):
            if event := self._tool_events.get(call_id):
                self._answer({**event, "tool_call_id": call_id, "content": event.get("result")})
        labels = as_labels({"task_name": self._header["task"]})
        limited = lookup(self._sample, "limit.type") in ("message", "turn")
        yield from self._main.finish(self._outcome(), step_limit=limited, labels=labels)

    def _events(self, events: Any, outer: Transcript) -> Iterator[Record]:
        scoring = False  # older logs have steps in place of spans, and nest a tool's events inside it
        for number, event in enumerate(events, 1):
            with self._source.part(f"sample {self._sample['id']}, event {number}"):
                kind = event["event"]
                span = event.get("parent_id" if kind == "span_begin" else "span_id")
                transcript = None if scoring else self._spans.get(span, outer) if span else outer
                if kind == "step" and event.get("type") in _SCORING:
                    scoring = event["action"] == "begin"
                elif kind == "span_begin":
                    self._spans[event["id"]] = self._within(event, transcript)
                elif transcript and kind == "model":
                    self._call(event, transcript)
                elif transcript and kind in ("tool", "subtask"):
                    self._tool_events[event.get("id")] = None if event.get("pending") else event
                    yield from self._events(event.get("events") or (), transcript.aside(f"{kind}-{number}"))
            yield from self._main.take()

    def _within(self, span: dict[str, Any], outer: Transcript | None) -> Transcript | None:
        if outer is None or span.get("type") in _SCORING:
            return None
        # A solver that is an agent has a span too. It starts a context only under one that has made a call.
        if span.get("type") in ("tool", "handoff", "subtask", "agent") and outer in self._requests:
            return self._main.aside(f"{span.get('name')}-{span['id']}")
        return outer

    def _call(self, event: dict[str, Any], transcript: Transcript) -> None:
        if event.get("pending"):
            return
        request = event.get("input") or [
            message for start, end in event.get("input_refs") or () for message in self._pool[start:end]
        ]
        before, self._requests[transcript] = self._requests.get(transcript, []), request
        extends = request[: len(before)] == before
        for message in request[len(before) if extends else 0 :]:
            if message["role"] == "tool":
                self._answer(message)
            elif message["role"] != "assistant" and extends:
                transcript.add(MessageText(message["role"], text_of(self._resolved(message["content"]))))
        if not extends or not before:  # it was trimmed or summarised, or another agent handed it over
            transcript.holds(self._result(message) for message in request if message["role"] == "tool")
        if event.get("tools") != self._tools:
            self._tools = event.get("tools")
            self._definitions = definitions_of(self._resolved(self._tools), self._source.measurer)
        # A reply from Inspect's own cache repeats the usage of the call that was paid for.
        usage = Usage() if event.get("cache") == "read" else _usage(lookup(event, "output.usage") or {})
        provider, _, model = str(event["model"]).partition("/")
        transcript.model_call(
            usage,
            nanoseconds(event.get("timestamp")),
            usd=usage and lookup(event, "output.usage.total_cost"),
            model=str(lookup(event, "output.model") or model),
            provider=provider,
            definitions=self._definitions,
            usage_gap="error" if not usage and lookup(event, "error", "output.error") else "",
        )
        for choice in (lookup(event, "output.choices") or ())[:1]:
            reply = self._resolved(choice["message"])
            transcript.add(MessageText("assistant", text_of(reply["content"])))
            for call in reply.get("tool_calls") or ():
                transcript.add(ToolRequest(str(call["id"]), str(call["function"]), call.get("arguments")))
                self._waiting[str(call["id"])] = transcript

    def _answer(self, message: dict[str, Any]) -> None:
        """A result is taken from the request that first holds it, since an agent in a sandbox leaves no tool events."""
        if transcript := self._waiting.pop(call_id := str(message.get("tool_call_id")), None):
            transcript.add(
                self._result(message), nanoseconds(lookup(self._tool_events.get(call_id), "completed"))
            )

    def _result(self, message: dict[str, Any]) -> ToolResult:
        content = self._resolved(lookup(message, "error.message", "content"))
        if isinstance(content, list):
            content = with_images(
                text_of(content), filter(None, (lookup(block, "image") for block in content))
            )
        call_id, tool = str(message.get("tool_call_id")), str(message.get("function") or "")
        return ToolResult(call_id, "" if content is None else content, bool(message.get("error")), tool)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return (self._sample.get("attachments") or {}).get(value[len(_ATTACHMENT) :], value)
        if isinstance(value, dict):
            return {name: self._resolved(member) for name, member in value.items()}
        return [self._resolved(member) for member in value] if isinstance(value, list) else value

    def _outcome(self) -> Outcome:
        """From the first scorer, which Inspect also takes for its headline."""
        scores = self._sample.get("scores") or {"": self._sample.get("score")}
        grades = (lookup(score, "value") for score in scores.values())
        outcomes = [outcome_of(_GRADES.get(str(grade).lower(), grade)) for grade in grades]
        if len(set(outcomes) - {"unknown"}) > 1:
            self._source.warn(
                f"its scorers disagree, and the outcomes are those of the first, {next(iter(scores))!r}"
            )
        return outcomes[0]


def _usage(counts: dict[str, Any]) -> Usage:
    sent, output, reasoning, total = (
        as_count(counts.get(f"{name}_tokens")) or 0 for name in ("input", "output", "reasoning", "total")
    )
    read, written = (as_count(counts.get(f"input_tokens_cache_{name}")) for name in ("read", "write"))
    cached = (read or 0) + (written or 0)
    # Before 0.3.184, some providers' input had the cache in it, as the total shows.
    inside = sent >= cached and total in (sent + output, sent + output + reasoning)
    if total == sent + (0 if inside else cached) + output + reasoning:
        output += reasoning  # Gemini's thoughts are apart from its output
    return usage_of(
        input_tokens=sent,
        output_tokens=output,
        cache_read=read,
        cache_write=written,
        thinking=reasoning,
        cache_apart=not inside,
    )


def unpack(source: Source) -> Iterator[dict[str, Any]]:
    """An `.eval` file is a zip of JSON documents. It is opened one sample at a time."""
    try:
        with source.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            # Of two entries with one name, the later stands.
            entries = {entry.filename: entry for entry in archive.infolist()}
            # A log that is still running has only its journal.
            if (header := entries.get("header.json") or entries.get("_journal/start.json")) is None:
                raise UnreadableFile(
                    f"{UNKNOWN_FORMAT}: it is a zip, but not an Inspect log. Unpack it first"
                )
            samples = [
                entry for name, entry in entries.items() if name.startswith("samples/") and not entry.is_dir()
            ]
            yield {
                **_document(archive, file, header),
                "samples": _unpacked_samples(archive, file, samples, source),
            }
    except (*_DAMAGED, OSError) as error:
        raise UnreadableFile(f"the zip is damaged or unfinished ({error})") from None


def _unpacked_samples(
    archive: zipfile.ZipFile, file: IO[bytes], entries: list[zipfile.ZipInfo], source: Source
) -> Iterator[Any]:
    for entry in entries:
        try:
            yield _document(archive, file, entry)
        except _DAMAGED as error:
            source.skipped.append(f"{entry.filename}: {error}")


def _document(archive: zipfile.ZipFile, file: IO[bytes], entry: zipfile.ZipInfo) -> Any:
    if entry.file_size > MAX_VALUE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_VALUE_BYTES // 2**20} MB")
    if entry.compress_type != _ZSTD:
        return parse_value(archive.read(entry))
    file.seek(entry.header_offset)
    file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
    frames = zstandard.ZstdDecompressor().stream_reader(
        file.read(entry.compress_size), read_across_frames=True
    )
    return parse_value(frames.read(entry.file_size))
