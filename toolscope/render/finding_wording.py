"""How the terminal, the HTML file and the dashboard word findings."""

from __future__ import annotations

from collections.abc import Sequence

from toolscope.figures import dollars, percent
from toolscope.plural import count
from toolscope.report.headline import Figures

OBSERVATIONS = "Costs with no sure fix"


def is_fix(finding: Figures) -> bool:
    return finding["policy"] is not None


def is_cap(finding: Figures) -> bool:
    """The model can undo a cap by fetching the rest, so its saving is never sure."""
    return finding.get("if_fetched") is not None


def fixes_and_observations(
    findings: Sequence[Figures], each: int | None = None
) -> tuple[list[Figures], list[Figures]]:
    """The largest first. With `each`, a list has at most that many, and one about each tool, since those overlap."""
    fixes = [finding for finding in findings if is_fix(finding)]
    observations = [finding for finding in findings if not is_fix(finding)]
    if each is not None:
        fixes = _one_of_each_tool(fixes)[:each]
        fixed = {_subject(finding) for finding in fixes if not finding["lossless"]}
        observations = [one for one in _one_of_each_tool(observations) if _subject(one) not in fixed][:each]
    return fixes, observations


def _one_of_each_tool(findings: Sequence[Figures]) -> list[Figures]:
    """A lossless fix is kept beside a larger one that has a risk."""
    best: dict[object, Figures] = {}
    for finding in findings:
        best.setdefault((_subject(finding), finding["lossless"]), finding)
    return list(best.values())


def _subject(finding: Figures) -> object:
    return (finding["stack"], finding["service"], finding["tool"]) if finding["tool"] else finding["id"]


def agent_of(finding: Figures, among: Sequence[Figures]) -> str:
    """Its agent's name, where the findings are about several."""
    if len({(one["stack"], one["service"]) for one in among}) < 2:
        return ""
    return str(finding["service"] or finding["stack"] or "unnamed agent")


def amount(finding: Figures) -> str:
    """Such as "saves $3.10" or, of an observation, "cost $3.10". Empty when it is not known."""
    if not is_fix(finding):
        cost = _usd_or_tokens(finding["cost_usd"], finding["cost_tokens"])
        return cost and f"cost {cost}"
    margin = (
        f" (give or take {dollars(finding['saving_usd_margin'])})" if finding["saving_usd_margin"] else ""
    )
    verb = "may save" if is_cap(finding) else "saves"
    return f"{verb} {_usd_or_tokens(finding['saving_usd'], finding['saving_tokens'])}{margin}"


def catch(fix: Figures) -> str:
    """What stands beside a saving: that nothing is lost, or what would cancel it."""
    said = ["without loss"] if fix["lossless"] else []
    if (share := fix["break_even_calls"]) is not None:
        said.append(f"break-even at {percent(share)} more model calls")
    if is_cap(fix):
        usd, tokens = fix["if_fetched"]["saving_usd"], fix["if_fetched"]["saving_tokens"]
        size = _usd_or_tokens(usd and abs(usd), abs(tokens)) or "nothing"
        said.append(
            f"{'loses' if (usd or tokens) < 0 else 'saves'} {size} if the model always fetches the rest"
        )
    return ", ".join(said)


def verdict(finding: Figures) -> str:
    return ", ".join(filter(None, (amount(finding), catch(finding))))


def advice(finding: Figures) -> str:
    command = f" `toolscope apply {finding['id']}` does that." if finding["applicable"] else ""
    return f"{finding['advice']}{command}"


def savings_line(report: Figures) -> str:
    fixes = [finding for finding in report["findings"] if is_fix(finding)]
    if not fixes:
        return "No fix that toolscope knows is sure to save much here"
    said = f"{count(len(fixes), 'fix', 'fixes')} {'may' if any(map(is_cap, fixes)) else 'would'} save"
    together = " together" if len(fixes) > 1 else ""
    usd, whole = report["total_saving_usd"], report["cost"]["usd"]
    if not (usd and whole):
        return f"{said} {report['total_saving_tokens']:,} tokens{together}"
    said = f"{said} {dollars(usd)} of {dollars(whole)}{together}"
    if (lossless := report["lossless_saving_usd"]) and lossless < usd:
        said += f", {dollars(lossless)} of it without loss"
    return f"{said}, and more that has no price" if any(fix["saving_usd"] is None for fix in fixes) else said


def _usd_or_tokens(usd: float | None, tokens: int) -> str:
    return dollars(usd) if usd else f"{tokens:,} tokens" if tokens else ""
