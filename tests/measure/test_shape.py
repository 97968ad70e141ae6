"""Rows are found wherever a result holds them."""

import json

import pytest
from runs import orders

ROWS = orders(40)


@pytest.mark.parametrize(
    "document",
    [
        ROWS,
        {"data": {"orders": ROWS}},
        [{"customer": 7, "orders": ROWS}],
        [ROWS[:2], ROWS[2:30], [], ROWS[30:]],
        ["ok", ROWS],
        {row["id"]: row for row in ROWS},
    ],
)
def test_rows_are_found_inside_lists_and_objects(measurer, document):
    shape = measurer.text(json.dumps(document)).shape
    assert (shape.rows, {field.name for field in shape.fields}) == (40, {"id", "status", "amount"})
