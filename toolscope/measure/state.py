"""What a short result says of itself: that it is empty, an error, or still under way."""

from __future__ import annotations

import re
from http import HTTPStatus
from typing import Any

from toolscope.measure.json_text import parse_json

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
    r"|nothing (?:was )?(?:match(?:ed|es)|found|returned)|(?:sorry, )?(?:i |we )?could(?: not|n't) find any"
    r"|(?:the )?(?:file|directory|result|list|output) (?:exists but )?is empty)\b.*"
    r"|(?:\w+ ){1,5}(?:with no|without|returned no|produced no"
    r"|did not produce any) (?:output|results?|rows)|",
    re.IGNORECASE,
)
_PUNCTUATION = " \t\r\n\"'()[]<>{}.,"
_OUTPUT_KEYS = frozenset({"output", "stdout", "result", "results", "content", "data", "text"})
# What an envelope says about the request, beside its rows.
_ENVELOPE_KEY = re.compile(
    r"total|count|page|limit|offset|cursor|more|next|query|filter|meta|took|time|duration|message|id$"
    r"|^(?:ok|success|object)$",
    re.IGNORECASE,
)
_ENVELOPE_DEPTH = 3
_COUNT_KEY = re.compile(
    rf"(?:(?:n|num|total)_?)?(?:{_THINGS}_?)?(?:count|total|found|matched|hits|matches|results|rows)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"""\W{0,4}(?:(?:[\w.-]+ ){1,3}returned: )?"""
    r"""(?:tool_use_error|traceback \(|fatal:|failure:|an error occurred|returncode>-?[1-9]"""
    r"""|exit code:? -?[1-9]"""
    r"""|[\w.]*(?:error|exception)(?:["']: ?(?!null|none|false|""|''|0\b|\[\]|\{\})\S|[:>\]]|$"""
    r"""| (?:\d|in |while |when |occurred|\w+ing\b(?<!handling)))"""
    r"""|(?:\w+ ){0,3}failed(?::| to | with |\.?$)|permission denied|(?:status|ok"""
    r"""|success)["']: ?["']?(?:error|fail|false))""",
    re.IGNORECASE,
)
_FAILED_EXIT = re.compile(
    r"""(?:^\W{0,2}(?:(?:The )?(?:process|command) (?:exited|finished|completed|failed) with )?"""
    r"""(?:(?:non-zero )?exit[ _]|(?<=with ))(?:code|status)[:=]? ?|["'](?:exit_?code|return_?code)["']: ?)-?[1-9]""",
    re.MULTILINE | re.IGNORECASE,
)
_EXIT_ONE = re.compile(r"""code(?:>|["']?:? ?)1\b""", re.IGNORECASE)
_REASONS = "|".join(re.escape(status.phrase.lower()) for status in HTTPStatus if status >= 400)
# These two read the first line of a short result, in lower case.
_FAILURE = re.compile(
    rf"\W{{0,4}}(?:http\S{{0,4}} [45]\d\d\b|[45]\d\d\W{{1,3}}(?:{_REASONS}|client error|server error)"
    r"|(?:[\w./'-]+ ){0,3}not found(?:[:.]|$)|unable to |rate limit exceeded)"
)
_SYSTEM_FAILURE = re.compile(
    r"(?:^|[:\]] |\.\.\.)(?:connection (?:refused|reset|timed out)|no such file or directory"
    r"|command not found|(?:permission|access) denied|operation not permitted)"
)
_SYSTEM_HINT = re.compile("connection|no such|not found|denied|permitted")

_UNDER_WAY_WORDS = (
    *("pending", "running", "queued", "processing", "waiting", "building", "starting"),
    *("provisioning", "deploying", "initializing", "initialising"),
)
_UNDER_WAY = rf"(?:{'|'.join(_UNDER_WAY_WORDS)}|in[ _-]?progress|not[ _-]ready)"
_WORK = r"(?:process|job|task|build|command|run|deployment|operation|pipeline|workflow|export|tests|ci)"
# Wording that holds whatever else the result says.
_PENDING = re.compile(
    rf"\b(?:still|{_WORK}(?: \S{{1,40}})?(?: is| are)?) {_UNDER_WAY}\b(?! pip)"
    r"|\bno new output\b|retrieval_status>(?:timeout|not_ready)",
)
_OPENS_PENDING = re.compile(
    rf"\W{{0,9}}(?:{_UNDER_WAY}(?:\W*\Z| for |\W{{1,4}}\d+ ?[%/])"
    r"|(?:no (?:new |more )?(?:output|results?|response|reply|updates?)|nothing(?: new)?) (?:yet|so far)\b"
    r"|[a-z]{2,20}ing(?<!thing)(?: \S{1,40}){0,3} ?(?:\.\.\.|…)\W*\Z)"
)
# Wording that an order or a ticket may hold too.
_STATE = re.compile(
    rf"(?:status|state|phase)\W{{1,5}}(?:{_UNDER_WAY}|working|started|[a-z]{{0,20}}creating)\b"
    rf"|\b(?:is_?)?(?:(?:done|ready|finished|completed?)\W{{1,4}}false|{_UNDER_WAY}\W{{1,4}}true)\b"
    r"|\bnot (?:yet )?(?:ready|finished|done)\b|\bplease wait\b|\bcheck back\b|\bbeing processed\b"
)
_OF_WORK = re.compile(
    rf"(?<![a-z./])(?<!in[ _-])(?:{_WORK}s?(?:id)?|execution|progress|percent|eta|steps|pid)(?![a-z]|.title)"
)
_BOOKKEEPING = re.compile(
    r"""\b(?:\w{0,40}(?:id|_at|edat|time|stamp)|ts|message|detail|ok|success|(?:retry|elapsed|attempt)\w*)"""
    r"""["']? ?[:=] ?(?:"[^"]*"|'[^']*'|[^\s,}]*)|\w{1,40}["']: ?(?:null|none|\{|\[\]|"")"""
)
_FIELD = re.compile(r"""[a-z]["']? ?[:=] ?["'\[]?\w|["']: ?\[""")
_WORD = re.compile(r"\w+")
_FEW_WORDS = 8
_PENDING_HINT = (
    *_UNDER_WAY_WORDS,
    *("progress", "ready", "done", "finished", "complete", "no new", "timeout"),
    *("working", "started", "creating", "please wait", "check back", "being processed"),
)


def is_empty(text: str, document: Any) -> bool:
    if isinstance(document, dict) and document:
        return (_holds_nothing(document) or _counts_nothing(document)) and not is_error(text, document)
    if len(text) > _EMPTY_CHARS:
        return False
    return bool(_EMPTY.fullmatch(_WRAPPING.sub("", text).strip(_PUNCTUATION)))


def is_error(text: str, document: Any) -> bool:
    if _ERROR.match(text, 0, _ERROR_CHARS):
        return True
    if isinstance(document, dict):
        if len(text) <= SHORT_CHARS and _reports_failure(document):
            return True
    elif document is None and len(text) <= _ERROR_CHARS:
        line = text.lstrip().partition("\n")[0].rstrip().lower()
        if _FAILURE.match(line) or (_SYSTEM_HINT.search(line) and _SYSTEM_FAILURE.search(line)):
            return True
    ends = text if len(text) <= 2 * _ERROR_CHARS else text[:_ERROR_CHARS] + text[-_ERROR_CHARS:]
    if "ode" not in ends and "status" not in ends:
        return False
    lowered = ends.lower()
    return ("exit" in lowered or "return" in lowered or "with " in lowered) and bool(
        _FAILED_EXIT.search(ends)
    )


def is_only_exit_code(text: str) -> bool:
    """Whether it is an exit code of 1 and nothing else, which is how `grep` says that it found nothing."""
    if len(text) > _EMPTY_CHARS or not (code := _EXIT_ONE.search(text)):
        return False
    rest = text[: code.start()] + code[0].replace("1", "0") + text[code.end() :]
    document = parse_json(rest)
    return is_empty(rest, document)


def is_pending(text: str, document: Any) -> bool:
    """Whether it says that work is under way. An error, or a record that has a state, does not."""
    lowered = text[:SHORT_CHARS].lower()
    under_way = _OPENS_PENDING.match(lowered) or (
        any(hint in lowered for hint in _PENDING_HINT) and _speaks_of_waiting(lowered)
    )
    return bool(under_way) and not is_error(text, document)


def _speaks_of_waiting(lowered: str) -> bool:
    if _PENDING.search(lowered):
        return True
    if not _STATE.search(lowered):
        return False
    # Words in a record's rows, such as an order's items, do not say what the record is.
    return bool(_OF_WORK.search(lowered.partition("[{")[0])) or _says_only_its_state(lowered)


def _says_only_its_state(lowered: str) -> bool:
    rest = _STATE.sub(" ", _BOOKKEEPING.sub(" ", _WRAPPING.sub("", lowered)))
    return not _FIELD.search(rest) and len(_WORD.findall(rest)) <= _FEW_WORDS


def _reports_failure(document: dict[str, Any]) -> bool:
    if document.get("success") is False or document.get("ok") is False:
        return True
    # A number under these names is a count or a margin.
    errors = (document.get("error"), document.get("errors"))
    if any(error and type(error) not in (int, float) and error not in ("none", "None") for error in errors):
        return True
    status = document.get("status_code", document.get("status"))
    return type(status) is int and 400 <= status < 600 and "message" in document


def _counts_nothing(document: dict[str, Any]) -> bool:
    """Such as `{"count": 0}`: a count of zero, beside nothing but what an envelope says of the request."""
    counts = [value for key, value in document.items() if _COUNT_KEY.fullmatch(key)]
    if "id" in document or not any(type(count) in (int, bool) for count in counts) or any(counts):
        return False
    return all(
        not value or value in ("ok", "success") or (_ENVELOPE_KEY.search(key) and type(value) is not list)
        for key, value in document.items()
    )


def _holds_nothing(document: dict[str, Any], depth: int = _ENVELOPE_DEPTH) -> bool:
    """An empty envelope. A record with fields of its own is something, whatever lists it leaves empty."""
    if "id" in document or not depth:
        return False
    hollow, own_fields = [], 0
    for key, value in document.items():
        if (
            (value == [] and key not in ("errors", "warnings"))
            or (key in _OUTPUT_KEYS and value in ("", None, {}))
            or (type(value) is dict and not _ENVELOPE_KEY.search(key) and _holds_nothing(value, depth - 1))
        ):
            hollow.append(key)
        elif value and (key in _OUTPUT_KEYS or key == "stderr" or isinstance(value, list)):
            return False
        elif value and value not in ("ok", "success") and not _ENVELOPE_KEY.search(key):
            own_fields += 1
    if not hollow or any(key.endswith("_id") and key != "request_id" for key in document):
        return bool(hollow) and not own_fields
    return own_fields <= 1 or not _OUTPUT_KEYS.isdisjoint(hollow)
