"""A profiler for the tokens that LLM agents spend on tool results.

The names here, and in `toolscope.guard`, `toolscope.hooks` and `toolscope.testing`, are the public
interface. Every other module is private.
"""

from toolscope.errors import ToolscopeError
from toolscope.instrument.runtime import flush, init
from toolscope.instrument.tasks import Task, carry, model_call, task
from toolscope.instrument.tools import tool

__all__ = ["Task", "ToolscopeError", "carry", "flush", "init", "model_call", "task", "tool"]
