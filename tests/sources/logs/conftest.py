import pytest
from made_logs import write

from toolscope.analysis.assemble.identity import distinct
from toolscope.settings import load_settings
from toolscope.sources.logs import read_file
from toolscope.sources.source import Source
from toolscope.store import open_store


@pytest.fixture
def totals(sql):
    """(tasks, model calls, tool calls, input tokens) of this test's store."""
    query = "SELECT count(*), sum(model_calls), sum(tool_calls), sum(input_tokens) FROM tasks"
    return lambda: tuple(sql(query)[0].values())


@pytest.fixture
def rows_in():
    """Everything that a store shows, for comparing one with another."""

    def rows(store):
        with open_store(load_settings(store=str(store))).reading() as reader:
            tables = ("tasks", "model_calls", "tool_calls", "loops")
            return [reader.query(f"SELECT * EXCLUDE (fold) FROM {table} ORDER BY ALL") for table in tables]

    return rows


@pytest.fixture
def records_of(measurer, tmp_path):
    """The records of a log with these rows, none of which may be skipped."""

    def records(rows, name="log.jsonl"):
        source = Source(write(tmp_path / name, rows), measurer)
        found = distinct(read_file(source))
        assert source.skipped == []
        return found

    return records
