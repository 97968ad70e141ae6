"""`toolscope.connect`: the commands' figures, for notebooks and scripts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from toolscope.errors import ToolscopeError
from toolscope.replay.build import SAMPLE_CALLS, Replay, build_replay
from toolscope.report.build import build_report
from toolscope.report.data import Report
from toolscope.report.diff import Diff, choose_diff
from toolscope.settings import Settings, load_settings
from toolscope.store import open_store
from toolscope.store.queries import Selection
from toolscope.store.queries.filters import Time, make_filter

if TYPE_CHECKING:
    import pandas


class Connection:
    """A store to ask questions of. It holds no lock between calls, so it needs no closing.

    `filters` are the commands' own: `since`, `until`, `variant`, `service`, `model`, `task` and `labels`.
    Each method raises `ToolscopeError` where its command would exit with 2.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, open_store(settings)

    def __repr__(self) -> str:
        return f"<toolscope.Connection to {self._store.location}>"

    def report(self, *, by: str | None = None, what_if: str | Sequence[str] = (), **filters: Any) -> Report:
        """What `toolscope report --json` prints."""
        with self._selecting(filters) as selection:
            return build_report(
                selection, self._settings, by=by, what_ifs=_listed(what_if), store=self._store
            )

    def diff(
        self,
        a: str | None = None,
        b: str | None = None,
        *,
        at: Time | None = None,
        last: str | timedelta | None = None,
        experiment: str | None = None,
        **filters: Any,
    ) -> Diff:
        """What `toolscope diff --json` prints, for two variants, two periods (`at`, `last`) or an experiment."""
        with self._selecting(filters) as selection:
            return choose_diff(selection, self._settings, a, b, at=at, last=last, experiment=experiment)

    def replay(
        self, *policies: str | Sequence[str], sample: int = SAMPLE_CALLS, seed: int = 0, **filters: Any
    ) -> Replay:
        """What `toolscope replay --json` prints. With no policy, it tries a small grid."""
        specs = [spec for given in policies for spec in _listed(given)]
        with self._selecting(filters) as selection:
            return build_replay(selection, self._settings, specs, seed=seed, sample_calls=sample)

    def sql(self, query: str) -> list[dict[str, Any]]:
        """The rows of one read-only query."""
        return rows_by_name(*self._store.user_query(query))

    def df(self, query: str) -> pandas.DataFrame:
        """The same rows as a pandas DataFrame."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise ToolscopeError("df() needs pandas. Install it with `pip install pandas`.") from None
        columns, rows = self._store.user_query(query)
        return pandas.DataFrame(rows, columns=columns)

    @contextmanager
    def _selecting(self, filters: dict[str, Any]) -> Iterator[Selection]:
        chosen = make_filter(**filters)
        with self._store.reading() as reader:
            yield Selection(reader, chosen)


def connect(store: str | os.PathLike[str] | None = None) -> Connection:
    """Open a store's folder or ClickHouse URL. By default, it is the one that the settings name."""
    return Connection(load_settings(store=None if store is None else os.fspath(store)))


def rows_by_name(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """A column whose name is taken gets its position as a suffix."""
    names = [name if name not in columns[:at] else f"{name}_{at}" for at, name in enumerate(columns)]
    return [dict(zip(names, row, strict=True)) for row in rows]


def _listed(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
