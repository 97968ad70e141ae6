"""Reads a policy that may have a user's own cuts, and works out the text that it leaves of each result."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from toolscope.analysis.tokens.results import Context, Result
from toolscope.errors import ToolscopeError
from toolscope.measure.fields import without_fields
from toolscope.measure.json_text import parse_json
from toolscope.measure.minify import minify_text
from toolscope.replay.content.cuts import CutFailed, FunctionCut, OwnCut, PipeCut
from toolscope.replay.content.logs import Texts
from toolscope.replay.policy import OWN_CUTS, Policy, Rewritten, WhatIf


class Rewriting:
    """Making one loads its cuts, so that a mistake shows before the logs are read."""

    def __init__(self, spec: str, seconds: float, running: ExitStack) -> None:
        rules = list(_rules(spec))
        self._own = [rule for rule in rules if rule.startswith(OWN_CUTS)]
        others = "+".join(rule for rule in rules if rule not in self._own)
        self.written = self.policy = Policy.parse(others) if others or not self._own else Policy()
        self._cuts = [running.enter_context(closing(_load(rule, seconds))) for rule in self._own]
        self.texts: dict[Result, str] = {}  # after the user's own cuts
        self.failures: Counter[str] = Counter()

    def run(self, contexts: Iterable[Context], texts: Texts) -> None:
        """Afterwards `policy` can be priced."""
        if not self._cuts:
            return
        # Stored sizes say what a format leaves of the recorded text. What it leaves of the cut text is counted here.
        formats = [change for change in self.written.what_ifs if change.drop or change.kind == "minify"]
        shares = {}
        for context in contexts:
            for position, result in enumerate(context.results):
                if (original := texts.text_of(result.size)) is None:
                    continue
                text = self.texts[result] = self._cut(
                    original, result, partial(self._earlier, context, position), texts
                )
                text = without_dropped(text, result.call.tool, formats)
                if any(change.lossless and change.tool in ("", result.call.tool) for change in formats):
                    text = minify_text(text, texts.count)
                if text != original:
                    shares[result.call] = texts.count(text) / (texts.count(original) or 1)
        rest = tuple(change for change in self.written.what_ifs if change not in formats)
        rewritten = Rewritten((*self._own, *map(str, formats)), shares)
        self.policy = replace(self.written, what_ifs=rest, rewritten=rewritten)

    def _cut(self, text: str, result: Result, earlier: partial[list[str]], texts: Texts) -> str:
        arguments = texts.arguments_of(result.call) or {}
        named = arguments if isinstance(arguments, dict) else {"input": arguments}
        for cut in self._cuts:
            try:
                text = cut(text, result.call.tool, named, earlier)
            except CutFailed as failure:
                self.failures[str(failure)] += 1
        return text

    def _earlier(self, context: Context, position: int) -> list[str]:
        sent_at = context.results[position].turn + 1
        before = context.results[:position]
        if self.written.mask is not None:
            before = before[max(0, position + 1 - self.written.mask) :]
        return [self.texts[result] for result in before if result in self.texts and result.gone_at > sent_at]


def without_dropped(text: str, tool: str, changes: Iterable[WhatIf]) -> str:
    names = [name for change in changes if change.tool == tool for name in change.drop]
    document = parse_json(text) if names else None
    if not isinstance(document, (dict, list)):
        return text
    # The spacing stays, or the saving would have that of another format in it.
    indent = re.match(r"[\[{]\n( +)", text)
    separators = None if '": ' in text else (",", ":")
    left = without_fields(document, names)
    return json.dumps(left, ensure_ascii=False, separators=separators, indent=indent[1] if indent else None)


def _load(rule: str, seconds: float) -> OwnCut:
    kind, _, given = rule.partition("=")
    return (PipeCut if kind == "pipe" else FunctionCut)(given.strip(), seconds)


def _rules(spec: str) -> Iterator[str]:
    """A + joins rules, except in a cut where no rule follows it, as in `pipe=tail -n +2`."""
    rule, *rest = spec.split("+")
    for piece in rest:
        if rule.lstrip().startswith(OWN_CUTS) and not _is_rule(piece.strip()):
            rule += f"+{piece}"
        else:
            yield rule.strip()
            rule = piece
    yield rule.strip()


def _is_rule(piece: str) -> bool:
    try:
        return piece.startswith(OWN_CUTS) or bool(Policy.parse(piece))
    except ToolscopeError:
        return bool(re.fullmatch(r"[a-z_]+=[\w,=]*", piece))  # a mistyped one, which is then refused
