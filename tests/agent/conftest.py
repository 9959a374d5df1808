"""Runs sessions of the agent in pytest's own process, and Pythons that load it as a trial's do."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

AGENT = Path(__file__).parents[2] / "src/python"
# Whatever lies in the agent's folder is embedded in the binary.
sys.dont_write_bytecode = True
sys.path.insert(0, str(AGENT))
# ONNX Runtime would call its makers, from a thread that also draws from the C library's `rand`.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import seedprobe_agent  # noqa: E402


class Trial:
    """A trial's folder, with its plan and its events."""

    def __init__(self, folder, **plan):
        folder.mkdir()
        self.folder, self.plan = folder, folder / "plan.json"
        self.plan.write_text(json.dumps({"probe_pid": os.getpid(), **plan}))

    def events(self, *kinds):
        lines = (self.folder / "events.jsonl").read_text().splitlines()
        return [it for it in map(json.loads, lines) if not kinds or it["event"] in kinds]

    def one(self, kind):
        [event] = self.events(kind)
        return event

    def find(self, kind, name):
        return next(it for it in self.events(kind) if it["id"] == name)

    def draws(self, role="noise"):
        """Each draw with this role, with its stream and its chain in place of their ids."""
        draws = (
            it | {key: self.find(key, it[key]) for key in ("stream", "chain")}
            for it in self.events("draw")
        )
        return [it for it in draws if it["chain"]["role"] == role]

    def unseen(self):
        return [it["name"] or it["what"] for it in self.events("unseen")]

    def interventions(self, pick="any", basis="key", salt=1):
        """The plan's entries that replace all of this trial's noise."""
        values = {"from": basis, "salt": salt, "pick": pick}
        places = ((it["stream"]["id"], it["chain"]["id"]) for it in self.draws())
        return [{"stream": stream, "chain": chain, "values": values} for stream, chain in places]

    def start(self, *arguments, path=(), **variables):
        """Starts a Python that has the agent, beside the trial's folder."""
        variables |= {"SEEDPROBE_PLAN": str(self.plan), "PYTHONDONTWRITEBYTECODE": "1"}
        variables["PYTHONPATH"] = os.pathsep.join([str(AGENT), *path])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command, cwd = [sys.executable, *arguments], self.folder.parent
        return subprocess.Popen(command, env=os.environ | variables, cwd=cwd, text=True, **pipes)

    def run(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        self.stdout, self.stderr = process.communicate()
        assert process.returncode == code, self.stderr
        return self


@pytest.fixture
def new_trial(tmp_path):
    numbers = itertools.count()
    return lambda **plan: Trial(tmp_path / f"trial-{next(numbers)}", **plan)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def record(new_trial, monkeypatch):
    """Calls a renderer in a session. Its chains end here, and so are the same in each call."""
    callers = seedprobe_agent.chains.callers

    def callers_within_the_renderer():
        frames = [it for it in callers() if it.f_code is not callers_within_the_renderer.__code__]
        return list(itertools.takewhile(lambda it: it.f_code is not record.__code__, frames))

    def record(renderer, **plan):
        trial = new_trial(**plan)
        with contextlib.ExitStack() as ending:
            seedprobe_agent.begin(seedprobe_agent.Plan.read(str(trial.plan)))
            ending.callback(seedprobe_agent.end)
            trial.result = renderer()
        return trial

    monkeypatch.setattr(seedprobe_agent.chains, "callers", callers_within_the_renderer)
    return record
