"""Live reports of one call, from several routes at once."""

import random
from itertools import pairwise

import pytest
from runs import MEASURER, SECOND, START

from toolscope.analysis.assemble.duplicates import merge_duplicates
from toolscope.analysis.assemble.identity import distinct
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.task import analyse
from toolscope.records import Held, ModelCall, RequestDigests, Size, ToolCall
from toolscope.settings import Settings, load_settings
from toolscope.store import open_store


def test_two_calls_of_one_tool_at_once_from_one_origin_stay_two():
    common = {"task_id": "t", "started_at": START, "ended_at": START + SECOND}
    records = [
        ModelCall(id="m", origin="hooks.openai", **common),
        *(ToolCall(id=name, tool="search", origin="toolscope", **common) for name in "ab"),
    ]
    assert merge_duplicates(records) == records


def test_a_measured_record_beats_a_provisional_one_in_either_order():
    measured = ToolCall(id="a", task_id="t", tool="search", started_at=2)
    hurried = ToolCall(
        id="a", task_id="t", tool="search", started_at=1, result=Size(digest=1), provisional=True
    )
    assert distinct([measured, hurried]) == distinct([hurried, measured]) == [measured]


def test_other_ids_from_the_provider_are_other_calls_whatever_their_usage():
    common = {"task_id": "t", "started_at": START, "ended_at": START, "input_tokens": 9, "output_tokens": 1}
    calls = [
        ModelCall(id="a", origin="hooks.openai", response_id="chatcmpl-a", **common),
        ModelCall(id="b", origin="toolscope", response_id="chatcmpl-b", **common),
    ]
    assert merge_duplicates(calls) == calls


def side_by_side(chance, runs, *, in_task, ids, same_results):
    """Runs of one prompt as a client hook, `model_call` and `@tool` report them. Each has a tool call."""
    records = []

    def report(kind, origin, start, seconds, **fields):
        name = f"{chance.getrandbits(128):032x}"
        task = {"task_id": "t"} if in_task else {"task_id": name, "named_by": "trace"}
        times = {
            "started_at": START + int(start * SECOND),
            "ended_at": START + int((start + seconds) * SECOND),
        }
        records.append(kind(id=name[:16], trace_id=name, origin=origin, **task, **times, **fields))

    def ask(start, tokens, **fields):
        usage = {"input_tokens": tokens, "output_tokens": 5}
        usage["response_id"] = f"chatcmpl-{chance.getrandbits(96):x}" if ids else ""
        report(ModelCall, "hooks.openai", start, took := chance.uniform(0.1, 2), **usage, **fields)
        report(
            ModelCall,
            "toolscope",
            start + took + chance.uniform(0, 60 if ids or in_task else 0.5),
            0,
            **usage,
        )
        return start + took

    for run in range(runs):
        call_id, number = f"call_{chance.getrandbits(96):x}", 0 if same_results else run
        result, arguments = MEASURER.result(f"order {number}"), MEASURER.arguments({"n": number}, "look")
        opening = RequestDigests(opening=1)
        now = ask(
            chance.random(), 100, held=(), issued=((call_id, "look"),), request=opening, reply_digest=run + 1
        )
        took = chance.uniform(0, 3)
        report(ToolCall, "toolscope", now + 0.01, took, tool="look", result=result, arguments=arguments)
        held = (Held(call_id, result, "look", arguments),)
        ask(now + took + 0.02, 120, held=held, request=RequestDigests(opening=1, last_turn=run + 1))
    return records


@pytest.mark.parametrize("seed", range(32))
def test_runs_side_by_side_count_each_call_once(seed):
    chance, runs = random.Random(seed), (2, 7, 40, 150)[seed // 8]
    in_task, ids, same_results = (bool(seed & bit) for bit in (1, 2, 4))
    records = side_by_side(chance, runs, in_task=in_task, ids=ids, same_results=same_results)
    records += chance.sample(records, runs)
    chance.shuffle(records)
    tasks = [analyse(own, Settings()).contexts for own in assign_tasks(records).values()]
    contexts = [context for task in tasks for context in task]
    assert len(tasks) == (1 if in_task else runs)
    assert sum(call.input_tokens for context in contexts for call in context.model_calls) == 220 * runs
    assert sum(len(context.results) for context in contexts) == runs


@pytest.mark.parametrize("same_results", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_runs_side_by_side_that_a_store_takes_in_as_they_go(seed, same_results):
    chance, store = random.Random(seed), open_store(load_settings())
    records = side_by_side(chance, 60, in_task=False, ids=True, same_results=same_results)
    records.sort(key=lambda record: record.ended_at)
    ends = sorted(chance.sample(range(len(records)), 8))
    for start, end in pairwise([0, *ends, None]):
        store.append(records[start:end])
        with store.reading() as reader:
            found = reader.query("SELECT DISTINCT model_calls, tool_calls FROM tasks")
    assert found == [{"model_calls": 2, "tool_calls": 1}]
