"""The logs of the real Claude Code and Codex import as the provider's bill, and their parts as the request's."""

import json
from collections import Counter

import pytest
from harnesses.rig import ClaudeCode, Codex, source
from harnesses.script import Script
from scripted_model import Call, Think

pytestmark = pytest.mark.outside

FILES = {f"{number}.py": source(8000, number) for number in range(18)}
COMPACT_CODEX = ("-c", "model_auto_compact_token_limit=60000")
TOTALS = """select count(*) as calls, sum(input_tokens) as input, sum(cache_read_tokens) as read,
    coalesce(sum(cache_write_tokens), 0) as written, coalesce(sum(cache_write_1h_tokens), 0) as written_1h,
    sum(output_tokens) as output from model_calls"""


def sql(harness, query):
    return json.loads(harness.toolscope("sql", "--json", query))


def imported(harness, *paths):
    harness.toolscope("import", *(paths or ("--from", harness.name)))
    return json.loads(harness.toolscope("report", "--json"))


def long_script(harness):
    reads = [Think(300, harness.read(name)) for name in FILES]
    return Script([harness.delegate("Survey it."), *reads], subagents={"Survey it.": reads[:2]})


@pytest.mark.parametrize(("kind", "arguments"), [(ClaudeCode, ()), (Codex, COMPACT_CODEX)])
def test_the_total_is_the_bill_with_compactions_and_a_sub_agent(kind, arguments, tmp_path):
    settings = {"autoCompactWindow": 100_000, "promptCacheTtl": "1h"}
    harness = kind(tmp_path, FILES | {".claude/settings.json": settings})
    model = harness.run(script := long_script(harness), *arguments)
    report = imported(harness)

    assert script.summaries >= 2
    (totals,) = sql(harness, TOTALS)
    assert totals == {name: getattr(model.bill, name) for name in totals}
    assert report["cost"]["usd"] == pytest.approx(model.bill.usd, abs=1e-5)
    marked = (
        "select count(*) as n, count(*) filter (inferred) as inferred from model_calls where writes_summary"
    )
    assert sql(harness, marked) == [
        {"n": script.summaries, "inferred": script.summaries * (kind is ClaudeCode)}
    ]

    ours, sent = Counter(), Counter()
    for row in report["breakdown"]:
        ours[row["part"]] += row["tokens"]
    for block in (block for request in model.requests for block in request.blocks):
        sent[block.kind] += block.tokens
    assert ours.total() == model.bill.input
    assert ours["unexplained"] + ours["unlogged"] < 0.01 * model.bill.input
    for part, block in (("results", "result"), ("thinking", "thinking"), ("definitions", "definition")):
        assert ours[part] == pytest.approx(sent[block], rel=0.05), part


def test_claude_codes_printed_stream_has_the_whole_bill(tmp_path):
    claude = ClaudeCode(tmp_path, FILES | {".claude/settings.json": {"autoCompactWindow": 100_000}})
    bill = claude.run(long_script(claude), "--output-format", "stream-json", "--verbose").bill
    claude.write("stream.jsonl", claude.printed)
    report = imported(claude, "stream.jsonl")
    assert (report["input_tokens"], report["output_tokens"]) == (bill.input, bill.output)
    assert report["cost"]["usd"] == pytest.approx(bill.usd, abs=1e-5)


def continued(folder, reads, *arguments):
    """The bills of a run that compacts and of one that goes on from it, and the report on both."""
    claude = ClaudeCode(folder, FILES | {".claude/settings.json": {"autoCompactWindow": 100_000}})
    steps = [claude.read(name) for name in FILES]
    first = claude.run(steps[:8]).bill
    assert imported(claude)["input_tokens"] == first.input
    second = claude.run(steps[8 : 8 + reads], "--continue", *arguments, prompt="Go on.").bill
    return first, second, imported(claude)


@pytest.mark.parametrize(("reads", "arguments"), [(9, ()), (4, ("--fork-session",))])
def test_a_continued_or_forked_conversation_is_billed_once(reads, arguments, tmp_path):
    first, second, report = continued(tmp_path, reads, *arguments)
    assert report["model_calls"] == first.calls + second.calls
    assert report["input_tokens"] == first.input + second.input
    assert report["output_tokens"] == first.output + second.output


