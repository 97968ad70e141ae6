"""Builds a task's records by hand, with usage that adds up as a provider's would."""

from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.tables.tabulate import tabulate
from toolscope.analysis.task import analyse
from toolscope.measure import Measurer
from toolscope.records import ModelCall, TaskEvent, ToolCall
from toolscope.settings import Polling, Settings, load_settings
from toolscope.store import open_store

MEASURER = Measurer(Settings(download=False))
SECOND = 10**9
START = 1_780_000_000 * SECOND


def words(tokens, word="cat"):
    """Text of exactly this many tokens."""
    return f" {word}" * tokens


def orders(count, start=0, **extra):
    return [
        {"id": f"O-{n}", "status": ("paid", "sent", "lost")[n % 3], "amount": n * 37 % 991, **extra}
        for n in range(start, start + count)
    ]


class Run:
    def __init__(self, task_id="t", variant="", *, model="gpt-4.1", opening=1000, at=START, scale=1.0):
        self.common = {"task_id": task_id, "variant": variant}
        self.model, self.opening, self.input, self.now, self.scale = model, opening, opening, at, scale
        self.records = []

    def _add(self, kind, **fields):
        self.now += SECOND
        self.records.append(kind(id=str(len(self.records)), started_at=self.now, **self.common, **fields))
        return self

    def think(self, output=20, **fields):
        self._add(
            ModelCall, **{"model": self.model, "input_tokens": self.input, "output_tokens": output, **fields}
        )
        self.input += output
        return self

    def call(self, tool, result, arguments=None, **fields):
        size = MEASURER.result(result)
        self.input += round(size.tokens * self.scale) + 7
        return self._add(
            ToolCall, tool=tool, result=size, arguments=MEASURER.arguments(arguments or {}, tool), **fields
        )

    def step(self, tool, result, arguments=None, *, wait=0, **fields):
        self.now += wait * SECOND
        return self.think().call(tool, result, arguments, **fields)

    def compact(self, summary=100):
        self.input = self.opening + summary
        return self

    def end(self, outcome="resolved", **fields):
        self.think()
        return self._add(TaskEvent, outcome=outcome, decided_at=self.now * (outcome != "unknown"), **fields)

    def rows(self, polling=None):
        ((key, records),) = assign_tasks(self.records).items()
        return tabulate(key, analyse(records, Settings(polling=polling or Polling())))

    def save(self):
        open_store(load_settings()).append(self.records)
        return self
