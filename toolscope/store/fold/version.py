"""The version of a stored task's analysis: a hash of everything besides its records that shapes its rows.

It is taken from the source itself, so that nobody has to remember to raise a number.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.resources import files
from inspect import getmodule, getsource, isroutine
from typing import Any, get_origin

import msgspec

from toolscope.analysis.cost.rates import price_data_version
from toolscope.measure import identity_hash
from toolscope.settings import Settings
from toolscope.store import own_settings
from toolscope.store.schema import SHAPE

# Parsing the source would add a tenth of a second to every command, and differs between versions of Python.
_LONG_STRING = r'"""(?:[^"\\]+|\\.|"(?!""))*"""'
_STRING = rf"""{_LONG_STRING}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_COMMENT = re.compile(rf"({_STRING})|#[^\n]*", re.DOTALL)
_DOCSTRING = re.compile(rf"(\A|:(?= *\n))\s*{_LONG_STRING}(?= *(?:\n|\Z))", re.DOTALL)
_OUTSIDE_IMPORT = re.compile(r"from (toolscope\.(?!analysis)[\w.]+) import (\([^)]*\)|.*)")
_CONSTANTS = (str, bytes, int, float, tuple, list, set, frozenset, dict, re.Pattern)


def analysis_version(settings: Settings) -> int:
    return identity_hash(f"{code_version()} {own_settings.encoded(settings).decode()}")


@functools.cache
def code_version() -> int:
    code = "\n".join(map(without_prose, _sources(files("toolscope.analysis"))))
    return identity_hash(f"{SHAPE} {price_data_version()} {code} {sorted(set(_used_from_outside(code)))}")


def without_prose(source: str) -> str:
    """The code, without its comments, docstrings and blank lines."""
    code = _DOCSTRING.sub(r"\1", _COMMENT.sub(r"\1", source))
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))


def _sources(folder: Any) -> Iterator[str]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text("utf-8")


def _used_from_outside(code: str) -> Iterator[str]:
    """The value of each constant that the code imports, and the module of each function or class with logic."""
    for module, names in set(_OUTSIDE_IMPORT.findall(code)):
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            used = getattr(import_module(module), name)
            if get_origin(used):  # a type alias, which Python 3.10 takes for a class
                continue
            if isinstance(used, _CONSTANTS):
                yield f"{name} {msgspec.json.encode(used, enc_hook=_spelt_out, order='deterministic')!r}"
            elif isroutine(used) or (isinstance(used, type) and not issubclass(used, msgspec.Struct)):
                yield without_prose(getsource(getmodule(used) or used))


def _spelt_out(value: Any) -> str:
    return str(
        value.pattern if isinstance(value, re.Pattern) else getattr(value, "__qualname__", type(value))
    )
