"""Reads outcomes from CSV, TSV, JSON, JSON lines or a SWE-bench report. What is ambiguous is refused."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.records import Outcome, TaskKey
from toolscope.sources.files import as_text, json_values, open_utf8
from toolscope.sources.outcome_tables import Columns, OutcomeRow, column, matching, table_entries, word
from toolscope.sources.source import Source

_YES = ("true", "yes", "y", "1")
_NO = ("false", "no", "n", "0")
_RESOLVED = ("resolved", "solved", "fixed", "success", "successful", "succeeded", "pass", "passed", *_YES)
_FAILED = ("failed", "fail", "failure", "unresolved", "not resolved", "unsolved", "not solved", *_NO)
_MEANINGS: dict[str, Outcome] = {
    **dict.fromkeys(_RESOLVED, "resolved"),
    **dict.fromkeys(_FAILED, "failed"),
    "unknown": "unknown",
}
_NOT_STATED = ("", "null", "none", "nan", "n/a", "#n/a", "na", "-")
# Under such a header, "yes" is bad news.
_NEGATIVE = re.compile(r"fail|error|escalat|reopen|exit|\b(un|not )")
# An instance that the harness could not run, or that had no patch, counts against the score.
_SWE_BENCH = {
    "resolved_ids": "resolved",
    **dict.fromkeys(("unresolved_ids", "error_ids", "empty_patch_ids"), "failed"),
}
_PROBLEMS_SHOWN = 10


class Stated(NamedTuple):
    place: str
    task_id: str
    variant: str  # empty when the file names none
    outcome: Outcome | None  # None when the cell is empty


class Matches(NamedTuple):
    outcomes: dict[TaskKey, Outcome]
    unmatched: list[str]
    respelt: list[tuple[str, str]]  # (id in the file, id in the store)


def outcome_of(stated: Any, source: Source | None = None) -> Outcome:
    """An outcome in a log: one of our words, or a reward, of which 1 resolves a task and any lower fails it.

    Anything else is unknown, and is reported to `source`.
    """
    with suppress(TypeError, ValueError, OverflowError):
        if not math.isnan(reward := float(stated)):
            return "resolved" if reward >= 1 - 1e-6 else "failed"
    value = _value(_cell(stated))
    if source and value not in _MEANINGS and value not in _NOT_STATED:
        source.warn(
            f"the outcome {_cell(stated)[:40]!r} is not understood, so those tasks have none. "
            "Set them with `toolscope outcomes`, which can be told what a word means"
        )
    return _MEANINGS.get(value, "unknown")


def read_outcomes(path: Path, columns: Columns, meanings: Mapping[str, Outcome]) -> list[Stated]:
    """`meanings` says what the file's own values mean, and overrides ours."""
    given = {_value(value): outcome for value, outcome in meanings.items()}
    known = {**_MEANINGS, **given}
    stated, problems = [], []
    unclear: dict[str, list[OutcomeRow]] = defaultdict(list)
    for entry in _entries(path, columns, set(known)):
        value = _value(entry.value)
        inverted = value in (*_YES, *_NO) and value not in given and _NEGATIVE.search(word(entry.column))
        if inverted or (value not in known and value not in _NOT_STATED):
            unclear[value].append(entry)
        elif entry.task_id:
            stated.append(Stated(entry.place, entry.task_id, entry.variant, known.get(value)))
        elif value in known:
            problems.append(f"{entry.place}: the outcome {entry.value!r} has no id.")
    for alike in unclear.values():
        problems.append(
            f"{alike[0].place}: {alike[0].value[:80]!r} is ambiguous{_more(alike)}. "
            "Say what it means with --resolved, --failed or --unknown."
        )
    _refuse(problems)
    return stated


