"""Each request has a generator of its own."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, as_png, denoise

app = FastAPI()


@app.get("/render")
def render(seed: int) -> Response:
    latents = np.random.default_rng(seed).standard_normal(SHAPE)
    return as_png(denoise(latents))
