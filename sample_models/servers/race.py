"""Requests that run at once share the global generator."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, as_png, denoise

app = FastAPI()


@app.get("/render")
def render(seed: int) -> Response:
    np.random.seed(seed)  # The fault.
    latents = np.random.standard_normal(SHAPE)
    return as_png(denoise(latents))
