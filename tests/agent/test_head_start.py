"""A script makes its leading imports of trusted libraries, and waits before anything else."""

import fcntl
import time

import pytest

LIBRARIES = {"path": ["site-packages"]}


def logs(name):
    return f"open('log', 'a').write('{name} ')\n"


@pytest.fixture
def start_early(new_trial, write, tmp_path):
    """Plays seedprobe's side. Returns the trial, with the log as it was before and after `go`."""
    for name in ("timm", "yaml", "untrusted"):
        write(f"site-packages/{name}.py", logs(name))
    write("own.py", logs("own"))

    def start_early(script, *arguments, word="go\n"):
        write("log", "")
        write("render.py", script)
        trial = new_trial()
        with (trial.folder / "turn").open("a", buffering=1) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            process = trial.start(*arguments or ["render.py"], **LIBRARIES)
            while (trial.folder / "turn").read_text() != "loaded\nwaiting\n":
                assert process.poll() is None, process.communicate()
                time.sleep(0.01)
            trial.before = (tmp_path / "log").read_text().split()
            turn.write(word)
        trial.stdout, trial.stderr = process.communicate(logs("piped"))
        trial.code, trial.log = process.returncode, (tmp_path / "log").read_text().split()
        return trial

    return start_early


@pytest.mark.parametrize(
    ("script", "before", "later"),
    [
        ('"""About."""\nimport os.path, timm\nfrom yaml import *\nimport own', "timm yaml", "own"),
        ("import timm\nimport own\nimport yaml", "timm", "own yaml"),
        ("import timm\nimport untrusted", "timm", "untrusted"),
        ("import os\nos.environ['MODE'] = 'fast'\nimport timm", "", "timm"),
        (f"import timm; {logs('line')}", "timm", "line"),
    ],
)
def test_only_leading_trusted_imports_run_early_and_nothing_runs_twice(
    start_early, script, before, later
):
    trial = start_early(script)
    assert (trial.code, trial.before, trial.log) == (0, before.split(), f"{before} {later}".split())


@pytest.mark.parametrize("module", ["timm", "colorsys"])
def test_a_file_that_shadows_a_library_waits(start_early, write, module):
    write(f"{module}.py", logs("shadow"))
    trial = start_early(f"import {module}")
    assert (trial.before, trial.log) == ([], ["shadow"])


def test_a_file_of_the_users_waits_also_where_a_library_or_site_imports_it(start_early, write):
    write("site-packages/timm.py", f"{logs('timm')}import own")
    trial = start_early("import timm")
    assert (trial.before, trial.log) == (["timm"], ["timm", "own"])
    write("site-packages/sitecustomize.py", logs("site"))
    trial = start_early("import yaml")
    assert (trial.before, trial.log) == ([], ["site", "yaml"])


@pytest.mark.parametrize(
    ("arguments", "log"),
    [
        (["-c", "import timm"], "timm"),
        (["-m", "render"], "timm"),
        (["-"], "piped"),
        (["/dev/stdin"], "piped"),
    ],
)
def test_any_other_start_than_a_script_waits_at_once(start_early, arguments, log):
    trial = start_early("import timm", *arguments)
    assert (trial.before, trial.log) == ([], [log])


def test_a_library_that_starts_cuda_waits_for_that(start_early, write):
    # torch keeps such calls until CUDA starts, and this one starts with no GPU.
    cuda = "class cuda:\n    calls = []\n    _lazy_call = calls.append\n    is_initialized = bool\n"
    write("site-packages/torch.py", f"__version__ = '2.0'\nget_num_threads = int\n{cuda}")
    starts = "import torch\nfor call in torch.cuda.calls: call()\n"
    write("site-packages/timm.py", logs("timm") + starts + logs("cuda"))
    trial = start_early("import timm")
    assert (trial.before, trial.log) == (["timm"], ["timm", "cuda"])


def test_draws_during_imports_have_the_chains_that_they_have_without_one(
    start_early, new_trial, write
):
    write("site-packages/timm.py", "import random\nrandom.random()")
    early = start_early("import os\n\nimport sys; import timm")
    fresh = new_trial().run("render.py", **LIBRARIES)
    assert early.events("chain") == fresh.events("chain")
    assert [it["line"] for it in early.events("chain")[-1]["sites"]] == [2, 3]


@pytest.mark.parametrize("script", ["import timm", "from yaml import missing", "import timm\n1 +"])
def test_a_script_fails_as_it_does_without_one(start_early, new_trial, write, script):
    write("site-packages/timm.py", f"{logs('timm')}raise ValueError('broken')")
    early = start_early(script)
    assert early.code == 1 and len(early.log) <= 1
    assert early.stderr == new_trial().run("render.py", code=1, **LIBRARIES).stderr


def test_a_process_that_is_never_told_to_go_renders_nothing(start_early):
    trial = start_early("import timm\nimport own", word="")
    assert (trial.code, trial.log, trial.events("end")) == (1, ["timm"], [])


def test_collection_is_on_again_and_a_finaliser_still_runs(start_early):
    writer = (
        "class Writer:\n    def __del__(self, write=os.write): write(1, b'closed')\nit = Writer()"
    )
    trial = start_early(f"import gc, os\nassert gc.isenabled() and gc.get_freeze_count()\n{writer}")
    assert (trial.code, trial.stdout) == (0, "closed")
