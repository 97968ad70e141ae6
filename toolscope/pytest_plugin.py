"""The `toolscope_budget` marker and fixture. Every suite loads this file, so it imports only pytest."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from toolscope._trial import Trial

_NAME = "toolscope_budget"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_NAME}(tokens=None, allow_loops=False): fail if a wrapped tool's result is over its budget, or on "
        "a loop. tokens is the budget of tools that declare none.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    names = getattr(item, "fixturenames", None)
    if names is not None and _NAME not in names and item.get_closest_marker(_NAME):
        # A list of its own: the cases of a parametrised test share one, and only some may be marked.
        setattr(item, "fixturenames", [*names, _NAME])  # noqa: B010


@pytest.fixture
def toolscope_budget(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Trial]:
    """Records this test in a store of its own, and fails it on a result over its budget or on a loop."""
    from toolscope._trial import trial

    marker = request.node.get_closest_marker(_NAME)
    args, kwargs = (marker.args, marker.kwargs) if marker else ((), {})
    with trial(tmp_path_factory.mktemp("toolscope"), request.node.nodeid, *args, **kwargs) as running:
        yield running


# The older style of wrapper, which every pytest can load.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    running = getattr(item, "funcargs", {}).get(_NAME)
    if running is not None and outcome.excinfo is None and (problems := running.problems()):
        outcome.force_exception(pytest.fail.Exception("\n".join(problems), pytrace=False))
