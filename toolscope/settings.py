"""Settings, from `toolscope.toml` or `[tool.toolscope]`, overridden by the environment."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from toolscope.errors import ToolscopeError

Positive = Annotated[int, Meta(gt=0, lt=2**40)]
Rate = Annotated[float, Meta(ge=0)]
Rounds = Annotated[int, Meta(ge=3, lt=2**40)]
AlertKind = Literal["loop", "stall", "over_budget", "silent_truncation", "token_ceiling"]

_FROM_ENVIRONMENT = (
    "store",
    "retention",
    "endpoint",
    "variant",
    "encoding",
    "vocabulary",
    "download",
    "fast",
    "spill_folder",
    "spill_expires",
    "operations",
    "trace_url",
)
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ToolSettings(_Table, frozen=True, kw_only=True):
    budget: Positive | None = None
    alert_rounds: Rounds | None = None
    alert_kinds: tuple[AlertKind, ...] | None = None
    operation: str | None = None  # the argument whose value names the operation


class Stalls(_Table, frozen=True, kw_only=True):
    """A stall is `stale` steps that bring nothing new, among the last `window`."""

    stale: Rounds = 6
    window: Rounds = 16

    def __post_init__(self) -> None:
        if self.stale > self.window:
            raise ValueError("`stale` cannot be greater than `window`")


class Polling(_Table, frozen=True, kw_only=True):
    """Polling becomes a loop once it passes any of these."""

    seconds: Positive = 1800
    tokens: Positive = 1_500_000
    rounds: Positive = 50


class Price(_Table, frozen=True, kw_only=True):
    """US dollars per million tokens. Cache rates default to the input rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None  # with `cache_write` alone, twice the input rate


class Notice(_Table, frozen=True, kw_only=True):
    """A user's own truncation notice. A group named `size` gives the original size, in `unit`."""

    pattern: str
    kind: Literal["marked", "paged", "spilled"] = "marked"
    unit: str = "chars"

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"{self.pattern!r} is not a regular expression: {error}") from None


class CheckSettings(_Table, frozen=True, kw_only=True):
    baseline: str | None = None
    max_growth: Rate = 0.1
    max_loops: Annotated[int, Meta(ge=0)] | None = None
    max_stalls: Annotated[int, Meta(ge=0)] | None = None


class AlertSettings(_Table, frozen=True, kw_only=True):
    kinds: tuple[AlertKind, ...] = get_args(AlertKind)
    rounds: Rounds = 3
    task_tokens: Positive | None = None
    quiet_seconds: Positive = 300
    storm_tasks: Positive = 5
    dashboard_url: str = "http://localhost:8501"


class Settings(_Table, frozen=True, kw_only=True):
    store: str = ".toolscope"
    retention: str | None = None
    variant: str | None = None
    encoding: Literal["o200k_base", "cl100k_base"] = "o200k_base"
    vocabulary: str | None = None
    download: bool = True
    fast: bool = True
    preview_chars: Annotated[int, Meta(ge=0, le=500)] = 0
    budget: Positive = 2000
    spill_folder: str | None = None
    spill_expires: str = "24h"
    tools: dict[str, ToolSettings] = {}
    notices: tuple[Notice, ...] = ()
    polling: Polling = Polling()
    stalls: Stalls = Stalls()
    operations: bool = True
    names: tuple[str, ...] = ()  # programs and fields of the user's own, which are then named at first sight
    labels: tuple[str, ...] = ("deployment.environment.name",)  # span or resource attributes to keep
    trace_url: str | None = None  # with {trace_id} and {span_id} in place of the ids
    prices: dict[str, Price] = {}
    endpoint: str | None = None
    alerts: AlertSettings = AlertSettings()
    check: CheckSettings = CheckSettings()

    def __post_init__(self) -> None:
        try:
            if self.retention is not None and not parse_duration(self.retention, deletes=True):
                raise ToolscopeError(
                    "a zero would remove every task. To keep them all, leave the setting out."
                )
        except ToolscopeError as error:
            raise ValueError(f"retention: {error}") from None

    @property
    def store_is_url(self) -> bool:
        return "://" in self.store

    def without_retention(self) -> Settings:
        """For a command that must remove nothing by the way."""
        return msgspec.structs.replace(self, retention=None)

    def budget_for(self, tool: str, declared: int | None = None) -> int:
        """A tool's budget in tokens: the settings' entry, else the decorator's, else the default."""
        entry = self.tools.get(tool)
        return (entry and entry.budget) or declared or self.budget


