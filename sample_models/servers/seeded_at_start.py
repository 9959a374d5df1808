"""It is seeded once, so a request's noise depends on how many came before it."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, as_png, denoise

app = FastAPI()
np.random.seed(0)  # The fault.


@app.get("/render")
def render(seed: int) -> Response:
    latents = np.random.standard_normal(SHAPE)
    return as_png(denoise(latents))
