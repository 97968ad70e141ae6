"""Removes the parts of a result that change on every call without telling the model anything.

They would hide a repeat. They are timestamps, durations, memory addresses, appended loop warnings, and the ids of
processes, requests and traces. Dates without a time, counts, and ids in a list or a path are data, and stay.
"""

from __future__ import annotations

import re

from toolscope.measure.keywords import ID_OWNERS, ID_WORDS, Scan, scan

_WARNING_CHARS = 1000
_LOOP_WARNING = re.compile(
    r"(?:\n|\\n)(?:\[toolscope: you have |(?i:[\[<(](?:tool[ _-])?loop[ _-](?:guard|warning|detect)))"
)

# These patterns read folded text, where every digit is 0. Each opens with a literal, which `re` seeks
# quickly, and looks behind for the rest.
_IS = rb"""\\?["']?(?: ?[:=] {0,8}| |>)\\?["']?"""
_TIME_UNIT = rb"(?:ms|[nu?]s|s|m|h|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?)"
_AMOUNT = rb"0{1,12}(?:[.,]0{1,20})?(?:e-0{1,3})?"
_DURATION = rb"%b ?%b(?: ?%b ?%b){0,2}\b" % (_AMOUNT, _TIME_UNIT, _AMOUNT, _TIME_UNIT)
_ID = rb"[\w-]{1,128}"
_ZONE = rb"(?:z| ?[+-]00:?00| ?[ap]m\b)?"
_ISO = re.compile(rb"0000-00-00[t ]00:00(?::00(?:[.,]0{1,9})?)?" + _ZONE)
_CLOCK = re.compile(
    rb":00(?<=0:00)(?<!-00[t ]00:00)(?<!000:00)(?<!:00:00)(?::00(?:[.,]0{1,9})?(?!:?0)|(?= ?[ap]m\b))" + _ZONE
)
_MONTH = rb"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_WEEKDAY = rb"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DATE_BEFORE = re.compile(
    rb"(?:\b%b(?:00?[ /-]%b[ /-]0000|%b  ?00?(?:,? 0000)?)|0000/00/00|00?/00?/0000),?[ :]\Z"
    % (_WEEKDAY, _MONTH, _MONTH)
)
_EPOCH = re.compile(rb"0000000000(?<!00000000000)(?:000){0,3}(?:\.0{1,9})?(?!\w)")
_TIME_KEY = re.compile(
    rb"(?:time|stamp|date|epoch|_at|edat|esat|\bts|_ts|\bnow|created|updated|expires|reset)\w{0,10}%b\Z" % _IS
)
# With no such key, a number is a time if it falls in the years 2023 to 2033 and stands where a log puts one.
_RECENT_EPOCHS = ("17", "18", "19")
_BEFORE_BARE_EPOCH = re.compile(rb"""(?:(?:\A|\n|\\n)\[|[(@]|\b(?:at|as of|since|until) |\bt%b)\Z""" % _IS)
_OWNED = "|".join(f"(?<={owner}[ _-]id)|(?<={owner}id)" for owner in sorted(ID_OWNERS)).encode()
# A bare whole number is left, since a `time` or `duration` may be a record's own, such as a film's.
_TIMING = rb"(?:%b(%b|0{1,9}\.0{1,20})|_?(?:ms|[nu]?s|sec(?:ond)?s?|millis)%b(%b))" % (
    (_IS, _DURATION, _IS, _AMOUNT)
)
_IDS = re.compile(
    rb"id(?:(?<=\bpid)s)?(?=[\\\"':= >])(?:(?<=\bpid)|(?<=[_p]pid)|(?<=\bpids)|(?<=pgid)|%b)"
    rb"%b((?=(?<=[\"'])|[a-z_-]{0,64}0"
    rb"|[a-f]{6}\b|[a-z]{16})%b)" % (_OWNED, _IS, _ID)
)
_ROW_OWNER = re.compile(rb"(?:message|msg|chunk|(query|execution|run))[ _-]?\Z")
_MAX_OWN_IDS = 2
# A result this short, with an id or two, is a receipt: the id names the call, and no record.
_RECEIPT_CHARS = 300
_ERROR_CHARS = 4000
# By a literal that each needs.
_RECEIPT_IDS = {
    b"-": re.compile(rb"(?<![\w/-])([0a-f]{8}(?:-[0a-f]{4}){3}-[0a-f]{12})(?![\w/-]|\.\w)"),
    b"msg": re.compile(rb"msg(?<![\w/]msg)[_-]((?=[a-z]{0,64}0|[a-f]{8})[0a-z]{1,64})\b(?!\.\w)"),
    b"req": re.compile(rb"req(?<![\w/]req)[_=-]((?=[a-z]{0,64}[a-z]0|0{0,64}0[a-z]|0{8}|[a-f]{8})\w{6,64})"),
    b"id": re.compile(rb"id(?<!\wid)%b([0a-f]{32})\b" % _IS),
}
# What a shell prints when it starts a job in the background.
_BACKGROUND_JOB = re.compile(rb"(?m)^(\[0{1,3}\] 0{3,8})$")
_JOB_CHARS = 60
# Harnesses fence untrusted text between two marks with a fresh id, so that the text cannot close the fence.
_FENCE_CHARS = 400
_CLOSING_FENCE = re.compile(
    r"""(?:</|(?:<<<|\[|--|==) ?(?:/|END))[A-Za-z_ :=\\"'-]{0,60}?[-_ :="']"""
    r"([0-9a-f]{8}(?:-?[0-9a-f]{2,12}){0,8}|(?=[A-Za-z]{0,30}\d)[A-Za-z0-9]{6,64})(?![\w-])"
)
_LIST = re.compile(rb"""\[(?:\s|\\n)*(?:\{|\\?["'])""")
# By the byte that opens each.
_TIMINGS = {
    ord("("): re.compile(rb"\((?=0)(%b)\)" % _DURATION),
    ord("["): re.compile(rb"\[(?=0)(%b)\]" % _DURATION),
    ord("\t"): re.compile(rb"\t(0{1,4}(?:m0{1,2})?\.0{1,3}s)\b"),
}
_PROCESS_DURATION = re.compile(rb"duration%b(%b)" % (_IS, _AMOUNT))
_ONLY_A_TIME = re.compile(rb"""\W{0,3}(?:(\w{1,30}["']: ?["']))?%b\W{0,3}""" % _ISO.pattern)
# By cue word. What goes is the last group that took part.
_LABELLED = {
    word: re.compile(pattern)
    for word, pattern in {
        "process": rb"process (0{2,8})\b(?! [a-z]+s\b(?<! is)(?<! has)(?<! was))",
        "traceparent": rb"traceparent%b(00-%b)" % (_IS, _ID),
        "msg": rb"msg_([0a-z]{16,64})",
        "req": rb"req_([0a-z]{12,64})",
        "x": rb"0x(?:(?<= at 0x)([0a-f]{6,16})|(0[0a-f]{11}|[0a-f]00[0a-f]{7}))\b",
        "in": rb"in (?=0)(?<= in )(%b)" % _DURATION,
        "after": rb"after (?=0+(?:\.0| ?ms))(%b)" % _DURATION,
        "took": rb"took(?:_?ms)?%b(%b|(?<!took )%b)" % (_IS, _DURATION, _AMOUNT),
        "time": rb"time(?:[ _]?(?:taken|spent))?" + _TIMING,
        "duration": rb"duration" + _TIMING,
        **{
            word: rb"%b\w{0,12}%b(%b|%b)" % (word.encode(), _IS, _DURATION, _AMOUNT)
            for word in ("elapsed", "latency", "uptime")
        },
    }.items()
}
_AFTER_DURATION = {"ago": b" ago", "elapsed": b" elapsed"}
_DURATION_BEFORE = re.compile(rb"\b%b\Z" % _DURATION)


