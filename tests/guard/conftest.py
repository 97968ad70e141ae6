import pytest


@pytest.fixture(autouse=True)
def spill_folder(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_SPILL_FOLDER", str(tmp_path / "spill"))
    return tmp_path / "spill"
