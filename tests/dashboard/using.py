"""What a reader does in the browser, and what they see."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

_STILL = """() => new Promise(done => {
    let still = 0;
    const timer = setInterval(() => {
        const idle = document.querySelector('.stApp[data-test-script-state="notRunning"] .ts h1, '
            + '.stApp[data-test-script-state="notRunning"] .ts .card');
        still = idle && !document.querySelector('[data-testid^="stSkeleton"]') ? still + 1 : 0;
        if (still > 4) { clearInterval(timer); done(true); }
    }, 40);
})"""


def parameters(page):
    return dict(parse_qsl(urlsplit(page.url).query, keep_blank_values=True))


def settle(page):
    page.wait_for_function(_STILL)


def card(page, label):
    return page.locator(".card").filter(has=page.get_by_text(label, exact=True)).locator(".value")


def click(page, name):
    settle(page)
    page.get_by_role("link", name=name, exact=True).first.click()


def box(page, label):
    return page.get_by_role("combobox", name=label, exact=True)


def choose(page, label, option):
    settle(page)
    box(page, label).scroll_into_view_if_needed()
    # A scroll closes a menu, and its event comes a frame later.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box(page, label).click()
    page.get_by_role("option", name=option, exact=True).click()
    if page.locator(".stMultiSelect").filter(has=box(page, label)).count():
        page.get_by_role("listbox").first.wait_for()
        page.mouse.click(2, 2)  # outside the list, which closes it
    expect(page.get_by_role("listbox")).to_have_count(0)


def rows(page):
    return page.locator(".ts tbody tr")


def piece(page, label):
    """Of the picture of the bill."""
    return page.locator(".bill .piece").filter(has=page.get_by_text(label, exact=True)).first


def exact(locator):
    """A headline figure in full: its tooltip if it is rounded."""
    titled = locator.locator("[title]")
    return titled.get_attribute("title") if titled.count() else locator.inner_text()


def column(table, label):
    return table.locator(f'td[data-label="{label}"]').all_inner_texts()
