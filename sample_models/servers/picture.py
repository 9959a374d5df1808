"""The small sampler that the sample servers share, and its reply."""

import io

import numpy as np
from fastapi import Response
from numpy.typing import NDArray
from PIL import Image

SHAPE = (32, 32, 3)
Values = NDArray[np.float64]


def denoise(latents: Values) -> Values:
    for axis in (0, 1, 0, 1):
        latents = (np.roll(latents, 1, axis) + latents + np.roll(latents, -1, axis)) / 3
    return latents


def as_png(values: Values) -> Response:
    file = io.BytesIO()
    Image.fromarray((128 + 127 * np.tanh(3 * values)).astype(np.uint8)).save(file, "PNG")
    return Response(file.getvalue(), media_type="image/png")
