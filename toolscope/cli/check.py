"""`toolscope check`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from toolscope.cli.common import JsonOption, StoreOption, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.report.check import figures_to_check, read_baseline, run_checks, to_markdown, write_baseline
from toolscope.settings import load_settings
from toolscope.store import open_store
from toolscope.store.queries import Filter, Selection
from toolscope.store.queries.filters import no_match

_DEFAULT_BASELINE = "toolscope-baseline.json"


@with_filters
def check(
    chosen: Filter,
    baseline: Annotated[
        Path | None, typer.Option(help=f"The baseline file. Default: the nearest {_DEFAULT_BASELINE}.")
    ] = None,
    write: Annotated[
        bool, typer.Option("--write-baseline", help="Write the baseline from this store.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Gate CI on budgets, loops, stalls and growth against a baseline. Prints Markdown; exits 1 on a failure."""
    settings = load_settings(store=store)
    named = baseline or settings.check.baseline
    nearest = (folder / _DEFAULT_BASELINE for folder in (Path(), *Path.cwd().parents))
    path = Path(named or next(filter(Path.is_file, nearest), _DEFAULT_BASELINE))
    earlier = read_baseline(path) if not write and (named or path.exists()) else None
    with open_store(settings).reading() as reader:
        report = figures_to_check(Selection(reader, chosen), settings)
    if write and report["tools"]:
        write_baseline(path, report)
        say(f"Wrote {path}. Commit it, and `toolscope check` will compare against it.")
        return
    checks = run_checks(report, earlier, settings)
    passed = all(check.passed for check in checks)
    unmatched = [no_match(chosen)] if chosen != Filter() and not report["tasks"]["total"] else []
    if as_json:
        notes = [{"kind": "no_match", "text": text} for text in unmatched]
        print_json({"passed": passed, "checks": [check._asdict() for check in checks], "notes": notes})
    else:
        sys.stdout.write(to_markdown(checks, report) + "".join(f"\n> {text}\n" for text in unmatched))
    raise typer.Exit(0 if passed else 1)
