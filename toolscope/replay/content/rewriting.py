"""Reads a policy that may have a user's own cuts, and works out the text that it leaves of each result."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from toolscope.analysis.tokens.results import NEVER, Context, Result, Stay
from toolscope.errors import ToolscopeError
from toolscope.measure.fields import without_fields
from toolscope.measure.json_text import parse_json
from toolscope.measure.minify import minify_text
from toolscope.records import ToolCall
from toolscope.replay.content.cuts import CutFailed, Earlier, FunctionCut, OwnCut, PipeCut
from toolscope.replay.content.logs import Texts
from toolscope.replay.content.quotes import QuotingTask
from toolscope.replay.engine import replay
from toolscope.replay.harnesses import Harness
from toolscope.replay.policy import OWN_CUTS, Policy, Rewritten, WhatIf
from toolscope.replay.shrink import shrink
from toolscope.replay.timeline import Timeline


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

    def run(self, tasks: Iterable[QuotingTask], texts: Texts) -> None:
        """Afterwards `policy` can be priced."""
        if not self._cuts:
            return
        # Stored sizes say what a format leaves of the recorded text. What it leaves of the cut text is counted here.
        formats = [change for change in self.written.what_ifs if change.drop or change.kind == "minify"]
        rest = tuple(change for change in self.written.what_ifs if change not in formats)
        shares: dict[ToolCall, float] = {}
        rewritten = Rewritten((*self._own, *map(str, formats)), shares)
        self.policy = replace(self.written, what_ifs=rest, rewritten=rewritten)
        for task in tasks:
            for context in task.analysis.contexts:
                for result, earlier in self._with_earlier(task, context):
                    if (original := texts.text_of(result.size)) is None:
                        continue
                    text = self.texts[result] = self._cut(original, result, earlier, texts)
                    text = without_dropped(text, result.call.tool, formats)
                    if any(change.lossless and change.tool in ("", result.call.tool) for change in formats):
                        text = minify_text(text, texts.count)
                    if text != original:
                        shares[result.call] = texts.count(text) / (texts.count(original) or 1)

    def shown(self, stay: Stay, original: str, harness: Harness) -> str:
        """What the model gets of a result without asking again."""
        text = self.texts.get(stay.result, original)
        text = without_dropped(text, stay.result.call.tool, self.written.what_ifs)
        cut = shrink(
            stay.result, stay.tokens, self.policy, harness, stay.context.model_calls[stay.start].model
        )
        if cut.first_page >= 1:
            return text
        kept = round(len(text) * cut.first_page)
        head = round(kept * cut.head)
        return f"{text[:head]}\n{text[len(text) - (kept - head) :]}"

    def removals(self, timelines: Iterable[Timeline]) -> Iterator[tuple[int, list[Stay]]]:
        """Each model call's turn, with the results that the policy masks or summarises just before it."""
        if self.policy.mask is None and self.policy.compact is None:
            return
        for timeline in timelines:
            removed = 0
            for billed in replay(timeline, self.policy):
                if not billed.added:
                    yield billed.step.turn, timeline.stays[removed : billed.removed]
                    removed = billed.removed

    def _with_earlier(self, task: QuotingTask, context: Context) -> Iterator[tuple[Result, Earlier]]:
        """Each result, with what the context still holds of those before it. The caller cuts it before going on.

        When the policy compacts depends on what the cuts have left so far, so the replay keeps step with them.
        """
        removals = self.removals(one for one in task.timelines if one.setup.context is context)
        held: dict[Result, str] = {}

        def still_held(turn: int) -> list[str]:
            return [text for one, text in held.items() if one.gone_at > turn]

        turn = -1
        for position, result in enumerate(context.results):
            while turn < result.turn:
                turn, removed = next(removals, (NEVER, []))
                for stay in removed:
                    held.pop(stay.result, None)
            # Masking may fall due in the very call that sends this result.
            if self.policy.mask is not None and position >= self.policy.mask:
                held.pop(context.results[position - self.policy.mask], None)
            yield result, partial(still_held, result.turn + 1)
            if result in self.texts and result.stays and self.policy.mask != 0:
                held[result] = self.shown(result.stays[0], self.texts[result], task.harness)

    def _cut(self, text: str, result: Result, earlier: Earlier, texts: Texts) -> str:
        arguments = texts.arguments_of(result.call) or {}
        named = arguments if isinstance(arguments, dict) else {"input": arguments}
        for cut in self._cuts:
            try:
                text = cut(text, result.call.tool, named, earlier)
            except CutFailed as failure:
                self.failures[str(failure)] += 1
        return text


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
