"""Gathers what findings are made from, for each agent by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from toolscope.findings.bloated import cap_for
from toolscope.findings.evidence import AgentEvidence, Stuck, ToolEvidence
from toolscope.replay.sample import Sample
from toolscope.replay.samples import Samples
from toolscope.report.headline import headline
from toolscope.report.summary import Summary
from toolscope.report.tools import rank_tools
from toolscope.settings import Settings
from toolscope.store.queries import Selection, loops, opening, tasks, tools
from toolscope.store.queries import evidence as queries
from toolscope.store.queries.costs import Costs


def gather_evidence(
    samples: Samples,
    settings: Settings,
    summary: Summary | None = None,
    *,
    reads_settings_files: bool = False,
) -> Iterator[AgentEvidence]:
    """`summary` is of the whole selection. It spares some queries where that has only one agent."""
    for sample in samples.each:
        if summary is not None and len(samples.each) == 1:
            sample.usage, sample.cache_losses, ranked = summary.usage, summary.cache_losses, summary.ranked
        else:
            variants = tasks.by_variant(sample.agent.selection)
            ranked = rank_tools(sample.agent.selection, variants, headline(variants, sample.usage), settings)
        yield replace(
            _of_agent(sample, ranked, Costs(settings.prices)), reads_settings_files=reads_settings_files
        )


def _of_agent(sample: Sample, ranked: list[ToolEvidence], costs: Costs) -> AgentEvidence:
    selection = sample.agent.selection
    _add_to_tools(selection, ranked, costs)
    evidence = AgentEvidence(
        sample,
        ranked,
        loops=[
            Stuck(row["tool"], row["cause"], row["loops"], row["calls"], row["wasted_tokens"], row["example"])
            for row in loops.by_cause(selection)
        ],
        stalls=[
            Stuck(
                row["tool"] or "",
                row["cause"],
                row["stalls"],
                row["steps"],
                row["wasted_tokens"],
                row["example"],
            )
            for row in loops.stalls_by_cause(selection)
        ],
    )
    if newest := opening.newest_task(selection):
        evidence.parts = opening.part_costs(selection, costs, newest)
        evidence.offered = opening.offered(selection, newest) if evidence.parts else []
        logged = opening.harness_settings(selection, newest) if sample.harness.logged_as else {}
        evidence.logged_settings = {
            key: logged[name] for name, key in sample.harness.logged_as.items() if name in logged
        }
    for row in queries.savings(selection, costs):
        evidence.savings.setdefault((row["tool"], row["kind"]), []).append(row)
    return evidence


def _add_to_tools(selection: Selection, ranked: Sequence[ToolEvidence], costs: Costs) -> None:
    by_name = {tool.name: tool for tool in ranked}
    caps = {tool.name: cap for tool in ranked if (cap := cap_for(tool)) is not None}
    for over in queries.over_caps(selection, costs, caps):
        by_name[over["tool"]].over_cap.append(over)
    for field in tools.fields(selection):
        by_name[field["tool"]].fields.append(field)
    for file in queries.files(selection):
        by_name[file["tool"]].files.append(file)
    for rereads in queries.rereads(selection):
        by_name[rereads["tool"]].rereads = rereads
    for ceiling in queries.ceilings(selection):
        by_name[ceiling["tool"]].ceilings.append(ceiling)
    for tool, guard in queries.guards_in_force(selection):
        by_name[tool].guards.add(guard)
