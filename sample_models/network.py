"""The two networks of a small image-to-video latent diffusion model, and its noise schedule."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from shapes import FRAMES

WEIGHTS = Path(__file__).with_name("weights.safetensors")
LATENT_CHANNELS = 4


def signal_and_noise(time: Tensor) -> tuple[Tensor, Tensor]:
    """The cosine schedule: time 0 is a clean latent and time 1 is pure noise."""
    return torch.cos(time * math.pi / 2), torch.sin(time * math.pi / 2)


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Vae(nn.Module):
    """Maps each 3x32x32 frame to a 4x8x8 latent and back."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, 4, stride=4),
            nn.SiLU(),
            conv(width, width),
            nn.SiLU(),
            nn.Conv2d(width, 2 * LATENT_CHANNELS, 1),
        )
        self.decoder = nn.Sequential(
            conv(LATENT_CHANNELS, width),
            nn.SiLU(),
            conv(width, width),
            nn.SiLU(),
            conv(width, 3 * 16),
            nn.PixelShuffle(4),
        )

    def posterior(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of the frames' latents."""
        mean, log_std = self.encoder(frames).chunk(2, dim=1)
        return mean, log_std.exp()


class Block(nn.Module):
    """A residual block, shifted by the diffusion time."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, width)
        self.first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.time = nn.Linear(width, width)
        self.second = conv(width, width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        hidden = self.first(silu(self.norm(x))) + self.time(time)[:, :, None, None]
        change: Tensor = self.second(silu(hidden))
        return x + change


class Denoiser(nn.Module):
    """Predicts clean `[N, FRAMES, 4, 8, 8]` latents from noisy ones and the first frame's."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(2, width), nn.SiLU(), nn.Linear(width, width))
        self.enter = conv((FRAMES + 1) * LATENT_CHANNELS, width)
        self.blocks = nn.ModuleList([Block(width, dilation) for dilation in (1, 2, 2, 1)])
        self.dropout = nn.Dropout(0.02)
        self.leave = conv(width, FRAMES * LATENT_CHANNELS)

    def forward(self, latents: Tensor, time: Tensor, first: Tensor) -> Tensor:
        embedding = self.time(torch.stack(signal_and_noise(time), dim=1))
        hidden = self.enter(torch.cat([latents.flatten(1, 2), first], dim=1))
        for block in self.blocks:
            hidden = block(hidden, embedding)
        clean: Tensor = self.leave(silu(self.dropout(hidden)))
        return clean.reshape_as(latents)


class Networks(nn.Module):
    """Everything that `weights.safetensors` holds."""

    def __init__(self) -> None:
        super().__init__()
        self.vae = Vae()
        self.denoiser = Denoiser()
