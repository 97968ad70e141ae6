import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import toolscope

ROOT = Path(__file__).parent.parent


def test_the_public_names():
    assert sorted(toolscope.__all__) == [
        *("Connection", "Task", "ToolscopeError", "carry", "connect", "experiment", "flush", "init"),
        *("model_call", "set_outcome", "task", "tool"),
    ]


def test_the_wheel_has_every_file_under_one_package(tmp_path):
    source, junk = tmp_path / "source", shutil.ignore_patterns("__pycache__")
    for folder in ("toolscope", "dashboard"):
        shutil.copytree(ROOT / folder, source / folder, ignore=junk)
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert shipped == {name if name.startswith("toolscope/") else f"toolscope/{name}" for name in files}
