"""Notices libraries that have generators of their own, out of the agent's sight."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from . import chains, process
from .hooks import Function, after_import
from .protocol import unseen

_WHOLLY = "jax tensorflow cupy numba mlx paddle tensorrt openvino taichi bpy llama_cpp"
# These reach a server with no socket of Python's.
_CLIENTS = "grpc pycurl curl_cffi zmq uvloop"
_IN_PART = {
    "cv2": ("randn", "randu", "randShuffle"),
    "PIL.Image": ("effect_noise", "Image.effect_spread"),
}
# Dropout draws only if an input says so, which the operator's name cannot tell.
_RANDOM_OPERATORS = """
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli Dropout
"""


def install() -> None:
    for name, functions in _IN_PART.items():
        after_import(name, functools.partial(_flag_functions, functions))
    after_import("onnxruntime", _flag_random_graphs)
    process.at_end.append(_flag_loaded)


def _flag_loaded() -> None:
    import inspect

    for name in f"{_WHOLLY} {_CLIENTS}".split():
        if name in sys.modules:
            unseen(name)
    for name, module in list(sys.modules.items()):
        # A lazy module would load if it were asked for its file.
        file = str(inspect.getattr_static(module, "__file__", ""))
        is_installed = chains.is_library(file) or file.startswith(os.path.dirname(os.__file__))
        # Compiled kernels get their random numbers from draws that are seen.
        is_kernel = name.endswith(".kernel") or "triton" in file
        if file.endswith(".so") and not is_installed and not is_kernel:
            unseen(f"the native module {name}")


def _flag_functions(paths: tuple[str, ...], module: Any) -> None:
    for path in paths:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, module)
        if hasattr(owner, name):
            setattr(owner, name, _flagged(getattr(owner, name), f"{module.__name__}.{path}"))


def _flagged(function: Function, what: str) -> Function:
    @functools.wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        unseen(what)
        return function(*args, **kwargs)

    return stand_in


def _flag_random_graphs(onnxruntime: Any) -> None:
    real = onnxruntime.InferenceSession.__init__

    @functools.wraps(real)
    def __init__(self: object, path_or_bytes: Any, *args: Any, **kwargs: Any) -> None:
        real(self, path_or_bytes, *args, **kwargs)
        graph = path_or_bytes
        if not isinstance(graph, bytes):
            with open(graph, "rb") as file:
                graph = file.read()
        # A model begins with field 1, its version; a node names its operator in field 4.
        if not graph.startswith(b"\x08") or b"\x22\x09EPContext" in graph:
            unseen("an ONNX graph that cannot be read")
        for operator in _RANDOM_OPERATORS.split():
            if bytes([0x22, len(operator)]) + operator.encode() in graph:
                unseen(f"an ONNX graph with {operator}")

    onnxruntime.InferenceSession.__init__ = __init__
