"""`toolscope apply`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import typer

from toolscope.apply.proposal import Proposal, carry_out, propose
from toolscope.apply.undo import undo
from toolscope.apply.wording import describe_edit, describe_undoing
from toolscope.cli.common import JsonOption, StoreOption, console, next_command, print_json, say
from toolscope.cli.filters import with_filters
from toolscope.errors import ToolscopeError
from toolscope.figures import dollars
from toolscope.plural import count
from toolscope.render.finding_wording import verdict
from toolscope.report.data import FindingFigures
from toolscope.settings import load_settings
from toolscope.store import Store, open_store
from toolscope.store.applied import FileEdit
from toolscope.store.queries import Filter, Selection


@with_filters
def apply(
    chosen: Filter,
    ids: Annotated[
        list[str] | None, typer.Argument(help="Findings' ids. With none, list those that can be applied.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    for_user: Annotated[
        bool, typer.Option("--user", help="Change your own settings for every project, not this project's.")
    ] = False,
    undoing: Annotated[bool, typer.Option("--undo", help="Take the last change back.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Make a finding's change to the settings of Claude Code or Codex, or take it back."""
    settings = load_settings(store=store)
    source = open_store(settings)
    if undoing:
        if ids:
            raise ToolscopeError("--undo takes the last change back, so leave out the ids.")
        return _undo(source, for_user, as_json)
    with source.reading() as reader:
        proposal = propose(Selection(reader, chosen), settings, ids or [], for_user=for_user)
    files, applied = proposal.files, False
    if ids and files:
        if not (as_json and yes):
            _show(proposal, partial(say, stderr=as_json))
        if applied := yes or _agrees(as_json):
            carry_out(source, proposal)
    if as_json:
        shown = {"applied": applied, "changes": _changes(files), "predicted_saving_usd": proposal.saving_usd}
        print_json({**shown, "findings": proposal.findings, "cautions": proposal.cautions})
    elif not ids:
        _list(proposal, for_user, store)
    elif not files:
        say("The settings have this change already, or a stricter one, so nothing was changed.")
    elif applied:
        command = f"toolscope apply --undo{' --user' * for_user}"
        say(f"Applied. It holds for sessions that you start from now on. `{command}` takes it back.")
        say("Once you have imported some new runs, the report shows what it has really saved.", "dim")
    else:
        say("Nothing was changed.")


def _list(proposal: Proposal, for_user: bool, store: str | None) -> None:
    if not proposal.findings:
        whose = "your own" if for_user else "this project's"
        say(f"There is nothing to apply to {whose} settings for Claude Code or Codex.")
        return next_command("report", store)
    for finding in proposal.findings:
        _describe(finding, say)
        say(f"  {finding['advice']}\n")
    say(_total(proposal))
    for caution in proposal.cautions:
        say(caution, "yellow")
    next_command(f"apply {proposal.findings[0]['id']}{' --user' * for_user}", store)


def _show(proposal: Proposal, tell: Callable[..., None]) -> None:
    for finding in proposal.findings:
        _describe(finding, tell)
        tell("")
    for file in proposal.files:
        tell(f"In {file.path}{' (a new file)' * file.created}:", "bold")
        for edit in file.edits:
            tell(f"  {describe_edit(edit)}")
    tell(f"\n{_total(proposal)}")
    for caution in proposal.cautions:
        tell(caution, "yellow")


def _describe(finding: FindingFigures, tell: Callable[..., None]) -> None:
    tell(f"{finding['id']}: {finding['tool']}{' ' * bool(finding['tool'])}{finding['title']}", "bold")
    tell(f"  It {verdict(finding)}.")
    if finding["risk"]:
        tell(f"  Risk: {finding['risk']}")


def _total(proposal: Proposal) -> str:
    if proposal.saving_usd is None:
        return "The saving is unknown, because some of these runs have no price."
    saved = f"{dollars(proposal.saving_usd)} of {dollars(proposal.cost_usd)}"
    said = f"With the same steps, that would have saved {saved} on {count(proposal.tasks, 'stored task')}"
    if proposal.for_user:
        return f"{said}."
    where = "of this project" if all(part.folders for part in proposal.parts) else "from any project"
    return f"{said} {where}. Tasks in other projects gain only with --user."


def _agrees(as_json: bool) -> bool:
    """With --json and nobody to ask, the change is only shown."""
    console(stderr=as_json).print("Apply it? [y/N] ", end="")
    if not (answer := sys.stdin.readline()) and not as_json:
        raise ToolscopeError("There was no answer, so nothing was changed. Add --yes to skip the question.")
    return answer.strip().lower() in ("y", "yes")


def _undo(source: Store, for_user: bool, as_json: bool) -> None:
    changes = undo(source, for_user=for_user)
    ids = [name for change in changes for name in change.ids]
    files = [file for change in changes for file in change.files]
    if as_json:
        return print_json({"undone": ids, "changes": _changes(files)})
    for file in files:
        say(f"In {file.path}:", "bold")
        for edit in file.edits:
            say(f"  {describe_undoing(edit)}")
    say(f"Took back {' and '.join(ids)}.")


def _changes(files: Sequence[FileEdit]) -> list[dict[str, Any]]:
    return [
        {"harness": file.harness, "file": file.path}
        | {"key": edit.key, "action": edit.action, "value": edit.value, "previous": edit.previous}
        for file in files
        for edit in file.edits
    ]
