"""Replays one change to a tool over the recorded runs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.report.headline import per_resolved, total
from toolscope.store.queries import Selection, tasks, tools

_SPEC = re.compile(r"(?P<tool>.+?):(?:cap=(?P<cap>\d[\d_,]{0,11})|drop=(?P<drop>.+)|tsv)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class WhatIf:
    """A cap in tokens, or fields to drop, or else TSV."""

    tool: str
    cap: int | None = None
    drop: tuple[str, ...] = ()

    @classmethod
    def parse(cls, spec: str) -> WhatIf:
        if not (match := _SPEC.fullmatch(spec)):
            raise ToolscopeError(
                f"Cannot read the what-if {spec!r}. Write TOOL:cap=TOKENS, TOOL:drop=FIELD,FIELD or TOOL:tsv."
            )
        cap = int(re.sub(r"\D", "", match["cap"])) if match["cap"] else None
        return cls(
            match["tool"],
            cap,
            tuple(name.strip() for name in match["drop"].split(",")) if match["drop"] else (),
        )

    def describe(self) -> str:
        if self.cap is not None:
            return f"capped at {self.cap:,} tokens"
        return f"without {', '.join(self.drop)}" if self.drop else "as TSV"


def replay(selection: Selection, change: WhatIf) -> dict[str, Any]:
    if change.drop:
        known = [row["field"] for row in tools.fields(selection, change.tool)]
        if missing := [name for name in change.drop if name not in known]:
            raise ToolscopeError(
                f"{change.tool} has no field {missing[0]!r}. Its rows' fields: {', '.join(known) or 'none were seen'}."
            )
    variants = tasks.by_variant(selection)
    saving, input_tokens = _saving(selection, change), total(variants, "input_tokens")
    decided, resolved = total(variants, "decided_input_tokens"), total(variants, "resolved") or 0
    after = None if decided is None else max(0, decided - _saving(selection.narrowed(decided=True), change))
    return {
        "tool": change.tool,
        "change": change.describe(),
        "saving_tokens": saving,
        "share_of_input": round(min(1, saving / input_tokens), 4) if input_tokens else None,
        "input_tokens_per_resolved_task": per_resolved(after, resolved),
    }


def _saving(selection: Selection, change: WhatIf) -> int:
    if change.drop:
        return sum(
            row["carried_tokens"]
            for row in tools.fields(selection, change.tool)
            if row["field"] in change.drop
        )
    if change.cap is not None:
        return int(tools.replay_cap(selection, change.tool, change.cap)["saving_tokens"])
    return int(tools.replay_tsv(selection, change.tool)["saving_tokens"])
