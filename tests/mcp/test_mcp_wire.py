"""The proxy's reading of the wire, and its life as a process."""

import json
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolscope.guard._limit import Limit
from toolscope.guard._trim import Trim
from toolscope.mcp import framing
from toolscope.mcp.framing import Relay
from toolscope.mcp.guarding import Guarding
from toolscope.mcp.session import Session
from toolscope.sources.own_spans import from_attributes

CALLS = "select tool, chars, error from tool_calls order by started_at"
ECHO = "import os\nwhile chunk := os.read(0, 65536):\n    os.write(1, chunk)\n"


class Wire:
    def __init__(self, guard=None, minify=False):
        guarded = guard is not None or minify
        self.session = Session("run", Guarding(guard, minify=minify) if guarded else None)
        self.up = Relay(0, 1, self.session.from_client, rewrites=False)
        self.down = Relay(0, 1, self.session.from_server, rewrites=guarded)

    def client(self, message):
        self.up.feed(line(message))

    def server(self, message):
        return json.loads(self.down.feed(line(message)))


def line(message):
    return json.dumps(message).encode() + b"\n"


def ask(key, method, **params):
    return {"jsonrpc": "2.0", "id": key, "method": method, "params": params}


def call(key, name, **params):
    return ask(key, "tools/call", name=name, arguments={}, **params)


def reply(key, **result):
    return {"jsonrpc": "2.0", "id": key, "result": result}


def text(length):
    return {"content": [{"type": "text", "text": "x" * length}]}


def recorded(sql):
    return [tuple(row.values()) for row in sql(CALLS)]


