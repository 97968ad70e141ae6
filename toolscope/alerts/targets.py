"""Where alerts go. A URL is a secret: only a target's `name` may be shown."""

from __future__ import annotations

import base64
import hashlib
import hmac
import http.client
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from toolscope.alerts.message import Alert, harmless, rfc3339
from toolscope.alerts.quiet import quietly
from toolscope.errors import ToolscopeError, missing_extra

SEND_SECONDS = 15
# Alertmanager ends an alert that is not repeated.
REMINDER_SECONDS = 60
_ALERTMANAGER_PATH = "/api/v2/alerts"
_ALERTMANAGER_SCHEMES = {"alertmanager": "http", "alertmanagers": "https"}
# The text is an argument of the script, so that none of it can be taken for AppleScript.
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"

TargetSpec = str | Callable[[Alert], object]


class Undelivered(Exception):
    """The message is fit to log. `retry_after` is None when trying again cannot help."""

    def __init__(self, reason: str, retry_after: float | None = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Target:
    name = ""
    key = ""  # the same in every process, and gives nothing away
    kind = ""
    needs_reminders = False

    def send(self, alert: Alert) -> None:
        """Raises `Undelivered`."""
        raise NotImplementedError


def open_targets(specs: Iterable[TargetSpec] | TargetSpec) -> list[Target]:
    """Raises `ToolscopeError` for one that could never be delivered to."""
    listed = [specs] if isinstance(specs, str) or callable(specs) else list(specs)
    targets: dict[str, Target] = {}
    for number, spec in enumerate(listed, 1):
        try:
            target = _open(spec)
        except ValueError:
            raise ToolscopeError(
                f"Alert target {number} is not one that toolscope knows. Give an http(s):// webhook, "
                "alertmanager://HOST:9093, an Apprise URL such as slack://..., or in Python a function."
            ) from None
        target.name = "desktop" if spec == "desktop" else f"{target.kind}-{number}"
        target.key = hashlib.sha256(spec.encode()).hexdigest()[:16] if isinstance(spec, str) else str(number)
        targets.setdefault(target.key, target)
    return list(targets.values())


def _open(spec: TargetSpec) -> Target:
    if callable(spec):
        return _Function(spec)
    if spec == "desktop":
        return _Desktop()
    if not isinstance(spec, str) or "://" not in spec:
        raise ValueError
    scheme, rest = spec.strip().split("://", 1)
    scheme = scheme.lower()
    if scheme in _ALERTMANAGER_SCHEMES:
        base = rest.rstrip("/").removesuffix(_ALERTMANAGER_PATH)
        return _Alertmanager(f"{_ALERTMANAGER_SCHEMES[scheme]}://{base}{_ALERTMANAGER_PATH}")
    if scheme in ("http", "https"):
        return (_Alertmanager if rest.endswith(_ALERTMANAGER_PATH) else _Webhook)(f"{scheme}://{rest}")
    return _Apprise(spec.strip(), scheme)


class _Function(Target):
    kind = "function"

    def __init__(self, function: Callable[[Alert], object]) -> None:
        self._function = function

    def send(self, alert: Alert) -> None:
        try:
            if inspect.iscoroutine(result := self._function(alert)):
                import asyncio

                asyncio.run(result)
        except BaseException as error:
            raise Undelivered(f"it raised {type(error).__name__}", None) from None


def has_desktop() -> bool:
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})


def notifier() -> list[str]:
    """The command that shows a desktop notification. Empty if there is none."""
    if sys.platform == "darwin" and (osascript := shutil.which("osascript")):
        return [osascript, "-e", _APPLESCRIPT]
    program = shutil.which("notify-send")
    return [program, "--app-name=toolscope"] if program else []


class _Desktop(Target):
    def __init__(self) -> None:
        self._command = notifier()
        if not self._command:
            raise ToolscopeError(
                "A desktop notification needs `notify-send` (from libnotify) or macOS. On Windows, use "
                "--alert windows://."
            )

    def send(self, alert: Alert) -> None:
        if alert.status == "resolved":
            return
        command = [*self._command, f"toolscope: {alert.summary}", alert.brief]
        try:
            subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=SEND_SECONDS
            )
        except (OSError, subprocess.SubprocessError):
            raise Undelivered(f"{os.path.basename(command[0])} failed", None) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> None:
        return None


