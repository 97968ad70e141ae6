"""Takes the demo's every-row tool from finding to guard to `diff`. The model is a script, so it needs no key."""

import json
import subprocess
import sys
import tempfile

import toolscope
from toolscope import guard
from toolscope.demo.agent import run_agent
from toolscope.demo.designs import list_orders, send_reply
from toolscope.measure import Measurer
from toolscope.settings import load_settings

# For each kind of finding, the guard that its advice names.
FIXES = {
    "format": ("minify", guard.minify(list_orders)),
    "bloated": ("trim", guard.trim(list_orders, max_tokens=2000)),
}


def command(store, *arguments):
    toolscope.flush()
    line = [sys.executable, "-m", "toolscope", *arguments, "--store", store]
    return subprocess.run(line, check=True, capture_output=True, encoding="utf-8").stdout


def main(store):
    toolscope.init(store=store)
    measurer = Measurer(load_settings())
    run_agent("every-row", [list_orders, send_reply], measurer)
    findings = {
        finding["kind"]: finding for finding in json.loads(command(store, "report", "--json"))["findings"]
    }

    for kind, (variant, guarded) in FIXES.items():
        run_agent(variant, [guarded, send_reply], measurer)
        diff = json.loads(command(store, "diff", "every-row", variant, "--json"))
        measured = diff["a"]["input_tokens"] - diff["b"]["input_tokens"]
        print(f"Finding: {findings[kind]['evidence']}\nAdvice: {findings[kind]['advice']}")
        print(f"guard.{variant}: predicted saving {findings[kind]['saving_tokens']:,}, measured {measured:,}")
        if diff["b"]["tasks"]["resolved"]:
            print("The ticket is still resolved.\n")
        else:
            print("The ticket now fails: this tool has no filter to narrow by. Fix that at the source.\n")

    print(command(store, "diff", "every-row", "minify"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
