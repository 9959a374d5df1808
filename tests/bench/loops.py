"""Loops of work so small that what watching adds to it can be measured."""

import random

import numpy
import torch
from torch import nn


class Ops(nn.Module):
    def forward(self, seed: int, steps: int) -> torch.Tensor:
        values = torch.zeros(4, 4)
        for _ in range(steps):
            values = values.cos()
        return values


class Draws(nn.Module):
    def forward(self, seed: int, steps: int) -> torch.Tensor:
        values = torch.zeros(4, 4)
        for _ in range(steps):
            values.normal_()
        return values


class SmallSteps(nn.Module):
    """A sampler whose every step is one draw and ten ops, all on 16 values."""

    def forward(self, seed: int, steps: int) -> torch.Tensor:
        values = torch.zeros(4, 4)
        for _ in range(steps):
            for _ in range(9):
                values = values.cos()
            values = values + torch.randn(4, 4)
        return values


def numpy_draws(seed: int, steps: int) -> None:
    generator = numpy.random.default_rng(seed)
    for _ in range(steps):
        generator.random()


def python_draws(seed: int, steps: int) -> None:
    generator = random.Random(seed)
    for _ in range(steps):
        generator.random()
