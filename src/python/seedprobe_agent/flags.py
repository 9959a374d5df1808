"""Turns on the determinism settings that the plan names, and holds them against the program.

They stay on after the session, and some are read only once, so such a trial needs its own process.
"""

import functools
import os
import sys
from typing import Any

from . import chains
from .hooks import Function, unrecorded
from .process import tf32
from .session import Watcher

# The prefixes of the functions of `torch._C` through which a program can undo a setting.
_SETTERS = """
    _set_deterministic_ _set_cudnn_deterministic _set_cudnn_benchmark _set_cudnn_allow_tf32
    _set_cublas_allow_tf32 _set_float32_matmul_precision _set_fp32_precision_setter _set_sdp_use_
"""
# The values of CUBLAS_WORKSPACE_CONFIG that make cuBLAS deterministic. seedprobe sets the first.
_WORKSPACES = (":4096:8", ":16:8")
# The variables that seedprobe has set, each with its flag and the values that are as good.
_VARIABLES = {
    b"CUBLAS_WORKSPACE_CONFIG": ("cublas-workspace", _WORKSPACES),
    b"OMP_NUM_THREADS": ("single-thread", ("1",)),
    b"MKL_NUM_THREADS": ("single-thread", ("1",)),
    b"OPENBLAS_NUM_THREADS": ("single-thread", ("1",)),
}
# One of a flag's settings: how to read it, how to write it, and the value that the flag wants.
_Setting = tuple[Function, Function, object]


class HeldFlags(Watcher):
    def start(self) -> None:
        self._held: list[tuple[str, _Setting]] = []
        self.session.after_import("torch", self._turn_on)
        self.session.on_audit("os.putenv os.unsetenv", self._sets_variable)

    @unrecorded
    def _turn_on(self, torch: Any) -> None:
        known = _settings(torch, self.plan.warn_only)
        self._held = [(flag, it) for flag in self.plan.flags for it in known.get(flag, ())]
        if "deterministic-algorithms" in self.plan.flags:
            # `torch.use_deterministic_algorithms` does this too, by an import that takes a second.
            self.session.after_import("torch._inductor.config", _tell_inductor)
            for _, write, _ in known["fill-uninitialized-memory"]:
                write(False)
        for _, (_, write, wanted) in self._held:
            write(wanted)
        for name in [it for it in vars(torch._C) if it.startswith(tuple(_SETTERS.split()))]:
            self.intercept(torch._C, name, HeldFlags._set)
        self.intercept(torch, "set_num_threads", HeldFlags._set)
        # These took hold of their setters while torch was being imported.
        for name in ("deterministic", "benchmark", "allow_tf32"):
            self.intercept(vars(type(torch.backends.cudnn))[name], "setter", HeldFlags._set)
        self.session.at_finish.append(lambda: self._hold(lambda: None))

    def _set(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        if not chains.is_compiling(chains.callers()):
            self._hold(lambda: self.chains.here("set"))
        return result

    def _hold(self, chain: Function) -> None:
        """Turns on again each setting that is off, and reports the chain that did that."""
        for flag, (read, write, wanted) in self._held:
            if read() != wanted:
                write(wanted)
                # `_sets_variable` has the line that changes a variable.
                if flag != "cublas-workspace":
                    self.events.emit_once("reset", flag=flag, chain=chain())

    def _sets_variable(self, name: bytes, value: bytes = b"") -> None:
        flag, as_good = _VARIABLES.get(name, ("", ()))
        # Thread counts are read as torch is loaded, and cuBLAS's workspace when it is first used.
        is_read_later = flag == "cublas-workspace" or "torch" not in sys.modules
        if flag in self.plan.flags and os.fsdecode(value) not in as_good and is_read_later:
            self.events.emit_once("reset", flag=flag, chain=self.chains.here("set"))


def _settings(torch: Any, warn_only: bool) -> dict[str, list[_Setting]]:
    """The settings of each flag, as far as this release of torch has them."""
    core, workspace = torch._C, "CUBLAS_WORKSPACE_CONFIG"

    def switch(name: str, wanted: bool, getter: str = "") -> list[_Setting]:
        write = getattr(core, f"_set_{name}", None)
        return [(getattr(core, f"_get_{getter or name}"), write, wanted)] if write else []

    def is_deterministic() -> bool:
        is_as_strict = core._get_deterministic_algorithms_warn_only() == warn_only
        return bool(core._get_deterministic_algorithms() and is_as_strict)

    def forbid_tf32(_: bool) -> None:
        core._set_cublas_allow_tf32(False)
        core._set_cudnn_allow_tf32(False)
        # Those two leave cuDNN to inherit whatever was asked of all backends.
        for op in ("matmul", "conv", "rnn") if any(tf32(torch)) else ():
            core._set_fp32_precision_setter("cuda", op, "ieee")

    def set_workspace(_: bool) -> None:
        os.environ[workspace] = _WORKSPACES[0]

    make_deterministic = functools.partial(core._set_deterministic_algorithms, warn_only=warn_only)
    backends = ("flash", "mem_efficient", "cudnn", "math")
    attention = (switch(f"sdp_use_{it}", it == "math", f"{it}_sdp_enabled") for it in backends)
    return {
        "deterministic-algorithms": [(is_deterministic, make_deterministic, True)],
        "fill-uninitialized-memory": switch("deterministic_fill_uninitialized_memory", True),
        "cudnn-deterministic": switch("cudnn_deterministic", True),
        "cudnn-benchmark-off": switch("cudnn_benchmark", False),
        "math-attention": [setting for it in attention for setting in it],
        "tf32-off": [(lambda: any(tf32(torch)), forbid_tf32, False)],
        "single-thread": [(core.get_num_threads, core.set_num_threads, 1)],
        "cublas-workspace": [(lambda: os.getenv(workspace) in _WORKSPACES, set_workspace, True)],
    }


def _tell_inductor(config: Any) -> None:
    if hasattr(config, "deterministic"):
        config.deterministic = True
