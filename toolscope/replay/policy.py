"""Policies: rules for what stays in the context, and how they are written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from toolscope.errors import ToolscopeError
from toolscope.plural import count
from toolscope.records import MAX_COUNT, ToolCall
from toolscope.replay.harnesses import HARNESSES

PLACEHOLDER_TOKENS = 10
SUMMARY_TOKENS = 5000
# These rules run the user's code, so `Policy.parse`, which the dashboard calls, refuses them.
OWN_CUTS = ("rewrite=", "pipe=")
LIFETIMES = ("5m", "1h")
# The causes of cache misses that an agent's own code can remove without changing what the model is told.
MENDABLE = {
    "opening_changed": "keep the opening prompt the same in every request",
    "definitions_changed": "keep the tool definitions the same in every request",
    "not_caching": "ask for caching wherever the source says that there was none",
}

Form = Literal["tsv", "minify", "no_base64", "no_loops", "no_silent_cuts"]
_FORMS: dict[Form, str] = {
    "tsv": "as TSV",
    "minify": "minified",
    "no_base64": "without base64",
    "no_loops": "without its loops",
    "no_silent_cuts": "without the loops that its silent cuts cause",
}
_HOW_TO_WRITE = (
    "Write mask=N[,every=M][,over=T], compact=T[,summary=S], cap=N, cache=5m, cache=1h, minify, TOOL:cap=N, "
    "TOOL:drop=FIELD,FIELD, TOOL:minify or TOOL:tsv, and join several with +."
)
_WHAT_IF = re.compile(
    r"(?P<tool>.+?):(?:(?P<unit>cap|rows)=(?P<most>\d[\d_,]{0,11})(?:,fetch=(?P<fetch>100|\d\d?))?"
    rf"|drop=(?P<drop>.+)|(?P<form>{'|'.join(_FORMS)}))",
    re.DOTALL,
)
_NUMBER = re.compile(r"(\d{1,13}|\d{1,3}(?:[,_]\d{3}){1,4})(k?)", re.ASCII | re.IGNORECASE)
# The numbers that each rule takes, with the least value of each.
_NUMBERS = {
    "mask": {"mask": 0, "every": 1, "over": 0, "after": 0},
    "compact": {"compact": 1, "summary": 0},
    "cap": {"cap": 0},
    "instructions": {"instructions": 0},
}
_LIFETIME_RULES = ("cache", "main_cache")
_LIST_RULES = ("without", "mend")
_LIMIT_SETTINGS = {limit.key[-1] for harness in HARNESSES.values() for limit in harness.limits}


@dataclass(frozen=True, slots=True)
class WhatIf:
    """A change to one tool's results: a cap in tokens or rows, or fields to drop, or else another form."""

    tool: str  # empty for every tool
    cap: int | None = None
    drop: tuple[str, ...] = ()
    rows: int | None = None
    form: Form = "tsv"
    fetch: int = 0  # the percentage of cut results whose rest the model fetches

    @classmethod
    def parse(cls, spec: str) -> WhatIf:
        if not (match := _WHAT_IF.fullmatch(spec)):
            raise ToolscopeError(
                f"Cannot read the what-if {spec!r}. Write TOOL:cap=TOKENS, TOOL:drop=FIELD,FIELD, TOOL:minify "
                "or TOOL:tsv."
            )
        given: dict[str, Any] = {"form": match["form"] or "tsv", "fetch": int(match["fetch"] or 0)}
        if match["unit"]:
            given[match["unit"]] = int(re.sub(r"\D", "", match["most"]))
        if match["drop"]:
            given["drop"] = tuple(name.strip() for name in match["drop"].split(","))
        return cls(match["tool"], **given)

    @property
    def kind(self) -> str:
        if self.cap is not None:
            return "cap"
        if self.rows is not None:
            return "rows"
        return "drop" if self.drop else self.form

    @property
    def lossless(self) -> bool:
        return self.kind in ("tsv", "minify")

    def describe(self) -> str:
        if self.cap is not None:
            return f"capped at {self.cap:,} tokens{_describe_fetching(self.fetch)}"
        if self.rows is not None:
            return f"in pages of {count(self.rows, 'row')}{_describe_fetching(self.fetch)}"
        return f"without {', '.join(self.drop)}" if self.drop else _FORMS[self.form]

    def __str__(self) -> str:
        value = {"cap": self.cap, "rows": self.rows, "drop": ",".join(self.drop)}.get(self.kind)
        rule = self.kind if value is None else f"{self.kind}={value}{_write_fetching(self.fetch)}"
        return f"{self.tool}:{rule}" if self.tool else rule


