"""`toolscope watch` beside a real harness whose model loops: the alert arrives while the run is still going."""

import os
import subprocess
import sys

import pytest
from harnesses.rig import ClaudeCode, Codex, GeminiCli, Opencode
from harnesses.script import Script
from peers import hook, until

pytestmark = pytest.mark.outside


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, GeminiCli, Opencode])
def test_a_loop_alerts_while_the_run_is_still_going(kind, tmp_path):
    harness = kind(tmp_path / "run", files={"orders.txt": "No orders yet.\n"})
    environment = {name: value for name, value in os.environ.items() if name.startswith("TOOLSCOPE_")}
    seen_in_the_run = []

    def wait_after_four_rounds(request):
        """A harness may log a result only with the reply to it, so the model asks once more than it must."""
        if len(request.results) == 4:
            seen_in_the_run.extend(until(lambda: target.taken))

    with (
        hook() as target,
        subprocess.Popen(
            [sys.executable, "-m", "toolscope", "watch", "--alert", target.url],
            env=environment | {"HOME": str(harness.home)},
            cwd=harness.project,
            stdout=subprocess.PIPE,
            text=True,
        ) as watch,
    ):
        try:
            assert watch.stdout.readline().startswith("Watching")
            steps = [*(harness.shell("cat orders.txt") for _ in range(4)), harness.shell("pwd")]
            harness.run(Script(steps, react=wait_after_four_rounds))
            until(lambda: len(target.taken) == 2)
        finally:
            watch.terminate()
        printed = watch.stdout.read()
    (alert,) = (event["data"] for event in seen_in_the_run)
    assert (alert["kind"], alert["cause"], alert["cost"]["complete"]) == ("loop", "unchanged_result", True)
    assert [status for status, *_ in target.alerts] == ["firing", "resolved"]
    assert f"found: {harness.name}" in printed and printed.count(" loop: ") == 1
