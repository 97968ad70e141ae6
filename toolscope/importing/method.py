"""Tells whether a file would be read in the same way as it was before."""

from __future__ import annotations

import functools
import inspect
from pathlib import Path

from toolscope.measure import digest, identity_hash
from toolscope.settings import Settings
from toolscope.sources.logs import all_readers


def method(settings: Settings) -> int:
    """A hash of the code and settings that turn a file into records."""
    operations = sorted((tool, own.operation) for tool, own in settings.tools.items() if own.operation)
    measuring = (
        (_code_hash(), settings.names, settings.labels, settings.notices, settings.preview_chars),
        (settings.operations, operations, settings.encoding),
        digest("a"),  # it changes with the hash key
    )
    return identity_hash(repr(measuring))


@functools.cache
def _code_hash() -> int:
    """An install from git keeps its version number while the code changes, so the code itself is hashed."""
    package = Path(__file__).parents[1]
    files = sorted(file for name in ("measure", "sources") for file in (package / name).rglob("*.py"))
    modules = (inspect.getmodule(reader.read) for reader in all_readers().values())
    files += (Path(file) for module in modules if (file := getattr(module, "__file__", None)))
    code = b"".join(file.read_bytes() for file in dict.fromkeys(files) if file.is_file())
    return identity_hash(code + repr(list(all_readers())).encode())
