"""Size budgets for tests, in any test runner. `docs/guide-ci.md` has the pytest plugin too.

pytest imports this package in every suite, so what it offers is imported on first use.
"""

from typing import TYPE_CHECKING

__all__ = ["assert_within_budget"]

if TYPE_CHECKING:
    from toolscope.testing._budget import assert_within_budget
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from toolscope.testing import _budget

        return getattr(_budget, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
