"""Every view, in Chromium."""

import csv
import re

import duckdb
import pytest
from made_up import ODD_TASK, ODD_TOOL, long_task, run, text
from playwright.sync_api import expect
from using import box, card, choose, click, parameters, piece, rows, settle

pytestmark = pytest.mark.outside


def test_from_the_bill_to_the_tool_the_task_and_the_fix(page, visit, reported):
    report = reported("report")
    visit()
    expect(card(page, "Input tokens per resolved task")).to_have_text(
        f"{report['input_tokens_per_resolved_task']:,}"
    )
    expect(page.locator(".card.lead .badge.bad")).to_contain_text("+")
    expect(page.locator(".stVegaLiteChart .marks")).to_have_count(2)
    assert not page.get_by_text("Deploy").count()

    piece(page, "list_orders").click()
    expect(page.locator("h1")).to_have_text("list_orders")
    expect(page.get_by_text("budget 2,000", exact=True)).to_be_visible()
    expect(page.get_by_text("Time (UTC), by day")).to_be_visible()
    expect(page.locator("table", has_text="Field").locator("tbody tr").first).to_contain_text("notes")
    worst = page.locator("table", has_text="Chars").locator("tbody").get_by_role("link").first
    task_id = worst.inner_text()
    worst.click()
    expect(page.locator("h1")).to_have_text(task_id)
    expect(page.get_by_text(re.compile("^list_orders: .* tokens, sent"))).to_be_visible()
    expect(page.locator(".finding", has_text="list_orders").first).to_contain_text("guard.")

    page.go_back()
    expect(page.locator("h1")).to_have_text("list_orders")


def test_what_if_agrees_with_the_command_and_is_in_the_url(page, visit, reported):
    changes = ("--what-if", "list_orders:cap=700", "--what-if", "list_orders:drop=notes")
    capped, dropped = (f"{row['saving_tokens']:,}" for row in reported("report", *changes)["what_if"])
    visit("tools", tool="list_orders")
    page.get_by_label("At most, in tokens").fill("700")
    page.keyboard.press("Enter")
    expect(card(page, "Tokens saved")).to_have_text(capped)
    choose(page, "Change", "drop")
    choose(page, "Fields", "notes")
    expect(card(page, "Tokens saved")).to_have_text(dropped)
    choose(page, "Change", "cap")
    expect(page.get_by_label("At most, in tokens")).to_have_value("700")
    expect(card(page, "Tokens saved")).to_have_text(capped)
    choose(page, "Change", "drop")
    expect(card(page, "Tokens saved")).to_have_text(dropped)
    expect(page).not_to_have_url(re.compile("cap="))  # it leaves the URL only when the page's run has ended
    assert parameters(page) == {"tool": "list_orders", "what_if": "drop", "drop": "notes"}
    page.reload()
    expect(card(page, "Tokens saved")).to_have_text(dropped)


def test_filters_hold_across_views(page, visit, reported):
    visit("tools")
    expect(rows(page).first).to_contain_text("bloated")
    choose(page, "Variant", "v2.4")
    choose(page, "Since", "30d")
    choose(page, "Service", "support")
    choose(page, "Model", "gpt-4.1")
    expect(page.get_by_role("link", name="Loops")).to_have_attribute("href", re.compile("model="))
    click(page, "Loops")
    expect(rows(page)).to_have_count(reported("report", "--variant", "v2.4")["loop_count"])
    expect(rows(page).first).to_contain_text(re.compile("track_parcel.*silent truncation.*ticket-"))
    assert parameters(page) == {"variant": "v2.4", "since": "30d", "service": "support", "model": "gpt-4.1"}
    rows(page).first.get_by_role("link", name="ticket-").click()
    expect(page.get_by_text("Loop of 7 calls: silent truncation")).to_be_visible()
    click(page, "Tasks")
    expect(page.locator(".title")).to_contain_text("36 tasks")
    choose(page, "Variant", "(none)")
    expect(page.get_by_text("No task matches the filter")).to_contain_text("variant (none)")
    click(page, "Overview")
    click(page, "Clear the filters")
    expect(card(page, "Resolve rate")).to_be_visible()
    expect(box(page, "Variant")).to_have_value("All variants")


