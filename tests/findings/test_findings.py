import base64
import json
import random

import pytest
from runs import MEASURER, SECOND, START, Run, orders, words

from toolscope.measure.tsv import to_tsv


def held_by_three(result, tool="fetch", **fields):
    Run().step(tool, result, **fields).think().think().end().save()


@pytest.fixture
def findings(report):
    return lambda: {(it["tool"], it["kind"]): it for it in report()["findings"]}


def test_a_healthy_agent_gets_no_findings(report):
    for n in range(20):
        run = Run(f"t{n}", opening=200, at=START + n * 1000 * SECOND)
        run.step("search", to_tsv(orders(25, n), ["id", "status", "amount"]), {"q": n}).step(
            "get", words(150 + n), {"id": n}
        )
        run.end().save()
    assert (report()["findings"], report()["total_saving_tokens"]) == ([], 0)


def test_a_tool_over_budget_saves_what_a_cap_would(findings):
    held_by_three(words(5000))
    found = findings()["fetch", "bloated"]
    assert (found["saving_tokens"], found["example_task_id"]) == (9000, "t")
    assert "guard.trim(max_tokens=2000)" in found["advice"]


def test_the_settings_budget_overrides_the_declared_one(findings, tmp_path):
    held_by_three(words(5000), budget=4000)
    assert findings()["fetch", "bloated"]["saving_tokens"] == 3000
    (tmp_path / "toolscope.toml").write_text("[tools.fetch]\nbudget = 50_000")
    assert findings() == {}


def test_a_tool_within_budget_is_bloated_by_its_share(findings):
    held_by_three(words(1900))
    assert "% of the input" in findings()["fetch", "bloated"]["evidence"]


def test_heavy_empty_and_constant_fields_are_named(findings):
    rows = [{**row, "body": words(40 + row["amount"] % 9)} for row in orders(60, note=None, currency="EUR")]
    held_by_three(rows)
    found = findings()
    assert "body is" in found["fetch", "heavy_fields"]["evidence"]
    assert "note is always empty" in found["fetch", "dead_fields"]["evidence"]
    assert "currency is always the same" in found["fetch", "dead_fields"]["evidence"]


def test_a_field_that_is_constant_only_within_each_call_is_not_dead(findings):
    for name in ("ann", "bob"):
        Run(name).step("fetch", orders(100, customer=name)).think().end().save()
    assert ("fetch", "dead_fields") not in findings()


def test_format_savings_match_the_reformatted_text(findings):
    rows = orders(400)
    text = json.dumps(rows, indent=2)
    held_by_three(text)
    true_saving = 3 * (MEASURER.count(text) - MEASURER.count(to_tsv(rows, list(rows[0]))))
    found = findings()["fetch", "format"]
    assert (found["saving_tokens"], found["lossless"]) == (pytest.approx(true_saving, rel=0.03), True)


def test_a_long_list_needs_a_total_or_a_cursor(findings):
    held_by_three(orders(200))
    Run("u").step("honest", {"total": 200, "rows": orders(200)}).end().save()
    assert {tool for tool, kind in findings() if kind == "unbounded_list"} == {"fetch"}


def test_paging_through_everything_asks_for_a_count_tool(findings):
    run = Run()
    for offset in range(0, 200, 20):
        run.step("search", {"has_more": offset < 180, "rows": orders(20, offset)}, {"offset": offset})
    run.end().save()
    assert "9 results" in findings()["search", "missing_count"]["evidence"]


def test_base64_as_text_and_a_huge_result(findings):
    held_by_three({"image": base64.b64encode(random.Random(1).randbytes(30_000)).decode()})
    assert {"base64", "externalise"} <= {kind for _, kind in findings()}


def test_media_repeated_in_structured_content_is_flagged(findings, sql):
    data = base64.b64encode(random.Random(1).randbytes(3000)).decode()
    held_by_three({"content": [{"type": "image", "data": data}], "structuredContent": {"image": data}})
    assert "structuredContent" in findings()["fetch", "base64"]["evidence"]
    (row,) = sql("SELECT tokens, media_bytes, structured_chars FROM tool_calls")
    assert row == {"tokens": 0, "media_bytes": 3000, "structured_chars": 4013}