def opening_of(harness):
    """The first request's parts: as toolscope names them, and the blocks that were sent."""
    model = harness.run([])
    parts = {(row["part"], row["name"]): row["tokens"] for row in imported(harness)["breakdown"]}
    return parts, model.requests[0].blocks


def tokens_of(blocks, start):
    return sum(block.tokens for block in blocks if block.text.startswith(start))


def test_each_part_of_claude_codes_opening(tmp_path, measurer):
    skill = f"---\nname: stock\ndescription: {'Counts the stock. ' * 20}\n---\nCount it."
    claude = ClaudeCode(tmp_path, {"CLAUDE.md": source(2000), ".claude/skills/stock/SKILL.md": skill})
    parts, blocks = opening_of(claude)

    *system, context = (block for block in blocks if block.kind == "system")
    listed = {
        name: measurer.count(next(text for text in context.text.split(start)[1:]).split(end)[0])
        + measurer.count(start)
        for name, start, end in [
            ("deferred tools", "The following deferred tools", "Available agent types"),
            ("agents", "Available agent types", "The following skills"),
            ("skills", "The following skills", "Today's date"),
        ]
    }
    expected = {
        **{("definitions", block.name): block.tokens for block in blocks if block.kind == "definition"},
        **{("listings", name): tokens for name, tokens in listed.items()},
        ("system", ""): sum(block.tokens for block in system),
        ("instructions", "CLAUDE.md"): tokens_of(blocks, "<system-reminder>\nCodebase"),
    }
    assert {key: parts[key] for key in expected} == pytest.approx(expected, rel=0.05)
    injected = context.tokens - sum(listed.values()) + tokens_of(blocks, "<system-reminder>\nAttribution")
    assert sum(n for (part, _), n in parts.items() if part == "injected") == pytest.approx(injected, rel=0.05)


def test_each_part_of_codexs_opening(tmp_path):
    parts, blocks = opening_of(Codex(tmp_path, {"AGENTS.md": source(2000)}))
    expected = {
        ("system", ""): tokens_of(blocks, "You are Codex"),
        ("instructions", "AGENTS.md"): tokens_of(blocks, "# AGENTS.md"),
        ("listings", "skills"): tokens_of(blocks, "<skills_instructions>"),
        ("injected", "permissions"): tokens_of(blocks, "<permissions"),
        ("injected", "environment_context"): tokens_of(blocks, "<environment_context>"),
    }
    assert {key: parts[key] for key in expected} == pytest.approx(expected, rel=0.05)
    defined = sum(tokens for (part, _), tokens in parts.items() if part == "definitions")
    assert defined == pytest.approx(
        sum(block.tokens for block in blocks if block.kind == "definition"), rel=0.05
    )


@pytest.mark.parametrize("model", [None, "gpt-5.5"])
def test_a_result_that_codex_cuts_is_as_large_as_what_it_sent(model, tmp_path):
    codex = Codex(tmp_path, {"a.py": source(8000)}, model=model)
    (sent,) = (
        codex.run([codex.read("a.py")], "-c", "tool_output_token_limit=2000").requests[-1].results.values()
    )
    imported(codex)
    (call,) = sql(codex, "select chars, truncation from tool_calls")
    assert sql(codex, "select calls from definitions where tool = 'exec'") == (
        [] if model else [{"calls": 1}]
    )
    assert call == {"chars": pytest.approx(len(sent), abs=2), "truncation": "marked"}
    assert sql(codex, "select value from harness_settings where key like 'tool_output%'") == [
        {"value": "2000"}
    ]


def test_a_first_page_is_a_cut_and_the_skill_that_was_called_is_used(tmp_path):
    skills = {
        f".claude/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: Counts the {name}.\n---\nCount."
        for name in ("jars", "lids")
    }
    claude = ClaudeCode(tmp_path, skills | {"a.py": source(5000)})
    claude.run(
        [claude.read("a.py"), Call("Skill", skill="jars")],
        env={"CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": 2000},
    )
    imported(claude)
    assert sql(claude, "select truncation from tool_calls where tool = 'Read'") == [{"truncation": "paged"}]
    assert sql(claude, "select value from harness_settings where key = 'read_max_tokens'") == [
        {"value": "2000"}
    ]
    used = sql(claude, "select entry, uses from listed where entry in ('jars', 'lids') order by entry")
    assert used == [{"entry": "jars", "uses": 1}, {"entry": "lids", "uses": 0}]
