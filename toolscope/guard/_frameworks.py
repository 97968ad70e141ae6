"""Guarded copies of frameworks' tool objects. No framework is imported unless its object is in hand."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Container
from typing import Any, NamedTuple, Protocol

from toolscope.measure.content import Content, encode, is_blocks
from toolscope.measure.json_text import parse_json


class Wrap(Protocol):
    def __call__(self, function: Callable[..., Any], name: str, parameter: str, owner: Any = ...) -> Any:
        """Guard a function, given the tool's name, the added parameter's, and for LangChain the tool."""


class Parameter(NamedTuple):
    """An optional string that a guard adds to the tool's parameters."""

    name: str
    description: str

    def name_beside(self, taken: Container[str]) -> str:
        name = self.name
        while name in taken:
            name = f"page_{name}"
        return name


def guard_tool_object(tool: Any, wrap: Wrap, parameter: Parameter | None) -> Any:
    """None when `tool` is no framework's."""
    for kind in type(tool).__mro__:
        if adapter := _ADAPTERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return adapter(tool, wrap, parameter)
    return None


def _extended(schema: dict[str, Any], parameter: Parameter | None) -> tuple[dict[str, Any], str]:
    if parameter is None:
        return schema, ""
    properties = schema.get("properties", {})
    name = parameter.name_beside(properties)
    added = {"anyOf": [{"type": "string"}, {"type": "null"}], "description": parameter.description}
    return {**schema, "properties": {**properties, name: added}}, name


def _langchain(tool: Any, wrap: Wrap, parameter: Parameter | None) -> Any:
    from langchain_core.tools import BaseTool, StructuredTool, Tool

    if parameter and isinstance(tool, Tool):
        tool = _with_named_input(tool)
    plain = isinstance(tool, (StructuredTool, Tool))
    schema, name = _langchain_schema(tool, parameter)
    copied = tool.model_copy(update={"args_schema": schema})
    for field in ("func", "coroutine") if plain else ("_run", "_arun"):
        function = getattr(tool, field)
        # The default `_arun` runs `_run` in a thread.
        if function is not None and getattr(function, "__func__", None) is not BaseTool._arun:
            vars(copied)[field] = wrap(function, tool.name, name, copied)
    return copied


def _with_named_input(tool: Any) -> Any:
    """LangChain's single-input tool has no room for a second parameter."""
    from langchain_core.tools import StructuredTool
    from pydantic import create_model

    schema = tool.args_schema or create_model(tool.name, tool_input=(str, ...))
    key = next(iter(tool.args))

    def run(*args: Any, **kwargs: Any) -> Any:
        return tool.func(args[0] if args else kwargs[key])

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await tool.coroutine(args[0] if args else kwargs[key])

    functions = {"func": run if tool.func else None, "coroutine": run_async if tool.coroutine else None}
    return StructuredTool(**{**dict(tool), **functions, "args_schema": schema})


def _langchain_schema(tool: Any, parameter: Parameter | None) -> tuple[Any, str]:
    from pydantic import Field, create_model

    if parameter is None:
        return tool.args_schema, ""
    if isinstance(tool.args_schema, dict):
        return _extended(tool.args_schema, parameter)
    schema = tool.get_input_schema()
    name = parameter.name_beside(schema.model_fields)
    field: dict[str, Any] = {name: (str | None, Field(None, description=parameter.description))}
    return create_model(schema.__name__, __base__=schema, __doc__=schema.__doc__, **field), name


class _Validator:
    """pydantic-ai's validator for a tool's arguments, letting one more through."""

    def __init__(self, validator: Any, name: str) -> None:
        self._validator, self._name = validator, name

    def validate_json(self, text: str | bytes, **options: Any) -> Any:
        return self._validate(self._validator.validate_json, text, parse_json(text), json.dumps, options)

    def validate_python(self, value: Any, **options: Any) -> Any:
        return self._validate(self._validator.validate_python, value, value, dict, options)

    def _validate(self, validate: Any, given: Any, named: Any, dump: Any, options: dict[str, Any]) -> Any:
        if not isinstance(named, dict) or self._name not in named:
            return validate(given, **options)
        own = {key: value for key, value in named.items() if key != self._name}
        return {**validate(dump(own), **options), self._name: named[self._name]}


def _pydantic_ai(tool: Any, wrap: Wrap, parameter: Parameter | None) -> Any:
    copied, schema = copy.copy(tool), copy.copy(tool.function_schema)
    schema.json_schema, name = _extended(schema.json_schema, parameter)
    copied.function = schema.function = wrap(schema.function, tool.name, name)
    copied.function_schema = schema
    if name:
        schema.validator = _Validator(schema.validator, name)
        if (check := getattr(tool, "args_validator", None)) is not None:
            copied.args_validator = lambda context, /, **named: check(
                context, **{key: value for key, value in named.items() if key != name}
            )
    return copied


class _Injected(NamedTuple):
    """What the Agents SDK passes. `Binder` leaves it out of a call's arguments, by this name."""

    context: Any
    text: str
    returned: list[Any]  # receives the tool's own result


def _openai_agents(tool: Any, wrap: Wrap, parameter: Parameter | None) -> Any:
    copied = copy.copy(tool)
    invoke = copied.on_invoke_tool
    copied.params_json_schema, name = _extended(copied.params_json_schema, parameter)
    if name and copied.strict_json_schema:
        copied.params_json_schema["required"] = list(copied.params_json_schema["properties"])
    # The SDK raises on a result that does not fit the output schema, as a guarded one may not.
    copied.output_json_schema = copied._output_type_adapter = None

    async def call(injected: _Injected, /, **arguments: Any) -> Any:
        injected.returned.append(await invoke(injected.context, injected.text))
        return injected.returned[0]

    # By this mark, a `toolscope.tool` or an earlier guard inside the object joins the same call.
    inside = invoke if hasattr(invoke, "_toolscope") else getattr(tool, "__wrapped__", None)
    vars(call)["_toolscope"] = getattr(inside, "_toolscope", None)
    guarded = wrap(call, tool.name, name)

    async def on_invoke_tool(context: Any, text: str) -> Any:
        arguments = parsed if isinstance(parsed := parse_json(text), dict) else {}
        if name and name in arguments:
            text = json.dumps({key: value for key, value in arguments.items() if key != name})
        own: list[Any] = []
        result = await guarded(_Injected(context, text, own), **arguments)
        if isinstance(result, dict) and not is_blocks(result) and not (own and result is own[0]):
            # The SDK would send its repr, and the limit was held for its JSON.
            return Content(encode(result)).text()
        return result

    vars(on_invoke_tool)["_toolscope"] = vars(guarded)["_toolscope"]
    copied.on_invoke_tool = on_invoke_tool
    return copied


_ADAPTERS: dict[tuple[str, str], Callable[[Any, Wrap, Parameter | None], Any]] = {
    ("langchain_core", "BaseTool"): _langchain,
    ("pydantic_ai", "Tool"): _pydantic_ai,
    ("agents", "FunctionTool"): _openai_agents,
}
