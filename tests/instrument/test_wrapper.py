import asyncio
import functools
import inspect
import itertools
import json
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.types import Message
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import toolscope
from toolscope.measure import Measurer


@toolscope.tool
def echo(value, again: bool = False) -> str:
    """Say it back."""
    return value


def tool_spans(exporter):
    toolscope.flush()
    return [span for span in exporter.get_finished_spans() if span.name.startswith("execute_tool")]


def test_one_span_for_each_call_in_the_applications_trace(traced):
    provider, exporter = traced
    with provider.get_tracer("app").start_as_current_span("request") as parent, toolscope.task("t"):
        echo("héllo wörld")
        echo(value="héllo wörld", again=False)
    first, second = tool_spans(exporter)
    assert (first.name, first.context.trace_id) == ("execute_tool echo", parent.context.trace_id)
    assert first.end_time < second.start_time
    assert {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "echo",
        "toolscope.result.chars": 11,
        "toolscope.result.bytes": 13,
        "toolscope.result.tokens": 5,
        "toolscope.result.truncation": "none",
        "toolscope.call.repeat_count": 1,
    }.items() <= dict(first.attributes).items()
    assert second.attributes["toolscope.call.repeat_count"] == 2


def test_signature_docstring_and_types_survive():
    assert (echo.__name__, echo.__doc__) == ("echo", "Say it back.")
    assert str(inspect.signature(echo)) == "(value, again: bool = False) -> str"
    assert typing.get_type_hints(echo) == {"again": bool, "return": str}


def test_methods_partials_and_callable_objects(sql):
    class Shop:
        @toolscope.tool(name="lookup", budget=9)
        def find(self, n):
            return "x" * n

        @toolscope.tool
        @staticmethod
        def fixed():
            return "abc"

        async def __call__(self):
            return "called"

    with toolscope.task("t"):
        results = [Shop().find(1), Shop().find(1), Shop().fixed(), asyncio.run(toolscope.tool(Shop())())]
        results.append(toolscope.tool(functools.partial(str.upper, "up"))())
        results.append(asyncio.run(toolscope.tool(lambda: Shop()(), name="late")()))
        results.append(toolscope.tool(echo)("once"))
    assert results == ["x", "x", "abc", "called", "UP", "called", "once"]
    rows = sql("SELECT tool, chars, repeat_count, budget FROM tool_calls ORDER BY started_at")
    assert [tuple(row.values()) for row in rows] == [
        *(("lookup", 1, 1, 9), ("lookup", 1, 2, 9), ("fixed", 3, 1, None), ("Shop", 6, 1, None)),
        *(("upper", 2, 1, None), ("late", 6, 1, None), ("echo", 4, 1, None)),
    ]


def test_mistakes_at_set_up_raise():
    with pytest.raises(TypeError, match="name="):
        toolscope.tool("list_orders")
    with pytest.raises(ValueError, match="budget"):
        toolscope.tool(budget=0)


def test_a_result_is_measured_as_it_was_returned(sql):
    rows = [1, 2, 3]
    assert echo(rows) is rows
    rows.extend(range(1000))
    assert sql("SELECT chars FROM tool_calls") == [{"chars": 9}]


def test_an_exception_passes_through_fails_the_task_and_is_a_result(sql):
    error = KeyError("gone")

    @toolscope.tool
    def broken():
        raise error

    with pytest.raises(KeyError) as caught, toolscope.task("t"):
        broken()
    assert caught.value is error
    assert sql("SELECT outcome, error, chars FROM tool_calls JOIN tasks USING (task_id)") == [
        {"outcome": "failed", "error": "KeyError", "chars": len("KeyError: 'gone'")}
    ]


def test_cancellation_passes_through(sql):
    slow = toolscope.tool(asyncio.sleep)

    async def main():
        running = asyncio.create_task(slow(60))
        await asyncio.sleep(0)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    assert sql("SELECT error, tokens FROM tool_calls") == [{"error": "CancelledError", "tokens": None}]


