"""Renderers whose frames hold noise that the seed never reaches: `seed-ignored`."""

import torch
from torch import Generator, Tensor

from animator import Animator


class NeverSeeded(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Nothing uses `seed`, and the default generator starts from the system's entropy.
        return self.ddim(torch.randn(self.shape, device=device))


class NewGenerator(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Nothing uses `seed`, and every new generator starts from the same state.
        unseeded = torch.Generator()
        return self.ddim(torch.randn(self.shape, generator=unseeded).to(device))


class ConstantSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # Left over from debugging.
        torch.manual_seed(0)
        return self.ddim(torch.randn(self.shape, device=device))


class Overwritten(Animator):
    def warm_up(self, device: torch.device) -> None:
        # Meant to make the warm-up repeatable; it also replaces the caller's seed.
        torch.manual_seed(42)
        self.step(torch.zeros(self.shape, device=device), 0)

    def forward(self, seed: int, device: torch.device) -> Tensor:
        torch.manual_seed(seed)
        self.warm_up(device)
        return self.ddim(torch.randn(self.shape, device=device))


class OverwrittenGenerator(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        # The same fault on the caller's own generator.
        generator.manual_seed(7)
        latents = torch.randn(self.shape, generator=generator, device=device)
        for index in range(self.steps):
            noise = torch.randn(self.shape, generator=generator, device=device)
            latents = self.step(latents, index, noise)
        return self.decode(latents)


class WrongGenerator(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        # The seed goes to the default generator, and the sampler holds another.
        torch.manual_seed(seed)
        samplers = torch.Generator()
        return self.ddim(torch.randn(self.shape, generator=samplers).to(device))


class FirstChunkOnly(Animator):
    def chunk(self, device: torch.device, seed: int = 0) -> Tensor:
        torch.manual_seed(seed)
        return self.ddim(torch.randn(self.shape, device=device))

    def forward(self, seed: int, device: torch.device) -> Tensor:
        first = self.chunk(device, seed)
        # The second chunk falls back on the default argument.
        second = self.chunk(device)
        return torch.cat([first, second])
