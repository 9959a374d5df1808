"""The dispatcher tap: a kernel at `BackendSelect` for each op that can draw.

That key lies below autograd and above every backend, so one kernel serves the CPU and CUDA, in
every thread, in TorchScript and in compiled code. A dispatch mode or a function mode would miss
other threads, and would change the output: the first turns `torch.compile` off, and the second
turns off the fast path of `TransformerEncoderLayer`.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from .. import chains, recorder
from ..hooks import Function, intercept
from ..picks import Redraw
from ..protocol import digest_bytes, unseen
from ..steering import bands
from . import followed_tensors, weights
from .torch_generators import default_of, engine, is_capturing, is_default, tensor_bytes

# These carry the tag and cannot draw.
_NEVER_DRAW = ("_fused_sdp_choice", "_scaled_dot_product_flash_attention_for_cpu")
# The values of these are independent, so each can be picked by itself.
_ELEMENTWISE = """
    _philox_normal_ _philox_randint_ _philox_uniform_ _standard_gamma bernoulli bernoulli_ binomial
    cauchy_ exponential_ geometric_ log_normal_ normal normal_ poisson random_ uniform_
"""

# Dropping the library would remove its kernels.
_libraries: list[object] = []


def install(torch: Any) -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    has_keysets = "with_keyset" in inspect.signature(library.impl).parameters
    # A composite op needs no tap, since it ends in one of these: `randn` arrives as `normal_`.
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if "::" in packet or packet in _NEVER_DRAW or has_kernel(name, "BackendSelect"):
            continue
        if not has_kernel(name, "CPU") and not has_kernel(name, "CUDA"):
            continue
        found = torch._C._get_operation_overload(f"aten::{packet}", overload)
        is_stateless = packet.startswith("_philox_") and packet.endswith("_")
        if not is_stateless and not (found and torch.Tag.nondeterministic_seeded in found[2]):
            continue
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        run = _below(torch, op) if has_keysets else _by_device(torch, op)
        kernel = intercept(run, functools.partial(_watch_key if is_stateless else _watch, op, run))
        if has_keysets:
            library.impl(op, kernel, "BackendSelect", with_keyset=True)
        else:
            library.impl(op, functools.partial(kernel, None), "BackendSelect")


def _below(torch: Any, op: Any) -> Function:
    after = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return op.redispatch(keys & after, *args, **kwargs)

    return run


def _by_device(torch: Any, op: Any) -> Function:
    """In older releases, such as 2.1, a kernel is not told its keys."""

    def run(_: None, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            backend = _tensors([*args, *kwargs.values()])[0].device.type
            key = "Meta" if backend == "meta" else backend.upper()
            return op._op_dk(getattr(torch._C.DispatchKey, key), *args, **kwargs)

    return run


def _tensors(values: Any) -> list[Any]:
    values = values if isinstance(values, (list, tuple)) else [values]
    return [value for value in values if isinstance(value, sys.modules["torch"].Tensor)]


class _Call:
    """One call of an op, which can be run again as if it had not run."""

    def __init__(
        self, op: Any, run: Function, keys: Any, args: Any, kwargs: dict[str, Any]
    ) -> None:
        self.name = op._schema.name.removeprefix("aten::")
        self.args, self._kwargs, self._run = list(args), kwargs, functools.partial(run, keys)
        # An op may read the tensor that it overwrites.
        self._overwritten = []
        for place, argument in enumerate(op._schema.arguments if recorder.intervenes else ()):
            if argument.alias_info and argument.alias_info.is_write:
                value = args[place] if place < len(args) else kwargs.get(argument.name)
                self._overwritten += [(it, it.clone()) for it in _tensors(value)]

    def run(self) -> Any:
        return self._run(*self.args, **self._kwargs)

    def again(self) -> Any:
        for tensor, before in self._overwritten:
            if tensor.shape == before.shape:
                tensor.copy_(before)
        return self.run()

    def redraw(self, wanted: Redraw, prepare: Callable[[int], object]) -> Any:
        """`prepare` makes the next run draw from a seed."""

        def draw(seed: int) -> Any:
            prepare(seed % (1 << 63))
            return self.again()

        if wanted.percentile is None:
            return draw(wanted.seed)
        seeds = iter(range(wanted.seed, 1 << 65))
        pool = wanted.pool(lambda: (seed := next(seeds), _tensors(draw(seed))[0].clone()))
        first = pool[0][1]
        watcher = None
        if first.numel() <= bands.MOST_VALUES and not first.is_complex():
            outcomes = sorted(values.reshape(-1)[0].item() for _, values in pool)
            watcher = bands.survey(wanted, outcomes, first.is_floating_point(), is_followed=True)
        one_per_row = self.name == "multinomial" and first.shape[-1] == 1
        if (
            wanted.each_value
            and not first.is_complex()
            and (one_per_row or self.name in _ELEMENTWISE.split())
        ):
            result, values = draw(wanted.seed), sys.modules["torch"].stack([it for _, it in pool])
            order = values.double().argsort(0)[wanted.place()][None]
            result.copy_(values.gather(0, order)[0])
            if watcher:
                followed_tensors.follow(result, followed_tensors.Bands(watcher))
            return result
        return draw(wanted.whole([(values, seed) for seed, values in pool])[1])


def _watch(op: Any, run: Function, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        arguments = [*args, *kwargs.values()]
        device = _tensors(arguments)[0].device
        if not _can_watch(device):
            return run(keys, *args, **kwargs)
        generator = next((it for it in arguments if isinstance(it, torch.Generator)), None)
        generator = generator or default_of(device)
        followed = engine(generator)
        recorder.give_way(followed.key)
        before = followed.state()
        if not recorder.knows(followed.key):
            chain = chains.current(chains.callers())
            # One that was unpickled or cloned got its state where no hook runs.
            is_new = is_default(generator) or followed.fresh_seed() is not None
            seeding = recorder.NEVER if is_new else recorder.SOMEWHERE
            recorder.begin(followed, seeding, chain, entropy=is_default(generator))
        tracked = recorder.seen(followed, state=before)
        call = _Call(op, run, keys, args, kwargs)
        result = call.run()
        # Most tagged ops that run never draw: attention without dropout, for one.
        if followed.state() == before:
            return result
        drawn, frames = _tensors(result)[0], chains.callers()
        slot = weights.filled_by(drawn, frames)
        chain = chains.current(frames, role="weights" if slot else None)

        def noise() -> bytes | None:
            """Only an op that fills its one tensor gives values that no arithmetic went into."""
            is_fill = len(_tensors(arguments)) == 1 and op._schema.is_mutable
            return _values(drawn) if is_fill else None

        wanted = recorder.drew(tracked, chain, call.name, drawn.numel(), str(device), noise)
        if wanted is not None:
            after = generator.get_state()
            try:
                result = call.redraw(wanted, generator.manual_seed)
            finally:
                generator.set_state(after)
        if slot:
            weights.drew_into(slot, (tracked.stream, chain), slot.parameter)
        elif chains.roles[chain] == "noise":
            weights.drew_tensor(tracked.stream, chain, _tensors(result)[0])
        return result


def _values(tensor: Any) -> bytes:
    return tensor_bytes(tensor.cpu().contiguous())


def _can_watch(device: Any) -> bool:
    if device.type == "cuda" and is_capturing():
        return False
    if device.type not in ("cpu", "cuda", "meta"):
        unseen(f"torch's {device.type} backend", device.type)
    return device.type in ("cpu", "cuda")


def _watch_key(op: Any, run: Function, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A stateless op takes `(self, key, ...)` and moves no generator: the key is its state."""
    torch, key = sys.modules["torch"], args[1]
    with torch._C.DisableTorchFunction():
        call = _Call(op, run, keys, args, kwargs)
        result = call.run()
        if not _can_watch(key.device):
            return result
        words, chain = _values(key), chains.current(chains.callers())
        name = f"torch stateless key ({key.device})"
        followed = recorder.Engine(object(), name, lambda: digest_bytes(words))
        tracked = recorder.begin(followed, recorder.NEVER, chain)
        size, device = result.numel(), str(key.device)
        wanted = recorder.drew(tracked, chain, call.name, size, device, lambda: _values(result))

        def prepare(seed: int) -> None:
            other = bytearray(hashlib.shake_128(str(seed).encode()).digest(len(words)))
            call.args[1] = torch.frombuffer(other, dtype=key.dtype).view(key.shape).to(key.device)

        return call.redraw(wanted, prepare) if wanted else result
