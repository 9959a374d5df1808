"""Queued seedings, streams, several GPUs, compilers and kernels."""

import sys

from case import PROGRAMS, Case, needs_a_card, needs_the_checkout, needs_two_gpus


class Seedings(Case):
    def test_seeding_only_the_gpus_leaves_the_cpus_noise_unseeded(self):
        report = self.as_command("machinery.py:seeds_only_the_gpus")
        self.assert_answer(report, "seed-ignored", ("wrong-generator", "torch.randn(SHAPE)"))

    def test_the_later_of_two_queued_seedings_is_blamed(self):
        report = self.as_command("machinery.py:reseeds_the_current_gpu")
        self.assert_answer(report, "seed-ignored", ("overwritten", "cuda.manual_seed(3)"))

    def test_a_preview_in_a_fork_and_a_second_stream_are_sound(self):
        for name in ("previews_in_a_fork", "draws_on_another_stream"):
            self.assert_answer(self.call(f"machinery.py:{name}"), "seed-sensitive")

    def test_putting_back_an_unseeded_state_is_no_seeding(self):
        for name in ("leaks_after_compiled_code", "leaks_after_a_fork"):
            report = self.call(f"machinery.py:{name}")
            self.assert_in_two_loads(report, "seed-leaky", ("unseeded-draw", "torch.rand_like("))
            self.assertNotIn(
                name,
                str([it["seeded_at"] for it in report["streams"] if it["origin"] == "unseeded"]),
            )

    @needs_the_checkout
    def test_the_self_test_for_xformers_is_no_noise(self):
        self.assert_answer(self.as_command("machinery.py:tries_xformers"), "seed-sensitive")


@needs_two_gpus
class SecondGpu(Case):
    device = "cuda:1"

    def test_a_command_that_only_moves_its_model_runs_there(self):
        self.assertEqual(self.as_command("machinery.py:moves_a_model")["exit_code"], 0)

    def test_a_command_that_stays_on_the_first_is_refused(self):
        words = [
            PROGRAMS / "as_command.py",
            "machinery.py:moves_a_model",
            "{seed}",
            "{out}",
            "cuda",
        ]
        report = self.report_of("check", "--device=cuda:1", "--", sys.executable, *words)
        self.assertIn("ran on cuda:0, not on cuda:1", report["error"])

    def test_seeding_the_current_gpu_leaves_this_one_unseeded(self):
        report = self.as_command("machinery.py:seeds_another_gpu")
        self.assert_answer(report, "seed-ignored", ("wrong-generator", "torch.rand(SHAPE"))


class Kernels(Case):
    def test_noise_in_compiled_code_leaks(self):
        report = self.call("machinery.py:leaks_in_compiled_code")
        self.assert_in_two_loads(report, "seed-leaky", ("unseeded-draw", "torch.rand_like(it)"))

    def test_tritons_compiler_and_launcher_add_no_noise(self):
        for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            self.variables[name] = str(self.folder / name)
        self.assert_answer(self.call("machinery.py:compiles_with_triton"), "deterministic")

    def test_a_triton_kernel_of_the_programs_own_is_declared(self):
        report = self.call("machinery.py:draws_in_triton")
        self.assertEqual((report["verdict"], report["untrusted"]), ("inconclusive", ["triton"]))

    @needs_a_card
    def test_atomic_adds_race(self):
        self.assertEqual(self.call("machinery.py:adds_atomically")["verdict"], "nondeterministic")
