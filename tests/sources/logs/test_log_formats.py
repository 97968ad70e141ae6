import json

import pytest
from made_logs import (
    ORDERS,
    anthropic_messages,
    claude_reply,
    claude_result,
    claude_turns,
    codex_count,
    codex_meta,
    codex_turn,
    langfuse_observations,
    openai_messages,
    time_of,
    timed,
    trajectory,
    wrapped,
    write,
)


@pytest.fixture
def load(cli, tmp_path):
    return lambda rows, name="log.jsonl": cli("import", write(tmp_path / name, rows))


@pytest.fixture
def column(sql):
    def values(name, table="tool_calls"):
        return [row[name] for row in sql(f"SELECT {name} FROM {table} ORDER BY started_at")]

    return values


def test_claude_rows_of_one_reply_are_one_call_with_its_last_usage(load, sql):
    synthetic = claude_reply(2, {"type": "text", "text": "No response."})
    synthetic["message"]["model"] = "<synthetic>"
    progress = {"type": "progress", "data": {"message": claude_reply(3)}}
    load([*(claude_reply(1, output=output) for output in (9, 9, 159)), synthetic, progress])
    names = "model, input_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens, output_tokens"
    assert [tuple(row.values()) for row in sql(f"SELECT {names} FROM model_calls")] == [
        ("claude-sonnet-4-5", 1200, 1000, 197, 100, 159)
    ]


def test_claude_compaction_ends_the_rent(load, column):
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s1"}
    load([*claude_turns(1, 2, 3), boundary, *claude_turns(4, 5)])
    assert column("sends") == [2, 1, 0, 1, 0]


def test_claude_errors_and_lone_surrogates_are_kept(load, column):
    load([claude_reply(1), claude_result(1, "cut in an emoji \ud83d", error=True)])
    assert (column("chars"), column("error")) == ([17], ["tool_error"])


def test_claude_sub_agents_are_contexts_of_the_conversation(load, column, totals):
    load(claude_turns(2, 3, agentId="a1", isSidechain=True), "s1/subagents/agent-a1.jsonl")
    load(claude_turns(1, 4, 5))
    assert totals()[:3] == (1, 5, 5)
    assert column("context") == ["main", "agent-a1", "agent-a1", "main", "main"]
    assert column("sends") == [2, 1, 0, 1, 0]


def test_claude_side_chains_without_an_agent_follow_their_parents(load, column):
    chained = [
        {**row, "isSidechain": True, "uuid": f"{name}{at}", "parentUuid": f"{name}{at - 1}" if at else None}
        for name, numbers in (("x", (1, 3)), ("y", (2, 4)))
        for at, row in enumerate(claude_turns(*numbers))
    ]
    load(sorted(chained, key=lambda row: row["timestamp"]))
    assert column("context") == ["agent-x0", "agent-y0"] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "copy",
    [{}, {"sessionId": "s2"}, {"sessionId": "s0"}, {"sessionId": "s2", "forkedFrom": {"sessionId": "s1"}}],
)
def test_claude_rows_copied_into_a_resumed_session_count_once(load, totals, order, copy):
    resumed = claude_turns(1, 2, **copy) + claude_turns(4, day=20, sessionId=copy.get("sessionId", "s2"))
    for name, rows in [("first.jsonl", claude_turns(1, 2, 3)), ("resumed.jsonl", resumed)][::order]:
        load(rows, name)
    assert totals() == (2, 4, 4, 10_800)


def test_claude_short_ids_of_two_conversations_stay_apart(load, totals):
    for session, day in (("s1", 1), ("s2", 2)):
        row = claude_reply(1, sessionId=session, day=day)
        row["message"]["id"] = "msg_1"
        load([row])
    assert totals() == (2, 2, 0, 2400)


@pytest.mark.parametrize("order", ["call count output", "call output count", "count call output"])
def test_codex_usage_may_come_before_or_after_the_reply(load, column, totals, order):
    load(timed([codex_meta("c1"), *codex_turn("t1", 0, order), *codex_turn("t2", 2050, order)]))
    assert totals() == (1, 4, 2, 4100)
    assert (column("sends"), column("error")) == ([3, 1], ["tool_error"] * 2)
    assert column("cache_read_tokens", "model_calls") == [500, 525] * 2
    assert set(column("model", "model_calls")) == {"gpt-5-codex"}


