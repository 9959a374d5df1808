"""The renderers that `seedprobe doctor` has the agent watch. Each makes one draw."""

import random
from array import array


def with_random(seed: int) -> object:
    return array("B", random.Random(seed).randbytes(1024))


def with_torch(generator: object, device: str) -> object:
    import torch

    assert isinstance(generator, torch.Generator)
    return torch.rand(3, 32, 32, generator=generator, device=device)
