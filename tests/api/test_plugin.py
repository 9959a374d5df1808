"""The `seedprobe` fixture, in test suites of its own."""

from pathlib import Path

import pytest
from conftest import PLUGIN


@pytest.fixture
def run_suite(run_python):
    def run(text, *options, code=0):
        Path("test_suite.py").write_text(text)
        return run_python("-m", "pytest", "-p", PLUGIN, "--basetemp=tmp", *options, code=code)

    return run


def test_a_failed_check_fails_the_test_with_the_report(run_suite):
    printed = run_suite(
        "import leak, sound\n"
        "def test_sound(seedprobe): assert seedprobe.check(sound.render).passed\n"
        "def test_leak(seedprobe): seedprobe.check(leak.render)\n",
        code=1,
    )
    assert "1 failed, 1 passed" in printed
    assert "error[unseeded-draw]" in printed and "grain = random.randbytes" in printed


def test_a_baseline_is_kept_beside_the_test_and_only_written_on_request(run_suite):
    suite = (
        "import pytest, sound\n"
        "@pytest.mark.parametrize('prompt', ['a/b'])\n"
        "def test_it(seedprobe, prompt): seedprobe.verify(lambda seed: sound.render(seed + {}))\n"
    )
    assert "`pytest --seedprobe-update` writes it" in run_suite(suite.format(0), code=1)
    run_suite(suite.format(0), "--seedprobe-update")
    baseline = Path("baselines/test_suite/test_it[a%2Fb].toml")
    recorded = baseline.read_text()
    run_suite(suite.format(0))
    assert "the draws changed" in run_suite(suite.format(1), code=1)
    assert baseline.read_text() == recorded
    run_suite(suite.format(1), "--seedprobe-update")
    run_suite(suite.format(1))


def test_a_suite_that_does_not_use_it_imports_neither_torch_nor_the_agent(run_suite):
    heavy = {"torch", "numpy", "seedprobe_agent"}
    suite = f"import sys\ndef test_it(): assert not {heavy} & set(sys.modules)"
    assert "1 passed" in run_suite(suite)


def test_the_fixture_leaves_no_process_behind(run_suite):
    suite = (
        "import pathlib, subprocess, sound\n"
        "def test_it(seedprobe):\n"
        "    children = []\n"
        "    start = lambda: children.append(subprocess.Popen(['sleep', '600']))\n"
        "    seedprobe.check(lambda seed: start() or sound.render(seed))\n"
        "    assert not any(pathlib.Path(f'/proc/{it.pid}').exists() for it in children)\n"
    )
    assert "1 passed" in run_suite(suite)
