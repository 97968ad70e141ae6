"""Removes the parts of a result that change on every call without telling the model anything."""

from __future__ import annotations

import re

from toolscope.measure.folding import fold

_WARNING_CHARS = 1000
_LOOP_WARNING = re.compile(
    r"(?:\n|\\n)(?:\[toolscope: you have |(?i:[\[<(](?:tool[ _-])?loop[ _-](?:guard|warning|detect)))"
)

# These patterns read folded text, where every digit is 0. Each opens with a literal, which `re` seeks
# quickly, and looks behind for the rest.
_IS = rb"""\\?["']?(?: ?[:=] {0,8}| |>)\\?["']?"""
_TIME_UNIT = rb"(?:ms|[nu?]s|s|m|h|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?)"
_AMOUNT = rb"0{1,12}(?:[.,]0{1,20})?(?:e-0{1,3})?"
_DURATION = rb"(?:%b ?%b ?){0,2}%b ?%b\b" % (_AMOUNT, _TIME_UNIT, _AMOUNT, _TIME_UNIT)
_ID = rb"[\w-]{1,128}"
_CLOCK = re.compile(
    rb":00(?::00(?<![0:]000:00:00)(?<!:00:00:00)(?<=0:00:00)(?:[.,]0{1,9})?(?![0:]0)"
    rb"|(?<=-00[t ]00:00)|(?<=0:00)(?= ?[ap]m\b))(?:z| ?[+-]00:?00| ?[ap]m\b)?"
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
# The value to remove is the last group that took part.
_LABELLED = tuple(
    re.compile(pattern)
    for pattern in (
        # Ids of a process or an exchange. Those of orders, users and other records are progress.
        rb"id(?:(?<=\bpid)|(?<=[_p]pid)|%b)%b(%b)"
        % (
            b"|".join(
                rb"(?<=%b[ _-]id)|(?<=%bid)" % (name, name)
                for name in b"request req trace span chunk message msg correlation process invocation".split()
            ),
            _IS,
            rb"(?=[a-z_-]{0,64}0|[a-f]{6}\b|[a-z_-]{16})" + _ID,
        ),
        rb"process (0{2,8})\b(?! [a-z]+s\b(?<! is)(?<! has)(?<! was))",
        rb"traceparent%b(%b)" % (_IS, _ID),
        rb"0x(?:(?<= at 0x)([0a-f]{6,16})|(0[0a-f]{11}|[0a-f]00[0a-f]{7}))\b",
        rb" in (%b)" % _DURATION,
        rb"\((%b)\)" % _DURATION,
        rb"\t(0{1,4}(?:m0{1,2})?\.0{1,3}s)\b",
        rb"took%b(%b|(?<! )%b)" % (_IS, _DURATION, _AMOUNT),
        rb"time(?:[ _](?:taken|spent))?(?:%b(%b|0{1,9}\.0{1,20})|_?(?:ms|s|sec(?:ond)?s|millis)%b(%b))"
        % (_IS, _DURATION, _IS, _AMOUNT),
        # A bare whole `duration` may be a record's own, such as a film's.
        rb"duration(?:%b(%b|0{1,9}\.0{1,20})|_?(?:ms|[nu]?s|sec(?:ond)?s|millis)%b(%b))"
        % (_IS, _DURATION, _IS, _AMOUNT),
        *(
            rb"%b\w{0,12}%b(%b|%b)" % (name, _IS, _DURATION, _AMOUNT)
            for name in (b"elapsed", b"latency", b"uptime", b"took_")
        ),
    )
)
_BEFORE_CUES = (b" ago", b" elapsed")
_DURATION_BEFORE = re.compile(rb"\b%b\Z" % _DURATION)


def without_loop_warning(text: str) -> str:
    """The result as it was before a harness appended its warning about repeats."""
    warning = _LOOP_WARNING.search(text, max(0, len(text) - _WARNING_CHARS))
    if not warning:
        return text
    # The warning is a paragraph of its own; any further newline was the result's.
    escaped = warning[0].startswith("\\")
    head = text[: warning.start()].removesuffix("\\n" if escaped else "\n")
    closing = re.search(r"""["'][\]}]{0,9}\Z""", text[-10:]) if escaped else None
    return head + closing[0] if closing else head


def without_volatile(text: str) -> str:
    """`text` less its timestamps, durations, process and request ids, addresses and loop warning."""
    text = without_loop_warning(text)
    folded = fold(text)
    if b"0" not in folded and b"id" not in folded:
        return text
    spans = _times(folded)
    for pattern in _LABELLED:
        if first := pattern.search(folded):
            spans += [match.span(match.lastindex or 0) for match in pattern.finditer(folded, first.start())]
    if not spans:
        return text
    kept, at = [], 0
    for start, end in sorted(spans):
        if end > at:
            kept.append(text[at:start])
            at = end
    kept.append(text[at:])
    return "".join(kept)


def _times(folded: bytes) -> list[tuple[int, int]]:
    spans = []
    dates: dict[bytes, int] = {}  # lines of a log fold alike, so each form is read once
    for clock in _CLOCK.finditer(folded):
        colon, end = clock.span()
        start = colon - 1 - (folded[colon - 2 : colon - 1] == b"0")
        if start > 10 and folded.startswith(b"0000-00-00", start - 11):
            start -= 11
        else:
            before = folded[max(0, start - 32) : start].rpartition(b"\n")[2]
            if before not in dates:
                dates[before] = len(date[0]) if (date := _DATE_BEFORE.search(before)) else 0
            start -= dates[before]
        spans.append((start, end))
    for epoch in _EPOCH.finditer(folded):
        if _TIME_KEY.search(folded, max(0, epoch.start() - 24), epoch.start()):
            spans.append(epoch.span())
    for cue in _BEFORE_CUES:
        at = -1
        while (at := folded.find(cue, at + 1)) >= 0:
            if duration := _DURATION_BEFORE.search(folded, max(0, at - 24), at):
                spans.append(duration.span())
    return spans
