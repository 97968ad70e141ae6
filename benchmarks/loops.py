"""Runs flagged as stuck by toolscope, unwedge and a plain rule: `loops.py [FOLDER_OF_REAL_RUNS]`.

unwedge's column needs `pip install unwedge==0.2.0`. It runs its code tier, with no model and its default
thresholds, on the runs that are chat messages.
"""

import gzip
import json
import sys
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from loop_cases import LOOPS, QUIET

from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.task import Analysis, analyse
from toolscope.measure import Measurer
from toolscope.settings import Settings
from toolscope.sources.logs import read_file
from toolscope.sources.source import Source

MEASURER = Measurer()


class Run(NamedTuple):
    analysis: Analysis
    messages: list | None = None


def loops(run):
    return any(run.analysis.loops.values())


def loops_or_stalls(run):
    return loops(run) or any(run.analysis.stalls.values())


def three_in_a_row(run):
    calls = (
        [(it.call.tool, it.call.arguments) for it in context.results] for context in run.analysis.contexts
    )
    return any(len(list(same)) >= 3 for of_context in calls for _, same in groupby(of_context))


def unwedge(run):
    """Whether it would step in, as its own `replay` command decides."""
    if run.messages is None or not find_spec("unwedge"):
        return None
    from unwedge import Guard, GuardConfig
    from unwedge.adapters.messages import extract_goal, session_turns
    from unwedge.replay import QUIET as NO_ACTION

    guard = Guard(extract_goal(run.messages), None, GuardConfig.for_provider(None, shadow=True))
    return any(guard.on_turn(turn).decision.action not in NO_ACTION for turn in session_turns(run.messages))


RULES = {
    "toolscope": loops_or_stalls,
    "its loops alone": loops,
    "unwedge 0.2.0": unwedge,
    "3 identical calls in a row": three_in_a_row,
}


def analysed(records):
    return {task_id: analyse(members, Settings()) for (_, task_id), members in assign_tasks(records).items()}


def read(paths):
    return analysed([record for path in sorted(paths) for record in read_file(Source(path, MEASURER, None))])


def with_messages(path):
    with gzip.open(path) as lines:
        messages = {run["id"]: run["messages"] for run in map(json.loads, lines)}
    return {task_id: Run(analysis, messages[task_id]) for task_id, analysis in read([path]).items()}


def real_runs(data):
    hard = with_messages(data / "stuck/runs.jsonl.gz")
    labels = json.loads((data / "stuck/labels.json").read_text())["runs"]
    yield "hard runs, stuck", [hard[label["id"]] for label in labels if label["stuck"]]
    yield "hard runs, healthy", [hard[label["id"]] for label in labels if not label["stuck"]]
    yield "resolved coding runs", list(with_messages(data / "stuck/resolved.jsonl.gz").values())
    tau2 = [Run(analysis) for analysis in read(data.glob("tau2/*.json")).values()]
    at_limit = [any(event.step_limit for event in run.analysis.news) for run in tau2]
    for name, wanted in (("ended on the step limit", True), ("the rest", False)):
        yield f"tau2, {name}", [run for run, ended in zip(tau2, at_limit, strict=True) if ended == wanted]
    # Both folders have the same task ids, so they are read apart.
    folders = [read(data.glob(f"mini-swe-agent/{name}/*.json")) for name in ("first", "rerun")]
    yield "mini-swe-agent", [Run(analysis) for folder in folders for analysis in folder.values()]
    logs = read([*data.glob("claude-code/**/*.jsonl"), *data.glob("codex/*.jsonl")])
    yield "Claude Code and Codex", [Run(analysis) for analysis in logs.values()]


def made_up_runs():
    for name, cases in (("loops", [case for case, _ in LOOPS.values()]), ("look-alikes", QUIET.values())):
        yield f"made-up {name}", [Run(*analysed(case().records).values()) for case in cases]


if __name__ == "__main__":
    print(f"| runs flagged | of | {' | '.join(RULES)} |\n|---|--:|{'--:|' * len(RULES)}")
    for name, runs in (*(real_runs(Path(sys.argv[1])) if sys.argv[1:] else ()), *made_up_runs()):
        flags = ([rule(run) for run in runs] for rule in RULES.values())
        print(
            f"| {name} | {len(runs)} | {' | '.join('not run' if None in it else str(sum(it)) for it in flags)} |"
        )
