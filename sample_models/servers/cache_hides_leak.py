"""Its grain is not seeded, and its cache makes every repeat look right."""

import functools

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, Values, as_png, denoise

app = FastAPI()


@functools.cache
def sample(seed: int) -> Values:
    latents = np.random.default_rng(seed).standard_normal(SHAPE)
    grain = np.random.standard_normal(SHAPE)  # The fault.
    return denoise(latents) + 0.1 * grain


@app.get("/render")
def render(seed: int) -> Response:
    return as_png(sample(seed))
