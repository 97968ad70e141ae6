"""The proxy and the middleware, with the official client and server. The client checks output schemas."""

import asyncio
import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest
from peers import need, program

import toolscope

mcp = pytest.importorskip("mcp")
import shop_server  # noqa: E402

WHOLE = json.dumps(shop_server.ROWS)
CALLS = "select tool, chars, structured_chars, error, carried_tokens from tool_calls order by started_at"


def through_proxy(*options):
    arguments = ["-m", "toolscope", "mcp", *options, "--", sys.executable, shop_server.__file__]
    return mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))


def talk(server, conversation, **options):
    async def run():
        async with mcp.Client(server, **options) as client:
            return await conversation(client, [tool.name for tool in (await client.list_tools()).tools])

    return asyncio.run(run())


async def usual(client, tools):
    assert (await client.call_tool("as_text")).structured_content == {"result": WHOLE}
    assert (await client.call_tool("failing")).is_error
    for _ in range(3):
        await client.call_tool("small", {"word": "same"})


def assert_recorded(sql):
    calls = sql(CALLS)
    assert [call["tool"] for call in calls] == ["as_text", "failing", "small", "small", "small"]
    assert (calls[0]["chars"], calls[0]["structured_chars"]) == (
        len(WHOLE),
        len(json.dumps({"result": WHOLE})),
    )
    assert (calls[0]["carried_tokens"], calls[1]["error"]) == (None, "tool_error")
    assert sql("select tool, calls from loops") == [{"tool": "small", "calls": 3}]
    assert sql("select count(*) as n from definitions where tokens > 5") == [{"n": 6}]
    assert sql("select input_tokens from tasks") == [{"input_tokens": None}]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_proxy_in_both_protocol_generations(sql, mode):
    talk(through_proxy("--task", "desk", "--variant", "v2"), usual, mode=mode)
    assert_recorded(sql)
    assert sql("select task_id, variant from tasks") == [{"task_id": "desk", "variant": "v2"}]


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_middleware_records_each_call_once(sql, wrapped):
    wrap = (toolscope.tool(budget=70),) if wrapped else ()
    talk(shop_server.make(*wrap, middleware=[toolscope.hooks.mcp()]), usual)
    assert_recorded(sql)
    assert sql("select distinct budget from tool_calls") == [{"budget": 70 if wrapped else None}]


def test_trim_keeps_replies_valid(sql, measurer):
    async def conversation(client, tools):
        results = {name: await client.call_tool(name) for name in tools[:4]}
        return results, await client.call_tool("small", {"word": "hello"})

    results, small = talk(through_proxy("--trim", "--max-tokens", "200"), conversation)
    for result in results.values():
        size = measurer.result(result)
        assert (size.tokens <= 200, size.truncation) == (True, "marked")
        assert "of 400 rows" in json.loads(result.content[0].text)["notice"]
    structured = {name: result.structured_content for name, result in results.items()}
    assert structured["as_text"] == {"result": results["as_text"].content[0].text}
    assert structured["as_list"]["truncated"] and 0 < len(structured["as_list"]["result"]) < 40
    assert list(structured["closed"]) == ["orders"] and 0 < len(structured["closed"]["orders"]) < 40
    assert len(structured["complete"]["orders"]) == 400
    assert small.content[0].text == "hello"
    rows = sql("select guard, unguarded_chars from tool_calls order by started_at")
    assert [row["guard"] for row in rows] == ["trim"] * 4 + [None]
    assert rows[0]["unguarded_chars"] == len(WHOLE)


def test_minify_keeps_replies_valid_and_goes_before_a_limit(sql):
    async def conversation(client, tools):
        return [await client.call_tool(name) for name in tools[:3]]

    table = "\n".join(["id\tstatus", *(f"{n}\tpaid" for n in range(400))])
    as_text, as_list, closed = talk(through_proxy("--minify"), conversation)
    assert as_text.structured_content == {"result": table}
    assert [[block.text for block in result.content] for result in (as_text, as_list)] == [[table]] * 2
    assert closed.content[0].text == f"orders[400]:\n{table}"
    assert closed.structured_content == {"orders": shop_server.ROWS}
    cut = talk(through_proxy("--minify", "--trim", "--max-chars", "500"), conversation)[0].content[0].text
    assert len(cut) <= 500 and cut.startswith(table[:300])
    guards = [row["guard"] for row in sql("select guard from tool_calls order by started_at")]
    assert guards == ["minify"] * 3 + ["minify+trim"] * 3


