"""Any mix of routes, order, renaming and repetition gives the totals of one clean route."""

import json
import random
import uuid

import pytest
from made_logs import (
    ORDERS,
    claude_turns,
    codex_meta,
    codex_turn,
    openai_messages,
    timed,
    trajectory,
    wrapped,
    write,
)
from msgspec.structs import replace

from toolscope.analysis.assemble.correlation import correlation_keys
from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.task import analyse
from toolscope.measure.fingerprint import key_id
from toolscope.records import ModelCall, ToolCall
from toolscope.settings import Settings
from toolscope.sources.claude_code_events import LogEvent, read_event
from toolscope.sources.files import UnreadableFile
from toolscope.sources.logs import read_file
from toolscope.sources.source import Source

START = 1_780_000_000


class Tasks:
    """Takes records as a store does: a batch meets only the tasks of its names and of its correlation keys."""

    def __init__(self, measurer, folder):
        self.measurer, self.folder, self.stored, self.imports = measurer, folder, {}, 0

    def add(self, records):
        names, keys = {(record.variant, record.task_id) for record in records}, correlation_keys(records)
        for name, stored in list(self.stored.items()):
            theirs = correlation_keys(stored)
            if name in names or any(keys[key][1] or theirs[key][1] for key in keys.keys() & theirs.keys()):
                records = [*records, *self.stored.pop(name)]
        for name, members in assign_tasks(records).items():
            self.stored[name] = [*self.stored.get(name, ()), *members]

    def read(self, name, rows, **fields):
        self.imports += 1
        try:
            records = list(read_file(Source(write(self.folder / name, rows), self.measurer)))
        except UnreadableFile:
            return []  # a piece too short to show its format
        return [replace(record, imported_at=self.imports, key_id=key_id(), **fields) for record in records]

    def load(self, name, rows):
        self.add(self.read(name, rows))
        return self

    def totals(self):
        """Tasks, model calls, tool calls and input tokens."""
        tasks = [analyse(records, Settings()).contexts for records in self.stored.values()]
        contexts = [context for task in tasks for context in task]
        calls = [call for context in contexts for call in context.model_calls]
        tools = sum(len(context.results) for context in contexts)
        return sum(map(bool, tasks)), len(calls), tools, sum(call.input_tokens or 0 for call in calls)


@pytest.fixture
def tasks(measurer, tmp_path):
    return lambda: Tasks(measurer, tmp_path)


def random_id(chance, kind):
    return f"{kind}{chance.getrandbits(96):024x}"


def conversation(chance, *, ids):
    """All open with one greeting and one question. They differ somewhere before their end."""
    messages = [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Where is my order?"}]
    steps = chance.randint(1, 5)
    for step in range(steps):
        call_id = random_id(chance, "call_") if ids else f"call_{step}"
        text = f"order {chance.getrandbits(40)}" if step == steps - 1 else ORDERS
        call = {"id": call_id, "type": "function", "function": {"name": "orders", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call], "usage": {"prompt_tokens": 100 + 50 * step}},
            {"role": "tool", "tool_call_id": call_id, "content": text},
        ]
    return messages


@pytest.mark.parametrize("seed", range(60))
def test_chats_in_any_mix_of_copies_and_snapshots(seed, tasks):
    chance = random.Random(seed)
    ids, task_id = chance.random() < 0.5, chance.choice([None, "own", "shared"])
    conversations = [conversation(chance, ids=ids) for _ in range(chance.randint(1, 5))]
    files = []
    for number, messages in enumerate(conversations):
        stated = {"conversation_id": f"c{number}" if task_id == "own" else "c"} if task_id else {}
        ends = range(2, len(messages) + 1)
        shapes = [
            [messages],
            [messages[: chance.choice(ends)]],
            [messages[:end] for end in ends],
        ]
        if ids:  # a logger that keeps only the last few turns
            shapes.append([messages[max(0, end - 4) : end] for end in ends[2::2]])
        for shape in [
            chance.choice([shapes[0], *shapes[2:]]),
            *chance.choices(shapes, k=chance.randint(0, 3)),
        ]:
            name = chance.choice(["messages.json", "messages.json", f"copy-{len(files)}.json"])
            files.append((f"{len(files)}/{name}", [{**stated, "messages": part} for part in shape]))
    chance.shuffle(files)
    store, batch = tasks(), []
    for name, rows in [*files, *chance.choices(files, k=2)]:
        batch += store.read(name, rows)
        if chance.random() < 0.6:
            store.add(batch)
            batch = []
    store.add(batch)
    replies = [
        message for messages in conversations for message in messages if message["role"] == "assistant"
    ]
    assert store.totals() == (
        1 if task_id == "shared" else len(conversations),
        len(replies),
        len(replies) - len(conversations),
        sum(reply.get("usage", {}).get("prompt_tokens", 0) for reply in replies),
    )


