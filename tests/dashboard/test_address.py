"""Controls, URL and figures agree, whatever the reader does and whatever data arrives."""

import json
import os
import random
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from made_up import ODD_TASK, orders, run, text
from msgspec.structs import replace
from peers import until
from playwright.sync_api import expect
from using import box, card, choose, click, exact, parameters, piece, rows, settle

import toolscope
from toolscope.figures import rounded
from toolscope.records import Arguments, ToolCall
from toolscope.report.build import build_report
from toolscope.settings import Settings
from toolscope.store.queries import Selection
from toolscope.store.queries.filters import make_filter

pytestmark = pytest.mark.outside

FILTERS = {
    "since": ("All time", "7d", "30d"),
    "until": ("Now", "24h"),
    "variant": ("All variants", "v2.3", "v2.4", "(none)"),
    "service": ("All services", "support"),
    "model": ("All models", "gpt-4.1"),
}
TABS = ("Overview", "Tools", "Tasks", "Loops", "Compare")


def test_a_filter_stays_in_its_box_from_page_to_page_and_can_be_cleared(page, visit):
    visit()
    choose(page, "Variant", "v2.4")
    choose(page, "Since", "30d")
    for tab in ("Tools", "Overview", "Tasks", "Overview"):
        click(page, tab)
        settle(page)
        expect(box(page, "Variant")).to_have_value("v2.4")
        expect(box(page, "Since")).to_have_value("30d")
    choose(page, "Variant", "All variants")
    click(page, "Tasks")
    expect(page.locator(".title")).to_contain_text("84 tasks")
    assert parameters(page) == {"since": "30d"}


def test_a_value_that_the_store_lacks_stays_a_filter(page, visit):
    visit("tools", variant="gone", since="90m")
    expect(page.get_by_text("No task matches the filter")).to_contain_text("variant gone")
    expect(box(page, "Since")).to_have_value("90m")
    visit("tools", since="soon")
    expect(page.locator(".warning")).to_contain_text("'soon' is not a time")
    choose(page, "Since", "All time")
    expect(rows(page).first).to_contain_text("list_orders")


def test_a_running_task_grows_as_it_gains_sub_agents(page, visit, server):
    def arrives(context, at):
        steps = [("lookup", text(500)), ("read", text(700))]
        server.store.append(list(run("live", steps, context=context, start=at * 10**15, outcome=None)))

    arrives("main", 1)
    arrives("first", 2)
    visit("tasks", task="live")
    expect(card(page, "Tool calls")).to_have_text("4")
    arrives("second", 3)
    expect(card(page, "Tool calls")).to_have_text("6")
    settle(page)
    expect(box(page, "Context")).to_have_value("All contexts")
    expect(page.locator(".stVegaLiteChart .marks")).to_be_visible()
    assert parameters(page) == {"task": "live"}


def test_a_what_if_of_three_fields_outlasts_paging(page, visit):
    visit("tools", tool="list_orders", what_if="drop", drop=["notes", "address"])
    choose(page, "Fields", "items")
    settle(page)
    saved = card(page, "Tokens saved").inner_text()
    click(page, "Next")
    expect(page.locator(".pager")).to_contain_text("11–20")
    expect(card(page, "Tokens saved")).to_have_text(saved)
    assert parse_qs(urlsplit(page.url).query)["drop"] == ["notes", "address", "items"]


def test_compare_picks_related_variants_and_keeps_them(page, visit, server):
    def arrives(variant):
        server.store.append(list(run("other", [], variant=variant, service=variant, start=time.time_ns())))

    arrives("unrelated")
    visit("tools")
    click(page, "Compare")
    expect(box(page, "Variant B")).to_have_value("v2.3")  # it ran a task that (none) ran too
    choose(page, "Variant B", "v2.4")
    arrives("newer")
    box(page, "Variant").click()
    expect(page.get_by_role("option", name="newer")).to_be_visible()
    page.keyboard.press("Escape")
    expect(box(page, "Variant B")).to_have_value("v2.4")
    assert parameters(page) == {"a": "(none)", "b": "v2.4"}
    page.go_back()
    expect(box(page, "Variant B")).to_have_value("v2.3")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Tools")


def test_the_variant_filter_chooses_a_tasks_run(page, visit):
    visit("tasks", task=ODD_TASK, task_variant="")
    expect(card(page, "Tool calls")).to_have_text("4")
    choose(page, "Variant", "v2.3")
    expect(card(page, "Tool calls")).to_have_text("1")
    choose(page, "Variant", "v2.4")
    expect(page.locator(".warning")).to_contain_text("in variant v2.4")
    expect(rows(page)).to_have_count(2)


def test_no_hidden_task_narrows_a_search(page, visit):
    visit("tasks", variant="v2.3", q="=1+1")
    click(page, ODD_TASK)
    choose(page, "Variant", "All variants")
    search = page.get_by_placeholder("Search task ids")
    expect(search).to_have_value(ODD_TASK)
    search.fill("ticket-100")
    search.press("Enter")
    expect(rows(page)).to_have_count(10)


