"""Follows each piece of advice on the real harness, and compares the promised saving with the bill.

    PYTHONPATH=tests python -m harnesses.proof [PART_OF_A_NAME...]

Each case runs its tasks, imports the logs, follows the advice, and runs the same tasks again.
"""

import json
import sys
import tempfile
from typing import NamedTuple

from harnesses.cases import CASES

from toolscope.replay.harnesses import HARNESSES
from toolscope.settings_files.file import SettingsFile

TOLERANCE = 0.05  # of the first bill


class Outcome(NamedTuple):
    """In dollars. Where the finding is not advised, there is no promise and no second bill."""

    before: float
    promised: float | None = None
    after: float | None = None
    advice: str = ""

    @property
    def realised(self):
        return self.before - self.after

    @property
    def miss(self):
        """As a share of the first bill. It is negative when less was saved than promised."""
        return (self.realised - self.promised) / self.before


def bill_of(case, harness):
    return sum(harness.run(case.script(harness)).bill.usd for _ in range(case.tasks))


def follow(case, folder, share=1):
    """`share` is this project's, of the saving that the report shows for the whole store."""
    harness = case.harness(folder)
    before = bill_of(case, harness)
    harness.toolscope("import", "--from", harness.name)
    findings = json.loads(harness.toolscope("report", "--json"))["findings"]
    wanted = f"{harness.name}-{case.finding}"
    chosen = [one for one in findings if (one["id"] == wanted if case.finding else one["applicable"])]
    if not chosen or (promised := chosen[0]["saving_usd"]) is None:
        return Outcome(before)
    if chosen[0]["applicable"]:
        applied = json.loads(harness.toolscope("apply", *(one["id"] for one in chosen), "--yes", "--json"))
        assert applied["applied"] and not applied["cautions"], applied
        assert len(chosen) > 1 or abs(applied["predicted_saving_usd"] - share * promised) < 1e-4
        promised = applied["predicted_saving_usd"]
    elif chosen[0]["changes"]:
        file = SettingsFile(harness.project / HARNESSES[harness.name].settings_file)
        for change in chosen[0]["changes"]:
            file.change(change["key"], change["action"], change["value"])
        file.save()
    else:
        case.by_hand(harness, chosen[0])
    return Outcome(before, promised, bill_of(case, harness), " ".join(one["advice"] for one in chosen))


def main(wanted):
    print(
        "| case | first bill | promised | realised | difference, of the first bill |\n|---|--:|--:|--:|--:|"
    )
    for case in CASES:
        if all(part in case.name for part in wanted):
            with tempfile.TemporaryDirectory() as folder:
                outcome = follow(case, folder)
            figures = "not advised | – | –"
            if outcome.promised is not None:
                figures = (
                    f"${outcome.promised:.3f} | ${outcome.realised:.3f} | {round(outcome.miss, 3) + 0.0:+.1%}"
                )
            print(f"| {case.name} | ${outcome.before:.3f} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