def test_tasks_sort_page_search_and_download(page, visit):
    visit("tasks", page="junk", sort="junk")
    click(page, "Task")
    expect(rows(page).nth(2)).to_contain_text("ticket-1000")
    click(page, "Next")
    expect(rows(page).first).to_contain_text("ticket-1023")
    page.reload()
    expect(page.locator(".pager")).to_contain_text("26–50 of 86")
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        saved = list(csv.DictReader(file))
    assert len(saved) == 86 and saved[0]["task_id"] == f"'{ODD_TASK}"
    assert {"unpriced", "model_calls_without_usage", "dropped"} <= saved[0].keys()

    page.get_by_placeholder("Search task ids").fill("TICKET-100")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(10)
    choose(page, "Outcome", "failed")
    expect(rows(page).filter(has_text="resolved")).to_have_count(0)
    expect(rows(page).filter(has_text="ticket-1005")).to_have_count(1)
    assert parameters(page) == {"sort": "task_id", "order": "asc", "q": "TICKET-100", "outcome": "failed"}


def test_compare_agrees_with_the_command(page, visit, reported):
    change = reported("diff", "v2.3", "v2.4")["input_tokens_per_resolved_task_change"]
    visit("compare", b="v2.4")
    choose(page, "Variant A", "(none)")
    expect(page.locator(".card").first).to_contain_text("too few tasks")
    choose(page, "Variant A", "v2.3")
    said = (
        f"clearly higher {change['value']:+.0%} (95% interval {change['low']:+.0%} to {change['high']:+.0%})"
    )
    expect(page.locator(".card").first).to_contain_text(said)


def test_an_alerts_link_opens_its_task_and_names_stay_text(page, visit):
    visit("tasks", task=ODD_TASK, variant="")
    expect(page.locator("h1")).to_have_text(ODD_TASK)
    expect(card(page, "Tool calls")).to_have_text("4")
    click(page, ODD_TOOL)
    expect(page.locator("h1")).to_have_text(ODD_TOOL)
    settle(page)
    assert not page.locator(".stMain :is(img, b, .katex, a[href=x])").count()

    visit("tasks", task=ODD_TASK)
    expect(rows(page)).to_have_count(2)
    rows(page).filter(has_text="v2.3").get_by_role("link").click()
    expect(card(page, "Tool calls")).to_have_text("1")
    visit("tasks", task="**gone**")
    expect(page.locator(".warning")).to_contain_text("There is no task '**gone**'")


def test_a_task_of_5000_calls_draws_and_opens_by_context(page, visit, server):
    helper = run("long", [("lookup", text(500))], context="helper", start=10**15, outcome=None)
    server.store.append([*long_task(context="main"), *helper])
    visit("tasks", task="long")
    expect(page.get_by_text("5,003 model calls are thinned")).to_be_visible()
    expect(page.locator(".stVegaLiteChart .marks")).to_be_visible()
    expect(page.locator(".pager")).to_contain_text("1–25 of 5,001")
    choose(page, "Context", "helper")
    expect(page.locator("table", has_text="Chars").locator("tbody tr")).to_have_count(1)
    assert parameters(page)["context"] == "helper"


def test_it_follows_a_writer_and_leaves_typing_alone(page, visit, server):
    server.store.database.unlink()
    visit("tasks")
    expect(page.get_by_text(f"toolscope import path/to/logs --store {server.store.location}")).to_be_visible()
    server.store.append(list(run("first", [])))
    expect(rows(page)).to_have_count(1)
    search = page.get_by_placeholder("Search task ids")
    search.press_sequentially("half a wo")
    server.store.append(list(run("second", [])))
    expect(rows(page)).to_have_count(2)
    expect(search).to_be_focused()
    expect(search).to_have_value("half a wo")
    search.clear()
    page.get_by_role("combobox", name="Outcome").click()
    server.store.append(list(run("third", [])))
    expect(rows(page)).to_have_count(3)
    expect(page.get_by_role("option", name="failed")).to_be_visible()


def test_a_locked_or_damaged_store_says_so_and_recovers(page, visit, server):
    with server.store.locked():
        held = duckdb.connect(str(server.store.database))
    with held:
        visit()
        expect(page.locator(".warning")).to_contain_text("another program holds it open")
    expect(card(page, "Resolve rate")).to_be_visible()
    with server.store.locked():
        server.store.database.write_bytes(b"not a database" * 1000)
    expect(page.locator(".warning")).to_contain_text("If it is damaged")


def test_the_html_file_opens_offline(page, cli, server, tmp_path):
    cli("report", "--html", "report.html", "--store", server.store.location)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_text("Loop of 7 calls: silent truncation").first).to_be_visible()
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