def test_codex_counters_that_repeat_or_start_again(load, column):
    counts = [(1100, None)] * 3 + [(3300, None), (700, 700)]
    load(timed([codex_meta("c1"), *(codex_count(*count) for count in counts)]))
    assert column("input_tokens", "model_calls") == [1100, 2200, 700]


def test_codex_compaction_ends_the_rent(load, column):
    compacted = {"type": "compacted", "payload": {"message": ""}}
    load(timed([codex_meta("c1"), *codex_turn("t1", 0), compacted, *codex_turn("t2", 2050)]))
    assert column("sends") == [1, 1]


@pytest.mark.parametrize("order", [1, -1])
def test_codex_forks_do_not_bill_what_they_replay(load, column, totals, order):
    shared = [codex_meta("c1"), *codex_turn("t1", 0)]
    files = {
        "parent": timed([*shared, *codex_turn("t2", 2050)]),
        "fork": timed([codex_meta("c2", forked_from_id="c1"), *shared, *codex_turn("t3", 2050)], day=20),
    }
    for name, rows in list(files.items())[::order]:
        load(rows, f"{name}.jsonl")
    assert totals() == (1, 6, 3, 6150)
    assert column("context") == ["main", "main", "thread-c2"]


def test_a_codex_sub_agent_does_not_bill_the_counter_that_it_inherits(load, totals):
    spawned = codex_meta("c2", source={"subagent": {"thread_spawn": {"parent_thread_id": "c1"}}})
    load(timed([codex_meta("c1"), *codex_turn("t1", 0)]))
    load(timed([spawned, codex_count(2850, 800)], day=2))
    assert totals() == (1, 3, 1, 2850)


def test_the_old_codex_format(load, totals, column):
    items = [row["payload"] for row in codex_turn("t1", 0) if row["type"] == "response_item"]
    load([{"id": "c1", "timestamp": time_of(0), "instructions": None}, {"record_type": "state"}, *items])
    assert (totals(), column("sends")) == ((1, 2, 1, None), [1])


def test_mini_swe_agent_shows_a_cut_only_where_there_is_one(load, column):
    long = "".join(f"line {number} of the file\n" for number in range(900))
    marked = f"{long[:900]}\n<elided_chars>\n{len(long) - 900} characters elided\n</elided_chars>"
    half_json = '{"rows": [{"id": 1, "name": "one"}, {"id": 2, "na'
    escaped = json.dumps({"returncode": 0, "output": half_json})
    load([trajectory([wrapped(ORDERS, 2), (long, marked), (long, long[:777]), (half_json, escaped)])])
    assert column("truncation") == ["none", "marked", "silent", "none"]
    assert column("returned_chars")[1:3] == [len(long)] * 2
    assert column("error") == ["tool_error", None, None, None]


def test_mini_swe_agent_text_format(load, totals, column):
    load([trajectory([wrapped(ORDERS)] * 2, text_format=True)])
    assert totals() == (1, 3, 2, 60_000)
    assert (column("tool"), column("sends"), column("outcome", "tasks")) == (
        ["bash"] * 2,
        [2, 1],
        ["unknown"],
    )


def test_a_retried_instance_adds_up(load, totals, column):
    load([trajectory([wrapped(ORDERS)], status="LimitsExceeded")], "one.traj.json")
    assert (column("outcome", "tasks"), column("step_limit", "tasks")) == (["failed"], [True])
    load([trajectory([wrapped(ORDERS)], run="b")], "two.traj.json")
    assert (totals(), column("sends")) == ((1, 4, 2, 60_000), [1, 1])


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: [{"trace": {"id": "tr"}, "observations": rows}],
        lambda rows: [[{"id": "tr", "observations": rows}]],
        lambda rows: [{"data": rows, "meta": {}}],
        lambda rows: rows,
    ],
)
def test_langfuse_shapes(load, totals, column, shape):
    load(shape(langfuse_observations()))
    assert (totals(), column("sends"), column("chars")) == ((1, 2, 1, 2100), [1], [len(ORDERS)])
    assert column("cache_read_tokens", "model_calls") == [None, 900]


