"""Each framework's real tool objects, run as that framework runs them."""

import asyncio
import json
from typing import Annotated

import pytest

import toolscope
from toolscope import guard

ROWS = [{"id": n, "status": "paid"} for n in range(300)]


def orders(status: str, limit: int = 5) -> str:
    """List orders.

    Args:
        status: The status to match.
        limit: Unused.
    """
    return json.dumps(ROWS)


class LangChain:
    @staticmethod
    def make(function):
        return pytest.importorskip("langchain_core.tools").tool(function, parse_docstring=True)

    @staticmethod
    def schema(tool):
        from langchain_core.utils.function_calling import convert_to_openai_tool

        return convert_to_openai_tool(tool)["function"]["parameters"]

    @staticmethod
    def run(tool, arguments):
        call = {"type": "tool_call", "id": "1", "name": tool.name, "args": arguments}
        return asyncio.run(tool.ainvoke(call)).content


class LangChainSubclass(LangChain):
    @staticmethod
    def make(function):
        class Orders(pytest.importorskip("langchain_core.tools").BaseTool):
            name: str = "orders"
            description: str = "List orders."

            def _run(self, status: str, limit: int = 5, run_manager=None) -> str:
                return function(status, limit)

        return Orders()


class PydanticAI:
    @staticmethod
    def make(function):
        return pytest.importorskip("pydantic_ai").Tool(function)

    @staticmethod
    def schema(tool):
        return tool.tool_def.parameters_json_schema

    @staticmethod
    def run(tool, arguments):
        from pydantic_ai import Agent
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        def model(messages, info):
            if len(messages) == 1:
                return ModelResponse(parts=[ToolCallPart(tool.name, json.dumps(arguments))])
            return ModelResponse(parts=[TextPart(str(messages[-1].parts[0].content))])

        return asyncio.run(Agent(FunctionModel(model), tools=[tool]).run("go")).output


class OpenAIAgents:
    @staticmethod
    def make(function):
        return pytest.importorskip("agents").function_tool(function)

    @staticmethod
    def schema(tool):
        return tool.params_json_schema

    @staticmethod
    def run(tool, arguments):
        from agents.tool_context import ToolContext

        text = json.dumps(arguments)
        context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=text)
        return asyncio.run(tool.on_invoke_tool(context, text))


FRAMEWORKS = pytest.mark.parametrize("framework", [LangChain, LangChainSubclass, PydanticAI, OpenAIAgents])
CALLS = "select tool, guard, unguarded_chars, budget from tool_calls order by started_at"


@FRAMEWORKS
@pytest.mark.parametrize("budget", [None, 50])
def test_a_tool_object_is_copied_guarded_and_recorded_once(framework, budget, sql):
    original = framework.make(toolscope.tool(orders, budget=budget) if budget else orders)
    guarded = guard.trim(guard.table(original), max_chars=300)
    assert type(guarded) is type(original)
    assert (guarded.name, guarded.description) == (original.name, original.description)
    assert framework.schema(guarded) == framework.schema(original)
    result = framework.run(guarded, {"status": "paid"})
    assert result.startswith("id\tstatus\n") and len(result) <= 300
    whole = json.dumps(ROWS)
    assert sql(CALLS) == [
        {"tool": "orders", "guard": "table+trim", "unguarded_chars": len(whole), "budget": budget}
    ]
    assert framework.run(original, {"status": "paid"}) == whole


@FRAMEWORKS
@pytest.mark.parametrize("on", ["object", "function", "guarded object"])
def test_page_adds_its_cursor_to_the_schema(framework, on):
    if framework is LangChainSubclass and on == "function":
        pytest.skip("a subclass states its own parameters")
    original = framework.make(orders)
    before = json.dumps(framework.schema(original))
    inner = guard.refuse(original, max_rows=999) if on == "guarded object" else original
    paged = framework.make(guard.page(orders)) if on == "function" else guard.page(inner)
    properties = dict(framework.schema(paged)["properties"])
    assert properties.pop("cursor")
    assert properties == json.loads(before)["properties"]
    assert json.dumps(framework.schema(original)) == before
    first = json.loads(framework.run(paged, {"status": "paid", "cursor": None}))
    assert set(first["next_call"]["arguments"]) <= {"status", "cursor"}
    assert json.loads(framework.run(paged, first["next_call"]["arguments"]))["rows"] == ROWS[20:40]


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents])
def test_the_read_back_tool_suits_each_framework(framework):
    preview = guard.spill(orders, max_chars=200)("paid")
    reference = preview.partition('reference="')[2].partition('"')[0]
    found = framework.run(framework.make(guard.read_spilled), {"reference": reference, "search": '"id": 150'})
    assert '{"id": 150, "status": "paid"}' in found