def test_concurrent_ids_batches_and_the_servers_own_requests(sql):
    wire = Wire()
    wire.client([call(1, "a"), call("1", "b"), call(2, "c")])
    wire.server(ask(1, "sampling/createMessage"))
    wire.client(reply(1, **text(99)))
    wire.server({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    wire.server({"jsonrpc": "2.0", "id": 2, "error": {"code": -32602, "message": "Unknown tool"}})
    wire.server([reply("1", **text(7)), reply(1, **text(5))])
    assert recorded(sql) == [("a", 5, None), ("b", 7, None), ("c", 12, "tool_error")]


def test_cancelled_and_unanswered_calls_have_no_size(sql):
    wire = Wire()
    wire.client([call(1, "a"), call(2, "b")])
    wire.client({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    wire.server(reply(1, **text(5)))
    wire.session.close()
    assert recorded(sql) == [("a", None, "Cancelled"), ("b", None, "Unanswered")]


def test_calls_sent_again_for_input_are_one_call(sql):
    wire = Wire()
    for key in range(5):
        wire.client(call(key, "book", inputResponses={}))
        wire.server(reply(key, resultType="input_required", inputRequests={}))
    wire.client(call(9, "book"))
    wire.server(reply(9, resultType="complete", **text(3)))
    wire.session.close()
    assert recorded(sql) == [("book", 3, None)]


def test_a_task_is_measured_once_by_its_final_result(sql):
    wire = Wire(Trim(Limit(chars=300)))
    for name in ("polled", "told", "failed", "stopped"):
        wire.client(call(name, name))
        wire.server(reply(name, resultType="task", taskId=name, status="working"))
    wire.client(call(1, "older", task={}))
    wire.server(reply(1, task={"taskId": "older", "status": "working"}))
    states = [("polled", {"status": "working"})] * 4 + [
        ("polled", {"status": "completed", "result": text(999)})
    ] * 2
    states += [
        ("failed", {"status": "failed", "error": {"message": "no"}}),
        ("stopped", {"status": "cancelled"}),
    ]
    for key, (name, state) in enumerate([*states, ("older", {"status": "completed"})]):
        wire.client(ask(key, "tasks/get", taskId=name))
        assert len(str(wire.server(reply(key, taskId=name, **state)))) < 500
    wire.server(
        {
            "method": "notifications/tasks",
            "params": {"taskId": "told", "status": "completed", "result": text(4)},
        }
    )
    wire.client(ask(1, "tasks/result", taskId="older"))
    wire.server(reply(1, **text(6)))
    wire.session.close()
    assert recorded(sql) == [
        ("polled", 300, None),
        ("told", 4, None),
        ("failed", 2, "tool_error"),
        ("stopped", None, "Cancelled"),
        ("older", 6, None),
    ]


def test_definitions_come_from_every_page(sql):
    wire = Wire()
    for key, name in enumerate("aba"):
        wire.client(ask(key, "tools/list"))
        wire.server(reply(key, tools=[{"name": name, "inputSchema": {}}], nextCursor="more"))
    assert sql("select tool from definitions order by tool") == [{"tool": "a"}, {"tool": "b"}]


def test_the_structured_copy_adds_nothing_when_it_repeats_the_text(sql):
    wire = Wire()
    wire.client([call(1, "both"), call(2, "alone"), call(3, "half")])
    blocks = [{"type": "text", "text": "12345", "vendor": 1}]
    wire.server(reply(1, content=blocks, structuredContent={"result": "12345"}, vendor=2))
    wire.server(reply(2, structuredContent=[1, 2]))
    wire.server(reply(3, content=[{"type": "text", "text": "cut\ud83d"}]))
    assert recorded(sql) == [("both", 5, None), ("alone", 6, None), ("half", 4, None)]


ROWS = {"rows": [{"id": n, "status": "paid"} for n in range(300)]}


@pytest.mark.parametrize("in_handshake", [True, False])
@pytest.mark.parametrize(
    ("client", "words", "tokens", "guessed"),
    [
        ("claude-code", 9000, 2405, False),
        ("codex-mcp-client", 2, 2405, False),
        ("another", 2, 2405, True),
        ("another", 9000, 9000, True),
    ],
)
def test_the_client_decides_which_copy_counts(sql, stored, in_handshake, client, words, tokens, guessed):
    wire = Wire()
    wire.client(ask(0, "initialize", **({"clientInfo": {"name": client}} if in_handshake else {})))
    meta = {} if in_handshake else {"io.modelcontextprotocol/clientInfo": {"name": client}}
    wire.client(call(1, "orders", _meta=meta))
    blocks = [{"type": "text", "text": " ".join(["word"] * words)}]
    wire.server(reply(1, content=blocks, structuredContent=ROWS))
    assert sql("select tokens from tool_calls") == [{"tokens": tokens}]
    assert [record.larger_copy for record in stored] == [guessed]


@pytest.fixture
def stored(traced):
    """The records of this test, read back from their spans when it is iterated."""

    def records():
        for span in traced[1].get_finished_spans():
            yield from_attributes(dict(span.attributes), id="1", task_id="t")

    return records()


def test_a_cut_shows_in_text_that_the_structured_copy_wraps(sql):
    wire, cut = Wire(), json.dumps(ROWS)[:1000]
    wire.client([ask(0, "initialize", clientInfo={"name": "claude-code"}), call(1, "report")])
    wire.server(reply(1, content=[{"type": "text", "text": cut}], structuredContent={"result": cut}))
    sent = json.dumps({"result": cut}, separators=(",", ":"))
    assert sql("select chars, truncation from tool_calls") == [{"chars": len(sent), "truncation": "silent"}]


def test_a_structured_copy_whose_schema_was_not_seen_stays_whole():
    wire = Wire(Trim(Limit(chars=300)))
    wire.client(call(1, "unlisted"))
    result = wire.server(reply(1, structuredContent={"rows": list(range(500))}))["result"]
    assert len(result["structuredContent"]["rows"]) == 500
    assert json.loads(result["content"][0]["text"])["truncated"]


ODD = st.recursive(
    st.sampled_from(
        [None, 1, True, "a", "tools/call", "tools/list", "tasks/get", "task", "text", "completed"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                [
                    "name",
                    "taskId",
                    "task",
                    "content",
                    "tools",
                    "type",
                    "status",
                    "result",
                    "resultType",
                    "structuredContent",
                    "arguments",
                ]
            ),
            inner,
        )
    ),
    max_leaves=8,
)


@given(st.sampled_from(["tools/call", "tools/list", "tasks/get"]), ODD, ODD, st.binary(), st.integers(1, 40))
def test_odd_messages_in_any_pieces_pass_unchanged(method, params, result, noise, step):
    wire = Wire(Trim(Limit(chars=10_000)))
    params = {"name": "a", **params} if isinstance(params, dict) else params
    wire.client({"id": 1, "method": method, "params": params})
    sent = noise + b"\n" + line({"id": 1, "result": result}).replace(b"\n", b" \r\n")
    assert b"".join(wire.down.feed(sent[start : start + step]) for start in range(0, len(sent), step)) == sent


def test_an_overlong_line_passes_unread(sql, monkeypatch):
    monkeypatch.setattr(framing, "MAX_LINE_BYTES", 200)
    wire = Wire(Trim(Limit(chars=100)))
    wire.client(call(1, "a"))
    wire.client(call(2, "b"))
    sent = line(reply(1, **text(900))) + line(reply(2, **text(5)))
    assert b"".join(wire.down.feed(sent[start : start + 64]) for start in range(0, len(sent), 64)) == sent
    assert recorded(sql) == [("b", 5, None)]


def test_a_real_wire_log(shared, sql):
    folder, wire = shared / "spans" / "mcp", Wire()
    logs = [
        (folder / f"wire_{way}.jsonl").read_bytes().splitlines(True)
        for way in ("client_to_server", "server_to_client")
    ]
    for request, response in zip(*logs, strict=True):
        wire.up.feed(request)
        wire.down.feed(response)
    truth = json.loads((folder / "truth.json").read_text())["tool_calls"]
    wanted = [{key: call[key] for key in ("tool", "chars", "tokens")} for call in truth]
    assert sql("select tool, chars, tokens from tool_calls order by started_at") == wanted
    assert sql("select calls, cause from loops") == [{"calls": 4, "cause": "silent_truncation"}]


def proxy(source, *options):
    command = [sys.executable, "-m", "toolscope", "mcp", *options, "--", sys.executable, "-c", source]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("writable", [True, False])
def test_bytes_stderr_and_the_exit_status_pass_through(sql, tmp_path, writable):
    (tmp_path / "file").touch()
    sent = line(call(1, "big")) + b"\xff not json\r\n\n" + line(reply(1, **text(3_000_000))) + b"no newline"
    source = ECHO + "os.write(2, b'from the server'); raise SystemExit(7)"
    running = proxy(source, *([] if writable else ["--store", "file/store"]))
    out, err = running.communicate(sent, timeout=60)
    assert (out == sent, running.returncode) == (True, 7)
    assert b"from the server" in err and (b"cannot write" in err) != writable
    assert recorded(sql) == [("big", 3_000_000, None)] * writable


@pytest.mark.parametrize(
    ("handler", "status"), [("signal.SIG_DFL", -signal.SIGTERM), ("lambda *_: os._exit(5)", 5)]
)
def test_a_signal_reaches_the_server_and_records_survive_it(sql, handler, status):
    with proxy(f"import signal; signal.signal(signal.SIGTERM, {handler})\n{ECHO}") as running:
        for sent in (b"part of a line", b"\n" + line(call(1, "a")) + line(reply(1, **text(5)))):
            running.stdin.write(sent)
            running.stdin.flush()
            assert running.stdout.read(len(sent)) == sent
        running.terminate()
        assert running.wait(60) == status
    assert recorded(sql) == [("a", 5, None)]


def test_it_ends_with_the_server_though_both_streams_stay_open():
    source = (
        "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'open(0).read()']); print('bye')"
    )
    with proxy(source) as running:
        assert running.wait(60) == 0
        assert running.stdout.read() == b"bye\n"


def test_bad_usage(cli):
    assert "Cannot start no-such-server" in cli("mcp", "--", "no-such-server", code=2)
    assert "needs --trim or --spill" in cli("mcp", "--max-tokens", "99", "--", "server", code=2)


def test_a_rewritten_reply_keeps_the_servers_digits():
    wire = Wire(Trim(Limit(chars=300)))
    wire.client([ask(1, "tools/list"), call(2, "a")])
    wire.server(reply(1, tools=[{"name": "a"}]))
    rows = ",".join(['{"total":12345678901234567.89}'] * 50)
    sent = wire.down.feed(
        b'{"id":2,"result":{"content":[],"structuredContent":{"rows":[%b]}}}\n' % rows.encode()
    )
    assert 2 < sent.count(b"total") == sent.count(b"12345678901234567.89") < 50


@pytest.mark.parametrize("client", ["claude-code", "codex-mcp-client"])
def test_minify_reaches_a_client_that_sends_the_model_only_the_structured_copy(sql, client):
    wire = Wire(minify=True)
    wire.client([ask(0, "initialize", clientInfo={"name": client}), ask(1, "tools/list"), call(2, "a")])
    listed = wire.server(reply(1, tools=[{"name": "a", "outputSchema": {"type": "object"}}]))["result"]
    rows = {"orders": [{"id": n, "status": "paid"} for n in range(9)]}
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    given = {"content": [{"type": "text", "text": "Nine orders."}, image], "structuredContent": rows}
    sent = wire.server(reply(2, **given))["result"]
    if client != "claude-code":  # its scripts may compute with the copy
        assert sent == given and "outputSchema" in listed["tools"][0]
        return
    table = "\n".join(["orders[9]:", "id\tstatus", *(f"{n}\tpaid" for n in range(9))])
    assert listed == {"tools": [{"name": "a"}]}
    assert sent == {"content": [{"type": "text", "text": table}, image]}
    assert sql("select guard, chars, unguarded_chars from tool_calls") == [
        {"guard": "minify", "chars": len(table), "unguarded_chars": len(json.dumps(rows).replace(" ", ""))}
    ]
