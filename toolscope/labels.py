"""A user's keys and values on a task, and their limits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from toolscope.errors import ToolscopeError, warn_once
from toolscope.records import Labels

TREATED, UNTREATED = "treated", "untreated"
EXPERIMENT_PREFIX = "experiment."

MAX_LABELS = 16
MAX_KEY_CHARS = 128
MAX_VALUE_CHARS = 256
_LIMITS = (
    f"A task keeps up to {MAX_LABELS} labels, with keys of 1 to {MAX_KEY_CHARS} characters "
    f"and values of up to {MAX_VALUE_CHARS}."
)


def as_labels(given: Mapping[Any, object] | None) -> Labels:
    """For use inside an agent: a label that breaks a limit is left out with a warning, and None is no value."""
    if not given:
        return ()
    pairs = sorted({str(key): str(value) for key, value in given.items() if value is not None}.items())
    kept = tuple(pair for pair in pairs if _fits(*pair))[:MAX_LABELS]
    if len(kept) < len(pairs):
        warn_once("labels", f"some labels were left out. {_LIMITS}")
    return kept


def parse_labels(texts: Iterable[str]) -> Labels:
    """Labels from a command line, each written `KEY=VALUE`."""
    labels: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise ToolscopeError(f"{text!r} is not a label. Write KEY=VALUE, as in tenant=acme.")
        if labels.setdefault(key, value) != value:
            raise ToolscopeError(f"The label {key!r} is given twice, with different values. A task has one.")
        if not _fits(key, value) or len(labels) > MAX_LABELS:
            raise ToolscopeError(f"The label {key[:MAX_KEY_CHARS]!r} breaks a limit. {_LIMITS}")
    return tuple(sorted(labels.items()))


def experiment_label(name: str) -> str:
    """The key of the label that holds a task's arm: `TREATED` or `UNTREATED`."""
    longest = MAX_KEY_CHARS - len(EXPERIMENT_PREFIX)
    if not isinstance(name, str) or not 0 < len(name) <= longest:
        raise ToolscopeError(f"An experiment's name is text of 1 to {longest} characters, not {name!r}.")
    return EXPERIMENT_PREFIX + name


def _fits(key: str, value: str) -> bool:
    return 0 < len(key) <= MAX_KEY_CHARS and len(value) <= MAX_VALUE_CHARS
