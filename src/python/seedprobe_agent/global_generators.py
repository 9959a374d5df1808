"""The global generators of the libraries that are loaded. Use these only between sessions."""

import functools
import os
import sys
from typing import Any

from .hooks import Function


def _torchs() -> list[Any]:
    torch = sys.modules.get("torch")
    on_gpus = torch.cuda.default_generators if torch and torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus] if torch else []


def renew() -> None:
    """Gives each new entropy, as a new process would."""
    for generator in filter(None, [*map(sys.modules.get, ("random", "numpy.random")), *_torchs()]):
        generator.seed()
    if mlx := sys.modules.get("mlx.core"):
        mlx.random.seed(int.from_bytes(os.urandom(8), "little"))


def save() -> list[Function]:
    """Returns the functions that put each back into its present state."""
    restorers: list[Function] = [
        functools.partial(it.set_state, it.get_state()) for it in _torchs()
    ]
    if random := sys.modules.get("random"):
        restorers.append(functools.partial(random.setstate, random.getstate()))
    if numpy := sys.modules.get("numpy.random"):
        restorers.append(functools.partial(numpy.set_state, numpy.get_state(legacy=False)))
    if "mlx.core" in sys.modules:
        restorers.append(save_mlx())
    cuda = sys.modules.get("torch.cuda")
    return [*restorers, *([_save_deferred(cuda)] if cuda and not cuda.is_initialized() else ())]


def seed_of_mlx_key(key: Any) -> int:
    """The seed that gives a key. MLX only cuts a seed in two, so every key has one."""
    high, low = key.tolist()
    return int(high << 32 | low)


def save_mlx() -> Function:
    """Saves the state that this thread has in MLX."""
    random = sys.modules["mlx.core"].random
    try:
        seed = seed_of_mlx_key(random.state[0])
    except (ValueError, RuntimeError):
        # A function that is compiled with the state as an input, and not as an output, leaves none.
        return bool
    return lambda: random.seed(seed)


def _save_deferred(cuda: Any) -> Function:
    """Saves the seedings that torch holds back until CUDA starts, which it may do meanwhile."""
    tracker = cuda._lazy_seed_tracker
    deferred = dict(vars(tracker))

    def restore() -> None:
        if cuda.is_initialized():
            for seed, _ in filter(None, deferred["call_order"]):
                seed()
        else:
            vars(tracker).update(deferred)

    return restore
