"""The `toolscope` command. Each module here holds one command, and is imported only when it is needed."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Iterable
from importlib import import_module

import typer

from toolscope.cli import common
from toolscope.errors import ToolscopeError

# Each command's module and function, in the order of the help.
_COMMANDS = {
    "demo": "demo.demo",
    "report": "report.report",
    "apply": "apply.apply",
    "replay": "replay.replay",
    "dashboard": "dashboard.dashboard",
    "diff": "diff.diff",
    "check": "check.check",
    "import": "importing.import_files",
    "watch": "watch.watch",
    "outcomes": "outcomes.outcomes",
    "sql": "sql.sql",
    "prune": "prune.prune",
    "rebuild": "rebuild.rebuild",
    "export": "export.export",
    "copy": "copy.copy",
    "serve": "serve.serve",
    "test-alert": "alert.send_test_alert",
    "mcp": "mcp.mcp",
}
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def build_app(commands: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="Which tool is my input bill, why does my agent loop, and what would the fix save?\n\n"
        "Start with `toolscope demo`, or `toolscope import LOGS` and then `toolscope report`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(common.before_command)
    for name in commands:
        module_name, function = _COMMANDS[name].split(".")
        module = import_module(f"toolscope.cli.{module_name}")
        app.command(name, **getattr(module, "COMMAND", {}))(getattr(module, function))
    return app


def main() -> None:
    # Commands make many objects and few cycles. Looking for those often, and again at exit, wastes time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal or pipe takes UTF-8
    named = [word for word in sys.argv[1:2] if word in _COMMANDS]
    try:
        build_app(named or _COMMANDS)()
    except ToolscopeError as error:
        common.complain(str(error))
        sys.exit(2)
