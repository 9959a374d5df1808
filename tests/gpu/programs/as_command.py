"""Runs a renderer of this folder once: `as_command.py FILE.py:NAME SEED OUT DEVICE`."""

import importlib
import sys

import torch

target, seed, out, device = sys.argv[1:]
module, name = target.split(".py:")
frames = getattr(importlib.import_module(module), name)(int(seed), device)
torch.save(frames.cpu(), f"{out}/frames.pt")