class _Http(Target):
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or not re.fullmatch(r"[!-~]+", url):
            raise ValueError
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "toolscope"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def _post(self, body: bytes, headers: dict[str, str]) -> None:
        request = urllib.request.Request(self._url, body, {**self._headers, **headers})
        try:
            with quietly():
                urllib.request.build_opener(_NoRedirects).open(request, timeout=SEND_SECONDS).close()
        except urllib.error.HTTPError as reply:
            reply.close()
            wait = reply.headers.get("Retry-After", "")
            passing = reply.code in (408, 429) or reply.code >= 500
            retry_after = (float(wait) if wait.isdecimal() else 0) if passing else None
            raise Undelivered(f"it answered {reply.code}", retry_after) from None
        except (OSError, http.client.HTTPException) as error:
            raise Undelivered(type(getattr(error, "reason", error)).__name__) from None


class _Webhook(_Http):
    kind = "webhook"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        secret = os.environ.get("TOOLSCOPE_WEBHOOK_SECRET", "").strip().removeprefix("whsec_")
        try:
            self._secret = base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True)
        except ValueError:
            raise ToolscopeError(
                "TOOLSCOPE_WEBHOOK_SECRET must be whsec_ and then base64, as from `openssl rand -base64 32`."
            ) from None

    def send(self, alert: Alert) -> None:
        now = time.time()
        data = {
            **msgspec.to_builtins(alert),
            "started_at": rfc3339(alert.started_at),
            "severity": alert.severity,
        }
        # With `text`, a chat service's incoming webhook can take it as it is.
        event = {"type": f"alert.{alert.status}", "timestamp": rfc3339(now), "text": alert.text, "data": data}
        # A stall and the loop that it becomes share an id, and may share a count.
        message_id = f"msg_{alert.id}_{alert.status}_{alert.count}" + "_stall" * (alert.kind == "stall")
        body = json.dumps(event).encode()
        headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now))}
        if self._secret:
            signature = hmac.digest(self._secret, f"{message_id}.{int(now)}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        self._post(body, headers)


class _Alertmanager(_Http):
    kind = "alertmanager"
    needs_reminders = True

    def send(self, alert: Alert) -> None:
        now = time.time()
        labels = {
            # The prefix keeps a task's label from replacing one that alerts are routed by.
            **{
                f"label_{re.sub('[^A-Za-z0-9_]', '_', key)}": harmless(value)
                for key, value in alert.labels.items()
            },
            "alertname": "Toolscope" + alert.kind.title().replace("_", "") + "Storm" * (alert.tasks > 1),
            "severity": alert.severity,
            "incident": alert.id,
            "tool": alert.tool,
            "task_id": harmless(alert.task_id),
            "variant": harmless(alert.variant),
            "service": alert.service,
        }
        entry = {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {"summary": alert.summary, "description": alert.details},
            "startsAt": rfc3339(min(alert.started_at, now)),
            "endsAt": rfc3339(now + 4 * REMINDER_SECONDS * (alert.status == "firing")),
            "generatorURL": alert.link,
        }
        self._post(json.dumps([entry]).encode(), {})


class _Apprise(Target):
    def __init__(self, url: str, scheme: str) -> None:
        try:
            import apprise
        except ImportError:
            raise missing_extra("alerts", "An alert URL other than http(s):// or alertmanager://") from None
        with quietly():
            self._service: Any = apprise.Apprise.instantiate(url)
        if self._service is None:
            raise ValueError
        self.kind = scheme

    def send(self, alert: Alert) -> None:
        if self.kind == "pagerduty":
            # So that an incident pages once, and its resolution closes that page.
            self._service.dedup, self._service.action = alert.id, "map"
        level = "success" if alert.status == "resolved" else alert.severity
        try:
            with quietly():
                sent = self._notify(alert, level)
        except Exception as error:
            raise Undelivered(type(error).__name__) from None
        if not sent:
            raise Undelivered("the service could not be reached, or refused it")

    def _notify(self, alert: Alert, level: str) -> object:
        from apprise import NotifyFormat, NotifyType, OverflowMode

        # By default Apprise sends a message whole, and a service refuses one that is past its limit.
        overflow = self._service.overflow_mode
        if overflow == OverflowMode.UPSTREAM:
            overflow = OverflowMode.TRUNCATE
        # The service itself, since `Apprise.notify` moves to threads in which we are not quiet.
        return self._service.notify(
            body=alert.details,
            title=alert.title,
            notify_type=NotifyType(level),
            body_format=NotifyFormat.TEXT,
            overflow=overflow,
        )
