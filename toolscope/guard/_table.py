"""`table`: chosen fields only, and uniform rows as TSV."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolscope.errors import warn_once
from toolscope.guard._limit import GuardError
from toolscope.guard._payload import Payload
from toolscope.guard._rows import locate_rows, with_columns
from toolscope.guard._wrap import Guard, GuardedCall, takes_a_tool
from toolscope.measure.exact_json import SURROGATE
from toolscope.measure.shape import find_rows
from toolscope.measure.tsv import is_table, to_tsv


@takes_a_tool
def table(*, fields: Sequence[str] | None = None, experiment: str | None = None) -> Guard:
    """Keep only `fields` of each row, and send uniform rows as TSV. Nested or mixed rows stay JSON."""
    if fields is not None and (
        isinstance(fields, str) or not fields or not all(isinstance(name, str) for name in fields)
    ):
        raise GuardError(f"fields is a list of one or more names, not {fields!r}.")
    return Tabulate(tuple(fields or ()), experiment=experiment)


@dataclass
class Tabulate(Guard):
    fields: tuple[str, ...]
    name = "table"

    def apply(self, payload: Payload, request: GuardedCall) -> Any:
        document = payload.document
        path, rows = locate_rows(document)
        if not rows or not all(isinstance(row, dict) for row in rows):
            # Rows keyed by their ids stay JSON.
            narrowed = self._narrow(find_rows(document)[0], request.tool)
            return payload.with_document(document) if narrowed else None
        narrowed = self._narrow(rows, request.tool)
        # Half a surrogate pair can be sent only as an escape in JSON.
        if is_table(rows) and not SURROGATE.search(text := to_tsv(rows, list(rows[0]))):
            if path:
                text += "\n\n" + payload.render(with_columns(document, {path: "(the table above)"}))
            return payload.with_text(text)
        return payload.with_document(document) if narrowed else None

    def _narrow(self, rows: list[dict[str, Any]], tool: str) -> bool:
        """Keep the chosen fields, in place: the rows are the payload's copy. True if any other was dropped."""
        if not self.fields or not rows:
            return False
        if not any(name in row for row in rows for name in self.fields):
            warn_once(f"fields {tool}", f"no row from {tool} has any of the fields given to guard.table.")
            return False
        dropped = False
        for row in rows:
            kept = {name: row[name] for name in self.fields if name in row}
            dropped = dropped or len(kept) < len(row)
            row.clear()
            row.update(kept)
        return dropped
