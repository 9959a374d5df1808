"""The Python package, servers, `flags`, `doctor` and the sample probes, on a GPU."""

import os
import sys

import torch
from case import FIXTURES, ON_A_CARD, PROGRAMS, ROOT, Case, needs_a_card, needs_the_checkout
from programs import renderers


class Package(Case):
    def test_a_leak_is_found_in_this_process_and_the_generator_is_put_back(self):
        sys.path.insert(0, str(ROOT / "src/python"))
        import seedprobe

        def draw_after(action):
            torch.manual_seed(0)
            action()
            return torch.rand(4, device=self.gpu).tolist()

        def check():
            result = seedprobe.check(renderers.HalfPrecision(), run_dir=self.folder / "run")
            self.assertEqual((result.verdict, result.json["device"]), ("seed-leaky", self.gpu))

        self.assertEqual(draw_after(check), draw_after(lambda: None))

    def test_a_graph_that_was_captured_before_the_check_has_its_leak_found(self):
        sys.path[:0] = [str(ROOT / "src/python"), str(PROGRAMS)]
        import graphs

        import seedprobe

        graphs.kept_graph("cuda")
        result = seedprobe.check(graphs.leaks_in_a_kept_graph, run_dir=self.folder / "run")
        self.assert_answer(result.json, "seed-leaky", ("unseeded-draw", "graph.replay()"))


class Server(Case):
    def check(self, module, *options):
        self.variables["PYTHONPATH"] = str(PROGRAMS)
        server = f"{sys.executable} {FIXTURES / 'serving/plain.py'} {{port}} {module}"
        url = "http://127.0.0.1:{port}/{seed}"
        client = f"import urllib.request as it; print(it.urlopen('{url}').read())"
        options = ["--stdout", "--serve", server, *options]
        return self.seedprobe("check", *options, "--", sys.executable, "-c", client)

    def test_requests_that_share_the_default_generator_race(self):
        report = self.check("served", "--concurrent=2")
        self.assert_in_two_loads(report, "seed-sensitive", ("request-race", "torch.randn"))

    def test_a_forked_child_leaves_its_parents_generators_alone(self):
        self.assert_answer(self.check("served_with_children"), "seed-sensitive")


@needs_a_card
class FineTune(Case):
    def probe(self, *options):
        return self.seedprobe(
            *options, "--output", "ckpt/*.pt", "--", sys.executable, FIXTURES / "fine_tune.py"
        )

    def test_flags_finds_what_stops_the_atomic_adds(self):
        report = self.probe("flags", "--thorough", "--repeats", "3")
        enough = [report["needed"], *(it["settings"] for it in report["alternatives"])]
        # Older releases of torch demand cuBLAS's variable with it.
        enough = [[name for name in it if name != "cublas-workspace"] for it in enough]
        self.assertIn(["deterministic-algorithms"], enough, report)
        self.assertNotIn(["single-thread"], enough)
        self.assertEqual(report["first_difference"]["tensor"], "layers.0.table")
        reasons = {it["reason"] for it in report["settings"]}
        self.assertNotIn("CUDA only", reasons)
        for setting in filter(lambda it: it["slowdown"], report["settings"]):
            print(
                setting["name"],
                "{value:.2f}x ({low:.2f} to {high:.2f})".format(**setting["slowdown"]),
            )

    def test_locate_names_the_backward_op(self):
        [finding] = self.probe("check", "--locate")["findings"]
        self.assertIn("index_add", finding["op"]["name"])
        self.assertEqual(finding["op"]["module"], "Net.layers.0 (Lookup)")
        self.assertIn("self.table", finding["site"]["text"])


class Samples(Case):
    @needs_the_checkout
    def test_every_probe_gets_its_answer(self):
        for probe in sorted((ROOT / "probes").glob("*.toml")):
            # Its kernels race only on a card.
            if probe.stem == "atomic-adds" and not ON_A_CARD:
                continue
            with self.subTest(probe.stem):
                report = self.report_of("check", probe)
                self.assertEqual(report["exit_code"], 0, report)
                self.assertTrue(report["device"] == self.gpu or not report["torch"], report)

    def test_doctor_changes_a_draw_in_both_recorders(self):
        ended = self.start(os.environ["SEEDPROBE_PROGRAM"], "doctor", "--python", sys.executable)
        self.assertEqual(ended.stdout.count(f"a test draw on {self.gpu}"), 2, ended.stdout)
