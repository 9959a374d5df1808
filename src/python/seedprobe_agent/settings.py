"""Reads the settings that decide which kernels torch runs. The harness uses the same names."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any

# The attribute or function of torch that gives each setting.
_IN_TORCH = {
    "cpu_instructions": "backends.cpu.get_cpu_capability",
    "deterministic_algorithms": "are_deterministic_algorithms_enabled",
    "cudnn_deterministic": "backends.cudnn.deterministic",
    "cudnn_benchmark": "backends.cudnn.benchmark",
    "mkldnn": "backends.mkldnn.enabled",
    "mkldnn_deterministic": "backends.mkldnn.deterministic",
    "flash_attention": "backends.cuda.flash_sdp_enabled",
    "efficient_attention": "backends.cuda.mem_efficient_sdp_enabled",
    "cudnn_attention": "backends.cuda.cudnn_sdp_enabled",
    "reduced_fp16_sums": "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "reduced_bf16_sums": "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
}
# The same for those that a baseline does not hold.
_UNDESCRIBED = {
    "warn_only": "is_deterministic_algorithms_warn_only_enabled",
    "fill": "_C._get_deterministic_fill_uninitialized_memory",
    "math_attention": "backends.cuda.math_sdp_enabled",
    "threads": "get_num_threads",
}
_VARIABLES = {
    "cublas_workspace": "CUBLAS_WORKSPACE_CONFIG",
    "flash_attention_deterministic": "FLASH_ATTENTION_DETERMINISTIC",
    "nccl_algorithm": "NCCL_ALGO",
    "nccl_protocol": "NCCL_PROTO",
}


def current(torch: Any) -> dict[str, object]:
    """Each setting that this release of torch has."""
    found: dict[str, object] = {}
    for name, path in {**_IN_TORCH, **_UNDESCRIBED}.items():
        with contextlib.suppress(AttributeError):
            value = functools.reduce(getattr, path.split("."), torch)
            found[name] = value() if callable(value) else value
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    found["tf32_matmul"] = _allows_tf32(matmul, matmul)
    found["tf32_convolution"] = _allows_tf32(getattr(cudnn, "conv", None), cudnn)
    # Importing inductor takes a second, so until the program does, its variable stands for it.
    by_variable = os.environ.get("TORCHINDUCTOR_DETERMINISTIC") == "1"
    inductor = sys.modules.get("torch._inductor.config")
    found["inductor_deterministic"] = getattr(inductor, "deterministic", by_variable)
    return found


def described(torch: Any, on_gpu: bool) -> dict[str, str]:
    """The settings and versions for a baseline."""
    found: dict[str, object] = {"python": sys.version.split()[0]}
    if torch:
        found |= {name: it for name, it in current(torch).items() if name not in _UNDESCRIBED}
        found |= {name: os.environ.get(it, "default") for name, it in _VARIABLES.items()}
        found["cuda"] = torch.version.cuda if on_gpu else "not used"
        try:
            found["cudnn"] = torch.backends.cudnn.version() if on_gpu else "not used"
        except RuntimeError:
            # The cuDNN that was loaded is not the one that torch was built with.
            found["cudnn"] = "unusable"
    return {key: str(it).lower() if isinstance(it, bool) else str(it) for key, it in found.items()}


def _allows_tf32(switch: Any, legacy: Any) -> bool:
    # Once the current switch has been set, the legacy one raises.
    with contextlib.suppress(AttributeError, AssertionError):
        return bool(switch.fp32_precision == "tf32")
    return bool(legacy.allow_tf32)
