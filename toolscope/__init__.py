"""A profiler for the tokens that LLM agents spend on tool results.

The names here, and in `toolscope.guard`, `toolscope.hooks`, `toolscope.readers` and `toolscope.testing`, are
the public interface. Every other module is private.

Names are imported on first use, so that pytest can load our plugin without loading OpenTelemetry.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from toolscope import at_import as at_import  # now, before the host can fork or change its folder

__all__ = [
    "Connection",
    "Task",
    "ToolscopeError",
    "carry",
    "connect",
    "experiment",
    "flush",
    "init",
    "model_call",
    "set_outcome",
    "task",
    "tool",
]

_SUBPACKAGES = ("guard", "hooks", "testing")
_HOMES = {
    "experiment": "instrument.experiments",
    "Connection": "api",
    "Task": "instrument.tasks",
    "ToolscopeError": "errors",
    "carry": "instrument.tasks",
    "connect": "api",
    "flush": "instrument.runtime",
    "init": "instrument.runtime",
    "model_call": "instrument.tasks",
    "set_outcome": "instrument.tasks",
    "task": "instrument.tasks",
    "tool": "instrument.tools",
}

if TYPE_CHECKING:
    from toolscope import guard as guard
    from toolscope import hooks as hooks
    from toolscope import testing as testing
    from toolscope.api import Connection, connect
    from toolscope.errors import ToolscopeError
    from toolscope.instrument.experiments import experiment
    from toolscope.instrument.runtime import flush, init
    from toolscope.instrument.tasks import Task, carry, model_call, set_outcome, task
    from toolscope.instrument.tools import tool
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"toolscope.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'toolscope' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"toolscope.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_SUBPACKAGES})
