"""Turns on the determinism settings that the plan names, and holds them against the program.

They stay on after the session, and some are read only once, so such a trial needs its own process.
"""

import os
import sys
from typing import Any

from . import chains, settings
from .hooks import Function, unrecorded
from .session import Watcher

# The prefixes of the functions of `torch._C` through which a program can undo a setting.
_SETTERS = """
    _set_deterministic_ _set_cudnn_deterministic _set_cudnn_benchmark _set_cudnn_allow_tf32
    _set_cublas_allow_ _set_float32_matmul_precision _set_fp32_precision_setter _set_sdp_use_
    _set_mkldnn_enabled _set_mkldnn_deterministic
"""
# The properties of `torch.backends` that took hold of such a function while torch was imported.
_PROPERTIES = {
    "": "fp32_precision",
    "cudnn": "deterministic benchmark allow_tf32 fp32_precision",
    "mkldnn": "enabled deterministic fp32_precision",
}
# The settings that each flag holds.
_HELD = {
    "deterministic-algorithms": "deterministic_algorithms warn_only inductor_deterministic",
    "fill-uninitialized-memory": "fill",
    "cudnn-deterministic": "cudnn_deterministic",
    "cudnn-benchmark-off": "cudnn_benchmark",
    "math-attention": "flash_attention efficient_attention cudnn_attention math_attention",
    "tf32-off": "tf32_matmul tf32_convolution",
    "single-thread": "threads",
    "cudnn-attention-off": "cudnn_attention",
    "reduced-precision-off": "reduced_fp16_sums reduced_bf16_sums",
    "mkldnn-deterministic": "mkldnn_deterministic",
    "mkldnn-off": "mkldnn",
}
# The variables that seedprobe has set, each with its flag and the values that are as good as the
# first.
_VARIABLES = {
    "CUBLAS_WORKSPACE_CONFIG": ("cublas-workspace", (":4096:8", ":16:8")),
    "FLASH_ATTENTION_DETERMINISTIC": ("flash-attention-deterministic", ("1",)),
    "NCCL_ALGO": ("nccl-fixed", ("Ring",)),
    "NCCL_PROTO": ("nccl-fixed", ("Simple",)),
    "OMP_NUM_THREADS": ("single-thread", ("1",)),
    "MKL_NUM_THREADS": ("single-thread", ("1",)),
    "OPENBLAS_NUM_THREADS": ("single-thread", ("1",)),
}


class HeldFlags(Watcher):
    def start(self) -> None:
        self.session.after_import("torch", self._turn_on)
        self.session.on_audit("os.putenv os.unsetenv", self._sets_variable)

    @unrecorded
    def _turn_on(self, torch: Any) -> None:
        self._torch = torch
        self._run_lines()
        self._wanted = settings.current(torch)
        for name in [it for it in vars(torch._C) if it.startswith(tuple(_SETTERS.split()))]:
            self.intercept(torch._C, name, HeldFlags._set)
        self.intercept(torch, "set_num_threads", HeldFlags._set)
        for backend, names in _PROPERTIES.items():
            properties = vars(type(getattr(torch.backends, backend, torch.backends)))
            for name in properties.keys() & names.split():
                self.intercept(properties[name], "setter", HeldFlags._set)
        # `use_deterministic_algorithms` has imported this, where it has a deterministic mode.
        inductor = sys.modules.get("torch._inductor.config")
        if "deterministic-algorithms" in self.plan.flags and hasattr(inductor, "deterministic"):
            self.intercept(type(inductor), "__setattr__", HeldFlags._configure)
        self.session.at_finish.append(lambda: self._hold(lambda: None))

    def _run_lines(self) -> None:
        exec("\n".join(self.plan.flag_lines), {"torch": self._torch})

    def _set(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        if not chains.is_compiling(chains.callers()):
            self._hold(lambda: self.chains.here("set"))
        return result

    def _configure(self, real: Function, config: object, name: str, value: object) -> Any:
        arguments = (config, name, value)
        return self._set(real, *arguments) if name == "deterministic" else real(*arguments)

    def _hold(self, chain: Function) -> None:
        """Turns on again each setting that is off, and reports the chain that did that."""
        found = settings.current(self._torch)
        changed = {name for name, wanted in self._wanted.items() if found[name] != wanted}
        undone = [it for it in self.plan.flags if changed.intersection(_HELD.get(it, "").split())]
        if undone:
            self._run_lines()
        for flag in undone:
            self.events.emit_once("reset", flag=flag, chain=chain())
        for name, (flag, as_good) in _VARIABLES.items():
            if flag in self.plan.flags and os.environ.get(name) not in as_good:
                os.environ[name] = as_good[0]

    def _sets_variable(self, name: bytes, value: bytes = b"") -> None:
        flag, as_good = _VARIABLES.get(os.fsdecode(name), ("", ()))
        # Thread counts are read as torch is loaded, and the others when they are first needed.
        is_read_later = flag != "single-thread" or "torch" not in sys.modules
        if flag in self.plan.flags and os.fsdecode(value) not in as_good and is_read_later:
            self.events.emit_once("reset", flag=flag, chain=self.chains.here("set"))
