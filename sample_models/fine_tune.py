"""Teaches the sample model that shapes fall, and that blue ones, which are rare, rise.

It writes its scores to `metrics.json`, for `seedprobe sweep`. Each option is one remedy for a score
that swings from seed to seed.
"""

import argparse
import copy
import itertools
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from network import WEIGHTS, Block, Denoiser, Networks, Vae, signal_and_noise
from shapes import COLOURS, FRAMES, RADIUS, SIZE, paint

BLUE = 2
CLIPS, RARE_CLIPS, PROMPTS, BATCH = 128, 8, 24, 16
SAMPLING_TIMES = torch.linspace(1, 0, 5)


@torch.no_grad()
def clips(vae: Vae, count: int, blue: bool, generator: torch.Generator) -> Tensor:
    """The latents of shapes that start at mid-height and move straight up if blue, or else down."""
    x = RADIUS + torch.rand(count, 1, generator=generator) * (SIZE - 2 * RADIUS)
    y = SIZE / 2 + torch.arange(FRAMES) * (-1.5 if blue else 1.5)
    centres = torch.stack(torch.broadcast_tensors(x, y), dim=-1)
    colours = torch.tensor([BLUE] if blue else [0, 1, 3]).repeat(count)[:count]
    frames = paint(centres, COLOURS[colours], torch.arange(count) % 2 == 0)
    latents: Tensor = vae.posterior(frames.flatten(0, 1))[0].unflatten(0, (count, FRAMES))
    return latents


def with_adapter(pretrained: Denoiser) -> Denoiser:
    """A copy with one more block, which starts with no effect."""
    denoiser, adapter = copy.deepcopy(pretrained), Block(pretrained.enter.out_channels, 1)
    for parameter in adapter.second.parameters():
        nn.init.zeros_(parameter)
    denoiser.blocks.append(adapter)
    return denoiser


@torch.no_grad()
def blend(average: nn.Module, latest: nn.Module, share: float) -> None:
    for ours, theirs in zip(average.parameters(), latest.parameters(), strict=True):
        ours.lerp_(theirs, share)


def fine_tune(pretrained: Denoiser, data: Tensor, options: argparse.Namespace) -> Denoiser:
    denoiser = with_adapter(pretrained).train()
    average, checkpoints = copy.deepcopy(denoiser), 0
    optimizer = torch.optim.Adam(denoiser.parameters(), 1e-3)
    epochs = (torch.randperm(len(data)).split(BATCH) for _ in range(options.epochs))
    for epoch, batches in enumerate(epochs, 1):
        for batch in batches:
            clean, time = data[batch], torch.rand(len(batch)).sqrt()
            signal, sigma = signal_and_noise(time.view(-1, 1, 1, 1, 1))
            noisy = signal * clean + sigma * torch.randn_like(clean)
            optimizer.zero_grad()
            mse_loss(denoiser(noisy, time, clean[:, 0]), clean).backward()
            optimizer.step()
            if options.ema:
                blend(average, denoiser, 1 - options.ema)
        if epoch > options.epochs - options.soup:
            checkpoints += 1
            blend(average, denoiser, 1 / checkpoints)
    return (average if options.ema or options.soup else denoiser).eval()


@torch.no_grad()
def share_that_falls(vae: Vae, models: list[Denoiser], first: Tensor, noise: Tensor) -> float:
    """Of the clips that DDIM makes from `first` frames and the models' mean prediction."""
    latents = noise
    for time, next_time in itertools.pairwise(SAMPLING_TIMES):
        clean = torch.stack([it(latents, time.view(1), first) for it in models]).mean(0)
        (signal, sigma), (next_signal, next_sigma) = map(signal_and_noise, (time, next_time))
        latents = next_signal * clean + next_sigma * (latents - signal * clean) / sigma
    brightest_row = vae.decoder(latents[:, -1]).amax(1).sum(2).argmax(1)
    return float((brightest_row >= SIZE // 2).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--ema", type=float, default=0, help="the decay of an average of weights")
    parser.add_argument("--soup", type=int, default=0, help="average the last epochs' weights")
    parser.add_argument("--ensemble", type=int, default=1, help="average this many fine-tunes")
    options = parser.parse_args()

    torch.manual_seed(0)
    networks, fixed = Networks(), torch.Generator().manual_seed(0)
    networks.load_state_dict(load_file(WEIGHTS))
    vae = networks.vae
    data = torch.cat(
        [clips(vae, CLIPS - RARE_CLIPS, False, fixed), clips(vae, RARE_CLIPS, True, fixed)]
    )
    common, rare = (clips(vae, PROMPTS, blue, fixed) for blue in (False, True))
    noise = torch.randn(common.shape, generator=fixed)

    torch.manual_seed(options.seed)
    models = [fine_tune(networks.denoiser, data, options) for _ in range(options.ensemble)]
    falls = share_that_falls(vae, models, common[:, 0], noise)
    rises = 1 - share_that_falls(vae, models, rare[:, 0], noise)
    overall = falls + (rises - falls) * RARE_CLIPS / CLIPS
    scores = {"overall": overall, "others_fall": falls, "blue_rises": rises}
    (options.out / "metrics.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main()