def test_a_generator_keeps_its_protocol_and_leaks_no_span(sql):
    @toolscope.tool
    def talk():
        try:
            yield (yield "ab")
        except ValueError:
            yield "ef"
        return "done"

    running = talk()
    assert inspect.isgeneratorfunction(talk)
    assert (next(running), running.send("cd"), running.throw(ValueError())) == ("ab", "cd", "ef")
    assert not trace.get_current_span().get_span_context().is_valid
    with pytest.raises(StopIteration, match="done"):
        next(running)
    assert sql("SELECT chars, error FROM tool_calls") == [{"chars": 6, "error": None}]


def test_an_async_generator_may_be_closed_from_another_asyncio_task(traced, caplog):
    closed = []

    @toolscope.tool
    async def rows():
        try:
            for n in itertools.count():
                yield {"n": n}
        finally:
            closed.append(True)

    async def main():
        running = rows()
        for _ in range(2):
            await asyncio.ensure_future(anext(running))
        await asyncio.ensure_future(running.aclose())

    asyncio.run(main())
    (span,) = tool_spans(traced[1])
    assert (closed, caplog.records) == ([True], [])
    assert span.attributes["toolscope.result.chars"] == len('[{"n": 0}, {"n": 1}]')


def test_an_iterator_is_returned_untouched_with_unknown_size(sql):
    numbers = itertools.count()
    assert echo(numbers) is numbers
    assert sql("SELECT tokens FROM tool_calls") == [{"tokens": None}]
    assert next(numbers) == 0


def test_tasks_follow_asyncio_tasks(sql):
    @toolscope.tool
    async def size(n):
        await asyncio.sleep(0)
        return "x" * n

    async def work(n):
        async with toolscope.task(n):
            await asyncio.gather(size(n), asyncio.to_thread(echo, "x" * n))

    async def main():
        await asyncio.gather(*map(work, range(1, 6)))

    asyncio.run(main())
    assert sql("SELECT count(*) AS n FROM tool_calls WHERE task_id = chars::TEXT") == [{"n": 10}]


def test_a_task_is_carried_into_a_pool_and_stray_calls_are_still_recorded(sql):
    with toolscope.task("t"), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(toolscope.carry(echo), "ab")) == ["a", "b"]
    echo("stray")
    rows = sql("SELECT task_id = 't' AS inside, count(*) AS n FROM tool_calls GROUP BY 1 ORDER BY 1")
    assert rows == [{"inside": False, "n": 1}, {"inside": True, "n": 2}]


def test_retries_add_up_and_the_last_outcome_stands(sql):
    with toolscope.task("t") as first:
        toolscope.model_call(input_tokens=100)
        first.fail()
    with toolscope.task("t") as second:
        toolscope.model_call(input_tokens=50)
    second.resolve()
    assert sql("SELECT outcome, input_tokens FROM tasks") == [{"outcome": "resolved", "input_tokens": 150}]


@pytest.mark.parametrize(("grows", "carried", "loops"), [(0, [9, 9, 9], 0), (100, [45, 27, 9], 1)])
def test_a_retry_is_a_new_context_but_a_conversation_that_goes_on_is_not(sql, grows, carried, loops):
    for turn in range(3):
        with toolscope.task("t"):
            toolscope.model_call(input_tokens=2000 + grows * turn)
            echo(" cat" * 9)
            toolscope.model_call(input_tokens=2060 + grows * turn)
    assert [row["carried_tokens"] for row in sql("SELECT * FROM tool_calls ORDER BY started_at")] == carried
    assert len(sql("SELECT * FROM loops")) == loops


def test_retries_without_model_calls_are_no_loop(sql):
    for _ in range(4):
        with toolscope.task("t") as task:
            echo("same")
            task.fail()
    assert sql("SELECT tool_calls, loops FROM tasks") == [{"tool_calls": 4, "loops": 0}]


def test_model_call_reads_a_real_response(sql):
    usage = {"input_tokens": 25, "output_tokens": 3, "cache_read_input_tokens": 75}
    toolscope.model_call(
        Message(id="m", content=[], model="claude-x", role="assistant", type="message", usage=usage)
    )
    assert sql("SELECT model, input_tokens, cache_read_tokens FROM model_calls") == [
        {"model": "claude-x", "input_tokens": 100, "cache_read_tokens": 75}
    ]


