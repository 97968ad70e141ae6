"""What a short result says of itself: that it is empty, an error, or still under way."""

from __future__ import annotations

import re
from typing import Any

# A longer result has something else to say.
SHORT_CHARS = 1000

_EMPTY = re.compile(
    r"""[\s"'(\[<{]*(null|none|empty|(no|0) (\w+ ){0,2}(results?|match(es)?|rows?|files?|output|content|items?|data|records?)"""
    r"""( (were )?(found|returned))?|no \w+ found|nothing( found)?|\w+ completed with no output)?[\s"'.)\]>}]*""",
    re.IGNORECASE,
)
_SILENT_SUCCESS = re.compile(r"<returncode>0</returncode>\s*<output>\s*</output>\s*")
_ERROR = re.compile(
    r"""\W{0,3}(tool_use_error|\w*(error|exception)\b(?!["']?: ?(null|none|false|""|0\b))|traceback |failed\b|"""
    r"an error occurred|exit code:? [1-9]|returncode>-?[1-9])",
    re.IGNORECASE,
)
_UNDER_WAY = r"(pending|running|queued|in[ _-]progress|processing|waiting|not[ _-]ready|building|starting)"
_PENDING = re.compile(
    rf"""\b(status|state|phase)\W{{1,5}}{_UNDER_WAY}\b|\b(still|is|process|job) {_UNDER_WAY}\b"""
    rf"""|^\W*{_UNDER_WAY}\b|\bnot (yet )?(ready|finished|done)\b|\bno new output\b"""
    r"""|\b(done|ready|finished|completed?)\W{1,4}false\b""",
    re.IGNORECASE,
)


def is_empty(text: str, document: Any) -> bool:
    if isinstance(document, dict) and any(value == [] for value in document.values()):
        return not any(value for value in document.values() if isinstance(value, (list, dict)))
    return len(text) < 80 and bool(_EMPTY.fullmatch(text) or _SILENT_SUCCESS.fullmatch(text))


def is_error(text: str) -> bool:
    return bool(_ERROR.match(text, 0, 200))


def is_pending(text: str) -> bool:
    return bool(_PENDING.search(text))
