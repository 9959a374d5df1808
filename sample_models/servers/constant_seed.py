"""Every request gets the same seed, whichever it asks for."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, as_png, denoise

app = FastAPI()


@app.get("/render")
def render(seed: int) -> Response:
    latents = np.random.default_rng(42).standard_normal(SHAPE)  # The fault.
    return as_png(denoise(latents))
