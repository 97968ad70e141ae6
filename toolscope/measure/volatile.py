"""Removes the parts of a result that change on every call without telling the model anything."""

from __future__ import annotations

import re

_TIMESTAMP = re.compile(r"\d\d:\d\d:\d\d[.,\d]*")


def without_volatile(text: str) -> str:
    return _TIMESTAMP.sub("", text)
