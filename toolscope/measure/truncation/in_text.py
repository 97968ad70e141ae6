"""Finds notices in text, and tells a notice from a mention of one by where it stands on its line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from toolscope.measure.keywords import NOTICE_KEYWORDS
from toolscope.measure.literals import unescape
from toolscope.measure.truncation import notice_phrases
from toolscope.measure.truncation.verdict import Cut, strongest

# Bounds on the work: hits of one cue, and lines read closely (with one more for each `_CHARS_PER_LOOK`).
_MAX_HITS = 2000
_MAX_LOOKS = 64
_CHARS_PER_LOOK = 1000
_TAIL_CHARS = 2000
_MAX_NOTICES = 4
_REACH = 400
# On a longer line, a count of quotes says little about what is quoted.
_LONG_LINE = 250

_CUES = {
    word: re.compile((word + rest.replace("WORD", word)).encode()) for word, rest in NOTICE_KEYWORDS.items()
}
_ORDER = {word: place for place, word in enumerate(NOTICE_KEYWORDS)}
# A line of a numbered listing, of grep, of a diff or of a commit log.
_LISTED = re.compile(
    r" {0,12}\d{1,7}(?:[\t→]|[:-](?!\d\d)| ?\|)|[\w./\\-]{1,200}(?::\d+[:-]|\.\w{1,5}(?:-\d+-|:(?! )))"
    r"|[+-](?![+-]|\d+ (?:more|lines|chars))|(?:\* )?(?=\d*[a-f])[0-9a-f]{7,40} "
)
_COMMENT = re.compile(
    r"\s*(?:#(?! (?:\u2139|i|… with|\.\.\. with) )|//|/\*|\* |>>> |<!--|\d+\. |\| )|.*\s(?:#|//) "
)
_SET_OFF = re.compile(r"[\[<…]|\.\.\.|^\s*\(")
_PLACEHOLDER = re.compile(r"\{[\w(][\w.()\[\] :,+-]*\}|\{\}|%[sd]\b|\$\{")
_CODE = re.compile(rf"{_PLACEHOLDER.pattern}|^[\w.\[\]]+ [+=]?= |[;{{]$|\) ->|^(?:def|class|import|return) ")
_QUOTE = re.compile(r"""["`]|(?<!\w)'|'(?!\w)|(?<=\b[fbr])'""")
_OPENER = re.compile(
    r"(?:[\[(<](?P<lead>[^\[\]()<>]{0,80})|(?:\.\.\.|…)[ _*]{0,3}(?:with )?|^# [\u2139i] )\Z"
)
_ELLIPSIS_BEFORE = re.compile(r"(?:\.\.\.|…)[ _*]{0,3}[\[(<]{0,3}[ .…]{0,4}\Z")
_CLOSER = re.compile(r"[ .…_*]{0,5}[\])>]{1,3}|[ _*]{0,2}(?:\.\.\.|…|[-=*]{2,80})")
_FRAMED = re.compile(
    r"(?:\.\.\. ?|… ?)?(?:\[[^\[\]]+\]|\([^()]+\))(?: ?\.\.\.| ?…)?|(?:\.\.\.|…).+(?:\.\.\.|…)"
)
_NOT_PROSE = re.compile(r"""\w\(|^\W*["']|``|["'][,)]*$(?<!next")|\d\d:\d\d|\w(?:error|exception):""")
_TAG = re.compile(r"</?[\w-]{1,30}>")
_SENTENCE = re.compile(r"(?:[.!:;,]|[-–—|]) ")
# R puts a call before the phrase.
_R_OPTION = re.compile(r"""(?:'max' / )?getoption\("max.print"\)""")
_NO_WORDS = re.compile(r"[\W_\u2139]*")
# The words that may open a notice before its phrase.
_LEAD = re.compile(
    r"[\W_\u2139]*(?:i |(?:the|this|that|your|some|tool|command|search|query|mcp|shell|bash"
    r"|terminal|full|file|"
    r"remaining|further|long|large|page|web|api|http|function|console|process|directory|log"
    r"|raw|earlier|older|"
    r"above|following|previous|additional|call|execution|but|so|and|currently|now|note"
    r"|warning|\"[^\"]*\") ){0,4}"
)
_GENERAL_RULE = re.compile(r"[^.]{0,60}?\b(?:if|when(?:ever)?|unless|by default|otherwise|automatically)\b")
_ENDS_CLAUSE = re.compile(
    r"\s*(?:$|[^\w\s]|\d)| (?:(?:to|at|after|due|because|from|and|as|since|here|in)\b"
    r"|for (?:brev|len|disp|perf|read|size|cont|space))"
)
_OPENS_STRING = {quote: re.compile(rf"(?s:.*)(?:^|[\[{{:,=] ?|\n *){quote}") for quote in "\"'"}
_DOUBLE_QUOTED = re.compile("[^']*'[:,] \"")
_CLOSED_STRING = {quote: re.compile(rf"(?<!\\){quote}(?=[,:\]}}…<]|\.\.\.)") for quote in "\"'"}
_CLOSES_STRING = {quote: re.compile(rf"(?<!\\){quote}(?=\s*(?:[,:)\]}}]|\Z))") for quote in "\"'"}


