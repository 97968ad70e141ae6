"""Operations, the way from a finding to its evidence, and advice that its reader can follow."""

import pytest
from runs import MEASURER, Run, words

from toolscope.analysis.tables.totals import MAX_OPERATIONS
from toolscope.measure import Measurer
from toolscope.records import Arguments, ToolCall
from toolscope.settings import Settings


def run_of(task_id="t", **common):
    run = Run(task_id)
    run.common.update(common)
    return run


def first(built, kind):
    return next(it for it in built["findings"] if it["kind"] == kind)


def test_the_fat_use_of_a_shell_is_named_and_priced(cli, report):
    run = Run().step("bash", words(6000), {"command": "cd src && git diff"})
    run.step("bash", words(50), {"command": "ls"}).end().save()
    built = report()
    diff, ls = built["tools"][0]["operations"]
    assert (diff["operation"], diff["calls"], diff["carried_tokens"]) == ("git diff", 1, 12_000)
    assert (diff["cost_usd"], ls["cost_usd"]) == (0.024, 0.0001)
    found = first(built, "bloated")
    assert found["operation"] == "git diff" and "--stat" in found["advice"]
    assert any(line.split()[:3] == ["git", "diff", "12,000"] for line in cli("report").splitlines())


def test_an_argument_that_keeps_results_small_is_named(report):
    run = Run().step("search", words(8000), {"q": "a"}).step("search", words(200), {"q": "b", "limit": 5})
    run.end().save()
    assert "Calls without `limit` are 40 times larger" in first(report(), "bloated")["evidence"]


def test_operations_are_bounded_in_a_task_and_across_tasks(report, sql):
    for task in range(2):
        run = Run(f"t{task}").think()
        for n in range(70):
            arguments = Arguments(n + 1, operation=f"op{task}_{n}")
            run._add(ToolCall, tool="run", result=MEASURER.result(words(n + 1)), arguments=arguments)
        run.think(input_tokens=9000).save()
    (tool,) = report()["tools"]
    assert MAX_OPERATIONS - 1 <= len(tool["operations"]) <= MAX_OPERATIONS
    assert sum(it["calls"] for it in tool["operations"]) == 140
    assert sum(it["carried_tokens"] for it in tool["operations"]) == tool["carried_tokens"]
    (row,) = sql("SELECT count(DISTINCT operation) AS n FROM tool_calls WHERE task_id = 't0'")
    assert row["n"] == MAX_OPERATIONS + 1


def test_arguments_are_a_part_of_the_turns(cli, report):
    Run().think(1100).call("write", "ok", {"text": words(1000)}).think().end().save()
    built = report()
    assert 2000 <= built["argument_tokens"] <= built["input_parts"]["turns"]
    assert "tool arguments $" in cli("report")


@pytest.mark.parametrize(("preview_chars", "said"), [(0, "--previews"), (80, "app.py")])
def test_a_reread_is_found_though_range_and_text_differ(report, monkeypatch, preview_chars, said):
    monkeypatch.setattr("runs.MEASURER", Measurer(Settings(download=False, preview_chars=preview_chars)))
    run = Run().step("read", words(1500), {"path": "src/app.py"})
    run.step("read", words(600, "dog"), {"path": "src/app.py", "offset": 9}).think().end().save()
    found = first(report(), "refetch")
    assert (found["cost_tokens"], found["saving_usd"], found["example_call"]["turn"]) == (1200, None, 2)
    assert not found["lossless"]
    assert said in found["evidence"] and ("app.py" in found["evidence"]) == bool(preview_chars)


def test_other_ranges_and_a_read_after_compaction_save_nothing(report):
    run = Run()
    for offset in (1, 200):
        run.step("read", words(900 + offset), {"path": "a.py", "offset": offset})
    run.step("read", words(900), {"path": "b.py"}).think().compact().think(compaction="all")
    run.call("read", words(900), {"path": "b.py"}).end().save()
    assert "refetch" not in {it["kind"] for it in report()["findings"]}


