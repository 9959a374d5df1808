"""The tap for torch: its generators' methods, and a kernel at `BackendSelect` for each random op.

That key lies below autograd and above every backend, so one kernel serves the CPU and CUDA, in
every thread, in TorchScript and in compiled code. A dispatch mode or a function mode would miss
other threads, and would change the output: the first turns `torch.compile` off, and the second
turns off the fast path of `TransformerEncoderLayer`.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import chains
from ..hooks import Function, dynamo
from ..picks import Redraw
from ..protocol import MOST_VALUES_OF_A_CHOICE, digest_bytes
from ..recorder import UNSEEDED, Generator, Tracked
from ..session import Watcher
from ..tensor_files import tensors_of
from ..variation import SetOrder
from . import tensors
from .cuda_graphs import CudaGraphs
from .deferred_seedings import DeferredSeedings
from .philox import RESERVATION, THREADS_OF_A_KERNEL, Move, Reservations, record_moves
from .tensors import bytes_in_place, tensor_bytes, tensors_in, torch
from .torch_generators import Philox, default_of, is_default, key_of, ready_to_draw, view_of
from .weights import Weights

# The ops that are tagged as random but cannot draw.
_NEVER_DRAW = ("_fused_sdp_choice", "_scaled_dot_product_flash_attention_for_cpu")
# The ops whose values are independent, so that each can be picked by itself.
_ELEMENTWISE = """
    _philox_normal_ _philox_randint_ _philox_uniform_ _standard_gamma bernoulli bernoulli_ binomial
    cauchy_ exponential_ geometric_ log_normal_ normal normal_ poisson random_ uniform_
