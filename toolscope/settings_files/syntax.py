"""Reads settings from JSON or TOML text, and changes one of them while every other character stays."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[:,]?[ \t\r\n]*")


class Syntax(NamedTuple):
    parse: Callable[[str], Any]  # raises ValueError
    put: Callable[[str, Sequence[str], Any], str]  # sets the value at a key
    append: Callable[[str, Sequence[str], Any], str]  # adds an item to the list at a key


def _parse_json(text: str) -> Any:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


class _Item(NamedTuple):
    """Where a member of an object, or an item of a list, lies in the text."""

    name: str | None
    start: int
    value_start: int
    end: int


def _items(text: str, opening: int) -> list[_Item]:
    """Those of the object or list whose bracket is at `opening`, in text that is known to be JSON."""
    decoder, items, index = json.JSONDecoder(), [], _past(_SPACE, text, opening + 1)
    while text[index] not in "]}":
        name, value_start = None, index
        if text[opening] == "{":
            name, name_end = decoder.raw_decode(text, index)
            value_start = _past(_SEPARATOR, text, name_end)
        _, end = decoder.raw_decode(text, value_start)
        items.append(_Item(name, index, value_start, end))
        index = _past(_SEPARATOR, text, end)
    return items


def _past(pattern: re.Pattern[str], text: str, index: int) -> int:
    match = pattern.match(text, index)
    return match.end() if match else index


def _find(text: str, key: Sequence[str]) -> tuple[_Item, Sequence[str]]:
    """The deepest value on the way to a key, and what is left of the key. Of two namesakes, the last counts."""
    start = _past(_SPACE, text, 0)
    found = _Item(None, start, start, len(text))
    for depth, name in enumerate(key):
        named = [item for item in _items(text, found.value_start) if item.name == name]
        if not named:
            return found, key[depth:]
        found = named[-1]
    return found, ()


def _put_json(text: str, key: Sequence[str], value: Any) -> str:
    found, missing = _find(text, key)
    if not missing:
        return text[: found.value_start] + json.dumps(value, ensure_ascii=False) + text[found.end :]
    for name in reversed(missing):
        value = {name: value}
    return _extended(text, found.value_start, value)


def _append_json(text: str, key: Sequence[str], item: Any) -> str:
    return _extended(text, _find(text, key)[0].value_start, [item])


def _extended(text: str, opening: int, more: Any) -> str:
    """Adds what `more` holds to the object or list at `opening`, laid out as its neighbours are."""
    items = _items(text, opening)
    if items and "\n" not in text[opening : items[0].start]:
        return f"{text[: items[-1].end]}, {json.dumps(more, ensure_ascii=False)[1:-1]}{text[items[-1].end :]}"
    step = next(iter(re.findall(r"^[ \t]+(?=\S)", text, re.MULTILINE)), "  ")
    lines = json.dumps(more, indent=step, ensure_ascii=False).split("\n")
    if items:
        margin, lines = _margin(text, items[-1].start), [line.removeprefix(step) for line in lines[1:-1]]
        added = "".join(f"{_newline(text)}{margin}{line}" for line in lines)
        return f"{text[: items[-1].end]},{added}{text[items[-1].end :]}"
    whole = (_newline(text) + _margin(text, opening)).join(lines)
    return text[:opening] + whole + text[_past(_SPACE, text, opening + 1) + 1 :]


def _margin(text: str, index: int) -> str:
    line = text[text.rfind("\n", 0, index) + 1 : index]
    return line[: len(line) - len(line.lstrip())]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _parse_toml(text: str) -> Any:
    import tomlkit

    try:
        return tomlkit.parse(text).unwrap()
    except tomlkit.exceptions.TOMLKitError as error:
        raise ValueError(str(error)) from None


def _edit_toml(text: str, key: Sequence[str], edit: Callable[[Any], object]) -> str:
    """`edit` gets the table that holds the key."""
    import tomlkit

    document = tomlkit.parse(text)
    table: Any = document
    for name in key[:-1]:
        table = table.setdefault(name, {})
    is_new = key[-1] not in table
    edit(table)
    edited = tomlkit.dumps(document)
    if is_new:  # tomlkit puts it last in its table, which parts the next table from the comment above that
        parted = rf"^((?:#(?!:).*\n)+)({re.escape(key[-1])} = .*\n)(\r?\n)?(?=\[)"
        edited = re.sub(parted, r"\2\3\1", edited, count=1, flags=re.MULTILINE)
    # It also ends its own lines with a bare line feed.
    return edited if text.count("\n") > text.count("\r\n") else re.sub(r"\r?\n", _newline(text), edited)


def _put_toml(text: str, key: Sequence[str], value: Any) -> str:
    return _edit_toml(text, key, lambda table: table.update({key[-1]: value}))


def _append_toml(text: str, key: Sequence[str], item: Any) -> str:
    return _edit_toml(text, key, lambda table: table[key[-1]].append(item))


JSON = Syntax(_parse_json, _put_json, _append_json)
TOML = Syntax(_parse_toml, _put_toml, _append_toml)
