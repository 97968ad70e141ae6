"""Policies: rules for what stays in the context, and how they are written."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.records import MAX_COUNT

PLACEHOLDER_TOKENS = 10
SUMMARY_TOKENS = 5000
LIFETIMES = ("5m", "1h")

_FORMS = (
    "Write mask=N[,every=M][,over=T], compact=T[,summary=S], cap=N, cache=5m, cache=1h, TOOL:cap=N, "
    "TOOL:drop=FIELD,FIELD or TOOL:tsv, and join several with +."
)
_WHAT_IF = re.compile(r"(?P<tool>.+?):(?:cap=(?P<cap>\d[\d_,]{0,11})|drop=(?P<drop>.+)|tsv)", re.DOTALL)
_NUMBER = re.compile(r"(\d{1,13}|\d{1,3}(?:[,_]\d{3}){1,4})(k?)", re.ASCII | re.IGNORECASE)
# The numbers that each rule takes, with the least value of each.
_NUMBERS = {
    "mask": {"mask": 0, "every": 1, "over": 0, "after": 0},
    "compact": {"compact": 1, "summary": 0},
    "cap": {"cap": 0},
}


@dataclass(frozen=True, slots=True)
class WhatIf:
    """A change to one tool's results: a cap in tokens, or fields to drop, or else TSV."""

    tool: str
    cap: int | None = None
    drop: tuple[str, ...] = ()

    @classmethod
    def parse(cls, spec: str) -> WhatIf:
        if not (match := _WHAT_IF.fullmatch(spec)):
            raise ToolscopeError(
                f"Cannot read the what-if {spec!r}. Write TOOL:cap=TOKENS, TOOL:drop=FIELD,FIELD or TOOL:tsv."
            )
        cap = int(re.sub(r"\D", "", match["cap"])) if match["cap"] else None
        fields = tuple(name.strip() for name in match["drop"].split(",")) if match["drop"] else ()
        return cls(match["tool"], cap, fields)

    @property
    def lossless(self) -> bool:
        return self.cap is None and not self.drop

    def describe(self) -> str:
        if self.cap is not None:
            return f"capped at {self.cap:,} tokens"
        return f"without {', '.join(self.drop)}" if self.drop else "as TSV"

    def __str__(self) -> str:
        if self.cap is not None:
            return f"{self.tool}:cap={self.cap}"
        return f"{self.tool}:drop={','.join(self.drop)}" if self.drop else f"{self.tool}:tsv"


@dataclass(frozen=True, slots=True)
class Policy:
    """Each field is named as it is written. A policy with none set changes nothing."""

    mask: int | None = None
    every: int = 1
    over: int = 0  # compared with the input as earlier masking left it
    after: int = 0  # compared with the input as if nothing had been masked
    compact: int | None = None
    summary: int = SUMMARY_TOKENS
    cap: int | None = None
    cache: str | None = None  # one of `LIFETIMES`
    what_ifs: tuple[WhatIf, ...] = ()

    @classmethod
    def parse(cls, spec: str) -> Policy:
        values: dict[str, Any] = {}
        what_ifs = []
        for rule in map(str.strip, spec.split("+")):
            if _WHAT_IF.fullmatch(rule):
                what_ifs.append(WhatIf.parse(rule))
                continue
            try:
                for name, value in _read_rule(rule):
                    if name in values:
                        raise ValueError(f"It gives {name} twice.")
                    values[name] = value
                if "summary" in values and values["summary"] >= values["compact"]:
                    raise ValueError("The summary must be smaller than the input at which it is written.")
            except ValueError as error:
                raise ToolscopeError(f"Cannot read the policy {spec!r}. {error}") from None
        return cls(**values, what_ifs=tuple(dict.fromkeys(what_ifs)))

    @property
    def lossless(self) -> bool:
        edits = (self.mask, self.compact, self.cap)
        return all(edit is None for edit in edits) and all(change.lossless for change in self.what_ifs)

    def describe(self) -> str:
        said = [f"send {change.tool} {change.describe()}" for change in self.what_ifs]
        if self.cap is not None:
            said.append(f"cut every result at {self.cap:,} tokens")
        if self.mask is not None:
            kept = f"all but the newest {count(self.mask, 'result')}" if self.mask else "every result"
            when = [f"in batches of {self.every:,}"] if self.every > 1 else []
            when += [f"whenever the input passes {self.over:,} tokens"] if self.over else []
            when += [f"once the history has passed {self.after:,} tokens"] if self.after else []
            said.append(f"mask {kept} {', '.join(when) or 'before every call'}")
        if self.compact is not None:
            said.append(f"compact the context at {self.compact:,} tokens")
        if self.cache:
            said.append(f"cache the prompt for {'an hour' if self.cache == '1h' else 'five minutes'}")
        return ", and ".join(said)

    def __str__(self) -> str:
        default = Policy()
        rules = [str(change) for change in self.what_ifs]
        for names in (*_NUMBERS.values(), ("cache",)):
            given = (name for name in names if getattr(self, name) != getattr(default, name))
            rules.append(",".join(f"{name}={getattr(self, name)}" for name in given))
        return "+".join(filter(None, rules))


def _read_rule(rule: str) -> list[tuple[str, int | str]]:
    # A comma before a digit separates thousands.
    parts = (part.partition("=") for part in re.split(r",(?!\d)", rule))
    pairs = [(name.strip(), text.strip()) for name, _, text in parts]
    kind, first = pairs[0]
    if kind == "cache":
        if len(pairs) > 1 or first not in LIFETIMES:
            raise ValueError("Write cache=5m or cache=1h, and join it to another rule with +.")
        return [(kind, first)]
    if kind not in _NUMBERS:
        raise ValueError(_FORMS)
    return [(name, _read_number(kind, name, text)) for name, text in pairs]


def _read_number(kind: str, name: str, text: str) -> int:
    if (least := _NUMBERS[kind].get(name)) is None:
        raise ValueError(f"{kind} has no option {name!r}. {_FORMS}")
    if match := _NUMBER.fullmatch(text):
        number = int(re.sub(r"\D", "", match[1])) * (1000 if match[2] else 1)
        if least <= number <= MAX_COUNT:
            return number
    raise ValueError(f"{name} must be a whole number from {least} to {MAX_COUNT:,}, not {text!r}.")
