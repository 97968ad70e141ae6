"""Choosing the tasks to replay, on every engine."""

from collections import Counter

from runs import Run, words

from toolscope.store.queries import Selection
from toolscope.store.queries.replay import Reach, draw


def drawn(store, reaches, limit=100):
    with store.reading() as reader:
        return draw(Selection(reader), 0, limit, reaches)


def save_tasks():
    for number in range(9):
        run = Run(f"task-{number}")
        for tool in ("read", "search", "list")[number % 3 :]:
            run.step(tool, words(200 + 30 * number))
        run.step("done", "ok").end().save()


def test_rules_for_several_tools_weigh_what_each_does_alone(store):
    save_tasks()
    reaches = [
        Reach("tokens", 50, tool="read"),
        Reach("tokens", 50, tool="search"),
        Reach("tokens", 90, tool="read"),
    ]
    alone = Counter()
    for reach in reaches:
        alone.update({row["task_key"]: row["weight"] for row in drawn(store, [reach])})
    assert len(alone) == 6
    assert {row["task_key"]: row["weight"] for row in drawn(store, reaches)} == alone


def test_a_short_draw_is_the_start_of_a_long_one_and_knows_all_the_weight(store, report):
    save_tasks()
    every, few = drawn(store, [Reach("input")]), drawn(store, [Reach("input")], limit=3)
    assert few == every[:3]
    assert few[0]["all_weight"] == sum(row["weight"] for row in every) == report()["input_tokens"]