def load_settings(folder: Path | None = None, /, **overrides: Any) -> Settings:
    """Read the nearest settings file at or above `folder` or the working one. Overrides of None are ignored."""
    path, values = _nearest_file(folder)
    paths = [
        (values, "store"),
        (values, "vocabulary"),
        (values, "spill_folder"),
        (values.get("check"), "baseline"),
    ]
    for table, key in paths:
        if path and isinstance(table, dict) and isinstance(table.get(key), str) and "://" not in table[key]:
            table[key] = str(path.parent / os.path.expanduser(table[key]))
    # Retention deletes, so it holds only for the store of the layer that sets it, or of one before that.
    beside = path.parent if path and not os.environ.get("TOOLSCOPE_CONFIG") else folder or Path()
    retained = values.get("store", beside / Settings().store)
    environment = {key: os.environ.get(f"TOOLSCOPE_{key.upper()}") or None for key in _FROM_ENVIRONMENT}
    for layer in (environment, overrides):
        values.update({key: value for key, value in layer.items() if value is not None})
        store = values.get("store", (folder or Path()) / Settings().store)
        if layer.get("retention"):
            retained = store
    if "retention" in values and _place(store) != _place(retained):
        del values["retention"]
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise ToolscopeError(f"Bad setting in {path or 'the environment'}: {error}") from None


def use_store(store: str) -> None:
    """Make this the store of the whole process, as if each `load_settings` were given it."""
    if "TOOLSCOPE_RETENTION" in os.environ and load_settings(store=store).retention is None:
        del os.environ["TOOLSCOPE_RETENTION"]
    os.environ["TOOLSCOPE_STORE"] = store


def parse_duration(text: str, *, deletes: bool = False) -> float:
    """Seconds in a duration such as `90min` or `7d`. One that `deletes` tasks may not use a bare `m`."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(min|[smhdw])", text.strip(), re.IGNORECASE | re.ASCII)
    if not match:
        raise ToolscopeError(f"{text!r} is not a duration. Give a number and s, min, h, d or w, as in 7d.")
    number, unit = float(match[1]), match[2]
    if unit == "M" or (unit == "m" and deletes):
        raise ToolscopeError(
            f"{text!r} could mean minutes or months. Write {number:g}min for minutes, or {30 * number:g}d for months."
        )
    return number * _SECONDS[unit.lower()]


def _place(store: object) -> str:
    return str(store) if "://" in str(store) else os.path.realpath(os.path.expanduser(str(store)))


def _nearest_file(start: Path | None) -> tuple[Path | None, dict[str, Any]]:
    if named := os.environ.get("TOOLSCOPE_CONFIG"):
        path = Path(start or "", named)
        return path, _read(path) or {}
    here = start or Path.cwd()
    for folder in (here, *here.parents):
        for path in (folder / "toolscope.toml", folder / "pyproject.toml"):
            if os.path.isfile(path) and (values := _read(path)) is not None:
                return path, values
    return None, {}


def _read(path: Path) -> dict[str, Any] | None:
    shared = path.name == "pyproject.toml"
    try:
        text = path.read_text("utf-8-sig")
        if shared and "toolscope" not in text:
            return None
        document = msgspec.toml.decode(text)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise ToolscopeError(f"Cannot read settings from {path}: {error}") from None
    table = document.get("tool", {}).get("toolscope", None if shared else document)
    return None if table is None else dict(table)
