import asyncio
import contextlib
import functools
import inspect
import json
import os
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolscope
from toolscope import guard
from toolscope.guard import _page, _spill_files

LOG = "".join(f"line {n}: all is well\n" for n in range(3000))


def reference_in(preview):
    return re.search(r'reference="([\w-]+)"', preview)[1]


@pytest.fixture(params=["in a task", "with no task"])
def either_way(request):
    with toolscope.task("t") if request.param == "in a task" else contextlib.nullcontext():
        yield


def test_pages_neither_skip_nor_repeat_while_rows_arrive(measurer, either_way):
    rows = [{"id": n} for n in range(45)]

    @guard.page
    def orders(status: str, limit: int = 99):
        return json.dumps(rows)

    seen, kinds, text = [], [], orders("paid")
    while True:
        page = json.loads(text)
        seen += page["rows"]
        kinds.append(measurer.result(text).truncation)
        assert page["total"] == 45
        if page["next_cursor"] is None:
            break
        rows.insert(0, {"id": -len(rows)})
        assert page["next_call"]["name"] == "orders"
        text = orders(**page["next_call"]["arguments"])
    assert seen == [{"id": n} for n in range(45)]
    assert kinds == ["paged", "paged", "none"]


@settings(max_examples=40)
@given(
    st.lists(st.text() | st.integers() | st.dictionaries(st.text(), st.text()), min_size=6), st.integers(1, 5)
)
def test_pages_add_up_to_the_result(rows, size):
    paged = guard.page(lambda: {"total": "EUR 5", "items": rows}, size=size)
    seen, cursor = [], None
    while (page := paged(cursor=cursor)) and (seen := seen + page["result"]["items"]):
        assert page["result"]["total"] == "EUR 5"
        if not (cursor := page["next_cursor"]):
            break
    assert seen == rows


def test_the_next_call_shows_no_default_or_bound_value():
    def orders(status, dsn, api_key="SECRET", scopes=("SECRET",)):
        return list(range(50))

    paged = guard.page(functools.partial(orders, dsn="postgres://u:SECRET@db"))
    first = paged("paid")
    assert first["next_call"]["arguments"] == {"status": "paid", "cursor": first["next_cursor"]}
    filled_in = {"api_key": "SECRET", "scopes": ["SECRET"]}
    assert paged("paid", **filled_in) == first
    second = paged(**first["next_call"]["arguments"], **filled_in)
    assert second["rows"][0] == 20 and "SECRET" not in str(second)
    assert "other arguments" in paged(**first["next_call"]["arguments"], api_key="another")


def test_a_bad_cursor_gets_a_message_to_act_on(monkeypatch):
    now = [0]
    monkeypatch.setattr(_page, "TTLCache", functools.partial(_page.TTLCache, timer=lambda: now[0]))
    orders = guard.page(lambda status: list(range(100)), expires="10m")
    cursor = orders("paid")["next_cursor"]
    for bad in ("nonsense", cursor + "1", cursor[:-3], 7, cursor[:-2] + "²"):
        assert "without cursor" in orders("paid", cursor=bad)
    assert "other arguments" in orders("open", cursor=cursor)
    assert orders("paid", cursor=cursor)["rows"][0] == 20
    now[0] = 601
    assert "expired" in orders("paid", cursor=cursor)


def test_kept_results_are_bounded(monkeypatch):
    monkeypatch.setattr(_page, "_KEPT_RESULTS", 3)
    orders = guard.page(lambda n: list(range(30)))
    cursors = [orders(n)["next_cursor"] for n in range(5)]
    assert ["expired" in orders(n, cursor=cursors[n]) for n in range(5)] == [True, True, False, False, False]


def test_a_tools_own_cursor_is_left_to_it():
    def orders(cursor=None, **rest):
        return [cursor] * 30

    paged = guard.page(orders)
    assert list(inspect.signature(paged).parameters) == ["cursor", "page_cursor", "rest"]
    assert paged(**paged("mine")["next_call"]["arguments"])["rows"] == ["mine"] * 10
    assert list(inspect.signature(orders).parameters) == ["cursor", "rest"]


def test_later_pages_can_be_awaited_when_a_plain_function_returns_a_coroutine(either_way):
    orders = guard.page(lambda: asyncio.sleep(0, list(range(30))))
    cursor = asyncio.run(orders())["next_cursor"]
    assert asyncio.run(orders(cursor=cursor))["rows"] == list(range(20, 30))
    assert "unknown" in asyncio.run(orders(cursor="nonsense"))


def test_later_pages_save_nothing(sql, either_way):
    orders = guard.page(lambda: list(range(30)))
    orders(cursor=orders()["next_cursor"])
    rows = sql("select guard, unguarded_chars as chars from tool_calls order by started_at")
    assert rows == [{"guard": "page", "chars": len(str(list(range(30))))}, {"guard": "page", "chars": 0}]


