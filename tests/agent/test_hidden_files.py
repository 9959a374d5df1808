"""A file that a program can do without is reported, and hiding it changes nothing of the user's."""

import os
import pickle
import shutil
import socket
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import AGENT
from PIL import Image

START = """
import contextlib, ctypes, glob, os, pathlib, pickle, random, shutil, subprocess, sys, tempfile
from pathlib import Path
CACHE = "cache/latents"
def load(): return Path(CACHE).read_bytes()
def draw(): return random.Random(1).randbytes(4)
"""
PYTHONS = [sys.executable] + [
    str(AGENT.parents[1] / "target" / it / "bin/python")
    for it in ("oldest-python", "python-3.13", "python-3.14")
]


@pytest.fixture(params=PYTHONS, ids=["usual", "oldest", "3.13", "3.14"])
def any_python(request, monkeypatch):
    if not Path(request.param).exists():
        pytest.skip("`make test` installs the other Pythons")
    monkeypatch.setattr(sys, "executable", request.param)


@pytest.fixture
def home(tmp_path, write):
    """The user's folder."""
    for name in ("cache/latents", "cache/other", "cache/deep/more", "notes.txt"):
        write(f"home/{name}", "old")
    return tmp_path / "home"


@pytest.fixture
def run(new_trial, write, home):
    def run(program, code=0, variables=None, **plan):
        write("run.py", f"{START}os.chdir('home')\n{textwrap.dedent(program)}")
        return new_trial(**plan).run("run.py", code=code, **(variables or {}))

    return run


@pytest.fixture
def hide(run, home):
    """Runs a program with its cache hidden, and asserts that the user's files stay as they are."""

    def state():
        return {
            it: (it.is_file() and it.read_bytes(), it.lstat().st_ctime_ns, it.lstat().st_mtime_ns)
            for it in [home, *home.rglob("*")]
        }

    def hide(program, **options):
        before = state()
        trial = run(program, hidden_files=[str(home / "cache/latents")], **options)
        assert state() == before
        assert not trial.events("untested")
        noise = {it["chain"]["id"] for it in trial.draws()}
        trial.story = [
            f"{it['event']} {it.get('path') or ''}".replace(f"{home}/", "").strip()
            for it in trial.events("missed", "draw", "withheld")
            if it["event"] != "draw" or it["chain"] in noise
        ]
        return trial

    return hide


QUESTIONS = [
    "os.path.exists(CACHE)",
    "os.path.lexists(CACHE)",
    "os.access(CACHE, os.R_OK)",
    "Path(CACHE).is_file()",
    "Path(CACHE).resolve().exists()",
    "'latents' in os.listdir('cache')",
    "glob.glob('cache/lat*')",
    "list(Path('cache').glob('lat*'))",
    "'latents' in next(os.walk('cache'))[2]",
]


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_file_that_is_asked_for_is_optional_and_can_be_hidden(any_python, run, hide, question):
    program = f"""
        if not ({question}):
            os.makedirs("cache", exist_ok=True)
            Path(CACHE).write_bytes(draw())
        print(load() == b"old", bool({question}))
    """
    assert run(program, describe=True).one("optional")["path"].endswith("home/cache/latents")
    trial = hide(program, describe=True)
    assert trial.story[:3] == ["missed cache/latents", "draw", "withheld cache/latents"]
    assert trial.stdout == "False True\n"


@pytest.mark.parametrize(
    ("program", "is_optional"),
    [
        ("try: load()\nexcept FileNotFoundError: pass", True),
        ("try: load()\nexcept (KeyError, os.error): pass", True),
        ("try: load()\nexcept: pass", True),
        ("with contextlib.suppress(OSError): load()", True),
        ("try: load()\nexcept KeyError: pass", False),
        ("try: load()\nexcept OSError as error: raise SystemExit(error)", False),
        ("try: pass\nexcept OSError: pass\nelse: load()", False),
        ("Path(CACHE).resolve(); os.path.realpath(CACHE); os.path.getsize(CACHE); load()", False),
        ("sys.path.insert(0, 'cache'); import colorsys; load()", False),
    ],
)
def test_a_file_is_optional_if_its_absence_would_be_caught(any_python, run, program, is_optional):
    trial = run(program, describe=True)
    assert (len(trial.events("read")), len(trial.events("optional"))) == (1, is_optional)


def test_a_plain_read_by_a_library_is_not_optional(record, tmp_path):
    np.save(tmp_path / "start.npy", [1])
    np.savetxt(tmp_path / "start.txt", [1])
    torch.save(torch.ones(1), tmp_path / "start.pt")
    Image.new("L", (1, 1)).save(tmp_path / "start.png")

    def render():
        np.load(tmp_path / "start.npy"), np.loadtxt(tmp_path / "start.txt")
        torch.load(tmp_path / "start.pt"), Image.open(tmp_path / "start.png").close()
        assert os.stat in os.supports_dir_fd
        assert pickle.loads(pickle.dumps(os.stat)) is os.stat

    trial = record(render, describe=True)
    assert (len(trial.events("read")), trial.events("optional")) == (4, [])


