"""What a short result says of itself: that it is empty, an error, or still under way."""

from __future__ import annotations

import re
from typing import Any

# A longer result has something else to say.
SHORT_CHARS = 1000
_EMPTY_CHARS = 300
_ERROR_CHARS = 300

# What shell tools put around a command's output.
_WRAPPING = re.compile(
    r"</?(?:output|stdout|stderr|results?|system-reminder)>|<returncode>0</returncode>"
    r"|^(?:(?:command|chunk id|wall time|original token count):.*|(?:process exited with"
    r"|exit) code:? 0$|output:)",
    re.IGNORECASE | re.MULTILINE,
)
_THINGS = (
    r"(?:results?|match(?:es)?|rows?|files?|output|content|items?|data|records?|hits|entries|documents?)"
)
_EMPTY = re.compile(
    rf"null|none|nil|empty(?: set| list| result)?|nothing(?: found| to show)?"
    rf"|(?:found )?(?:no|0) (?:\w+ ){{0,2}}{_THINGS}"
    r"|(?:(?:no|0) (?:\w+ ){1,3}(?:found|returned|matched|available)|found (?:no|0) \w+|no results for"
    r"|(?:the )?(?:file|directory|result|list|output) (?:exists but )?is empty)\b.*"
    r"|(?:\w+ ){1,5}(?:with no|without|returned no|produced no"
    r"|did not produce any) (?:output|results?|rows)|",
    re.IGNORECASE,
)
_PUNCTUATION = " \t\r\n\"'()[]<>{}.,"
_OUTPUT_KEYS = frozenset({"output", "stdout", "result", "results", "content", "data", "text"})
_ERROR = re.compile(
    r"""\W{0,4}(?:tool_use_error|traceback \(|fatal:|an error occurred|returncode>-?[1-9]"""
    r"""|exit code:? -?[1-9]"""
    r"""|[\w.]*(?:error|exception)(?:["']: ?(?!null|none|false|""|''|0\b|\[\]|\{\})\S|[:>\]]|$"""
    r"""| (?:\d|in |while |when |occurred|\w+ing\b(?<!handling)))"""
    r"""|(?:\w+ ){0,3}failed(?::| to | with |\.?$)|permission denied|(?:status|ok"""
    r"""|success)["']: ?["']?(?:error|fail|false))""",
    re.IGNORECASE,
)
_FAILED_EXIT = re.compile(
    r"""(?:^Process exited with code |["'](?:exit_code|returncode)["']: ?)-?[1-9]""", re.M
)
_UNDER_WAY = r"(?:pending|running|queued|in[ _-]progress|processing|waiting|not[ _-]ready|building|starting)"
_STATUS = re.compile(rf"(?:status|state|phase)\W{{1,5}}{_UNDER_WAY}\b")
_PENDING = re.compile(
    rf"\b(?:still|(?:process|job|task|build|command|run"
    rf"|deployment)(?: \S{{1,40}})?(?: is)?) {_UNDER_WAY}\b(?! pip)"
    rf"|\A\W{{0,9}}{_UNDER_WAY}(?:\W*\Z|\.\.\.\s*\Z| for |\W{{1,4}}\d+ ?[%/])"
    rf"|\bnot (?:yet )?(?:ready|finished|done)\b"
    r"|\bno new output\b|\b(?:done|ready|finished|completed?)\W{1,4}false\b"
    r"|retrieval_status>(?:timeout|not_ready)",
)
_PENDING_HINT = ("ing", "queued", "progress", "ready", "done", "finished", "complete", "no new", "timeout")


def is_empty(text: str, document: Any) -> bool:
    if isinstance(document, dict) and document:
        return _holds_nothing(document) and not is_error(text)
    if len(text) > _EMPTY_CHARS:
        return False
    return bool(_EMPTY.fullmatch(_WRAPPING.sub("", text).strip(_PUNCTUATION)))


def is_error(text: str) -> bool:
    if _ERROR.match(text, 0, _ERROR_CHARS):
        return True
    ends = text if len(text) <= 2 * _ERROR_CHARS else text[:_ERROR_CHARS] + text[-_ERROR_CHARS:]
    return "code" in ends and bool(_FAILED_EXIT.search(ends))


def is_pending(text: str) -> bool:
    lowered = text[:SHORT_CHARS].lower()
    if not any(hint in lowered for hint in _PENDING_HINT):
        return False
    status = _STATUS.search(lowered)
    # A record with rows of its own, such as an order, can be "pending" with nothing under way.
    if status and not (status[0].endswith("pending") and "[{" in lowered):
        return True
    return bool(_PENDING.search(lowered))


def _holds_nothing(document: dict[str, Any]) -> bool:
    """An empty envelope. A record that has an id is something, whatever lists it leaves empty."""
    if any(key == "id" or (key.endswith("_id") and key != "request_id") for key in document):
        return False
    hollow = any(
        value == [] or (key in _OUTPUT_KEYS and value in ("", None, {})) for key, value in document.items()
    )
    filled = any(
        value and (key in _OUTPUT_KEYS or key == "stderr" or isinstance(value, list))
        for key, value in document.items()
    )
    return hollow and not filled
