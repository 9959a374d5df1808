"""What the CUDA tests have in common."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/gpu/programs"
FIXTURES = ROOT / "tests/fixtures/python"
# The packages that only some tests have on their path.
EXTRAS = ROOT / "target/extras"

ON_A_CARD = torch.cuda.get_device_name() != "stand-in"
needs_a_card = unittest.skipUnless(ON_A_CARD, "needs the kernels of a real GPU")
# The stand-in has two, so only a real machine can lack them.
needs_two_gpus = unittest.skipIf(ON_A_CARD and torch.cuda.device_count() < 2, "needs two GPUs")
needs_the_checkout = unittest.skipIf(
    ON_A_CARD and not EXTRAS.exists(), "needs what `make gpu-test` installs"
)


def run(name):
    """Runs one test, and returns whether it held and what to print."""
    result, started = unittest.TestResult(), time.monotonic()
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    skipped = "".join(f"skipped: {reason}" for _, reason in result.skipped)
    outcome = skipped or ("ok" if result.wasSuccessful() else "FAILED")
    details = "".join(f"\n{test}\n{text}" for test, text in result.errors + result.failures)
    return result.wasSuccessful(), f"{name} ({time.monotonic() - started:.0f} s) {outcome}{details}"


class Case(unittest.TestCase):
    # What `--device` is given. Without it, the first GPU must be the default.
    device = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        libraries = [str(Path(torch.__file__).parent / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        self.variables = os.environ | {
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "OMP_NUM_THREADS": "2",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    @property
    def gpu(self):
        return self.device or "cuda:0"

    def start(self, *words):
        """Runs a program in the test's folder."""
        options = {"cwd": self.folder, "env": self.variables, "capture_output": True, "text": True}
        return subprocess.run(words, **options)

    def report_of(self, command, *arguments):
        ended = self.start(os.environ["SEEDPROBE_PROGRAM"], command, "--json", *arguments)
        self.assertTrue(ended.stdout, ended.stderr)
        return json.loads(ended.stdout)

    def seedprobe(self, command, *arguments):
        """The report of a run that must have been on the test's GPU."""
        device = ["--device", self.device] if self.device else []
        report = self.report_of(command, *device, *arguments)
        self.assertEqual(report.get("device"), self.gpu, report)
        return report

    def call(self, target, *options, command="check"):
        """Probes a function of the programs, given as `FILE.py:NAME`."""
        python = ["--python", sys.executable]
        return self.seedprobe(command, "--call", PROGRAMS / target, *python, *options)

    def as_command(self, target, *options):
        """Probes the same in a new process for each render."""
        words = [sys.executable, PROGRAMS / "as_command.py", target, "{seed}", "{out}", "{device}"]
        return self.seedprobe("check", *options, "--", *words)

    def assert_answer(self, report, verdict, *findings):
        """Each finding is a code, and a part of its line."""
        found = [(it["code"], (it["site"] or {}).get("text", "")) for it in report["findings"]]
        summary = (report["summary"], found, report["not_tested"])
        self.assertEqual(report["verdict"], verdict, summary)
        self.assertEqual([code for code, _ in found], [code for code, _ in findings], summary)
        for (_, line), (_, guilty) in zip(found, findings, strict=True):
            self.assertIn(guilty, line)

    def assert_in_two_loads(self, report, verdict, *findings):
        self.assert_answer(report, verdict, *findings)
        self.assertEqual(report["loads"], 2)
