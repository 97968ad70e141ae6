"""Pages joined give the original, every value shown is the original's own, and no limit is passed."""

import asyncio
import json
import re
from collections import namedtuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolscope
from toolscope import guard
from toolscope.measure.tsv import from_tsv


class Digits(str):
    """A number as it was spelt."""


def read(text):
    return json.loads(text, parse_float=Digits, parse_int=Digits, parse_constant=Digits)


def write(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {write(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(write, value)) + "]"
    return value if isinstance(value, Digits) else json.dumps(value)


NUMBERS = st.sampled_from(
    ["12345678901234567.89", "1.50", "1e-07", "1E+400", "0.1", "-0.0", "7", "9" * 30, "NaN", "-Infinity"]
).map(Digits)
SCALARS = NUMBERS | st.text(max_size=8) | st.sampled_from([None, True, "\ud83d", "word " * 30])
ROW = st.fixed_dictionaries(
    {"id": NUMBERS, "value": SCALARS}, optional={"tags": st.lists(SCALARS, max_size=2)}
)


@st.composite
def listings(draw):
    """A document, and a function that takes its rows from it or from a part of it."""
    count = draw(st.integers(6, 14))
    rows, times, values = (
        draw(st.lists(kind, min_size=count, max_size=count)) for kind in (ROW, SCALARS, NUMBERS)
    )
    return draw(
        st.sampled_from(
            [
                ({"rows": rows}, lambda part: part["rows"]),
                ({"data": {"items": rows}, "rate": values[0]}, lambda part: part["data"]["items"]),
                (
                    {"hourly": {"time": times, "temp": values}},
                    lambda part: list(zip(*part["hourly"].values(), strict=True)),
                ),
                (
                    {"labels": times, "series": [{"name": "a", "data": values}], "found": rows},
                    lambda part: list(
                        zip(part["labels"], part["series"][0]["data"], part["found"], strict=True)
                    ),
                ),
            ]
        )
    )


def all_pages(tool):
    yield (text := tool())
    while cursor := json.loads(text)["next_cursor"]:
        yield (text := tool(cursor=cursor))


def is_own(shown, original):
    """Whether `shown` is `original`, less only what a cut may leave out."""
    if isinstance(shown, dict):
        return all(is_own(value, original[key]) for key, value in shown.items())
    if isinstance(shown, (list, tuple)):
        return len(shown) <= len(original) and all(map(is_own, shown, original))
    if isinstance(shown, str) and (clipped := re.fullmatch(r"(.*)…\[\+(\d+) chars\]", shown, re.DOTALL)):
        return original.startswith(clipped[1]) and len(clipped[1]) + int(clipped[2]) == len(original)
    return type(shown) is type(original) and shown == original


@settings(max_examples=60)
@given(listings(), st.integers(1, 5), st.booleans())
def test_pages_joined_give_the_original(listing, size, in_task):
    document, rows_of = listing
    paged = guard.page(lambda: write(document), size=size)
    if in_task:
        with toolscope.task("t"):
            pages = list(all_pages(paged))
    else:
        pages = list(all_pages(paged))
    parts = [rows_of(read(page)) for page in pages]
    assert max(map(len, parts)) == size
    joined = [row for part in parts for row in part]
    assert len(joined) == len(rows_of(document)) and is_own(joined, rows_of(document))
    assert joined == rows_of(document)


@settings(max_examples=60)
@given(listings(), st.integers(2, 20), st.integers(560, 900))
def test_a_trim_around_a_page_skips_no_row(listing, size, limit):
    document, rows_of = listing
    document = {**document, "padding": "x" * 60}
    paged = guard.trim(guard.page(lambda: write(document), size=size), max_chars=limit)
    if "next_cursor" not in paged():
        return  # it fits as it is
    with toolscope.task("t"):
        pages = list(all_pages(paged))
    assert max(map(len, pages)) <= limit
    joined = [row for page in pages for row in rows_of(read(page))]
    assert len(joined) == len(rows_of(document)) and is_own(joined, rows_of(document))


@settings(max_examples=80)
@given(listings(), st.integers(20, 700))
def test_a_trim_shows_only_the_originals_values(listing, limit):
    document, rows_of = listing
    text = guard.trim(lambda: write(document), max_chars=limit)()
    assert len(text) <= limit
    shown = {key: value for key, value in read(text).items() if key in document}
    assert is_own(shown, document)
    if shown.keys() == document.keys() and "left" not in text:
        assert is_own(rows_of(shown), rows_of(document))


def test_a_table_keeps_digits_and_so_does_what_follows_it():
    text = guard.table(lambda: '{"sum": 2.50, "rows": [{"eth": 1.234567890123456789}, {"eth": 1e-07}]}')()
    assert text == 'eth\n1.234567890123456789\n1e-07\n\n{"sum":2.50,"rows":"(the table above)"}'
    assert from_tsv(text.partition("\n\n")[0])[1] == {"eth": 1e-07}


def test_json_that_repeats_a_key_is_treated_as_text():
    text = '[{"a": 1, "a": 2}, {"a": 3, "a": 4}]'
    assert guard.table(lambda: text)() == text


def test_a_header_stays_whole_and_a_short_series_stays_aligned():
    square = {"columns": list("abcd"), "index": [1, 2, 3, 4], "data": [[n] * 4 for n in range(4)]}
    second = json.loads(list(all_pages(guard.page(lambda: json.dumps(square), size=2)))[1])
    assert (second["columns"], second["index"], second["data"][0]) == (list("abcd"), [3, 4], [2] * 4)
    ragged = {"edges": list(range(100, 111)), "counts": list(range(10))}
    pages = [json.loads(page) for page in all_pages(guard.page(lambda: json.dumps(ragged), size=5))]
    assert [(page["edges"][0], page["counts"][:1]) for page in pages] == [(100, [0]), (105, [5]), (110, [])]


@pytest.mark.parametrize(
    ("own", "kind"),
    [
        ({"has_more": True}, "paged"),
        ({"meta": {"nextPageToken": "Cg8x"}}, "paged"),
        ({"truncated": True}, "marked"),
        ({"has_more": False}, "none"),
        ({"has_more": "true"}, "paged"),
        ({"more": 1}, "paged"),
        ({"IsTruncated": "true"}, "marked"),
    ],
)
def test_the_last_page_is_complete_only_if_the_tools_result_was(measurer, own, kind):
    last = list(all_pages(guard.page(lambda: json.dumps({"data": list(range(30)), **own}))))[-1]
    assert measurer.result(last).truncation == kind
    assert ("complete" in last or "last page" in last) == (kind == "none")


def test_a_header_that_outweighs_its_rows_is_not_taken_for_them():
    table = {"columns": [f"a_long_name_{n}" for n in range(6)], "rows": [[n] * 6 for n in range(3)]}
    pages = [json.loads(page) for page in all_pages(guard.page(lambda: json.dumps(table), size=2))]
    assert [page["columns"] for page in pages] == [table["columns"]] * 2
    assert [row for page in pages for row in page["rows"]] == table["rows"]


def test_the_columns_of_a_batch_of_one_query_are_cut_together():
    found = {"ids": [list(range(40))], "documents": [[f"text {n}" for n in range(40)]]}
    second = json.loads(list(all_pages(guard.page(lambda: json.dumps(found), size=2)))[1])
    assert (second["ids"], second["documents"]) == ([[2, 3]], [["text 2", "text 3"]])


@pytest.mark.parametrize("keep", ["head", "ends"])
def test_text_is_not_cut_inside_a_number(keep):
    for limit in range(200, 240):
        shown = guard.trim(lambda: "sum=-12345678901234567.89;" * 99, max_chars=limit, keep=keep)()
        assert set(re.findall(r"[-\d.]+", re.sub(r"\[.*\]", "", shown))) == {"-12345678901234567.89"}


def test_a_trim_says_that_the_tools_own_cursor_skips_what_it_cut():
    result = guard.trim(lambda: {"data": list(range(500)), "next_cursor": "Cg8x"}, max_chars=300)()
    assert "own cursor or next page skips" in result["notice"]


def test_an_async_trim_around_a_page_holds_a_limit_in_tokens(measurer):
    rows = [{"id": n, "note": "word " * (900 if n == 3 else 20)} for n in range(30)]

    async def orders():
        return rows

    async def walk():
        pages = [await tool()]
        while pages[-1]["next_cursor"]:
            pages.append(await tool(**pages[-1]["next_call"]["arguments"]))
        return pages

    tool = guard.trim(guard.page(orders), max_tokens=250)
    pages = asyncio.run(walk())
    assert max(measurer.result(page).tokens for page in pages) <= 250
    assert [row["id"] for page in pages for row in page["rows"]] == list(range(30))
    assert sum("values were cut" in page["notice"] for page in pages) == 1
    assert "one row is over" in asyncio.run(guard.trim(guard.page(orders), max_chars=100)())


ITEMS = st.sampled_from(
    ["", "error: no such file\n" * 99, 0, None, ["id", "name"], [[n, "ada"] for n in range(99)]]
)


@settings(max_examples=120)
@given(
    st.lists(ITEMS, min_size=2, max_size=4).map(tuple),
    st.integers(100, 600),
    st.sampled_from(["trim", "spill"]),
)
def test_a_tuple_is_held_to_the_limit_whole(items, limit, name):
    result = getattr(guard, name)(lambda: items, max_chars=limit)()
    assert len(json.dumps(result, ensure_ascii=False)) <= limit
    assert limit < 300 or (type(result) is tuple and len(result) == len(items))


def test_a_pair_keeps_its_shape_and_is_sized_whole(sql, measurer):
    error, rows = "error: no such file\n" * 3000, [[n, "ada"] for n in range(50)]
    out, err = guard.trim(lambda: ("", error), max_chars=500)()
    assert out == "" and err.startswith("error: no such file\n") and "truncated" in err
    assert measurer.result((out, err)).truncation == "marked"
    assert sql("select unguarded_chars, chars from tool_calls") == [
        {
            "unguarded_chars": len(json.dumps(["", error])),
            "chars": len(json.dumps([out, err], ensure_ascii=False)),
        }
    ]
    out, err = guard.trim(lambda: (b"built", error.encode()), max_chars=500)()
    assert out == b"built" and err.startswith(b"error: no such file\n") and len(err) < 500
    found = namedtuple("Found", "columns rows")(["id", "name"], rows)
    paged = guard.page(lambda: found)
    with toolscope.task("t"):
        second = paged(cursor=paged().rows["next_cursor"])
    assert (second.columns, second.rows["rows"]) == (["id", "name"], rows[20:40])


def test_a_cursor_and_a_reference_work_only_in_their_own_task():
    paged = guard.page(lambda: list(range(50)))
    with toolscope.task("ada"):
        cursor = paged()["next_cursor"]
        reference = re.search(r'reference="(.+?)"', guard.spill(lambda: "hers " * 999, max_chars=200)())[1]
    with toolscope.task("bob"):
        assert "unknown" in paged(cursor=cursor) and "unknown" in guard.read_spilled(reference)
    assert "unknown" in paged(cursor=cursor)
    with toolscope.task("ada", labels={"turn": 2}):
        assert paged(cursor=cursor)["rows"][0] == 20 and guard.read_spilled(reference).startswith("hers")


def test_with_no_task_a_cursor_gives_only_the_callers_own_rows():
    user, sizes = ["ada"], {"ada": 50, "bob": 30, "eve": 3}
    paged = guard.page(lambda: {"owner": user[0], "notes": [f"{user[0]} {n}" for n in range(sizes[user[0]])]})
    cursor = paged()["next_cursor"]
    user[0] = "bob"
    theirs = paged(cursor=cursor)
    assert "ada" not in str(theirs) and theirs["notes"][0] == "bob 0" and "has changed" in theirs["notice"]
    user[0] = "eve"
    assert paged(cursor=cursor)["notes"] == ["eve 0", "eve 1", "eve 2"]
    user[0] = "ada"
    assert paged(cursor=cursor)["notes"][0] == "ada 20"
