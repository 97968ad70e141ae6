"""Fixes, observations and applied changes, each with a bar for its size."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from markupsafe import Markup

from toolscope.figures import percent
from toolscope.render import finding_wording, wording
from toolscope.render.colours import ALARM, GOOD, MUTED
from toolscope.render.markup import badges, bar, copyable, heading, join, link, name, tag, with_code
from toolscope.render.names import Names
from toolscope.report.headline import Figures


def finding_list(
    found: Sequence[Figures],
    report: Figures,
    names: Names,
    *,
    in_full: int | None = None,
    examples: bool = True,
) -> Markup:
    """`found` are all fixes, or all observations. After the first `in_full`, details open at a click."""
    # Tokens are set against each other only where nothing has a price.
    unit = "usd" if report["cost"]["usd"] else "tokens"
    size = f"saving_{unit}" if any(map(finding_wording.is_fix, found)) else f"cost_{unit}"
    greatest = max((finding[size] or 0 for finding in found), default=0) or 1
    rows = []
    for rank, finding in enumerate(found):
        details = [
            tag("p", with_code(finding["evidence"])),
            tag("p", tag("strong", "Risk: "), finding["risk"]) if finding["risk"] else None,
            _example(finding, names) if examples else None,
        ]
        head = _head(finding, report, names, (finding[size] or 0) / greatest)
        advice = _advice(finding, names)
        if in_full is None or rank < in_full:
            rows.append(tag("div.finding", head, details[0], advice, *details[1:]))
        elif finding_wording.is_fix(finding):
            summary = tag("summary", "Why, and the risk" if finding["risk"] else "Why")
            rows.append(tag("div.finding", head, advice, tag("details", summary, *details)))
        else:
            rows.append(tag("div.finding", head, tag("details", tag("summary", "Why"), *details, advice)))
    return tag("div.finding-list", *rows)


def fix(advice: str, label: str = "Fix") -> Markup:
    return tag("p.fix", tag("strong", f"{label}: "), with_code(advice))


def applied_list(changes: Sequence[Figures]) -> Markup:
    """Each change's promise beside what the runs since then show. Empty when there are none."""
    title = heading("Applied changes", "what each was promised to save, and has saved since")
    return join((title, tag("div.finding-list", *map(_applied, changes))) if changes else ())


def _head(finding: Figures, report: Figures, names: Names, share: float) -> Markup:
    is_fix = finding_wording.is_fix(finding)
    tool = join((names.tool(finding["tool"]), " ")) if finding["tool"] else None
    agent = finding["service"] or finding["stack"] or finding_wording.agent_of(finding, report["findings"])
    catch = finding_wording.catch(finding)
    return tag(
        "div.head",
        tag("h3", tool, finding["title"]),
        tag("strong.amount.saving" if is_fix else "strong.amount", finding_wording.amount(finding)),
        tag("p.muted", name(agent), " · " if agent and catch else None, catch),
        bar(share, GOOD if is_fix else MUTED) if share else None,
    )


def _advice(finding: Figures, names: Names) -> Markup | None:
    if not finding["advice"]:
        return None
    said = fix(finding["advice"], "Fix" if finding_wording.is_fix(finding) else "To try")
    command = tag("p.command", copyable(shlex.join(("toolscope", "apply", finding["id"], *names.flags))))
    return join((said, command if finding["applicable"] else None))


def _example(finding: Figures, names: Names) -> Markup:
    task, call = names.task(finding["example_variant"], finding["example_task_id"]), finding["example_call"]
    if call is None:
        return tag("p.muted", "Example: ", task)
    if names.with_folders and wording.names_a_line(call) and not call["url"]:
        return tag("p.muted", "Example: ", task, " ", copyable(call["source"]))
    return tag("p.muted", "Example: ", task, ", ", link(name(wording.call_place(call)), call["url"]))


def _applied(change: Figures) -> Markup:
    promised, realised = change["promised_share"], change["realised_share"]["value"]
    greatest = max(abs(promised or 0), abs(realised or 0)) or 1

    def figure(label: str, share: float | None, colour: str) -> Markup:
        drawn = bar(abs(share or 0) / greatest, colour)
        return tag("div.against", tag("span.muted", label), tag("strong", percent(share)), drawn)

    return tag(
        "div.finding",
        tag("h3", name(" with ".join(change["ids"])), " ", badges((change["undo"], "undo it", "bad"))),
        figure("Promised", promised, MUTED),
        figure("Realised", realised, ALARM if (realised or 0) < 0 else GOOD),
        tag("p", with_code(change["sentence"])),
    )