def test_a_sub_agent_inside_a_tool_has_its_own_context(sql):
    @toolscope.tool
    def delegate():
        for tokens in (500, 1600):
            toolscope.model_call(input_tokens=tokens)
            echo(" cat" * 1000)
        return " dog" * 10

    with toolscope.task("t"):
        toolscope.model_call(input_tokens=5000)
        delegate()
        toolscope.model_call(input_tokens=5050)
    rows = sql("SELECT context, carried_tokens FROM tool_calls ORDER BY started_at")
    assert [tuple(row.values()) for row in rows] == [("main", 10), ("delegate", 1000), ("delegate", 0)]


def test_the_variant_defaults_to_the_service_version(sql):
    toolscope.init(
        tracer_provider=TracerProvider(resource=Resource({"service.version": "2", "service.name": "s"}))
    )
    echo("x")
    assert sql("SELECT variant, service FROM tasks") == [{"variant": "2", "service": "s"}]


@pytest.mark.parametrize(
    "options",
    [{"span_limits": SpanLimits(max_attribute_length=1028)}, {"sampler": ALWAYS_OFF}],
    ids=["limits", "sampling"],
)
def test_the_sdks_limits_and_sampling_do_not_change_what_is_stored(sql, options):
    toolscope.init(tracer_provider=TracerProvider(**options))
    echo(json.dumps(["x" * 4996]))
    assert sql("SELECT chars, truncation FROM tool_calls") == [{"chars": 5000, "truncation": "none"}]


def test_a_result_that_is_not_copied_is_returned_and_measured_alike(sql):
    rows = [{"id": n, "status": "paid"} for n in range(50)]
    assert toolscope.tool(lambda: rows, name="copied")() is rows
    assert toolscope.tool(lambda: rows, name="uncopied", copy=False)() is rows
    copied, uncopied = sql("SELECT chars, tokens, rows FROM tool_calls ORDER BY tool")
    assert uncopied == copied
    assert (uncopied["chars"], uncopied["rows"]) == (len(json.dumps(rows)), 50)


def test_awkward_results_are_all_recorded(sql):
    cycle = []
    cycle.append(cycle)
    results = [
        "small",
        "z " * 10_000_000,
        "<|endoftext|>",
        " " * 10**6,
        "a" * 10**6,
        "\ud83d",
        "[" * 10**5,
        cycle,
    ]
    give = toolscope.tool(lambda n: results[n], name="give\udc00")
    assert all(give(n) is result for n, result in enumerate(results))
    rows = sql("SELECT chars, tokens FROM tool_calls ORDER BY started_at")
    assert [row["chars"] for row in rows] == [*map(len, results[:-1]), len('["<cycle>"]')]
    assert all(row["tokens"] > 0 for row in rows)


def test_a_fault_of_ours_reaches_neither_the_agent_nor_stdout(monkeypatch, capsys, caplog):
    class PanicException(BaseException):
        pass

    def panic(*_):
        raise PanicException("secret")

    monkeypatch.delenv("TOOLSCOPE_STRICT")
    monkeypatch.setattr(Measurer, "result", panic)
    monkeypatch.setattr("toolscope.instrument.tasks.read_usage", panic)
    toolscope.model_call({})
    assert [echo("a"), echo("b")] == ["a", "b"]
    assert toolscope.flush()
    assert (capsys.readouterr().out, len(caplog.records)) == ("", 1)
    assert "secret" not in caplog.text


def test_no_content_is_kept_unless_asked(traced, sql, tmp_path):
    @toolscope.tool
    def broken(key):
        raise ValueError(key)

    echo([{"name": f"hunter2-{n}", "plan": "hunter2"} for n in range(99)])
    with pytest.raises(ValueError):
        broken("hunter2")
    kept = [span.to_json() for span in tool_spans(traced[1])]
    kept += [path.read_text() for path in (tmp_path / "store/spool").iterdir()]
    assert "hunter2" not in str([kept, sql("SELECT * FROM tool_calls"), sql("SELECT * FROM fields")])

    (tmp_path / "toolscope.toml").write_text("preview_chars = 4")
    toolscope.init()
    echo("hunter2")
    assert sql("SELECT max(result_preview) AS shown FROM tool_calls") == [{"shown": "hunt"}]
