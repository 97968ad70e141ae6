"""A task that is open in a generator keeps its calls, whoever resumes the generator."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

import toolscope

TASKS = "SELECT task_id, outcome, model_calls, tool_calls FROM tasks ORDER BY task_id"


@toolscope.tool
def search(step):
    return f"result {step}"


@contextlib.contextmanager
def ticket(name):
    with toolscope.task(name) as task:
        yield task


def agent(name, opening=toolscope.task):
    with opening(name) as task:
        for step in range(4):
            toolscope.model_call(model="m", input_tokens=1000 * (step + 1))
            search(step)
            yield "step"
        task.resolve()


def whole(name):
    return {"task_id": name, "outcome": "resolved", "model_calls": 4, "tool_calls": 4}


@pytest.mark.parametrize("opening", [toolscope.task, ticket])
def test_a_streamed_response_is_one_task_and_one_trace(traced, sql, opening):
    app = Starlette(routes=[Route("/", lambda request: StreamingResponse(agent("a", opening)))])
    assert TestClient(app).get("/").text == "step" * 4
    assert sql(TASKS) == [whole("a")]
    assert sql("SELECT DISTINCT context FROM tool_calls") == [{"context": "main"}]
    assert len({span.context.trace_id for span in traced[1].get_finished_spans()}) == 1


@pytest.mark.parametrize("in_threads", [False, True])
def test_generators_that_take_turns_keep_their_own_calls_and_leave_nothing_behind(sql, in_threads):
    def take_turns(run):
        first, second = agent("a"), agent("b")
        for generator in (first, second) * 5:
            run(next, generator, None)
        assert run(toolscope.instrument.scopes.current_scope.get) is None

    with ThreadPoolExecutor(1) as pool:
        here = copy_context().run
        take_turns((lambda *call: pool.submit(*call).result()) if in_threads else here)
    assert sql(TASKS) == [whole("a"), whole("b")]


def test_a_later_step_can_open_a_task_or_hand_work_to_a_thread(sql):
    def steps():
        with toolscope.task("outer"):
            yield
            with ThreadPoolExecutor(1) as pool:
                pool.submit(toolscope.carry(search), 0).result()
            yield
            inner()
            search(1)

    def inner():
        with toolscope.task("inner"):
            search(2)

    generator = steps()
    for _ in range(3):
        copy_context().run(next, generator, None)
    assert [(row["task_id"], row["tool_calls"]) for row in sql(TASKS)] == [("inner", 1), ("outer", 2)]


def test_an_async_generator_whose_steps_run_in_tasks_of_their_own(sql):
    async def steps():
        async with toolscope.task("a"):
            for step in range(3):
                yield search(step)

    async def drain(generator):
        while await asyncio.ensure_future(anext(generator, None)):
            pass

    asyncio.run(drain(steps()))
    assert [(row["task_id"], row["tool_calls"]) for row in sql(TASKS)] == [("a", 3)]


def test_whoever_resumes_a_generator_stays_in_their_own_task(sql):
    generator = agent("a")
    copy_context().run(next, generator)
    with toolscope.task("reader"):
        for _ in generator:
            search(9)
    assert sql(TASKS) == [
        whole("a"),
        {"task_id": "reader", "outcome": "unknown", "model_calls": 0, "tool_calls": 3},
    ]


def test_a_frameworks_pool_keeps_the_task_of_a_later_step_and_then_forgets_it(sql):
    def steps(name):
        with toolscope.task(name):
            for step in range(3):
                yield pool.submit(copy_context().run, search, step).result()  # as LangGraph does
                yield asyncio.run(asyncio.to_thread(search, step))
            assert pool.submit(elsewhere, 0).result() == "result 0"
            assert isinstance(pool.submit(int, "x").exception(), ValueError)

    with toolscope.task("carried"):
        elsewhere = toolscope.carry(search)
    with ThreadPoolExecutor(1) as pool:
        first, second = steps("a"), steps("b")
        for generator in (first, second) * 7:
            copy_context().run(next, generator, None)
            assert pool.submit(toolscope.instrument.scopes.current_scope.get).result() is None
    assert [(row["task_id"], row["tool_calls"]) for row in sql(TASKS)] == [("a", 6), ("b", 6), ("carried", 2)]
