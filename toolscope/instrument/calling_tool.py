"""The LangChain tool that is calling a function. Only it knows which parts of a call the model sees."""

from __future__ import annotations

import sys
from enum import Enum
from types import FrameType
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.content import is_blocks, snapshot
from toolscope.measure.encoding import is_data


def calling_tool(first_argument: Any) -> Any:
    """None outside LangChain. A subclass's own method gets the tool as its first argument."""
    base = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", None)
    if base is None:
        return None
    if issubclass(type(first_argument), base):
        return first_argument
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name in ("_run", "_arun") and issubclass(type(frame.f_locals.get("self")), base):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def langchain_thread() -> str:
    """The `thread_id` of the LangGraph run that the code is in, if there is one."""
    config = getattr(sys.modules.get("langchain_core.runnables.config"), "var_child_runnable_config", None)
    return str((config and lookup(config.get(), "configurable.thread_id")) or "")


def returns_artifact(tool: Any) -> bool:
    return tool is not None and tool.response_format == "content_and_artifact"


def has_artifact(result: Any, tool: Any) -> bool:
    """Whether this is `(content, artifact)`, of which the model gets only the content.

    LangChain's tool says so. With none, an artifact is what follows content blocks, or what is neither text
    nor data, such as an image or a data frame.
    """
    if not isinstance(result, tuple) or len(result) != 2:
        return False
    if tool is not None:
        return returns_artifact(tool)
    first, second = result
    if isinstance(second, bytes):
        return bool((content := snapshot(second)) and content.media_count)
    if not isinstance(first, bytes) and is_blocks(first):
        return True
    is_standard = type(second).__module__.partition(".")[0] in sys.stdlib_module_names
    is_sent = is_standard or isinstance(second, (str, int, float, Enum, BaseException)) or is_data(second)
    return type(second) is object or not is_sent


def model_parameters(tool: Any) -> set[str]:
    """The names of the parameters that the model is told of. The application injects the others."""
    schema = tool.tool_call_schema
    return set(schema.get("properties", ()) if isinstance(schema, dict) else schema.model_fields)
