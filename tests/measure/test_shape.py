"""Rows are found wherever a result holds them."""

import json

import pytest
from runs import orders

from toolscope.measure.fields import fields_named, outermost, without_fields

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
    names = {field.name for field in shape.fields}
    assert shape.rows == 40 and len(fields_named(names, ["id", "status", "amount"])) == 3


ITEMS = [{"name": f"Lamp {n}", "price": n * 7.5, "options": {"color": "red", "size": n}} for n in range(30)]
ORDER = {
    "order_id": "W-1845024",
    "address": {"street": "517 Lakeview Drive, Suite 183", "city": "Seattle", "zip": "98195"},
    "items": ITEMS,
    "cards": {f"card_{n}00123": {"brand": "visa", "expires": f"203{n}-01"} for n in range(3)},
}


def weights(measurer, document):
    return {field.name: field.tokens for field in measurer.text(json.dumps(document)).shape.fields}


@pytest.mark.parametrize(
    "document",
    [ORDER, {"total": 30, "data": {"items": ITEMS}}, [ORDER, ORDER, ORDER], {**ORDER, "items": "none " * 90}],
    ids=["a record", "an envelope", "rows in rows", "no rows"],
)
def test_each_field_weighs_what_dropping_it_saves(measurer, document):
    whole, found = measurer.count(json.dumps(document)), weights(measurer, document)
    for name, tokens in found.items():
        saved = whole - measurer.count(json.dumps(without_fields(document, [name])))
        # A short field's comma may or may not be a token of its own.
        assert tokens == pytest.approx(saved, rel=0.15, abs=7), name
    assert 0.9 * whole < sum(found[name] for name in outermost(found)) <= whole


def test_how_fields_are_named(measurer):
    names = set(weights(measurer, ORDER))
    assert {"address", "address.zip", "items.options.color", "cards", "cards.brand"} <= names
    assert not any("00123" in name for name in names)
    in_envelope = set(weights(measurer, {"total": 30, "meta": {"page": 1}, "items": ITEMS}))
    assert in_envelope == {
        "name",
        "price",
        "options",
        "options.color",
        "options.size",
        "total",
        "meta",
        "meta.page",
    }
    assert fields_named(names, ["zip", "options", "items.options.size", "ip"]) == {
        "address.zip",
        "items.options",
    }
    assert fields_named({"origin", "flights", "flights.origin"}, ["origin"]) == {"origin"}
    smaller = without_fields(ORDER, ["zip", "color", "expires"])
    assert ("zip" in smaller["address"], smaller["items"][9]["options"]) == (False, {"size": 9})
    assert smaller["cards"]["card_100123"] == {"brand": "visa"} and "zip" in ORDER["address"]


def test_only_a_field_of_the_rows_is_called_constant_or_empty(measurer):
    document = {**ORDER, "note": None, "items": [{**item, "note": None, "shop": "north"} for item in ITEMS]}
    fields = measurer.text(json.dumps(document)).shape.fields
    assert {field.name for field in fields if field.constant or field.empty} == {"items.note", "items.shop"}
