"""Saves each sample renderer as TorchScript: `SeedPerFrame` becomes `seed-per-frame.pt`."""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from renderers import flawed, ignored, leaky, sound


def modules_in(source: ModuleType) -> Iterator[tuple[str, nn.Module]]:
    """An instance of each `nn.Module` that `source` defines, with its name in kebab case."""
    for name, value in vars(source).items():
        defined_here = isinstance(value, type) and value.__module__ == source.__name__
        if defined_here and issubclass(value, nn.Module):
            yield re.sub(r"(?<!^)(?=[A-Z])", "-", name).lower(), value()


def save(module: nn.Module, path: Path) -> None:
    """Scripts `module` and writes it whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings():
        # TorchScript is deprecated, and is also the only model format that tch loads.
        warnings.simplefilter("ignore", FutureWarning)
        torch.jit.script(module).save(partial)
    partial.replace(path)


def output_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "exported")
    folder: Path = parser.parse_args().folder
    return folder


def main() -> None:
    folder = output_folder(__doc__)
    for source in (sound, ignored, leaky, flawed):
        for name, module in modules_in(source):
            save(module, folder / f"{name}.pt")


if __name__ == "__main__":
    main()
