"""The sample renderers: one trained model, wired to its seed in right and wrong ways.

TorchScript can make a generator only on the CPU. The renderers that make their own therefore draw
there and move the noise to the device, as diffusers does with a CPU generator.
"""
