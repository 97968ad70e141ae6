"""Works out what some findings would change and save, and makes those changes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.replay.harnesses import SettingChange
from toolscope.report.data import FindingFigures
from toolscope.report.findings import Promise
from toolscope.settings import Settings
from toolscope.settings_files.file import SettingsFile, all_or_none
from toolscope.settings_files.places import Places, satisfies
from toolscope.store import Store
from toolscope.store.applied import AppliedChange, FileEdit, changing_history, now
from toolscope.store.queries import Selection
from toolscope.store.queries.applied import Spending, spending
from toolscope.store.queries.costs import Costs
from toolscope.store.queries.tasks import by_variant

# How the names of the settings begin that say what an agent may do. The only change to any is to deny more.
_PERMISSIONS = ("permission", "default_permission", "sandbox", "approval", "projects", "allow", "enable")
_DENYING = (["permissions", "deny"], "add")


class _ForHarness(NamedTuple):
    harness: str
    findings: list[FindingFigures]
    files: list[SettingsFile]  # changed, but not saved
    saving_usd: float | None
    spent: Spending
    cautions: list[str]
    folders: tuple[int, ...]  # empty when the figures are of every project's tasks


class Proposal(NamedTuple):
    """It leaves out the findings whose changes the settings have already, or that save only in other projects."""

    parts: list[_ForHarness]
    for_user: bool

    @property
    def findings(self) -> list[FindingFigures]:
        return [finding for part in self.parts for finding in part.findings]

    @property
    def files(self) -> list[FileEdit]:
        return [file.describe(part.harness) for part in self.parts for file in part.files]

    @property
    def saving_usd(self) -> float | None:
        return _sum([part.saving_usd for part in self.parts])

    @property
    def cost_usd(self) -> float | None:
        return _sum([part.spent.usd for part in self.parts])

    @property
    def tasks(self) -> int:
        return sum(part.spent.tasks for part in self.parts)

    @property
    def cautions(self) -> list[str]:
        return [caution for part in self.parts for caution in part.cautions]


def propose(selection: Selection, settings: Settings, ids: Sequence[str], *, for_user: bool) -> Proposal:
    """With no ids, it has all that can be applied."""
    promise = Promise(selection, settings, ids)
    findings = promise.findings
    for finding in findings:
        if not finding["applicable"]:
            raise ToolscopeError(
                f"{finding['id']} is not a change to the settings of Claude Code or Codex, so it cannot be "
                f"applied for you. {finding['advice']}"
            )
    parts = []
    for harness in dict.fromkeys(finding["stack"] for finding in findings):
        own, files, refusal = [one for one in findings if one["stack"] == harness], [], ""
        tasks = _tasks_under(places := Places(harness), selection, for_user=for_user)
        if tasks.filter.folders:
            useless = [
                one for one in own if (usd := promise.saving_usd([one], tasks)) is not None and usd <= 0
            ]
            if useless and ids:
                raise ToolscopeError(
                    f"{useless[0]['id']} would have saved nothing in this project's own tasks, so it was not "
                    "applied. The saving is in other projects: run this there, or add --user."
                )
            own = [one for one in own if one not in useless]
        try:
            own = [one for one in own if changed_files(harness, one["changes"], for_user=for_user)]
            changes = [change for finding in own for change in finding["changes"]]
            files = changed_files(harness, changes, for_user=for_user)
        except ToolscopeError as error:
            if ids:
                raise
            refusal = str(error)
        if own:
            keys = [edit.key for file in files for edit in file.edits]
            cautions = [refusal] if refusal else places.cautions(keys, for_user=for_user)
            saving_usd, spent = promise.saving_usd(own, tasks), spending(tasks, Costs(settings.prices))
            parts.append(_ForHarness(harness, own, files, saving_usd, spent, cautions, tasks.filter.folders))
    return Proposal(parts, for_user)


def _tasks_under(places: Places, selection: Selection, *, for_user: bool) -> Selection:
    """Those that the change would have reached. For a project with no task yet, the others have to stand in."""
    everywhere = selection.narrowed(stack=places.harness)
    here = everywhere.narrowed(folders=places.folders)
    return here if not for_user and by_variant(here) else everywhere


def changed_files(harness: str, changes: Sequence[SettingChange], *, for_user: bool) -> list[SettingsFile]:
    """The files that lack any of these changes, with the changes made in memory. A stricter limit stays."""
    places, files = Places(harness), dict[Path, SettingsFile]()
    for change in changes:
        key, action, value = change["key"], change["action"], change["value"]
        if key[0].startswith(_PERMISSIONS) and (key, action) != _DENYING:
            raise ToolscopeError(f"`{'.'.join(key)}` could widen a permission, so it is never changed.")
        if key[0] == "skillOverrides" and "off" in places.values(key):
            continue  # any other value would let the skill run again
        if (path := places.file_for(key, action, for_user=for_user)) not in files:
            files[path] = SettingsFile(path)
        present = (files[path].get(key), places.value(key, user_only=for_user))
        if isinstance(value, list):
            if lacking := [item for item in value if not any(satisfies(now, [item]) for now in present)]:
                files[path].change(key, action, lacking)
        elif not any(satisfies(now, value) for now in present):
            files[path].change(key, action, value)
    return [file for file in files.values() if file.edits]


def carry_out(store: Store, proposal: Proposal) -> None:
    """Either every file is changed and the store remembers it, or nothing happens."""
    with all_or_none() as saved, changing_history(store) as remembered:
        moment = now()
        for harness, findings, files, saving_usd, spent, _, folders in proposal.parts:
            ids, made = [finding["id"] for finding in findings], [file.describe(harness) for file in files]
            share = saving_usd / spent.usd if saving_usd is not None and spent.usd else None
            remembered.append(
                AppliedChange(
                    ids, harness, moment, proposal.for_user, made, saving_usd, share, folders=folders
                )
            )
            for file in files:
                file.save()
                saved.append(file)


def _sum(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known, 0.0), 6) if len(known) == len(amounts) else None
