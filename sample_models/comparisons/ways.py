"""A small sampler, run in pairs of ways that people expect to agree. A probe file names each."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

SHAPE = (3, 32, 32)
STEPS = 4
KERNEL = torch.sin(torch.arange(81.0) * 1.7).reshape(3, 3, 3, 3) * 0.2


def denoise(x: Tensor) -> Tensor:
    return x - 0.5 * torch.tanh(torch.nn.functional.conv2d(x, KERNEL.to(x), padding=1))


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def noise_of_each(generators: list[torch.Generator], device: str) -> Tensor:
    return torch.stack([torch.randn(SHAPE, generator=it) for it in generators]).to(device)


def sample(seed: int, items: int, device: str, step: Callable[[Tensor], Tensor]) -> Tensor:
    generators = [seeded(seed + item) for item in range(items)]
    x = noise_of_each(generators, device)
    for _ in range(STEPS):
        x = step(x) + 0.3 * noise_of_each(generators, device)
    return x.sigmoid()


def sound_batch(seed: int, items: int, device: str) -> Tensor:
    return sample(seed, items, device, denoise)


def shared_step_noise(seed: int, items: int, device: str) -> Tensor:
    generators = [seeded(seed + item) for item in range(items)]
    x = noise_of_each(generators, device)
    for _ in range(STEPS):
        # The fault: the first item's generator serves them all.
        x = denoise(x) + 0.3 * torch.randn(x.shape, generator=generators[0]).to(device)
    return x.sigmoid()


def one_tree(seed: int, items: int, device: str) -> Tensor:
    import torchsde

    x = noise_of_each([seeded(seed + item) for item in range(items)], device)
    # The fault: one Brownian tree has the shape of the whole batch.
    tree = torchsde.BrownianTree(0.0, torch.zeros_like(x), 1.0, entropy=seed)
    for step in range(STEPS):
        x = denoise(x) + tree(step / STEPS, (step + 1) / STEPS)
    return x.sigmoid()


def normalised_batch(seed: int, items: int, device: str) -> Tensor:
    # The fault: the deviation is that of the whole batch.
    return sample(seed, items, device, lambda x: denoise(x) / x.std())


def resumed(seed: int, stop: int, device: str) -> Tensor:
    generator = seeded(seed)
    x = torch.zeros(1, *SHAPE, device=device)
    for step in range(STEPS):
        if step == stop:
            # The fault: the checkpoint holds `x`, and not the generator's state.
            generator = torch.Generator().manual_seed(seed)
        x = denoise(x) + 0.3 * torch.randn(x.shape, generator=generator).to(device)
    return x.sigmoid()


def noisy_step(x: Tensor) -> Tensor:
    return denoise(x) + 0.3 * torch.randn_like(x)


def compiled(seed: int, compiles: bool, device: str) -> Tensor:
    torch.manual_seed(seed)
    step = torch.compile(noisy_step) if compiles else noisy_step
    x = torch.randn(1, *SHAPE).to(device)
    for _ in range(STEPS):
        x = step(x)
    return x.sigmoid()


def typed(seed: int, dtype: str, device: str) -> Tensor:
    return sample(seed, 1, device, lambda x: denoise(x.to(getattr(torch, dtype))).float())
