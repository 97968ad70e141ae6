import json

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import toolscope
from toolscope import guard
from toolscope.measure import Measurer
from toolscope.measure.estimate import estimate_tokens
from toolscope.measure.tokens import Tokenizer
from toolscope.measure.tsv import from_tsv

ROWS = [{"id": n, "status": "paid", "note": f"parcel {n} é"} for n in range(500)]
TEXT = st.text(st.characters(), max_size=60).flatmap(lambda t: st.integers(1, 30).map(lambda n: t * n))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(), inner, max_size=5),
    max_leaves=20,
)
DOCUMENTS = st.lists(JSON, max_size=6) | st.dictionaries(st.sampled_from(["a", "truncated", "notice"]), JSON)
LIMITS = st.fixed_dictionaries(
    {"max_chars": st.integers(20, 600), "max_tokens": st.none() | st.integers(20, 200)}
)


def trimmed(value, **options):
    return guard.trim(lambda: value, **options)()


def assert_limits_hold(measurer, result, limits):
    size = measurer.result(result)
    assert size.chars <= limits["max_chars"]
    assert size.tokens <= (limits["max_tokens"] or size.tokens)


@given(TEXT, LIMITS, st.sampled_from(["head", "ends"]))
def test_any_text_ends_up_within_the_limits_and_marked(measurer, text, limits, keep):
    text = f"x{text}"
    result = trimmed(text, keep=keep, **limits)
    assert_limits_hold(measurer, result, limits)
    if result is not text and "[toolscope" in result:
        assert measurer.result(result).truncation == "marked"
        assert text.startswith(result.partition("[toolscope")[0].removesuffix("\n"))


@settings(max_examples=150)
@given(DOCUMENTS, LIMITS, st.booleans())
def test_any_json_stays_valid_and_within_the_limits(measurer, document, limits, as_text):
    value = json.dumps(document) if as_text else document
    result = trimmed(value, **limits)
    assert_limits_hold(measurer, result, limits)
    parsed = json.loads(result) if as_text else result
    assert json.dumps(parsed) == json.dumps(document) or (
        parsed["truncated"] is True and measurer.result(result).truncation == "marked"
    )
    if as_text and result is not value:
        result.encode()


def test_whole_rows_are_dropped_and_counted(measurer):
    result = json.loads(text := trimmed(json.dumps(ROWS), max_tokens=300))
    shown = len(result["rows"])
    assert result["rows"] == ROWS[:shown]
    assert f"showing {shown} of 500 rows" in result["notice"]
    assert "narrow" in result["notice"]
    size = measurer.result(text)
    assert 280 < size.tokens <= 300
    assert (size.original_size, size.original_unit) == (500, "rows")


def test_an_envelope_is_kept_and_data_stays_data():
    value = {"query": "all", "data": {"orders": ROWS}}
    result = trimmed(value, max_chars=600)
    assert result["query"] == "all"
    assert result["data"]["orders"] == ROWS[: len(result["data"]["orders"])]
    assert len(value["data"]["orders"]) == 500


def test_a_json_string_stays_one(measurer):
    result = trimmed(json.dumps('say "hi"\n' * 900), max_chars=300)
    assert json.loads(result).startswith('say "hi"\n') and len(result) <= 300
    assert measurer.result(result).truncation == "marked"


def test_long_strings_are_clipped_and_counted():
    result = trimmed({"title": "Log", "tags": ["a", "b"], "body": "word " * 5000}, max_chars=600)
    assert (result["title"], result["tags"]) == ("Log", ["a", "b"])
    kept, _, mark = result["body"].partition("…")
    assert mark == f"[+{25_000 - len(kept)} chars]"
    assert "strings clipped: 1" in result["notice"]


@pytest.mark.parametrize("character", ["e\u0301", "🇩🇪", "👩‍👩‍👧", "👍🏽", "\r\n", "\ud83d\ude00"])
def test_no_character_is_cut_in_two(character):
    for limit in range(200, 212):
        head, _, rest = trimmed(character * 400, max_chars=limit, keep="ends").partition("[toolscope")
        tail = rest.partition("]\n")[2]
        assert regex.fullmatch(f"(?:{character})+\n?", head)
        assert regex.fullmatch(f"(?:{character})+", tail)


@pytest.mark.parametrize("value", ["line\n" * 900, ROWS])
def test_a_marker_of_the_users_own_is_still_seen_as_marked(measurer, value):
    result = trimmed(value, max_chars=400, marker="{shown}/{total} {unit}; use offset=20 {as is}")
    assert regex.search(r"\d+/\d+ (rows|characters); use offset=20 \{as is\}", str(result))
    assert measurer.result(result).truncation == "marked"


