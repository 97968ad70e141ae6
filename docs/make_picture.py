"""Makes the pictures in docs/, as screenshots of the dashboard.

Run `python docs/make_picture.py LOGS`, where LOGS is a folder of Claude Code's logs. It needs Chromium, and what
`make setup` installs.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

TOOLSCOPE = [sys.executable, "-m", "toolscope"]


def save(page: Page, name: str, first: str, last: str) -> None:
    """The page from the top of one element to the bottom of another."""
    page.locator(last).first.wait_for()
    page.locator('.stApp[data-test-script-state="notRunning"]').wait_for()
    page.mouse.move(0, 0)
    page.wait_for_timeout(2000)  # charts are drawn after the page is
    start, end = (page.locator(selector).first.bounding_box() for selector in (first, last))
    top, bottom = start["y"] - 6, end["y"] + end["height"] + 6
    clip = {"x": 24, "y": top, "width": 1232, "height": bottom - top}
    page.screenshot(path=Path(__file__).with_name(name), clip=clip)


def photograph(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1400}, device_scale_factor=1.5)
        page.goto(url)
        save(page, "overview.png", ".cards", ".bill")
        page.locator(".heading", has_text="The costliest task").last.get_by_role("link").click()
        page.locator(".st-key-picture_bar").wait_for()
        save(page, "task.png", ".title", ".legend + .notes")
        page.goto(f"{url}/replay")
        save(page, "replay.png", ".st-key-replay_bar", ".stHorizontalBlock:has(p.choices)")


def main(logs: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        # Neither the settings nor the store of whoever runs this may show in the pictures.
        apart = {"cwd": folder, "env": {"HOME": folder, "PATH": os.environ["PATH"]}}
        subprocess.run([*TOOLSCOPE, "import", Path(logs).resolve()], check=True, **apart)
        command = [*TOOLSCOPE, "dashboard", "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **apart) as dashboard:
            try:
                dashboard.stdout.readline()  # it says where it listens
                photograph(f"http://127.0.0.1:{port}")
            finally:
                dashboard.kill()


if __name__ == "__main__":
    main(sys.argv[1])
