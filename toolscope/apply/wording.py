"""A change to one setting, in words."""

from __future__ import annotations

import json

from toolscope.store.applied import SettingEdit


def describe_edit(edit: SettingEdit) -> str:
    key, value = ".".join(edit.key), _written(edit.value)
    if edit.action == "add":
        return f"add {value[1:-1]} to {key}"
    return f"set {key} to {value}" + ("" if edit.previous is None else f" (it is {_written(edit.previous)})")


def describe_undoing(edit: SettingEdit) -> str:
    key = ".".join(edit.key)
    if edit.action == "add":
        return f"remove {_written(edit.value)[1:-1]} from {key}"
    return f"remove {key}" if edit.previous is None else f"set {key} back to {_written(edit.previous)}"


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
