"""Renderers that use their seed and still do not repeat: `seed-leaky` and `nondeterministic`."""

import torch
from torch import Generator, Tensor

from animator import Animator


class StepNoiseLeak(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        latents = torch.randn(self.shape, generator=generator, device=device)
        for index in range(self.steps):
            # The generator is not passed on to the steps.
            latents = self.step(latents, index, torch.randn_like(latents))
        return self.decode(latents)


class VaeWithoutGenerator(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        mean, std = self.vae.posterior(self.image)
        # The posterior is sampled from the default generator.
        first = mean + std * torch.randn_like(std)
        return self.ddim(torch.randn(self.shape, generator=generator, device=device), first)


class VaeBeforeSeeding(Animator):
    def forward(self, seed: int, device: torch.device) -> Tensor:
        mean, std = self.vae.posterior(self.image)
        # The posterior is sampled one line too early.
        first = torch.normal(mean, std)
        torch.manual_seed(seed)
        return self.ddim(torch.randn(self.shape, device=device), first)


class DropoutOn(Animator):
    def __init__(self) -> None:
        super().__init__()
        # Saved straight after training. Dropout draws from the default generator.
        self.denoiser.train()

    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        return self.ddim(torch.randn(self.shape, generator=generator, device=device))


class AtomicAdds(Animator):
    def forward(self, generator: Generator, device: torch.device) -> Tensor:
        frames = self.ddim(torch.randn(self.shape, generator=generator, device=device))
        pixels = torch.arange(frames[0].numel(), device=device).repeat(700)
        exposure = torch.linspace(0, 2 / 700, pixels.numel(), device=device)
        film = torch.zeros_like(frames).flatten(1)
        for index in range(self.frames):
            # Threads add their splats to one pixel in whatever order they arrive. Which op does
            # that with atomics depends on the device.
            splats = frames[index].flatten()[pixels] * exposure
            if film.is_cuda:
                film[index].index_add_(0, pixels, splats)
            else:
                film[index].index_put_([pixels], splats, accumulate=True)
        return film.view_as(frames)
