import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolscope import guard

ORDERS = [{"id": n, "name": f"n{n}", "status": "paid"} for n in range(100)]
# Floats that json and msgspec spell differently, one way and the other.
FLOATS = st.sampled_from([1e-7, 1e22, 1e-5]) | st.floats(allow_nan=False, allow_infinity=False)
CELLS = st.none() | st.integers() | FLOATS | st.text("ab é\n", max_size=9).map(lambda text: text * 20)
ROW = st.dictionaries(st.sampled_from("abcdef"), CELLS | st.lists(st.integers(0, 9), max_size=3), min_size=1)
WIDE_ROW = st.just({f"c{n}": n for n in range(60)})


def trimmed(value, **options):
    return guard.trim(lambda: value, **options)()


def unclipped(kept, whole):
    if isinstance(kept, str) and (mark := re.fullmatch(r"(.*)…\[\+(\d+) chars\]", kept, re.DOTALL)):
        assert whole.startswith(mark[1]) and len(mark[1]) + int(mark[2]) == len(whole)
        return whole
    return kept


@settings(max_examples=300)
@given(st.lists(ROW | WIDE_ROW, min_size=1, max_size=12), st.integers(20, 900), st.booleans(), st.booleans())
def test_kept_rows_are_whole_and_the_stated_count_is_true(measurer, rows, limit, wrapped, as_text):
    value = {"rows": rows} if wrapped else rows
    result = trimmed(json.dumps(value) if as_text else value, max_chars=limit)
    assert measurer.result(result).chars <= limit
    assert len(result if as_text else json.dumps(result, ensure_ascii=False)) <= limit
    if (result := json.loads(result) if as_text else result) == value:
        return
    kept = result.get("rows", [])
    for row, whole in zip(kept, rows[: len(kept)], strict=True):
        assert {key: unclipped(cell, whole[key]) for key, cell in row.items()} == whole
    if stated := re.search(r"showing (\d+) of (\d+) rows", result.get("notice", "")):
        assert (int(stated[1]), int(stated[2])) == (len(kept), len(rows))
    elif "total_rows" in result or (len(kept) < len(rows) and limit >= 40):
        assert result["total_rows"] == len(rows)


@given(st.lists(FLOATS | st.floats(), min_size=1, max_size=3), st.integers(1, 99), st.integers(20, 400))
def test_limits_hold_however_floats_are_spelt(measurer, floats, times, limit):
    for option, unit in (("max_chars", "chars"), ("max_tokens", "tokens")):
        result = trimmed(floats * times, **{option: limit})
        for written in (result, json.dumps(result, ensure_ascii=False)):
            assert getattr(measurer.result(written), unit) <= limit


def test_a_result_that_is_over_only_as_json_dumps_writes_it(measurer):
    value = [1e-7] * 100
    limit = measurer.result(value).chars
    for limited in (guard.trim, guard.spill):
        result = limited(lambda: value, max_chars=limit)()
        assert len(result if isinstance(result, str) else json.dumps(result)) <= limit


def test_the_wording_gives_way_before_the_data():
    for limit in range(80, 320, 10):
        result = trimmed({"path": "a.py", "content": "x " * 500}, max_chars=limit)
        assert result["path"] == "a.py" and result["content"].startswith("x " * 8)


@pytest.mark.parametrize(("limit", "shown"), [(40, 0), (60, 0), (100, 1), (120, 1)])
def test_a_tight_limit_still_gives_the_count(measurer, limit, shown):
    result = trimmed(ORDERS, max_chars=limit)
    assert (result.get("rows", []), result["total_rows"]) == (ORDERS[:shown], 100)
    assert measurer.result(result).truncation == "marked"


@pytest.mark.parametrize("count", [30, 100])
def test_rows_keyed_by_id_stay_whole(count):
    keyed = {f"k{n}": row for n, row in enumerate(ORDERS[:count])}
    for limit in (100, 200, 400):
        kept = {key: row for key, row in trimmed(keyed, max_chars=limit).items() if key in keyed}
        assert kept and kept.items() <= keyed.items()


def test_bytes_of_text_are_limited_and_stay_bytes(measurer):
    log = "café\n".encode() * 20_000
    result = trimmed(log, max_chars=200)
    assert result.startswith(log[:12]) and len(result.decode()) <= 200
    assert measurer.result(result).truncation == "marked"
    assert trimmed((log, picture := b"\x89PNG\x00"), max_chars=200) == (result, picture)
    assert json.loads(trimmed(json.dumps(ORDERS).encode(), max_chars=300))["rows"][0] == ORDERS[0]
    picture = b"\x89PNG\r\n\x1a\n\x00" * 999
    assert trimmed(picture, max_chars=200) is picture
