"""The docs' snippets run, their commands exist, and their links lead somewhere. test_guides.py runs the guides."""

import re
import shlex
from functools import cache
from itertools import product
from pathlib import Path

import msgspec
import pytest
import typer

from toolscope.cli import build_app
from toolscope.settings import Settings, load_settings
from toolscope.store.schema import ROW_TABLES

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"])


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


@cache
def options_by_command():
    group = typer.main.get_command(build_app())
    return {
        name: {option for parameter in command.params for option in parameter.opts}
        for name, command in group.commands.items()
    }


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def each_page_with(find):
    return pytest.mark.parametrize(
        "page", list(filter(find, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
    )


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
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        assert {word.split("=")[0] for word in own if word.startswith("--")} <= options_by_command()[name]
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
            assert anchor in map(anchor_of, headings), f"{path}#{anchor}"


def test_every_command_option_and_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    names = {*options_by_command(), *(field.name for field in msgspec.structs.fields(Settings))}
    names |= {option for options in options_by_command().values() for option in options if option[:2] == "--"}
    assert [name for name in names if not re.search(rf"[`\[ ]{name}\b", manual)] == []


def test_the_documented_columns_exist():
    section = (ROOT / "docs/store.md").read_text().split("## Tables")[1].split("\n## ")[0]
    documented = set()
    for block in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        header, _, *rows = (line.split("|")[1:3] for line in block.splitlines())
        for first, second in rows:
            tables, columns = (first, second) if header[0].strip() == "Table" else (header[0], first)
            documented |= set(product(re.findall(r"`(\w+)`", tables), re.findall(r"`(\w+)`", columns)))
    assert len(documented) > 100
    assert [(table, column) for table, column in documented if column not in ROW_TABLES[table]] == []
