import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import Call

HOOKS = ("openai", "anthropic", "langchain", "pydantic_ai", "openai_agents")
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["openai_agent", *(f"{hook}_hook" for hook in HOOKS)])
def test_an_example_runs_and_matches_the_server(name, scripted, sql, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    model = scripted([Call("list_orders", status="paid"), "200 are paid."])
    done = subprocess.run(
        [sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout) == (0, "200 are paid.\n"), done.stderr
    assert sql("select input_tokens, tool_calls, carried_tokens from tasks") == [
        {
            "input_tokens": model.input_tokens,
            "tool_calls": 1,
            "carried_tokens": pytest.approx(sum(model.carried_tokens().values()), rel=0.01),
        }
    ]


def test_a_hook_imports_its_library_late_and_names_it_when_missing(python):
    done = python("""
        import sys, toolscope
        toolscope.hooks
        assert not {"openai", "anthropic", "agents", "langchain_core", "pydantic_ai"} & sys.modules.keys()
        sys.modules["langchain_core"] = None
        try:
            toolscope.hooks.langchain()
        except toolscope.ToolscopeError as error:
            print(error)
    """)
    assert "pip install -U langchain-core" in done.stdout
