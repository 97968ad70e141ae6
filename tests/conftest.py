import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and store, reaches no network, and sees faults that would be swallowed."""
    for name in list(os.environ):
        if name.startswith(("TOOLSCOPE_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLSCOPE_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("TOOLSCOPE_DOWNLOAD", "false")
    monkeypatch.setenv("TOOLSCOPE_STRICT", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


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
def meter():
    from toolscope.measure import Meter
    from toolscope.settings import Settings

    return Meter(Settings(download=False))
