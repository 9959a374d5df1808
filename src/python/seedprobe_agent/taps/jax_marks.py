"""Lets the agent see a JAX key, and change it, when the code that has it is traced or compiled.

A mark is a primitive that gives back its last operand, the words of a key. Compiled, it is a call
to the host. Only whole numbers pass through it, so the arithmetic on floats is compiled as it is
without the agent. It has no effect in JAX's sense, so every transformation accepts it, and a draw
whose values are not used is dropped with its mark.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from .jax_caches import SIGN_OF_MARKS
from .jax_streams import JaxStreams
from .jax_unwatched import report

jax: Any = sys.modules["jax"]
numpy: Any = sys.modules["numpy"]
_core: Any = sys.modules["jax._src.core"]
_callback: Any = sys.modules["jax._src.callback"]
_partial_eval: Any = sys.modules["jax._src.interpreters.partial_eval"]

# Is given a mark's place among the calls to the host of its program, and its operands as arrays of
# numpy's. Under `vmap` all of those begin with the same axes. It returns the words to go on with.
Listener = Callable[..., Any]

_MARK = _core.Primitive("seedprobe_mark")


def is_traced(values: object) -> bool:
    """Whether any array among `values` is a tracer."""
    return any(isinstance(leaf, _core.Tracer) for leaf in jax.tree_util.tree_leaves(values))


def is_eager() -> bool:
    """Whether no transformation is at work, so that an op runs as it is called."""
    return bool(_core.trace_state_clean())


def is_typed(key: Any) -> bool:
    return bool(jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key))


def words_of(key: Any) -> Any:
    """The `uint32` array that a key holds, or that a raw key is."""
    return jax.random.key_data(key) if is_typed(key) else key


def with_words(key: Any, words: Any) -> Any:
    """A key of the same kind as `key`, which holds `words`."""
    return jax.random.wrap_key_data(words, impl=key.dtype._impl) if is_typed(key) else words


def on_host(array: Any) -> Any:
    return numpy.asarray(jax.device_get(array))


def placed_like(values: Any, array: Any) -> Any:
    """An array of JAX's with `values`, which is bound to devices only if `array` is."""
    return jax.device_put(values, array.sharding if getattr(array, "committed", False) else None)


def mark(listener: Listener, key: Any, *beside: Any) -> Any:
    """Has `listener` called with `beside` and the words of `key`, whenever those are computed."""
    return with_words(key, _MARK.bind(*beside, words_of(key), listener=listener))


def _run_eagerly(*operands: Any, listener: Listener) -> Any:
    def run() -> list[Any]:
        return [placed_like(listener(0, *map(on_host, operands)), operands[-1])]

    streams = JaxStreams.active()
    return (streams.run_program(run, operands) if streams else run())[0]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], listener: Listener) -> Any:
    pairs = list(zip(operands, axes))
    size = next(operand.shape[axis] for operand, axis in pairs if axis is not None)
    aligned = [
        jax.lax.broadcast(operand, (size,))
        if axis is None
        else jax.numpy.moveaxis(operand, axis, 0)
        for operand, axis in pairs
    ]
    return _MARK.bind(*aligned, listener=listener), 0


def _never_recompute(_: object, unknown: list[bool], available: list[bool], equation: Any) -> Any:
    """Keeps a key for the backward pass of `jax.checkpoint`, where it would seem to be reused."""
    if not any(unknown):
        return equation, None, [False], [False], []
    variables = zip(equation.invars, available)
    needed = [variable for variable, is_at_hand in variables if not is_at_hand]
    return None, equation, [True], [True], [it for it in needed if isinstance(it, _core.Var)]


def _lower(context: Any, *operands: Any, listener: Listener) -> Any:
    module = context.module_context
    # An exported program is the user's to keep, and must run without the agent.
    if module.lowering_parameters.for_export:
        return operands[-1:]
    try:
        sharding = _callback._callback_op_sharding(module.axis_context, None, context.avals_out)
    except NotImplementedError:
        report("JAX's noise in a `shard_map` over only some axes")
        return operands[-1:]
    module.add_keepalive(SIGN_OF_MARKS)
    place = len(module.host_callbacks)

    def call_listener(*arrays: Any) -> tuple[Any]:
        return (listener(place, *arrays),)

    # Without a side effect, XLA would move the call out of a loop that reuses its key.
    results, _, _ = _callback.emit_python_callback(
        context,
        call_listener,
        None,
        list(operands),
        context.avals_in,
        context.avals_out,
        has_side_effect=True,
        returns_token=False,
        sharding=sharding,
    )
    return results


_MARK.def_impl(_run_eagerly)
_MARK.def_abstract_eval(lambda *operands, listener: operands[-1])
sys.modules["jax._src.interpreters.ad"].defjvp_zero(_MARK)
sys.modules["jax._src.interpreters.batching"].primitive_batchers[_MARK] = _batch
sys.modules["jax._src.interpreters.mlir"].register_lowering(_MARK, _lower, cacheable=False)
_partial_eval.partial_eval_jaxpr_custom_rules[_MARK] = _never_recompute
