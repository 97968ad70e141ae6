"""Gives what opencode has stored in the form of `opencode export`: `{info, messages: [{info, parts}]}`."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from toolscope.lookup import lookup
from toolscope.sources.files import UNKNOWN_FORMAT, UnavailableFile, UnreadableFile, parse_value
from toolscope.sources.source import Source

MAGIC = b"SQLite format 3\0"

_MOST_ANCESTORS = 100  # only a damaged store, with a cycle, has more


def side_files(paths: Sequence[Path]) -> Iterator[Path]:
    """In the `storage` folder, each session's file leads to the rest. Beside a database, all of it is old."""
    storages = {path.parents[2] for path in paths if _is_stored_session(path)}
    storages |= {path.with_name("storage") for path in paths if path.name == "opencode.db"}
    if storages:
        yield from (
            path for path in paths if not _is_stored_session(path) and not storages.isdisjoint(path.parents)
        )


def unpack(source: Source) -> Iterator[dict[str, Any]]:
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
                info = {"id": name, "rootID": _root(name, parents.get), "time": {"created": created}}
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


def with_messages(info: dict[str, Any], source: Source) -> dict[str, Any]:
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
    return {"info": {**info, "rootID": _root(info["id"], parent_of)}, "messages": messages}


def _is_stored_session(path: Path) -> bool:
    return path.name.startswith("ses_") and path.parent.parent.name == "session"


def _root(session: str, parent_of: Callable[[str], Any]) -> str | None:
    root = None
    for _ in range(_MOST_ANCESTORS):
        if not (parent := parent_of(root or session)):
            break
        root = parent
    return root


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
