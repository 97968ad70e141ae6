"""Where Claude Code and Codex keep their settings, and when they do not read them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.measure import digest
from toolscope.settings_files.file import SettingsFile

_COMPACT_WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"


class _Layout(NamedTuple):
    folder: str
    home_variable: str  # moves the user's own folder
    names: tuple[str, ...]  # a project's files; a later one overrides an earlier


_LAYOUTS = {
    "claude-code": _Layout(".claude", "CLAUDE_CONFIG_DIR", ("settings.json", "settings.local.json")),
    "codex": _Layout(".codex", "CODEX_HOME", ("config.toml",)),
}


class Places:
    """One harness's settings files, as seen from the working folder."""

    def __init__(self, harness: str) -> None:
        self.harness, self._layout = harness, _LAYOUTS[harness]
        own_folder = os.environ.get(self._layout.home_variable) or Path.home() / self._layout.folder
        self.user_file = Path(own_folder).absolute() / self._layout.names[0]
        self.project = _project_folder(self._layout.folder)
        self.project_files = [self.project / self._layout.folder / name for name in self._layout.names]

    @property
    def folders(self) -> tuple[int, ...]:
        """As `folder_hashes` gives them: where a session must start for the project's files to count."""
        reaches_down = self.harness == "codex" and _repository_top(self.project)
        return digest(str(self.project)), *([digest(f"{self.project}/")] if reaches_down else [])

    def file_for(self, key: Sequence[str], action: str, *, for_user: bool) -> Path:
        """Lists are merged across files, but a single value must be changed in the file whose value counts."""
        if for_user:
            return self.user_file
        overriding = self._setting(key, self.project_files[1:]) if action == "set" else []
        path = (overriding or self.project_files)[0]
        if path.resolve() == self.user_file.resolve():
            raise ToolscopeError(
                f"{path} holds your own settings for every project. "
                "Run this in a project's folder, or add --user to change them."
            )
        if not path.resolve().is_relative_to(self.project):
            raise ToolscopeError(
                f"{path} is a link to {path.resolve()}, which is outside this project, so it was left alone."
            )
        return path

    def values(self, key: Sequence[str]) -> list[object]:
        """What each file that can be parsed has for the key."""
        return [_value(path, key) for path in (self.user_file, *self.project_files)]

    def value(self, key: Sequence[str], *, user_only: bool) -> object:
        """What the harness makes of the files together. None if it is not set."""
        if window := self._window_override(key):
            return window
        values = self.values(key)[: 1 if user_only else None]
        if lists := [value for value in values if isinstance(value, list)]:
            return [item for value in lists for item in value]
        return next((value for value in reversed(values) if value is not None), None)

    def _window_override(self, key: Sequence[str]) -> object:
        if list(key) != ["autoCompactWindow"]:
            return None
        return self.value(["env", _COMPACT_WINDOW], user_only=False) or os.environ.get(_COMPACT_WINDOW)

    def cautions(self, keys: Sequence[Sequence[str]], *, for_user: bool) -> list[str]:
        """Why the harness may not obey these settings once they are written."""
        said = []
        if for_user:
            others = [path for path in self.project_files if path.resolve() != self.user_file.resolve()]
            said += [
                f"In this project, {path} overrides `{'.'.join(key)}`."
                for key in keys
                for path in self._setting(key, others)
                if not isinstance(_value(path, key), list)
            ]
        elif not self.is_read():
            said.append(
                "Codex does not read this project's settings yet, because you have not trusted the project. Until "
                "you start `codex` here and trust it, this saves nothing. With --user, no trust is needed."
            )
        elif self.harness == "claude-code" and self.project != Path.cwd():
            said.append(f"Claude Code reads these settings only when it is started in {self.project}.")
        if any(map(self._window_override, keys)):
            said.append(f"{_COMPACT_WINDOW} is set, and overrides `autoCompactWindow`. Unset it.")
        return said

    def _setting(self, key: Sequence[str], paths: Sequence[Path]) -> list[Path]:
        return [path for path in paths if _value(path, key) is not None]

    def is_read(self) -> bool:
        """Codex reads a project's file only if the user trusts its folder, or else its repository."""
        if self.harness != "codex":
            return True
        for folder in (self.project, *_repository_folders(self.project)):
            if level := _value(self.user_file, ["projects", str(folder), "trust_level"]):
                return level == "trusted"
        return False


def value_in_force(harness: str, key: Sequence[str]) -> object:
    """What a session that starts in the working folder would have. None if it is not set, or not known."""
    if harness not in _LAYOUTS:
        return None
    places = Places(harness)
    return places.value(key, user_only=not places.is_read())


def satisfies(now: object, advised: object) -> bool:
    """Whether a setting has the advised value. For a limit, a stricter one does too."""
    if isinstance(advised, list):
        return isinstance(now, list) and all(item in now for item in advised)
    if str(now).isdecimal() and str(advised).isdecimal():
        return int(str(now)) <= int(str(advised))
    return now == advised


def _value(path: Path, key: Sequence[str]) -> object:
    try:
        return SettingsFile(path).get(key)
    except ToolscopeError:  # the harness takes nothing from such a file either
        return None


def _project_folder(settings_folder: str) -> Path:
    """Within a repository, the nearest folder that has the harness's settings, or else its top. Otherwise, here."""
    here = Path.cwd()
    top = _repository_top(here) or here
    within = (folder for folder in (here, *here.parents) if folder.is_relative_to(top))
    return next((folder for folder in within if (folder / settings_folder).is_dir()), top)


def _repository_top(start: Path) -> Path | None:
    """A home that is kept in git is no project. Nor is an empty `.git`, which Codex's sandbox leaves in /tmp."""
    for folder in (start, *start.parents):
        if folder == Path.home().resolve():
            break
        if (folder / ".git").is_file() or (folder / ".git/HEAD").is_file():
            return folder
    return None


def _repository_folders(project: Path) -> list[Path]:
    """The top of the repository and, if that is a worktree, the top of its main one."""
    top = _repository_top(project)
    if top is None or (top / ".git").is_dir():
        return [top] if top else []
    linked = (top / ".git").read_text("utf-8", errors="replace").removeprefix("gitdir:").strip()
    return [top, *(folder.parent for folder in (top / linked).resolve().parents if folder.name == ".git")]
