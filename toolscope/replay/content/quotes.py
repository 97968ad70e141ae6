"""The values that a model quoted from results: identifiers, paths and numbers that it had from nowhere else."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolscope.analysis.tables.stacks import stack_of
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.results import NEVER, Context, Stay
from toolscope.replay.content.logs import Speech, Texts
from toolscope.replay.harnesses import Harness, harness_of
from toolscope.replay.timeline import Timeline, lay_out

_WORD = re.compile(r"\w+", re.ASCII)
# JSON spells a line's end with a letter, which is no part of the next word.
_ESCAPED_SPACE = re.compile(r"\\[nt]")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", re.ASCII)
_LEAST_DIGITS = 3
# What sets an identifier apart from prose: an underscore, letters beside digits, an inner capital, or all capitals.
_IDENTIFIER = re.compile(r"[^\W_]_|_[A-Za-z]|[A-Za-z][0-9]|[0-9][A-Za-z]|[a-z][A-Z]|\A[A-Z]{4,}\Z")
_DOTTED = re.compile(r"\w(?:[\w.@/-]{3,300})(?<=\w)(?![\w(])", re.ASCII)
_PATH = re.compile(r".*/.*|.*\.[A-Za-z]{1,5}")
_DATE = re.compile(r"\d{4}-\d{2}-\d{2}")
_IN_QUOTES = re.compile(r"""(?<!\w)(["'`])((?:[\w-]{1,40} ){0,4}[\w-]{1,40})\1""")


class Quote(NamedTuple):
    """A value, at the first model call that used it."""

    value: str
    turn: int
    holders: list[tuple[Stay, str]]  # the results in that call that had it, with their text, the oldest first
    repeated: bool  # the user or the harness had said it too by then, so no cut can hide it

    def is_hidden_by(self, left: Iterable[str]) -> bool:
        """`left` is what a policy leaves of the holders."""
        return not self.repeated and not any(_still_gives(text, self.value) for text in left)


class QuotingTask(NamedTuple):
    analysis: Analysis
    harness: Harness
    timelines: list[Timeline]
    quotes: list[Quote]

    @classmethod
    def of(cls, analysis: Analysis, texts: Texts) -> QuotingTask:
        quotes = [quote for context in analysis.contexts for quote in quotes_in(context, texts)]
        harness = harness_of(stack_of(analysis.records))
        return cls(analysis, harness, lay_out(analysis, texts.settings.prices), quotes)


class _Passage(NamedTuple):
    text: str
    end: int  # the first turn that no longer held it
    stay: Stay | None = None
    own: bool = False  # the model wrote it


def quotes_in(context: Context, texts: Texts) -> Iterator[Quote]:
    passages: dict[str, list[_Passage]] = defaultdict(list)  # by each of their words
    arriving: dict[int, list[Stay]] = defaultdict(list)
    asked: dict[int, list[str]] = defaultdict(list)
    for stay in context.stays:
        arriving[stay.start].append(stay)
    for result in context.results:
        asked[result.turn] += _leaves(texts.arguments_of(result.call))
    summarised_at = [*sorted(context.compactions), NEVER]
    used_until: dict[str, int] = {}

    def add(passage: _Passage) -> None:
        for word in set(_WORD.findall(_ESCAPED_SPACE.sub(" ", passage.text))):
            passages[word].append(passage)

    for turn, call in enumerate(context.model_calls):
        end = summarised_at[bisect_right(summarised_at, turn)]
        for stay in arriving[turn]:
            is_whole = stay is stay.result.stays[0] or stay.tokens == stay.result.tokens
            if is_whole and (text := texts.text_of(stay.result.size)):
                add(_Passage(text, stay.end, stay))
        speech = texts.speech_of(call) or Speech()
        add(_Passage("\n".join(speech.given), end))
        written = "\n".join((*speech.replies, *asked[turn]))
        for value in sorted(values_in(written)):
            if used_until.get(value, 0) > turn:
                continue
            used_until[value] = end
            near = (passage for passage in passages.get(_key_word(value), ()) if passage.end > turn)
            found = [passage for passage in near if _stands_in(passage.text, value)]
            if found and found[0].stay:
                holders = [(passage.stay, passage.text) for passage in found if passage.stay]
                yield Quote(value, turn, holders, any(not (one.stay or one.own) for one in found))
        add(_Passage(written, end, own=True))


def values_in(text: str) -> set[str]:
    numbers = (
        number.rstrip("0").rstrip(".") if "." in number else number for number in _NUMBER.findall(text)
    )
    phrases = (phrase for _, phrase in _IN_QUOTES.findall(text) if 4 <= len(phrase) <= 40)
    return {
        *(number for number in numbers if len(number.replace(".", "")) >= _LEAST_DIGITS),
        *(word for word in _WORD.findall(text) if len(word) > 2 and _IDENTIFIER.search(word)),
        *filter(_PATH.fullmatch, _DOTTED.findall(text)),
        *_DATE.findall(text),
        *(phrase for phrase in phrases if re.search("[A-Za-z]", phrase)),
    }


def _still_gives(text: str, value: str) -> bool:
    """A path also counts as there if it is split into its folder and its name, as in a grouped listing."""
    folder, _, name = value.rpartition("/")
    return _stands_in(text, value) or bool(folder and _stands_in(text, folder) and _stands_in(text, name))


def _stands_in(text: str, value: str) -> bool:
    """As a whole word. A number's decimals may be followed by zeros."""
    start, has_decimals = -1, "." in value and value[-1].isdigit()
    while (start := text.find(value, start + 1)) >= 0:
        end = start + len(value)
        while has_decimals and text[end : end + 1] == "0":
            end += 1
        opens = not start or not _WORD.match(text, start - 1) or _ESCAPED_SPACE.match(text, max(0, start - 2))
        if opens and not _WORD.match(text, end):
            return True
    return False


def _key_word(value: str) -> str:
    """A word that every text with this value has."""
    words: list[str] = _WORD.findall(value)
    if "." in value and value[-1].isdigit():
        words = words[:-1]
    return max(words, key=len, default="")


def _leaves(arguments: Any) -> Iterator[str]:
    pending = [arguments]
    for value in pending:
        if isinstance(value, (dict, list)):
            pending += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield str(value)
