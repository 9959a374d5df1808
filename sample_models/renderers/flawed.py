"""Renderers that are `seed-sensitive` and still earn a finding."""

import torch
from torch import Generator, Tensor

from animator import Animator, StoredLatents


class FixedStepNoise(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        latents = torch.randn(self.shape, generator=generator, device=device)
        # Every seed gets the same step noise.
        torch.manual_seed(0)
        for index in range(self.steps):
            latents = self.step(latents, index, torch.randn_like(latents))
        return self.decode(latents)


class TwinGenerators(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        for_start, for_steps = torch.Generator(), torch.Generator()
        for_start.manual_seed(seed)
        # The first step's noise will equal the start latents.
        for_steps.manual_seed(seed)
        latents = torch.randn(self.shape, generator=for_start).to(device)
        for index in range(self.steps):
            noise = torch.randn(self.shape, generator=for_steps).to(device)
            latents = self.step(latents, index, noise)
        return self.decode(latents)


class ReseededEachStep(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        torch.manual_seed(seed)
        latents = torch.randn(self.shape, device=device)
        for index in range(self.steps):
            # Every step gets the same noise.
            torch.manual_seed(seed + 1)
            latents = self.step(latents, index, torch.randn_like(latents))
        return self.decode(latents)


class FaintNoise(StoredLatents):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        # The variation strength is far too small to see.
        variation = 1e-4 * torch.randn(self.shape, generator=generator, device=device)
        return self.ddim(self.latents + variation)


class IfSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Zero is a seed like any other.
        if seed:
            torch.manual_seed(seed)
        return self.ddim(torch.randn(self.shape, device=device))


class SeedOrDefault(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Seed 0 repeats here, as seed 42 in disguise.
        torch.manual_seed(seed if seed else 42)
        return self.ddim(torch.randn(self.shape, device=device))


class ClampedSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Every large seed becomes the same one.
        torch.manual_seed(min(seed, 0x7FFFFFFF))
        return self.ddim(torch.randn(self.shape, device=device))


class FloatSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # A float holds 53 bits, as when a seed passes through a slider or JavaScript.
        torch.manual_seed(int(float(seed)))
        return self.ddim(torch.randn(self.shape, device=device))


class KeptGenerator(Animator):
    kept: Generator | None

    def __init__(self) -> None:
        super().__init__()
        self.kept = None

    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        # Later calls go on drawing from the first call's generator.
        if self.kept is None:
            self.kept = generator
        return self.ddim(torch.randn(self.shape, generator=self.kept, device=device))


class KeptNoise(Animator):
    kept: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.kept = None

    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        # Later calls reuse the first call's noise, whatever their seed.
        latents = self.kept
        if latents is None:
            latents = torch.randn(self.shape, generator=generator, device=device)
            self.kept = latents
        return self.ddim(latents)
