"""`toolscope demo`."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from toolscope.cli.common import JsonOption, StoreOption, next_command, print_json, ready_measurer, say
from toolscope.cli.replay import print_replay
from toolscope.errors import ToolscopeError
from toolscope.replay.build import build_replay
from toolscope.report.build import build_report
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection

_OWN_STORE = ".toolscope-demo"
_POLICIES = ("cache=1h", "mask=10,every=10", "mask=10")


def demo(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """Run a scripted support agent, and show its report and a replay. Needs no API key."""
    from toolscope.cli.report_text import print_report
    from toolscope.demo import model, run_demo, shift

    if store is None and not os.environ.get("TOOLSCOPE_STORE"):
        store = _OWN_STORE
        if Path(store).is_dir():
            shutil.rmtree(store)
    settings = load_settings(store=store)
    source = open_store(settings)
    if not run_demo(settings.store, ready_measurer(settings)):
        raise ToolscopeError(
            f"The demo could not write to {source.location}. Name another store with --store."
        )
    with source.reading() as reader:
        report = build_report(Selection(reader), settings)
        replay = build_replay(Selection(reader, Filter(variant=shift.VARIANT)), settings, _POLICIES)
    if as_json:
        print_json(report)
        return
    say(
        "A support agent answers one question with five designs of its tool, and then works through a long queue "
        f"of tickets (the variant `{shift.VARIANT}`). The model is a script, priced as {model.NAME}. Nothing is "
        "sent anywhere.\n",
        "dim",
    )
    print_report(report)
    say("\nWhat would the long queue have cost under other policies?", "bold")
    say(f"$ toolscope replay {' '.join(_POLICIES)} --variant {shift.VARIANT}", "dim")
    print_replay(replay, grid=False)
    next_command("dashboard", store)