def test_the_proxy_guards_only_the_treated_arm(sql):
    async def conversation(client, tools):
        return (await client.call_tool("as_text")).content[0].text

    arms = {}
    for name in "abcdef":
        with toolscope.task(name, variant="drawn here"):
            arms[toolscope.experiment("short")] = name
    for treated in (True, False):
        text = talk(through_proxy("--minify", "--experiment", "short", "--task", arms[treated]), conversation)
        assert (text != WHOLE) == treated
    labels = sql("select task_id, value from labels where variant = '' order by value")
    assert [tuple(row.values()) for row in labels] == [(arms[True], "treated"), (arms[False], "untreated")]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_spill_adds_a_way_to_read_the_rest(sql, tmp_path, monkeypatch, mode):
    monkeypatch.setenv("TOOLSCOPE_SPILL_FOLDER", str(tmp_path / "spill"))

    async def conversation(client, tools):
        assert tools[-1] == "read_spilled"
        preview = (await client.call_tool("as_text")).content[0].text
        reference = re.search(r'reference="([\w-]+)"', preview)[1]
        found = await client.call_tool("read_spilled", {"reference": reference, "search": '"id": 200'})
        assert '{"id": 200, "status": "paid"}' in found.content[0].text
        assert (await client.call_tool("read_spilled", {"reference": "../x"})).is_error
        assert (
            "read_spilled with reference" in (await client.call_tool("as_list")).structured_content["notice"]
        )

    talk(through_proxy("--spill", "--max-chars", "600"), conversation, mode=mode)
    kinds = [row["truncation"] for row in sql("select truncation from tool_calls order by started_at")]
    assert kinds == ["spilled", "none", "none", "spilled"]


def over_http(server, conversation):
    """Serves on loopback while `conversation` runs with the server's address."""
    import uvicorn

    async def run(listening):
        web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        serving = asyncio.ensure_future(web.serve([listening]))
        try:
            await conversation(f"http://127.0.0.1:{listening.getsockname()[1]}/mcp")
        finally:
            web.should_exit = True
            await serving

    with socket.create_server(("127.0.0.1", 0)) as listening:
        asyncio.run(run(listening))


@pytest.mark.parametrize(("mode", "calls", "loops"), [("auto", 1, 0), ("legacy", 1, 0), ("legacy", 3, 3)])
def test_over_http_each_session_is_a_task(sql, mode, calls, loops):
    async def three_clients(url):
        for _ in range(3):
            async with mcp.Client(url, mode=mode) as client:
                for _ in range(calls):
                    await client.call_tool("small", {"word": "same"})

    over_http(shop_server.make(middleware=[toolscope.hooks.mcp()]), three_clients)
    assert sql("select count(distinct task_id) as tasks, sum(chars) as chars from tool_calls") == [
        {"tasks": 3, "chars": 12 * calls}
    ]
    assert len(sql("select * from loops")) == loops


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_middleware_knows_the_client_by_name(sql, mode):
    async def as_claude_code(url):
        name = mcp.types.Implementation(name="claude-code", version="1")
        async with mcp.Client(url, mode=mode, client_info=name) as client:
            await client.call_tool("small", {"word": "same"})

    over_http(shop_server.make(middleware=[toolscope.hooks.mcp()]), as_claude_code)
    assert sql("select chars from tool_calls") == [{"chars": len('{"result":"same"}')}]


@pytest.mark.parametrize(("one_trace_each", "tasks"), [(True, 1), (False, 2)])
def test_a_clients_traces_part_a_session_unless_each_is_one_call(sql, one_trace_each, tasks):
    async def two_runs(url):
        async with mcp.Client(url, mode="legacy") as client:
            for number in range(4):
                trace = 1 + (number if one_trace_each else number // 2)
                meta = {"traceparent": f"00-{trace:032x}-{number + 1:016x}-01"}
                await client.call_tool("small", {"word": str(number)}, meta=meta)

    over_http(shop_server.make(middleware=[toolscope.hooks.mcp()]), two_runs)
    assert sql("select count(distinct task_id) as n from tool_calls") == [{"n": tasks}]


@pytest.mark.outside
def test_the_proxy_in_front_of_a_bridge_to_a_remote_server(sql, tmp_path):
    bridge = Path(__file__).parent / "node_modules/.bin/mcp-remote"
    need(bridge.exists(), "tests/mcp/package.json")
    environment = {**os.environ, "MCP_REMOTE_CONFIG_DIR": str(tmp_path / "bridge")}

    async def through_bridge(url):
        arguments = ["-m", "toolscope", "mcp", "--", program("node"), str(bridge), url]
        proxy = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=environment)
        async with mcp.Client(proxy, mode="legacy") as client:
            await usual(client, await client.list_tools())

    over_http(shop_server.make(), through_bridge)
    assert_recorded(sql)


def test_a_guarded_function_in_a_server_is_recorded_once(sql):
    server = mcp.server.MCPServer("shop", middleware=[toolscope.hooks.mcp()])
    server.tool()(toolscope.guard.page(shop_server.as_text))
    server.tool(structured_output=False)(toolscope.guard.trim(shop_server.as_list, max_tokens=200))

    async def conversation(client, tools):
        first = json.loads((await client.call_tool("as_text")).content[0].text)
        second = json.loads((await client.call_tool(**first["next_call"])).content[0].text)
        assert second["rows"] == shop_server.ROWS[20:40]
        assert json.loads((await client.call_tool("as_list")).content[0].text)["truncated"]

    talk(server, conversation)
    assert [row["guard"] for row in sql("select guard from tool_calls order by started_at")] == [
        "page",
        "page",
        "trim",
    ]
