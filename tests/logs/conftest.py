import pytest

from toolscope.settings import load_settings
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