"""
# The arguments that keep an op from drawing if they are zero or false.
_DROPOUT_SWITCHES = ("dropout", "dropout_p", "train", "training")
# The ops that draw whole numbers, even into a tensor of floats.
_WHOLE_NUMBERS = ("_philox_randint_", "random_")


class TorchRandom(Watcher):
    LASTING = ("_deferred",)

    def start(self) -> None:
        if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 1):
            return self.events.unseen("a torch older than 2.1")
        self._deferred = DeferredSeedings()
        self._weights, tap = Weights(self.session), TorchRandom
        self._graphs, self._reservations = CudaGraphs(self.session), Reservations(self.session)
        methods: dict[str, Function] = {"manual_seed": tap._seed, "seed": tap._seed}
        methods |= {"get_state": tap._get_state, "set_state": tap._set_state}
        methods |= {"initial_seed": tap._get_seed, "graphsafe_set_state": tap._restore}
        methods |= {"get_offset": tap._get_offset, "set_offset": tap._set_offset}
        methods |= {"philox_state": tap._reserve}
        for name in methods.keys() & vars(torch.Generator).keys():
            self.intercept(torch.Generator, name, tap._unless_capturing, methods[name])
        for module in (torch.cuda, torch.cuda.random):
            for name in ("manual_seed", "manual_seed_all"):
                self.intercept(module, name, tap._seed_cuda)
        self.session.after_import("torch._dynamo.eval_frame", self._hide_from_dynamo)
        self._register_kernels()
        self.recorder.keys_by_class[id(torch.Generator)] = key_of
        self.recorder.meet_global(view_of(torch.default_generator))

    def _register_kernels(self) -> None:
        library = torch.library.Library("aten", "IMPL")
        # Older releases have no `_destroy`, and remove the kernels when the library is dropped.
        self.session.undo.callback(lambda: getattr(library, "_destroy", bool)())
        has_keys = "with_keyset" in inspect.signature(library.impl).parameters
        kernels = dict(_kernels())
        self.process.notes_ops = has_keys and bool(self.plan.noted_ops)
        for name in self.plan.noted_ops if has_keys else ():
            if op := getattr(getattr(torch.ops.aten, name, None), "default", None):
                kernel = kernels.get(op) or _backend_of(op)
                kernels[op] = self.preceded(kernel, name, TorchRandom._note_op, name)
        for op, kernel in kernels.items():
            if has_keys:
                library.impl(op, kernel, "BackendSelect", with_keyset=True)
            else:
                library.impl(op, functools.partial(kernel, None), "BackendSelect")

    def _note_op(self, name: str, /, *_: object, **__: object) -> None:
        self.events.emit_once("ran", op=name)

    def _hide_from_dynamo(self, eval_frame: Any) -> None:
        dynamo.skip_code = eval_frame.skip_code
        for code in list(dynamo.skipped):
            eval_frame.skip_code(code)
        dynamo.set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
        # These are the backends of whatever was compiled while no session watched.
        dynamo.has_compiled |= any(getattr(eval_frame, "cached_backends", {}).values())
        self.before_call(eval_frame.OptimizeContext, "__init__", TorchRandom._compiles)

    def _compiles(self, /, *_: object, **__: object) -> None:
        dynamo.has_compiled = True
        # A compiler goes through many sets.
        if sets := SetOrder.active():
            sets.stop()

    def _unless_capturing(
        self, method: Function, real: Function, own: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """While a graph is captured, some releases of torch raise if a GPU's generator is read or
        made, and others give its offset in the graph."""
        if not _is_on_gpu(own) or not tensors.is_capturing():
            return method(self, real, own, *args, **kwargs)
        result = real(own, *args, **kwargs)
        if method is TorchRandom._reserve:
            self._graphs.note_draw(own, RESERVATION, _reserved_values(*args, **kwargs))
        elif method is TorchRandom._restore:
            self._graphs.note_switch()
        return result

    def _seed(self, real: Function, own: Any, /, *args: Any, **kwargs: Any) -> Any:
        generator, cuda = view_of(own), torch.cuda
        self.recorder.before_seeding(generator)
        result = real(own, *args, **kwargs)
        seed, due = own.initial_seed(), None
        if _is_on_gpu(own):
            self._graphs.note_seeding(own)
        # While torch works through its queue, CUDA does not yet count as started.
        if own.device.type == "cuda" and is_default(own) and not cuda.is_initialized():
            due = self._deferred.due(generator.key, seed, own.device.index == cuda.current_device())
        if due is not None:
            for seeding in due:
                state = Philox(seeding.seed or 0, 0).digest()
                self.recorder.begin_stream(generator, seeding, state=state)
        else:
            seeding = self.recorder.seeding_here(seed, given=args[0] if args else None)
            self.recorder.begin_stream(generator, seeding, entropy=not args and not kwargs)
        return result

    def _seed_cuda(self, real: Function, /, seed: int) -> None:
        cuda, recorder = torch.cuda, self.recorder
        if tensors.is_capturing():
            real(seed)
            return
        chosen = cuda.default_generators if cuda.is_initialized() else ()
        if not cuda.is_initialized():
            seeding = recorder.seeding_here(int(seed) % (1 << 64))
            self._deferred.add(seeding, is_for_all=real.__name__.endswith("_all"))
        elif not real.__name__.endswith("_all"):
            chosen = [chosen[cuda.current_device()]]
        for own in chosen:
            recorder.before_seeding(view_of(own))
        real(seed)
        for own in chosen:
            recorder.begin_stream(view_of(own), recorder.seeding_here(own.initial_seed()))

    def _get_state(self, real: Function, own: Any) -> Any:
        generator = view_of(own)
        if is_default(own):
            # Otherwise a state that is put back would pass for a seeding.
            self.recorder.meet_global(generator)
        self.recorder.state_saved(generator)
        return self._reservations.shown_state(own).as_tensor() if _is_on_gpu(own) else real(own)

    def _get_seed(self, real: Function, own: Any) -> Any:
        return self._reservations.shown_state(own).seed if _is_on_gpu(own) else real(own)

    def _get_offset(self, real: Function, own: Any) -> Any:
        return self._reservations.shown_state(own).offset if _is_on_gpu(own) else real(own)

    def _set_state(self, real: Function, own: Any, new_state: Any) -> Any:
        if _is_on_gpu(own) and Philox.fits(new_state):
            wanted = self._reservations.real_state(Philox.of(new_state))
            if self._reservations.reserve(own, wanted):
                return own
            new_state = wanted.as_tensor()
        return self._restore(real, own, new_state)

    def _set_offset(self, real: Function, own: Any, offset: int) -> Any:
        if _is_on_gpu(own) and isinstance(offset, int):
            wanted = self._reservations.state_at(own, offset)
            if self._reservations.reserve(own, wanted):
                return own
            offset = wanted.offset
        return self._restore(real, own, offset)

    def _restore(self, real: Function, own: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.recorder.restore(view_of(own), lambda: real(own, *args, **kwargs))

    def _reserve(self, real: Function, own: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_on_gpu(own):
            return real(own, *args, **kwargs)
        move = Move(own, self.chains.here(), RESERVATION, _reserved_values(*args, **kwargs))
        return record_moves(self, [move], lambda: real(own, *args, **kwargs))[0]

    def _draw(self, op: Any, run: Function, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        recorder, arguments = self.recorder, [*args, *kwargs.values()]
        with torch._C.DisableTorchFunction():
            device = tensors_in(arguments)[0].device
            if not self._can_watch(device):
                return run(keys, *args, **kwargs)
            own = next((it for it in arguments if isinstance(it, torch.Generator)), None)
            own = own or default_of(device)
            if device.type == "cuda" and tensors.is_capturing():
                return self._capture(own, _Call(op, functools.partial(run, keys), args, kwargs))
            tracked = ready_to_draw(self, own)
            generator, before = tracked.generator, tracked.state
            call = _Call(op, functools.partial(run, keys), args, kwargs)
            if call.overwrites and recorder.replacements.may_cover(tracked.entropy):
                call.save_overwritten()
            result = call.run()
            # Most tagged ops that run never draw: attention without dropout, for one.
            if generator.state() == before:
                return result
            drawn, frames = tensors_in(result)[0], chains.callers()
            slot = self._weights.filled_by(drawn, frames)
            chain = self.chains.of(
                frames, role="weights" if slot or _rounds_weights(frames) else None
            )

            def noise() -> bytes | memoryview | None:
                # Only an op that fills its one tensor gives values that no arithmetic went into.
                is_fill = len(tensors_in(arguments)) == 1 and op._schema.is_mutable
                return bytes_in_place(drawn) if is_fill else None

            size = drawn.numel()
            if wanted := recorder.record_draw(tracked, chain, call.name, size, noise, str(device)):
                after = own.get_state()
                try:
                    result = call.redraw(wanted, own.manual_seed, drawn)
                finally:
                    own.set_state(after)
            self._exchange(tracked, chain, result)
            # To read a GPU's numbers would wait for it.
            if drawn.is_cpu and drawn.dtype in (torch.int32, torch.int64):
                recorder.drew_numbers(drawn.reshape(-1)[:MOST_VALUES_OF_A_CHOICE].tolist())
            if slot:
                self._weights.drew_into(slot, (tracked.stream, chain), slot.parameter)
            elif self.chains.roles[chain] == "noise":
                self._weights.drew_tensor((tracked.stream, chain), tensors_in(result)[0])
            return result

    def _capture(self, own: Any, call: _Call) -> Any:
        """Runs an op that draws only when the graph that is being captured is replayed."""
        result = call.run()
        if not call.is_switched_off():
            self._graphs.note_draw(own, call.name, tensors_in(result)[0].numel())
        return result

    def _draw_by_key(self, op: Any, run: Function, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Records a stateless op, which takes `(self, key, ...)`. The key is its state."""
        recorder, key = self.recorder, args[1]
        with torch._C.DisableTorchFunction():
            call = _Call(op, functools.partial(run, keys), args, kwargs)
            if call.overwrites and recorder.replacements.may_cover(entropy=False):
                call.save_overwritten()
            result = call.run()
            if not self._can_watch(key.device):
                return result
            if key.is_cuda and tensors.is_capturing():
                self._graphs.note_unseen("a CUDA graph that draws from a stateless key")
                return result
            words, chain, device = tensor_bytes(key), self.chains.here(), str(key.device)
            name, noise = f"torch stateless key ({device})", functools.partial(tensor_bytes, result)
            generator = Generator(object(), name, lambda: digest_bytes(words))
            tracked = recorder.begin_stream(generator, UNSEEDED, chain)
            wanted = recorder.record_draw(tracked, chain, call.name, result.numel(), noise, device)

            def prepare(seed: int) -> None:
                other = bytearray(hashlib.shake_128(str(seed).encode()).digest(len(words)))
                call.args[1] = torch.frombuffer(other, dtype=key.dtype).view(key.shape).to(device)

            result = call.redraw(wanted, prepare, result) if wanted else result
            self._exchange(tracked, chain, result)
            return result

    def _exchange(self, tracked: Tracked, chain: str, result: Any) -> None:
        """An op with several results, such as attention with dropout, mixes data into its noise."""
        drawn = [result] if isinstance(result, torch.Tensor) else []
        if loan := self.recorder.exchange(tracked, chain, lambda: next(tensors_of(drawn), None)):
            lent = torch.frombuffer(bytearray(loan.data), dtype=getattr(torch, loan.dtype))
            result.copy_(lent.view(result.shape))

    def _can_watch(self, device: Any) -> bool:
        if device.type not in ("cpu", "cuda", "meta"):
            self.events.unseen(f"torch's {device.type} backend", device.type)
        return device.type in ("cpu", "cuda")


