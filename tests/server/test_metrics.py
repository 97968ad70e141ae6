"""The totals that `serve` offers, and the example rules on a real Prometheus."""

import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml
from peers import REPOSITORY, free_port, program, serving, until
from runs import Run

from toolscope.server import totals
from toolscope.server.totals import MAX_DEPLOYMENTS, Counters

RULES = REPOSITORY / "examples" / "prometheus-rules.yml"


def three_tasks(number):
    """Each reads 40,000 tokens of claude-sonnet-4-5, and misses the cache once. One is resolved, one fails."""
    for outcome in ("resolved", "failed", "unknown"):
        run = Run(f"{outcome}{number}", "v1", model="claude-sonnet-4-5", opening=20_000, at=time.time_ns())
        run.common["service"] = "shop"
        run.think(0, cache_read_tokens=0, cache_write_tokens=20_000)
        run.now += 600 * 10**9
        run.think(0, cache_read_tokens=0, cache_write_tokens=20_000)
        run.model, run.input = "home-made", 100
        run.end(outcome).save()


def test_totals_agree_with_the_report(report):
    three_tasks(0)
    with serving() as server:
        metrics = until(lambda: "toolscope_tasks_total" in str(found := server.metrics()) and found)

    def of(name, model="claude-sonnet-4-5", cause=""):
        return metrics.get(f'toolscope_{name}_total{{{cause}model="{model}",service="shop",variant="v1"}}')

    built = report()
    assert (of("resolved_tasks"), of("failed_tasks"), of("resolved_tasks", "home-made")) == (1, 1, None)
    assert of("decided_input_tokens") + of("decided_input_tokens", "home-made") == 80_200
    assert built["input_tokens_per_resolved_task"] == 80_200
    assert of("cost_usd") == pytest.approx(120_000 * 3.75e-6) == built["cost"]["usd"]
    assert (of("cost_usd", "home-made"), of("unpriced_input_tokens", "home-made")) == (None, 300)
    assert of("cache_misses", cause='cause="idle",') == built["cache"]["misses"] == 3
    assert of("cache_missed_usd", cause='cause="idle",') == pytest.approx(built["cache"]["missed_usd"])


def test_variants_are_bounded_and_a_quiet_one_makes_room(monkeypatch):
    clock, counted = [0.0], Counters()
    monkeypatch.setattr(totals.time, "monotonic", lambda: clock[0])
    store = Counter({("tasks", "shop", f"old{n}"): 1 for n in range(MAX_DEPLOYMENTS + 5)})
    counted.refresh(store.copy())
    assert counted.values["tasks", "(other)", "(other)"] == 5
    store.update(("tasks", "shop", f"live{n}") for n in range(MAX_DEPLOYMENTS + 1))
    counted.refresh(store.copy())
    assert counted.values["tasks", "shop", "live0"] == 1
    assert counted.values["tasks", "(other)", "(other)"] == 6
    clock[0] += 3601
    store.update([("tasks", "shop", "live0"), ("tasks", "shop", "next")])
    counted.refresh(store.copy())
    assert (counted.values["tasks", "shop", "live0"], counted.values["tasks", "shop", "next"]) == (2, 1)
    assert len(counted.values) == MAX_DEPLOYMENTS + 1


@pytest.mark.outside
def test_the_example_rules_and_query_on_a_real_prometheus():
    three_tasks(0)
    address = f"127.0.0.1:{free_port()}"

    def values(query):
        with suppress(httpx.TransportError, ValueError):
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": query}, trust_env=False)
            return [float(series["value"][1]) for series in answer.json()["data"]["result"]]

    with serving() as server:
        every = {"scrape_interval": "250ms", "scrape_timeout": "250ms", "evaluation_interval": "250ms"}
        scrape = {
            "job_name": "toolscope",
            "static_configs": [{"targets": [server.url.removeprefix("http://")]}],
        }
        config = {"global": every, "rule_files": [str(RULES)], "scrape_configs": [scrape]}
        Path("prometheus.yml").write_text(yaml.safe_dump(config))
        options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen([program("prometheus"), *options], stderr=subprocess.DEVNULL) as prometheus:
            try:
                until(lambda: values("toolscope_tasks_total") == [3])
                three_tasks(1)
                (query,) = re.findall(
                    r"```promql\n(.*?)```", (REPOSITORY / "docs/server.md").read_text(), re.S
                )
                # Prometheus extrapolates each rate by itself, so their ratios are close, not exact.
                for asked, value in {
                    query: 80_200,
                    "service_variant:toolscope_input_tokens_per_resolved_task:rate1h": 80_200,
                    "service_variant:toolscope_input_tokens_per_task:rate1h": 40_100,
                    "service_variant_model:toolscope_cache_missed_share_of_cost:rate1h": 3.45 / 7.5,
                    "service_variant_model:toolscope_cost_usd:increase1h > bool 0.4": 1,
                    'ALERTS{alertname="ToolscopeCacheMissesCostly", alertstate="pending"}': 1,
                }.items():
                    until(lambda: values(asked) == [pytest.approx(value, rel=0.01)])  # noqa: B023
                rules = httpx.get(f"http://{address}/api/v1/rules", trust_env=False).json()["data"]["groups"]
                assert {rule["health"] for group in rules for rule in group["rules"]} == {"ok"}
            finally:
                prometheus.kill()
