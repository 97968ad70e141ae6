"""Reads a shell command far enough to name its program, and to see which file it reads or writes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from toolscope.measure.known import PROGRAMS, word_set
from toolscope.measure.names import is_known, placeholder

# The program stands near the start, so a long script is not read to its end.
_READ_CHARS = 4000
_MAX_NESTING = 3
_SCRIPT = "script"

# `shlex` cannot tell a quoted `|` from a pipe, and refuses the unbalanced quotes of a cut or a here-document.
_TOKEN = re.compile(
    r"""\\\n|\#[^\n]*|(?P<test>\[\[ .*?(?: \]\]|\Z)|\(\(.*?(?:\)\)|\Z))"""
    r"""|(?P<redirect>\d*(?:&>>?|>>?[&|]?|<<<|<<-?|<&?))|(?P<end>&&|\|\||[;&|()\n])"""
    r"""|(?P<word>(?:\$'(?:\\.|[^'\\])*'?|\$\{[^}]*\}?|'[^']*'?|"(?:\\.|[^"\\])*"?|`[^`]*`?|"""
    r"""(?:\$|(?<==))\((?:[^()]|\([^()]*\))*\)?|\\.|[^\s;&|()<>'"`\\])+)""",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'?|"((?:\\.|[^"\\])*)"?|\\(.)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+(?:\[[^]]*\])?\+?=")
_PROGRAM = re.compile(r"[a-z][a-z0-9+_-]{0,23}")
_VERSIONED = re.compile(r"(python|pip|ruby|perl|php|gcc|g\+\+|clang)-?[\d.]*")
_INSTALLED = re.compile(r"(?:^|/)\.?s?bin/[^/]+$")


_SHELLS = word_set("sh bash zsh dash ksh fish")
# These print little or nothing, so they name a command only when nothing else does.
_PREPARING = word_set(
    "cd pushd popd export unset set source . alias umask ulimit trap echo printf true : sleep mkdir touch chmod "
    "clear test [ [[ for select case done fi esac } read local declare"
)
_KEYWORDS = word_set("if then else elif while until do ! {")
# Programs that run another, each with those of its options that take a value.
_WRAPPERS = {
    "sudo": word_set("-u -g -C -D -h -p -U -R -T -r -t --user --group --chdir --host --prompt"),
    "env": word_set("-u -C --unset --chdir"),
    "timeout": word_set("-s -k --signal --kill-after"),
    "nice": word_set("-n"),
    "xargs": word_set("-n -I -P -L -d -a -s"),
    "npx": word_set("-p --package"),
    "uvx": word_set("--from --with --python -p"),
    **dict.fromkeys(word_set("time nohup command exec builtin stdbuf setsid bunx xvfb-run"), frozenset()),
}
_RUNNERS = {
    **dict.fromkeys(word_set("uv poetry pipenv pdm hatch conda mamba micromamba pipx"), "run"),
    **dict.fromkeys(word_set("bundle pnpm"), "exec"),
}
_RUNNER_OPTIONS = word_set(
    "-n --name -p --prefix --python --with --group --extra --project --directory --package"
)
# Options with a value that may stand before a sub-command, as in `git -C repo diff`.
_GLOBAL_OPTIONS = word_set(
    "-C -c -n -H -R -w --git-dir --work-tree --namespace --context --kubeconfig --prefix --filter --repo --cwd"
)
# Only listed words become part of a name, since the word after a program is as often a value.
_SUBCOMMANDS = word_set(
    "add api apply audit bench bisect blame branch build cat-file check checkout cherry-pick ci clean clippy clone "
    "commit compile compose config credo delete deps describe diff doc download exec fetch fmt format freeze generate "
    "get grep images info init inspect install issue lint list lock log logs ls ls-files ls-tree merge mod mv "
    "outdated package plan pr ps publish pull push rebase reflog release remote remove repo reset restart restore "
    "rev-list rev-parse revert rm rollout run search shortlog show start stash status stop submodule switch sync tag "
    "test top tree uninstall update upgrade validate verify vet view workflow worktree"
)
_WITH_SUBCOMMANDS = word_set(
    "git gh hg svn jj npm pnpm yarn bun deno pip uv poetry conda cargo go mix dotnet mvn gradle docker podman "
    "kubectl helm terraform apt apt-get brew systemctl ruff"
)
_KNOWN_MODULES = word_set("pytest unittest pip mypy ruff black flake8 pylint coverage tox venv build")
_READERS = word_set("cat head tail sed nl bat less more")
_READER_OPTIONS = {"sed": ("-e",), "head": ("-n", "-c"), "tail": ("-n", "-c")}
_WRITERS = word_set("tee patch apply_patch cp mv rm touch")


class Command(NamedTuple):
    operation: str
    reads: str  # the one file whose text it prints, if there is one
    writes: bool


class _Simple(NamedTuple):
    """One program with its arguments, between two of the shell's operators."""

    words: list[str]
    writes_to_file: bool
    past_options: bool = False  # its first word follows a wrapper's options, and may be the value of one


