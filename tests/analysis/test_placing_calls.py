"""Which task and context a call belongs to, when nothing names them."""

import pytest
from runs import Run, words

from toolscope.analysis.assemble.correlation import correlation_keys
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.records import ModelCall, RequestDigests


def turn(number, earlier, last_turn, messages, reply):
    return ModelCall(
        id=str(number),
        task_id=f"trace-{number}",
        trace_id=f"trace-{number}",
        named_by="trace",
        started_at=number,
        request=RequestDigests(opening=7, earlier=earlier, last_turn=last_turn, messages=messages),
        reply_digest=reply,
    )


def tasks(*calls):
    return sorted([call.id for call in task] for task in assign_tasks(calls).values())


def test_a_request_joins_the_one_whose_transcript_it_continues():
    first, other = turn(1, 0, 0, 0, reply=10), turn(2, 0, 0, 0, reply=20)
    later = turn(3, 0, 10, 11, reply=12), turn(4, 0, 20, 21, reply=22), turn(5, 11, 12, 13, reply=14)
    assert tasks(first, other, *later) == [["1", "3", "5"], ["2", "4"]]
    assert correlation_keys([first]).keys() & correlation_keys([later[0]]).keys()


def test_conversations_that_only_open_alike_stay_apart():
    assert len(tasks(turn(1, 0, 0, 0, reply=10), turn(2, 0, 0, 0, reply=10), turn(3, 0, 99, 5, 6))) == 3


def test_identical_runs_side_by_side_are_each_continued_once():
    calls = turn(1, 0, 0, 0, 10), turn(2, 0, 0, 0, 10), turn(3, 0, 10, 11, 12), turn(4, 0, 10, 11, 12)
    assert list(map(len, tasks(*calls))) == [2, 2]


def test_correlation_keys_do_not_depend_on_the_hash_key(use_hash_key):
    before = correlation_keys([turn(1, 0, 0, 0, 10)])
    use_hash_key("a secret")
    assert correlation_keys([turn(1, 0, 0, 0, 10)]) == before


def test_one_response_id_for_every_reply_merges_no_calls():
    run = Run()
    for origin in ("framework", "client", "framework"):
        run.think(output=len(run.records) + 20, origin=origin, response_id="msg_1", ended_at=2**62)
    assert len(run.rows().model_calls) == 3


@pytest.mark.parametrize("opening", [300, 9000])
def test_a_sub_agent_that_is_still_running_is_a_context_of_its_own(opening):
    run = Run().think(parent_id="root").call("read", words(4000), parent_id="root")
    run.think(parent_id="root", issued=(("c1", "delegate"),)).input = opening
    run.think(parent_id="delegate").call("grep", words(100), parent_id="delegate").think(parent_id="delegate")
    rows = run.rows()
    assert [(row.context, row.carried_tokens) for row in rows.tool_calls] == [
        ("main", 4000),
        ("sub-agent", 100),
    ]
    assert not any(row.compacted for row in rows.model_calls)


def test_a_compaction_under_a_step_that_is_still_running_is_no_sub_agent():
    run = Run().think(parent_id="root").call("read", words(4000), parent_id="root")
    run.think(parent_id="root", issued=(("c1", "read"),)).call("read", words(10), parent_id="root")
    rows = run.compact().think(parent_id="step").rows()
    assert [(row.context, row.compacted) for row in rows.model_calls][-1] == ("main", True)
