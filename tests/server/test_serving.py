"""The server's life: alerts, restarts, kills, overload and who may send."""

import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import grpc
import httpx
import pytest
from peers import hook, request, root, rounds, serving, until

import toolscope
from toolscope.server.admission import MAX_REQUESTS
from toolscope.settings import load_settings
from toolscope.store import open_store


def begin_request(server, body):
    """A request that the server has taken up, with its body still to be sent."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)
    head = f"Host: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
    connection.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def test_two_servers_alert_once_on_running_tasks_and_on_nothing_old(cli, sql):
    with hook() as target, serving("--alert", target.url) as one, serving("--alert", target.url) as two:
        start = time.time_ns()
        one.send(rounds(9, range(6), start - 3600 * 10**9))
        call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
        turn = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "x"},
        ]
        Path("undated.json").write_text(json.dumps([{"role": "user", "content": "hi"}, *turn * 6]))
        cli("import", "undated.json")
        assert sql("SELECT count(*) AS loops FROM loops") == [{"loops": 2}]

        # Until its root span comes, the task is known only by its trace.
        one.send(rounds(1, range(2), start, task=False))
        two.send(rounds(1, range(2, 3), start, task=False))
        until(lambda: target.taken)
        one.send([root(1, start)])
        until(lambda: len(target.taken) == 2)
        with toolscope.task("local"):
            toolscope.tool(lambda: "word " * 50, name="wordy", budget=10)()
            until(lambda: len(target.taken) == 3)
        until(lambda: len(target.taken) == 4)
        assert one.stop() == two.stop() == 0
    trace = f"{1:032x}"
    assert target.alerts == [
        ("firing", trace, 3),
        ("resolved", trace, 3),
        ("firing", "local", 1),
        ("resolved", "local", 1),
    ]
    assert "task=task-1&" in target.taken[1]["text"]
    assert "Larch" not in repr(target.taken)


def test_a_restart_neither_repeats_nor_loses_an_alert():
    start = time.time_ns()
    with hook() as target:
        with serving("--alert", target.url) as server:
            server.send(rounds(1, range(3), start))
            until(lambda: target.taken)
            target.status = 500
            server.send(rounds(2, range(3), start))
            until(lambda: server.metrics()['toolscope_alerts_failed_total{target="webhook-1"}'])
            server.process.kill()
            server.process.stdout.read()  # ends once the watcher has left too
        target.status = 200
        with serving("--alert", target.url) as server:
            server.send(rounds(1, range(6), start))
            until(lambda: len(target.taken) >= 3)
            assert server.stop() == 0
    assert target.alerts == [("firing", "task-1", 3), ("firing", "task-2", 3), ("firing", "task-1", 6)]


def test_kill_9_under_load_loses_no_acknowledged_span(sql):
    acknowledged, traces, start = [], count(1), time.time_ns()

    def load(server):
        with suppress(httpx.TransportError):
            for trace in traces:
                if server.send(rounds(trace, range(10), start)).status_code == 200:
                    acknowledged.append(f"task-{trace}")

    with ThreadPoolExecutor(4) as senders, serving() as server:
        loads = [senders.submit(load, server) for _ in range(4)]
        until(lambda: len(acknowledged) > 100 and Path("store/toolscope.duckdb").exists())
        os.killpg(server.process.pid, signal.SIGKILL)
        for sender in loads:
            sender.result()
    stored = {
        row["task_id"]: row["spans"]
        for row in sql("SELECT task_id, tool_calls + model_calls AS spans FROM tasks")
    }
    assert stored.keys() >= set(acknowledged)
    assert set(stored.values()) == {20}


def test_a_busy_store_stalled_uploads_a_broken_disk_and_sigterm(sql):
    start = time.time_ns()
    with serving() as server:
        with open_store(load_settings()).reading():  # no fold can run meanwhile
            assert server.send(rounds(1, [0], start)).status_code == 200

        with ExitStack() as slow:
            for _ in range(MAX_REQUESTS):
                slow.enter_context(begin_request(server, b"{}"))
            assert server.send([]).status_code == 200  # stalled uploads lock nobody out

        until(lambda: not os.listdir("store/spool"))
        server.settle()
        os.rmdir("store/spool")
        Path("store/spool").touch()
        assert server.send(rounds(2, [0], start)).status_code == 503
        assert server.client.get("/healthz").status_code == 503
        os.remove("store/spool")

        body = json.dumps(request(rounds(3, [0], start))).encode()
        with begin_request(server, body) as connection:
            os.killpg(server.process.pid, signal.SIGTERM)
            time.sleep(0.5)
            connection.sendall(body)
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
    assert os.listdir("store/spool") == []
    assert sql("SELECT task_id FROM tasks ORDER BY 1") == [{"task_id": "task-1"}, {"task_id": "task-3"}]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the watcher through /proc")
def test_a_token_is_required_and_a_dead_watcher_is_replaced(monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_TOKEN", "s3cret")
    with hook() as target, serving("--alert", target.url) as server:
        wrong = ("Bearer wrong", b"Bearer \xe9", "Bearer s3c", "Bearer", "Bearer s3cretX", "Basic s3cret")
        for headers in ({}, *({"Authorization": value} for value in wrong)):
            assert server.send([], headers=headers).status_code == 401
            assert server.client.get("/metrics", headers=headers).status_code == 401
        assert server.client.get("/healthz").status_code == 200

        pid = server.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        (watcher,) = (
            child for child in children if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text()
        )
        os.kill(int(watcher), signal.SIGKILL)
        toolscope.init(endpoint=server.url, store="elsewhere")
        with toolscope.task("t"):
            for _ in range(3):
                toolscope.tool(lambda: "same", name="search")()
            assert until(lambda: target.alerts) == [("firing", "t", 3)]
        assert toolscope.flush()


def test_refusals_to_start(cli, monkeypatch):
    assert "TOOLSCOPE_TOKEN" in cli("serve", "--host", "0.0.0.0", "--port", "0", code=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli("serve", "--port", taken.getsockname()[1], code=2)
    Path("file").touch()
    assert "cannot be used" in cli("serve", "--port", "0", "--store", "file", code=2)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for module in ("run", "worker", "http"):
        monkeypatch.delitem(sys.modules, f"toolscope.server.{module}")
    assert 'pip install ".[server]"' in cli("serve", code=2)


def test_workers_share_the_ports_the_token_and_the_counters(sql, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_TOKEN", "s3cret")
    start, headers = time.time_ns(), {"Authorization": "Bearer s3cret", "Connection": "close"}
    with serving("--workers", 2, "--grpc-port", 0) as server:
        server.client.headers.update(headers)
        # With the first worker paused, only the second can answer.
        server.process.send_signal(signal.SIGSTOP)
        assert server.send(rounds(1, range(2), start)).status_code == 200
        server.process.send_signal(signal.SIGCONT)
        with grpc.insecure_channel(server.grpc) as channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            assert export(b"", metadata=[("authorization", "Bearer s3cret")]) == b""
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                export(b"")
        for trace in range(2, 6):
            server.send(rounds(trace, range(2), start))
            assert server.metrics()['toolscope_accepted_total{signal="traces"}'] == 4 * trace
        assert server.stop() == 0
    assert os.listdir("store/spool") == []
    assert sql("SELECT sum(tool_calls) AS calls FROM tasks") == [{"calls": 10}]