def _is_on_gpu(own: Any) -> bool:
    return bool(own.device.type == "cuda" and torch.cuda.is_initialized())


def _rounds_weights(frames: list[FrameType]) -> bool:
    """Whether ComfyUI is rounding patched weights at random, which it does as a sampler runs."""
    return bool(frames) and chains.module_of(frames[0]) == "comfy.float"


def _reserved_values(increment: int) -> int:
    return increment * THREADS_OF_A_KERNEL


@functools.cache
def _kernels() -> list[tuple[Any, Function]]:
    """Each op that can draw, with its kernel. A composite op needs none, since it ends in one of
    these: `randn` arrives as `normal_`."""
    has_kernel, found = torch._C._dispatch_has_kernel_for_dispatch_key, []
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if "::" in packet or packet in _NEVER_DRAW or has_kernel(name, "BackendSelect"):
            continue
        if not has_kernel(name, "CPU") and not has_kernel(name, "CUDA"):
            continue
        details = torch._C._get_operation_overload(f"aten::{packet}", overload)
        is_stateless = packet.startswith("_philox_") and packet.endswith("_")
        if is_stateless or (details and torch.Tag.nondeterministic_seeded in details[2]):
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            method = TorchRandom._draw_by_key if is_stateless else TorchRandom._draw
            found.append((op, TorchRandom.stand_in(_backend_of(op), method, op)))
    return found


