import errno
import threading

import pytest

import toolscope
from toolscope.instrument import worker
from toolscope.measure import Measurer
from toolscope.store.duckdb.spool import Spool

AGENT = """
import os, sys, toolscope

@toolscope.tool
def echo(value):
    return value

def work(n):
    with toolscope.task(f"task-{n}"):
        echo("one two three")
"""


@pytest.fixture
def calls(sql):
    return lambda: sql("SELECT count(*) AS n FROM tool_calls")[0]["n"]


def test_importing_and_recording_load_neither_duckdb_nor_streamlit(python, calls):
    done = python(AGENT + "work(1); toolscope.flush(); print({'duckdb', 'streamlit'} & set(sys.modules))")
    assert (done.stdout, done.stderr, calls()) == ("set()\n", "", 1)


@pytest.mark.parametrize(
    "late",
    [
        "atexit.register(work, 1)",
        "atexit.register(work, 1); toolscope.init()",
        "threading.Thread(target=lambda: (threading.main_thread().join(), work(1))).start()",
    ],
)
def test_calls_made_after_the_main_thread_ends_are_kept(python, calls, late):
    assert (python(f"{AGENT}import atexit, threading\n{late}").stderr, calls()) == ("", 1)


@pytest.mark.parametrize("fast", [False, True])
def test_a_count_under_way_at_exit_leaves_the_exit_status_alone(python, fast):
    script = f"""
        import atexit, threading, time

        @atexit.register
        def last():
            seen = len(counts)
            while len(counts) < seen + 2:
                time.sleep(0.01)
            print(counts[-1][1], tokenizer.count("word")[1])

        from toolscope.measure.tokens import Tokenizer

        tokenizer, counts = Tokenizer("o200k_base", None, False, {fast}), []

        def count():
            while True:
                counts.append(tokenizer.count("word and 123 " * 300))

        threading.Thread(target=count, daemon=True).start()
        while not counts:
            time.sleep(0.01)
        raise SystemExit(7)
    """
    # The background thread has gone over to estimates, and the exiting one still counts.
    assert python(script, code=7).stdout == "False True\n"


def test_a_forked_child_that_exits_hard_is_kept_and_doubles_nothing(python, calls):
    python(AGENT + "work(0)\nif not os.fork():\n    work(1); os._exit(7)\nassert os.wait()[1] >> 8 == 7")
    assert calls() == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_recycled_and_terminated_pool_workers_are_kept(python, calls, method):
    pools = f"""
if __name__ == "__main__":
    import multiprocessing
    context = multiprocessing.get_context("{method}")
    with context.Pool(2, maxtasksperchild=1) as pool:
        pool.map(work, range(10 if "{method}" == "fork" else 2), chunksize=1)
    with context.Pool(2) as pool:
        pool.map(work, range(10, 14))
    child = context.Process(target=work, args=(20,))
    child.start()
    child.join()
"""
    python(AGENT + pools, timeout=240)
    assert calls() == (15 if method == "fork" else 7)


PROVIDER = """
import threading
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExporter

class Printer(SpanExporter):
    def export(self, spans):
        print(*(span.name for span in spans if "echo" in span.name), end="", flush=True)

class Stalled(SpanExporter):
    def export(self, spans):
        threading.Event().wait()

provider = TracerProvider()
"""


@pytest.mark.parametrize("ending", ["", "provider.shutdown()", "provider.force_flush(); os._exit(0)"])
def test_a_provider_set_later_is_joined_and_gets_every_span(python, ending):
    steps = f"""
toolscope.init()
provider.add_span_processor(BatchSpanProcessor(Printer()))
trace.set_tracer_provider(provider)
assert trace.get_tracer_provider() is provider
work(1)
{ending}
"""
    done = python(AGENT + PROVIDER + steps)
    assert (done.stdout, done.stderr) == ("execute_tool echo", "")


