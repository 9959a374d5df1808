"""Has the package from the checkout use the debug build of the program, in a scratch folder."""

import importlib
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PLUGIN = PROJECT["entry-points"]["pytest11"]["seedprobe"]
PATHS = [str(ROOT / "src/python"), str(ROOT / "tests/fixtures/python/loading")]
# Whatever lies in the agent's folder is embedded in the binary.
sys.dont_write_bytecode = True
sys.path[:0] = PATHS
os.environ["SEEDPROBE_PROGRAM"] = str(ROOT / "target/debug/seedprobe")
os.environ |= {"PYTHONPATH": os.pathsep.join(PATHS), "PYTHONDONTWRITEBYTECODE": "1"}
# A shell has its background jobs ignore Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loaded():
    """Gives the renderer of a file in `tests/fixtures/python/loading`, newly loaded."""
    return lambda name: importlib.reload(importlib.import_module(name)).render


@pytest.fixture
def run_python():
    def run(*arguments, python=sys.executable, code=0):
        done = subprocess.run([python, *arguments], capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run
