"""Reports the noise of JAX's that comes from no sampler, or from code that has no marks."""

from __future__ import annotations

import functools
import re
import sys
import weakref
from types import FrameType
from typing import Any

from .. import chains
from ..hooks import Function, unrecorded
from ..session import Watcher
from .jax_caches import has_marks

# The modules in which JAX makes its own calls of generators, before and after its release 0.10.
_GENERATORS = re.compile(r"jax\._src\.(prng|random|random\.(?!stateful)\w+)")
_MODULES_OF_GENERATORS = ("prng", "random.prng", "random.threefry2x32", "lax.lax")
_RAW_GENERATORS = ("random_bits", "threefry_2x32", "rng_uniform", "rng_bit_generator")
_RAW_PRIMITIVE = re.compile(r"(random_bits|random_gamma|(threefry|philox)\dx32|rng_\w+)_p")
# What shows a generator in the text or the bytecode of a program, and what may be part of one.
_GENERATOR_IN_CODE = re.compile(
    rb"threefry|philox|rng[-_]bit[-_]generator|rng_v1|\brng\(|jit\(_(uniform|randint|shuffle)\)"
)
_OPAQUE_IN_CODE = re.compile(rb"xor_v1|\bxor\(")

# What was reported as it was traced. The compiled code may run again in any later session.
_reported_earlier: set[tuple[str, str | None]] = set()


class JaxUnwatched(Watcher):
    def start(self) -> None:
        self._inspected: weakref.WeakSet[Any] = weakref.WeakSet()
        if self.session.is_attached:
            _reported_earlier.clear()
        for what, name in _reported_earlier:
            self.events.unseen(what, name)
        for module in (sys.modules.get(f"jax._src.{name}") for name in _MODULES_OF_GENERATORS):
            for name in _RAW_GENERATORS:
                self.before_call(module, name, JaxUnwatched._calls_generator, name)
        for primitive in _raw_primitives():
            self.session.patch(primitive, "bind", _reporting_bind(primitive))
        self.before_method("jax._src.stages", "Compiled", "__call__", JaxUnwatched._runs_compiled)
        self.session.after_import("jax._src.export._export", self._watch_exports)
        self.session.after_import("jax._src.pallas.pallas_call", self._watch_pallas)

    def _calls_generator(self, name: str, /, *_: object, **__: object) -> None:
        if not is_within_a_generator(sys._getframe()):
            report(f"JAX's {name}")

    def _watch_exports(self, module: Any) -> None:
        for name in ("call", "call_exported"):
            self.before_call(module, name, JaxUnwatched._calls_exported)

    def _calls_exported(self, exported: Any) -> None:
        _report_code(exported.mlir_module_serialized, "an exported JAX program")

    def _runs_compiled(self, compiled: Any, /, *_: object, **__: object) -> None:
        """Looks into a program that may have been deserialised, or compiled before the session."""
        if compiled not in self._inspected:
            self._inspected.add(compiled)
            if not has_marks(compiled._executable.unsafe_call):
                _report_code(compiled.as_text().encode(), "a JAX program that was compiled already")

    def _watch_pallas(self, module: Any) -> None:
        self.before_call(module.pallas_call_p, "bind", JaxUnwatched._calls_kernel)

    def _calls_kernel(self, /, *_: object, **__: object) -> None:
        report("a Pallas kernel", "pallas")


@unrecorded
def report(what: str, name: str | None = None) -> None:
    """Reports something unseen to this session, and to the later ones of the process."""
    _reported_earlier.add((what, name))
    if watcher := JaxUnwatched.active():
        watcher.events.unseen(what, name)


def is_within_a_generator(frame: FrameType | None) -> bool:
    """Whether a frame, or one of its callers, is JAX's own code for keys and samplers."""
    while frame:
        if _is_of_generators(frame.f_globals.get("__name__")):
            return True
        frame = frame.f_back
    return False


@functools.cache
def _is_of_generators(module: str | None) -> bool:
    return bool(_GENERATORS.fullmatch(str(module)))


def _report_code(code: bytes, what: str) -> None:
    if _GENERATOR_IN_CODE.search(code):
        report(f"the generator in {what}")
    elif _OPAQUE_IN_CODE.search(code):
        report(what, "jax")


@functools.cache
def _raw_primitives() -> set[Any]:
    names = [name for name in sys.modules if _is_of_generators(name)] + ["jax._src.lax.lax"]
    variables = (item for name in names for item in vars(sys.modules[name]).items())
    return {value for name, value in variables if _RAW_PRIMITIVE.fullmatch(name)}


@functools.cache
def _reporting_bind(primitive: Any) -> Function:
    """A `bind` that reports a call from outside JAX. JAX binds one again to transform it."""
    real = primitive.bind

    def bind(*args: Any, **kwargs: Any) -> Any:
        if not chains.module_of(sys._getframe(1)).startswith("jax."):
            report(f"JAX's {primitive.name}")
        return real(*args, **kwargs)

    return bind
