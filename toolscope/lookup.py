"""Reads a field from a mapping or an object, since clients give the same data as either."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def lookup(holder: Any, *paths: str) -> Any:
    """The first value found at any of these dotted paths, through mappings and attributes alike."""
    if holder is None:
        return None
    is_dict = type(holder) is dict
    for path in paths:
        if is_dict and "." not in path:  # by far the commonest case
            if (value := holder.get(path)) is not None:
                return value
            continue
        value = holder
        for name in path.split("."):
            value = value.get(name) if isinstance(value, (dict, Mapping)) else getattr(value, name, None)
            if value is None:
                break
        else:
            return value
    return None


def lookup_text(holder: Any, *paths: str) -> str:
    """Empty unless the value is a string. An enum's member comes back as plain text."""
    return str.__str__(value) if isinstance(value := lookup(holder, *paths), str) else ""


def lookup_list(holder: Any, *paths: str) -> list[Any]:
    return value if isinstance(value := lookup(holder, *paths), list) else []
