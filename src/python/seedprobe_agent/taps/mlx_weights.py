"""Tells the weights of `mlx.nn` from noise, and reports what becomes of them.

Every array of a module is a parameter to MLX, also one that holds noise. So only what its layers
and its initialisers draw is a weight.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType
from typing import Any

from .. import chains
from ..session import Watcher
from .mlx_arrays import ByArray, mx

# A draw's stream and chain.
Key = tuple[str, str]

_INITIALISERS = "mlx.nn.init"
_MODULES = "mlx.nn.layers.base"


def draws_weights(caller: FrameType) -> bool:
    module = chains.module_of(caller)
    is_of_a_layer = module.startswith("mlx.nn.layers.") and caller.f_code.co_name == "__init__"
    return is_of_a_layer or module == _INITIALISERS


class MlxWeights(Watcher):
    LASTING = ("_draws", "_keys")

    def start(self) -> None:
        self._draws: ByArray[Key] = ByArray()
        # The draws that no optimiser has been seen after.
        self._keys: set[Key] = set()
        self.before_method(_MODULES, "Module", "update", MlxWeights._updates)
        optimiser = ("mlx.optimizers.optimizers", "Optimizer", "apply_gradients")
        self.before_method(*optimiser, MlxWeights._optimises)

    def drew(self, key: Key, weights: Any, frames: list[FrameType]) -> None:
        self._draws.set(weights, key)
        self._keys.add(key)
        # An initialiser that no module applies may make the noise that a sampler starts from.
        modules = [*map(chains.module_of, frames)]
        if modules[0] == _INITIALISERS and _MODULES not in modules:
            self._report(key, "bare")

    def _report(self, key: Key, fate: str) -> None:
        self.events.emit_once("parameter", stream=key[0], chain=key[1], fate=fate)

    def _updates(self, module: Any, /, parameters: object, *_: object, **__: object) -> None:
        caller = chains.callers()[0]
        # MLX's own updates put in values that were computed from the old ones, as a cast does.
        if chains.is_machinery(caller) and caller.f_code.co_name != "load_weights":
            return
        for array in _overwritten(module, parameters):
            if key := self._draws.get(array):
                self._report(key, "replaced")

    def _optimises(self, /, *_: object, **__: object) -> None:
        """An optimiser gets copies that cannot be traced to a draw, so every weight counts."""
        self.events.emit_once("optimiser")
        while self._keys:
            self._report(self._keys.pop(), "optimised")


def _overwritten(old: object, new: object) -> Iterator[Any]:
    """The arrays of a tree that an update with another would replace."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in (name for name in new if name in old):
            yield from _overwritten(old[name], new[name])
    elif isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new):
            yield from _overwritten(*pair)
    elif isinstance(old, mx.array) and new is not old:
        yield old
