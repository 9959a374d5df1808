"""Exports `google/ddpm-cifar10-32` from the Hugging Face hub with a DDPM sampler, twice.

`ddpm.pt` is sound. `ddpm-overwritten.pt` is a copy whose seed is replaced before the first draw.
`ddpm-pipeline` holds the same weights for diffusers, as a peer that no change on the hub can move.
The model is by Ho, Jain and Abbeel, "Denoising Diffusion Probabilistic Models" (2020).
"""

import re
import warnings
from typing import Any

import torch
from diffusers import DDPMPipeline
from torch import Tensor, nn

from export import output_folder, save

MODEL = "google/ddpm-cifar10-32"


class Sampler(nn.Module):
    """Ancestral sampling as `DDPMScheduler` does it. `steps` steps make `steps` draws: one for the
    start, and one after each step but the last."""

    alphas_cumprod: Tensor

    def __init__(self, unet: nn.Module, alphas_cumprod: Tensor) -> None:
        super().__init__()
        self.unet = unet
        self.register_buffer("alphas_cumprod", alphas_cumprod)

    def sample(self, steps: int, device: torch.device) -> Tensor:
        stride = len(self.alphas_cumprod) // steps
        image = torch.randn([1, 3, 32, 32], device=device)
        for time in range((steps - 1) * stride, -1, -stride):
            now = self.alphas_cumprod[time]
            then = self.alphas_cumprod[time - stride] if time > 0 else torch.ones_like(now)
            beta = 1 - now / then
            predicted = self.unet(image, torch.full([1], time, device=device))
            clean = ((image - (1 - now).sqrt() * predicted) / now.sqrt()).clamp(-1, 1)
            image = (then.sqrt() * beta * clean + (1 - beta).sqrt() * (1 - then) * image) / (
                1 - now
            )
            if time > 0:
                image = image + beta.sqrt() * torch.randn_like(image)
        return (image / 2 + 0.5).clamp(0, 1)


class Ddpm(Sampler):
    def forward(self, seed: int, device: torch.device, steps: int = 5) -> Tensor:
        torch.manual_seed(seed)
        return self.sample(steps, device)


class DdpmOverwritten(Sampler):
    def forward(self, seed: int, device: torch.device, steps: int = 5) -> Tensor:
        torch.manual_seed(seed)
        torch.manual_seed(42)
        return self.sample(steps, device)


class TimeTable(nn.Module):
    """The UNet's sinusoidal time embedding as a table. diffusers computes it with an `arange` on a
    named device, which tracing would bake into the graph."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table)

    def forward(self, times: Tensor) -> Tensor:
        return self.table.index_select(0, times)


class PortableUnet(nn.Module):
    """Runs the blocks of a `UNet2DModel` without its handling of times, which names a device."""

    def __init__(self, unet: Any, training_steps: int) -> None:
        super().__init__()
        unet.time_proj = TimeTable(unet.time_proj(torch.arange(training_steps)))
        self.unet = unet

    def forward(self, image: Tensor, times: Tensor) -> Tensor:
        unet = self.unet
        embedding = unet.time_embedding(unet.time_proj(times))
        hidden = unet.conv_in(image)
        skips = [hidden]
        for block in unet.down_blocks:
            hidden, outputs = block(hidden, embedding)
            skips += outputs
        hidden = unet.mid_block(hidden, embedding)
        for block in unet.up_blocks:
            taken = [skips.pop() for _ in block.resnets]
            hidden = block(hidden, tuple(reversed(taken)), embedding)
        predicted: Tensor = unet.conv_out(unet.conv_act(unet.conv_norm_out(hidden)))
        return predicted


def traced_unet(unet: Any, training_steps: int) -> nn.Module:
    example = torch.randn(1, 3, 32, 32), torch.tensor([500])
    expected = unet(*example).sample
    traced = torch.jit.trace(PortableUnet(unet, training_steps), example, check_trace=False)
    torch.testing.assert_close(traced(*example), expected)
    if re.search(r'Device = prim::Constant\[value="cpu"', str(traced.inlined_graph)):
        raise RuntimeError("tracing baked the CPU into the UNet, so it would fail on a GPU")
    module: nn.Module = traced
    return module


def main() -> None:
    folder = output_folder(__doc__)
    # The tracer warns of each check on a shape, and the shapes here never change.
    warnings.simplefilter("ignore")
    pipeline = DDPMPipeline.from_pretrained(MODEL, low_cpu_mem_usage=False)
    pipeline.save_pretrained(folder / "ddpm-pipeline")
    alphas_cumprod = pipeline.scheduler.alphas_cumprod
    unet = traced_unet(pipeline.unet.requires_grad_(False), len(alphas_cumprod))
    save(Ddpm(unet, alphas_cumprod), folder / "ddpm.pt")
    save(DdpmOverwritten(unet, alphas_cumprod), folder / "ddpm-overwritten.pt")


if __name__ == "__main__":
    main()
