import json
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "prove_a_saving.py"
STORE = ("--store", ".toolscope-proof")


def test_one_cut_pays_as_promised_and_one_backfires(python, cli):
    pytest.importorskip("pydantic_ai")
    python(EXAMPLE.read_text())
    before = json.loads(cli("report", "--variant", "before", "--json", *STORE))
    (fix,) = (finding for finding in before["findings"] if finding["kind"] == "format")
    minify, trim = (
        json.loads(cli("diff", "--experiment", name, "--json", *STORE)) for name in ("minify", "trim")
    )

    realised = minify["cost_per_task_change"]
    assert (minify["conclusion"], minify["conclusion_basis"]) == ("better", "cost_per_task")
    assert realised["low"] < -fix["saving_usd"] / before["cost"]["usd"] < realised["high"]

    assert trim["conclusion"] == "worse"
    changes = ("cost_at_equal_length", "model_calls_per_task", "cost_per_task", "resolve_rate")
    assert [trim[f"{name}_change"]["verdict"] for name in changes] == ["lower", "higher", "higher", "lower"]
    query = (
        "SELECT outcome, step_limit, count(*) AS n FROM tasks WHERE variant = 'trim' GROUP BY ALL ORDER BY n"
    )
    assert [tuple(row.values()) for row in json.loads(cli("sql", "--json", query, *STORE))] == [
        ("failed", True, 8),
        ("resolved", False, 112),
    ]
