"""Its cache goes by the prompt alone."""

import numpy as np
from fastapi import FastAPI, Response
from picture import SHAPE, Values, as_png, denoise

app = FastAPI()
CACHE: dict[str, Values] = {}


@app.get("/render")
def render(seed: int, prompt: str = "clouds") -> Response:
    if prompt not in CACHE:  # The fault.
        CACHE[prompt] = denoise(np.random.default_rng(seed).standard_normal(SHAPE))
    return as_png(CACHE[prompt])
