"""What every model call is sent besides the work: unused tools, skills and servers, and long instructions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from toolscope.findings.evidence import AgentEvidence
from toolscope.findings.finding import FaultCost, Finding, Fix, could_pay, pays
from toolscope.plural import count, listed
from toolscope.replay.adopt import UNTRIED, Adoption, by_settings
from toolscope.replay.harnesses import change
from toolscope.replay.opening import SKILL_PREFIX, group_of
from toolscope.replay.policy import Policy
from toolscope.store.queries.opening import Offered, PartCost

# Over fewer tasks, going unused says little.
_ENOUGH_TASKS = 6
_LEAST_GAIN = 0.005
# About 200 lines, which is what Claude Code's makers advise.
_INSTRUCTION_TOKENS = 2500
_LONG_INSTRUCTION_TOKENS = 4000
# Only a name that can stand in a policy and in a permission rule as it is.
_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)


def find(evidence: AgentEvidence) -> Iterator[Finding]:
    finders = (_unused_tools, _unused_skills, _unused_features, _long_instructions)
    for finding in (finding for finder in finders for finding in finder(evidence)):
        costly = could_pay(finding.cost, evidence, _LEAST_GAIN)
        if costly and (finding.fix is None or pays(finding.fix.policy, evidence, _LEAST_GAIN)):
            yield finding


def _is_unused(offered: Sequence[Offered]) -> bool:
    """These are one tool or skill, or all the tools of one server."""
    still_sent = any(one["in_newest_task"] for one in offered)
    return still_sent and not any(one["uses"] for one in offered) and _tasks(offered) >= _ENOUGH_TASKS


def _tasks(offered: Sequence[Offered]) -> int:
    return max(one["tasks"] for one in offered)


def _parts(evidence: AgentEvidence, names: Sequence[str]) -> list[PartCost]:
    rows = (row for row in evidence.parts if row["part"] in ("definitions", "listings", "injected"))
    return [row for row in rows if row["name"] in names or group_of(row["name"]) in names]


def _by_group(evidence: AgentEvidence) -> dict[str, list[Offered]]:
    groups = defaultdict(list)
    for one in evidence.offered:
        if one["listing"] in ("definitions", "deferred tools"):
            groups[group_of(one["name"])].append(one)
    return groups


def _denied(
    noun: str, candidates: Mapping[str, Sequence[Offered]], evidence: AgentEvidence
) -> Iterator[Finding]:
    """`candidates` are tools or servers, by name."""
    stack, key = evidence.sample.agent.stack, evidence.sample.harness.deny_key
    names = [
        name
        for name, offered in candidates.items()
        if _PLAIN_NAME.fullmatch(name) and _is_unused(offered) and _parts(evidence, [name])
        if not (key and evidence.is_in_force(change(stack, key, [name])))
    ]
    if not names:
        return
    if key:
        adoption = by_settings(change(stack, key, names))
    elif evidence.owns_tools:
        adoption = Adoption(f"Take {listed(names, every=True)} out of the agent's tools.")
    else:
        adoption = Adoption(f"Turn {listed(names)} off, where the harness lets you. {UNTRIED}", tried=False)
    yield _unused(
        noun, names, min(_tasks(candidates[name]) for name in names), _parts(evidence, names), adoption
    )


def _unused_tools(evidence: AgentEvidence) -> Iterator[Finding]:
    harness = evidence.sample.harness
    if evidence.owns_tools or harness.deny_key:
        sent = {one["name"]: [one] for one in evidence.offered if one["listing"] == "definitions"}
        own = {
            name: sent[name] for name in sent if not name.startswith("mcp__") and name not in harness.needed
        }
        yield from _denied("tool", own, evidence)
    servers = {name: tools for name, tools in _by_group(evidence).items() if name.startswith("mcp__")}
    yield from _denied("server", servers, evidence)


def _unused_skills(evidence: AgentEvidence) -> Iterator[Finding]:
    harness, stack = evidence.sample.harness, evidence.sample.agent.stack
    if harness.unlist_skill is None or not (listing := _parts(evidence, ["skills"])):
        return
    key, value = harness.unlist_skill
    every = [one for one in evidence.offered if one["listing"] == "skills"]
    skills = [
        one
        for one in every
        if _is_unused([one])
        # The setting does not reach a plugin's skills, named `PLUGIN:SKILL`.
        and _PLAIN_NAME.fullmatch(one["name"])
        and SKILL_PREFIX + one["name"] not in harness.needed
        and not evidence.is_in_force(change(stack, (*key, one["name"]), value))
    ]
    if not skills:
        return
    names, tokens = [SKILL_PREFIX + one["name"] for one in skills], sum(one["tokens"] for one in skills)
    adoption = Adoption(
        f'In {harness.settings_file}, set each of them to `"{value}"` under `{".".join(key)}`.',
        tuple(change(stack, (*key, one["name"]), value) for one in skills),
    )
    share = tokens / max(1, sum(one["tokens"] for one in every))
    risk = "The model no longer knows of them, but you can still type their names."
    yield _unused("skill", names, min(one["tasks"] for one in skills), listing, adoption, share, risk)


def _unused_features(evidence: AgentEvidence) -> Iterator[Finding]:
    groups = _by_group(evidence)
    for feature in evidence.sample.harness.features:
        tools, parts = groups.get(feature.parts[0], []), _parts(evidence, feature.parts)
        if parts and _is_unused(tools):
            adoption = by_settings(change(evidence.sample.agent.stack, feature.key, False))
            finding = _unused("tool", feature.parts, _tasks(tools), parts, adoption)
            yield replace(
                finding,
                name=f"unused-{feature.name}",
                title=f"The tools for {feature.name} are sent with every call and never used",
                evidence=_never_used("They", sum(row["tokens"] or 0 for row in parts), _tasks(tools)),
            )


def _unused(
    noun: str,
    names: Sequence[str],
    tasks: int,
    parts: Sequence[PartCost],
    adoption: Adoption,
    share: float = 1,
    risk: str = "The model can no longer call them, should a later task need one.",
) -> Finding:
    """`share` is their part of `parts`."""
    return Finding(
        kind=f"unused_{noun}s",
        tool="",
        title=f"{count(len(names), noun)} {'is' if len(names) == 1 else 'are'} sent with every call and never used",
        evidence=_never_used(listed(names), round(share * sum(row["tokens"] or 0 for row in parts)), tasks),
        advice=adoption.advice,
        cost=_cost(parts).times(share),
        fix=Fix(Policy(without=tuple(names)), risk, changes=adoption.changes) if adoption.tried else None,
        example=parts[0]["example"],
    )


def _never_used(what: str, tokens: int, tasks: int) -> str:
    return f"{what} took {tokens:,} tokens of each request, and went unused in {count(tasks, 'task')}."


def _long_instructions(evidence: AgentEvidence) -> Iterator[Finding]:
    files = [
        row
        for row in evidence.parts
        if row["part"] == "instructions" and (row["newest_tokens"] or 0) >= _LONG_INSTRUCTION_TOKENS
    ]
    if files:
        names = listed([row["name"] or "The instructions file" for row in files])
        yield Finding(
            kind="long_instructions",
            name="instructions",
            tool="",
            title="Long instructions are sent with every call",
            evidence=f"{names} took {sum(row['newest_tokens'] or 0 for row in files):,} tokens of each request.",
            advice=f"Shorten {names} to {_INSTRUCTION_TOKENS:,} tokens, or about 200 lines. Move what only some "
            "tasks need to other files, and say when to read each.",
            cost=_cost(files),
            fix=Fix(
                Policy(instructions=_INSTRUCTION_TOKENS),
                "The model may miss a rule that you move, and pays to read the files that it needs.",
            ),
            example=files[0]["example"],
        )


def _cost(parts: Sequence[PartCost]) -> FaultCost:
    return sum((FaultCost(row["billed_tokens"], row["cost_usd"]) for row in parts), FaultCost())
