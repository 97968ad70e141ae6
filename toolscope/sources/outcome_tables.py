"""Finds the id, outcome and variant columns of a table, as a helpdesk or a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from toolscope.errors import ToolscopeError

# For each column: the names that settle it, and the names that do when only one of them is there.
_NAMES = {
    "id": (
        r"task ?id|instance ?id",
        r"#|id|key|ref|reference|number|"
        r"(task|instance|ticket|case|issue|conversation|session|thread|trace|run|request)"
        r"( ?(id|key|no|nr|number|ref|#))?",
    ),
    "outcome": (
        r"(task )?outcome",
        r"((ticket|case|issue|task|conversation|final|resolution) ?)?(status|state|result|outcome)|resolution"
        r"|verdict|reward|score|label|((is|was) ?)?(resolved|solved|success|successful|passed|pass|fixed)",
    ),
    "variant": (r"variant", r"variant (name|id)"),
}
_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE)
_TITLE_ROWS = 50

Row = tuple[int, list[str]]  # its line, and its cells


class Columns(NamedTuple):
    """Columns as the user named them: by header, or by number from 1."""

    id: str | None = None
    outcome: str | None = None
    variant: str | None = None


class OutcomeRow(NamedTuple):
    place: str
    task_id: str
    value: str
    variant: str = ""
    column: str = ""  # the header over the value


def word(text: str) -> str:
    """Text without what people vary: letter case, spacing and joining marks."""
    return " ".join(re.sub(r"[_?:*]|(?<=\w)-|\.(?!\d)", " ", text.casefold()).split())


def matching(header: Sequence[str], role: str, named: Columns) -> list[int]:
    words = [word(cell) for cell in header]
    if (chosen := getattr(named, role)) is not None:
        exact = [index for index, cell in enumerate(header) if cell == chosen]
        found = exact or [index for index, cell in enumerate(words) if cell == word(chosen)]
        return found or [index for index in range(len(header)) if str(index + 1) == chosen]
    tiers = (
        [index for index, cell in enumerate(words) if re.fullmatch(names, cell)] for names in _NAMES[role]
    )
    return next(filter(None, tiers), [])


def column(header: Sequence[str], role: str, named: Columns, place: str) -> int | None:
    """The position of a column. Only the variant's may be missing."""
    found = matching(header, role, named)
    if len(found) == 1 or (not found and role == "variant" and named.variant is None):
        return found[0] if found else None
    if found:
        problem = f"the {role} could be in {' or '.join(repr(header[index]) for index in found)}"
    else:
        chosen = getattr(named, role)
        problem = f"no {role} column{f' {chosen!r}' if chosen else ''} among {_listed(header)}"
    raise ToolscopeError(f"{place}: {problem}. Name it, or give its number, with --{role}-column.")


def table_entries(text: str, named: Columns, known_values: set[str]) -> Iterator[OutcomeRow]:
    lines = io.StringIO(text, newline=None).readlines()
    delimiters = _DELIMITERS
    if lines and (stated := _SEPARATOR_LINE.match(lines[0].rstrip("\n"))):
        delimiters, lines[0] = stated[1], "\n"
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    heads = {mark: list(islice(_rows(lines, mark, strict=False), _TITLE_ROWS)) for mark in delimiters}
    if not any(heads.values()):
        return
    delimiter, (line, header) = _first_row(heads, named, known_values)
    rows = _rows(lines, delimiter, strict=True, after=line)
    filled = [str(index + 1) for index, cell in enumerate(header) if cell]
    if not _has_names(header, named):
        values = [number for number in filled if word(header[int(number) - 1]) in known_values]
        if len(filled) == 2 and values and named[:2] == (None, None):
            filled.remove(values[-1])
            named = named._replace(id=filled[0], outcome=values[-1])
        if named.id and named.outcome and named.id.isdigit() and named.outcome.isdigit():
            rows = chain([(line, header)], rows)
    ids, outcomes, variants = (column(header, role, named, f"line {line}") for role in Columns._fields)
    assert ids is not None and outcomes is not None
    for number, cells in rows:
        if cells != header or not _has_names(header, named):  # exports that were joined repeat it
            padded = cells + [""] * len(header)
            variant = "" if variants is None else padded[variants]
            yield OutcomeRow(f"line {number}", padded[ids], padded[outcomes], variant, header[outcomes])


def _has_names(cells: list[str], named: Columns) -> bool:
    """Whether a row is a header, going by the names in it."""
    roles = ("id", "outcome")
    by_name = Columns(*(None if name is None or name.isdigit() else name for name in named))
    found = [matching(cells, role, by_name) for role in roles]
    # "resolved" is a value too, so by itself it makes no header.
    return all(found) or any(getattr(by_name, role) and hit for role, hit in zip(roles, found, strict=True))


def _first_row(heads: dict[str, list[Row]], named: Columns, known_values: set[str]) -> tuple[str, Row]:
    """The delimiter, and the header or else the first row of data."""
    wide = sorted(
        ((mark, row) for mark, rows in heads.items() for row in rows if sum(map(bool, row[1])) > 1),
        key=lambda found: (found[1][0], -len(found[1][1])),
    )
    if not wide:
        raise ToolscopeError(
            "no row has both an id and an outcome, between commas, semicolons, tabs or bars."
        )
    if headers := [found for found in wide if _has_names(found[1][1], named)]:
        return headers[0]
    # The table's own delimiter splits the most rows; a title may hold another by chance.
    data = [found for found in wide if known_values & set(map(word, found[1][1]))] or wide
    marks = [mark for mark, _ in data]
    return next(found for found in wide if found[0] == max(marks, key=marks.count))


def _rows(lines: list[str], delimiter: str, *, strict: bool, after: int = 0) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 1
    for cells in reader:
        if start > after and any(cell.strip() for cell in cells):
            if strict and "\n" in cells[-1] and "".join(lines[start - 1 : reader.line_num]).count('"') % 2:
                raise ToolscopeError(f"line {start}: a quotation mark is never closed.")
            yield start, [cell.strip().strip("\ufeff\u200b\x1a") for cell in cells]
        start = reader.line_num + 1


def _listed(cells: Sequence[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in cells[:20] if cell)
