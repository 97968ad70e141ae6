"""The `toolscope_budget` marker and fixture. Every suite loads this file, so it imports only pytest."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from toolscope.testing._trial import BudgetTrial

_NAME = "toolscope_budget"
_USAGE = f"{_NAME}(tokens=None, *, chars=None, allow_loops=False)"
_RUNNING: pytest.StashKey[BudgetTrial] = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_USAGE}: fail if a wrapped tool's result is over its budget, or on a loop. tokens is the budget of "
        "tools that declare none; chars holds for every result.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    names = getattr(item, "fixturenames", None)
    if names is None or not (_NAME in names or item.get_closest_marker(_NAME)):
        return
    # Ahead of the test's own fixtures, whose calls count too, but not of those that outlive it.
    known = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    shared = [name for name in names if known.get(name) and known[name][-1].scope != "function"]
    # A list of its own: the cases of a parametrised test share one, and only some may be marked.
    setattr(item, "fixturenames", list(dict.fromkeys([*shared, _NAME, *names])))  # noqa: B010


@pytest.fixture
def toolscope_budget(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[BudgetTrial]:
    """Records this test in a store of its own, and fails it on a result over its budget or on a loop."""
    from toolscope.testing._trial import trial

    marker = request.node.get_closest_marker(_NAME)
    args, kwargs = (marker.args, marker.kwargs) if marker else ((), {})
    try:
        recording = trial(tmp_path_factory.mktemp("toolscope"), request.node.nodeid, *args, **kwargs)
    except TypeError:
        given = ", ".join([*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())])
        raise pytest.fail.Exception(f"The marker is {_USAGE}, not {_NAME}({given}).", pytrace=False) from None
    with recording as running:
        request.node.stash[_RUNNING] = running
        yield running
        del request.node.stash[_RUNNING]


# The older style of wrapper, which every pytest can load.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    running = item.stash.get(_RUNNING, None)
    if running is not None and outcome.excinfo is None and (problems := running.problems()):
        outcome.force_exception(pytest.fail.Exception("\n".join(problems), pytrace=False))
