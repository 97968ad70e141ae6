"""A program or a field is named only once it is known to be a name."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolscope
from toolscope.measure import Sealer
from toolscope.measure.names import OTHER, field_name
from toolscope.measure.secret import state
from toolscope.records import Held, ModelCall, ToolCall
from toolscope.settings import Settings


@pytest.fixture
def settings(tmp_path):
    return Settings(store=str(tmp_path / "store"))


def table(*keys):
    return json.dumps([{"id": row, **dict.fromkeys(keys, row * 37)} for row in range(30)])


def call(measurer, task, arguments=None, result="ok", tool="bash", **fields):
    measured = {"arguments": measurer.arguments(arguments or {}, tool), "result": measurer.text(result)}
    return ToolCall(id="1", task_id=str(task), tool=tool, **measured, **fields)


def fields_of(size):
    return {field.name: field.tokens for field in size.shape.fields}


@pytest.mark.parametrize("key", ["id", "createdAt", "Price ($)", "unit_prices", "HTTPStatus", "p95", "@type"])
def test_a_key_of_common_words_is_a_name_at_once(key):
    assert field_name(key) == key


@pytest.mark.parametrize(
    "key", ["Ann Page", "ann", "ann@example.com", "2026-01-02", "a1b2c3", "K1A 0B1", "王伟"]
)
def test_another_key_is_not_spelled_out(key):
    assert key not in field_name(key)


def test_own_names_show_from_the_third_task_on_whichever_processes_ran_them(measurer, settings):
    calls = [call(measurer, task, {"command": "acmectl sync"}, table("zorb_level")) for task in "aabbcd"]
    sealed = [Sealer(settings).seal(one) for one in calls]
    assert [one.arguments.operation for one in sealed] == [OTHER] * 4 + ["acmectl"] * 2
    before, after = fields_of(sealed[0].result), fields_of(sealed[-1].result)
    assert before == {"id": after["id"], OTHER: after["zorb_level"]}
    assert b"acmectl" not in (state().folder / "names").read_bytes()
    assert Sealer(Settings(store="elsewhere")).seal(calls[0]).arguments.operation == OTHER


def test_an_import_names_them_in_the_earlier_tasks_too(measurer, settings):
    calls = [
        call(measurer, task, {"command": f"{name} sync"})
        for task, name in enumerate(["acmectl"] * 3 + ["zorb"])
    ]
    named = {one.task_id: one.arguments.operation for one in Sealer(settings).seal_all(calls)}
    assert named == {"0": "acmectl", "1": "acmectl", "2": "acmectl", "3": OTHER}


def test_the_user_can_vouch_for_a_name(measurer):
    sealed = Sealer(Settings(names=("acmectl", "Zorb"))).seal(
        call(measurer, 1, {"cmd": "acmectl"}, table("Zorb"))
    )
    assert (sealed.arguments.operation, set(fields_of(sealed.result))) == ("acmectl", {"id", "Zorb"})


def test_calls_outside_any_task_are_not_several_tasks(measurer, settings):
    calls = [call(measurer, task, {"command": "acmectl sync"}, named_by="trace") for task in range(9)]
    assert {one.arguments.operation for one in Sealer(settings).seal_all(calls)} == {OTHER}


def test_results_that_only_a_request_shows_are_sealed_too(measurer, settings):
    held = Held("c", measurer.text(table("zorb")), "bash", measurer.arguments({"cmd": "zorb -x"}, "bash"))
    (sealed,) = Sealer(settings).seal(ModelCall(id="1", task_id="t", held=(held,))).held
    assert (sealed.arguments.operation, set(fields_of(sealed.size))) == (OTHER, {"id", OTHER})


SECRET_PLACES = (
    {"command": "{}"},
    {"command": "{} horse battery"},
    {"command": "[[ -f a && {} == b ]]"},
    {"command": "(( {} + 1 ))"},
    {"command": "echo ${{a:-x; {} -y}}"},
    {"command": "echo $'it\\'s; {} -y'"},
    {"command": "{} and more", "is_input": "true"},
    {"keystrokes": "{}\n"},
    {"keystrokes": "{} horse battery\n"},
    {"command": "sudo -iu {} psql -l"},
    {"command": "sudo --user {} psql -l"},
    {"command": "xvfb-run --auth-user {} psql -l"},
    {"command": "KEYS=({} other); ./deploy.sh"},
    {"command": "declare -a KEYS=(\n{} other\n)"},
    {"command": "case $1 in\n{}) ls;; esac"},
    {"command": "cd x 0<<EOF\n{} other\nEOF"},
)


@given(st.sampled_from(SECRET_PLACES), st.from_regex(r"zq[a-z]{4,9}\d?", fullmatch=True))
def test_a_secret_stays_out_however_many_tasks_use_it(measurer, place, secret):
    arguments = {name: value.format(secret) for name, value in place.items()}
    people = table(f"Ann {secret.title()}", "Bob Jones", "Total")
    calls = [call(measurer, task, arguments, people) for task in range(5)]
    assert secret not in repr([*calls, *Sealer(Settings()).seal_all(calls)]).lower()


def test_nothing_unproven_reaches_spans_spool_or_store(traced, tmp_path, sql):
    bash = toolscope.tool(lambda command: table("annsmith", "bobjones", "Price ($)"), name="bash")
    with toolscope.task("t"):
        for _ in range(5):
            bash("hunter2 x")
    toolscope.flush()
    written = repr([dict(span.attributes) for span in traced[1].get_finished_spans()])
    written += "".join(path.read_text() for path in tmp_path.glob("store/spool/*.jsonl"))
    assert "Price ($)" in written
    assert not any(word in written for word in ("annsmith", "bobjones", "hunter2", "‹", "\\u2039"))
    assert sql("SELECT DISTINCT operation FROM tool_calls") == [{"operation": OTHER}]
    assert {row["field"] for row in sql("SELECT field FROM fields")} == {"id", "Price ($)", OTHER}


@pytest.mark.parametrize(
    "keys",
    [
        ["alice"],
        ["bob", "zbigniew", "xiuying"],
        ["jsmith"],
        ["maria_orders"],
        ["JOSÉ"],
        ["priyavenkat", "carol99"],
        ["zelda.quist", "odile.varga"],
        ["王伟", "李娜"],
    ],
)
def test_people_are_not_proven_by_recurring(measurer, settings, keys):
    calls = [
        call(measurer, task, {"command": f"{keys[0]} -l"}, table(*keys, "zorb_level")) for task in range(5)
    ]
    for sealed in Sealer(settings).seal_all(calls):
        assert set(fields_of(sealed.result)) == {"id", "zorb_level", OTHER}
        assert sealed.arguments.operation in (OTHER, "script")


@pytest.mark.parametrize(
    "failure", [{"result": "bash: zbigniew: command not found"}, {"result": "", "error": "tool_error"}]
)
def test_a_word_that_never_ran_is_no_program(measurer, settings, failure):
    failed = [call(measurer, task, {"command": "zbigniew -l"}, **failure) for task in range(5)]
    assert {one.arguments.operation for one in Sealer(settings).seal_all(failed)} == {OTHER}
    ran = [call(measurer, task, {"command": "zbigniew -l"}) for task in range(3)]
    assert {one.arguments.operation for one in Sealer(settings).seal_all(failed + ran)} == {"zbigniew"}


def test_jargon_side_by_side_is_proven(measurer, settings):
    calls = [call(measurer, task, result=table("ebitda", "capex", "订单号")) for task in range(3)]
    for sealed in Sealer(settings).seal_all(calls):
        assert set(fields_of(sealed.result)) == {"id", "ebitda", "capex", "订单号"}
