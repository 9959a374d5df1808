"""An ordinary script that animates a disc, with the bug that docs/tutorial.md finds."""

import argparse
from pathlib import Path

import torch
from PIL import Image

from animator import Animator


def sample(model: Animator, device: str) -> torch.Tensor:
    latents = torch.randn(model.shape, device=device)
    for index in range(model.steps):
        latents = model.step(latents, index)
    return model.decode(latents)


def warm_up(model: Animator, device: str) -> None:
    torch.manual_seed(0)
    model.step(torch.zeros(model.shape, device=device), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Animator().to(device)
    torch.manual_seed(options.seed)
    warm_up(model, device)
    frames = sample(model, device)

    options.out.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate((frames * 255).byte().permute(0, 2, 3, 1).cpu()):
        Image.fromarray(frame.numpy()).save(options.out / f"{number}.png")


if __name__ == "__main__":
    main()