def read_command(command: str | Sequence[str], typed: bool = False) -> Command:
    """`command` is a script, or a program and its arguments. What is `typed` may answer a program's prompt."""
    parts = _simple_commands(command) if isinstance(command, str) else [_Simple(list(command), False)]
    runs = [run for part in parts for run in _unwrapped(part, _MAX_NESTING)]
    working = [run for run in runs if run.words[0] not in _PREPARING]
    named = working or [run for run in runs if run.words[0] != "cd"] or runs
    writes = any(run.writes_to_file or _edits(run.words) for run in runs)
    files = {_file_read(run.words) for run in working} - {""}
    reads = len(files) == 1 and not writes and all(run.words[0] in _READERS for run in working)
    return Command(_name(named[0], typed) if named else "", files.pop() if reads else "", writes)


def _name(run: _Simple, typed: bool) -> str:
    program, *arguments = run.words
    if program in PROGRAMS or program in _PREPARING or program in _WRAPPERS or program == _SCRIPT:
        return _operation(run.words)
    # A password recurs across tasks too. It stands alone, or among other plain words.
    if typed:
        used_as_program = any(word.startswith(("-", "/", "./")) for word in arguments)
    else:
        is_phrase = len(arguments) > 1 and all(map(_is_plain_word, arguments))
        used_as_program = bool(arguments) and not is_phrase
    return placeholder(program, counts=used_as_program and not run.past_options)


def _is_plain_word(word: str) -> bool:
    return word.isalpha() and word not in _SUBCOMMANDS and not is_known(word)


def _simple_commands(script: str) -> Iterator[_Simple]:
    words: list[str] = []
    redirect, writes, has_document = "", False, False
    for token in _TOKEN.finditer(script, 0, _READ_CHARS):
        if token.end() == _READ_CHARS:
            break
        if token["test"]:
            words.append("[[")  # what is inside are values, whatever operators stand between them
        elif token["redirect"]:
            redirect = token["redirect"]
            has_document = has_document or redirect.lstrip("0123456789") in ("<<", "<<-")
        elif token["word"] and redirect:
            to_file = ">" in redirect and not redirect.endswith("&") and not token["word"].startswith("/dev/")
            redirect, writes = "", writes or to_file
        elif token["word"]:
            words.append(_QUOTED.sub(lambda found: found[found.lastindex or 0], token["word"]))
        elif token["end"]:
            yield _Simple(words, writes)
            words, redirect, writes = [], "", False
            if has_document and token["end"] == "\n":
                return  # what follows is the here-document's text
    yield _Simple(words, writes)


def _unwrapped(simple: _Simple, depth: int) -> Iterator[_Simple]:
    """The commands that really run, past assignments, wrappers and `bash -c`. Each starts with a plain name."""
    words, past_options = simple.words, False
    while words:
        if words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0]):
            words = words[1:]
            continue
        program, rest = _program(words[0]), words[1:]
        if program in _WRAPPERS:
            inner = _past_options(rest, _WRAPPERS[program])
            if program == "timeout":
                inner = inner[1:]  # its duration
        elif rest and _RUNNERS.get(program) == rest[0]:
            inner = _past_options(rest[1:], _RUNNER_OPTIONS)
        else:
            inner = rest[1:] if program == "python" and rest[:1] == ["-m"] else []
            inner = inner if inner and inner[0] in _KNOWN_MODULES else []
        if inner:
            past_options = words[-len(inner) - 1].startswith("-")
            words = inner
        elif program in _SHELLS and depth and len(rest) > 1 and re.fullmatch(r"-\w*c", rest[-2]):
            for part in _simple_commands(rest[-1]):
                yield from _unwrapped(part, depth - 1)
            return
        else:
            yield _Simple([program, *rest], simple.writes_to_file, past_options)
            return


def _program(word: str) -> str:
    """A script of the user's own is not named, since its name is a path."""
    if word in _PREPARING:
        return word
    name = word.rpartition("/")[2]
    if versioned := _VERSIONED.fullmatch(name):
        return versioned[1]
    installed = name == word or _INSTALLED.search(word)
    return name if installed and _PROGRAM.fullmatch(name) and sum(map(str.isdigit, name)) < 4 else _SCRIPT


def _past_options(words: list[str], with_value: frozenset[str]) -> list[str]:
    index = 0
    while index < len(words) and (option := words[index]).startswith("-"):
        # In `-iu`, the last letter is the one that takes a value.
        last = option if option.startswith("--") or not option[1:].isalpha() else f"-{option[-1]}"
        index += 2 if last in with_value else 1
    return words[index:]


def _operation(words: list[str]) -> str:
    following = _past_options(words[1:], _GLOBAL_OPTIONS)[:1] if words[0] in _WITH_SUBCOMMANDS else []
    return " ".join([words[0], *(word for word in following if word in _SUBCOMMANDS)])


def _edits(words: list[str]) -> bool:
    if words[0] in ("sed", "perl"):
        return any(re.match(r"-[a-zA-Z]{0,2}i|--in-place", word) for word in words[1:])
    return words[0] in _WRITERS or _operation(words) in ("git apply", "git checkout", "git restore")


def _file_read(words: list[str]) -> str:
    """Empty for a program that reads a pipe, or that is no reader."""
    if words[0] not in _READERS:
        return ""
    with_value = _READER_OPTIONS.get(words[0], ())
    operands = [
        word for before, word in pairwise(words) if not word.startswith("-") and before not in with_value
    ]
    if words[0] == "sed" and "-e" not in words:
        operands = operands[1:]
    return " ".join(operands)
