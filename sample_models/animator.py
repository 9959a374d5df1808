"""What every sample renderer shares: the trained networks and the sampler's arithmetic.

Nothing here draws a random number. Each renderer does that in its own `forward`, so that its whole
seed path can be read in one place. No method names a device: tensors follow the module's buffers.
"""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from network import LATENT_CHANNELS, WEIGHTS, Networks, signal_and_noise
from shapes import FRAMES, SIZE, still

STEPS = 12


class Animator(nn.Module):
    """Turns a still image of a disc into eight frames. The noise decides where the disc goes."""

    image: Tensor
    times: Tensor

    def __init__(self) -> None:
        super().__init__()
        networks = Networks()
        networks.load_state_dict(load_file(WEIGHTS))
        self.vae = networks.vae
        self.denoiser = networks.denoiser
        self.register_buffer("image", still())
        self.register_buffer("times", torch.linspace(1, 0, STEPS + 1).view(-1, 1))
        self.steps = STEPS
        self.frames = FRAMES
        self.frame_shape = [LATENT_CHANNELS, SIZE // 4, SIZE // 4]
        self.shape = [1, FRAMES, *self.frame_shape]
        self.eval().requires_grad_(False)

    def step(
        self,
        latents: Tensor,
        index: int,
        noise: Tensor | None = None,
        first: Tensor | None = None,
    ) -> Tensor:
        """One step of DDPM, or without `noise` one step of DDIM with eta 0."""
        if first is None:
            first = self.vae.posterior(self.image)[0]
        signal, sigma = signal_and_noise(self.times[index])
        next_signal, next_sigma = signal_and_noise(self.times[index + 1])
        clean: Tensor = self.denoiser(latents, self.times[index], first)
        direction = (latents - signal * clean) / sigma
        if noise is not None:
            kept = signal * next_sigma / (next_signal * sigma)
            direction = kept * direction + (1 - kept**2).sqrt() * noise
        return next_signal * clean + next_sigma * direction

    def decode(self, latents: Tensor) -> Tensor:
        """`[N, FRAMES, 4, 8, 8]` latents as `[N * FRAMES, 3, 32, 32]` frames in [0, 1]."""
        frames: Tensor = self.vae.decoder(latents.flatten(0, 1))
        return (frames / 2 + 0.5).clamp(0, 1)

    def ddim(self, latents: Tensor, first: Tensor | None = None) -> Tensor:
        """The frames that `latents` lead to with no further noise."""
        for index in range(self.steps):
            latents = self.step(latents, index, None, first)
        return self.decode(latents)


class StoredLatents(Animator):
    """An animator that ships with its start latents."""

    latents: Tensor

    def __init__(self) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(42)
        self.register_buffer("latents", torch.randn(self.shape, generator=generator))
