"""Reports what may draw inside MLX where no sampler is called: custom kernels, functions in files,
and functions that were compiled before the agent was there."""

from __future__ import annotations

import gc
from typing import Any

from ..hooks import Function, unrecorded
from ..session import Watcher
from .mlx_arrays import mx
from .mlx_traces import Compiling, under_way
from .mlx_transforms import NOISELESS_MODULES, MlxTransforms

_TRUSTED_AS = "mlx"
_KERNEL = "a custom kernel of MLX's"
_IMPORTED = "a function that MLX imported from a file"
_KERNEL_MAKERS = ("metal_kernel", "cuda_kernel")
# The modules whose compiled functions are watched, or draw nothing.
_KNOWN_MODULES = (*NOISELESS_MODULES, MlxTransforms.__module__)


class MlxUnseen(Watcher):
    def start(self) -> None:
        for name in (name for name in _KERNEL_MAKERS if hasattr(mx.fast, name)):
            self.intercept(mx.fast, name, MlxUnseen._make, _KERNEL)
        self.before_call(mx.fast, "precompiled_cuda_kernel", MlxUnseen._report, _KERNEL)
        if hasattr(mx, "import_function"):
            self.intercept(mx, "import_function", MlxUnseen._make, _IMPORTED)
            self.intercept(mx, "export_function", MlxUnseen._export)
            self.intercept(mx.FunctionExporter, "__call__", MlxUnseen._export)
        # A placeholder that has outlived its trace, if the process has older compiled functions.
        self._placeholder: Any = None
        if self.session.is_attached:
            self._report_older_functions()

    def may_be_in_older_function(self) -> bool:
        """Whether MLX may be tracing a function that was compiled before the session. That would
        keep a replaced draw for good."""
        if self._placeholder is None:
            return False
        if any(isinstance(trace, Compiling) for trace in under_way.traces):
            return False
        # MLX refuses to compute a placeholder with one error during any trace, and another outside.
        try:
            mx.eval(self._placeholder)
        except (ValueError, RuntimeError) as error:
            return isinstance(error, ValueError)
        return False

    def _report(self, what: str, /, *_: object, **__: object) -> None:
        self.events.unseen(what, _TRUSTED_AS)

    def _make(self, what: str, real: Function, /, *args: Any, **kwargs: Any) -> Function:
        """Makes a function that is reported if it is called."""
        return _Reported(real(*args, **kwargs), what)

    def _export(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Exports a function as the agent's own work, so that the file gets no replaced draw."""
        self._report("a function that MLX exported to a file")
        return real(*args, **kwargs)

    @unrecorded
    def _report_older_functions(self) -> None:
        """Their calls cannot be seen, so each that the user's process has counts as called."""
        native_function = type(mx.eval)
        transformed = type(mx.grad(abs))
        everything = gc.get_objects()
        if any(type(held) is transformed and _is_compiled(held) for held in everything):
            self._report("a function that MLX compiled before the check")
            self._placeholder = _stray_placeholder()
        watched = {id(held.real) for held in everything if type(held) is _Reported}
        natives = (held for held in everything if type(held) is native_function)
        if any(_is_kernel_or_import(held) for held in natives if id(held) not in watched):
            self._report("a kernel or a function that MLX loaded before the check")


class _Reported:
    """A native function that may draw out of sight."""

    def __init__(self, real: Function, what: str) -> None:
        self.real, self._what = real, what

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if watcher := MlxUnseen.active():
            watcher.events.unseen(self._what, _TRUSTED_AS)
        return self.real(*args, **kwargs)


def _stray_placeholder() -> Any:
    kept = []

    def keep(placeholder: Any) -> Any:
        kept.append(placeholder)
        return placeholder

    mx.compile(keep)(mx.zeros(1))
    return kept[0]


def _is_compiled(transformed: Any) -> bool:
    """Whether a transformed function may be a compiled one of the program's. Beside its type and
    its function, one of `mx.grad` holds nothing, and one of `mx.vmap` holds its axes."""
    options = gc.get_referents(transformed)[1:-1]
    if not options or isinstance(options[-1], int):
        return False
    return getattr(transformed, "__module__", None) not in _KNOWN_MODULES


def _is_kernel_or_import(function: Any) -> bool:
    """MLX gives those no name, so they are known by their signatures."""
    signature = "" if function.__name__ else function.__doc__ or ""
    return signature.startswith("(*args, **kwargs)") or "output_shapes" in signature