def test_spill_shows_both_ends_and_writes_a_private_file(measurer, spill_folder):
    preview = guard.spill(lambda: LOG, max_tokens=200)()
    assert preview.startswith("line 0:") and preview.endswith("line 2999: all is well\n")
    size = measurer.result(preview)
    assert (size.truncation, size.original_size, size.tokens <= 200) == ("spilled", len(LOG), True)
    (path,) = spill_folder.glob("*/*")
    assert path.read_text() == LOG
    assert [entry.stat().st_mode & 0o777 for entry in (path, path.parent)] == [0o600, 0o700]
    assert path.stat().st_mtime == pytest.approx(time.time() + 86_400, abs=600)


@settings(max_examples=30)
@given(st.text(st.characters(), min_size=10).map(lambda text: text * 40))
def test_anything_spilled_reads_back_whole(measurer, tmp_path, text):
    (tmp_path / "toolscope.toml").write_text("[tools.read_spilled]\nbudget = 150")
    reference = reference_in(guard.spill(lambda: text, max_chars=100)())
    read, kind = "", "paged"
    while kind == "paged":
        part = guard.read_spilled(reference, offset=len(read))
        size = measurer.result(part)
        assert size.tokens <= 150
        read, kind = read + part.rpartition("\n")[0], size.truncation
    assert (read, kind) == (text, "none")


def test_reading_back_by_range_and_by_search(measurer):
    reference = reference_in(guard.spill(lambda: LOG)())
    offset = LOG.index("line 1234:")
    found = guard.read_spilled(reference, search="LINE 1234:")
    assert found.startswith(f"offset {offset}: line 1234: all is well\n")
    assert measurer.result(found).truncation == "none"
    assert guard.read_spilled(reference, offset, 9).startswith("line 1234\n[")
    many = measurer.result(guard.read_spilled(reference, search="well"))
    assert (many.truncation, many.tokens <= 2000) == ("paged", True)
    assert guard.read_spilled(reference, search="(.*)+").startswith("No matches")
    for offset in (-1, 10**30, "x"):
        assert guard.read_spilled(reference, offset).startswith("Error: offset")


def test_the_limit_defaults_to_the_tools_budget(measurer):
    inside = guard.spill(toolscope.tool(lambda: LOG, budget=300))
    outside = toolscope.tool(guard.spill(lambda: LOG), budget=300)
    assert [250 < measurer.result(tool()).tokens <= 300 for tool in (inside, outside)] == [True, True]


def test_nothing_outside_the_folder_can_be_read(tmp_path, spill_folder):
    reference = reference_in(guard.spill(lambda: LOG)())
    (outside := tmp_path / "outside.txt").write_text("not for the model")
    os.utime(outside, (0, time.time() + 999))
    (path,) = spill_folder.glob("*/*")
    path.unlink()
    path.symlink_to(outside)
    for attempt in (
        reference,
        str(outside),
        "../outside.txt",
        f"{reference}/../../../outside",
        "",
        None,
        "\0",
    ):
        assert guard.read_spilled(attempt).startswith("Error: this reference")


def test_files_expire_and_only_ours_are_removed(spill_folder, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_SPILL_EXPIRES", "2h")
    reference = reference_in(guard.spill(lambda: LOG)())
    (path,) = spill_folder.glob("*/*")
    assert path.stat().st_mtime == pytest.approx(time.time() + 7200, abs=600)
    kept = reference_in(guard.spill(lambda: LOG + "more", expires="9d")())
    (spill_folder / "notes.txt").write_text("the user's")
    os.utime(path, (0, time.time() - 1))
    assert "expired" in guard.read_spilled(reference)
    _spill_files._swept.clear()
    assert guard.read_spilled(kept).startswith("line 0")
    assert not path.exists() and (spill_folder / "notes.txt").exists()


def test_tasks_have_folders_of_their_own(spill_folder):
    for name in ("a", "../b"):
        with toolscope.task(name):
            guard.spill(lambda: LOG)()
    assert len(list(spill_folder.glob("task-*/*.txt"))) == 2


def test_a_failed_write_falls_back_to_a_marked_trim(measurer, spill_folder):
    spill_folder.write_text("a file")
    size = measurer.result(guard.spill(lambda: LOG, max_chars=500)())
    assert (size.truncation, size.chars <= 500) == ("marked", True)


@pytest.mark.parametrize("options", [{"max_chars": 99}, {"expires": 0}, {"expires": "soon"}])
def test_bad_spill_options(options):
    with pytest.raises(toolscope.ToolscopeError):
        guard.spill(len, **options)