def claude_session(chance, measurer, share_with_request_ids=0.7):
    """The rows of a session's log, the records of its events, and its input tokens."""
    session, rows, events, now, billed = str(uuid.UUID(int=chance.getrandbits(128))), [], [], START, []
    with_request_ids = chance.random() < share_with_request_ids

    def row(kind, message, **more):
        rows.append({"type": kind, "sessionId": session, "timestamp": now, "message": message, **more})

    def event(name, **attributes):
        resource = {"service.name": "claude-code", "service.version": "2.1"}
        stated = LogEvent(name, int((now + 0.05) * 1e9), {"session.id": session, **attributes}, resource)
        events.append(read_event(stated, measurer))

    for step in range(chance.randint(1, 6)):
        now += chance.uniform(1, 30)
        request, calls = random_id(chance, "req_"), [random_id(chance, "toolu_") for _ in range(2)]
        billed.append(1000 * (step + 1))
        blocks = [{"type": "tool_use", "id": call, "name": "Bash", "input": {}} for call in calls]
        usage = {"input_tokens": billed[-1], "output_tokens": chance.choice([1, 40])}
        reply = {"id": random_id(chance, "msg_"), "content": blocks, "usage": usage}
        row("assistant", reply, **({"requestId": request} if with_request_ids else {}))
        event("api_request", request_id=request, input_tokens=billed[-1], output_tokens=40, duration_ms=900)
        for call in calls:
            now += chance.uniform(0.1, 2000)
            row("user", {"content": [{"type": "tool_result", "tool_use_id": call, "content": ORDERS}]})
            event(
                "tool_result", tool_name="Bash", tool_use_id=call, duration_ms=50, tool_result_size_bytes=50
            )
    return rows, events, billed


