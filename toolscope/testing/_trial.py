"""One test's recording, in a store of its own, and what is wrong with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolscope.guard._limit import check_count
from toolscope.instrument import runtime
from toolscope.instrument.scopes import current_scope
from toolscope.instrument.tasks import task
from toolscope.records import ToolCall
from toolscope.settings import load_settings
from toolscope.store.queries import Selection, contents, loops
from toolscope.testing._budget import heaviest_fields, overruns

_LOOPS_NAMED = 20


@dataclass
class BudgetTrial:
    """What the `toolscope_budget` fixture gives a test."""

    _runtime: runtime.Runtime
    _chars: int | None
    _allow_loops: bool

    @property
    def store(self) -> str:
        return self._runtime.settings.store

    def sql(self, query: str) -> list[dict[str, Any]]:
        """Rows from this test's store."""
        runtime.flush()
        columns, rows = self._runtime.recorder.store.user_query(query)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def problems(self) -> list[str]:
        """A line for each tool that went over its budget, and for each loop."""
        flushed = runtime.flush()
        settings = self._runtime.settings
        largest: dict[tuple[str, str], tuple[int, str]] = {}
        with self._runtime.recorder.store.reading() as reader:
            dropped_in = contents.dropped(reader)
            looping = [] if self._allow_loops else loops.costliest(Selection(reader), _LOOPS_NAMED)
            records = [record for key in dropped_in for record in reader.records(key)]
        calls = [record for record in records if isinstance(record, ToolCall)]
        declared = {call.tool: call.budget for call in calls if call.budget}
        for call in calls:
            if (size := call.result) is None:
                continue
            tokens = settings.budget_for(call.tool, declared.get(call.tool))
            for unit, found, over in overruns(size, tokens, self._chars):
                if found > largest.get((call.tool, unit), (0, ""))[0]:
                    fields = heaviest_fields(size)
                    largest[call.tool, unit] = found, f"A result of {call.tool} is {over}.{fields}"
        problems = [line for _, line in sorted(largest.values(), reverse=True)]
        problems += (
            f"{row['tool']} is in a loop: {row['rounds']} rounds ({row['cause']})." for row in looping
        )
        if dropped := sum(dropped_in.values()):
            problems.append(f"{dropped} records were dropped, so not every result was checked.")
        elif not flushed:
            problems.append("toolscope could not record all of this test, so not every result was checked.")
        return problems


@contextmanager
def trial(
    folder: Path, name: str, tokens: int | None = None, *, chars: int | None = None, allow_loops: bool = False
) -> Iterator[BudgetTrial]:
    check_count("tokens", tokens)
    check_count("chars", chars)
    settings = load_settings(budget=tokens)
    settings = replace(settings, store=str(folder / "store"), spill_folder=str(folder / "spill"))
    with runtime.isolated(settings) as own, task(name):
        # A plain thread inherits no context, and its calls belong to the test too.
        own.fallback_scope = current_scope.get()
        yield BudgetTrial(own, chars, allow_loops)
