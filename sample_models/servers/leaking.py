"""The latents are seeded, and the grain is not."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, as_png, denoise

app = FastAPI()


@app.get("/render")
def render(seed: int) -> Response:
    latents = np.random.default_rng(seed).standard_normal(SHAPE)
    grain = np.random.standard_normal(SHAPE)  # The fault.
    return as_png(denoise(latents) + 0.1 * grain)