def _backend_of(op: Any) -> Function:
    """A function that runs the kernel below an op's tap."""

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if keys is not None:
                below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
                return op.redispatch(keys & below, *args, **kwargs)
            # Older releases, such as 2.1, give a kernel no keys.
            backend = tensors_in([*args, *kwargs.values()])[0].device.type
            key = "Meta" if backend == "meta" else backend.upper()
            return op._op_dk(getattr(torch._C.DispatchKey, key), *args, **kwargs)

    return run


class _Call:
    """One call of an op, which can be run again as if it had not run."""

    def __init__(self, op: Any, run: Function, args: Any, kwargs: Any) -> None:
        self._schema = op._schema
        self.name = self._schema.name.removeprefix("aten::")
        self.args, self._kwargs, self._run = list(args), kwargs, run
        self._is_elementwise = self.name in _ELEMENTWISE.split()
        # Whether the op writes to a tensor that it may also read.
        only_fills = self.name.endswith("_") and self._is_elementwise
        self.overwrites = not only_fills and self._schema.is_mutable
        # Each such tensor, and its values before.
        self._overwritten: list[tuple[Any, Any]] = []

    def save_overwritten(self) -> None:
        """Copies the tensors that the op writes to, before its first run."""
        for place, argument in enumerate(self._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                is_given = place < len(self.args)
                value = self.args[place] if is_given else self._kwargs.get(argument.name)
                self._overwritten += [(it, it.clone()) for it in tensors_in(value)]

    def is_switched_off(self) -> bool:
        """Whether its arguments turn its dropout off, so that it cannot draw."""
        given = dict(zip((it.name for it in self._schema.arguments), self.args)) | self._kwargs
        switches = (it for it in self._schema.arguments if it.name in _DROPOUT_SWITCHES)
        return any(given.get(it.name, it.default_value) == 0 for it in switches)

    def run(self) -> Any:
        return self._run(*self.args, **self._kwargs)

    def redraw(self, wanted: Redraw, prepare: Callable[[int], object], drawn: Any) -> Any:
        """Runs the op for other values than it has `drawn`. `prepare` makes the next run draw from
        a seed."""

        def draw(seed: int) -> Any:
            prepare(seed % (1 << 63))
            for tensor, before in self._overwritten:
                if tensor.shape == before.shape:
                    tensor.copy_(before)
            return self.run()

        if wanted.search and self._is_elementwise and not drawn.is_complex():
            # Each run may write to the same tensor, so the best is known by its seed.
            return draw(wanted.rarest(int, lambda seed: draw(seed).detach().double()))
        if wanted.percentile is None:
            return draw(wanted.seed)
        return self._pick(wanted, draw)

    def _pick(self, wanted: Redraw, draw: Callable[[int], Any]) -> Any:
        """Runs the op for its values at a percentile."""
        pool = wanted.pool(lambda seed: (tensors_in(draw(seed))[0].clone(), seed))
        first, detector = pool[0][0], None
        is_continuous = first.is_floating_point() and self.name not in _WHOLE_NUMBERS
        if first.numel() <= tensors.MOST_FOLLOWED_VALUES and not first.is_complex():
            outcomes = sorted(values.reshape(-1)[0].item() for values, _ in pool)
            detector = wanted.survey(outcomes, is_continuous, may_follow=True)
        one_per_row = self.name == "multinomial" and first.shape[-1] == 1
        is_independent = one_per_row or self._is_elementwise
        is_by_value = wanted.each_value or first.numel() == 1
        if not is_by_value or not is_independent or first.is_complex():
            return draw(wanted.whole(pool)[1])
        result, values = draw(wanted.seed), torch.stack([it for it, _ in pool])
        if self.name in _WHOLE_NUMBERS:
            columns = values.reshape(len(pool), -1).T.tolist()
            picked = [wanted.divisible(sorted(map(int, column))) for column in columns]
            result.copy_(torch.tensor(picked, dtype=result.dtype, device="cpu").view(result.shape))
        else:
            result.copy_(values.gather(0, values.double().argsort(0)[wanted.place()][None])[0])
        if detector:
            tensors.follow(result, functools.partial(tensors.observe_choice, detector))
        return result
