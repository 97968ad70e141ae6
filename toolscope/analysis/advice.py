"""What to do about each finding: first the fix at the source, then the guard that fits."""

from __future__ import annotations

LOOP_FIXES = {
    "silent_truncation": "The result is cut without saying so, and the agent asks again for the rest. Let the tool "
    "filter or page; at the least, say that it was cut and how to narrow the request, as guard.trim does. "
    "Cutting more would make it worse.",
    "truncation": "The result says that it was cut, but the agent cannot get at the rest. Give the tool a filter, "
    "an offset or a count; guard.page and guard.spill add a way on.",
    "empty_result": "The result is empty, and the agent asks again. Say in words that nothing matched and what to "
    "try instead; guard.break_loops tells the agent when it repeats itself.",
    "error": "The same call keeps failing. Make the error say whether a retry can help and what to change; "
    "guard.break_loops ends the retries.",
    "polling": "The agent has polled past its allowance. Let the tool wait for the change, with a deadline; "
    "guard.break_loops ends the polling.",
    "unchanged_result": "The agent asks again for what it already has. Check that the result holds what its task "
    "needs, or says that it does not; guard.break_loops tells the agent when it repeats itself.",
}

# Formatted with the finding's own figures.
FIXES = {
    "bloated": "Return less: add filters and a limit, or a tool that returns counts. Until then, "
    "guard.trim(max_tokens={cap}) caps it and tells the model so.",
    "bloated_and_cut": "It is cut already, so do not cut it more: add filters, or a tool that returns counts. "
    "guard.page returns a part with a way to the rest.",
    "heavy_fields": "Leave {fields} out unless asked for, or serve it from a tool for one row. "
    "guard.table(fields=[...]) keeps only the fields that you name.",
    "dead_fields": "Drop {fields}, or state the value once. guard.table(fields=[...]) keeps only the fields that "
    "you name.",
    "tsv": "Send the rows as TSV, which names each field once. guard.table does it without loss.",
    "pretty_json": 'Serialise without indentation: json.dumps(value, separators=(",", ":")). For uniform rows, '
    "guard.table saves more.",
    "unbounded_list": "Return a page with the total and a cursor. guard.page adds them; guard.refuse asks the "
    "model for a filter instead.",
    "missing_count": "Add a tool that counts or sums, so that the agent need not read every page. guard.refuse can "
    "point the model to it.",
    "externalise": "Write the result to a file and return a preview with a reference. guard.spill does that, and "
    "has a tool to read it back.",
    "base64": "Return it once, as an image or file block, or return a link: a model cannot read base64. "
    "guard.spill keeps it out of the context.",
    "refetch": 'Answer a repeated call with "unchanged", or tell the agent to use what it has. guard.break_loops '
    "steps in when the repeats go round.",
    "volatile": "Leave timestamps, durations and request ids out of the result, so that equal results look equal "
    "to the agent and to caches. guard.table(fields=[...]) drops them from rows.",
    "silent_truncation": "Let the tool filter or page. At the least, say that the result was cut and how to narrow "
    "the request, as guard.trim does. Cutting more would make it worse.",
    "size_creep": "Find what was added, and hold the size with a budget in `toolscope check`. "
    "guard.trim(max_tokens={cap}) caps it meanwhile.",
}
