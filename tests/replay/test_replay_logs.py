"""`replay --logs`: any cut as a policy, and what each policy would have hidden."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
from peers import REPOSITORY
from runs import MEASURER, words

import toolscope
from toolscope.replay.content.quotes import values_in

DEDUPE = f"rewrite={REPOSITORY}/examples/dedupe.py:dedupe"
LONG = f"head_1 {words(600)} middle_2 {words(600)} tail_3"


def log(*steps, user="Please help.", task="t"):
    """Each step is a result, and what the model says after it. Usage adds up, with everything cached."""
    messages, sent, read = [{"role": "user", "content": user}], 2000, 0
    said = ""
    for number, (result, next_said) in enumerate((*steps, (None, None))):
        usage = {
            "prompt_tokens": sent,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": read},
        }
        messages.append({"role": "assistant", "model": "gpt-4.1", "content": said, "usage": usage})
        if result is not None:
            function = {"name": "find", "arguments": json.dumps({"step": number})}
            messages[-1]["tool_calls"] = [{"id": f"c{number}", "type": "function", "function": function}]
            messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
            sent, read, said = sent + 27 + MEASURER.count(result), sent, next_said
    Path("logs").mkdir(exist_ok=True)
    Path(f"logs/{task}.json").write_text(json.dumps({"task_id": task, "messages": messages}))


@pytest.fixture
def replayed(cli):
    return lambda *arguments: json.loads(cli("replay", "--json", "--logs", "logs", *arguments))["policies"]


def test_a_cut_is_priced_as_the_same_built_in_policy_is_and_nothing_is_stored(
    replayed, tmp_path, monkeypatch
):
    log(*((words(1000, word), "") for word in ("cat", "dog", "hen")))
    Path("cut.py").write_text(
        "def half(result, tool, arguments):\n    print('noise')\n    return result[:2000]\n"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cap, *cuts, joined = replayed(
        "cap=500", "rewrite=cut.py:half", "pipe=tail -c +2001", "pipe=head -c 2000+cap=250"
    )
    assert cap["saving_tokens"] == 500 * (3 + 2 + 1)
    # Three sends are fresh, at $2 a million, and three are read from the cache, at $0.50.
    assert cap["saving_usd"] == pytest.approx(500 * (3 * 2 + 3 * 0.5) / 1e6, rel=0.02)
    assert [(cut["saving_tokens"], cut["saving_usd"]) for cut in cuts] == [(3000, cap["saving_usd"])] * 2
    assert joined["saving_tokens"] == 750 * 6 and not joined["lossless"]
    assert {path.name for path in tmp_path.iterdir()} == {"logs", "cut.py"}


def test_only_values_that_came_from_a_result_and_are_gone_are_lost(replayed, cli):
    log(
        (f"{LONG[:3000]} given_4 {LONG[3000:]}", "head_1 middle_2 tail_3 given_4 made_up_5"),
        user="See given_4.",
    )
    log((LONG, ""), ("middle_2 again", "middle_2"), task="fetched-again")
    cap, nothing, everything = replayed("cap=200", "cache=5m", "pipe=true")
    assert (cap["values_quoted"], cap["values_lost_share"], cap["tasks_affected"]) == (4, 0.25, 1)
    file = str(Path("logs/t.json").absolute())
    assert cap["examples"] == [
        {"value": "middle_2", "tool": "find", "task_id": "t", "turn": 1, "file": file, "line": 1}
    ]
    assert (nothing["values_lost_share"], everything["values_lost_share"]) == (0, 1)
    printed = cli("replay", "cap=200", "--logs", "logs")
    assert f"`middle_2` from find, at {file}" in printed and "ranks a cut" in printed


def test_masking_loses_what_is_quoted_after_it(replayed):
    log((f"early_1 late_2{words(50)}", "early_1"), (words(50, "dog"), ""), (words(50, "hen"), "late_2"))
    assert [row["values_lost"] for row in replayed("mask=3", "mask=2", "mask=0")] == [0, 1, 2]


def test_each_dropped_field_and_those_inside_it_have_their_own_loss(replayed):
    rows = [{"id": f"o_{n}", "address": {"zip": f"9410{n}", "city": "Paris"}, "zorb": n} for n in range(5)]
    log((json.dumps(rows), "o_1 goes to 94101"))
    (row,) = replayed("find:drop=address,zorb")
    lost = {field["field"]: field["values_lost_share"] for field in row["fields"]}
    assert lost == {"address": 0.5, "address.city": 0, "address.zip": 0.5, "zorb": 0}
    assert row["values_lost_share"] == 0.5 and row["saving_tokens"] > 0


def test_a_cut_that_fails_hangs_or_dies_leaves_that_result_whole(replayed):
    log(*((words(100, word), "") for word in ("cat", "dog", "hen", "fox", "cow")))
    Path("cut.py").write_text(
        "import os, time\n"
        "def cut(result, tool, arguments):\n"
        "    ways = lambda: 1 / 0, lambda: time.sleep(60), lambda: None, lambda: os._exit(1), str\n"
        "    return ways[arguments['step']]()\n"
    )
    rows = replayed("rewrite=cut.py:cut", "pipe=exit 3", "pipe=sleep 60 | cat", "--timeout", 0.5)
    assert [(row["cut_failures"], row["saving_tokens"]) for row in rows] == [(4, 100), (5, 0), (5, 0)]


def test_the_example_refers_to_lines_that_the_context_still_holds(replayed):
    text = "\n".join(f"line_{n} of a file that is read twice" for n in range(40))
    log((text, ""), ("other", ""), (f"new\n{text}", "line_7"))
    whole, masked, mask_alone = replayed(DEDUPE, f"{DEDUPE}+mask=2", "mask=2")
    assert whole["saving_tokens"] == pytest.approx(MEASURER.count(text), abs=20)
    assert (whole["values_lost"], masked["values_lost"]) == (0, 0)
    assert masked["saving_tokens"] == mask_alone["saving_tokens"]


def test_a_rewrite_is_given_only_what_a_cap_or_a_compaction_leaves(replayed):
    Path("spy.py").write_text(
        "import json\n"
        "def spy(result, tool, arguments, earlier):\n"
        "    print(json.dumps(earlier), file=open('earlier', 'a'), flush=True)\n"
        "    return result[:8] if arguments['step'] == 0 else result\n"
    )

    def earlier(policy):
        replayed(f"rewrite=spy.py:spy+{policy}")
        given = [json.loads(line) for line in Path("earlier").read_text().splitlines()]
        Path("earlier").unlink()
        return given

    log(*((f"{number} {LONG}", "") for number in range(7)))
    *_, capped = earlier("cap=200")
    assert [("head_1" in text, "middle_2" in text) for text in capped] == [(True, False)] * 6
    # The opening has 2,000 tokens and a result 1,200. The first is cut, so the fourth passes the limit.
    assert list(map(len, earlier("compact=5000,summary=100"))) == [0, 1, 2, 3, 0, 1, 2]


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("rewrite=absent.py:cut", "Cannot load cut from absent.py"),
        ("rewrite=cut.py:other", "no such function"),
        ("rewrite=cut.py:cut", "too many positional arguments"),
        ("rewrite=cut.py", "FILE.py:FUNCTION"),
        ("pipe=cat+mask=ten", "mask must be a whole number"),
    ],
)
def test_a_mistake_in_a_cut_is_named(cli, policy, said):
    log(("a", ""))
    Path("cut.py").write_text("def cut(result): ...")
    assert said in cli("replay", policy, "--logs", "logs", code=2)


def test_no_cut_runs_without_logs(cli):
    log(("a", ""))
    cli("import", "logs")
    policy = f'mask=1+pipe={sys.executable} -c \'open("ran", "w")\''
    assert "--logs" in cli("replay", policy, code=2)
    with pytest.raises(toolscope.ToolscopeError, match="--logs"):
        toolscope.connect().replay(policy)
    assert not Path("ran").exists()


def test_what_counts_as_a_value():
    text = (
        'In src/a.py, call getUser(ORDER) for "two words", 46.50 or 12, on 2026-03-01. Plain prose is none.'
    )
    assert values_in(text) == {"src/a.py", "getUser", "ORDER", "two words", "46.5", "2026", "2026-03-01"}


@pytest.mark.parametrize(("runs", "lost"), [("mini-swe-agent/first", 0.08), ("claude-code", 0.43)])
def test_a_cap_of_500_on_real_runs(cli, shared, runs, lost):
    (row,) = json.loads(cli("replay", "cap=500", "--json", "--logs", shared / runs))["policies"]
    assert row["values_lost_share"] == pytest.approx(lost, abs=0.03)
