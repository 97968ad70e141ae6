import json
import re

import pytest
from runs import MEASURER

from toolscope.demo.orders import ORDERS
from toolscope.measure.tsv import to_tsv


def test_the_five_designs(cli, report, sql):
    assert "script" in cli("demo")
    built = report()
    assert [(it["variant"], it["calls"], it["cause"]) for it in built["loops"]] == [
        ("silent-cut", 25, "silent_truncation")
    ]
    tasks = sql("SELECT variant, outcome FROM tasks WHERE variant <> 'caching' ORDER BY input_tokens DESC")
    assert [it["variant"] for it in tasks] == ["silent-cut", "every-row", "marked-cut", "paging", "counts"]
    assert [it["outcome"] for it in tasks] == ["failed"] + ["resolved"] * 4
    assert sum(built["input_parts"].values()) == built["input_tokens"]
    assert report("--variant", "counts")["findings"] == []

    (table,) = sql("SELECT chars, tokens, tsv_tokens FROM tool_calls WHERE tool = 'list_orders'")
    assert table["chars"] == pytest.approx(190_000, rel=0.02)
    assert table["tsv_tokens"] == pytest.approx(MEASURER.count(to_tsv(ORDERS, list(ORDERS[0]))), rel=0.01)


def test_the_caching_agent_shows_a_priced_replay(cli, sql):
    printed = cli("demo")
    calls = sql("SELECT * FROM model_calls WHERE variant = 'caching' ORDER BY turn")
    assert [it["turn"] for it in calls if not it["cache_read_tokens"]] == [1, 25, 42, 54]
    usd = sum(it["cache_read_tokens"] * 0.3 + it["cache_write_tokens"] * 3.75 for it in calls) / 1e6
    assert f"Recorded: ${usd:.2f}" in printed

    (command,) = re.findall(r"^\$ toolscope (replay .*)", printed, re.MULTILINE)
    assert cli(*command.split()) in printed
    replayed = json.loads(cli(*command.split(), "--json"))
    assert [it["verdict"] for it in replayed["policies"]] == ["saves", "saves", "trap"]


def test_the_demo_fills_its_own_store_afresh(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("TOOLSCOPE_STORE")
    first, second = (json.loads(cli("demo", "--json")) for _ in range(2))
    assert first["input_tokens"] == second["input_tokens"]
    assert [path.name for path in tmp_path.iterdir()] == [".toolscope-demo"]