def cut_in_notices(text: str, folded: bytes, words: frozenset[str], quote: str) -> Cut:
    """With `quote`, the text is data whose strings that character encloses, and notices stand in those."""
    cues = sorted(_CUES.keys() & words, key=_ORDER.__getitem__)
    if not cues:
        return Cut()
    cuts: list[Cut] = []
    seen: set[tuple[str, bool, int]] = set()
    found: list[int] = []
    for position in _hits(folded, cues):
        if found and any(abs(position - other) < 40 for other in found):
            continue
        before, after = text[max(0, position - _REACH) : position], text[position : position + _REACH]
        if quote:
            if (
                " " not in before[-2:] + after[:12]
                and not _SET_OFF.search(before[-4:])
                and "--" not in before[-2:]
            ):
                continue  # a key, or a value of one word
            before, after = _within_string(before, after, quote)
        above, _, left = before.rpartition("\n")
        right, _, below = after.partition("\n")
        if (left[:1].isspace() or _LISTED.match(left)) and not _SET_OFF.search(left):
            continue
        line = (left + right).rstrip()
        last = len(after) < _REACH and not _TAG.sub("", below).strip()
        # On the last line each cue gets a look of its own.
        if (place := (line, last, len(left) if last else len(left) // 50)) in seen:
            continue
        seen.add(place)
        start = _notice_start(line.lower(), len(left), last)
        if start is None and _is_loose_notice(line.lower(), at_an_end=last or not above.strip()):
            start = 0
        if start is not None:
            window = _window(above, line[max(0, start - 120) :], below)
            cuts.append(Cut(notice_phrases.kind_of(window), "notice", *notice_phrases.original_size(window)))
            found.append(position)
        if len(cuts) == _MAX_NOTICES or len(seen) > _MAX_LOOKS + len(text) // _CHARS_PER_LOOK:
            break
    return strongest(cuts)


def _hits(folded: bytes, cues: list[str]) -> Iterator[int]:
    """Where the cues stand: at the end first, where most notices are, and the surest cues first."""
    tail = max(0, len(folded) - _TAIL_CHARS)
    for start, end in ((tail, len(folded)), (0, tail + 40)) if tail else ((0, len(folded)),):
        for word in cues:
            for hit in islice(_CUES[word].finditer(folded, start, end), _MAX_HITS):
                yield hit.start()


def _within_string(before: str, after: str, quote: str) -> tuple[str, str]:
    if opening := _OPENS_STRING[quote].match(before):
        before = before[opening.end() :]
        if quote == "'" and _DOUBLE_QUOTED.match(before):
            return _within_string(before, after, '"')  # repr's way with a string that has an apostrophe
        if closed := _CLOSED_STRING[quote].search(before):
            return before[closed.end() :], after.partition(quote)[0]  # a cut between two values
    if closing := _CLOSES_STRING[quote].search(after):
        after = after[: closing.start()]
    before, after = unescape(before), unescape(after)
    # An envelope may hold JSON as text.
    return _within_string(before, after, '"') if opening and before.startswith('{"') else (before, after)


def _window(above: str, line: str, below: str) -> str:
    """The notice with the lines next to it that carry it on."""
    near = [*above.split("\n")[-2:], line, *below.split("\n")[:3]]
    return "\n".join(part for part in near if part is line or _carries_on(part.lower())).lower()


def _carries_on(line: str) -> bool:
    starts = re.match(
        r"\W{0,3}(?:use|call|pass|to (?:read|see|get|view|continue)|for (?:the )?(?:full"
        r"|more)|full|action|status|"
        r"total|original|found|showing|next|the (?:full|complete|output|result)|(?:tool )?(?:output|result)|"
        r"saved|you can|please|file: |\.\.\. \[)",
        line,
    )
    return bool(starts) and not _CODE.search(line)


def _notice_start(line: str, cue: int, last: bool) -> int | None:
    """Where on this line a notice starts, if one holds the cue. `last` is true of the text's last line."""
    listed = _LISTED.match(line)
    if listed:
        # Only the search or read tool's own mark at the end of a line that it clipped counts here.
        if not line.endswith(("]", ")", ">", "…", "...")) or not _SET_OFF.search(line, listed.end(), cue + 1):
            return None
        if "omitted long" in line[listed.end() : listed.end() + 16]:
            return listed.end()
    if len(line) < _LONG_LINE and _COMMENT.match(line, listed.end() if listed else 0):
        return None
    for pattern in (notice_phrases.STATEMENT, notice_phrases.ASIDE, notice_phrases.WORD):
        for phrase in pattern.finditer(line, max(0, cue - 100), cue + 160):
            before, after = _R_OPTION.sub("", line[: phrase.start()]), line[phrase.end() :]
            if notice_phrases.is_whole(phrase) or _is_quoted(before, after):
                continue
            if line.startswith("    ") and not last and len(line) < _LONG_LINE and not re.search(r"\d", line):
                continue  # an author shortened an example
            if listed:
                clipped = _ELLIPSIS_BEFORE.search(before) and re.search(r"\w", before[listed.end() :])
                stands = bool(clipped or len(before) > _LONG_LINE) and _is_aside(before, after, last)
            elif pattern is notice_phrases.WORD:
                stands = _is_mark(before, after, last)
            elif _is_aside(before, after, last):
                stands = True
            else:
                stands = pattern is notice_phrases.STATEMENT and _is_sentence(before, phrase[0], after)
            if stands:
                return phrase.start()
    return None


def _is_loose_notice(line: str, *, at_an_end: bool) -> bool:
    """Any wording will do on a line of its own in brackets, and most on the first or last line."""
    framed = bool(_FRAMED.fullmatch(line))
    if not (framed or (at_an_end and line[:1].isalnum())) and not (at_an_end and line.startswith("... ")):
        return False
    if len(line) > _LONG_LINE or _LISTED.match(line) or _CODE.search(line) or _NOT_PROSE.search(line):
        return False
    return notice_phrases.has_parts_of_notice(line, framed=framed)


def _is_quoted(before: str, after: str) -> bool:
    if "\\n" in before[-8:] and "\\n" in after:
        return True
    if len(before) + len(after) > _LONG_LINE:
        before, after = before[-12:], after[:12]
        if "…" in before[-2:] or "..." in after[:6] or (before[-1:], after[:1]) == ("<", ">"):
            return False
    opened, closed = _QUOTE.findall(before), _QUOTE.findall(after)
    return any(opened.count(quote) % 2 and quote in closed for quote in "\"'`")


def _is_aside(before: str, after: str, last: bool) -> bool:
    """Whether the phrase is set off from the text around it, by brackets or an ellipsis."""
    opener = _OPENER.search(before, max(0, len(before) - 84))
    if not opener or _PLACEHOLDER.search(opener[0] + after[:60].partition("]")[0].partition("…")[0]):
        return False
    if opener["lead"] is None or _ELLIPSIS_BEFORE.search(before):
        return True
    if notice_phrases.HYPOTHETICAL.search(opener["lead"]):
        return False
    outside = before[: opener.start()]
    rest = re.split(r"[\])>](?=[^\])>]*$)", after)[-1]
    ends_line = _NO_WORDS.fullmatch(rest) or len(after) > 120 or rest is after
    if _NO_WORDS.fullmatch(outside) or outside.rstrip().endswith(("...", "…")):
        return bool(ends_line) or opener[0][0] != "(" or not outside
    if opener[0][0] == "(":
        # Prose and code are full of parentheses: they count at the end of a heading or of the text.
        return (
            bool(ends_line) and not outside[0].isspace() and outside[-1] == " " and (last or "." not in rest)
        )
    return opener[0][0] == "<" or bool(ends_line) or len(before) > _LONG_LINE


def _is_mark(before: str, after: str, last: bool) -> bool:
    """Whether a bare word such as `truncated` is a mark, and not a name in code or a word of a sentence."""
    closer = _CLOSER.match(after)
    rest = after[closer.end() :] if closer else after
    if _ELLIPSIS_BEFORE.search(before):
        return _NO_WORDS.fullmatch(rest) is not None or (closer is not None and not rest.startswith(" "))
    if not closer or not _NO_WORDS.fullmatch(rest) or rest.startswith((":", ",", ";", ")", "(")):
        return False
    if _NO_WORDS.fullmatch(before):
        return bool(before.strip()) and (not before[0].isspace() or last)
    if len(before) > _LONG_LINE or (last and not _CODE.search(before)):
        return before.endswith((" [", "<", " (")) or (before[-1] == "[" and not before[0].isspace())
    return False


def _is_sentence(before: str, phrase: str, after: str) -> bool:
    """Whether the phrase opens a sentence that reports on this result, and not one from a manual or a log."""
    before = _TAG.split(before)[-1]
    if before[:2].isspace() or _CODE.search(before + after) or notice_phrases.HYPOTHETICAL.search(before):
        return False
    *earlier, lead = _SENTENCE.split(before)
    if len(before) > 160 or not _LEAD.fullmatch(lead) or _GENERAL_RULE.match(after):
        return False
    if earlier and re.search(r"\d\d:\d\d|\w(?:error|warning|exception)\b|\w\.\w+$", " ".join(earlier)):
        return False
    if re.search(r"\b(?:is|are) ", phrase) and not re.search(r"too |only|more|full|complete|large", phrase):
        # The present tense is that of manuals: "the result is truncated to 8 bits".
        return not after.strip(".!") or bool(
            re.match(r"[.,:;]? \(?(?:use|try|consider|showing|please|due|view|see|narrow|refine)", after)
        )
    return bool(re.search(r"\d|exceed|:$", phrase) or _ENDS_CLAUSE.match(after))