@pytest.mark.parametrize("seed", range(40))
def test_claude_code_by_its_log_and_its_events(seed, tasks, measurer):
    chance, store, batches = random.Random(seed), tasks(), []
    sessions = [claude_session(chance, measurer) for _ in range(3)]
    variant = chance.choice(["", "2.1", "mine"])
    for rows, events, _ in sessions:
        parts = [rows, rows[: chance.randint(1, len(rows))], rows[3 * chance.randrange(len(rows) // 3) :]]
        batches += (store.read(f"{chance.random()}.jsonl", part, variant=variant) for part in parts)
        batches += (chance.sample(events, chance.randint(1, len(events))) for _ in range(3))
    for batch in chance.sample(batches, len(batches)):
        store.add(batch)
    billed = [tokens for *_, own in sessions for tokens in own]
    assert store.totals() == (3, len(billed), 2 * len(billed), sum(billed))


@pytest.mark.parametrize("seed", range(12))
def test_a_resumed_session_beside_the_events_of_the_one_before(seed, tasks, measurer):
    chance, store = random.Random(seed), tasks()
    (first, events, billed), (second, _, more) = (claude_session(chance, measurer, 1) for _ in range(2))
    resumed = [{**row, "sessionId": second[0]["sessionId"]} for row in (*first, *second)]
    for batch in chance.sample([events, store.read("a.jsonl", first), store.read("b.jsonl", resumed)], 3):
        store.add(batch)
    assert store.totals()[1:] == (len(billed + more), 2 * len(billed + more), sum(billed + more))


@pytest.mark.parametrize(
    "name",
    [
        *("codex/work.jsonl", "codex/one-call.jsonl", "formats/codex/august.jsonl"),
        *(
            "formats/gemini-cli/task-list.jsonl",
            "formats/gemini-cli/rewind.jsonl",
            "formats/pi/four-calls.jsonl",
        ),
        *(
            "formats/openhands/rename.json",
            "formats/openhands/gui-mode.json",
            "formats/openhands/sdk-events.jsonl",
        ),
    ],
)
def test_a_real_log_renamed_and_with_its_head_cut_off(name, shared, tasks):
    text, chance = (shared / name).read_text(), random.Random(name)
    rows = json.loads(text) if name.endswith(".json") else [json.loads(line) for line in text.splitlines()]
    whole = tasks().read("whole.jsonl", rows)
    (clean := tasks()).add(whole)
    for start in [0, *chance.sample(range(1, len(rows)), min(10, len(rows) - 1))]:
        store = tasks()
        for batch in chance.sample([whole, store.read("rotated.jsonl", rows[start:])], 2):
            store.add(batch)
        assert store.totals() == clean.totals(), start


@pytest.mark.parametrize("order", ["call count output", "call output count", "count call output"])
def test_a_cut_log_whose_call_ids_are_only_counted(order, tasks):
    rows = timed([codex_meta("c1"), *(row for n in range(3) for row in codex_turn(f"t{n}", 2050 * n, order))])
    for start in range(1, len(rows)):
        store = tasks().load("rotated.jsonl", rows[start:]).load("whole.jsonl", rows)
        assert store.totals() == (1, 6, 3, 6150), start


def claude_rows(session, numbers, *, copied=()):
    """Each call has 1,000 tokens of input for each of its number, and 200 more."""
    rows = claude_turns(*copied, sessionId=session, requestRef="of the parent")
    rows += [{"type": "api-request", "id": "own", "sessionId": session}] * bool(numbers)
    return rows + claude_turns(*numbers, sessionId=session, requestRef="own")


def claude_total(session, tokens, **row):
    return {"type": "cost-state", "sessionId": session, "modelUsage": claude_usage(tokens), **row}


def claude_usage(tokens):
    return {"claude-sonnet-4-5": {"inputTokens": tokens}}


@pytest.mark.parametrize("seed", range(12))
def test_forks_add_only_their_own_part_of_a_total(seed, tasks):
    logs = [
        [*claude_rows("parent", [1, 2]), claude_total("parent", 3400 + 500)],
        [*claude_rows("fork", [3], copied=[1, 2]), claude_total("fork", 3900 + 3200 + 70)],
        [*claude_rows("sibling", [4], copied=[1, 2]), claude_total("sibling", 3900 + 4200)],
        [*claude_rows("left at once", [], copied=[1, 2]), claude_total("left at once", 3900)],
        [*claude_rows("second fork", [5], copied=[1, 2, 3]), claude_total("second fork", 7170 + 5200 + 9)],
    ]
    store = tasks()
    for number, rows in random.Random(seed).sample([*enumerate(logs)] * 2, 10):
        store.load(f"{number}.jsonl", rows)
    assert store.totals() == (4, 5 + 3, 5, 3900 + 3270 + 4200 + 5209)


def test_a_forks_printed_result_does_not_bill_its_parent_again(tasks):
    def printed(session, numbers, total, own):
        result = claude_total(session, total, type="result", model_usage_since_last_result=claude_usage(own))
        return [*claude_turns(*numbers, sessionId=session), result]

    store = tasks().load("parent.jsonl", printed("parent", [1, 2], 3900, 3900))
    assert store.load("fork.jsonl", printed("fork", [3], 7170, 3270)).totals() == (2, 5, 3, 7170)
    assert store.load("resumed.jsonl", printed("fork", [4], 11_375, 4205)).totals()[3] == 11_375


def test_a_forks_fuller_copy_of_a_call_stays_in_the_parents_task(tasks):
    printed = [
        row
        for row in claude_turns(1, 2, sessionId="parent")
        if row["message"].get("usage", {}).get("output_tokens") != 50
    ]
    store = tasks().load("printed.jsonl", [*printed, claude_total("parent", 3900)])
    store.load("fork.jsonl", [*claude_rows("fork", [3], copied=[1, 2]), claude_total("fork", 7100)])
    assert store.totals()[3] == 7100


def test_a_chat_log_beside_the_hook_that_saw_its_calls(tasks):
    messages = conversation(random.Random(1), ids=True)[2:4]
    messages[0]["id"] = response = "chatcmpl-Bq81kZx07TfLw3"
    live = {"task_id": "ticket", "variant": "1.4", "origin": "hooks.openai", "trace_id": "a"}
    store = tasks()
    store.add([ModelCall(id="1", **live, response_id=response, input_tokens=100)])
    assert store.load("log.json", [messages]).totals() == (1, 1, 1, 100)
    assert list(store.stored) == [("1.4", "ticket")]


def test_a_run_keeps_its_task_as_it_grows_and_is_renamed(tasks):
    messages = openai_messages()
    store = tasks().load("first.json", [messages[:2]])
    names = list(store.stored)
    assert list(store.load("another.json", [messages]).stored) == names
    assert store.totals() == (1, 2, 1, 250)


def test_trajectories_that_open_alike_are_two_runs_and_a_renamed_one_is_one(tasks):
    first, second = trajectory([wrapped("a")]), trajectory([wrapped("b")])
    assert tasks().load("a.json", [first]).load("b.json", [second]).totals() == (1, 4, 2, 60_000)
    del first["instance_id"]
    assert tasks().load("a.json", [first]).load("b.json", [first]).totals() == (1, 2, 1, 30_000)


def test_the_hashes_of_a_run_never_change(tasks, use_hash_key):
    """Stores hold them, so any other value would count every stored run a second time."""
    use_hash_key("one key")
    last = tasks().read("log.json", [openai_messages()])[-1]
    assert (last.run, last.run_sizes) == (6028369740980913566, 208693267300670171)


def with_pin(pin):
    return [
        {**message, "content": f"The PIN is {pin}."} if message["role"] == "tool" else message
        for message in openai_messages()
    ]


def test_without_the_key_nothing_stored_tells_one_result_from_another(tasks, use_hash_key):
    def marks(key, pin):
        use_hash_key(key)
        return {
            mark
            for one in tasks().read("log.json", [with_pin(pin)])
            for mark in (one.id, one.task_id, one.run, one.run_so_far, one.run_sizes)
        }

    assert marks("ours", 1234) != marks("ours", 9876)
    assert marks("ours", 1234) & marks("theirs", 1234) == marks("ours", 1234) & marks("theirs", 9876)


def test_runs_that_are_imported_again_under_another_key_count_once(tasks, use_hash_key):
    store = tasks()
    use_hash_key("first")
    for pin in (1111, 2222, 3333):
        store.load("log.json", [with_pin(pin)])
    names, totals = set(store.stored), store.totals()
    assert totals == (3, 6, 3, 750)
    for key, name in (("second", "log.json"), ("third", "renamed.json")):
        use_hash_key(key)
        for pin in (1111, 2222, 3333):
            assert store.load(name, [with_pin(pin)]).totals() == totals
    assert set(store.stored) == names
    use_hash_key("fourth")
    assert store.load("log.json", [with_pin(55555)]).totals()[0] == 4


def test_a_run_that_grows_under_another_key_counts_once(tasks, use_hash_key):
    store = tasks()
    for key, messages in (("first", 2), ("second", None), ("third", 2)):
        use_hash_key(key)
        store.load("log.json", [openai_messages()[:messages]])
    assert store.totals() == (1, 2, 1, 250)


def test_a_run_that_was_stored_without_hashes_is_replaced_but_another_is_kept(tasks):
    rows = [{"id": "t", "messages": openai_messages()}]
    other = [{"id": "t", "messages": [*openai_messages()[:3], {"role": "assistant", "content": "Lost."}]}]
    store = tasks()
    store.add(store.read("log.json", rows, run=0, run_so_far=0, run_sizes=0, labels=(("team", "search"),)))
    assert store.load("other.json", other).totals() == (1, 4, 2, 350)
    assert store.load("log.json", rows).totals() == (1, 4, 2, 350)
    (records,) = store.stored.values()
    assert all(record.run for record in records)
    assert any(isinstance(record, ToolCall) and record.labels for record in records)


@pytest.mark.parametrize(
    ("stated", "outcome"),
    [
        ("success", "resolved"),
        (" Passed", "resolved"),
        ("FAILURE", "failed"),
        ("0.5", "failed"),
        (None, "unknown"),
    ],
)
def test_a_log_has_the_outcome_words_of_the_outcomes_command(stated, outcome, cli, sql, tmp_path):
    printed = cli(
        "import", write(tmp_path / "log.json", [{"outcome": stated, "messages": openai_messages()}])
    )
    assert "Warning" not in printed
    assert sql("SELECT outcome FROM tasks") == [{"outcome": outcome}]


def test_an_outcome_that_is_not_understood_is_reported(cli, tmp_path):
    rows = [{"outcome": "escalated", "messages": openai_messages()}]
    assert "'escalated' is not understood" in cli("import", write(tmp_path / "log.json", rows))


def as_text(value):
    if isinstance(value, dict):
        return {name: member if name == "version" else as_text(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(as_text, value))
    return str(value) if type(value) in (int, float) else value


@pytest.mark.parametrize(
    "folder", ["opencode", "pi", "gemini-cli", "codex", "claude-code", "atif", "openhands"]
)
def test_numbers_that_were_saved_as_text_give_the_same_usage(folder, shared, tasks):
    def usage(rows):
        calls = [call for call in tasks().read("log.jsonl", rows) if isinstance(call, ModelCall)]
        return [
            (call.input_tokens, call.cache_read_tokens, call.output_tokens, call.stated_usd) for call in calls
        ]

    compared = 0
    for path in sorted((shared / "formats" / folder).rglob("*.json*")):
        text = path.read_text()
        rows = [json.loads(text)] if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
        compared += len(clean := usage(rows))
        assert usage(as_text(rows)) == clean, path.name
    assert compared