def test_langfuse_generations_show_the_results_in_their_requests(load, column):
    second, _, root, first = langfuse_observations()
    inclusive = {"input": 1100, "input_cached_tokens": 900, "output": 25, "total": 1125}
    load([root, first, {**second, "input": json.dumps(openai_messages()[:3]), "usageDetails": inclusive}])
    assert (column("tool"), column("carried_basis")) == (["orders"], ["observed"])
    assert column("input_tokens", "model_calls") == [1000, 1100]


@pytest.mark.parametrize("messages", [openai_messages(), anthropic_messages()])
@pytest.mark.parametrize(
    ("shape", "runs"),
    [
        (lambda messages: [messages], 1),
        (lambda messages: messages, 1),
        (lambda messages: [{"messages": messages}] * 2, 2),
        (lambda messages: [[messages, messages]], 2),
        (lambda messages: [[{"task_id": 0, "trial": n, "reward": n, "traj": messages} for n in (0, 1)]], 2),
    ],
)
def test_chat_shapes(load, totals, column, measurer, messages, shape, runs):
    load(shape(messages))
    assert totals() == (runs, 2 * runs, runs, 250 * runs)
    assert column("unscaled_carried_tokens") == [measurer.count(ORDERS)] * runs


def test_tau_bench_trials_are_tasks_with_outcomes(load, sql):
    load([[{"task_id": 0, "trial": n, "reward": float(n), "traj": openai_messages()} for n in (0, 1)]])
    assert sql("SELECT task_id, outcome FROM tasks ORDER BY 1") == [
        {"task_id": "0/0", "outcome": "failed"},
        {"task_id": "0/1", "outcome": "resolved"},
    ]


def test_a_retried_chat_adds_up(load, totals, column):
    load([{"id": "t", "messages": openai_messages(), "outcome": "failed"}] * 2)
    load([{"id": "t", "messages": openai_messages("c2"), "resolved": True}], "retry.json")
    assert (totals(), column("sends"), column("outcome", "tasks")) == ((1, 6, 3, 750), [1] * 3, ["resolved"])


def test_responses_items_of_one_reply_are_one_call(load, totals, column):
    calls = [{"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "ab"]
    outputs = [{"type": "function_call_output", "call_id": name, "output": name * 3} for name in "ba"]
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Paid."}]}
    load([[{"role": "user", "content": "Hi"}, {"type": "reasoning", "id": "r"}, *calls, *outputs, answer]])
    assert (totals(), column("tool"), column("sends")) == ((1, 2, 2, None), ["a", "b"], [1, 1])


def test_tau2_leaves_out_the_greeting_and_the_simulated_user(load, totals):
    user = {"role": "user", "content": "Hi", "usage": {"prompt_tokens": 999}}
    theirs = {"role": "tool", "id": "u", "content": "phone is on", "requestor": "user"}
    messages = [{"role": "assistant", "content": "Hello!"}, user, theirs, 7, *openai_messages()[1:]]
    printed = load([{"simulations": [{"id": "s", "messages": messages, "reward_info": {"reward": 1.0}}]}])
    assert totals() == (1, 2, 1, 250)
    assert "simulation 1, message 4" in printed


def test_roles_may_be_spelt_otherwise_and_an_unknown_one_is_reported(load, totals):
    roles = ("Human", "AI", "Tool", " Assistant")
    messages = [{**message, "role": role} for message, role in zip(openai_messages(), roles, strict=True)]
    assert "message 5" in load([[*messages, {"role": "narrator", "content": "The end."}]])
    assert totals() == (1, 2, 1, 250)


def test_rows_may_stand_in_one_array(load, totals, column):
    load([claude_turns(1, 2)])
    assert totals() == (1, 2, 2, 3400)
    assert column("traced", "tasks") == [False]  # a log raises no alerts


def test_langfuse_cache_reads_alone_are_no_input_count(load, totals):
    load([{**langfuse_observations()[0], "usageDetails": {"input": None, "input_cached_tokens": 900}}])
    assert totals() == (1, 1, 0, None)
