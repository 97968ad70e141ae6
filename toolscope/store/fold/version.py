"""The stamp on each stored task: a hash of everything besides its records that shapes its rows."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from toolscope.analysis.cost.rates import price_data_version
from toolscope.measure import identity_hash
from toolscope.settings import Settings
from toolscope.store.schema import SHAPE


def analysis_settings(settings: Settings) -> Settings:
    """The stored analysis is given only these, so no other setting can shape rows without being stamped."""
    return Settings(polling=settings.polling, stalls=settings.stalls)


def stamp(settings: Settings) -> int:
    return identity_hash(f"{_analysis_version()} {analysis_settings(settings)}")


@functools.cache
def _analysis_version() -> int:
    """Taken from the source itself, so that nobody has to remember to raise a number."""
    source = "".join(_sources(files("toolscope.analysis")))
    return identity_hash(f"{SHAPE} {price_data_version()} {source}")


def _sources(folder: Any) -> Iterator[str]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text("utf-8")
