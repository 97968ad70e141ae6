"""Operations name a use of a tool, and never hold content."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolscope.measure import Measurer
from toolscope.measure.operations import Declared
from toolscope.settings import Settings, ToolSettings

COMMANDS = {
    "cd /app && git -C repo diff HEAD~1 | head -50": "git diff",
    "FOO=1 BAR='a b' timeout -k 5 30 python3.11 -m pytest tests -x": "pytest",
    "source .venv/bin/activate; uv run --with x pytest": "pytest",
    "sudo -u app env A=1 /usr/bin/rg -n 'a|b' src": "rg",
    "echo '=== start ===' && sed -n '1,80p' a.py": "sed",
    "# list them\nls -la": "ls",
    "for f in *.py; do wc -l $f; done": "wc",
    "cat > t.py << 'EOF'\nimport os\nit's\nEOF": "cat",
    "bash -lc 'cd x && npm test'": "npm test",
    "(cd web && docker compose up)": "docker compose",
    "python -m my_package": "python",
    "./deploy.sh prod": "script",
    "git my-alias": "git",
    "sleep 30": "sleep",
    "cd /app": "cd",
    "": "",
}


@pytest.mark.parametrize(("command", "operation"), COMMANDS.items())
def test_a_shell_call_is_named_by_its_program(measurer, command, operation):
    for arguments in (
        {"command": command},
        {"command": ["zsh", "-lc", command]},
        {"cmd": command, "wait": 1},
    ):
        assert measurer.arguments(arguments, "shell").operation == operation


def test_a_file_call_is_named_by_its_extension_and_range(measurer):
    def operation(tool, **arguments):
        return measurer.arguments(arguments, tool).operation

    assert operation("Read", file_path="/a/b.py") == ".py whole"
    assert operation("Read", file_path="C:\\a\\B.PY", offset=10, limit=5) == ".py range"
    assert operation("str_replace_editor", command="view", path="a.md", view_range=[1, 9]) == ".md range"
    assert operation("str_replace_editor", command="create", path="a.md", file_text="x") == ".md write"
    assert operation("read_file", path="Makefile") == "file whole"
    assert operation("Grep", path="a.py", pattern="x") == "path,pattern"


def test_another_call_is_named_by_the_optional_arguments_that_were_given(measurer):
    declared = Declared({"status": None, "limit": 100})
    calls = ({"status": "paid", "limit": 5}, {"status": "paid", "limit": 100}, {"status": None})
    named = [measurer.arguments({"shop": 1, **call}, "orders", declared).operation for call in calls]
    assert named == ["status,limit", "status", "(defaults)"]
    assert measurer.arguments('{"status": "paid", "limit": null}', "orders").operation == "status"


def test_the_user_can_name_an_argument_or_turn_operations_off():
    call = {"action": "refund", "id": 7}
    named = Measurer(Settings(download=False, tools={"crm": ToolSettings(operation="action")}))
    assert named.arguments(call, "crm").operation == "refund"
    assert named.arguments(call, "other", Declared({}, "action")).operation == "refund"
    assert named.arguments({"action": "mail ann@example.com"}, "crm").operation == "(other)"
    assert Measurer(Settings(download=False, operations=False)).arguments(call, "crm").operation == ""


PLACES = (
    *(
        "git {}",
        "git diff {}",
        "git -C {} log",
        "{}=1 ls",
        "A={} ls",
        "A='x {} y' ls",
        'A="$(cat {})" ls',
        "./{}",
    ),
    *("/home/me/{}", "cd {} && ls", "cd {}", "echo {}", "python -m {}", "python {}", "npm run {}", "make {}"),
    *(
        "sudo -u {} ls",
        "timeout 5 cat {}",
        "cat <<EOF\n{}\nEOF",
        "cd x <<EOF\n{}\nEOF",
        "echo 'a; {}",
        "> {} ls",
    ),
    *(
        "# {}\nls",
        "for {} in a; do ls; done",
        "export A=1 {}",
        "bash {}",
        "echo `a; {}`",
        "${}",
        "scripts/{}",
    ),
)


@given(st.sampled_from(PLACES), st.sampled_from(("canary", "canary.txt", "canary/a", "sk-canary-123456")))
def test_an_operation_holds_no_path_value_or_assignment(measurer, place, canary):
    calls = (
        ("bash", {"command": place.format(canary)}),
        ("read_file", {"path": f"/{canary}/a.{canary}"}),
        ("remote", {"command": canary}),
        ("search", {"query": canary, f"{canary}@example.com": 1}),
    )
    for tool, arguments in calls:
        assert "canary" not in repr(measurer.arguments(arguments, tool))


@given(st.text("ab ;&|<>()'\"`$\\\n#=-/", max_size=60))
def test_any_text_can_be_read_as_a_command(measurer, command):
    assert len(measurer.arguments({"command": command}, "bash").operation) < 50


def test_reads_of_one_file_share_a_hash_whatever_the_range_or_tool(measurer):
    reads = [
        measurer.arguments({"file_path": "src/a.py", "offset": 5}, "Read"),
        *(
            measurer.arguments({"command": command}, "bash")
            for command in ("cat ./src/a.py", "tail -n 5 src/a.py", "nl -ba src/a.py | sed -n '1,9p'")
        ),
    ]
    elsewhere = measurer.arguments({"file_path": "/worktree/src/a.py"}, "Read")
    assert len({read.path_digest for read in reads} - {0, elsewhere.path_digest}) == 1
    assert {read.path_end_digest for read in reads} == {elsewhere.path_end_digest}
    for command in ("cat src/a.py | grep x", "sed -i s/a/b/ src/a.py", "cat > src/a.py <<EOF"):
        assert not measurer.arguments({"command": command}, "bash").path_digest


def test_writes_are_told_from_reads(measurer):
    writing = ("sed -i s/a/b/ f", "echo a >> f", "cat <<'E' > f\nx\nE", "git apply p")
    reading = ("pytest 2>&1", "ls 2>/dev/null", "grep '>' f", "python -c 'print(1 > 0)'")
    assert [measurer.arguments({"cmd": it}, "bash").writes for it in writing + reading] == [True] * 4 + [
        False
    ] * 4


def test_a_remark_beside_a_command_is_no_part_of_its_stable_hash(measurer):
    first, second = (
        measurer.arguments({"command": "ls", "description": it}, "Bash") for it in ("List", "Again")
    )
    assert first.digest != second.digest
    assert first.stable_digest == second.stable_digest == measurer.arguments({"command": "ls"}, "Bash").digest
    assert not measurer.arguments({"project": 1, "description": "x"}, "create_ticket").stable_digest