def without_loop_warning(text: str) -> str:
    """The result as it was before a harness appended its warning about repeats."""
    tail = text[-_WARNING_CHARS:]
    suspect = "oop" in tail or "OOP" in tail or "[toolscope" in tail
    warning = suspect and _LOOP_WARNING.search(text, len(text) - len(tail))
    if not warning:
        return text
    # The warning is a paragraph of its own; any further newline was the result's.
    escaped = warning[0].startswith("\\")
    head = text[: warning.start()].removesuffix("\\n" if escaped else "\n")
    closing = re.search(r"""["'][\]}]{0,9}\Z""", text[-10:]) if escaped else None
    return head + closing[0] if closing else head


def without_volatile(text: str, is_error: bool = False, scanned: Scan | None = None) -> str:
    """`text` less its timestamps, durations, process and request ids, addresses and loop warning."""
    text = _without_wrapper_id(without_loop_warning(text))
    _, folded, words = scan(text, scanned)
    # A time with nothing beside it is the answer, unless its name makes it a stamp.
    if (alone := _ONLY_A_TIME.fullmatch(folded)) and not _TIME_KEY.search(alone[1] or b""):
        return text
    patterns = [pattern for opening, pattern in _TIMINGS.items() if opening in folded]
    patterns += [_LABELLED[word] for word in words if word in _LABELLED]
    if "duration" in words and "pid" in words:
        patterns.append(_PROCESS_DURATION)
    spans = [match.span(match.lastindex or 0) for pattern in patterns for match in pattern.finditer(folded)]
    spans += _times(text, folded, words)
    if not words.isdisjoint(ID_WORDS) or ("id" in words and not words.isdisjoint(ID_OWNERS)):
        spans += _ids(folded)
    if len(text) <= (_ERROR_CHARS if is_error else _RECEIPT_CHARS):
        spans += _receipt_ids(folded)
    if job := _BACKGROUND_JOB.search(folded, max(0, len(folded) - _JOB_CHARS)):
        spans.append(job.span(1))
    if not spans:
        return text
    kept, position = [], 0
    for start, end in sorted(spans):
        if end > position:
            kept.append(text[position:start])
            position = end
    kept.append(text[position:])
    return "".join(kept)


