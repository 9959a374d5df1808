"""The chain of a call of JAX's, and whether what it draws are the weights of a model."""

from __future__ import annotations

import itertools
from types import FrameType
from typing import Any, NamedTuple

from .. import chains
from ..protocol import digest

_INITIALISERS = ("jax._src.nn.initializers", "keras.src.initializers.", "haiku._src.initializers")
# The packages whose layers draw their weights as they are constructed or built.
_LAYERS = ("flax.nnx.nn.", "equinox.nn.", "keras.src.layers.")
# The functions that make a parameter, by their modules.
_PARAMETER_MAKERS = {
    "flax.core.scope": "param",
    "haiku._src.base": "get_parameter",
    "keras.src.layers.layer": "add_weight",
    "keras.src.backend.common.variables": "_deferred_initialize",
}
# Only a layer's weights are scaled by its width, or are made orthogonal.
_NAMES_IN_A_LAYERS_INITIALISER = {"fan_in", "n_rows", "num_rows", "ortho_init"}
_TRACER = "jax._src.interpreters.partial_eval"


class Call(NamedTuple):
    """Where a draw is made."""

    # The fields of its chain's event, which a later session can adopt.
    chain: dict[str, Any]
    # Whether it draws weights outside any library's layer, which may be where a sampler starts.
    is_bare: bool


def call_here(known: chains.Chains, api: str, is_eager: bool, is_draw: bool = True) -> Call:
    frames = chains.callers()
    is_weights = is_draw and any(map(_makes_weights, frames))
    chain = known.reported[known.of(frames, api, "weights" if is_weights else None)]
    if not is_eager:
        chain = _of_traced_code(chain, frames)
    return Call(chain, is_weights and not _is_for_a_layer(frames))


def is_in_kernel() -> bool:
    """Whether a Pallas kernel is being traced, which cannot call the host."""
    return any(chains.module_of(frame).startswith("jax._src.pallas.") for frame in chains.callers())


def is_flaxs_call() -> bool:
    """Whether the function of JAX's that is running was called by Flax."""
    return any(chains.module_of(frame).startswith("flax.") for frame in chains.callers()[:1])


def _of_traced_code(chain: dict[str, Any], frames: list[FrameType]) -> dict[str, Any]:
    """Gives a chain an id that only its lines in the traced function decide. That is traced for
    whichever caller comes first, who may be another in another process."""
    inside = list(itertools.takewhile(lambda frame: chains.module_of(frame) != _TRACER, frames))
    count = max(1, sum(not chains.is_machinery(frame) for frame in inside))
    lines = [(site["file"], site["line"], site["column"]) for site in chain["sites"][:count]]
    return chain | {"id": digest("traced", lines, chain["api"], chain["role"], chain.get("node"))}


def _makes_weights(frame: FrameType) -> bool:
    module = chains.module_of(frame)
    if module in _PARAMETER_MAKERS and frame.f_code.co_name == _PARAMETER_MAKERS[module]:
        return True
    return module.startswith(_INITIALISERS) or _builds_a_layer(frame)


def _builds_a_layer(frame: FrameType) -> bool:
    return chains.module_of(frame).startswith(_LAYERS) and frame.f_code.co_name == "__init__"


def _is_for_a_layer(frames: list[FrameType]) -> bool:
    """Whether weights are drawn by an initialiser that suits only a layer, or for a library's."""
    initialisers = (frame for frame in frames if chains.module_of(frame).startswith(_INITIALISERS))
    if any(_NAMES_IN_A_LAYERS_INITIALISER & {*it.f_code.co_varnames} for it in initialisers):
        return True
    callers = itertools.takewhile(lambda frame: not chains.is_users(frame), frames)
    return any(map(_is_of_a_layer, callers))


def _is_of_a_layer(frame: FrameType) -> bool:
    module = chains.module_of(frame)
    is_base = module in ("flax.linen.module", "keras.src.layers.layer", "haiku._src.base")
    return module.startswith((*_LAYERS, "flax.linen.", "haiku._src.")) and not is_base
