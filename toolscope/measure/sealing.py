"""The last step of measuring a record: its placeholders become proven names or `OTHER`, and it gets its key's id.

A name is proven once it has stood as a name in several tasks of one store. A program must also have run without
an error, since a shell runs no person and no password. Processes share what they have seen through a file beside
the hash key, which holds keyed hashes only.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from toolscope.measure.fingerprint import digest, key_id
from toolscope.measure.names import MARK, OTHER, PLACEHOLDER, candidate, has_known_word
from toolscope.measure.people import is_person
from toolscope.measure.secret import state
from toolscope.records import Field, Held, Record, Size, TaskEvent, ToolCall
from toolscope.settings import Settings

TASKS_TO_PROVE = 3

_MAX_SIGHTINGS_BYTES = 2**20
_MAX_REMEMBERED = 20_000
_MAX_WAITING_RECORDS = 5000
_TWO_WORDS = re.compile(r"[^\W\d_]+[ .][^\W\d_]+")
_PROCESS = os.urandom(8).hex()

Holder = TypeVar("Holder", ToolCall, Held)


class Sealer:
    """Every record that this process measured passes through one before it is stored or sent."""

    def __init__(self, settings: Settings, *, shares: bool = True) -> None:
        """One that `shares` nothing goes by its own sightings, and writes none down."""
        self._shares = shares
        local = not (settings.endpoint or settings.store_is_url)
        self._store = os.path.realpath(settings.store) if local else settings.endpoint or settings.store
        self._proven = set(settings.names)
        self._tasks_of: dict[str, set[bytes]] = {}  # of the names that are not proven yet
        self._spelled: dict[str, str] = {}  # the labels whose placeholders are all proven
        self._met_unproven = False

    def seal(self, record: Record) -> Record:
        if isinstance(record, TaskEvent) or record.key_id:
            return record  # it has no hashes, or the agent that sent it has sealed it
        if isinstance(record, ToolCall):
            return replace(self._named(record, ("result", "delivered"), record), key_id=key_id())
        held = record.held and tuple([self._named(one, ("size",), record) for one in record.held])
        return replace(record, held=held, key_id=key_id())

    def seal_all(self, records: Iterable[Record]) -> Iterator[Record]:
        """Records with an unproven name come last, so that a later task can still prove it for them."""
        waiting: deque[Record] = deque()
        for record in records:
            self._met_unproven = False
            sealed = self.seal(record)
            if not self._met_unproven:
                yield sealed
                continue
            waiting.append(record)
            if len(waiting) > _MAX_WAITING_RECORDS:
                yield self.seal(waiting.popleft())
        yield from map(self.seal, waiting)

    def _named(self, holder: Holder, attributes: tuple[str, ...], record: Record) -> Holder:
        """`attributes` are those of its sizes."""
        changes: dict[str, Any] = {}
        failed = bool(holder.error)
        for attribute in attributes:
            size: Size | None = getattr(holder, attribute)
            if size is None:
                continue
            failed = failed or size.reads_as_error
            if size.shape and MARK in "".join(labels := [field.name for field in size.shape.fields]):
                fields = _renamed(size.shape.fields, self._spell(labels, record))
                changes[attribute] = replace(size, shape=replace(size.shape, fields=fields))
        if holder.arguments and MARK in holder.arguments.operation:
            (operation,) = self._spell([holder.arguments.operation], None if failed else record)
            changes["arguments"] = replace(holder.arguments, operation=operation)
        return replace(holder, **changes) if changes else holder

    def _spell(self, labels: list[str], witness: Record | None) -> list[str]:
        """`labels` stood side by side in `witness`. Without one, they prove nothing."""
        new = [label for label in labels if MARK in label and label not in self._spelled]
        found = [one for label in new for one in map(candidate, PLACEHOLDER.findall(label)) if one]
        if witness and (names := _without_people([one.spelling for one in found if one.counts])):
            self._sight(names, _task_of(witness))
        self._met_unproven |= any(one.spelling not in self._proven for one in found)
        spelled = {label: PLACEHOLDER.sub(self._proven_spelling, label) for label in new}
        self._spelled.update((label, name) for label, name in spelled.items() if OTHER not in name)
        return [spelled.get(label) or self._spelled.get(label, label) for label in labels]

    def _proven_spelling(self, label: re.Match[str]) -> str:
        found = candidate(label[0])
        return found.spelling if found and found.spelling in self._proven else OTHER

    def _sight(self, names: list[str], task: bytes) -> None:
        if len(self._tasks_of) > _MAX_REMEMBERED:
            self._tasks_of = {}
        tasks_of = self._tasks_of
        names = [name for name in names if name not in self._proven and task not in tasks_of.get(name, ())]
        hashes = {name: _hex(f"{self._store}\0{name}") for name in names}
        sightings = [b"%s %s\n" % (hashed, task) for hashed in hashes.values()]
        shared = _share(sightings) if sightings and self._shares else b""
        for name, hashed in hashes.items():
            tasks = tasks_of.setdefault(name, set())
            tasks.update([task], _tasks_in(shared, hashed))
            if len(tasks) >= TASKS_TO_PROVE:
                self._proven.add(name)


def _without_people(names: list[str]) -> list[str]:
    """A pivot table's columns are the same people or places in every task, so their recurring proves nothing."""
    strange = {name for name in names if not has_known_word(name)}
    doubted = set(filter(is_person, names))
    if doubted:
        doubted |= strange  # what stands beside a person may be another, of a rarer name
    proper = {name for name in names if name.istitle() or _TWO_WORDS.fullmatch(name)}
    if len(proper & strange) > 1:
        doubted |= proper
    return [name for name in names if name not in doubted]


def _task_of(record: Record) -> bytes:
    """A call outside any task or trace has a task id of its own, which must not pass for a further task."""
    if record.named_by == "trace" and not record.parent_id:
        return _hex((record.connection if isinstance(record, ToolCall) else "") or _PROCESS)
    return _hex(record.task_id)


def _hex(text: str) -> bytes:
    return b"%016x" % digest(text)


def _share(sightings: list[bytes]) -> bytes:
    """Add lines to the file of this user's processes, and return what it held before."""
    earlier = b""
    if (folder := state().folder) is not None:
        with contextlib.suppress(OSError), open(folder / "names", "a+b", buffering=0) as file:
            file.seek(0)
            earlier = file.read()
            if len(earlier) > _MAX_SIGHTINGS_BYTES:
                file.truncate(0)  # names that are still in use soon prove themselves again
            file.write(b"".join(line for line in sightings if _is_news(line, earlier)))
    return earlier


def _is_news(line: bytes, earlier: bytes) -> bool:
    return line not in earlier and earlier.count(line.partition(b" ")[0]) < TASKS_TO_PROVE


def _tasks_in(sightings: bytes, name: bytes) -> list[bytes]:
    return [after[:16] for after in sightings.split(name + b" ")[1:]]


def _renamed(fields: tuple[Field, ...], names: list[str]) -> tuple[Field, ...]:
    """Fields that get one name, as unproven ones do, become one field with the tokens of them all."""
    merged: dict[str, Field] = {}
    for field, name in zip(fields, names, strict=True):
        if name in merged or OTHER in name:
            merged[name] = Field(name, field.tokens + (merged[name].tokens if name in merged else 0))
        else:
            merged[name] = field if name == field.name else replace(field, name=name)
    return tuple(merged.values())
