import pytest

from toolscope.measure.fingerprint import parse_json
from toolscope.measure.state import is_empty, is_error, is_pending

EMPTY = [
    *("", " \n", "[]", "{}", "null", '""', "(no output)", "No matches found", "0 results", "Found 0 files"),
    "No results found for 'blue shoes'.",
    "Command ran with no output.",
    "<returncode>0</returncode>\n<output>\n</output>",
    "Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n",
    '{"results": [], "total": 0, "meta": {"page": 1}}',
    '{"output": "", "metadata": {"exit_code": 0}}',
]
ERRORS = [
    *("Error: no such user", "ValueError: bad", "requests.HTTPError: 500", "fatal: not a repository"),
    *("Error executing tool search", "Failed to connect", "Upload failed: too big", "Exit code 2\nusage"),
    "Traceback (most recent call last):",
    "<returncode>1</returncode>\n<output>\n</output>",
    "Chunk ID: 1a\nProcess exited with code 127\nOutput:\n",
    '{"error": "denied", "rows": []}',
    '{"ok": false}',
    '{"output": "", "metadata": {"exit_code": 1}}',
]
PENDING = [
    *("pending", "Running...", "Job 42 is still running", "Not ready yet", "Waiting for the lock"),
    "Process running with session ID 7",
    '{"job_id": "7", "status": "PENDING"}',
    '{"state": "in_progress", "steps": [{"n": 1}]}',
    '{"done": false}',
    "<status>running</status>",
]
ORDINARY = [
    *("0", "ok", "No smoking", "Error handling is described below", "Running 12 tests\nall passed"),
    "errors.py\nmain.py",
    "WARNING: Running pip as root",
    '{"error": null, "rows": [1]}',
    '{"user_id": "7", "orders": []}',
    '{"order_id": "7", "status": "pending", "items": [{"sku": 1}]}',
    '{"status": "done"}',
]


@pytest.mark.parametrize("text", EMPTY + ERRORS + PENDING + ORDINARY)
def test_state(text):
    found = is_empty(text, parse_json(text)), is_error(text), is_pending(text)
    assert found == (text in EMPTY, text in ERRORS, text in PENDING)