def test_exit_is_bounded_when_an_exporter_stalls_and_nothing_is_lost(python, report):
    steps = """
provider.add_span_processor(SimpleSpanProcessor(Stalled()))
toolscope.init(tracer_provider=provider)
toolscope.instrument.runtime.EXIT_SECONDS = 3
work(1); work(2)
"""
    python(AGENT + PROVIDER + steps, timeout=60)
    assert (report()["tool_calls"], report()["dropped"]) == (2, 0)


def test_a_full_queue_estimates_then_drops_and_the_report_says_so(monkeypatch, report, cli):
    go, measure = threading.Event(), Measurer.arguments
    monkeypatch.setattr(Measurer, "arguments", lambda *given: go.wait() and measure(*given))
    monkeypatch.setattr(worker, "QUEUE_BYTES", 250_000)
    monkeypatch.setattr(worker, "_RESERVE_BYTES", 50_000)
    fat = toolscope.tool(lambda n: f"{n:04}" + " cat" * 24_999, name="fat")
    with toolscope.task("t"):
        for n in range(100):
            fat(n)
        go.set()
        toolscope.flush()
    built = report()
    (tool,) = built["tools"]
    assert (tool["calls"] + built["dropped"], tool["calls"] - tool["estimated_calls"]) == (100, 2)
    assert tool["tokens"] == pytest.approx(25_000 * tool["calls"], rel=0.01)
    assert f"{built['dropped']} records" in cli("report")


def test_an_unwritable_folder_costs_one_warning(python, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOOLSCOPE_STORE", str(tmp_path / "file/store"))
    done = python(AGENT + "for n in range(3):\n    work(n); assert not toolscope.flush()")
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert "cannot write" in done.stderr


def test_what_a_full_disk_lost_is_counted_once_there_is_room(monkeypatch, report, caplog):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    upper = toolscope.tool(str.upper)
    with toolscope.task("t"):
        with monkeypatch.context() as patch:
            patch.setattr(Spool, "append", full)
            for _ in range(2):
                upper("a")
                assert not toolscope.flush()
        upper("a")
    assert (report()["tool_calls"], report()["dropped"], len(caplog.records)) == (1, 2, 1)


def test_bad_settings_raise_in_init_but_never_in_a_tool(tmp_path, caplog):
    (tmp_path / "toolscope.toml").write_text("budget = 'big'")
    assert toolscope.tool(str.upper)("a") == "A"
    assert "budget" in caplog.text
    with pytest.raises(toolscope.ToolscopeError, match="budget"):
        toolscope.init()


def test_an_agent_that_moves_before_its_first_call_keeps_its_settings_and_store(
    python, tmp_path, monkeypatch, cli
):
    monkeypatch.delenv("TOOLSCOPE_STORE")
    (tmp_path / "toolscope.toml").write_text('variant = "ours"')
    python("""
        import os, tempfile, toolscope
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            toolscope.tool(lambda: "text", name="t")()
            assert toolscope.flush() and not os.listdir()
    """)
    assert "ours" in cli("sql", "SELECT variant FROM tool_calls")


@pytest.mark.parametrize("module", ["toolscope.measure.sizing", "tiktoken_ext.openai_public"])
def test_a_fork_in_the_middle_of_our_import_does_not_wait_and_the_child_counts(python, sql, module):
    python(
        """
        import os, sys, threading, toolscope
        from importlib.machinery import SourceFileLoader

        parent, run = os.getpid(), SourceFileLoader.exec_module
        reached, forked = threading.Event(), threading.Event()

        def held_up(loader, module):
            if module.__name__ == sys.argv[1] and os.getpid() == parent:
                reached.set()
                forked.wait()
            run(loader, module)

        SourceFileLoader.exec_module = held_up
        work = toolscope.tool(lambda: "some text", name="work")
        work()
        reached.wait()
        if not os.fork():
            with toolscope.task("child"):
                work()
            os._exit(0 if toolscope.flush(20) else 1)
        forked.set()
        assert os.wait()[1] == 0
        """,
        module,
    )
    assert sql("SELECT tokens_basis FROM tool_calls WHERE task_id = 'child'") == [{"tokens_basis": "counted"}]
