"""Which use of a tool a call was. An operation is a name, such as `git diff` or `.py whole`, and never content."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolscope.measure.known import EXTENSIONS, word_set
from toolscope.measure.names import OTHER as OTHER
from toolscope.measure.names import is_known, placeholder
from toolscope.measure.shell import read_command

NO_ARGUMENTS = "(defaults)"
TYPED_INPUT = "(input)"
MAX_CHARS = 80

_COMMAND_NAMES = ("command", "cmd", "commands", "keystrokes", "script")
_SHELL_TOOL = re.compile(r"bash|shell|terminal|exec|command|cmd|zsh|^run$|^sh$", re.IGNORECASE)
_INPUT_TOOL = re.compile(r"input|stdin|keys|interact|write|send", re.IGNORECASE)
_PATH_NAMES = ("filepath", "path", "file", "filename", "absolutepath", "targetfile", "notebookpath")
_RANGE_NAME = re.compile(
    r"offset|limit|head|tail|pages?|.*range|(?:start|end|from|to|max|num)?lines?.*|start|end"
)
_SEARCH_NAMES = frozenset({"pattern", "regex", "query", "glob", "recursive"})
_WRITE_NAMES = word_set("content contents filetext newstr newstring newtext newsource edits diff patch")
_WRITE_TOOL = re.compile(
    r"write|edit(?!or)|patch|replace(?!_(?:based_)?edit)|insert|delete|create", re.IGNORECASE
)
_EDITOR_COMMANDS = ("create", "str_replace", "insert", "undo_edit")
_ARGUMENT_NAME = re.compile(r"-{0,2}[A-Za-z_][A-Za-z_-]{0,39}\d?")
_NAMED_VALUE = re.compile(r"[A-Za-z][A-Za-z0-9_.:-]{0,39}")


class Declared(NamedTuple):
    """What a wrapped tool's own code says of its arguments."""

    # Of the optional arguments, in the signature's order, as JSON would give them.
    defaults: Mapping[str, Any]
    operation: str | None = None  # the argument whose value names the operation


class Use(NamedTuple):
    operation: str = ""
    reads: str = ""  # the path of the file that the call reads
    writes: bool = False


def plain_name(name: str) -> str:
    """An argument's name in lower case, without `_` and `-`."""
    return name[:64].lower().replace("_", "").replace("-", "")


def use_of(arguments: Any, tool: str, declared: Declared | None, named_by: str | None) -> Use:
    """`named_by` is the argument whose value the user wants as the operation."""
    if not isinstance(arguments, dict):
        if isinstance(arguments, str) and _SHELL_TOOL.search(tool) and tool != "exec":
            return Use(*read_command(arguments, bool(_INPUT_TOOL.search(tool))))
        return Use(writes=bool(_WRITE_TOOL.search(tool)))
    given = _given(arguments, declared)
    named = {plain_name(name): value for name, value in given.items()}
    use = _of_shell(named, tool) or _of_file(named, tool) or Use(_listed(given, declared))
    if named_by is not None and arguments.get(named_by) is not None:
        return use._replace(operation=_named_value(arguments[named_by]))
    return use


def _given(arguments: dict[Any, Any], declared: Declared | None) -> dict[str, Any]:
    """Frameworks fill defaults in, and models in strict mode send null for what they leave out."""
    defaults = declared.defaults if declared else {}
    return {
        name: value
        for name, value in arguments.items()
        if isinstance(name, str) and value is not None and (name not in defaults or defaults[name] != value)
    }


def _of_shell(named: dict[str, Any], tool: str) -> Use | None:
    command = next((named[name] for name in _COMMAND_NAMES if name in named), None)
    # Other tools have a `command` too, and its value may be anything.
    if command is None or not _SHELL_TOOL.search(tool):
        return None
    if str(named.get("isinput")).lower() == "true":
        return Use(TYPED_INPUT)
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return Use(*read_command("\n".join(command) if "commands" in named else command))
    typed = "keystrokes" in named or bool(_INPUT_TOOL.search(tool))
    return Use(*read_command(command, typed)) if isinstance(command, str) else None


def _of_file(named: dict[str, Any], tool: str) -> Use | None:
    path = next((named[name] for name in _PATH_NAMES if name in named), None)
    if not isinstance(path, str) or not path or not _SEARCH_NAMES.isdisjoint(named):
        return None
    extension = posixpath.splitext(path[-256:].replace("\\", "/"))[1].lower()
    if not extension and not re.search(r"read|view|edit|write|open|cat", tool, re.IGNORECASE):
        return None  # a folder, or the path of a URL
    kind = extension if extension[1:] in EXTENSIONS else "file"
    if _WRITE_TOOL.search(tool) or named.get("command") in _EDITOR_COMMANDS or _WRITE_NAMES & named.keys():
        return Use(f"{kind} write", writes=True)
    ranged = any(_RANGE_NAME.fullmatch(name) for name in named)
    return Use(f"{kind} {'range' if ranged else 'whole'}", path)


def _listed(given: dict[str, Any], declared: Declared | None) -> str:
    """Without the tool's signature, a required argument cannot be told from an optional one, so all are named."""
    names = [name for name in declared.defaults if name in given] if declared else sorted(given)
    shown = [name for name in names if _ARGUMENT_NAME.fullmatch(name)]
    listed = ",".join(shown)
    if len(listed) > MAX_CHARS:
        listed = listed[: MAX_CHARS - 2].rpartition(",")[0] + ",…"
    if not listed:
        return OTHER if names else NO_ARGUMENTS
    # A tool that takes any keys may be given people or accounts as keys. Codex's scripts list their tools here.
    known = declared or all(is_known(name) or name.startswith("mcp__") for name in shown)
    return listed if known else placeholder(listed)


def _named_value(value: Any) -> str:
    """The user has said that this argument holds names."""
    text = str(value) if isinstance(value, (str, bool)) else ""
    return text if _NAMED_VALUE.fullmatch(text) and sum(map(str.isdigit, text)) < 4 else OTHER
