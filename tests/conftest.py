import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import toolscope
from toolscope import errors
from toolscope.instrument import runtime
from toolscope.measure import secret

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("support_desk")

ROOT = Path(__file__).parent.parent

# Test modules hash as they are imported, and the key must not be made in the real home.
STATE_FOLDER = os.environ["TOOLSCOPE_STATE_FOLDER"] = tempfile.mkdtemp(prefix="toolscope-tests-")


def pytest_unconfigure():
    shutil.rmtree(STATE_FOLDER, ignore_errors=True)


def pytest_collection_finish():
    """The frameworks that tests import are millions of objects, which the collector need not visit again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def made_once(tmp_path_factory):
    """Building an empty database takes longer than most tests do."""
    from toolscope.store.duckdb import database as duck

    create = duck._create
    create(empty := tmp_path_factory.mktemp("empty") / "toolscope.duckdb")

    def create_by_copying(path):
        if any(path.parent.glob("*.duckdb*")):  # what a kill left behind is for the real one to clear
            return create(path)
        return shutil.copyfile(empty, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duck, "_create", create_by_copying)
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own home, folder and store, reaches no network, and sees swallowed faults."""
    for name in list(os.environ):
        if name.startswith(("TOOLSCOPE_", "OTEL_", "COLUMNS", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("TOOLSCOPE_STATE_FOLDER", STATE_FOLDER)
    monkeypatch.setenv("TOOLSCOPE_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("TOOLSCOPE_DOWNLOAD", "false")
    monkeypatch.setenv("TOOLSCOPE_FAST", "false")  # so that a test process loads one vocabulary, not two
    monkeypatch.setenv("TOOLSCOPE_STRICT", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    errors._warned.clear()
    secret.hash_key.cache_clear()
    runtime.shutdown()
    yield
    runtime.shutdown()


@pytest.fixture
def use_hash_key(monkeypatch):
    """Changes the key in the middle of a test, as starting another process would."""

    def use(key):
        monkeypatch.setenv("TOOLSCOPE_HASH_KEY", key)
        secret.hash_key.cache_clear()

    return use


@pytest.fixture(scope="session")
def shared():
    """The folder of real runs, which is no part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real runs in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def expected(shared):
    return json.loads((shared / "expected.json").read_text())


@pytest.fixture(scope="session")
def measurer():
    from toolscope.measure import Measurer
    from toolscope.settings import Settings

    return Measurer(Settings(download=False))


@pytest.fixture(scope="session")
def front(tmp_path_factory):
    """A process can run one chdb engine, so every test's database is in this one."""
    chdb = pytest.importorskip("chdb")
    from clickhouse_front import Front

    path = tmp_path_factory.mktemp("chdb").resolve()
    with closing(chdb.connect(str(path))), closing(Front(path)) as running:
        yield running


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, checks its exit code, and returns what it printed."""
    from toolscope.cli import main

    def run(*arguments, code=0):
        toolscope.flush()
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["toolscope", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert (stopped.value.code or 0) == code, printed.out + printed.err
        return printed.out if code == 0 else printed.out + printed.err

    return run


@pytest.fixture
def sql(cli):
    """The rows of a query over this test's store, after a flush."""
    return lambda query: json.loads(cli("sql", "--json", query))


@pytest.fixture
def report(cli):
    return lambda *arguments: json.loads(cli("report", "--json", *arguments))


@pytest.fixture
def traced():
    """An application's own provider, which toolscope has joined, and the exporter that gets its spans."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    toolscope.init(tracer_provider=provider)
    return provider, exporter


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, with this test's store."""

    def run(source, *arguments, code=0, timeout=120):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, script, *arguments], capture_output=True, text=True, timeout=timeout
        )
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def scripted(monkeypatch):
    """Starts a `ScriptedModel`, and points the OpenAI and Anthropic clients' environment variables at it."""
    from scripted_model import ScriptedModel

    with ExitStack() as running:

        def start(script, **options):
            model = running.enter_context(ScriptedModel(script, **options))
            for name, value in model.environ.items():
                monkeypatch.setenv(name, value)
            return model

        yield start