def test_fetching_again_and_volatile_fields(findings):
    run = Run()
    for n in range(3):
        run.step("fetch", {"at": f"2026-01-01T10:00:0{n}Z", "text": words(400)}).step("work", "ok", {"n": n})
    run.end().save()
    assert {("fetch", "refetch"), ("fetch", "volatile")} <= findings().keys()


def test_a_silent_cut_is_priced_by_its_loop_and_nobody_is_told_to_cut_more(report):
    run = Run()
    for _ in range(8):
        run.step("fetch", json.dumps(orders(900))[:9000])
    run.end("failed").save()
    built = report()
    first, *others = built["findings"]
    assert (first["kind"], first["saving_tokens"]) == (
        "silent_truncation",
        built["loops"][0]["wasted_tokens"],
    )
    assert not any("max_tokens" in it["advice"] for it in others)
    assert first["saving_tokens"] <= built["total_saving_tokens"] <= built["input_tokens"]


def test_a_loop_without_usage_saves_at_least_its_repeated_results(findings):
    run = Run()
    for _ in range(4):
        run.call("fetch", words(50))
    run.save()
    assert findings()["fetch", "loop"]["saving_tokens"] == 150


def test_a_ceiling_shows_across_tasks(findings):
    for word in ("cat", "dog", "fox"):
        Run(word).step("read", words(2000, word)[:4000], {"file": word}).end().save()
    assert "end at one size" in findings()["read", "silent_truncation"]["evidence"]


def test_first_blocks_of_one_size_are_no_ceiling(findings):
    for word in ("cat", "dog", "fox"):
        run = Run(word)
        for block in range(2):
            run.step("read", f"{block}{words(2000, word)}"[:2048], {"file": word, "block": block})
        run.end().save()
    assert findings() == {}


@pytest.mark.parametrize("by_variant", [False, True])
def test_size_creep(findings, by_variant):
    for day in range(16):
        late = day >= 8
        run = Run(f"t{day}", f"v{late:d}" if by_variant else "", at=START + day * 86_400 * SECOND)
        run.step("fetch", words((450 if late else 150) + day)).end().save()
    evidence = findings()["fetch", "size_creep"]["evidence"]
    assert "from 154 to 462 tokens" in evidence
    assert ("between variants v0 and v1" in evidence) == by_variant


def test_the_total_counts_no_token_twice(report):
    held_by_three(json.dumps(orders(900, note=None), indent=2))
    built = report()
    savings = [it["saving_tokens"] for it in built["findings"]]
    assert savings == sorted(savings, reverse=True)
    assert sum(savings) > built["tools"][0]["carried_tokens"] >= built["total_saving_tokens"] == savings[0]


def test_what_if_replays_a_cap_a_dropped_field_and_tsv(report):
    rows = orders(300)
    held_by_three(rows)
    tokens = MEASURER.result(rows).tokens
    built = report(*(f"--what-if=fetch:{change}" for change in ("cap=1,000", "drop=status", "tsv")))
    cap, drop, tsv = built["what_if"]
    assert cap["saving_tokens"] == 3 * (tokens - 1000)
    assert cap["input_tokens_per_resolved_task"] == built["input_tokens"] - cap["saving_tokens"]
    without = MEASURER.result([{"id": row["id"], "amount": row["amount"]} for row in rows]).tokens
    assert drop["saving_tokens"] == pytest.approx(3 * (tokens - without), rel=0.05)
    assert tsv["saving_tokens"] > drop["saving_tokens"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [("fetch", "TOOL:cap="), ("other:tsv", "no tool 'other'"), ("fetch:drop=x", "no field 'x'")],
)
def test_a_bad_what_if_is_refused_by_name(cli, spec, said):
    held_by_three(orders(50))
    assert said in cli("report", "--what-if", spec, code=2)
