"""Each page beside its command, on one store of several agents, some of them without a price."""

import json
import random
import shlex
import subprocess
import sys
import time
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from made_up import DAY, fortnight, long_task, run, text
from msgspec.structs import replace
from playwright.sync_api import expect
from using import box, card, choose, click, column, exact, parameters, piece, rows, settle

from toolscope.figures import dollars, number, percent
from toolscope.records import ToolCall
from toolscope.render import finding_wording
from toolscope.settings import Settings
from toolscope.store import applied, open_store

pytestmark = pytest.mark.outside

REAL_RUNS = Path(__file__).parents[3] / "shared" / "data"
SESSION = str(uuid.UUID(int=0xABCDEF << 100))
LOG = "/home/someone/a project/logs/session.jsonl"


def others():
    rng = random.Random(2)
    for n in range(40):
        arm = ("untreated", "treated")[n % 2]
        steps = [("fetch", text(rng.randint(3000, 4000) // (1 + 2 * (n % 2)))) for _ in range(6)]
        yield from run(f"trial-{n}", steps, service="trial", labels=(("experiment.cut", arm),))
    for n in range(30):
        steps = [("bash", text(rng.randint(500, 9000))) for _ in range(20)]
        yield from run(f"own-{n}", steps, model="our-own", service="own", variant="unpriced")
    shared = {"service": "coder", "start": 20_000 * DAY, "outcome": None}
    steps = [("Read", text(9000 + n)) for n in range(12)]
    for record in run(SESSION, steps, model="claude-opus-4-1", context="main", **shared):
        yield replace(record, source=f"{LOG}:7") if isinstance(record, ToolCall) else record
    shared["start"] += DAY
    yield from run(SESSION, steps[:2], model="claude-haiku-4-5", context="helper", **shared)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """With the demo, and with the real runs where they are at hand."""
    folder = tmp_path_factory.mktemp("mixed")
    store = open_store(Settings(store=str(folder / "store")))
    store.append([*fortnight(30), *long_task(2000, service="long"), *others()])
    commands = [["demo"]]
    if REAL_RUNS.is_dir():
        commands.append(["import", *(REAL_RUNS / name for name in ("claude-code", "tau2", "mini-swe-agent"))])
    for command in commands:
        environ = {"HOME": str(folder), "TOOLSCOPE_DOWNLOAD": "false"}
        arguments = [sys.executable, "-m", "toolscope", *command, "--store", store.location]
        subprocess.run(arguments, cwd=folder, env=environ, check=True, capture_output=True)
    store.fold()
    return store.database


@pytest.fixture
def printed(cli, server):
    return lambda *arguments: " ".join(cli(*arguments, "--store", server.store.location).split())


def test_the_overview(page, visit, reported, printed):
    report, terminal = reported("report"), printed("report")
    assert report["model_calls"] + report["tool_calls"] > 10_000
    visit()
    settle(page)
    assert exact(card(page, "Input tokens")) == number(report["input_tokens"])
    expect(card(page, "Cost")).to_have_text(f"at least {dollars(report['cost']['usd'])}")
    expect(card(page, "Fixes could save")).to_have_text(dollars(report["total_saving_usd"]))

    parts = page.locator(".bill .depth0 > .row > .piece")
    amounts = [
        float(shown.strip("~$").replace(",", "")) for shown in parts.locator("strong").all_text_contents()
    ]
    assert sum(amounts) == pytest.approx(report["cost"]["usd"], abs=0.005 * len(amounts))
    heights = [part.bounding_box()["height"] for part in parts.all()]
    assert heights == pytest.approx(
        [max(14, amount / sum(amounts) * 480) for amount in amounts], rel=0.03, abs=2
    )
    assert f"tool results {piece(page, 'Tool results').locator('strong').inner_text()}" in terminal

    fixes = page.locator(".finding-list").first.locator(".finding")
    top = finding_wording.fixes_and_observations(report["findings"], 3)[0]
    expect(fixes).to_have_count(3)
    for shown, fix in zip(fixes.all(), top, strict=True):
        assert f"[{fix['id']}]" in terminal
        for said in (fix["title"], fix["service"], dollars(fix["saving_usd"]), finding_wording.catch(fix)):
            expect(shown).to_contain_text(said)
    everything = printed("report", "--all")
    observations = page.locator(".finding-list").last.locator(".amount").all_inner_texts()
    assert observations and all(said.startswith("cost ") and said in everything for said in observations)

    variants = page.locator("table", has_text="Resolved").first
    costs = sorted((row["cost"]["usd"] or 0 for row in report["variants"]), reverse=True)
    assert [shown.removeprefix("≥ ") for shown in column(variants, "Cost")] == list(map(dollars, costs[:6]))
    partial = [row for row in report["variants"] if row["cost"]["usd"] and row["cost"]["unpriced_models"]]
    assert all(f"≥ {dollars(row['cost']['usd'])}" in column(variants, "Cost") for row in partial)
    click(page, "Next")
    expect(variants.locator("tbody tr")).to_have_count(len(costs) - 6)


def test_a_click_on_the_bill_leads_to_a_part_a_tool_and_its_task(page, visit, reported):
    report = reported("report", "--service", "coder")
    visit(service="coder")
    piece(page, "Tool results").click()
    expect(page.get_by_role("heading", name="The tasks with the most of it")).to_be_visible()
    expect(piece(page, "Tool results")).to_contain_text(dollars(report["tools"][0]["cost_usd"]))
    piece(page, "Read").click()
    expect(card(page, "Cost")).to_have_text(dollars(report["tools"][0]["cost_usd"]))
    page.get_by_role("link", name="4 Oct 2024 00:00, 16 model calls").last.click()
    expect(page.locator(".title")).to_contain_text(SESSION)
    expect(page.locator(".title .badge")).to_have_text("no outcome")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    settle(page)
    page.locator("td .copy").first.click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == f"{LOG}:7"


def test_a_models_row_and_the_view_that_it_opens(page, visit, reported):
    (row,) = (
        one
        for one in reported("report", "--by", "model", "--service", "coder")["groups"]
        if "haiku" in one["value"]
    )
    visit(by="model", service="coder")
    expect(rows(page).filter(has_text=row["value"])).to_contain_text(dollars(row["cost"]["usd"]))
    click(page, row["value"])
    expect(page.get_by_text("A filter keeps whole tasks")).to_contain_text(
        f"alone cost {dollars(row['cost']['usd'])}"
    )


def test_the_tools(page, visit, reported, printed):
    tools, terminal = {row["tool"]: row for row in reported("report")["tools"]}, printed("report", "--all")
    visit("tools")
    settle(page)
    listed = column(page, "Tool")
    assert column(page, "Cost") == [dollars(tools[name]["cost_usd"]) for name in listed]
    places = [
        terminal.index(f" {name} {carried} ")
        for name, carried in zip(listed, column(page, "Carried tokens"), strict=True)
    ]
    assert places == sorted(places)


def test_one_tool_and_its_what_if_on_its_own_task(page, visit, reported, server):
    report = reported("report", "--what-if", "list_orders:cap=2000")
    saving = dollars(report["what_if"][0]["saving_usd"])
    visit("tools", tool="list_orders")
    expect(card(page, "Money saved")).to_have_text(saving)
    fixes = [one for one in report["findings"] if "list_orders" in one["tools"] and one["policy"]]
    assert any(fix["lossless"] for fix in fixes)
    expect(page.locator(".amount.saving")).to_have_text(list(map(finding_wording.amount, fixes)))

    click(page, "See it on the costliest task")
    expect(card(page, "Saves")).to_have_text(saving)
    page.locator(".heading", has_text="The costliest task that it changes").get_by_role("link").click()
    expect(page.locator(".legend")).to_contain_text("list_orders")


def test_the_tasks_and_one_task(page, visit, reported):
    visit("tasks")
    settle(page)
    costs = [float(shown.rpartition("$")[2].replace(",", "")) for shown in column(page, "Cost")]
    assert costs == sorted(costs, reverse=True)
    rows(page).first.get_by_role("link").click()
    expect(card(page, "Tool calls")).to_be_visible()
    report = reported("report", "--task", parameters(page)["task"])
    assert dollars(report["cost"]["usd"]) == dollars(costs[0]) == card(page, "Cost").inner_text()
    assert exact(card(page, "Input tokens")) == number(report["input_tokens"])


def test_replay(page, visit, reported, printed):
    policies = reported("replay")["policies"]
    visit("replay")
    table = page.locator("table", has_text="What the model loses")
    expect(table.get_by_role("link")).to_have_text([row["policy"] for row in policies])
    assert column(table, "Input cost") == [dollars(row["input_usd"]) for row in policies]
    assert page.locator(".title .muted").inner_text() in printed("replay")


def test_a_fix_under_a_policy_names_the_saving_of_its_own_agent(page, visit, reported):
    advised = reported("replay")["recommended"][-1]
    visit("replay", policy=advised["policy"])
    saving = dollars(advised["saving_usd"]) if advised["saving_usd"] else number(advised["saving_tokens"])
    expect(page.locator(".fix", has_text=f"it saves {saving}").first).to_be_visible()


@pytest.mark.parametrize("policy", ["pipe=touch {folder}/ran", "cap=9+ rewrite={folder}/cut.py:cut"])
def test_replay_runs_no_code_of_the_readers(page, visit, tmp_path, policy):
    (tmp_path / "cut.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ncut = lambda *given: ''")
    visit("replay", service="trial", policy=policy.format(folder=tmp_path))
    expect(page.locator(".warning")).to_contain_text("run `toolscope replay` with --logs")
    assert not (tmp_path / "ran").exists()


def test_the_loops(page, visit, reported):
    report = reported("report")
    visit("loops")
    expect(page.locator(".title")).to_contain_text(
        f"{report['loop_count']} loops wasted {report['wasted_tokens']:,}"
    )
    settle(page)
    wasted = column(page.locator("table", has_text="Rounds"), "Wasted")
    assert wasted == [number(loop["wasted_tokens"]) for loop in report["loops"][:10]]


def test_compare_leads_with_the_commands_conclusion(page, visit, printed):
    visit("compare", a="v2.3", b="v2.4")
    conclusion = page.locator(".conclusion")
    expect(conclusion).to_contain_text("Worse")
    assert printed("diff", "v2.3", "v2.4").startswith(conclusion.inner_text())
    choose(page, "Experiment", "cut")
    expect(conclusion).to_contain_text("Better")
    assert printed("diff", "--experiment", "cut").startswith(conclusion.inner_text())
    expect(box(page, "Variant A")).to_have_count(0)
    page.go_back()
    expect(conclusion).to_contain_text("Worse")


def test_the_command_that_a_fix_shows_makes_the_change_that_it_shows(
    page, visit, cli, server, tmp_path, monkeypatch
):
    steps = [("Read", text(12_000 + n)) for n in range(30)]
    server.store.append(list(run("own", steps, model="claude-opus-4-1", service="claude_code")))
    visit(service="claude_code")
    fix = page.locator(".finding", has=page.locator(".command")).first
    _, *arguments = shlex.split(fix.locator(".command").inner_text())
    assert arguments[2:] == ["--service=claude_code", "--store=store"]
    done = json.loads(cli(*arguments[:-1], "--store", server.store.location, "--yes", "--json"))
    expect(fix.locator(".amount")).to_contain_text(dollars(done["predicted_saving_usd"]))


def test_an_applied_change_shows_its_promise_and_is_marked_on_the_trend(page, visit, reported, server):
    for n in range(16):
        steps = [("Read", text((9000 if n < 8 else 4000) + 100 * n))] + [
            ("Edit", text(k)) for k in range(4 + n % 4)
        ]
        start = time.time_ns() - (16 - n) * DAY + DAY // 2
        server.store.append(list(run(f"day-{n}", steps, start=start, service="codex_cli")))
    with applied.changing_history(server.store) as history:
        when = applied.now() - timedelta(days=8)
        history.append(applied.AppliedChange(["codex-cap"], "codex", when, False, [], 1.0, 0.4))
    (change,) = reported("report", "--service", "codex_cli")["applied"]
    visit(service="codex_cli")
    shown = page.locator(".finding", has_text="Promised")
    expect(shown.locator(".against strong")).to_have_text(["40%", percent(change["realised_share"]["value"])])
    expect(shown).to_contain_text(change["sentence"])
    expect(
        page.locator(".stVegaLiteChart").get_by_text(f"codex-cap applied {when.day} {when:%b}")
    ).to_be_visible()


@pytest.mark.parametrize(
    "path", ["", "tools", "tasks", "replay", "loops", "compare", f"tasks?task={SESSION}&"]
)
def test_nothing_is_wider_than_a_phone(page, server, path):
    page.set_viewport_size({"width": 390, "height": 800})
    try:
        page.goto(f"{server.url}/{path}")
        settle(page)
        outside = """[...document.querySelectorAll('.stMain :is(.card, .finding, .bill, .role-axis-label text)')]
            .filter(shown => shown.getAttribute('opacity') !== '0' && shown.getBoundingClientRect().right > 390 - 15)
            .map(shown => shown.textContent)"""
        assert page.evaluate(outside) == []
    finally:
        page.set_viewport_size({"width": 1280, "height": 900})