def test_back_returns_to_the_place_in_a_list(page, visit):
    page.set_viewport_size({"width": 1280, "height": 500})
    visit("tasks", page=2)
    settle(page)
    last = rows(page).last.get_by_role("link")
    task_id = last.inner_text()
    last.click()
    expect(page.locator("h1")).to_have_text(task_id)
    page.go_back()
    expect(page.get_by_role("link", name=task_id)).to_be_in_viewport()
    page.set_viewport_size({"width": 1280, "height": 900})


def test_back_undoes_one_choice_at_a_time(page, visit):
    visit("tasks", page=2)
    settle(page)
    search = page.get_by_placeholder("Search task ids")
    search.fill("ticket-10")
    search.press("Enter")
    expect(page.locator(".pager")).to_contain_text("1–25 of 84")
    choose(page, "Variant", "v2.4")
    expect(page.locator(".pager")).to_contain_text("1–25 of 36")
    page.go_back()
    expect(page.locator(".pager")).to_contain_text("1–25 of 84")
    page.go_back()
    expect(page.locator(".pager")).to_contain_text("26–50 of 86")
    expect(search).to_have_value("")
    assert parameters(page) == {"page": "2"}
    page.go_forward()
    expect(search).to_have_value("ticket-10")


@pytest.mark.parametrize("held_ms", [0, 900])
def test_a_search_without_enter_outlasts_a_click_on_a_header(page, visit, held_ms):
    visit("tasks")
    settle(page)
    page.get_by_placeholder("Search task ids").press_sequentially("ticket-100")
    page.get_by_role("link", name="Task", exact=True).click(delay=held_ms)
    expect(rows(page).locator("td:first-child")).to_have_text([f"ticket-{1000 + n}" for n in range(10)])
    assert parameters(page) == {"q": "ticket-100", "sort": "task_id", "order": "asc"}


def test_a_missing_name_an_empty_one_and_their_look_alikes_stay_apart(page, visit, server):
    for size, value in enumerate(("", "(not set)"), 1):
        server.store.append(list(run(f"t{size}", [("a", text(size))] * size, labels=(("team", value),))))
    helper = run(
        "two  spaces", [("b", text(5))], variant="(none)", context="(none)", start=10**15, outcome=None
    )
    server.store.append(
        [*run("two  spaces", [("a", text(9))] * 2, variant="(none)", context="main"), *helper]
    )

    visit(by="team")
    groups = page.locator("table", has_text="Per task").locator("tbody td:first-child")
    expect(groups).to_have_text(["(not set)", '"(not set)"', "(empty)"])
    click(page, "(empty)")
    expect(page.get_by_text("in 2 model calls")).to_be_visible()

    visit("tasks")
    choose(page, "Variant", '"(none)"')
    expect(rows(page)).to_have_count(1)
    rows(page).get_by_role("link").click()
    expect(card(page, "Tool calls")).to_have_text("3")
    assert page.locator("h1").inner_text() == "two  spaces"
    click(page, "(none)")
    expect(card(page, "Tool calls")).to_have_text("1")


def test_labels_offer_only_choices_that_make_a_view(page, visit, server):
    for team in "abc":
        server.store.append(list(run(team, [], labels=(("region", team * 2), ("team", team)))))
    visit("tasks")
    settle(page)
    box(page, "Labels").click()
    expect(page.get_by_role("option")).to_have_text([re.compile("^(region|team)=")] * 6)
    page.get_by_role("option", name="team=b").click()
    expect(page.get_by_role("option")).to_have_text([re.compile("^region=")] * 3)
    expect(rows(page)).to_have_count(1)


def test_an_operation_in_the_bill_leads_to_its_calls(page, visit, server):
    records = run("ops", [("shell", text(90_000 + n)) for n in range(9)], service="ops")
    server.store.append(
        [
            replace(one, arguments=Arguments(n, operation="grep" if n % 3 else "cat"))
            if isinstance(one, ToolCall)
            else one
            for n, one in enumerate(records)
        ]
    )
    visit(service="ops")
    piece(page, "cat").click()
    expect(page.locator("table", has_text="Chars").locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("heading", name="Operations")).to_be_in_viewport()
    assert parameters(page) == {"service": "ops", "tool": "shell", "operation": "cat"}


def test_fields_with_signs_in_their_names_are_listed_and_can_be_dropped(page, visit, server):
    toolscope.init(store=server.store.location)
    fields = {"Price ($)": 12.5, "Weight (kg)": 3, "Discount %": 5}
    with toolscope.task("priced"):
        toolscope.tool(lambda: json.dumps([fields] * 40), name="catalogue")()
    toolscope.flush()
    visit("tools", tool="catalogue", what_if="drop", drop="Price ($)")
    expect(card(page, "Tokens saved")).to_have_text(re.compile("^[1-9]"))
    listed = page.locator("table", has_text="Field").locator("tbody bdi").all_inner_texts()
    assert sorted(listed) == sorted(fields)


