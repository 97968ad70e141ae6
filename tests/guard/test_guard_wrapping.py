import asyncio
import functools
import inspect
import json
import threading

import pytest

import toolscope
from toolscope import guard
from toolscope.guard._limit import Limit

ROWS = [{"id": n, "status": "paid"} for n in range(300)]
CHARS = len(json.dumps(ROWS))
trim = guard.trim(max_chars=400)
GUARDS = [
    trim,
    guard.refuse(max_rows=5),
    guard.page(),
    guard.table(),
    guard.spill(max_chars=400),
    guard.minify(),
    guard.break_loops(),
]


def orders(status: str = "paid") -> list[dict]:
    """List orders."""
    return ROWS


def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


declared = toolscope.tool(name="named", budget=77)


@pytest.mark.parametrize(
    ("layers", "name", "guards"),
    [
        ([trim], "orders", "trim"),
        ([declared, trim], "named", "trim"),
        ([trim, declared], "named", "trim"),
        ([declared, logged, trim], "named", "trim"),
        ([trim, logged, declared], "named", "trim"),
        ([guard.table(), declared, trim], "named", "table+trim"),
        ([declared, guard.table(), trim, toolscope.tool], "named", "table+trim"),
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_is_recorded_once_with_both_sizes(traced, layers, name, guards, is_async):
    @functools.wraps(orders)
    async def coroutine():
        return ROWS

    tool = functools.reduce(lambda inner, layer: layer(inner), layers, coroutine if is_async else orders)
    assert inspect.iscoroutinefunction(tool) == is_async or logged in layers
    asyncio.run(tool()) if is_async else tool()
    toolscope.flush()
    (span,) = traced[1].get_finished_spans()
    assert span.name == f"execute_tool {name}"
    assert span.attributes["toolscope.call.guard"] == guards
    assert span.attributes["toolscope.call.unguarded_chars"] == CHARS
    assert span.attributes["toolscope.result.chars"] <= 400
    assert span.attributes.get("toolscope.call.budget") == (77 if name == "named" else None)


def test_a_tool_that_calls_itself_makes_new_calls(sql):
    @toolscope.tool
    def walk(depth):
        return walk(depth - 1) if depth else "leaf"

    trim(walk)(2)
    assert sql("select count(*) as n from tool_calls") == [{"n": 3}]


@pytest.mark.parametrize("wrap", GUARDS)
def test_what_a_guard_leaves_alone(wrap):
    for value in ({"ok": True}, "fine", None, 3, b"\x00" * 9999, iter(ROWS), ("text", 0), []):
        assert wrap(lambda given=None: value)(id(value)) is value  # noqa: B023
    guarded = wrap(orders)
    assert (guarded.__name__, guarded.__doc__) == ("orders", "List orders.")
    assert str(inspect.signature(guarded)).startswith("(status: str = 'paid'")
    assert orders() is ROWS and not vars(orders) and list(orders.__annotations__) == ["status", "return"]


@pytest.mark.parametrize("wrap", GUARDS)
def test_exceptions_and_cancellation_pass_through(wrap):
    error = KeyError("no such order")

    def failing():
        raise error

    with pytest.raises(KeyError) as raised:
        wrap(failing)()
    assert raised.value is error

    async def cancel():
        running = asyncio.ensure_future(wrap(asyncio.sleep)(99))
        await asyncio.sleep(0)
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())


@pytest.mark.parametrize("wrap", GUARDS[:5])
@pytest.mark.parametrize("content", [ROWS, json.dumps(ROWS)])
def test_only_the_content_of_a_pair_changes(wrap, content):
    artifact = object()
    changed, kept = wrap(lambda: (content, artifact))()
    assert kept is artifact and len(str(changed)) < CHARS / 2


def test_a_fault_in_a_guard_returns_the_result(monkeypatch, caplog):
    monkeypatch.delenv("TOOLSCOPE_STRICT")
    monkeypatch.setattr(Limit, "fits", lambda *_: 1 / 0)
    assert trim(orders)() is ROWS
    assert "guard.trim failed on orders" in caplog.text


def test_an_async_guard_works_off_the_event_loop(monkeypatch):
    threads = set()
    monkeypatch.setattr(Limit, "fits", lambda *_: threads.add(threading.current_thread()) or True)
    asyncio.run(trim(asyncio.sleep)(0, ROWS))
    assert threads and threading.current_thread() not in threads


def test_methods_and_callable_objects():
    class Shop:
        @trim
        def orders(self):
            return ROWS

        async def __call__(self):
            return ROWS

    assert Shop().orders()["truncated"] and asyncio.run(trim(Shop())())["truncated"]
    assert trim(functools.partial(orders, "open"))()["truncated"]


def test_help_shows_a_guards_tool_and_options():
    assert list(inspect.signature(guard.table).parameters) == ["tool", "fields", "experiment"]
    assert (guard.table.__name__, guard.table.__doc__[:9]) == ("table", "Keep only")


def test_guards_work_with_recording_off(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert guard.trim(orders, max_tokens=100)()["truncated"]


@pytest.mark.parametrize("target", [lambda: (yield), 2000])
def test_what_cannot_be_guarded_is_an_error_at_set_up(target):
    with pytest.raises(toolscope.ToolscopeError):
        trim(target)
