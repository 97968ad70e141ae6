"""`toolscope mcp`."""

from __future__ import annotations

from typing import Annotated

import typer

from toolscope.cli.common import StoreOption
from toolscope.errors import ToolscopeError, warn_once

# The server's own options need no `--` before them.
COMMAND = {"context_settings": {"allow_interspersed_args": False}}


def mcp(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the stdio server.")
    ],
    task: Annotated[str | None, typer.Option(help="The task's id. Default: a new one for each run.")] = None,
    variant: Annotated[str | None, typer.Option(help="The variant to record under.")] = None,
    minify: Annotated[
        bool, typer.Option("--minify", help="Send JSON results in a shorter form, with nothing lost.")
    ] = False,
    trim: Annotated[
        bool, typer.Option("--trim", help="Cut results over the limit, and mark the cut.")
    ] = False,
    spill: Annotated[
        bool,
        typer.Option("--spill", help="Store results over the limit, and add a tool that reads them back."),
    ] = False,
    max_tokens: Annotated[int | None, typer.Option(help="The limit. Default: each tool's budget.")] = None,
    max_chars: Annotated[int | None, typer.Option(help="The limit, in characters.")] = None,
    experiment: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Guard only the tasks in this experiment's treated arm."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Stand between an MCP client and a stdio server, and record each tool call."""
    from toolscope.guard._limit import Limit
    from toolscope.guard._spill import Spill
    from toolscope.guard._trim import Trim
    from toolscope.instrument.experiments import is_treated
    from toolscope.instrument.runtime import init
    from toolscope.labels import experiment_label
    from toolscope.mcp.guarding import Guarding
    from toolscope.mcp.proxy import leave_as, run_proxy
    from toolscope.mcp.recording import in_task, new_task_id

    if trim and spill:
        raise ToolscopeError("Choose --trim or --spill. Spill falls back to a trim by itself.")
    if not (trim or spill) and (max_tokens, max_chars) != (None, None):
        raise ToolscopeError("A limit needs --trim or --spill.")
    if experiment is not None:
        experiment_label(experiment)
        if not (minify or trim or spill):
            raise ToolscopeError("An experiment needs a guard to try: --minify, --trim or --spill.")
    guard: Trim | Spill | None = None
    if trim:
        guard = Trim(Limit.checked(max_chars, max_tokens))
    elif spill:
        guard = Spill.checked(max_chars, max_tokens, None)
    guarding = Guarding(guard, minify=minify) if guard or minify else None
    try:
        init(store=store, variant=variant)
    except ToolscopeError as error:
        warn_once("settings", f"nothing is recorded. {error}")
    with in_task(task := task or new_task_id()):
        if experiment is not None and not is_treated(experiment):
            guarding = None
    raise typer.Exit(leave_as(run_proxy(command, task, guarding)))
