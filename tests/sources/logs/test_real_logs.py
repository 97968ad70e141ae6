import pytest

TAU2 = ["gpt-4.1-airline", "gpt-4.1-retail", "tuned-gpt-4.1-telecom", "sonnet-4.5-airline"]
NAMES = [
    *(f"tau2/{name}.json" for name in TAU2),
    *("mini-swe-agent/first", "mini-swe-agent/rerun", "claude-code/spotter", "claude-code/irrlicht"),
    *("codex/work.jsonl", "codex/compaction.jsonl", "codex/one-call.jsonl"),
]


@pytest.mark.parametrize("name", NAMES)
def test_totals_are_the_expected_ones(name, shared, expected, cli, sql):
    assert "Skipped" not in cli("import", shared / name)
    if name.startswith("mini"):
        assert "match no task (2)" in cli("outcomes", shared / f"{name}.outcomes.json")
    (found,) = sql(
        """SELECT count(*) AS tasks, count(*) FILTER (outcome = 'resolved') AS resolved,
            sum(model_calls - model_calls_without_usage) AS model_calls_with_usage,
            sum(tool_calls) AS tool_calls, sum(input_tokens) AS input_tokens,
            round(sum(input_tokens) / nullif(resolved, 0)) AS input_tokens_per_resolved_task,
            coalesce(list(task_id ORDER BY task_id) FILTER (step_limit), []) AS stopped_at_step_limit,
            (SELECT count(*) FROM tool_calls WHERE truncation = 'marked') AS cut_results
        FROM tasks"""
    )
    wanted = dict(expected[name])
    wanted.pop("wrong_if_rows_are_summed", None)
    wanted["stopped_at_step_limit"] = sorted(wanted.get("stopped_at_step_limit", []))
    carried = wanted.pop("o200k_carried_tokens", {})
    assert {key: found[key] for key in wanted} == wanted
    rows = sql("SELECT tool, sum(unscaled_carried_tokens) AS carried FROM tool_calls GROUP BY tool")
    assert {row["tool"]: row["carried"] for row in rows if row["tool"] in carried} == carried
    if not name.startswith("tau2"):
        assert not sql("SELECT * FROM tool_calls WHERE truncation = 'silent'")
    if name.endswith("irrlicht"):
        assert not sql("SELECT * FROM loops")  # it polls on purpose


def test_a_fork_bills_its_parent_once(shared, cli, totals, tmp_path):
    lines = (shared / "codex/fork.jsonl").read_text().splitlines(keepends=True)
    start = next(at for at, line in enumerate(lines) if "forked_from_id" in line)
    (tmp_path / "parent.jsonl").write_text("".join(lines[:start]))
    (tmp_path / "child.jsonl").write_text("".join(lines[start:]))
    for path in ("child.jsonl", "parent.jsonl", shared / "codex/fork.jsonl"):
        cli("import", path)
        assert totals() == (1, 3, 0, 90_831)


def test_the_old_codex_format_has_calls_but_no_usage(shared, cli, totals):
    cli("import", shared / "codex/old-format.jsonl")
    assert totals() == (1, 91, 87, None)


def test_langfuse_exports_show_their_huge_results(shared, cli, sql, totals):
    cli("import", shared / "langfuse")
    assert totals() == (2, 4, 2, 1124 + 46_619 + 1115 + 17_324)
    assert sql("SELECT tool, chars, sends FROM tool_calls ORDER BY chars") == [
        {"tool": "searchLangfuseDocs", "chars": chars, "sends": 1} for chars in (59_937, 167_189)
    ]
