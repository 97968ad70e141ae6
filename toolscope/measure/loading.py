"""Lets a process fork while one of our threads imports.

The child has no such thread. It would inherit that thread's import locks and its half-run modules, and wait
forever for them. Python has no public way to undo that, and the alternative is to hold up the fork.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from importlib import _bootstrap  # type: ignore[attr-defined,unused-ignore]

from toolscope.measure.forks import after_fork

_under_way: list[None] = []


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Put this around every import that a background thread makes."""
    _under_way.append(None)
    try:
        yield
    finally:
        del _under_way[-1:]


def _forget_unfinished_imports() -> None:
    if not _under_way:
        return
    _under_way.clear()
    locks = getattr(_bootstrap, "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, _bootstrap._thread.get_ident()):  # type: ignore[attr-defined,unused-ignore]
            del locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                _unload(name)


def _unload(package: str) -> None:
    """Its submodules go too, or the package would lack them as attributes. Compiled ones cannot load twice."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{package}.") and str(getattr(module, "__file__", "")).endswith(".py"):
            del sys.modules[name]


after_fork(_forget_unfinished_imports)