@pytest.mark.parametrize("value", ["word " * 900, "x" * 900, ROWS, json.dumps(ROWS)])
def test_a_small_limit_gets_a_shorter_marker(measurer, value):
    for limit in (20, 21, 40, 70, 120):
        size = measurer.result(trimmed(value, max_chars=limit))
        assert (size.chars <= limit, size.truncation) == (True, "marked")


@pytest.mark.parametrize("value", [ROWS, "𒐫" * 900, " 1" * 900])
def test_limits_hold_without_the_vocabulary(measurer, monkeypatch, value):
    with monkeypatch.context() as patch:
        patch.setattr(Tokenizer, "count", lambda self, text: (estimate_tokens(text), False))
        result = trimmed(value, max_tokens=250)
    assert measurer.result(result).tokens <= 250
    assert Measurer(rough=True).result(result).tokens <= 250


@pytest.mark.parametrize(
    "value", ["[" * 100_000, "[" * 900 + "]" * 900, " " * 1_000_000, "<|endoftext|>" * 999]
)
def test_awkward_text(measurer, value):
    assert measurer.result(trimmed(value, max_tokens=100)).tokens <= 100


@pytest.mark.parametrize(
    "options",
    [{}, {"max_chars": 19}, {"max_tokens": 0}, {"max_chars": "9"}, {"max_chars": 99, "keep": "mid"}],
)
def test_bad_options_are_errors_at_set_up(options):
    with pytest.raises(toolscope.ToolscopeError):
        guard.trim(len, **options)


def test_media_stays_and_only_the_text_is_cut(measurer):
    image = {"type": "image", "data": "QUJD" * 500, "mimeType": "image/png"}
    result = trimmed({"content": [{"type": "text", "text": "word " * 900}, image]}, max_chars=300)
    assert result["content"][1] is image
    assert measurer.result(result).chars <= 300


def test_refuse_returns_the_count_and_no_rows(measurer):
    def orders(status=None, customer=None):
        return ROWS

    for guarded in (guard.refuse(orders, max_rows=50), guard.refuse(orders, max_tokens=200)):
        result = guarded()
        assert "500 rows matched" in result and "None were returned" in result
        assert "status, customer" in result and "parcel" not in result
        size = measurer.result(result)
        assert (size.truncation, size.original_size, size.reads_as_error) == ("marked", 500, True)
    hint = "Use count_orders, or offset=5."
    result = guard.refuse(orders, max_rows=5, hint=hint)()
    assert hint in result
    assert measurer.result(result).truncation == "marked"
    assert guard.refuse(orders, max_rows=500)() is ROWS
    assert measurer.result(guard.refuse(orders, max_tokens=20)()).tokens <= 20


@given(st.lists(st.text(), min_size=1, max_size=4, unique=True), st.data())
def test_a_table_loses_nothing(columns, data):
    cells = SCALARS | st.sampled_from(["12", "null", '"a"', "a\tb\n", "\\n", ""])
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(columns, cells)), min_size=1, max_size=4))
    result = guard.table(lambda: rows)()
    assert json.dumps(result if result is rows else from_tsv(result), sort_keys=True) == json.dumps(
        rows, sort_keys=True
    )


def test_a_table_keeps_chosen_fields_and_its_envelope(measurer):
    result = guard.table(lambda: {"shop": "north", "orders": ROWS}, fields=["status", "id"])()
    rows, _, envelope = result.rpartition("\n\n")
    assert from_tsv(rows) == [{"status": "paid", "id": n} for n in range(500)]
    assert json.loads(envelope)["shop"] == "north"
    assert measurer.result(result).truncation == "none"
    assert "note" in ROWS[0]


def test_nested_or_mixed_rows_stay_json():
    nested = [{"id": 1, "items": [{"sku": 2}], "x": 0}, {"id": 2, "items": [], "x": 0}]
    assert guard.table(lambda: nested)() is nested
    assert guard.table(lambda: nested, fields=["items"])() == [{"items": [{"sku": 2}]}, {"items": []}]
    keyed = {"a": {"id": 1, "x": 0}, "b": {"id": 2, "x": 0}}
    assert guard.table(lambda: keyed, fields=["id"])() == {"a": {"id": 1}, "b": {"id": 2}}


def test_fields_that_match_nothing_drop_nothing(caplog):
    assert from_tsv(guard.table(lambda: ROWS, fields=["idd"])()) == ROWS
    assert "has any of the fields" in caplog.text
