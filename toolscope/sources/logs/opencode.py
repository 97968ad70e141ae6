"""opencode's sessions: from its database, from `opencode export`, or from the `storage` folder of older releases."""

from __future__ import annotations

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.usage import Usage, as_count
from toolscope.records import Record
from toolscope.sources.files import UNKNOWN_FORMAT, UnavailableFile, UnreadableFile, folder_from, parse_value
from toolscope.sources.history import Mark
from toolscope.sources.log_values import root_of, run_name, text_of, usage_of
from toolscope.sources.messages import MessageText, ToolRequest, ToolResult
from toolscope.sources.source import Source, UnknownRole
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "opencode databases and exports"
MAGIC = b"SQLite format 3\0"


def recognises(value: Any) -> bool:
    session = value.get("info") if isinstance(value.get("messages"), list) else value
    return bool(session["id"].startswith("ses_") and "time" in session)


def usual_paths() -> list[Path]:
    data = folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode"
    if named := os.environ.get("OPENCODE_DB", "").strip():
        return [data / named]
    return [*(sorted(data.glob("opencode*.db")) or [data / "opencode.db"]), data / "storage/session"]


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for value in values:
        with source.part():
            export = value if "messages" in value else _with_messages(value, source)
            session = _OpencodeSession(source, export["info"])
            for number, message in enumerate(export["messages"], 1):
                with source.part(f"session {export['info']['id']}, message {number}"):
                    session.add(message["info"], message["parts"])
                yield from session.transcript.take()


