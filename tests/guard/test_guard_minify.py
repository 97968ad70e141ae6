import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolscope import guard
from toolscope.measure.minify import minify_text
from toolscope.measure.tsv import read_cell

ROWS = [{"id": n, "status": "paid", "buyer": {"name": f"Ada {n}", "city": "Oslo"}} for n in range(40)]
minified = guard.minify(lambda result: result)

_STEP = r'\.?("(?:[^"\\]|\\.)*"|[^."\[=\t]+(?![^."\[=\t]))|\[(\d+)\]'
_NAMED = re.compile(rf"((?:{_STEP})+)(?:=(?P<value>.*)|\[(?P<rows>\d+)\]:)")


def steps(name):
    return [
        int(index) if index else read_cell(key) if key[0] == '"' else key
        for key, index in re.findall(_STEP, name)
    ]


def put(holder, path, value):
    if not path:
        return value
    if isinstance(path[0], int):
        holder = holder or []
        holder += [None] * (path[0] + 1 - len(holder))
    else:
        holder = holder or {}
        holder.setdefault(path[0], None)
    holder[path[0]] = put(holder[path[0]], path[1:], value)
    return holder


def read_table(header, *lines):
    names, table = header.split("\t"), None
    for number, line in enumerate(lines):
        cells, row = dict(zip(names, line.split("\t"), strict=True)), None
        place = [number]
        if "(key)" in cells:
            place = [read_cell(cells.pop("(key)"))]
        elif "(group)" in cells:
            group = int(cells.pop("(group)")) - 1
            place = [group, len(table[group]) if table and group < len(table) else 0]
        for name, cell in cells.items():
            row = put(row, steps(name), read_cell(cell)) if cell else row
        table = put(table, place, row)
    return table


def read_back(text):
    """Reads each form as its description says, with none of the writer's code but that for a cell."""
    if "\n" not in text and not _NAMED.fullmatch(text):
        return json.loads(text)
    lines, document = text.split("\n"), None
    if re.fullmatch(r"\[toolscope: \w+, as its fields say\]", lines[-1]):
        lines.pop()
    if not _NAMED.fullmatch(lines[0]):
        return read_table(*lines)
    while lines:
        named = _NAMED.fullmatch(lines.pop(0))
        if named["rows"]:
            value, lines = read_table(*lines[: int(named["rows"]) + 1]), lines[int(named["rows"]) + 1 :]
        else:
            value = read_cell(named["value"])
        document = put(document, steps(named[1]), value)
    return document


AWKWARD = [
    "",
    "12",
    "null",
    '"a"',
    "a\tb\n",
    "\\n",
    "a.b",
    "(key)",
    "(group)",
    "a=b",
    "x[2]:",
    "[1]",
    "{",
    " ",
    "é\ud83d",
]
KEYS = st.sampled_from([*AWKWARD, "identifier", "description", "has_more"]) | st.text(max_size=6)
SCALARS = st.sampled_from(AWKWARD) | st.text() | st.integers() | st.floats() | st.booleans() | st.none()


@st.composite
def tables(draw, values):
    keys = draw(st.lists(KEYS, min_size=1, max_size=3, unique=True))
    nested = st.fixed_dictionaries({"a long nested name": values}, optional={keys[0]: values})
    optional = {key: draw(st.sampled_from([values, nested])) for key in keys}
    rows = draw(
        st.lists(
            st.fixed_dictionaries({"a_name_that_repeats": values}, optional=optional), min_size=2, max_size=5
        )
    )
    keyed = dict(zip(draw(st.permutations(AWKWARD)), rows, strict=False))
    return draw(st.sampled_from([rows, keyed, [rows[:1], rows[1:]], [rows, []]]))


def containers(values):
    return tables(values) | st.lists(values, max_size=3) | st.dictionaries(KEYS, values, max_size=3)


def same(first, second):
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


