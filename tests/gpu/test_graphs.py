"""Noise inside CUDA graphs, and Philox offsets that a kernel reserves."""

import unittest

import torch
from case import Case, needs_two_gpus

GRAIN = "torch.randn_like(frames)"


class Graphs(Case):
    def check(self, name, *options):
        return self.call(f"graphs.py:{name}", *options)

    def test_seeded_noise_passes_and_watching_leaves_it_alone(self):
        self.assert_answer(self.check("seeded", "--thorough"), "seed-sensitive")

    def test_a_constant_seed_beside_a_seeded_start_is_fixed_noise(self):
        report = self.check("fixed_beside_a_seeded_start")
        self.assert_in_two_loads(report, "seed-sensitive", ("fixed-noise", GRAIN))
        self.assertEqual(report["exit_code"], 1)

    def test_the_unseeded_default_leaks_at_the_captured_line(self):
        self.assert_in_two_loads(self.check("leaks"), "seed-leaky", ("unseeded-draw", GRAIN))

    def test_noise_that_is_all_from_a_constant_ignores_the_seed(self):
        self.assert_in_two_loads(self.check("all_fixed"), "seed-ignored", ("never-applied", GRAIN))

    def test_a_graph_without_noise_is_deterministic(self):
        self.assert_in_two_loads(self.check("no_noise"), "deterministic")


@needs_two_gpus
class GraphsOnSecondGpu(Graphs):
    device = "cuda:1"


class OtherGraphs(Case):
    check = Graphs.check

    def test_a_command_gets_the_same_line(self):
        report = self.as_command("graphs.py:leaks")
        self.assert_answer(report, "seed-leaky", ("unseeded-draw", GRAIN))

    def test_a_generator_of_the_programs_own_is_watched(self):
        report = self.check("own_generator_is_fixed")
        self.assertEqual(report["verdict"], "seed-ignored")
        self.assertIn("generator=generator", str(report["findings"]))

    def test_a_graph_from_an_earlier_call_keeps_its_line(self):
        report = self.check("leaks_in_a_kept_graph")
        self.assert_in_two_loads(report, "seed-leaky", ("unseeded-draw", GRAIN))
        self.assertEqual(self.check("seeds_a_kept_graph")["exit_code"], 0)

    def test_draws_that_cannot_be_told_apart_are_all_named(self):
        report = self.check("leaks_at_two_lines")
        self.assert_answer(report, "seed-leaky", ("unseeded-draw", "torch.cuda.graph("))
        self.assertRegex(" ".join(report["not_tested"]), r"graphs.py:\d+ and graphs.py:\d+ matters")

    def test_what_cannot_be_tried_never_passes(self):
        for name in (
            "rarely_flips",
            "rarely_speckles",
            "has_a_fixed_choice",
            "switches_to_a_fixed_generator",
        ):
            report = self.check(name)
            self.assertEqual(report["verdict"], "inconclusive", name)
            self.assertIn("--trust cuda-graph", str(report))
        self.assertEqual(self.check("rarely_flips", "--trust=cuda-graph")["exit_code"], 0)


class InductorsGraphs(Case):
    check = Graphs.check

    def test_without_noise_they_are_deterministic(self):
        self.assert_answer(self.check("compiled_without_noise"), "deterministic")

    def test_seeded_noise_passes(self):
        self.assert_answer(self.check("compiled_and_seeded"), "seed-sensitive")

    def test_unseeded_noise_leaks(self):
        report = self.check("compiled_and_leaking")
        self.assert_answer(report, "seed-leaky", ("unseeded-draw", "with_grain"))

    def test_a_constant_ignores_the_seed(self):
        report = self.check("compiled_and_fixed")
        self.assert_answer(report, "seed-ignored", ("never-applied", "with_grain"))


class Reservations(Case):
    def assert_watched(self, way, line):
        def check(seeding):
            return self.call("graphs.py:reserves", f"--arg=way={way}", f"--arg=seeding={seeding}")

        self.assert_answer(check("seed"), "seed-sensitive")
        self.assert_answer(check("constant"), "seed-ignored", ("never-applied", line))
        self.assert_answer(check("none"), "seed-leaky", ("unseeded-draw", line))

    def test_moving_the_offset_is_a_draw(self):
        self.assert_watched("by_offset", "get_offset()")

    def test_also_if_a_helper_reads_it(self):
        self.assert_watched("by_a_helper", "get_offset()")

    def test_fixed_noise_that_cannot_be_varied_is_no_pass(self):
        def check(seeding):
            return self.call("graphs.py:reserves_beside_the_seed", f"--arg=seeding={seeding}")

        self.assert_answer(check("seed"), "seed-sensitive")
        self.assert_answer(check("constant"), "inconclusive")

    def test_so_is_moving_it_within_the_state(self):
        self.assert_watched("by_state", "get_state()")

    @unittest.skipUnless(hasattr(torch.Generator, "philox_state"), "needs a newer torch")
    def test_so_is_torchs_own_call(self):
        self.assert_watched("by_torchs_call", "philox_state(8)")

    def test_saving_and_restoring_is_none(self):
        self.assert_answer(self.call("graphs.py:saves_and_restores"), "deterministic")
