import pytest

import toolscope
from toolscope import guard

ROWS = [{"id": n, "status": "paid"} for n in range(300)]
ARMS = "select task_id, value from labels where key = 'experiment.cut'"


def arms(name, share, count=400):
    chosen = []
    for number in range(count):
        with toolscope.task(number):
            chosen.append(toolscope.experiment(name, share))
    return chosen


def test_arms_take_their_share_and_experiments_are_independent():
    first, second, few = arms("a", 0.5), arms("b", 0.5), arms("a", 0.1)
    assert 170 < sum(first) < 230 and 20 < sum(few) < 60
    assert 70 < sum(a and b for a, b in zip(first, second, strict=True)) < 130
    assert all(wide for wide, narrow in zip(first, few, strict=True) if narrow)
    assert (sum(arms("a", 0, 20)), sum(arms("a", 1, 20))) == (0, 20)


def test_another_process_with_another_key_draws_the_same_arms(python, monkeypatch):
    here = arms("cut", 0.5, 20)
    monkeypatch.setenv("TOOLSCOPE_HASH_KEY", "another machine's")
    done = python("""
        import toolscope
        for number in range(20):
            with toolscope.task(number, variant="v2"):
                print(toolscope.experiment("cut"))
    """)
    assert done.stdout.split() == list(map(str, here))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("trim", {"max_chars": 99}),
        ("refuse", {"max_rows": 5}),
        ("page", {}),
        ("table", {}),
        ("minify", {}),
        ("spill", {"max_chars": 200}),
        ("break_loops", {}),
    ],
)
def test_a_guard_acts_only_in_the_treated_arm_and_both_are_labelled(sql, name, options):
    tool = getattr(guard, name)(**options, experiment="cut")(lambda: ROWS)
    changed = {}
    for task_id in "abcdefgh":
        with toolscope.task(task_id, labels={"tenant": "acme"}) as task:
            changed[task_id] = [tool() for _ in range(3)][-1] is not ROWS
            task.resolve()
    assert {row["task_id"]: row["value"] == "treated" for row in sql(ARMS)} == changed
    assert set(changed.values()) == {True, False}
    assert sql("select count(*) as n from labels where key = 'tenant'") == [{"n": 8}]
    assert sql("select distinct outcome from tasks") == [{"outcome": "resolved"}]


def test_guards_follow_the_share_that_was_given():
    assert toolscope.experiment("rare", share=0) is False
    tool = guard.table(lambda: ROWS, experiment="rare")
    for number in range(10):
        with toolscope.task(number):
            assert tool() is ROWS


def test_outside_a_task_nothing_is_treated_or_labelled(sql, caplog):
    assert guard.table(lambda: ROWS, experiment="cut")() is ROWS
    assert "needs a task" in caplog.text and sql(ARMS) == []


def test_bad_names_and_shares_are_refused():
    for attempt in (
        lambda: toolscope.experiment(""),
        lambda: toolscope.experiment("cut", share=50),
        lambda: guard.table(experiment="x" * 200),
        lambda: guard.page(len, experiment=""),
    ):
        with pytest.raises(toolscope.ToolscopeError):
            attempt()