@settings(max_examples=150)
@given(containers(SCALARS | containers(SCALARS | containers(SCALARS))))
def test_every_form_reads_back_to_the_same_data(measurer, document):
    text = json.dumps(document)
    forms = []
    minify_text(text, lambda form: forms.append(form) or 0)
    for form in forms:
        assert same(read_back(form), json.loads(text))
    assert measurer.count(minified(text)) == min(map(measurer.count, forms))


def test_the_forms():
    document = {"shop": "north", "open": True, "zip": "0150", "floor": "2", "data": {"orders": ROWS[:2]}}
    assert minified(document).split("\n") == [
        "shop=north",
        "open=true",
        "zip=0150",
        'floor="2"',
        "data.orders[2]:",
        "id\tstatus\tbuyer.name\tbuyer.city",
        "0\tpaid\tAda 0\tOslo",
        "1\tpaid\tAda 1\tOslo",
    ]
    assert minified("[1.50,\n  12345678901234567.89]") == "[1.50,12345678901234567.89]"
    for untouched in ("plain text", "[1,2]", '{"a": 1} and more', ("out", "err"), None):
        assert minified(untouched) is untouched


def test_text_blocks_are_minified_and_other_blocks_stay():
    image = {"type": "image", "data": "QUJD" * 50, "mimeType": "image/png"}
    text, kept = minified([{"type": "text", "text": json.dumps(ROWS)}, image])
    assert read_back(text["text"]) == ROWS and kept is image
    link = [{"type": "resource_link", "uri": "file:///a", "name": "a", "description": "word " * 30}]
    assert minified(link) is link


@pytest.mark.parametrize(
    "document",
    [
        {"data": ROWS, "next_cursor": "Cg8x1"},
        {"data": ROWS, "truncated": True},
        {"data": ROWS, "has_more": False, "note": "it's [open"},
        {"error": "no such order"},
        {"results": []},
        guard.page(lambda: ROWS),
        guard.trim(lambda: ROWS, max_chars=900),
    ],
)
def test_cuts_errors_and_empty_results_are_still_seen(measurer, document):
    document = document() if callable(document) else document
    before, after = measurer.result(document), measurer.result(minified(document))
    assert after.tokens < before.tokens and read_back(minified(document)) == document
    assert (after.truncation, after.reads_as_error, after.empty) == (
        before.truncation,
        before.reads_as_error,
        before.empty,
    )


@pytest.mark.parametrize("count", [3, 40, 3000])
def test_the_recorded_size_is_near_the_real_one(measurer, count):
    rows = [{**ROWS[n % 40], "id": n, "note": "word " * (n * 7 % 11)} for n in range(count)]
    text = json.dumps({"shop": "north", "orders": rows}, indent=2)
    assert measurer.text(text).minified_tokens == pytest.approx(measurer.count(minified(text)), rel=0.08)


def test_the_saving_on_tau2(shared, measurer):
    sums = Counter()
    for path in (shared / "tau2").glob("*.json"):
        for run in json.loads(path.read_text())["simulations"]:
            later_calls = 0
            for message in reversed(run["messages"]):
                later_calls += message["role"] == "assistant"
                if message["role"] == "tool" and message.get("requestor") != "user":
                    text = message["content"] or ""
                    size, short = measurer.text(text), minify_text(text, measurer.count)
                    assert short == text or read_back(short) == json.loads(text)
                    sizes = size.tokens, measurer.count(short), size.minified_tokens or size.tokens
                    for name, tokens in zip(("before", "after", "recorded"), sizes, strict=True):
                        sums[name] += tokens
                        sums[name, "carried"] += tokens * later_calls
    assert sums["after"] <= (1 - 0.32) * sums["before"]
    assert sums["after", "carried"] <= (1 - 0.24) * sums["before", "carried"]
    assert sums["recorded", "carried"] == pytest.approx(sums["after", "carried"], rel=0.01)
