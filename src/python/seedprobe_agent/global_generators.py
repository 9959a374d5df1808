"""The global generators of the libraries that are loaded. Use these only between sessions."""

import functools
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


def save() -> list[Function]:
    """Returns the functions that put each back into its present state."""
    restorers = [functools.partial(it.set_state, it.get_state()) for it in _torchs()]
    if random := sys.modules.get("random"):
        restorers.append(functools.partial(random.setstate, random.getstate()))
    if numpy := sys.modules.get("numpy.random"):
        restorers.append(functools.partial(numpy.set_state, numpy.get_state(legacy=False)))
    cuda = sys.modules.get("torch.cuda")
    return [*restorers, *([_save_deferred(cuda)] if cuda and not cuda.is_initialized() else ())]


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
