"""Fields by which a JSON result says that it is not whole."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from toolscope.measure.json_text import parse_json
from toolscope.measure.truncation.verdict import Cut
from toolscope.records import MAX_COUNT, Truncation

# Text without one of these near either end is not worth parsing loosely.
FIELD_HINT = re.compile(rb"truncat|more|next|total|cursor|token|omitted|elided|partial|complete|last|continu")

_MAX_KEYS = 200
_MAX_DEPTH = 5
_ROW = r"(?:results?|rows?|items?|records?|match(?:es|ing)?|hits|entries|elements|files)"
_UNIT = r"(?:char(?:acter)?s|bytes|lines|tokens)"
# Names are compared in lower case, with only their letters. The first role that fits is taken.
_ROLES = {
    "more": rf"(?:has|is)(?:more|next)(?:pages?|data|{_ROW})?|more(?:{_ROW}|data)?(?:available)?",
    "last": r"islast(?:page)?|lastpage",
    "cut": r"\w*(?:truncated|clipped|elided)|(?:is)?partial(?:results?)?|incompleteresults|\w*limitreached"
    r"|exceeded\w*limit|(?:is|was)(?:trimmed|capped)",
    "left_out": rf"(?:num|n)?(?:omitted|elided|truncated)(?:count|{_ROW}|{_UNIT})?|(?:{_ROW}|{_UNIT})omitted"
    rf"|remaining(?:{_ROW}|{_UNIT})(?:count)?",
    "next": r"(?:odata)?next(?:page)?(?:cursor|token|offset|link|url|uri|marker|start\w*|index|recordsurl)"
    r"|nextpage|(?:next)?continuation(?:token)?|lastevaluatedkey|scrollid",
    "maybe_next": r"next|cursor|continue|after|pagetoken",
    "stored": r"(?:full|complete)(?:output|result|content|response|text)s?(?:path|file|url|uri|id|ref|handle)"
    r"|(?:spill|offload|overflow)(?:ed)?(?:to|path|file)",
    "maybe_stored": r"(?:output|result|artifact)(?:path|file|id|ref|handle)|(?:saved|stored)(?:to|at|in)",
    "total": rf"total(?:count|size|available|found|{_ROW})?|{_ROW}total|(?:num|nb)(?:found"
    rf"|hits)|totalrowcount",
    "original": rf"(?:total|original|full)(?:size|length)?{_UNIT}|(?:original|full)(?:size"
    rf"|length)|totallength",
    "offset": r"offset|skip|start(?:at|index)?|from",
    "limit": r"limit|perpage|pagesize|maxresults",
    "returned": rf"(?:returned|shown|showing)(?:count|{_ROW})?|{_ROW}(?:returned|shown)",
    "page": r"(?:current)?page(?:number|no)?",
    "pages": r"(?:total|num|nb)?pages|pagecount",
    "count": r"count",
    "episode": r"terminated|reward",  # in reinforcement learning, `truncated` describes an episode
}
_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))
# A cursor or a link, and not a word, a date or a sentence.
_TOKEN = re.compile(r"(?![a-z_]+\Z|0\Z|\d{4}-\d\d-)\S+")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_LINK = re.compile(r"https?://|[/?]\S*=")


def cut_in_fields(document: Any) -> Cut:
    fields: dict[str, tuple[str, Any]] = {}
    lists: list[int] = []
    _gather(document, fields, lists, 0)
    if not fields:
        return Cut()
    value = {role: found for role, (_, found) in fields.items()}
    number = {role: count for role, found in value.items() if (count := _count(found)) is not None}
    rows = number.get("returned", max(lists, default=None))
    following = value.get("maybe_next")
    if rows is not None and isinstance(following, str) and _LINK.match(following):
        number.setdefault("total", number.get("count", 0))

    cut = (_flag(value.get("cut")) and "episode" not in value) or bool(number.get("left_out"))
    short = _short_of_total(number, rows)
    kind: Truncation
    if value.get("stored") or (cut and value.get("maybe_stored")):
        kind = "spilled"
    elif _has_next(value, number, rows) or (short and number.keys() & {"offset", "page"}):
        kind = "paged"
    elif cut or short:
        kind = "marked"
    else:
        return Cut()
    if number.get("original"):
        name = fields["original"][0].lower()
        unit = next((unit for unit in ("bytes", "lines", "tokens") if unit in name), "chars")
        return Cut(kind, "json_field", number["original"], unit)
    if number.get("total"):
        return Cut(kind, "json_field", number["total"], "rows")
    return Cut(kind, "json_field", *((number["pages"], "pages") if number.get("pages") else (None, "")))


def _has_next(value: dict[str, Any], number: dict[str, int], rows: int | None) -> bool:
    # Many APIs send a cursor with the last page too, so a flag has the last word.
    if (more := _flag(value.get("more"))) is not None:
        return more
    if isinstance(value.get("last"), bool):  # as a number, `last_page` is a page's
        return not value["last"]
    if value.get("next") and number.get("next") != 0 and value["next"] != -1:
        return True
    following = value.get("maybe_next")
    if rows and (_TOKEN.fullmatch(following) if isinstance(following, str) else isinstance(following, dict)):
        return bool(following)
    return rows is not None and number.get("page", MAX_COUNT) < number.get("pages", 0)


def _short_of_total(number: dict[str, int], rows: int | None) -> bool:
    """An order's `total` is money, so a total counts only beside a sign that the list is a part."""
    if not rows or not number.keys() & {"offset", "page", "limit", "returned", "counted"}:
        return False
    before = number.get("offset", max(0, number.get("page", 1) - 1) * number.get("limit", rows))
    return rows >= number.get("limit", 0) and before + rows < number.get("total", 0)


def _gather(value: Any, fields: dict[str, tuple[str, Any]], lists: list[int], depth: int) -> None:
    """Collect the envelope's fields and the lengths of its lists. Rows are data, and are not entered."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, str):
        if value.startswith('{"'):
            _gather(parse_json(value), fields, lists, depth + 1)
    elif isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict) and (not depth or value[0].get("type") == "text"):
            _gather(value[0], fields, lists, depth + 1)
        else:
            lists.append(len(value))
    elif isinstance(value, dict) and len(value) <= _MAX_KEYS:
        for name, role in _roles(tuple(value)):
            inner = value[name]
            if role == "cut" and type(inner) is int:
                role = "left_out"
            if role not in fields or (inner and not fields[role][1]):
                fields[role] = name, inner
            if role == "total" and name.lower() not in ("total", "totalsize", "total_size"):
                fields["counted"] = name, 1
        for inner in value.values():
            if (kind := type(inner)) is dict or kind is list or (kind is str and inner.startswith('{"')):
                _gather(inner, fields, lists, depth + 1)


@lru_cache(maxsize=256)
def _roles(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, role) for name in names if (role := _role(name[:40]))]


@lru_cache(maxsize=4096)
def _role(name: str) -> str | None:
    match = _ROLE.fullmatch(re.sub("[^a-z]", "", name.lower()))
    return match.lastgroup if match else None


def _flag(value: Any) -> bool | None:
    """Some APIs write a flag as text or as a number."""
    return _FLAGS.get(str(value).lower()) if isinstance(value, (str, int)) else None


def _count(value: Any) -> int | None:
    if isinstance(value, str) and len(value) < 13 and value.isdecimal():
        return int(value)
    return value if type(value) is int and 0 <= value <= MAX_COUNT else None