def test_langchain_keeps_its_artifact_even_for_a_bad_cursor():
    @guard.page
    @pytest.importorskip("langchain_core.tools").tool(response_format="content_and_artifact")
    def listing():
        """List."""
        return ROWS, "frame"

    call = {"type": "tool_call", "id": "1", "name": "listing"}
    assert "unknown" in listing.invoke({**call, "args": {"cursor": "x"}}).content
    message = listing.invoke({**call, "args": {}})
    assert (len(json.loads(message.content)["rows"]), message.artifact) == (20, "frame")


def test_langchains_single_input_tool():
    original = pytest.importorskip("langchain_core.tools").Tool("orders", orders, "List.")
    assert len(guard.trim(original, max_chars=300).invoke("paid")) <= 300
    paged = guard.page(original)
    first = json.loads(paged.invoke({"tool_input": "paid"}))
    assert json.loads(paged.invoke(first["next_call"]["arguments"]))["rows"] == ROWS[20:40]


def test_frameworks_own_result_objects():
    command = pytest.importorskip("langgraph.types").Command(update={"rows": ROWS})
    assert guard.trim(lambda: command, max_chars=200)() is command
    message = pytest.importorskip("langchain_core.messages").ToolMessage("word " * 900, tool_call_id="1")
    cut = guard.trim(lambda: message, max_chars=200)()
    assert (len(cut.content) <= 200, cut.tool_call_id, len(message.content)) == (True, "1", 4500)
    returned = pytest.importorskip("pydantic_ai").ToolReturn(ROWS, metadata="mine")
    cut = guard.trim(lambda: returned, max_chars=200)()
    assert (cut.return_value["truncated"], cut.metadata, returned.return_value) == (True, "mine", ROWS)


def test_a_frameworks_hook_does_not_record_the_call_again(sql):
    tool = guard.trim(LangChain.make(orders), max_chars=300)
    with toolscope.task("t"):
        call = {"type": "tool_call", "id": "call_1", "name": "orders", "args": {"status": "paid"}}
        tool.invoke(call, {"callbacks": [toolscope.hooks.langchain()]})
    assert sql("select guard, call_id, unguarded_chars from tool_calls") == [
        {"guard": "trim", "call_id": "call_1", "unguarded_chars": len(json.dumps(ROWS))}
    ]


def test_the_agents_sdk_gets_guarded_data_as_json():
    @OpenAIAgents.make
    def tool():
        return ROWS

    assert OpenAIAgents.run(guard.trim(tool, max_chars=99_999), {}) is ROWS
    assert json.loads(OpenAIAgents.run(guard.trim(tool, max_chars=300), {}))["truncated"]


def tool_call(tool, **arguments):
    return {"type": "tool_call", "id": "1", "name": tool.name, "args": arguments}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("response_format", ["content", "content_and_artifact"])
def test_langchains_tool_says_whether_a_pair_has_an_artifact(response_format, is_async, sql):
    pair = ("300 orders", ROWS)

    async def coroutine():
        return pair

    function = guard.trim(coroutine if is_async else lambda: pair, max_chars=300)
    tools = pytest.importorskip("langchain_core.tools")
    tool = tools.tool("orders", description="List.", response_format=response_format)(function)
    message = asyncio.run(tool.ainvoke(tool_call(tool)))
    assert len(message.content) <= 300
    assert sql("select chars from tool_calls") == [{"chars": len(message.content)}]
    assert message.artifact is (ROWS if response_format == "content_and_artifact" else None)


@pytest.mark.parametrize("on", ["object", "function"])
def test_no_guard_shows_an_argument_that_the_schema_injects(on):
    tools = pytest.importorskip("langchain_core.tools")

    class Arguments(pytest.importorskip("pydantic").BaseModel):
        status: str
        api_token: Annotated[str, tools.InjectedToolArg]

    def listing(status, api_token):
        """List."""
        return ROWS

    make = tools.tool(args_schema=Arguments)
    for wrap in (guard.page(), guard.refuse(max_rows=5)):
        tool = wrap(make(listing)) if on == "object" else make(wrap(listing))
        content = tool.invoke(tool_call(tool, status="paid", api_token="SECRET")).content
        assert "status" in content and "SECRET" not in content and "api_token" not in content
    paged = guard.page(make(listing))
    with toolscope.task("t"):
        first = json.loads(paged.invoke(tool_call(paged, status="paid", api_token="SECRET")).content)
        second = paged.invoke(tool_call(paged, **first["next_call"]["arguments"], api_token="RENEWED"))
    assert json.loads(second.content)["rows"] == ROWS[20:40]
