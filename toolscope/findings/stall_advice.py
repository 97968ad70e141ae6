"""What each cause of a stall means, and what to do about it."""

from __future__ import annotations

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
