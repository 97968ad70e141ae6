"""Gives a command the filters as options."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from toolscope.store.queries.filters import FILTERS, FilterOption, make_filter


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them as one `Filter`, in its parameter `chosen`."""

    @functools.wraps(command)
    def filtered(**given: Any) -> None:
        chosen = make_filter(**{option.name: given.pop(option.name) for option in FILTERS})
        command(chosen=chosen, **given)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in own if one.name != "chosen"]
    parameters += map(_parameter, FILTERS)
    # Typer reads a command's options from its signature and annotations.
    vars(filtered)["__signature__"] = inspect.Signature(parameters)
    filtered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return filtered


def _parameter(option: FilterOption) -> inspect.Parameter:
    flag = typer.Option(
        f"--{option.name}", help=option.help, metavar=option.metavar, rich_help_panel="Filters"
    )
    annotation = Annotated[list[str] | None, flag] if option.repeats else Annotated[str | None, flag]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
