"""Finds the tiny pipelines that diffusers' tests define, and builds them."""

import contextlib
import importlib
import inspect
import random
import unittest
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from variants import REPAIRS, VARIANTS, Setup

RECIPE = ("pipeline_class", "get_dummy_components", "get_dummy_inputs")


@dataclass(frozen=True)
class Case:
    """A test class that says how to build a pipeline and what to call it with."""

    tester: Any
    #: A key of the pipeline's `VARIANTS`, or none for the test's own inputs.
    variant: str | None = None

    @property
    def name(self) -> str:
        module = self.tester.__module__.removeprefix("tests.pipelines.")
        return f"{module}.{self.tester.__name__}" + (f"+{self.variant}" if self.variant else "")

    @property
    def pipeline(self) -> str:
        return self.tester.pipeline_class.__name__

    def build(self) -> Setup:
        """The pipeline, and the test's inputs without their generator."""
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        tester = self.tester()
        if isinstance(tester, unittest.TestCase):
            with contextlib.suppress(unittest.SkipTest, pytest.skip.Exception):
                tester.setUp()
        pipe = tester.pipeline_class(**tester.get_dummy_components())
        pipe.set_progress_bar_config(disable=True)
        takes_device = "device" in inspect.signature(tester.get_dummy_inputs).parameters
        inputs = tester.get_dummy_inputs("cpu") if takes_device else tester.get_dummy_inputs()
        inputs.pop("generator", None)
        setup = Setup(tester, pipe, pipe, inputs)
        if repair := REPAIRS.get(self.pipeline):
            repair(setup)
        if self.variant:
            VARIANTS[self.pipeline][self.variant](setup)
        for part in vars(pipe).values():
            if isinstance(part, torch.nn.Module):
                fill_zero_weights(part.eval())
        return setup


def fill_zero_weights(model: torch.nn.Module) -> None:
    """A layer that starts at zero, as a ControlNet's last does, would hide any noise before it."""
    for weight in model.parameters():
        if weight.ndim > 1 and not weight.any():
            torch.nn.init.normal_(weight, std=0.1)


def test_modules(checkout: Path) -> Iterator[str]:
    for file in sorted(checkout.glob("tests/pipelines/*/test_*.py")):
        yield ".".join(file.relative_to(checkout).with_suffix("").parts)


def is_abstract(tester: Any) -> bool:
    """Whether it leaves an argument of `get_dummy_components` for its subclasses to give."""
    _, *others = inspect.signature(tester.get_dummy_components).parameters.values()
    return any(it.default is it.empty and it.kind == it.POSITIONAL_OR_KEYWORD for it in others)


def cases_in(module: str) -> list[Case]:
    """One case for each recipe, which test classes often share, and one for each variant."""
    by_recipe: dict[tuple[object, ...], Case] = {}
    for tester in vars(importlib.import_module(module)).values():
        if inspect.isclass(tester) and tester.__module__ == module:
            recipe = tuple(getattr(tester, it, None) for it in RECIPE)
            if all(map(callable, recipe)) and not is_abstract(tester):
                by_recipe.setdefault(recipe, Case(tester))
    return [
        Case(case.tester, variant)
        for case in by_recipe.values()
        for variant in (None, *VARIANTS.get(case.pipeline, ()))
    ]
