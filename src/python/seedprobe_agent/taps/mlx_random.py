"""The tap for MLX: the samplers of `mx.random`, with the global state or with a key."""

from __future__ import annotations

import sys
from typing import Any

from .. import chains
from ..hooks import Function
from ..protocol import MOST_VALUES_OF_A_CHOICE
from ..recorder import Tracked
from ..session import FRAMES_OF_A_HOOK, Watcher
from ..tensor_files import Stored
from .mlx_arrays import arrays_in, mx, state_of
from .mlx_draws import TracedDraws, device
from .mlx_keys import MlxKeys
from .mlx_picks import Draw, Options, other_key, other_values
from .mlx_state import MlxState
from .mlx_traces import FrozenDraw, under_way
from .mlx_transforms import MlxTransforms
from .mlx_unseen import MlxUnseen
from .mlx_weights import MlxWeights, draws_weights

_NOT_DRAWS = ("seed", "key", "split")
# A larger draw is not hashed. It may be a weight that MLX would never have computed.
_MOST_HASHED_VALUES = 1 << 22


class MlxRandom(Watcher):
    def start(self) -> None:
        session = self.session
        self._state, self._keys = MlxState(session), MlxKeys(session)
        self._traced, self._weights = TracedDraws(session), MlxWeights(session)
        MlxTransforms(session)
        self._unseen = MlxUnseen(session)
        for name, real in list(vars(mx.random).items()):
            if callable(real) and not name.startswith("_") and name not in _NOT_DRAWS:
                self.intercept(mx.random, name, MlxRandom._draw, name, _place_of_key(real))

    def _draw(self, op: str, place: int, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        def sample(other: Any) -> Any:
            if len(args) > place:
                return real(*args[:place], other, *args[place + 1 :], **kwargs)
            return real(*args, **kwargs | {"key": other})

        if self._unseen.may_be_in_older_function():
            self.events.unseen("a draw in a function that MLX transformed before the check")
            return real(*args, **kwargs)
        key = args[place] if len(args) > place else kwargs.get("key")
        is_global = key is None
        if is_global:
            self._state.before_draw()
            key = mx.random.state[0]
        result = real(*args, **kwargs)
        draw = self._describe(op, result, args[:place], kwargs)
        if not is_global and not draw.values:
            return result
        lineage = self._keys.lineage_of(key)
        if not is_global and under_way.traces:
            return sample(self._traced.key_for(key, draw, lineage, under_way.traces))
        state = state_of(key)
        if state is None:
            if is_global:
                return sample(self._traced.key_from_state(key, draw))
            return sample(self._traced.key_for(key, draw, lineage, ()))

        if is_global:
            tracked = self._state.stream_at(state, draw.chain)
        else:
            tracked = self._keys.stream_at(state, draw.chain, op, lineage)
        if not draw.values:
            tracked.state = tracked.generator.state()
            return result
        if under_way.traces:
            redraw = self._traced.record(tracked, draw)
            frozen = FrozenDraw(draw, state, redraw is not None)
            self._traced.freeze(frozen._replace(is_global=True, is_unseeded=tracked.entropy))
            return sample(other_key(redraw, draw)) if redraw else result
        given = (array for array in arrays_in((args, kwargs)) if array is not key)
        return self._record(tracked, draw, result, sample, next(given, None) is not None)

    def _describe(
        self, op: str, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Draw:
        caller = sys._getframe(FRAMES_OF_A_HOOK + 1)
        if draws_weights(caller):
            chain = self.chains.of(chains.callers(), op, "weights")
        else:
            is_dropout = chains.module_of(caller) == "mlx.nn.layers.dropout"
            chain = self.chains.here("dropout" if is_dropout else op, FRAMES_OF_A_HOOK + 1)
        draw = Draw(self.chains.reported[chain], op, result.size)
        if op == "permutation" and result.size:
            axis = args[1] if len(args) > 1 else kwargs.get("axis", 0)
            return draw._replace(values=result.shape[axis])
        return draw._replace(options=_options(args, kwargs)) if op == "categorical" else draw

    def _record(
        self, tracked: Tracked, draw: Draw, result: Any, sample: Function, has_arrays: bool
    ) -> Any:
        """Records a draw that is made outside any trace, and gives the values that it is to have.
        One that `has_arrays` among its arguments is not computed, since they may be lazy too."""
        is_weight = draw.fields["role"] == "weights"

        def noise() -> bytes | None:
            is_hashed = not has_arrays and not is_weight and result.size <= _MOST_HASHED_VALUES
            return memoryview(result).tobytes() if is_hashed else None

        redraw = self.recorder.record_draw(
            tracked, draw.chain, draw.op, draw.values, noise, device()
        )
        drawn = other_values(redraw, draw, sample) if redraw else result
        if loan := self.recorder.exchange(tracked, draw.chain, lambda: _stored(drawn)):
            drawn = mx.array(memoryview(loan.data)).view(drawn.dtype).reshape(drawn.shape)
        if is_weight:
            self._weights.drew((tracked.stream, draw.chain), drawn, chains.callers())
        elif draw.op == "randint" and not has_arrays and draw.values <= MOST_VALUES_OF_A_CHOICE:
            self.recorder.drew_numbers(drawn.flatten().tolist())
        return drawn


def _place_of_key(sampler: Function) -> int:
    """The place of `key` among a sampler's parameters. Only its documentation has them, and they
    differ between releases."""
    signature = (sampler.__doc__ or "").partition("\n")[0]
    before, found, _ = signature.partition("key:")
    if not found:
        raise TypeError(f"`{signature}` takes no key")
    return before.count(":")


def _options(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Options:
    shape = (args[0] if args else kwargs["logits"]).shape
    axis = args[1] if len(args) > 1 else kwargs.get("axis", -1)
    others = {name: value for name, value in kwargs.items() if name not in ("logits", "key")}
    return Options(shape, axis % len(shape), args[1:], others)


def _stored(array: Any) -> Stored:
    dtype = str(array.dtype).removeprefix("mlx.core.")
    return Stored(dtype, list(array.shape), memoryview(array).tobytes())
