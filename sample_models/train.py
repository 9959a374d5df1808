"""Trains the sample model from scratch and writes `weights.safetensors`."""

from collections.abc import Callable

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from network import WEIGHTS, Denoiser, Networks, Vae, signal_and_noise
from shapes import FRAMES, random_clips


def fit(module: nn.Module, steps: int, loss_of_batch: Callable[[], Tensor]) -> None:
    optimizer = torch.optim.AdamW(module.parameters(), weight_decay=0.0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, steps, pct_start=0.05)
    for step in range(1, steps + 1):
        loss = loss_of_batch()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 500 == 0:
            print(f"{type(module).__name__} step {step}/{steps}: loss {loss.item():.5f}")


def vae_loss(vae: Vae) -> Tensor:
    frames = random_clips(32)[:, 0]
    mean, std = vae.posterior(frames)
    divergence = (mean**2 + std**2 - 1).mean() / 2 - std.log().mean()
    return mse_loss(vae.decoder(mean + std * torch.randn_like(std)), frames) + 2e-4 * divergence


def denoiser_loss(denoiser: Denoiser, clips: Tensor) -> Tensor:
    clean = clips[torch.randint(len(clips), (32,))]
    # The heading is decided while the latents are mostly noise, so train there most.
    time = torch.rand(len(clean)).sqrt()
    signal, noise = signal_and_noise(time.view(-1, 1, 1, 1, 1))
    noisy = signal * clean + noise * torch.randn_like(clean)
    return mse_loss(denoiser(noisy, time, clean[:, 0]), clean)


@torch.no_grad()
def encoded_clips(vae: Vae, count: int) -> Tensor:
    batches = [vae.posterior(random_clips(100).flatten(0, 1))[0] for _ in range(count // 100)]
    clips: Tensor = torch.cat(batches).unflatten(0, (-1, FRAMES))
    return clips


def main() -> None:
    torch.manual_seed(0)
    networks = Networks()
    fit(networks.vae, 4000, lambda: vae_loss(networks.vae))
    clips = encoded_clips(networks.vae, 20_000)
    fit(networks.denoiser, 30_000, lambda: denoiser_loss(networks.denoiser, clips))
    save_file({name: value.half() for name, value in networks.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    main()