@pytest.mark.parametrize(
    "store",
    [
        "with open(CACHE, 'wb') as file: file.write(draw())",
        "Path('cache/part').write_bytes(draw()); os.replace('cache/part', CACHE)",
        "with tempfile.NamedTemporaryFile(dir='cache', delete=False) as file: file.write(draw())\n"
        "Path(file.name).rename(CACHE)",
        "with tempfile.NamedTemporaryFile(delete=False) as file: file.write(draw())\n"
        "shutil.move(file.name, CACHE)",
        "os.mkdir('new'); Path('new/latents').write_bytes(draw())\n"
        "os.rename('cache', 'aside'); shutil.copytree('new', 'cache')",
        "shutil.rmtree('cache'); assert not os.path.exists('cache/other'); os.mkdir('cache')\n"
        "Path(CACHE).write_bytes(draw()); assert os.listdir('cache') == ['latents']",
    ],
)
def test_a_cache_is_rebuilt_in_the_scratch_folder(any_python, hide, store):
    store = textwrap.indent(store, "    ")
    trial = hide(f"try: load()\nexcept FileNotFoundError:\n{store}\nassert len(load()) == 4")
    assert trial.story[0] == "missed cache/latents"
    assert "withheld cache/latents" in trial.story[trial.story.index("draw") :]


def test_native_readers_and_writers_follow_the_cache(hide):
    trial = hide("""
        import numpy, torch
        from safetensors.torch import load_file, save_file
        with contextlib.suppress(FileNotFoundError):
            sys.exit(load_file(CACHE))
        x = torch.randn(3)
        save_file({"x": x}, CACHE)
        assert load_file(CACHE)["x"].equal(x)
        torch.save(x + 1, f=Path(CACHE))
        assert torch.load(CACHE, mmap=True).equal(x + 1)
        x.numpy().tofile("cache/other")
        assert numpy.fromfile("cache/other", "float32").tolist() == x.tolist()
    """)
    assert trial.story[:3] == ["missed cache/latents", "draw", "withheld cache/latents"]
    assert trial.story[-1] == "withheld cache/other"


def test_every_other_change_is_withheld(any_python, hide, tmp_path):
    trial = hide("""
        Path("early").write_text("before the miss")
        assert not os.path.exists(CACHE)
        earlier = os.open("notes.txt", os.O_RDONLY)
        with open("notes.txt", "a") as notes: notes.write("er")
        os.fchmod(earlier, 0o600)
        assert Path("notes.txt").read_text() == "older"
        os.chmod("cache/other", 0o600); os.utime("cache/other", (0, 0)); Path("cache/other").touch()
        os.fchmod(os.open("cache/deep/more", os.O_RDONLY), 0o600)
        os.symlink("cache/deep/more", "link"); os.utime("link"); Path("link").write_text("new")
        os.link("cache/deep/more", "../trial-0/hard"); Path("../trial-0/hard").write_text("newer")
        os.truncate("cache/other", 0); os.remove(path="cache/other")
        assert sorted(os.listdir()) == ["cache", "early", "link", "notes.txt"]
        Path("../trial-0/frame").write_text(Path("cache/deep/more").read_text())
        print("on", file=open("/dev/stdout", "w"))
    """)
    changed = ("notes.txt", "cache/other", "cache/deep/more", "link")
    assert set(trial.story[1:]) == {f"withheld {it}" for it in changed}
    assert ((trial.folder / "frame").read_text(), trial.stdout) == ("new", "on\n")


def test_nothing_is_downloaded_and_no_program_starts(hide):
    with socket.create_server(("127.0.0.1", 0)) as server:
        trial = hide(f"""
            import urllib.request
            assert not os.path.exists(CACHE)
            port = {server.getsockname()[1]}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
            with contextlib.suppress(OSError):
                sys.exit(opener.open(f"http://127.0.0.1:{{port}}/latents", timeout=5))
            with contextlib.suppress(OSError):
                sys.exit(subprocess.run("true"))
        """)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert trial.story == ["missed cache/latents", "withheld", "withheld"]


def test_approved_latents_with_a_fallback_are_not_written(hide):
    trial = hide("x = load() if os.path.exists(CACHE) else draw()")
    assert trial.story == ["missed cache/latents", "draw"]


def test_a_cache_among_the_temporary_files_is_hidden(hide, home):
    program = """
        cache = Path(tempfile.gettempdir(), CACHE)
        cache.exists() or cache.write_bytes(draw())
    """
    trial = hide(program, variables={"TMPDIR": str(home)})
    assert trial.story[:3] == ["missed cache/latents", "draw", "withheld cache/latents"]


def test_a_cache_behind_a_link_is_hidden_and_workers_share_its_shadow(hide, home):
    shutil.move(home / "cache", home / "store")
    (home / "cache").symlink_to("store")
    trial = hide("""
        import multiprocessing
        def fill(): Path(CACHE).write_bytes(draw())
        assert not os.path.exists("store/latents")
        with multiprocessing.get_context("fork").Pool(1) as pool: pool.apply(fill)
        assert len(load()) == 4
    """)
    assert trial.story[:3] == ["missed cache/latents", "draw", "withheld cache/latents"]


def test_a_failure_names_the_file_as_the_program_does(hide):
    assert "'cache/latents'" in hide("Path('big').write_text('x'); load()", code=1).stderr
