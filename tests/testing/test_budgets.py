import json
import subprocess
import sys
import textwrap

import pytest

import toolscope
from toolscope.testing import assert_within_budget

ROWS = [{"id": n, "history": f"sent to depot {n}, then on to the customer by road"} for n in range(300)]


def test_a_failure_shows_the_size_the_budget_and_the_heaviest_fields(measurer):
    with pytest.raises(AssertionError) as failed:
        assert_within_budget(ROWS, tokens=500, chars=1000)
    message, size = str(failed.value), measurer.result(ROWS)
    assert f"{size.tokens:,} tokens, over its budget of 500" in message
    assert f"{size.chars:,} characters, over its budget of 1,000" in message
    assert "300 rows" in message and message.index("'history'") < message.index("'id'")
    assert_within_budget(ROWS, tokens=size.tokens, chars=size.chars)


def test_the_fields_of_a_single_object_are_named_too():
    with pytest.raises(AssertionError, match=r"tokens: 'body' [\d,]+, 'title'"):
        assert_within_budget(json.dumps({"title": "Page", "body": "word " * 3000}))


def test_the_declared_budget_applies_and_the_settings_outrank_it(tmp_path):
    orders = toolscope.tool(lambda: ROWS, name="orders", budget=50_000)
    assert_within_budget(orders(), tool=orders)
    (tmp_path / "toolscope.toml").write_text("[tools.orders]\nbudget = 70")
    for tool in (orders, "orders"):
        with pytest.raises(AssertionError, match=r"of orders is .* budget of 70\."):
            assert_within_budget(ROWS, tool=tool)


def test_what_has_no_size_does_not_pass():
    with pytest.raises(TypeError, match="no size"):
        assert_within_budget(iter(ROWS), tokens=5)


def run_suite(tmp_path, source):
    (tmp_path / "test_theirs.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-rA", "--strict-markers", "test_theirs.py"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_the_plugin_in_a_users_suite(tmp_path, sql):
    printed = run_suite(
        tmp_path,
        """
        import pytest, toolscope
        from toolscope import guard

        def rows(n):
            return [{"id": i, "history": "sent on by road"} for i in range(n)]

        orders, small = toolscope.tool(rows, name="orders"), toolscope.tool(rows, name="small", budget=50)
        budget = pytest.mark.toolscope_budget

        def test_before(): orders(1)

        @budget
        def test_within(): orders(5)

        @budget
        def test_guarded(): guard.trim(orders, max_tokens=2000)(999)

        @budget(tokens=99_999)
        def test_bad_declared(): orders(999), small(20)

        def test_bad_fixture(toolscope_budget):
            toolscope.init(store="elsewhere")
            orders(999)
            assert toolscope_budget.sql("select tool from tool_calls") == [{"tool": "orders"}]

        @budget
        def test_bad_loop(): [orders(1) for _ in range(3)]

        @budget(allow_loops=True)
        def test_loop_allowed(): [orders(1) for _ in range(3)]

        @pytest.mark.parametrize("n", [pytest.param(999, marks=budget, id="bad"), 998])
        def test_cases(n): orders(n)

        def test_after(): orders(2)
        """,
    )
    failed = [line.split("::")[1].split()[0] for line in printed.splitlines() if line.startswith("FAILED")]
    assert failed == ["test_bad_declared", "test_bad_fixture", "test_bad_loop", "test_cases[bad]"], printed
    assert "4 failed, 6 passed" in printed
    assert "A result of small is" in printed and "budget of 50. Heaviest fields" in printed
    assert "orders is in a loop: 3 rounds" in printed
    assert not (tmp_path / "elsewhere").exists()
    assert sql("select count(*) as n from tool_calls") == [{"n": 3}]


def test_the_plugin_sees_fixtures_and_threads(tmp_path, sql):
    printed = run_suite(
        tmp_path,
        """
        import threading, pytest, toolscope

        big = toolscope.tool(lambda: "word " * 500, name="big", budget=50)
        small, once = (toolscope.tool(lambda: "x" * 20, name=name) for name in ("small", "once"))
        budget = pytest.mark.toolscope_budget

        @pytest.fixture
        def result(): return big()

        @pytest.fixture(scope="module")
        def shared(): return once()

        @budget
        def test_shared(shared): pass

        @budget
        def test_bad_marked(result): pass

        def test_bad_named_last(result, toolscope_budget): pass

        @budget
        class TestAutouse:
            @pytest.fixture(autouse=True)
            def before(self): big()
            def test_bad(self): pass

        def test_bad_late(request): request.getfixturevalue("toolscope_budget"), big()

        @budget
        def test_bad_thread():
            thread = threading.Thread(target=lambda: [small() for _ in range(5)])
            thread.start(), thread.join()

        @budget(chars=20)
        def test_chars(): small()

        @budget(chars=10)
        def test_bad_chars(): small()

        @budget(rows=10)
        def test_option(): pass
        """,
    )
    failed = [line for line in printed.splitlines() if line.startswith("FAILED")]
    assert "6 failed, 2 passed, 1 error" in printed and all("test_bad" in line for line in failed), printed
    assert "small is in a loop: 5 rounds" in printed
    assert "A result of small is 20 characters, over its budget of 10." in printed
    assert "not toolscope_budget(rows=10)" in printed and "TypeError" not in printed
    assert sql("select tool from tool_calls") == [{"tool": "once"}]


def test_the_plugin_loads_nothing_in_a_suite_that_does_not_use_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "toolscope.testing._plugin")
    source = """
        import sys

        def test_modules():
            heavy = ("toolscope", "opentelemetry", "tiktoken", "duckdb", "msgspec")
            loaded = {name for name in sys.modules if name.startswith(heavy)}
            assert loaded == {"toolscope", "toolscope.at_import", "toolscope.testing", "toolscope.testing._plugin"}
        """
    assert "1 passed" in run_suite(tmp_path, source)