@pytest.mark.parametrize(
    ("common", "tool", "said"),
    [
        ({}, "fetch", "guard.trim(max_tokens=2000)"),
        ({"service": "claude-code"}, "Read", '"CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "2000"'),
        ({"service": "claude-code"}, "Bash", "Add to CLAUDE.md"),
        ({"service": "claude-code"}, "Task", "CLAUDE.md: `Ask sub-agents for reports of under 1,400 words."),
        ({"service": "claude-code"}, "mcp__db__query", '"MAX_MCP_OUTPUT_TOKENS": "2000"'),
        ({"service": "roo"}, "mcp__db__query", "toolscope mcp --trim --max-tokens 2000"),
        ({"service": "codex"}, "exec_command", "tool_output_token_limit = 2000"),
        ({"service": "mini-swe-agent"}, "bash", "change 10000 to 8000 and 5000 to 4000"),
        ({"service": "gemini-cli"}, "run_shell_command", '"truncateToolOutputThreshold": 8000'),
        ({"service": "gemini-cli"}, "read_file", "Add to GEMINI.md"),
        ({"service": "opencode"}, "bash", '"max_bytes": 8000'),
        ({"service": "roo"}, "read_file", ".roo/rules"),
    ],
)
def test_advice_names_a_setting_that_the_reader_has(report, common, tool, said):
    run_of(**common).step(tool, words(5000)).think().end().save()
    advice = first(report(), "bloated")["advice"]
    assert said in advice
    assert ("guard." in advice) == (not common)


def test_the_first_screen_has_the_cost_the_tools_and_three_things_to_do(cli):
    for tool in "abcde":
        Run(tool).step(tool, words(5000)).step("other", "ok").step(tool, words(5000)).end().save()
    printed = " ".join(cli("report").split())
    assert printed.index("input tokens") < printed.index("Carried") < printed.index("5 fixes may save")
    assert printed.count("Fix: ") == printed.count("break-even at") == 3
    everything = " ".join(cli("report", "--all").split())
    assert everything.rindex("Fix: ") < everything.index("no sure fix") < everything.index("[refetch-a]")
    assert everything.count("Fix: ") == everything.count("To try: ") == 5


def test_a_setting_that_limits_several_tools_is_one_fix(report):
    for tool in ("a", "b", "c"):
        run_of(tool, service="codex").step(tool, words(5000)).think().end().save()
    (found,) = report()["findings"]
    assert (found["id"], found["tools"], found["applicable"]) == ("codex-cap", ["a", "b", "c"], True)
    assert found["changes"] == [
        {"harness": "codex", "key": ["tool_output_token_limit"], "value": 2000, "action": "set"}
    ]
    # 9,600 of each result's 20,000 characters stay, with a notice, in two calls.
    assert found["saving_tokens"] == 3 * 2 * (5000 - 2400 - 10)


def test_a_finding_links_to_its_call_in_the_users_trace_viewer(cli, report, monkeypatch, tmp_path):
    Run().step("fetch", words(5000), trace_id='a"b').think().end().save()
    assert first(report(), "bloated")["example_call"]["url"] is None
    monkeypatch.setenv("TOOLSCOPE_TRACE_URL", "https://traces.example/{trace_id}?span={span_id}")
    url = "https://traces.example/a%22b?span=1"
    assert first(report(), "bloated")["example_call"]["url"] == url
    assert url in cli("report")
    cli("report", "--html", "report.html")
    assert f'href="{url}"' in (tmp_path / "report.html").read_text()


def test_a_stall_is_listed_and_priced_as_an_observation(cli, report, sql):
    run = Run()
    for n in range(10):
        run.step("search", "Error: the index is closed", {"q": f"try {n}"}, error="Closed")
    run.end("failed").save()
    built = report()
    (stall,), found = built["stalls"], first(built, "stall")
    assert (stall["tool"], stall["cause"], built["loop_count"]) == ("search", "error", 0)
    assert found["cost_tokens"] == stall["wasted_tokens"] > built["total_saving_tokens"] == 0
    assert found["cost_usd"] == pytest.approx(stall["wasted_tokens"] * 2 / 1e6)
    assert sql("SELECT steps FROM stalls") == [{"steps": stall["steps"]}]
    assert "Symptom" not in cli("report")
    assert [it["kind"] for it in built["symptoms"]] == ["repeated_error"]


def test_a_filter_that_matches_nothing_says_so_everywhere(cli, report, tmp_path):
    Run().end(labels=(("tenant", "acme"),)).save()
    assert report("--label", "tenant=acme")["tasks"]["total"] == 1
    said, chosen = "No task matches the filter (tenant=other).", ("--label", "tenant=other")
    assert said in cli("report", *chosen)
    assert report(*chosen)["notes"] == [{"kind": "no_match", "text": said}]
    cli("report", *chosen, "--html", "report.html")
    assert said in (tmp_path / "report.html").read_text()


def test_the_first_screen_has_only_the_best_of_a_tools_overlapping_fixes(cli):
    Run().step("fetch", words(20_000)).think().end().save()
    assert (cli("report").count("Fix: "), cli("report", "--all").count("Fix: ")) == (1, 2)