class _OpencodeSession:
    def __init__(self, source: Source, info: dict[str, Any]) -> None:
        root = lookup(info, "rootID", "parentID") or info["id"]
        self.transcript = Transcript(
            source,
            str(root),
            service="opencode",
            at=nanoseconds(lookup(info, "time.created")),
            context="" if root == info["id"] else f"agent-{info['id']}",
            copied=True,
        )
        self._id, self._opening = str(info["id"]), ""
        self._names: Counter[str] = Counter()
        self._before: dict[str, Mark] = {}  # by message
        self._kept_by_summary: Mark | None = None
        self._pruned: dict[int, list[Mark]] = {}  # results, by the time at which opencode cleared them

    def add(self, info: dict[str, Any], parts: list[dict[str, Any]]) -> None:
        transcript, at = self.transcript, nanoseconds(lookup(info, "time.created"))
        self._before[str(info.get("id"))] = transcript.mark
        self._opening = self._opening or run_name([at or self._id, _text(parts)])
        if info["role"] == "user":
            transcript.add(MessageText("user", _text(parts)))
            for part in parts:
                if part["type"] == "compaction":
                    self._kept_by_summary = self._before.get(part.get("tail_start_id", ""))
            return
        if info["role"] != "assistant":
            raise UnknownRole(info["role"])
        if due := [time for time in self._pruned if at and time <= at]:
            transcript.drop([mark for time in due for mark in self._pruned.pop(time)])
        is_summary = info.get("summary") is True
        for number, (finish, step) in enumerate(_steps(info, parts)):
            # A fork gives its copies new ids, but keeps their times.
            name = self._unique(f"{self._opening}/{at}/{number}")
            if finish is not None:
                model, provider = str(info.get("modelID") or ""), str(info.get("providerID") or "")
                usage = _usage(finish.get("tokens") or {})
                transcript.model_call(
                    usage,
                    at,
                    usd=finish.get("cost"),
                    id=name,
                    model=model,
                    provider=provider,
                    thought=any(part["type"] == "reasoning" for part in step),
                    writes_summary=is_summary,
                )
            transcript.add(MessageText("assistant", _text(step)))
            for position, part in enumerate(part for part in step if part["type"] == "tool"):
                self._tool_call(part, f"{name}/{position}")
        if is_summary and not info.get("error"):
            transcript.compact(self._kept_by_summary)

    def _tool_call(self, part: dict[str, Any], record_id: str) -> None:
        transcript, state = self.transcript, part["state"]
        # Some providers count from 0 in each turn.
        call_id = self._unique(str(part.get("callID") or record_id))
        request = ToolRequest(call_id, str(part["tool"]), state.get("input"))
        transcript.add(request, nanoseconds(lookup(state, "time.start")), record_id=record_id)
        if state["status"] not in ("completed", "error"):
            return
        content = lookup(state, "output", "error") or ""
        if files := state.get("attachments"):
            content = [content, *({"type": "file", "url": file["url"]} for file in files)]
        failed = state["status"] == "error" or lookup(state, "metadata.exit") not in (None, 0, "0", "")
        transcript.add(ToolResult(call_id, content, failed), nanoseconds(lookup(state, "time.end")))
        if cleared_at := nanoseconds(lookup(state, "time.compacted")):
            self._pruned.setdefault(cleared_at, []).append(transcript.mark)

    def _unique(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"


def _steps(info: dict[str, Any], parts: list[dict[str, Any]]) -> list[tuple[Any, list[dict[str, Any]]]]:
    """Each request of a message: the part with its usage, if it finished, and its other parts."""
    steps: list[list[dict[str, Any]]] = []
    for part in parts:
        if not steps or (
            part["type"] == "step-start" and any(earlier["type"] == "step-start" for earlier in steps[-1])
        ):
            steps.append([])
        steps[-1].append(part)
    found = [(next((part for part in step if part["type"] == "step-finish"), None), step) for step in steps]
    if all(finish is None for finish, _ in found) and _usage(info.get("tokens") or {}):
        return [(info, parts)]  # the first releases kept the usage only with the message
    return found


def _usage(tokens: dict[str, Any]) -> Usage:
    sent, output, reasoning = (as_count(tokens.get(name)) or 0 for name in ("input", "output", "reasoning"))
    read, written = (as_count(lookup(tokens, name)) or 0 for name in ("cache.read", "cache.write"))
    # Some releases left the reasoning inside the output, as their totals show.
    counted_twice = as_count(tokens.get("total")) == sent + read + written + output
    return usage_of(
        input_tokens=sent,
        output_tokens=output if counted_twice else output + reasoning,
        cache_read=read,
        cache_write=written,
        thinking=reasoning,
        cache_apart=True,
    )


def _text(parts: list[dict[str, Any]]) -> str:
    return text_of([part for part in parts if part["type"] == "text" and not part.get("ignored")])


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """In the `storage` folder, each session's file leads to the rest. Beside a database, all of it is old."""
    storages = {path.parents[2] for path in paths if _is_stored_session(path)}
    storages |= {path.with_name("storage") for path in paths if path.name == "opencode.db"}
    if storages:
        yield from (
            path for path in paths if not _is_stored_session(path) and not storages.isdisjoint(path.parents)
        )


def unpack(source: Source) -> Iterator[dict[str, Any]]:
    """The database's sessions, in the form of `opencode export`: `{info, messages: [{info, parts}]}`."""
    path = source.path.resolve()
    source.depends_on(Path(f"{path}-wal"))
    read: dict[str, object] = source.resumable(dict)  # each session, with its version at the last import
    # Even a read-only connection would leave `-wal` and `-shm` files where there are none.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if not {"session", "message", "part"} <= tables:
                raise UnreadableFile(f"{UNKNOWN_FORMAT}: it is a SQLite database, but not opencode's")
            sessions = database.execute(
                "SELECT id, parent_id, time_created FROM session ORDER BY 3"
            ).fetchall()
            parents = {name: parent for name, parent, _ in sessions}
            versions = _versions(database)
            for name, _, created in sessions:
                if name in read and read[name] == versions.get(name, object()):
                    continue
                read[name] = versions.get(name)
                info = {"id": name, "rootID": root_of(name, parents.get), "time": {"created": created}}
                yield {"info": info, "messages": _messages(database, name, source)}
    except sqlite3.Error as error:
        raise UnavailableFile(f"the database cannot be read ({error})") from None
    source.at_end(None)


def _versions(database: sqlite3.Connection) -> dict[str, tuple[object, ...]]:
    """For each session, what changes whenever one of its rows does. A database without those times gives none."""
    versions: dict[str, tuple[object, ...]] = {}
    with suppress(sqlite3.OperationalError):
        for session, *version in database.execute(
            """SELECT session_id, count(*), total(time_updated % 1000000000), max(time_updated) FROM (
                SELECT session_id, time_updated FROM message UNION ALL SELECT session_id, time_updated FROM part
            ) GROUP BY session_id"""
        ):
            versions[session] = tuple(version)
    return versions


def _with_messages(info: dict[str, Any], source: Source) -> dict[str, Any]:
    """A session of the `storage` folder, which has a file for each message and for each part."""
    folder = source.path.resolve().parent
    storage = folder.parent.parent

    def documents(kind: str, owner: str) -> list[Any]:
        source.depends_on(home := storage / kind / Path(owner).name)
        files = sorted(home.glob("*.json"))
        return [document for file in files if (document := source.beside(file))]

    def parent_of(name: str) -> Any:
        return lookup(source.beside(folder / f"{Path(name).name}.json"), "parentID")

    if not (storage / "message").is_dir():
        raise UnavailableFile("it describes an opencode session, but the folder `storage/message` is missing")
    messages = (
        {"info": message, "parts": documents("part", message["id"])}
        for message in documents("message", info["id"])
    )
    return {"info": {**info, "rootID": root_of(info["id"], parent_of)}, "messages": messages}


def _is_stored_session(path: Path) -> bool:
    return path.name.startswith("ses_") and path.parent.parent.name == "session"


def _messages(database: sqlite3.Connection, session: str, source: Source) -> list[dict[str, Any]]:
    parts, messages = defaultdict(list), []
    query = "SELECT id, message_id, CAST(data AS BLOB) FROM part WHERE session_id = ? ORDER BY id"
    for name, message, data in database.execute(query, (session,)):
        with source.part(f"part {name}"):
            parts[message].append(parse_value(data))
    query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
    for name, data in database.execute(query, (session,)):
        with source.part(f"message {name}"):
            messages.append({"info": {**parse_value(data), "id": name}, "parts": parts[name]})
    return messages
