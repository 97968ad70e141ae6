"""How toolscope complains: an exception for set-up and commands, one log line inside an agent."""

from __future__ import annotations

import logging
import os
from types import TracebackType

logger = logging.getLogger("toolscope")
_warned: set[str] = set()


class ToolscopeError(Exception):
    """Bad usage or input. The message names the cause."""


class StoreError(ToolscopeError):
    """The store cannot be used. The message says why, and what to do."""


class StoreBusy(StoreError):
    """Another process has the store. Trying again later will do."""


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        logger.warning("toolscope: %s", message)


class _Shield:
    """Stands at every entry from the host, so that a fault of ours costs a record and nothing more."""

    def __enter__(self) -> None:
        return None

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if kind is None:
            return False
        # A Rust panic is a BaseException, and each extension has a class of its own for it.
        ours = issubclass(kind, Exception) or kind.__name__ == "PanicException"
        if not ours or os.environ.get("TOOLSCOPE_STRICT"):
            return False
        # The message could quote a result, so only the type is logged.
        warn_once(
            kind.__name__,
            f"recording failed with {kind.__name__}; your code is unaffected. "
            "Set TOOLSCOPE_STRICT=1 to see the traceback.",
        )
        return True


shield = _Shield()


def missing_extra(extra: str, purpose: str) -> ToolscopeError:
    return ToolscopeError(
        f'{purpose} needs toolscope\'s `{extra}` extra. In a checkout, run: pip install ".[{extra}]"\n'
        f'or from the repository: pip install "toolscope[{extra}] @ git+URL"'
    )
