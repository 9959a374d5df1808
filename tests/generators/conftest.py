"""Gives the tests of other libraries than torch and numpy the agent's fixtures, and `check`."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"
SEEDPROBE = os.environ.get("SEEDPROBE_PROGRAM", ROOT / "target/debug/seedprobe")

_of_the_agent = runpy.run_path(str(ROOT / "tests/agent/conftest.py"))
new_trial, record, write = (_of_the_agent[name] for name in ("new_trial", "record", "write"))


class Checked(dict):
    """The JSON of a check, with its exit code."""

    code: int

    def lines(self, code):
        """The source text of the line of each finding with this code."""
        findings = [finding for finding in self["findings"] if finding["code"] == code]
        return [finding["site"]["text"] for finding in findings]


@pytest.fixture
def check(tmp_path):
    """Checks `programs/FILE NAME SEED OUT`, or with `call` the function of that name."""

    def check(file, name, *options, call=False):
        target = ["--", sys.executable, PROGRAMS / file, name, "{seed}", "{out}"]
        if call:
            target = ["--python", sys.executable, "--call", f"{PROGRAMS / file}:{name}"]
        command = [SEEDPROBE, "check", "--json", *options, *target]
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        checked = Checked(json.loads(done.stdout))
        checked.code = done.returncode
        assert "verdict" in checked, done.stdout + done.stderr
        return checked

    return check
