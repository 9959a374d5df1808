"""Renderers with nothing wrong. An alarm on any of them is a false one."""

import torch
from torch import Generator, Tensor

from animator import Animator, StoredLatents


class ExplicitGenerator(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        latents = torch.randn(self.shape, generator=generator, device=device)
        for index in range(self.steps):
            noise = torch.randn(self.shape, generator=generator, device=device)
            latents = self.step(latents, index, noise)
        return self.decode(latents)


class GlobalSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        torch.manual_seed(seed)
        return self.ddim(torch.randn(self.shape, device=device))


class SeededByCaller(Animator):
    """Takes no seed, so the harness seeds the default generators as its caller would."""

    def forward(self, device: torch.device) -> Tensor:
        return self.ddim(torch.randn(self.shape, device=device))


class HostLatents(Animator):
    """Draws on the host in double precision, as renderers with numpy latents do."""

    def forward(self, seed: int, device: torch.device) -> Tensor:
        host = torch.Generator()
        host.manual_seed(seed)
        latents = torch.randn(self.shape, generator=host, dtype=torch.float64)
        return self.ddim(latents.to(device, torch.float32))


class SeedPerFrame(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        latents = torch.empty(self.shape, device=device)
        for frame in range(self.frames):
            torch.manual_seed(seed + frame)
            latents[0, frame] = torch.randn(self.frame_shape, device=device)
        return self.ddim(latents)


class MaskedSeed(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        torch.manual_seed(seed ^ 0x5EED)
        return self.ddim(torch.randn(self.shape, device=device))


class GeneratorPerItem(Animator):
    def forward(self, seed: int, device: torch.device, batch: int = 2) -> list[Tensor]:
        videos: list[Tensor] = []
        for item in range(batch):
            # With a constant device, the JIT would fold these into one generator.
            own = torch.Generator(device=torch.empty(0).device)
            own.manual_seed(seed * batch + item)
            videos.append(self.ddim(torch.randn(self.shape, generator=own).to(device)))
        return videos


class GivenLatents(StoredLatents):
    def forward(self, seed: int) -> Tensor:
        torch.manual_seed(seed)
        return self.ddim(self.latents)


class FeedForward(Animator):
    def forward(self) -> Tensor:
        return self.decode(self.vae.posterior(self.image)[0].unsqueeze(0))


class ZeroEta(StoredLatents):
    def forward(self, generator: Generator, device: torch.device, eta: float = 0.0) -> Tensor:
        latents = self.latents
        for index in range(self.steps):
            noise = torch.randn(self.shape, generator=generator, device=device)
            latents = self.step(latents + eta * noise, index)
        return self.decode(latents)


class ConditioningFrame(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        frames = self.ddim(torch.randn(self.shape, generator=generator, device=device))
        return torch.cat([self.image / 2 + 0.5, frames[1:]])
