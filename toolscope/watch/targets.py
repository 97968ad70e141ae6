"""The two alert targets that only somebody at this machine can use."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence

from toolscope.alerts.message import Alert
from toolscope.alerts.targets import SEND_SECONDS, Target, Undelivered, open_targets
from toolscope.errors import ToolscopeError

# The text is an argument of the script, so that none of it can be taken for AppleScript.
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def watch_targets(names: Sequence[str], show: Callable[[Alert], None]) -> list[Target]:
    """The terminal, and those that are named. With none named, the desktop if there is one."""
    desktop = "desktop" in names if names else Desktop.is_present()
    urls = [name for name in names if name not in ("desktop", "terminal")]
    return [Terminal(show), *([Desktop()] if desktop else []), *open_targets(urls)]


class Terminal(Target):
    name = key = kind = "terminal"

    def __init__(self, show: Callable[[Alert], None]) -> None:
        self._show = show

    def send(self, alert: Alert) -> None:
        self._show(alert)


class Desktop(Target):
    name = key = kind = "desktop"

    def __init__(self) -> None:
        if (command := _notifier()) is None:
            raise ToolscopeError(
                "A desktop notification needs `notify-send` (from libnotify) or macOS. On Windows, use "
                "--alert windows://."
            )
        self._command = command

    @staticmethod
    def is_present() -> bool:
        shown = sys.platform == "darwin" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
        return shown and _notifier() is not None

    def send(self, alert: Alert) -> None:
        if alert.status == "resolved":
            return
        try:
            command = [*self._command, f"toolscope: {alert.summary}", alert.brief]
            subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=SEND_SECONDS
            )
        except (OSError, subprocess.SubprocessError):
            raise Undelivered(f"{os.path.basename(self._command[0])} failed", None) from None


def _notifier() -> list[str] | None:
    if sys.platform == "darwin" and (osascript := shutil.which("osascript")):
        return [osascript, "-e", _APPLESCRIPT]
    program = shutil.which("notify-send")
    return [program, "--app-name=toolscope"] if program else None
