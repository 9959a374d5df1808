"""The CUDA tests. They need built binaries and a Python with torch, and nothing else.

    python tests/gpu FOLDER_OF_BINARIES [--rehearse] [TEST...]

`--rehearse` runs them on the CPU, which tests the tests and says nothing about CUDA.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch

import renderers

HERE = Path(__file__).resolve().parent
FINE_TUNE = HERE.parent / "fixtures/python/fine_tune.py"
BINARIES = Path(sys.argv.pop(1)).resolve()
ON_GPU = "--rehearse" not in sys.argv
DEVICE = "cuda:0" if ON_GPU else "cpu"


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def seedprobe(self, command, *arguments):
        """No device is named, since CUDA must be the default."""
        libraries = [str(Path(torch.__file__).parent / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        variables = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
        words = [BINARIES / "seedprobe", command, "--json", *arguments]
        run = subprocess.run(words, cwd=self.folder, env=variables, capture_output=True, text=True)
        report = json.loads(run.stdout)
        self.assertEqual(report.get("device"), DEVICE, report)
        return report

    def assert_answer(self, report, verdict, *findings):
        """Each finding is a code, and a part of its line."""
        self.assertEqual(report["verdict"], verdict, report)
        found = [it for it in report["findings"] if it["code"] != "device-rng"]
        self.assertEqual(report["loads"], 2, report)
        self.assertEqual([it["code"] for it in found], [code for code, _ in findings], report)
        for finding, (_, guilty) in zip(found, findings, strict=True):
            self.assertIn(guilty, finding["site"]["text"])

    def drawing(self, report):
        return [it["generator"] for it in report["streams"] if it["draws"] > it["setup"]]


class InBothRecorders:
    def test_the_default_generator_carries_the_seed(self):
        report = self.check("DefaultGenerator", "--thorough")
        self.assert_answer(report, "seed-sensitive")
        self.assertEqual(self.drawing(report), [f"torch default ({DEVICE})"])
        self.assertEqual([it["code"] for it in report["findings"]], ["device-rng"] * ON_GPU)

    def test_an_explicit_generator_carries_the_seed(self):
        report = self.check("ExplicitGenerator")
        self.assert_answer(report, "seed-sensitive")
        self.assertEqual(self.drawing(report), [f"torch generator ({DEVICE})"])

    def test_a_cpu_generator_can_feed_a_model_on_the_gpu(self):
        report = self.check("HostGenerator")
        self.assert_answer(report, "seed-sensitive")
        self.assertEqual(
            (self.drawing(report), report["findings"]), (["torch generator (cpu)"], [])
        )

    def test_a_seed_that_is_replaced_before_cuda_starts_is_overwritten(self):
        report = self.check("Overwritten")
        self.assert_answer(report, "seed-ignored", ("overwritten", "manual_seed(42)"))

    def test_dropout_inside_fused_attention_is_caught(self):
        report = self.check("AttentionDropout")
        self.assert_answer(report, "seed-leaky", ("train-mode", "dropout_p=0.5"))

    def test_replacing_a_draw_leaves_philox_where_the_real_one_would(self):
        report = self.check("TwoDraws")
        blamed = [it for it in report["findings"] if it["code"] == "never-applied"]
        self.assertEqual([it["frames"] for it in blamed], [[0]], report)

    def test_half_precision_is_watched_and_pinned(self):
        report = self.check("HalfPrecision")
        self.assert_answer(report, "seed-leaky", ("unseeded-draw", "dtype=torch.bfloat16"))
        self.assertEqual(report["frame_verdicts"], ["seed-sensitive"] * 2 + ["seed-leaky"] * 2)


class Harness(InBothRecorders, Case):
    def check(self, name, *options):
        torch.jit.script(getattr(renderers, name)()).save(str(self.folder / "model.pt"))
        return self.seedprobe("check", "model.pt", *options)


class Agent(InBothRecorders, Case):
    def check(self, name, *options):
        return self.call("called", "--arg", f"name={name}", *options)

    def call(self, function, *options):
        target = f"{HERE}/renderers.py:{function}"
        return self.seedprobe("check", "--call", target, "--python", sys.executable, *options)

    def test_a_batch_is_lent_its_noise_on_the_device(self):
        target = f"{HERE / 'renderers.py'}:one_draw"
        options = ["--batch", "items", "--call", target, "--python", sys.executable]
        report = self.seedprobe("compare", *options)
        explained = [(it["why"], it["rest"]) for it in report["comparisons"] if it["why"]]
        self.assertEqual((report["drift"], explained), ("noise", [("batch", None)]), report)

    def test_a_seeding_at_load_is_set_back_before_each_trial(self):
        report = self.seedprobe(
            "check", "--call", f"{HERE}/rides_on_load.py:render", "--python", sys.executable
        )
        self.assert_answer(report, "seed-ignored", ("never-applied", "torch.rand("))

    @unittest.skipUnless(ON_GPU, "needs a CUDA GPU")
    def test_a_captured_graph_runs_undisturbed_and_never_passes(self):
        report = self.call("captured")
        self.assertNotEqual(report["exit_code"], 0)
        self.assertIn("a CUDA graph", " ".join(report["not_tested"]))


class Commands(Case):
    def assert_verdicts(self, **wanted):
        for name, verdict in wanted.items():
            with self.subTest(name):
                self.assertEqual(self.check(name)["verdict"], verdict)

    def check(self, name, *options):
        command = [sys.executable, HERE / "commands.py", name, "{seed}", "{out}"]
        return self.seedprobe("check", *options, "--", *command)

    def test_seedings_forks_and_atomic_adds(self):
        self.assert_verdicts(
            seeds_only_the_gpus="seed-ignored",
            previews_in_a_fork="seed-sensitive",
            adds_atomically="nondeterministic",
        )

    def test_compiled_code(self):
        self.assert_verdicts(
            leaks_in_compiled_code="seed-leaky",
            reduces_overhead="seed-sensitive",
            reduces_overhead_with_a_constant="seed-ignored",
        )

    @unittest.skipUnless(ON_GPU, "needs a CUDA GPU")
    def test_streams_offsets_and_kernels(self):
        self.assert_verdicts(
            draws_on_another_stream="seed-sensitive",
            reserves_an_offset="inconclusive",
            draws_in_triton="inconclusive",
        )

    @unittest.skipUnless(ON_GPU, "needs a CUDA GPU")
    def test_the_later_of_two_queued_seedings_is_blamed(self):
        finding = self.check("reseeds_the_current_gpu")["findings"][0]
        self.assertEqual(finding["code"], "overwritten")
        self.assertIn("cuda.manual_seed(3)", finding["site"]["text"])

    @unittest.skipUnless(ON_GPU, "needs a CUDA GPU")
    def test_a_graph_passes_only_if_it_has_no_noise_and_is_trusted(self):
        self.assertEqual(self.check("replays_a_leak", "--trust=cuda-graph")["exit_code"], 1)
        self.assert_verdicts(replays_no_noise="inconclusive")
        self.assertEqual(
            self.check("replays_no_noise", "--trust=cuda-graph")["verdict"], "deterministic"
        )


class Package(Case):
    def test_a_leak_is_found_in_this_process_and_the_generator_is_put_back(self):
        os.environ["SEEDPROBE_PROGRAM"] = str(BINARIES / "seedprobe")
        sys.path.insert(0, str(HERE.parents[1] / "src/python"))
        import seedprobe

        def draw_after(action):
            torch.manual_seed(0)
            action()
            return torch.rand(4, device=DEVICE).tolist()

        def check():
            result = seedprobe.check(renderers.HalfPrecision(), run_dir=self.folder / "run")
            self.assertEqual((result.verdict, result.json["device"]), ("seed-leaky", DEVICE))

        self.assertEqual(draw_after(check), draw_after(lambda: None))


class Server(Case):
    def test_requests_that_share_the_default_generator_race(self):
        script = HERE.parent / "fixtures/python/serving/plain.py"
        server = f"{sys.executable} {script} {{port}} served"
        (self.folder / "served.py").symlink_to(HERE / "served.py")
        url = "http://127.0.0.1:{port}/{seed}"
        client = f"import urllib.request as it; print(it.urlopen('{url}').read())"
        options = ["--stdout", "--concurrent=2", "--serve", server]
        report = self.seedprobe("check", *options, "--", sys.executable, "-c", client)
        self.assert_answer(report, "seed-sensitive", ("request-race", "torch.randn"))


class FineTune(Case):
    def probe(self, *options):
        return self.seedprobe(*options, "--output", "ckpt/*.pt", "--", sys.executable, FINE_TUNE)

    def test_flags_finds_what_stops_the_atomic_adds(self):
        report = self.probe("flags", "--thorough", "--repeats", "3")
        enough = [report["needed"], *(it["settings"] for it in report["alternatives"])]
        # Older releases of torch demand cuBLAS's variable with it.
        enough = [[name for name in it if name != "cublas-workspace"] for it in enough]
        self.assertIn(["deterministic-algorithms"], enough, report)
        self.assertEqual(["single-thread"] in enough, not ON_GPU)
        self.assertEqual(report["first_difference"]["tensor"], "layers.0.table")
        reasons = {it["reason"] for it in report["settings"]}
        self.assertEqual("CUDA only" in reasons, not ON_GPU)
        for setting in filter(lambda it: it["slowdown"], report["settings"]):
            print(
                setting["name"],
                "{value:.2f}x ({low:.2f} to {high:.2f})".format(**setting["slowdown"]),
            )

    def test_locate_names_the_backward_op(self):
        [finding] = self.probe("check", "--locate")["findings"]
        self.assertIn("index_add" if ON_GPU else "index_put", finding["op"]["name"])
        self.assertEqual(finding["op"]["module"], "Net.layers.0 (Lookup)")
        self.assertIn("self.table", finding["site"]["text"])


if ON_GPU and not torch.cuda.is_available():
    sys.exit(f"no CUDA device found by torch {torch.__version__}, and these tests need one")
if not ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}")
unittest.main(argv=[it for it in sys.argv if it != "--rehearse"], verbosity=2)
