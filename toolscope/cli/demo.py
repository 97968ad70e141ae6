"""`toolscope demo`."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from toolscope.cli.common import JsonOption, StoreOption, next_command, print_json, ready_meter, say
from toolscope.errors import ToolscopeError
from toolscope.report.build import build_report
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Selection

_OWN_STORE = ".toolscope-demo"


def demo(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """Run a scripted support agent with five designs of one tool, and show the report. Needs no API key."""
    from toolscope.cli.report_text import print_report
    from toolscope.demo import run_demo

    if store is None and not os.environ.get("TOOLSCOPE_STORE"):
        store = _OWN_STORE
        if Path(store).is_dir():
            shutil.rmtree(store)
    settings = load_settings(store=store)
    source = open_store(settings)
    if not run_demo(settings.store, ready_meter(settings)):
        raise ToolscopeError(
            f"The demo could not write to {source.location}. Name another store with --store."
        )
    with source.reading() as reader:
        report = build_report(Selection(reader), settings)
    if as_json:
        print_json(report)
        return
    say(
        "One question, five tool designs. The model is a script; its usage is counted from the real transcript.\n",
        "dim",
    )
    print_report(report)
    next_command("dashboard", store)
