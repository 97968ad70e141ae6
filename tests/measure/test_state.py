import pytest
from runs import MEASURER

from toolscope.measure.json_text import parse_json
from toolscope.measure.state import is_empty, is_error, is_pending

EMPTY = [
    *("", " \n", "[]", "{}", "null", '""', "(no output)", "No matches found", "0 results", "Found 0 files"),
    "No results found for 'blue shoes'.",
    "Command ran with no output.",
    "<returncode>0</returncode>\n<output>\n</output>",
    "Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n",
    '{"results": [], "total": 0, "meta": {"page": 1}}',
    '{"output": "", "metadata": {"exit_code": 0}}',
    *('{"orders": [], "customer_id": 4}', '{"data": {"orders": []}}', '{"hits": {"total": 0, "hits": []}}'),
    "Nothing matched your query",
]
ERRORS = [
    *("Error: no such user", "ValueError: bad", "requests.HTTPError: 500", "fatal: not a repository"),
    *("Error executing tool search", "Failed to connect", "Upload failed: too big", "Exit code 2\nusage"),
    "Traceback (most recent call last):",
    "<returncode>1</returncode>\n<output>\n</output>",
    "Chunk ID: 1a\nProcess exited with code 127\nOutput:\n",
    '{"error": "denied", "rows": []}',
    '{"ok": false}',
    *("404 Not Found", "HTTP 500 Internal Server Error", "Connection refused", "File not found: a.txt"),
    *("cat: x: No such file or directory", "bash: foo: command not found", "sh: ./a: Permission denied"),
    *('{"id": 1, "error": "x"}', '{"message": "bad", "success": false}', '{"errors": [{"message": "x"}]}'),
    *("Error: Cannot cancel order with status: processing", "RuntimeError: database not ready"),
    '{"output": "", "metadata": {"exit_code": 1}}',
]
PENDING = [
    *("pending", "Running...", "Job 42 is still running", "Not ready yet", "Waiting for the lock"),
    "Process running with session ID 7",
    *("No output yet.", "(no results yet)", "Nothing new so far"),
    '{"job_id": "7", "status": "PENDING"}',
    '{"state": "in_progress", "steps": [{"n": 1}]}',
    '{"done": false}',
    "<status>running</status>",
    *('{"status": "working"}', '{"status": "provisioning"}', '{"status": "started"}', '{"running": true}'),
    *("Pipeline #12 is running", "Tests are running", "CI pending", "Deploying...", "Please wait"),
    "Your request is being processed. Check back later.",
    '{"id": 7, "status": "queued", "result": null, "updated_at": "2026-01-01T10:00:00Z"}',
    '{"data": {"status": "pending"}}',
    '{"build": 12, "branch": "main", "status": "running"}',
]
ORDINARY = [
    *("0", "ok", "No smoking", "Error handling is described below", "Running 12 tests\nall passed"),
    "errors.py\nmain.py",
    "WARNING: Running pip as root",
    '{"error": null, "rows": [1]}',
    '{"user_id": "7", "name": "Ann", "orders": []}',
    '{"name": "Ann", "city": "Oslo", "tags": []}',
    '{"data": {"id": 7, "tags": []}}',
    '{"order_id": 1, "status": "pending", "total": 20}',
    "{'order_id': 1, 'status': 'processing', 'total': 20}",
    '{"items": [{"operation": "manual"}], "status": "pending"}',
    '{"title": "Buy milk", "completed": false}',
    *('{"id": 1, "error": null}', '{"mean": 3, "error": 0.2}', '{"saved": 3, "errors": []}'),
    *("No orders yet", "404 orders", "Tests are working", 'a.py:3: raise OSError("Permission denied")'),
    '{"order_id": "7", "status": "pending", "items": [{"sku": 1}]}',
    '{"status": "done"}',
]


@pytest.mark.parametrize("text", EMPTY + ERRORS + PENDING + ORDINARY)
def test_state(text):
    found = tuple(test(text, parse_json(text)) for test in (is_empty, is_error, is_pending))
    assert found == (text in EMPTY, text in ERRORS, text in PENDING)


@pytest.mark.parametrize(
    "text",
    ['{"count": 0}', '{"total": 0, "page": 1}', '{"status": "ok", "num_results": 0}', '{"found": false}'],
)
def test_a_count_of_zero_is_empty(text):
    assert MEASURER.result(text).empty


@pytest.mark.parametrize("text", ['{"count": 2}', '{"count": 0, "name": "mugs"}', '{"id": 4, "total": 0}'])
def test_a_record_with_a_count_is_not_empty(text):
    assert not MEASURER.result(text).empty


@pytest.mark.parametrize(
    "ending",
    [
        "[Command finished with exit code {}]",
        "Exit Code: {}",
        "exit status {}",
        "Command exited with code {}",
    ],
)
def test_an_exit_code_other_than_zero_is_an_error(ending):
    assert [MEASURER.result(f"3 != 4\n{ending.format(code)}").reads_as_error for code in (0, 2)] == [
        False,
        True,
    ]


def test_an_exit_code_of_one_alone_is_told_from_an_error_with_words():
    assert MEASURER.result("Exit code 1").only_exit_code
    assert MEASURER.result('{"stdout": "", "exit_code": 1}').only_exit_code
    assert not MEASURER.result("Exit code 1\n3 != 4").only_exit_code
