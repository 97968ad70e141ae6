"""The docs' snippets run, their commands exist, and their links lead somewhere. test_guides.py runs the guides."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from toolscope.cli import build_app
from toolscope.settings import load_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """(code, whether it needs the reader's own objects)"""
    pattern = rf"(<!-- fragment -->\s*)?^```(?:{language})\n(.*?)^```"
    return [
        (code, bool(mark)) for mark, code in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)
    ]


def commands(page):
    lines = (line for code, _ in blocks(page, "sh|bash") for line in code.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("toolscope ")]


def links(page):
    return re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text())


def settings_files(page):
    return [code for code, fragment in blocks(page, "toml") if not fragment]


def each_page_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@each_page_with(lambda page: not page.name.startswith("guide-") and blocks(page, "python"))
def test_python_snippets_run(page, python):
    for code, _ in blocks(page, "python"):
        compile(code, page.name, "exec")
    if whole := [code for code, fragment in blocks(page, "python") if not fragment]:
        assert "Traceback" not in python("\n".join(whole)).stderr


@each_page_with(commands)
def test_commands_have_these_options_and_those_on_the_demo_run(page, cli, monkeypatch):
    monkeypatch.delenv("TOOLSCOPE_STORE")
    for name, *arguments in commands(page):
        known = {
            option for it in typer.main.get_command(build_app()).commands[name].params for option in it.opts
        }
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        assert {word.split("=")[0] for word in own if word.startswith("--")} <= known
        if name not in ("dashboard", "serve") and (name == "demo" or ".toolscope-demo" in arguments):
            if name != "demo" and not Path(".toolscope-demo").exists():
                cli("demo")
            assert cli(name, *arguments)


@each_page_with(settings_files)
def test_settings_are_valid(page):
    for code in settings_files(page):
        Path("toolscope.toml").write_text(code)
        assert load_settings()


@each_page_with(links)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
