"""What the model does in a harness: the main agent's steps, each sub-agent's, and a summary when asked."""

import re
from dataclasses import dataclass

from scripted_model import Call

# A few words by which each harness's request for a summary is known.
_ASKS_FOR_SUMMARY = re.compile(
    r"detailed summary|CHECKPOINT COMPACTION|state_snapshot|anchored summary", re.I
)


@dataclass
class Pause:
    """Time passes before the request that takes the next step, as if a tool were slow."""

    seconds: int


class Script:
    """A step is one of `scripted_model`'s, a `Pause`, or a tuple of steps. After its last step, an agent answers.

    `subagents` maps the prompt of each sub-agent to its steps. `react` sees each request that has a step to
    take, and returns the steps to take first, such as fetching the rest of a result that was cut.
    """

    def __init__(self, steps, *, subagents=None, summary_tokens=1000, react=None):
        self._steps = {task: _flat(its_steps) for task, its_steps in {"": steps, **(subagents or {})}.items()}
        self._summary_tokens, self._react = summary_tokens, react
        self._seen = set()
        self.summaries = 0

    def __call__(self, request, model):
        prompts = request.texts("user")
        task = next((task for task in self._steps if task and any(task in text for text in prompts)), "")
        if _asks_for_summary(request):
            self.summaries += 1
            return f"<summary>{task} Part {self.summaries}.{' done' * self._summary_tokens}</summary>"
        if "responseJsonSchema" in request.body.get("generationConfig", ()):
            return '{"unproductive_state_confidence": 0}'  # Gemini CLI asks whether a long run is stuck
        if not request.definitions:
            return "An aside, such as a title."
        steps = self._steps[task]
        if self._react and (new := [key for key in request.results if key not in self._seen]):
            self._seen.update(new)
            steps[:0] = self._react(request) or ()
        while steps and isinstance(steps[0], Pause):
            model.pause(steps.pop(0).seconds)
        if steps:
            return steps.pop(0)
        # A sub-agent of Gemini CLI answers through a tool.
        return (
            Call("complete_task", result={"response": "Done."})
            if "complete_task" in request.definitions
            else "Done."
        )


def _flat(steps):
    return [one for step in steps for one in (step if isinstance(step, tuple) else [step])]


def _asks_for_summary(request):
    for block in reversed(request.blocks):
        if block.kind in ("assistant", "call", "result", "definition"):
            return False
        if _ASKS_FOR_SUMMARY.search(block.text):
            return True
    return False