def test_compare_names_the_filter_that_hides_a_variant(page, visit):
    visit("compare", a="v2.3", b="v2.4", since="24h")
    expect(page.locator(".warning")).to_contain_text(re.compile(r"matches the filter \(since .*variant v2.3"))


def test_a_new_price_needs_no_restart(page, visit, server):
    server.store.append(list(run("own", [("lookup", text(500))], model="our-model")))
    visit(model="our-model")
    expect(card(page, "Cost")).to_have_text("–")
    settings = server.folder / "toolscope.toml"
    settings.write_text('[prices."our-model"]\ninput = 1000\noutput = 0\n')
    try:
        expect(card(page, "Cost")).to_have_text("$3.57")
    finally:
        settings.unlink()


def agree(page, store):
    """Each control shows the URL's value, and the figures are those that the URL's filter gives."""
    settle(page)
    given, path = parameters(page), urlsplit(page.url).path.strip("/")
    for name, (everything, *_) in FILTERS.items():
        expect(box(page, name.capitalize())).to_have_value(given.get(name, everything))
    expect(page.locator("nav a[aria-current]")).to_have_text(path.capitalize() or "Overview")
    named = {name: value.replace("(none)", "") for name, value in given.items()}
    filters = {name: named[name] for name in FILTERS if name in named}
    if "task" in given:
        filters = {"task": given["task"], "variant": named.get("variant", named.get("task_variant"))}
    elif path == "compare":
        filters["variant"] = named.get("b")
    with store.reading() as reader:
        report = build_report(Selection(reader, make_filter(**filters)), Settings())
    view = page.locator(".st-key-view")
    tools = {row["tool"]: row for row in report["tools"]}
    if not report["tasks"]["total"] or given.get("tool", "") not in (*tools, ""):
        expect(view).to_contain_text(re.compile("No task|no task"))
    elif "tool" in given:
        expect(card(page, "Calls")).to_have_text(f"{tools[given['tool']]['calls']:,}")
    elif "task" in given or not path:
        expect(card(page, "Input tokens")).to_have_text(rounded(report["input_tokens"]))
        until(lambda: exact(card(page, "Input tokens")) == f"{report['input_tokens']:,}")
    elif path == "tools":
        expect(view).to_contain_text(f"{report['tools'][0]['carried_tokens']:,}")
    elif path == "tasks":
        outcome = given.get("outcome")
        expect(box(page, "Outcome")).to_have_value(outcome or "All outcomes")
        expect(page.get_by_placeholder("Search task ids")).to_have_value(given.get("q", ""))
        if "q" not in given and report["tasks"][outcome or "total"]:
            expect(page.locator(".title")).to_contain_text(f"Tasks{report['tasks'][outcome or 'total']} task")
    elif path == "loops" and report["loop_count"]:
        expect(view).to_contain_text(f"{report['wasted_tokens']:,}")
    elif path == "compare" and "b" in given and not page.locator(".warning").count():
        expect(box(page, "Variant A")).to_have_value(given["a"])
        expect(box(page, "Variant B")).to_have_value(given["b"])
        expect(view).to_contain_text(f"{report['input_tokens']:,}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DASHBOARD_WALKS", 1))))
def test_a_random_walk(page, visit, server, seed):
    rng = random.Random(seed)
    visit()
    first = page.evaluate("navigation.currentEntry.index")

    def set_a_filter():
        name = rng.choice([*FILTERS, "variant", "variant"])
        choose(page, name.capitalize(), rng.choice(FILTERS[name]))

    def set_an_outcome():
        if box(page, "Outcome").count():
            choose(page, "Outcome", rng.choice(("All outcomes", "resolved", "failed")))

    def open_a_tab():
        click(page, rng.choice(TABS))

    def follow_a_link():
        if links := page.locator(".st-key-view .ts a[href]:not([target]):visible").all():
            rng.choice(links).click()

    def go_back():
        if page.evaluate("navigation.currentEntry.index") > first:
            page.go_back()

    def go_forward():
        page.go_forward()

    def reload():
        before = page.url
        page.reload()
        settle(page)
        assert page.url == before

    def data_arrives():
        before, variant = page.url, rng.choice(("v2.4", f"v3.{rng.randrange(9)}"))
        steps = [("list_orders", orders(rng.randint(500, 9000)))]
        shared = {"variant": variant, "service": "support", "start": time.time_ns()}
        server.store.append(list(run(f"new-{rng.random()}", steps, **shared)))
        agree(page, server.store)
        assert page.url == before or "compare" in before

    steps = [set_a_filter, follow_a_link, open_a_tab] * 3 + [go_back] * 2
    steps += [set_an_outcome, go_forward, reload, data_arrives]
    for _ in range(30):
        step = rng.choice(steps)
        print(step.__name__, "from", page.url)
        settle(page)
        step()
        agree(page, server.store)
