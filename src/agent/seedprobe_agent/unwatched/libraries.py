"""Libraries that are declared only where they may draw: Triton, ONNX Runtime, OpenCV, Pillow."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import process
from ..hooks import after_import, before_call
from ..protocol import unseen
from . import onnx_graph


def install() -> None:
    after_import("triton.runtime.jit", lambda it: before_call(it.JITFunction, "run", _launches))
    after_import(
        "triton.runtime.interpreter",
        lambda it: before_call(it.InterpretedFunction, "run", _launches),
    )
    after_import(
        "triton.compiler.compiler",
        lambda it: before_call(it.CompiledKernel, "__getitem__", _launches),
    )
    process.at_end.append(_report_compiled_kernels)
    after_import("onnxruntime", _watch_onnx)
    after_import("cv2", _watch_opencv)
    after_import("PIL.Image", _watch_pillow)


def _launches(kernel: Any, *_: object, **__: object) -> None:
    """torch's own kernels take their random numbers from draws that are seen."""
    function = getattr(kernel, "fn", kernel)
    if not str(getattr(function, "__module__", "")).startswith("torch."):
        name = getattr(function, "__name__", None) or getattr(kernel, "name", "")
        unseen(f"the Triton kernel {name}", "triton")


def _report_compiled_kernels() -> None:
    """Inductor launches the program's own kernels by itself."""
    table = getattr(
        sys.modules.get("torch._higher_order_ops.triton_kernel_wrap"), "kernel_side_table", None
    )
    for kernel in list(getattr(table, "id_to_kernel", {}).values()):
        _launches(kernel)


def _watch_onnx(onnxruntime: Any) -> None:
    session = onnxruntime.InferenceSession

    def loads(self: Any, path_or_bytes: Any, *_: object, **__: object) -> None:
        self._seedprobe_doubt = onnx_graph.doubt(path_or_bytes)

    def runs(self: Any, *_: object, **__: object) -> None:
        doubt = getattr(self, "_seedprobe_doubt", "an ONNX graph")
        if doubt:
            unseen(doubt, "onnxruntime")

    before_call(session, "__init__", loads)
    for name in dir(session):
        if name.startswith("run"):
            before_call(session, name, runs)


def _declare(what: str, name: str, *_: object, **__: object) -> None:
    unseen(what, name)


def _watch_opencv(cv2: Any) -> None:
    """Each thread has a generator. The main one's state shows any function that drew from it."""
    if not hasattr(cv2, "setRNGSeed"):
        return
    set_seed, fill, seeds = cv2.setRNGSeed, cv2.randu, [0]

    def draw() -> bytes:
        return bytes(fill(sys.modules["numpy"].zeros((2, 4), "uint8"), 0, 256).tobytes())

    def look(seed: int = 0) -> None:
        found = draw()
        set_seed(seeds[-1])
        if draw() != found:
            unseen("OpenCV's generator", "cv2")
        seeds.append(seed)

    before_call(cv2, "setRNGSeed", look)
    process.at_end.append(look)
    for name in ("randn", "randu", "randShuffle"):
        before_call(cv2, name, functools.partial(_declare, "OpenCV's generator", "cv2"))


def _watch_pillow(image: Any) -> None:
    """These are all of its functions that draw, and they use the C library's generator."""
    for owner, name in ((image, "effect_noise"), (image.Image, "effect_spread")):
        before_call(owner, name, functools.partial(_declare, f"Pillow's {name}", "PIL"))
