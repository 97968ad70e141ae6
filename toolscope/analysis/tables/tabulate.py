"""Lays one task's analysis out as rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from toolscope.analysis.assemble.stated_totals import unbilled_compactions
from toolscope.analysis.cost.charges import Charges, Pricing
from toolscope.analysis.cost.rates import listed_rates
from toolscope.analysis.detect.loops import steps
from toolscope.analysis.detect.symptoms import find_symptoms
from toolscope.analysis.tables import rows
from toolscope.analysis.tables.breakdown_rows import listed_rows, setting_rows, settle_breakdown
from toolscope.analysis.tables.model_rows import model_call_rows
from toolscope.analysis.tables.stacks import is_traced, stack_of
from toolscope.analysis.tables.tool_rows import ToolRows
from toolscope.analysis.tables.totals import Totals
from toolscope.analysis.task import Analysis
from toolscope.analysis.tokens.results import Context, Result
from toolscope.labels import MAX_LABELS
from toolscope.measure import identity_hash
from toolscope.records import TaskEvent, TaskKey


def task_key(key: TaskKey) -> int:
    return identity_hash(f"{key[0]}\0{key[1]}")


def pair_key(task_id: str) -> int:
    """The same for one task id under every variant."""
    return identity_hash(task_id) >> 32


def tabulate(key: TaskKey, analysis: Analysis, pricing: Pricing = listed_rates) -> rows.TaskRows:
    """A task with no calls and nothing to tell, such as a lone parent span, has no rows."""
    news = (task for task in analysis.news if not task.late)
    told = (task.named_by == "task" or task.dropped or task.definitions for task in news)
    return _Tabulation(key, analysis, pricing).fill() if analysis.contexts or any(told) else rows.TaskRows()


def _total(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class _Tabulation:
    def __init__(self, key: TaskKey, analysis: Analysis, pricing: Pricing) -> None:
        self._analysis = analysis
        self._key: dict[str, Any] = {"task_key": task_key(key), "variant": key[0], "task_id": key[1]}
        self._rows = rows.TaskRows()
        self._stack = stack_of(analysis.records)
        self._totals = Totals(self._key, self._stack, self._rows)
        self._charges = {
            context: Charges(context, ledger, pricing) for context, ledger in analysis.ledgers.items()
        }

    def fill(self) -> rows.TaskRows:
        tool_rows = ToolRows(self._key, self._analysis, self._charges, self._totals)
        for context in self._analysis.contexts:
            self._rows.model_calls += model_call_rows(
                self._key, self._analysis, context, self._charges[context], self._totals
            )
            walked = steps(context)
            self._rows.tool_calls += tool_rows.of(context, walked)
            self._add_loops(context, walked)
            self._add_stalls(context)
        calls = Counter(row.tool for row in self._rows.tool_calls)
        contexts = self._analysis.contexts
        used = (entry for context in contexts for call in context.model_calls for entry in call.used)
        self._add_definitions(calls | Counter(tool for kind, tool in used if kind == "definitions"))
        settle_breakdown(self._rows, self._totals)
        self._rows.listed += listed_rows(self._key, contexts, calls)
        self._rows.harness_settings += setting_rows(self._key, contexts)
        keys = {record.key_id for record in self._analysis.records if not isinstance(record, TaskEvent)}
        if len(keys - {0}) > 1:
            self._totals.add_caveat("mixed_keys", "")
        for unbilled in unbilled_compactions([[*context.model_calls] for context in contexts]):
            self._totals.add_caveat("unbilled_summaries", unbilled.before.model)
        for usage in self._rows.model_totals:
            usage.has_outcome = self._analysis.outcome != "unknown"
        self._add_labels()
        self._add_task()
        return self._rows

    def _add_loops(self, context: Context, walked: list[Result]) -> None:
        for loop in self._analysis.loops[context]:
            self._rows.loops.append(
                rows.LoopRow(
                    **self._key,
                    context=context.name,
                    started_at=loop.results[0].call.started_at // 1000,
                    ended_at=loop.results[-1].call.started_at // 1000,
                    tool=loop.culprit.call.tool,
                    cycle=" → ".join(result.call.tool for result in loop.results[: loop.cycle]),
                    calls=len(loop.results),
                    rounds=len(loop.results) // loop.cycle,
                    cause=loop.cause,
                    wasted_tokens=loop.wasted_tokens,
                    ongoing=loop.results[-1] is walked[-1],
                )
            )
            self._add_waste(context, loop.culprit.call.tool, f"loop:{loop.cause}", loop.wasted_turns)
        for kind, run in find_symptoms(walked):
            self._rows.symptoms.append(
                rows.SymptomRow(**self._key, kind=kind, tool=run[0].call.tool, calls=len(run))
            )

    def _add_stalls(self, context: Context) -> None:
        for stall in self._analysis.stalls[context]:
            self._rows.stalls.append(
                rows.StallRow(
                    **self._key,
                    context=context.name,
                    started_at=stall.started_at // 1000,
                    ended_at=stall.ended_at // 1000,
                    tool=stall.tool or None,
                    steps=stall.steps,
                    cause=stall.cause,
                    wasted_tokens=stall.wasted_tokens,
                    ongoing=stall.ongoing,
                )
            )
            self._add_waste(context, stall.tool, f"stall:{stall.cause}", stall.wasted_turns)

    def _add_waste(self, context: Context, tool: str, kind: str, turns: set[int]) -> None:
        for turn in sorted(turns):
            if 0 <= turn < len(context.model_calls) and context.model_calls[turn].input_tokens is not None:
                self._totals.add_waste(tool, kind, self._charges[context].of_call(turn))

    def _add_definitions(self, calls: Counter[str]) -> None:
        sizes = {tool: tokens for task in self._analysis.news for tool, tokens in task.definitions}
        carried: Counter[str] = Counter()
        sets = Counter(
            call.definitions for context in self._analysis.contexts for call in context.model_calls
        )
        for definitions, sends in sets.items():
            for tool, tokens in definitions:
                sizes[tool] = tokens
                carried[tool] += tokens * sends
        self._rows.definitions += (
            rows.DefinitionRow(
                **self._key, tool=tool, tokens=tokens, carried_tokens=carried.get(tool), calls=calls[tool]
            )
            for tool, tokens in sizes.items()
        )

    def _add_labels(self) -> None:
        labelled = [record for record in self._analysis.records if record.labels]
        labelled.sort(key=lambda record: max(record.started_at, record.ended_at))
        labels = {key: value for record in labelled for key, value in record.labels}
        self._rows.labels += (
            rows.LabelRow(**self._key, key=key, value=value) for key, value in [*labels.items()][:MAX_LABELS]
        )

    def _add_task(self) -> None:
        analysis, models, tools = self._analysis, self._rows.model_calls, self._rows.tool_calls
        loops, stalls = self._rows.loops, self._rows.stalls
        own = [record for record in analysis.records if not getattr(record, "late", "")]
        timed = [record for record in own if record.started_at]
        ends = [max(record.started_at, record.ended_at) for record in timed]
        step_limit = any(task.step_limit for task in analysis.news)
        if step_limit:
            last = tools[-1].tool if tools else None
            self._rows.symptoms.append(
                rows.SymptomRow(**self._key, kind="step_limit", tool=last, calls=len(tools))
            )
        passes = [
            billed for context in analysis.contexts for call in context.model_calls for billed in call.passes
        ]
        self._rows.tasks.append(
            rows.TaskRow(
                **self._key,
                pair_key=pair_key(self._key["task_id"]),
                service=next((record.service for record in own if record.service), ""),
                stack=self._stack,
                outcome=analysis.outcome,
                started_at=timed[0].started_at // 1000 if timed else None,
                ended_at=max(ends) // 1000 if ends else None,
                input_tokens=_total(billed.input_tokens for kind in (models, passes) for billed in kind),
                output_tokens=_total(billed.output_tokens for kind in (models, passes) for billed in kind),
                model_calls=len(models),
                model_calls_without_usage=sum(row.input_tokens is None for row in models),
                tool_calls=len(tools),
                repeated_calls=sum(row.repeat_count > 1 for row in tools),
                carried_tokens=_total(row.carried_tokens for row in tools),
                opening_tokens=sum(row.opening_tokens or 0 for row in models),
                definition_tokens=sum(row.definition_tokens or 0 for row in models),
                turn_tokens=sum(row.turn_tokens or 0 for row in models),
                argument_tokens=_total(row.argument_tokens for row in models),
                pass_tokens=sum(row.pass_tokens for row in models),
                loops=len(loops),
                wasted_tokens=_total(row.wasted_tokens for row in loops) if loops else 0,
                stalls=len(stalls),
                stalled_tokens=_total(row.wasted_tokens for row in stalls) if stalls else 0,
                step_limit=step_limit,
                dropped=sum(task.dropped for task in analysis.news),
                token_scale=analysis.scale,
                finished=analysis.finished,
                traced=any(map(is_traced, own)),
            )
        )
