import json

import pytest
from made_logs import openai_messages, write

import toolscope
from toolscope.sources.outcome_tables import Columns
from toolscope.sources.outcomes import read_outcomes

CLEAN = "task_id,outcome\ncafé-1,resolved\n42,failed\n"
FILES = [
    *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
    *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n,\n\n")),
    *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", " , ")),
    "sep=;\n" + CLEAN.replace(",", ";"),
    "Tickets, by outcome\nExported on;1 March\n\nSubject;Ticket ID;Status\nLate, lost;café-1;SOLVED\n;42;Failed\n",
    'Notes,Task-ID,Resolved?\n"two\nlines",café-1,Yes\nNotes,Task-ID,Resolved?\n5" disk,42,0.0\n',
    "id,status,Outcome,task_id\n1,closed,pass,café-1\n2,closed,fail,42\n",
    "café-1,resolved\n42,failed",
    "resolved,café-1\nfailed,42",
    "Outcomes, March\ncafé-1\tTRUE\n42\tFALSE\n",
    '{"task_id": "café-1", "outcome": "resolved"}\n\n{"id": 42, "resolved": false}\n',
    '[{"instance_id": "café-1", "reward": 1.0}, {"instance_id": "42", "reward": 0}]',
    '{"count": 2, "tickets": [{"id": "café-1", "status": "solved"}, {"id": 42, "status": "failed"}]}',
    '{"café-1": true, "42": "failed"}',
    '{"café-1": {"resolved": true, "patch_exists": true}, "42": {"resolved": false}}',
    '{"resolved": ["café-1"], "failed": [42]}',
    json.dumps({"resolved_ids": ["café-1"], "error_ids": ["42"], "incomplete_ids": ["x"]}, indent=1),
]


@pytest.mark.parametrize("content", FILES)
def test_a_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    stated = read_outcomes(tmp_path / "file", Columns(), {})
    assert [(row.task_id, row.outcome) for row in stated] == [("café-1", "resolved"), ("42", "failed")]


@pytest.fixture
def runs(cli, tmp_path):
    path = write(
        tmp_path / "runs.jsonl", ({"id": name, "messages": openai_messages()} for name in ("a", "007"))
    )
    return lambda variant: cli("import", path, "--variant", variant)


@pytest.fixture
def apply(cli, runs, tmp_path):
    runs("v1")

    def run(content, *options, code=0):
        (tmp_path / "outcomes.csv").write_text(content)
        return cli("outcomes", "outcomes.csv", *options, code=code)

    return run


@pytest.fixture
def outcomes(sql):
    return lambda: " ".join(
        row["outcome"] for row in sql("SELECT * FROM tasks ORDER BY variant, task_id DESC")
    )


def test_ids_that_match_nothing_are_reported_and_make_no_task(apply, outcomes):
    printed = apply("id,outcome\nA,resolved\n7,failed\nghost,resolved\nlater,\nA,solved\n")
    assert outcomes() == "resolved failed"
    for said in ("match no task (1): ghost", "A as a, 7 as 007", "left as they were (1): later"):
        assert said in printed


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("id,status\na,resolved\n007,closed\n", "line 3: 'closed' is ambiguous"),
        ("id,reward\na,1\n\n007,0.5\n", "line 4: '0.5' is ambiguous"),
        ('{"id": "a", "outcome": 1}\n{"id": "007", "outcome": "maybe"}\n', "line 2: 'maybe' is ambiguous"),
        ('{"id": "a", "outcome": 1}\n{"id": "007", "outc', "line 2: torn last line"),
        ("id,outcome\na,resolved\na,failed\n", "line 3: 'a' is failed here, but resolved at line 2"),
        ("id,status,result\na,resolved,failed\n", "line 1: the outcome could be in 'status' or 'result'"),
        ("ticket,case,outcome\na,007,failed\n", "--id-column"),
        ("who,what\na,resolved\n", "no id column among 'who', 'what'"),
        ("a,closed\n007,failed\n", "line 1"),
        ("id,outcome\na,resolved\n,failed\n", "line 3: the outcome 'failed' has no id"),
        ('id,outcome,note\na,resolved,"oh\n007,failed,\n', "line 2: a quotation mark is never closed"),
        ("PK\x03\x04", "Save the sheet as CSV"),
        ("id,outcome\n", "no outcomes"),
    ],
)
def test_what_is_ambiguous_is_refused_and_nothing_is_set(apply, outcomes, content, said):
    assert said in apply(content, code=2)
    assert outcomes() == "unknown unknown"


def test_options_say_what_columns_and_values_mean(apply, outcomes):
    apply(
        "id,status,result\na,Closed,x\n007,open,y\n",
        "--outcome-column=Status",
        "--resolved=closed",
        "--failed=open",
    )
    assert outcomes() == "resolved failed"
    apply("x,failed,a\ny,unknown,007\n", "--id-column=3", "--outcome-column=2")
    assert outcomes() == "failed unknown"
    assert "'yes' is ambiguous" in apply("id,escalated\na,yes\n", "--outcome-column=escalated", code=2)


def test_an_id_of_several_variants_needs_one_named(apply, runs, outcomes):
    runs("v2")
    assert "variants 'v1', 'v2'" in apply("a,resolved\n", code=2)
    assert "There are: 'v1', 'v2'" in apply("a,resolved\n", "--variant=v3", code=2)
    apply("a,resolved\n", "--variant=v2")
    apply("id,variant,outcome\n007,v1,failed\n007,v2,resolved\n")
    runs("v2")
    assert outcomes() == "unknown failed resolved resolved"


def test_set_outcome_reaches_every_variant_from_another_process(runs, outcomes, python, sql):
    runs("v1")
    runs("v2")
    before = sql("SELECT started_at, ended_at, service FROM tasks ORDER BY ALL")
    python("import toolscope; toolscope.set_outcome('a', True); toolscope.set_outcome('ghost', 'resolved')")
    assert outcomes() == "resolved unknown resolved unknown"
    assert sql("SELECT started_at, ended_at, service FROM tasks ORDER BY ALL") == before


def test_set_outcome_keeps_to_a_variant_that_is_named_or_its_own(runs, outcomes):
    runs("v1")
    runs("v2")
    toolscope.init(variant="v2")
    toolscope.set_outcome("a", False)
    toolscope.set_outcome("007", "resolved", variant="v1")
    assert outcomes() == "unknown resolved failed unknown"


def test_the_last_outcome_stands_and_may_come_before_its_task(runs, outcomes):
    toolscope.set_outcome("a", "failed", variant="v1")
    assert outcomes() == ""
    runs("v1")
    assert outcomes() == "failed unknown"
    with toolscope.task(1, variant="v2") as task:
        task.resolve()
    toolscope.set_outcome(1, "unknown")
    toolscope.set_outcome("a", "resolved")
    assert outcomes() == "resolved unknown unknown"


def test_a_bad_outcome_warns_and_never_raises(runs, outcomes, caplog):
    runs("v1")
    toolscope.set_outcome("a", "closed")
    assert outcomes() == "unknown unknown"
    assert "nothing was set" in caplog.text
