"""What each cause of a loop or a stall means, and what to do about it. Alerts and findings both say this."""

from __future__ import annotations

LOOP_FIXES = {
    "silent_truncation": "The result is cut without saying so, and the agent asks again for the rest. Let the tool "
    "filter or page; at the least, say that it was cut and how to narrow the request, as guard.trim does. "
    "Cutting more would make it worse.",
    "truncation": "The result says that it was cut, but the agent cannot get at the rest. Give the tool a filter, "
    "an offset or a count. guard.page and guard.spill both let the agent ask for the rest.",
    "empty_result": "The result is empty, and the agent asks again. Say in words that nothing matched and what to "
    "try instead; guard.break_loops tells the agent when it repeats itself.",
    "error": "The same call keeps failing. Make the error say whether a retry can help and what to change; "
    "guard.break_loops ends the retries.",
    "polling": "The agent has polled past its allowance. Let the tool wait for the change, with a deadline; "
    "guard.break_loops ends the polling.",
    "unchanged_result": "The agent asks again for what it already has. Check that the result holds what its task "
    "needs, or says that it does not; guard.break_loops tells the agent when it repeats itself.",
}

STALL_CAUSES = {
    "error": "its calls keep getting the same error",
    "edit_and_fail": "the same error comes back after each edit",
    "repeated_calls": "it repeats calls whose results it already has",
    "same_result": "it changes the arguments and gets the same result",
    "no_tool_call": "it answers without calling a tool, and gets the same reply each time",
}

STALL_FIXES = {
    "error": "Make the error say what is wrong with the call and what to change, so that the agent need not "
    "guess. guard.break_loops(stalls=True) tells the agent when its attempts bring nothing new.",
    "edit_and_fail": "The edits do not affect the failure. Check that the result shows where and why it "
    "fails, and limit the number of attempts. guard.break_loops(stalls=True) tells the agent to change its "
    "approach.",
    "repeated_calls": "Check that these results hold what the task needs, and have the prompt say what to do "
    "when they do not. guard.break_loops(stalls=True) tells the agent to use what it already has.",
    "same_result": "Check that the tool uses the arguments that the agent changes. If it rejects them, have it "
    "say which one is wrong. guard.break_loops(stalls=True) tells the agent that rewording does not help.",
    "no_tool_call": "Read the reply that keeps coming back. If it is the harness's complaint about the format, "
    "use the provider's own tool calling or require a tool call. If it is a user's, hand the task to a person.",
}
