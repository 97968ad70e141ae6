"""Takes the last change back, unless that would lose a later edit."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from toolscope.apply.wording import describe_undoing
from toolscope.errors import ToolscopeError
from toolscope.settings_files.file import SettingsFile, all_or_none
from toolscope.settings_files.places import Places
from toolscope.store import Store
from toolscope.store.applied import AppliedChange, SettingEdit, changing_history, history, now


def undo(store: Store, *, for_user: bool) -> list[AppliedChange]:
    """Returns what was taken back."""
    with store.reading() as reader:  # so that a store which is not there is not made
        _last_applied(history(reader), for_user)
    with all_or_none() as saved, changing_history(store) as remembered:
        changes = _last_applied(remembered, for_user)
        for made in (made for change in changes for made in change.files):
            file = SettingsFile(Path(made.path))
            if not (left := [edit for edit in made.edits if _holds(file, edit)]):
                continue  # it has been taken back by hand
            if file.digest != made.digest:
                steps = "".join(f"\n  {describe_undoing(edit)}" for edit in left)
                raise ToolscopeError(
                    f"{made.path} has been edited since the change, so it was left alone. Take the change back "
                    f"by hand:{steps}\nThen run this command again, so that the store knows."
                )
            file.take_back(made)
            file.save(remove=made.created)
            saved.append(file)
            if made.created_folder:
                with suppress(OSError):  # something else has been put there
                    file.path.parent.rmdir()
        moment = now()
        for change in changes:
            change.undone_at = moment
    return changes


def _last_applied(remembered: Sequence[AppliedChange], for_user: bool) -> list[AppliedChange]:
    """What the last command changed, which is one change for each harness. Other projects may share the store."""

    def is_here(change: AppliedChange) -> bool:
        places = Places(change.stack)
        allowed = [places.user_file] if change.for_user else places.project_files
        return all(Path(file.path) in allowed for file in change.files)

    here = [change for change in remembered if not change.undone_at and is_here(change)]
    if here and here[-1].for_user and not for_user:
        raise ToolscopeError("The last change was to your own settings. To take it back, add --user.")
    if not (here := [change for change in here if change.for_user == for_user]):
        whose = "your own settings" if for_user else "the settings of this project"
        raise ToolscopeError(f"This store remembers no change to {whose}, so there is nothing to undo.")
    return [change for change in here if change.applied_at == here[-1].applied_at]


def _holds(file: SettingsFile, edit: SettingEdit) -> bool:
    present = file.get(edit.key)
    if edit.action == "add":
        return isinstance(present, list) and any(item in present for item in edit.value)
    return bool(present == edit.value)
