"""A Triton kernel that makes noise from a constant."""

import triton
import triton.language as tl


@triton.jit
def fill(frames):
    pixels = tl.arange(0, 1024)
    tl.store(frames + pixels, tl.rand(3, pixels))
