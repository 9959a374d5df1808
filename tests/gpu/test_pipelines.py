"""Tiny pipelines of diffusers in half precision, whole on the GPU and with parts on the CPU."""

import sys

from case import EXTRAS, PROGRAMS, Case, needs_the_checkout


@needs_the_checkout
class Pipelines(Case):
    def save(self, name):
        self.variables["PYTHONPATH"] = str(EXTRAS)
        saved = self.start(sys.executable, PROGRAMS / "tiny_pipelines.py", name, "model")
        self.assertEqual(saved.returncode, 0, saved.stderr)

    def check(self, *arguments):
        options = [f"--arg={text}" for text in ("num_inference_steps=2", *arguments)]
        return self.seedprobe("check", "--diffusers=model", "--python", sys.executable, *options)

    def assert_sound(self, name, dtype, *arguments, offloads=(None, "model", "sequential")):
        self.save(name)
        usual = ["prompt=a cat", "height=16", "width=16", f"dtype={dtype}"]
        frames = []
        for offload in offloads:
            report = self.check(*usual, *arguments, *([f"offload={offload}"] if offload else []))
            with self.subTest(offload=offload):
                self.assert_in_two_loads(report, "seed-sensitive")
                self.assertLessEqual(len(report["trials"]), 4)
            frames.append(report["trials"][0]["frames"])
        self.assertEqual(frames, frames[:1] * len(offloads))

    def test_stable_diffusion(self):
        self.assert_sound("stable_diffusion", "float16")

    def test_flux(self):
        self.assert_sound("flux", "bfloat16", "max_sequence_length=8")

    def test_wan(self):
        self.assert_sound("wan", "bfloat16", "num_frames=5", "max_sequence_length=8")

    def test_a_modular_pipeline(self):
        self.assert_sound("modular_flux", "bfloat16", "max_sequence_length=8", offloads=[None])

    def test_one_that_draws_on_the_cpu_is_given_a_generator_there(self):
        self.save("latent_diffusion")
        report = self.check()
        self.assert_answer(report, "seed-sensitive")
        drawing = [it["generator"] for it in report["streams"] if it["draws"] > it["setup"]]
        self.assertEqual(drawing, ["torch generator (cpu)"])
