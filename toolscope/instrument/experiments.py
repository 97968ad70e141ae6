"""`experiment`: splits tasks at random into a treated and an untreated arm."""

from __future__ import annotations

import hashlib

from cachetools import LRUCache

from toolscope.errors import ToolscopeError, shield, warn_once
from toolscope.instrument.runtime import Runtime, active
from toolscope.instrument.scopes import current_scope
from toolscope.labels import TREATED, UNTREATED, experiment_label
from toolscope.measure.forks import ForkSafeLock
from toolscope.records import TaskEvent

_DEFAULT_SHARE = 0.5
# A task that has been forgotten only has its arm recorded again.
_REMEMBERED_TASKS = 10_000

_shares: dict[str, float] = {}
_recorded: LRUCache[tuple[Runtime, str, str, str], bool] = LRUCache(_REMEMBERED_TASKS)
_lock = ForkSafeLock()


def experiment(name: str, share: float = _DEFAULT_SHARE) -> bool:
    """Whether the current task is in the treated arm, which takes `share` of all tasks.

    The arm depends only on the name and the task's id, and is recorded as the label `experiment.NAME`. Outside
    a task this is False. Guards with `experiment=name` use the share that was last given here.
    """
    experiment_label(name)
    if isinstance(share, bool) or not isinstance(share, (int, float)) or not 0 <= share <= 1:
        raise ToolscopeError(f"share is a number from 0 to 1, not {share!r}.")
    _shares[name] = share
    return _assign(name, share)


def is_treated(name: str) -> bool:
    """For a guard, which has no share of its own."""
    if current_scope.get() is None:
        warn_once(
            f"experiment {name}",
            f"the experiment {name!r} needs a task, so calls outside `with toolscope.task(...)` go unguarded.",
        )
    return _assign(name, _shares.get(name, _DEFAULT_SHARE))


def _assign(name: str, share: float) -> bool:
    with shield:
        if (scope := current_scope.get()) is not None and (runtime := active()) is not None:
            # Not toolscope's keyed hash: machines with different keys must agree on a task's arm.
            drawn = hashlib.sha256(f"{name}\0{scope.task_id}".encode("utf-8", "surrogatepass")).digest()
            treated = int.from_bytes(drawn[:6], "big") / 2**48 < share
            key = runtime, scope.variant, scope.task_id, name
            with _lock:
                is_new = _recorded.get(key) is not treated
                _recorded[key] = treated
            if is_new:
                labels = ((experiment_label(name), TREATED if treated else UNTREATED),)
                runtime.record(TaskEvent, "toolscope.experiment", labels=labels)
            return treated
    return False