def match_tasks(stated: Iterable[Stated], tasks: Iterable[TaskKey], variant: str | None) -> Matches:
    """Find each id's task. `variant` is for the rows that name none."""
    exact: dict[str, list[TaskKey]] = defaultdict(list)
    loose: dict[str, list[TaskKey]] = defaultdict(list)
    for key in tasks:
        exact[key[1]].append(key)
        loose[_loosely(key[1])].append(key)
    matches, problems = Matches({}, [], []), []
    shared: list[tuple[Stated, list[str]]] = []
    first: dict[tuple[str | None, str], Stated] = {}
    for row in stated:
        if row.outcome is None:
            continue
        wanted = row.variant or variant
        keys = exact.get(row.task_id) or loose.get(_loosely(row.task_id), [])
        keys = [key for key in keys if wanted in (None, key[0])]
        if len({task_id for _, task_id in keys}) > 1:
            keys = []
        if len(keys) > 1:
            shared.append((row, sorted(name for name, _ in keys)))
            continue
        earlier = first.setdefault(keys[0] if keys else (wanted, row.task_id), row)
        if earlier.outcome != row.outcome:
            problems.append(
                f"{row.place}: {row.task_id!r} is {row.outcome} here, but {earlier.outcome} at {earlier.place}."
            )
        elif earlier is row and not keys:
            matches.unmatched.append(row.task_id)
        elif earlier is row:
            matches.outcomes[keys[0]] = row.outcome
            if keys[0][1] != row.task_id:
                matches.respelt.append((row.task_id, keys[0][1]))
    for row, names in shared[:1]:
        problems.insert(
            0,
            f"{row.place}: {row.task_id!r} is a task of the variants {', '.join(map(repr, names))}"
            f"{_more(shared)}. Choose one with --variant, or add a variant column.",
        )
    _refuse(problems)
    return matches


def _more(alike: Sized) -> str:
    return f" (and {len(alike) - 1:,} more like it)" if len(alike) > 1 else ""


def _refuse(problems: list[str]) -> None:
    if len(problems) > _PROBLEMS_SHOWN:
        problems = [*problems[:_PROBLEMS_SHOWN], f"And {len(problems) - _PROBLEMS_SHOWN:,} more problems."]
    if problems:
        raise ToolscopeError("\n".join(problems))


def _value(text: str) -> str:
    return re.sub(r"^([01])[.,]0{1,2}$|^([01])\.0+$", r"\1\2", word(text))


def _loosely(task_id: str) -> str:
    """An id without what a spreadsheet or a person does to it."""
    text = unicodedata.normalize("NFKC", task_id).strip().casefold()
    if re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    return re.sub(r"^[#']?0*(\d+)(\.0+)?$", r"\1", text)


def _entries(path: Path, columns: Columns, known_values: set[str]) -> Iterator[OutcomeRow]:
    with open_utf8(path) as opened:
        lines = list(opened)
    data = b"".join(lines)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ToolscopeError("it is a workbook or an archive. Save the sheet as CSV.")
    if b"\0" in data:
        raise ToolscopeError("it is not text.")
    if not re.match(rb"\s*(\{|\[\s*[\[{\]])", data):
        yield from table_entries(as_text(data), columns, known_values)
        return
    damaged: list[str] = []
    values = list(json_values(iter(lines), damaged))
    _refuse(damaged)
    for line, value in values:
        yield from _json_entries(value, f"line {line}", columns)


def _json_entries(value: Any, place: str, columns: Columns) -> Iterator[OutcomeRow]:
    if isinstance(value, list):
        for number, member in enumerate(value, 1):
            yield _json_row(member, f"entry {number}", columns)
    elif not isinstance(value, dict) or matching(list(value), "id", columns):
        yield _json_row(value, place, columns)
    elif "resolved_ids" in value:
        for name, outcome in _SWE_BENCH.items():
            yield from _listed_ids(value.get(name) or [], name, outcome)
    elif lists := {name: member for name, member in value.items() if isinstance(member, list)}:
        for name, members in lists.items():
            if any(isinstance(member, dict) for member in members):  # rows in an envelope
                yield from _json_entries(members, name, columns)
            else:
                yield from _listed_ids(members, name, name)
    elif matching(list(value), "outcome", columns):
        yield _json_row(value, place, columns)
    else:  # ids as keys
        for task_id, member in value.items():
            row = member if isinstance(member, dict) else {columns.outcome or "outcome": member}
            yield _json_row({**row, "task_id": task_id}, f"key {task_id!r}", columns._replace(id="task_id"))


def _listed_ids(ids: Any, name: str, value: str) -> Iterator[OutcomeRow]:
    if not isinstance(ids, list):
        raise ToolscopeError(f"{name} is not a list of ids.")
    return (OutcomeRow(f"the list {name!r}", _cell(task_id), value) for task_id in ids)


def _json_row(row: Any, place: str, columns: Columns) -> OutcomeRow:
    if not isinstance(row, dict):
        raise ToolscopeError(f"{place}: it is not an object with an id and an outcome.")
    names, cells = list(row), list(row.values())
    found = [column(names, role, columns, place) for role in Columns._fields]
    task_id, value, variant = ("" if position is None else _cell(cells[position]) for position in found)
    return OutcomeRow(place, task_id, value, variant, names[found[1] or 0])


def _cell(value: Any) -> str:
    return "" if value is None else str(value).strip()
