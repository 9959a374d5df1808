"""What this process rendered with: its device, torch's settings and the packages it imported."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any

from .installed import distributions, is_library, is_standard

# Each is an attribute or a function of torch. The harness reports them under the same names.
_SETTINGS = {
    "cpu_instructions": "backends.cpu.get_cpu_capability",
    "deterministic_algorithms": "are_deterministic_algorithms_enabled",
    "cudnn_deterministic": "backends.cudnn.deterministic",
    "cudnn_benchmark": "backends.cudnn.benchmark",
    "mkldnn": "backends.mkldnn.enabled",
    "flash_attention": "backends.cuda.flash_sdp_enabled",
    "efficient_attention": "backends.cuda.mem_efficient_sdp_enabled",
}


def settings(on_gpu: bool) -> dict[str, str]:
    found: dict[str, object] = {"python": sys.version.split()[0]}
    torch = sys.modules.get("torch")
    if torch:
        for name, path in _SETTINGS.items():
            with contextlib.suppress(AttributeError):
                value: Any = functools.reduce(getattr, path.split("."), torch)
                found[name] = value() if callable(value) else value
        cudnn = torch.backends.cudnn
        found["tf32_matmul"], found["tf32_convolution"] = tf32(torch)
        found["cublas_workspace"] = os.environ.get("CUBLAS_WORKSPACE_CONFIG", "default")
        found["cuda"] = torch.version.cuda if on_gpu else "not used"
        found["cudnn"] = "not used"
        if on_gpu:
            # It raises where the cuDNN that was loaded is not the one that torch was built with.
            try:
                found["cudnn"] = cudnn.version()
            except RuntimeError:
                found["cudnn"] = "unusable"
    return {key: str(it).lower() if isinstance(it, bool) else str(it) for key, it in found.items()}


def tf32(torch: Any) -> tuple[bool, bool]:
    """Whether matrix products and convolutions may use it."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    return _allows_tf32(matmul, matmul), _allows_tf32(getattr(cudnn, "conv", None), cudnn)


def _allows_tf32(current: Any, legacy: Any) -> bool:
    """Reading the legacy switch raises once the current one has been set."""
    try:
        return bool(current.fp32_precision == "tf32")
    except (AttributeError, AssertionError):
        return bool(legacy.allow_tf32)


def packages() -> dict[str, str]:
    """By the names that pip knows them by. A module that pip did not install gives its own."""
    modules = {
        name: vars(module)
        for name, module in list(sys.modules.items())
        if isinstance(module, type(sys)) and "." not in name and not name.startswith("_")
    }
    found: dict[str, str] = {}
    installed: set[str] = set()
    for name, version, tops in (it for folder in sys.path for it in distributions(folder)):
        if tops & modules.keys():
            found.setdefault(name, version)
            installed |= tops
    for name in modules.keys() - installed:
        own, file = modules[name].get("__version__"), modules[name].get("__file__")
        if isinstance(own, str) and isinstance(file, str) and not is_standard(file):
            found.setdefault(name, own)
    return found


def users_modules() -> list[str]:
    """The files of those that are neither installed, nor the agent's, nor generated."""
    agent, began = os.path.dirname(os.path.dirname(__file__)), os.path.getmtime(__file__)

    def is_users(file: str) -> bool:
        is_installed = is_library(file) or is_standard(file)
        if is_installed or file.startswith(agent) or "/torchinductor_" in file:
            return False
        return os.path.isfile(file) and os.path.getmtime(file) <= began

    modules = (it for it in list(sys.modules.values()) if isinstance(it, type(sys)))
    files = (vars(module).get("__file__") for module in modules)
    return sorted(filter(is_users, {os.path.abspath(it) for it in files if isinstance(it, str)}))
