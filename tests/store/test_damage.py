"""Whatever cannot be stored is set aside and reported, and holds up nothing else."""

import os
import re

import msgspec
import pytest
from runs import Run

from toolscope.records import Arguments, Record, Size, ToolCall
from toolscope.store.fold import merge

TASKS = "SELECT task_id FROM tasks ORDER BY task_id"


def damage(report):
    return next((note["text"] for note in report()["notes"] if note["kind"] == "damaged"), None)


@pytest.mark.parametrize(
    ("spoil", "lost"),
    [
        (lambda data: bytes(len(data)), 4),
        (lambda data: b"", 4),
        (lambda data: data[: data.index(b"\n") + 1], 3),
        (lambda data: data[:-9], 1),
    ],
    ids=["zeroed", "emptied", "cut after a line", "cut in a line"],
)
def test_a_spoilt_batch_stays_in_the_report_until_it_is_pruned(tmp_path, cli, sql, report, spoil, lost):
    Run("spoilt").step("read", "x").end().save()
    (batch,) = (tmp_path / "store/spool").iterdir()
    batch.write_bytes(spoil(batch.read_bytes()))
    Run("sound").step("read", "x").save()
    assert {"task_id": "sound"} in sql(TASKS)
    assert f"At least {lost} record" in damage(report)
    os.utime(next((tmp_path / "store/damaged").iterdir()), (1, 1))
    cli("prune", "--older-than", "2000w")
    assert damage(report) is None


def test_every_number_of_a_record_is_bounded():
    def unbounded(schema, name):
        if isinstance(schema, dict) and schema.get("type") in ("integer", "number"):
            yield from () if {"minimum", "maximum"} <= schema.keys() else [name]
        elif isinstance(schema, (dict, list)):
            for key, inner in schema.items() if isinstance(schema, dict) else enumerate(schema):
                yield from unbounded(inner, f"{name}/{key}")

    assert list(unbounded(msgspec.json.schema(Record), "")) == []


@pytest.mark.parametrize("fields", [{"result": Size(media_count=2**63)}, {"arguments": Arguments(2**70)}])
def test_a_number_out_of_range_costs_one_record(store, sql, report, fields):
    store.append(
        [ToolCall(id="1", task_id="huge", tool="x", **fields), *Run("sound").step("read", "x").records]
    )
    assert sql(TASKS) == [{"task_id": "sound"}]
    assert "At least 1 record " in damage(report)


def test_a_product_out_of_range_costs_one_task(store, sql, report):
    run = Run("huge").step("read", "x")
    tabulate = merge.tabulate

    def overflowing(key, *given):
        rows = tabulate(key, *given)
        rows.tasks[0].carried_tokens = 2**63 * (key[1] == "huge")
        return rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merge, "tabulate", overflowing)
        store.append([*run.records, *Run("sound").step("read", "x").records])
        assert sql(TASKS) == [{"task_id": "sound"}]
    assert any("huge (OverflowError)" in note["text"] for note in report()["notes"])


def test_records_that_cannot_be_folded_are_set_aside_alone(store, sql, report, monkeypatch):
    monkeypatch.delenv("TOOLSCOPE_STRICT")
    pack = merge.pack
    monkeypatch.setattr(merge, "pack", lambda records: 1 / 0 if records[0].task_id in "be" else pack(records))
    store.append([record for name in "abcde" for record in Run(name).step("read", "x").records])
    assert [row["task_id"] for row in sql(TASKS)] == ["a", "c", "d"]
    assert "At least 4 records" in damage(report)


@pytest.mark.parametrize(
    "command", [("report",), ("sql", "FROM tool_calls"), ("rebuild",), ("export", "out")]
)
@pytest.mark.parametrize("spooled", [False, True])
def test_a_corrupt_block_gives_advice(cli, tmp_path, command, spooled):
    Run().step("read", "x").save()
    cli("sql", "SELECT 1")
    data = bytearray((path := tmp_path / "store/toolscope.duckdb").read_bytes())
    for at in range(20_000, len(data), 50_000):
        data[at] ^= 255
    path.write_bytes(data)
    if spooled:
        Run().step("read", "x").step("read", "y").save()
    assert re.search("(?s)toolscope.duckdb cannot be used.*restore it", cli(*command, code=2))
    assert len(list((tmp_path / "store/spool").iterdir())) == spooled