def _without_wrapper_id(text: str) -> str:
    tail = text[-_FENCE_CHARS:]
    if "/" not in tail and "END" not in tail:
        return text
    fence = _CLOSING_FENCE.search(text, len(text) - len(tail))
    opened = fence and text.find(fence[1], 0, min(fence.start(), 3 * _FENCE_CHARS)) >= 0
    return text.replace(fence[1], "") if fence and opened else text


def _ids(folded: bytes) -> list[tuple[int, int]]:
    spans, owned = [], []
    for match in _IDS.finditer(folded):
        if owner := _ROW_OWNER.search(folded, max(0, match.start() - 10), match.start()):
            owned.append((match.span(1), bool(owner[1])))
        else:
            spans.append(match.span(1))
    # Several messages or runs in one result are rows, and their ids are those of records.
    if len(owned) <= _MAX_OWN_IDS:
        spans += (span for span, of_run in owned if not (of_run and _in_list(folded, span[0])))
    return spans


def _receipt_ids(folded: bytes) -> list[tuple[int, int]]:
    patterns = (pattern for literal, pattern in _RECEIPT_IDS.items() if literal in folded)
    spans = [match.span(1) for pattern in patterns for match in pattern.finditer(folded)]
    return [span for span in spans if not _in_list(folded, span[0])] if len(spans) <= _MAX_OWN_IDS else []


def _in_list(folded: bytes, position: int) -> bool:
    is_open = folded.count(b"[", 0, position) > folded.count(b"]", 0, position)
    return is_open and bool(_LIST.search(folded, 0, position))


def _times(text: str, folded: bytes, words: frozenset[str]) -> list[tuple[int, int]]:
    has_clock = b":00" in folded
    spans = list(map(re.Match.span, _ISO.finditer(folded))) if has_clock else []
    dates: dict[bytes, int] = {}  # lines of a log fold alike, so each form is read once
    for clock in _CLOCK.finditer(folded) if has_clock else ():
        colon, end = clock.span()
        start = colon - 1 - (folded[colon - 2 : colon - 1] == b"0")
        before = folded[max(0, start - 32) : start].rpartition(b"\n")[2]
        if before not in dates:
            dates[before] = len(date[0]) if (date := _DATE_BEFORE.search(before)) else 0
        spans.append((start - dates[before], end))
    for epoch in _EPOCH.finditer(folded):
        before = folded[max(0, epoch.start() - 24) : epoch.start()]
        recent = text.startswith(_RECENT_EPOCHS, epoch.start()) and _BEFORE_BARE_EPOCH.search(before)
        if _TIME_KEY.search(before) or (recent and len(text.strip()) > len(epoch[0])):
            spans.append(epoch.span())
    for word in _AFTER_DURATION.keys() & words:
        cue, end = _AFTER_DURATION[word], -1
        while (end := folded.find(cue, end + 1)) >= 0:
            if duration := _DURATION_BEFORE.search(folded, max(0, end - 24), end):
                spans.append(duration.span())
    return spans