class SetLimit(NamedTuple):
    """A value for one of the limits in `harnesses.py`. It changes only the runs of that harness."""

    setting: str
    value: int
    fetch: int = 0  # as in `WhatIf`

    def __str__(self) -> str:
        return f"{self.setting}={self.value}{_write_fetching(self.fetch)}"


@dataclass(frozen=True, slots=True, eq=False)
class Rewritten:
    """What a user's own cuts left of the results that they changed, as shares of their tokens."""

    rules: tuple[str, ...]
    shares: Mapping[ToolCall, float]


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
    main_cache: str | None = None  # the same, but not for sub-agents
    mend: tuple[str, ...] = ()  # keys of `MENDABLE`
    without: tuple[str, ...] = ()  # tools, servers and listings to leave out of the opening prompt
    instructions: int | None = None  # the most tokens in each instructions file
    what_ifs: tuple[WhatIf, ...] = ()
    limits: tuple[SetLimit, ...] = ()
    rewritten: Rewritten | None = None
    refill: bool = False  # the harness compacts at the same size as it did, not at the same step

    @classmethod
    def parse(cls, spec: str) -> Policy:
        values: dict[str, Any] = {}
        what_ifs, limits = [], []
        for rule in map(str.strip, spec.split("+")):
            try:
                if rule.startswith(OWN_CUTS):
                    raise ValueError(
                        "It needs the results' text, so run `toolscope replay` with --logs or --from."
                    )
                if rule == "minify":
                    what_ifs.append(WhatIf("", form="minify"))
                elif rule == "refill":
                    values["refill"] = True
                elif _WHAT_IF.fullmatch(rule):
                    what_ifs.append(WhatIf.parse(rule))
                elif rule.partition("=")[0] in _LIMIT_SETTINGS:
                    limits.append(_read_limit(rule))
                else:
                    _add_rule(rule, values)
            except ValueError as error:
                raise ToolscopeError(f"Cannot read the policy {spec!r}. {error}") from None
        return cls(**values, what_ifs=tuple(dict.fromkeys(what_ifs)), limits=tuple(dict.fromkeys(limits)))

    @classmethod
    def joined(cls, policies: Iterable[Policy]) -> Policy:
        """All their rules at once. Where two give the same rule, the earlier one holds."""
        values: dict[str, Any] = {}
        for policy in policies:
            for field in fields(cls):
                value = getattr(policy, field.name)
                if isinstance(value, tuple):
                    values[field.name] = tuple(dict.fromkeys((*values.get(field.name, ()), *value)))
                elif value != field.default:
                    values.setdefault(field.name, value)
        return cls(**values)

    @property
    def only_caches(self) -> bool:
        """Whether the model is sent the very same text."""
        return self == Policy(cache=self.cache, main_cache=self.main_cache, mend=self.mend)

    @property
    def moves_compactions(self) -> bool:
        """Whether it is something that a harness's user can set, and so is replayed as that harness would run it.

        A plain cut is compared with others by what it removes from the calls as they were recorded, unless it
        has `refill`.
        """
        minifies = any(change.kind == "minify" for change in self.what_ifs)
        can_be_set = bool(self.limits) or self.compact is not None or self.shortens_opening or minifies
        return can_be_set or self.refill

    @property
    def shortens_opening(self) -> bool:
        return bool(self.without) or self.instructions is not None

    @property
    def lossless(self) -> bool:
        edits = (self.mask, self.compact, self.cap, self.instructions, self.rewritten)
        keeps_all = all(edit is None for edit in edits) and not self.limits and not self.without
        return keeps_all and all(change.lossless for change in self.what_ifs)

    def describe(self) -> str:
        said = [f"send {change.tool or 'every result'} {change.describe()}" for change in self.what_ifs]
        if self.rewritten:
            said.insert(0, f"pass each result through {' and '.join(self.rewritten.rules)}")
        said += (f"set {one.setting} to {one.value:,}{_describe_fetching(one.fetch)}" for one in self.limits)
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
        if self.without:
            said.append(f"leave {', '.join(self.without)} out of the opening prompt")
        if self.instructions is not None:
            said.append(f"keep each instructions file to {self.instructions:,} tokens")
        for what, lifetime in (("the prompt", self.cache), ("the main conversation", self.main_cache)):
            if lifetime:
                said.append(f"cache {what} for {'an hour' if lifetime == '1h' else 'five minutes'}")
        said += (MENDABLE[cause] for cause in self.mend)
        if self.refill:
            said.append("let the context fill up again before the harness compacts it")
        return ", and ".join(said)

    def __str__(self) -> str:
        default = Policy()
        rules = [
            *(self.rewritten.rules if self.rewritten else ()),
            *map(str, self.what_ifs),
            *map(str, self.limits),
        ]
        for names in (*_NUMBERS.values(), *((name,) for name in _LIFETIME_RULES)):
            given = (name for name in names if getattr(self, name) != getattr(default, name))
            rules.append(",".join(f"{name}={getattr(self, name)}" for name in given))
        rules += (f"{name}={','.join(getattr(self, name))}" for name in _LIST_RULES if getattr(self, name))
        if self.refill:
            rules.append("refill")
        return "+".join(filter(None, rules))


