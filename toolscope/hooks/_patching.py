"""For libraries that offer no extension point: wrapping their methods, and saying so when they have moved."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from toolscope.errors import shield, warn_once
from toolscope.measure.forks import ForkSafeLock

# Sees what a method returned, and may give something else for its caller to get.
OnResult = Callable[[Any], Any]
# Takes the arguments of a call, and is entered for the length of it. It may change the keywords.
Around = Callable[[tuple[Any, ...], dict[str, Any]], AbstractContextManager[OnResult | None]]

_MARK = "_toolscope_wrapped"
_lock = ForkSafeLock()


def wrap(hook: str, owner: Any, arounds: Mapping[str, Around], *, awaited: bool = False) -> None:
    """Wrap these methods of a class or object, each once. If one is missing, warn and wrap none.

    `awaited` says that they are async, which another library's wrapper may hide.
    """
    if missing := [name for name in arounds if not callable(getattr(owner, name, None))]:
        warn_of_misfit(hook, f"it has no method `{missing[0]}` where the hook expects one")
        return
    with _lock:
        for name, around in arounds.items():
            if not getattr(method := getattr(owner, name), _MARK, False):
                wrapped = _wrapped(method, around, awaited)
                setattr(wrapped, _MARK, True)
                setattr(owner, name, wrapped)


def _wrapped(method: Callable[..., Any], around: Around, awaited: bool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with around(args, kwargs) as on_result:
            return _seen(method(*args, **kwargs), on_result)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with around(args, kwargs) as on_result:
            return _seen(await method(*args, **kwargs), on_result)

    return functools.wraps(method)(call_async if awaited else call)


def _seen(result: Any, on_result: OnResult | None) -> Any:
    with shield:
        if on_result is not None and (other := on_result(result)) is not None:
            return other
    return result


def warn_of_misfit(hook: str, reason: str) -> None:
    warn_once(
        f"hooks.{hook}",
        f"hooks.{hook} does not fit the installed version of its library: {reason}. Your code is unaffected, "
        "but its model calls are not recorded. Upgrade toolscope, or call toolscope.model_call(response).",
    )
