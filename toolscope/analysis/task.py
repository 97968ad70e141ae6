"""The whole analysis of one task, linear in the number of its records."""

from __future__ import annotations

from dataclasses import dataclass

from toolscope.analysis.assemble.contexts import split_contexts
from toolscope.analysis.assemble.duplicates import merge_duplicates
from toolscope.analysis.assemble.inner_loops import after_their_tools
from toolscope.analysis.assemble.stated_totals import with_inferred_calls
from toolscope.analysis.assemble.threads import with_thread_definitions
from toolscope.analysis.detect.cuts import find_cuts
from toolscope.analysis.detect.loops import Cuts, Loop, find_cycles, is_loop
from toolscope.analysis.detect.stalls import Stall, find_stalls
from toolscope.analysis.tokens.carried import Ledger
from toolscope.analysis.tokens.holding import trace_holding
from toolscope.analysis.tokens.results import Context
from toolscope.analysis.tokens.scale import fit_scale
from toolscope.records import OWN_ORIGIN, Outcome, Record, TaskEvent
from toolscope.settings import Settings


@dataclass(slots=True)
class Analysis:
    records: list[Record]
    contexts: list[Context]
    cuts: Cuts
    loops: dict[Context, list[Loop]]
    ledgers: dict[Context, Ledger]
    scale: float
    stalls: dict[Context, list[Stall]]

    @property
    def news(self) -> list[TaskEvent]:
        return [record for record in self.records if isinstance(record, TaskEvent)]

    @property
    def outcome(self) -> Outcome:
        decided = [(task.decided_at, task.outcome) for task in self.news if task.decided_at]
        return max(decided)[1] if decided else "unknown"

    @property
    def finished(self) -> bool:
        """Whether its outcome, or the end of its own span or its root span, came after its last call."""
        last_call = max(
            (call.started_at for call in self.records if not isinstance(call, TaskEvent)), default=0
        )
        ends = [task.decided_at for task in self.news]
        ends += (
            task.ended_at
            for task in self.news
            if task.ended_at > task.started_at
            and (not task.parent_id or (task.origin == OWN_ORIGIN and not task.agent))
        )
        return any(end and end >= last_call for end in ends)


def analyse(records: list[Record], settings: Settings) -> Analysis:
    """`records` are one task's, as `assign_tasks` gives them."""
    calls = with_thread_definitions(merge_duplicates(records))
    contexts = trace_holding(with_inferred_calls(split_contexts(after_their_tools(calls)), records))
    cuts = find_cuts(result for context in contexts for result in context.results)
    loops, stalls = {}, {}
    for context in contexts:
        cycles = find_cycles(context, cuts)
        loops[context] = [cycle for cycle in cycles if is_loop(cycle, settings.polling)]
        stalls[context] = find_stalls(context, cycles, settings.stalls)
    scale = fit_scale(contexts)
    ledgers = {
        context: Ledger(context, _wasted_turns([*loops[context], *stalls[context]]), scale)
        for context in contexts
    }
    return Analysis(records, contexts, cuts, loops, ledgers, scale, stalls)


def _wasted_turns(stuck: list[Loop | Stall]) -> set[int]:
    return {turn for found in stuck for turn in found.wasted_turns}
