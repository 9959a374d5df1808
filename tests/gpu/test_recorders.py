"""The harness and the agent, each on the first GPU and on the second."""

import sys

import torch
from case import PROGRAMS, Case, needs_two_gpus
from programs import renderers


class InBothRecorders:
    def drawing(self, report):
        return [it["generator"] for it in report["streams"] if it["draws"] > it["setup"]]

    def test_the_default_generator_carries_the_seed(self):
        report = self.check("DefaultGenerator", "--thorough")
        self.assert_in_two_loads(report, "seed-sensitive")
        self.assertEqual(self.drawing(report), [f"torch default ({self.gpu})"])

    def test_an_explicit_generator_carries_the_seed(self):
        report = self.check("ExplicitGenerator")
        self.assert_in_two_loads(report, "seed-sensitive")
        self.assertEqual(self.drawing(report), [f"torch generator ({self.gpu})"])

    def test_a_cpu_generator_can_feed_a_model_on_the_gpu(self):
        report = self.check("HostGenerator")
        self.assert_in_two_loads(report, "seed-sensitive")
        self.assertEqual(
            (self.drawing(report), report["findings"]), (["torch generator (cpu)"], [])
        )

    def test_a_seed_that_is_replaced_before_cuda_starts_is_overwritten(self):
        report = self.check("Overwritten")
        self.assert_in_two_loads(report, "seed-ignored", ("overwritten", "manual_seed(42)"))

    def test_dropout_inside_fused_attention_is_caught(self):
        report = self.check("AttentionDropout")
        self.assert_in_two_loads(report, "seed-leaky", ("train-mode", "dropout_p=0.5"))

    def test_replacing_a_draw_leaves_philox_where_the_real_one_would(self):
        report = self.check("TwoDraws")
        blamed = [it for it in report["findings"] if it["code"] == "never-applied"]
        self.assertEqual([it["frames"] for it in blamed], [[0]], report)

    def test_half_precision_is_watched_and_pinned(self):
        report = self.check("HalfPrecision")
        self.assert_in_two_loads(report, "seed-leaky", ("unseeded-draw", "dtype=torch.bfloat16"))
        self.assertEqual(report["frame_verdicts"], ["seed-sensitive"] * 2 + ["seed-leaky"] * 2)


class Harness(InBothRecorders, Case):
    def check(self, name, *options):
        torch.jit.script(getattr(renderers, name)()).save(str(self.folder / "model.pt"))
        return self.seedprobe("check", "model.pt", *options)


class Agent(InBothRecorders, Case):
    def check(self, name, *options):
        return self.call("renderers.py:called", "--arg", f"name={name}", *options)

    def test_a_batch_is_lent_its_noise_on_the_device(self):
        report = self.call("renderers.py:one_draw", "--batch", "items", command="compare")
        explained = [(it["why"], it["rest"]) for it in report["comparisons"] if it["why"]]
        self.assertEqual((report["drift"], explained), ("noise", [("batch", None)]), report)

    def test_a_seeding_at_load_is_set_back_before_each_trial(self):
        report = self.call("rides_on_load.py:render")
        self.assert_in_two_loads(report, "seed-ignored", ("never-applied", "torch.rand("))


@needs_two_gpus
class HarnessOnSecondGpu(Harness):
    device = "cuda:1"


@needs_two_gpus
class AgentOnSecondGpu(Agent):
    device = "cuda:1"


class OtherGpus(Case):
    def test_only_record_and_a_denial_say_that_another_gives_other_noise(self):
        target = ["renderers.py:called", "--arg=name=ExplicitGenerator"]
        recorded = self.call(*target, "--baseline=baseline.toml", command="record")
        self.assert_answer(recorded, "seed-sensitive", ("device-rng", "torch.rand("))
        self.assert_answer(
            self.call(*target, "--baseline=baseline.toml", command="verify"), "seed-sensitive"
        )
        self.assertEqual(self.call(*target, "--deny=device-rng")["exit_code"], 1)

    def test_a_comparison_with_the_cpu_names_the_draw_on_the_device(self):
        target = ["--call", PROGRAMS / "renderers.py:called", "--python", sys.executable]
        options = ["--arg=name=ExplicitGenerator", "--vary=device=cpu,cuda"]
        report = self.report_of("compare", *target, *options)
        explained = [(it["why"], it["rest"]) for it in report["comparisons"] if it["why"]]
        self.assertEqual((report["drift"], explained), ("noise", [("device", None)]), report)
