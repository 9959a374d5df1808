"""Turns on the determinism settings that the plan names, and holds them against the program."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import chains, environment, process
from .hooks import Function, after_import, inside, intercept, on_audit
from .protocol import PLAN, emit

# Every function of `torch._C` through which a program can undo a setting starts with one of these.
_SETTERS = (
    "_set_deterministic_",
    "_set_cudnn_deterministic",
    "_set_cudnn_benchmark",
    "_set_cudnn_allow_tf32",
    "_set_cublas_allow_tf32",
    "_set_float32_matmul_precision",
    "_set_fp32_precision_setter",
    "_set_sdp_use_",
)
# The variables that seedprobe has set, each with its flag and the values that are as good.
_VARIABLES = {
    b"CUBLAS_WORKSPACE_CONFIG": ("cublas-workspace", (b":4096:8", b":16:8")),
    b"OMP_NUM_THREADS": ("single-thread", (b"1",)),
    b"MKL_NUM_THREADS": ("single-thread", (b"1",)),
    b"OPENBLAS_NUM_THREADS": ("single-thread", (b"1",)),
}


class _Switch(NamedTuple):
    is_on: Callable[[], bool]
    turn_on: Callable[[], object]


_held: dict[str, _Switch] = {}
_reported: set[tuple[str, str | None]] = set()


def install() -> None:
    after_import("torch", inside(_apply))
    for event in ("os.putenv", "os.unsetenv"):
        on_audit(event, _sets_variable)


def _switches(torch: Any) -> dict[str, _Switch]:
    core, warn_only = torch._C, PLAN["warn_only"]
    backends = [it for it in ("flash", "mem_efficient", "cudnn") if _has_attention(core, it)]

    def use_math_attention() -> None:
        for backend in backends:
            getattr(core, f"_set_sdp_use_{backend}")(False)
        core._set_sdp_use_math(True)

    def forbid_tf32() -> None:
        core._set_cublas_allow_tf32(False)
        core._set_cudnn_allow_tf32(False)
        # Those two leave cuDNN to inherit whatever was asked of all backends.
        for op in ("matmul", "conv", "rnn") if any(environment.tf32(torch)) else ():
            core._set_fp32_precision_setter("cuda", op, "ieee")

    switches = {
        "deterministic-algorithms": _Switch(
            lambda: (
                core._get_deterministic_algorithms()
                and core._get_deterministic_algorithms_warn_only() == warn_only
            ),
            lambda: core._set_deterministic_algorithms(True, warn_only=warn_only),
        ),
        "cudnn-deterministic": _Switch(
            core._get_cudnn_deterministic, lambda: core._set_cudnn_deterministic(True)
        ),
        "cudnn-benchmark-off": _Switch(
            lambda: not core._get_cudnn_benchmark(), lambda: core._set_cudnn_benchmark(False)
        ),
        "math-attention": _Switch(
            lambda: (
                core._get_math_sdp_enabled()
                and not any(getattr(core, f"_get_{it}_sdp_enabled")() for it in backends)
            ),
            use_math_attention,
        ),
        "tf32-off": _Switch(lambda: not any(environment.tf32(torch)), forbid_tf32),
        "single-thread": _Switch(
            lambda: core.get_num_threads() == 1, lambda: core.set_num_threads(1)
        ),
        "cublas-workspace": _Switch(
            lambda: os.environ.get("CUBLAS_WORKSPACE_CONFIG") in (":4096:8", ":16:8"),
            lambda: os.environ.update(CUBLAS_WORKSPACE_CONFIG=":4096:8"),
        ),
    }
    if hasattr(core, "_set_deterministic_fill_uninitialized_memory"):
        switches["fill-uninitialized-memory"] = _Switch(
            core._get_deterministic_fill_uninitialized_memory,
            lambda: core._set_deterministic_fill_uninitialized_memory(True),
        )
    return switches


def _has_attention(core: Any, backend: str) -> bool:
    return hasattr(core, f"_set_sdp_use_{backend}")


def _apply(torch: Any) -> None:
    switches = _switches(torch)
    _held.update({flag: switches[flag] for flag in PLAN["flags"] if flag in switches})
    if "deterministic-algorithms" in _held:
        # `torch.use_deterministic_algorithms` does this too, by an import that takes a second.
        after_import("torch._inductor.config", _tell_inductor)
        if "fill-uninitialized-memory" in switches:
            torch._C._set_deterministic_fill_uninitialized_memory(False)
    for switch in _held.values():
        switch.turn_on()

    def guarded(setter: Function) -> Function:
        return intercept(setter, functools.partial(_set, setter))

    for name in [it for it in vars(torch._C) if it.startswith(_SETTERS)]:
        setattr(torch._C, name, guarded(getattr(torch._C, name)))
    torch.set_num_threads = guarded(torch.set_num_threads)
    # These took hold of their setters while torch was being imported.
    for name in ("deterministic", "benchmark", "allow_tf32"):
        switch = vars(type(torch.backends.cudnn))[name]
        switch.setter = guarded(switch.setter)
    process.at_end.append(lambda: _hold(None))


def _tell_inductor(config: Any) -> None:
    if hasattr(config, "deterministic"):
        config.deterministic = True


def _set(setter: Function, *args: Any, **kwargs: Any) -> Any:
    result = setter(*args, **kwargs)
    frames = chains.callers()
    if not chains.is_compiling(frames):
        _hold(lambda: chains.current(frames, "set"))
    return result


def _hold(chain: Callable[[], str] | None) -> None:
    for flag, switch in _held.items():
        if not switch.is_on():
            switch.turn_on()
            # `_sets_variable` has the line that changes a variable.
            if flag != "cublas-workspace":
                _report(flag, chain() if chain else None)


def _report(flag: str, chain: str | None) -> None:
    if (flag, chain) not in _reported:
        _reported.add((flag, chain))
        emit("reset", flag=flag, chain=chain)


@inside
def _sets_variable(name: bytes, value: bytes | None = None) -> None:
    flag, as_good = _VARIABLES.get(name, ("", ()))
    # Thread counts are read as torch is loaded, and cuBLAS's workspace when it is first used.
    is_read_later = flag == "cublas-workspace" or "torch" not in sys.modules
    if flag in PLAN["flags"] and value not in as_good and is_read_later:
        _report(flag, chains.current(chains.callers(), "set"))