def _write_fetching(percentage: int) -> str:
    return f",fetch={percentage}" if percentage else ""


def _describe_fetching(percentage: int) -> str:
    return f", with the rest fetched {percentage}% of the time" if percentage else ""


def _add_rule(rule: str, values: dict[str, Any]) -> None:
    for name, value in _read_rule(rule):
        if name in values:
            raise ValueError(f"It gives {name} twice.")
        values[name] = value
    if "summary" in values and values["summary"] >= values["compact"]:
        raise ValueError("The summary must be smaller than the input at which it is written.")


def _read_rule(rule: str) -> list[tuple[str, object]]:
    kind, _, rest = (part.strip() for part in rule.partition("="))
    if kind in _LIFETIME_RULES:
        if rest not in LIFETIMES:
            raise ValueError(f"Write {kind}=5m or {kind}=1h, and join it to another rule with +.")
        return [(kind, rest)]
    if kind in _LIST_RULES:
        names = tuple(name.strip() for name in rest.split(","))
        if kind == "mend" and not MENDABLE.keys() >= set(names):
            raise ValueError(f"mend takes {', '.join(MENDABLE)}.")
        if not all(names):
            raise ValueError("Write without=NAME,NAME.")
        return [(kind, names)]
    if kind not in _NUMBERS:
        raise ValueError(_HOW_TO_WRITE)
    return list(_read_numbers(rule, _NUMBERS[kind]))


def _read_limit(rule: str) -> SetLimit:
    setting = rule.partition("=")[0]
    given = dict(_read_numbers(rule, {setting: 1, "fetch": 0}))
    if given.get("fetch", 0) > 100:
        raise ValueError("fetch is a percentage, from 0 to 100.")
    return SetLimit(setting, given[setting], given.get("fetch", 0))


def _read_numbers(rule: str, least: dict[str, int]) -> Iterable[tuple[str, int]]:
    # A comma before a digit separates thousands.
    for part in re.split(r",(?!\d)", rule):
        name, _, text = (side.strip() for side in part.partition("="))
        if name not in least:
            raise ValueError(f"{next(iter(least))} has no option {name!r}. {_HOW_TO_WRITE}")
        match = _NUMBER.fullmatch(text)
        number = int(re.sub(r"\D", "", match[1])) * (1000 if match[2] else 1) if match else -1
        if not least[name] <= number <= MAX_COUNT:
            raise ValueError(
                f"{name} must be a whole number from {least[name]} to {MAX_COUNT:,}, not {text!r}."
            )
        yield name, number
