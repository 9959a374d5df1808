"""torch's generators: their states and their seedings. `torch_ops` sees their draws."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from typing import Any

from .. import recorder
from ..hooks import Function, after_import, hide_from_dynamo, intercept, replace
from ..protocol import digest_bytes, unseen

# The seedings of the GPUs' default generators that torch is holding until CUDA starts.
_held: list[recorder.Seeding] = []
_released: set[object] = set()


def seed(torch: Any, value: int) -> None:
    torch.manual_seed(value)


def install(torch: Any) -> None:
    from . import torch_ops, weights

    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 1):
        unseen("a torch older than 2.1")
        return
    watchers: dict[str, Function] = {
        "manual_seed": _seed,
        "seed": _seed,
        "get_state": _get_state,
        "set_state": _set_state,
    }
    watchers |= {"set_offset": _set_offset, "graphsafe_set_state": _set_state}
    for name, watch in watchers.items():
        real = vars(torch.Generator).get(name)
        if real:
            replace(
                torch.Generator,
                name,
                intercept(real, functools.partial(_unless_capturing, watch, real)),
            )
    for name in ("manual_seed", "manual_seed_all"):
        real = getattr(torch.cuda, name)
        watch = functools.partial(_unless_capturing, _seed_cuda, real)
        for module in (torch.cuda, torch.cuda.random):
            setattr(module, name, intercept(real, watch))
    after_import("torch._dynamo.eval_frame", hide_from_dynamo)
    torch_ops.install(torch)
    weights.install(torch)
    recorder.begin(engine(torch.default_generator), recorder.NEVER, entropy=True)


def is_capturing() -> bool:
    """During capture, some releases of torch raise if a GPU's generator is read or made, and the
    others give its offset within the graph."""
    cuda = sys.modules["torch"].cuda
    if cuda.is_initialized() and cuda.is_current_stream_capturing():
        unseen("a CUDA graph", "cuda-graph")
        return True
    return False


def _unless_capturing(watch: Function, real: Function, *args: Any, **kwargs: Any) -> Any:
    return real(*args, **kwargs) if is_capturing() else watch(real, *args, **kwargs)


def tensor_bytes(tensor: Any) -> bytes:
    """Of a contiguous tensor on the CPU. torch itself has no way to them but numpy."""
    with sys.modules["torch"]._C.DisableTorchFunction():
        length = tensor.numel() * tensor.element_size()
        return bytes((ctypes.c_char * length).from_address(tensor.data_ptr())) if length else b""


def default_of(device: Any) -> Any:
    torch = sys.modules["torch"]
    if device.type == "cpu":
        return torch.default_generator
    return (
        torch.cuda.default_generators[device.index or 0] if torch.cuda.default_generators else None
    )


def is_default(generator: Any) -> bool:
    default = default_of(generator.device) if generator.device.type in ("cpu", "cuda") else None
    return default is not None and default._cdata == generator._cdata


def engine(generator: Any) -> recorder.Engine:
    """The dispatcher hands out a new wrapper each time, so the key is what that wraps."""
    name = f"torch {'default' if is_default(generator) else 'generator'} ({generator.device})"

    def fresh_seed() -> int | None:
        twin = type(generator)(generator.device).manual_seed(generator.initial_seed())
        return generator.initial_seed() if _state(twin) == _state(generator) else None

    return recorder.Engine(("torch", generator._cdata), name, lambda: _state(generator), fresh_seed)


def _state(generator: Any) -> str:
    state = tensor_bytes(generator.get_state())
    # The CPU's state begins with all 64 bits of the seed, of which only 32 have any effect.
    return digest_bytes(state[8:] if generator.device.type == "cpu" else state)


def _seed(real: Function, generator: Any, *args: Any, **kwargs: Any) -> Any:
    followed = engine(generator)
    recorder.before_seeding(followed)
    result = real(generator, *args, **kwargs)
    seed = generator.initial_seed()
    is_gpu_default = generator.device.type == "cuda" and is_default(generator)
    if is_gpu_default and _held and _held[-1].seed == seed and followed.key not in _released:
        # torch applies only the last of them, but an earlier one is what that overwrites.
        _released.add(followed.key)
        for seeding in _held:
            state = digest_bytes(struct.pack("<Qq", seeding.seed or 0, 0))
            recorder.begin(followed, seeding, state=state)
    else:
        recorder.begin(followed, recorder.here(seed), entropy=not args and not kwargs)
    return result


def _seed_cuda(real: Function, seed: int) -> None:
    torch = sys.modules["torch"]
    if not torch.cuda.is_initialized():
        _held.append(recorder.here(int(seed) % (1 << 64)))
        real(seed)
        return
    defaults = torch.cuda.default_generators
    chosen = defaults if real.__name__.endswith("_all") else [defaults[torch.cuda.current_device()]]
    for generator in chosen:
        recorder.before_seeding(engine(generator))
    real(seed)
    for generator in chosen:
        recorder.begin(engine(generator), recorder.here(generator.initial_seed()))


def _get_state(real: Function, generator: Any) -> Any:
    recorder.saved(engine(generator))
    return real(generator)


def _set_offset(real: Function, generator: Any, offset: int) -> Any:
    """Code that moves the offset forward has reserved numbers, for a kernel of its own to draw."""
    if offset > generator.get_offset():
        unseen("a kernel that a Philox offset was reserved for", "philox")
    return _set_state(real, generator, offset)


def _set_state(real: Function, generator: Any, *args: Any, **kwargs: Any) -> Any:
    recorder.before_seeding(engine(generator))
    result = real(generator, *args, **kwargs)
    recorder.restored(engine(generator))
    return result
