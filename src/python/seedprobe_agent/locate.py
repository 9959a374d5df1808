"""`--locate`: records a digest of every op's inputs and outputs, or describes one op in full.

This takes a dispatch mode, which is slow and turns compilation off, so no other trial has it.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import importlib
import itertools
import os
import struct
import threading
from collections import OrderedDict
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import chains, tensor_files
from .hooks import this_thread, unrecorded
from .local_variables import local_variable
from .protocol import digest
from .session import Watcher
from .taps.tensors import is_capturing, tensor_bytes, torch

# One op in a file of `ops/`: the digests of its name, its inputs and its outputs.
_RECORD = struct.Struct("<3Q")
_BYTES_AT_ONCE = 1 << 16
# The namespaces that are left out. A collective's result depends on what other ranks put in.
_IGNORED = ("c10d", "_c10d_functional", "profiler", "prim")
# A backward pass goes back over no more nodes than this, in any model that fits a machine.
_MOST_NODES = 200_000
_AUTOGRAD = ("torch.autograd", "torch.autograd.graph")
# The types of argument whose text says all about them.
_PLAIN = (bool, int, float, complex, str, type(None))

# An op's chain, and the path of its module.
Place = tuple["str | None", "str | None"]
_Base: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode


class OpRecorder(Watcher):
    def start(self) -> None:
        self._places, self._has_captured = _Places(self.chains), False
        self._start_afresh()
        self.session.after_fork.append(self._start_afresh)
        # torch then clears what it allocates, for a kernel's scratch space as well as `empty`.
        with contextlib.suppress(OSError, ValueError):
            c10 = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
            switch = ctypes.c_bool.in_dll(c10, "FLAGS_caffe2_cpu_allocator_do_zero_fill")
            self.session.undo.callback(setattr, switch, "value", switch.value)
            switch.value = True

        def run_in_mode(thread: threading.Thread) -> None:
            with _Mode():
                run_thread(thread)

        def leave_mode() -> None:
            if threading.get_ident() == owner and torch._C._len_torch_dispatch_stack():
                mode.__exit__(None, None, None)

        run_thread = vars(threading.Thread)["_bootstrap_inner"]
        self.session.patch(threading.Thread, "_bootstrap_inner", run_in_mode)
        mode, owner = _Mode().__enter__(), threading.get_ident()
        self.session.at_finish += [self._flush, leave_mode]

    def _start_afresh(self) -> None:
        self._records, self._count = bytearray(), 0

    def run(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, wanted = op._schema.name.removeprefix("aten::"), self.plan.locate["capture"]
        if wanted:
            self._places.note_forward(name)
        if op.is_view or name in self.plan.locate["ignored"]:
            result = op(*args, **kwargs)
            if "empty" in name and result.is_cuda and result.layout == torch.strided:
                result.zero_()
            return result
        try:
            read, written = _operands(op, args, kwargs, self.plan.locate["scratch_arguments"])
        except _OpaqueError:
            return op(*args, **kwargs)

        index, self._count = self._count, self._count + 1
        is_suspect = wanted and not self._has_captured and wanted["process"] == self.process.name
        if wanted and not (is_suspect and wanted["op"] == _number(name)):
            return op(*args, **kwargs)
        inputs = _digest(read)
        self.recorder.latest_draws.pop(threading.get_ident(), None)
        result = op(*args, **kwargs)
        if draw := self.recorder.latest_draws.get(threading.get_ident()):
            inputs = _number(inputs, draw)
        if not wanted:
            outputs = _digest(self._outputs(name, result, written))
            self._records.extend(_RECORD.pack(_number(name), inputs, outputs))
            if len(self._records) >= _BYTES_AT_ONCE:
                self._flush()
        elif wanted["by"] in ({"inputs": inputs}, {"index": index}):
            self._has_captured = True
            self._capture(name, self._outputs(name, result, written))
        return result

    def _outputs(self, name: str, result: Any, written: list[Any]) -> list[Any]:
        """The values that a call gave. Some ops return scratch space after their first."""
        if torch.cuda.is_initialized():
            # A copy to the host may still be on its way.
            torch.cuda.synchronize()
        has_scratch, parts = any(it in name for it in self.plan.locate["scratch_ops"]), []
        with contextlib.suppress(_OpaqueError):
            parts = list(_parts(result))[: 1 if has_scratch and "backward" not in name else None]
        return parts + [it for it in written if all(it is not other for other in parts)]

    @unrecorded
    def _capture(self, name: str, parts: list[Any]) -> None:
        self.events.emit("op", name=name, **self._places.current())
        # If its outputs cannot be saved, the size of their difference is left unmeasured.
        with contextlib.suppress(Exception):
            tensors = [tensor.flatten() for it in parts for tensor in _dense(it)]
            tensor_files.save(tensors, self.plan.file("op.safetensors"))

    @unrecorded
    def _flush(self) -> None:
        if whole := bytes(self._records):
            del self._records[: len(whole)]
            os.makedirs(self.plan.file("ops"), exist_ok=True)
            with open(self.plan.file("ops", self.process.name), "ab") as file:
                file.write(whole)


class _Mode(_Base):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A tensor subclass turns its op into plain ones, which come back here.
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented
        is_recorded = isinstance(op, torch._ops.OpOverload) and op.namespace not in _IGNORED
        recorder = OpRecorder.active() if is_recorded and not this_thread.is_in_agent else None
        if recorder and is_capturing():
            recorder.events.emit_once("untested", message="the ops inside a CUDA graph")
        if not recorder or is_capturing():
            return op(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunction():
            return recorder.run(op, args, kwargs or {})


class _OpaqueError(Exception):
    """An operand has values that cannot be read, so two calls cannot be shown to be alike."""


def _number(*parts: object) -> int:
    return int(digest(*parts), 16)


def _operands(op: Any, args: Any, kwargs: Any, scratch: list[str]) -> tuple[list[Any], list[Any]]:
    """The values that a call reads, but for its `scratch` arguments, and those that it writes."""
    read, written = [], []
    for place, argument in enumerate(op._schema.arguments):
        parts = list(_parts(args[place] if place < len(args) else kwargs.get(argument.name)))
        is_written = argument.alias_info and argument.alias_info.is_write
        if is_written:
            written += parts
        if not (is_written and argument.kwarg_only) and argument.name not in scratch:
            read += parts
    return read, written


def _parts(value: Any) -> Iterator[Any]:
    """The tensors in an argument, and the text of whatever else in it decides the result."""
    if isinstance(value, torch.Tensor):
        if value.is_meta or value.is_nested:
            raise _OpaqueError
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, (*_PLAIN, torch.dtype, torch.device, torch.layout, torch.memory_format)):
        yield repr(value)
    elif not isinstance(value, torch.Generator):
        raise _OpaqueError


def _dense(part: Any) -> list[Any]:
    """Plain tensors that hold all of a part's values."""
    if isinstance(part, str):
        return []
    if part.is_quantized:
        part = part.int_repr()
    elif part.is_mkldnn:
        part = part.to_dense()
    elif part.layout != torch.strided:
        sparse = part if part.is_sparse else part.to_sparse_coo()
        return _dense(sparse._indices()) + _dense(sparse._values())
    elif part._is_zerotensor():
        part = torch.zeros(part.shape, dtype=part.dtype)
    part = part.detach().cpu().resolve_conj().resolve_neg()
    return [torch.view_as_real(part) if part.is_complex() else part]


def _digest(parts: list[Any]) -> int:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update((part if isinstance(part, str) else f"{part.dtype}{part.shape}").encode())
        for tensor in _dense(part):
            hasher.update(tensor_bytes(tensor))
    return int.from_bytes(hasher.digest()[:8], "little")


class _Places:
    """Finds an op's lines and module, or those of its forward pass."""

    def __init__(self, known: chains.Chains) -> None:
        self._chains = known
        # The name and the place of the op that made each autograd node, by its number and thread.
        self._makers: OrderedDict[int, dict[int, tuple[str, Place]]] = OrderedDict()
        self._paths: dict[tuple[object, ...], str | None] = {}

    @unrecorded
    def note_forward(self, name: str) -> None:
        """Notes the running op as the maker of autograd's latest node, which is made before it."""
        next_number = getattr(torch._C._autograd, "_get_sequence_nr", None)
        makers = self._makers.setdefault(next_number() - 1, {}) if next_number else {}
        if threading.get_ident() not in makers:
            makers[threading.get_ident()] = (name.replace("_", ""), self._place(chains.callers()))
        if len(self._makers) > _MOST_NODES:
            self._makers.popitem(last=False)

    def current(self) -> dict[str, str | None]:
        """The fields of an `op` event that say where the running op is."""
        frames, node = chains.callers(), torch._C._current_autograd_node()
        chain, module = self._place(frames)
        if node is None:
            return {"chain": chain, "module": module}
        name = node.name().rpartition("::")[2]
        # An op on a view is wrapped in this node, which is made just after the op's own.
        number = getattr(node, "_sequence_nr", lambda: -1)() - (name == "CopySlices")
        forward, forward_module = self._maker(name, number)
        in_node = itertools.takewhile(lambda it: chains.module_of(it) not in _AUTOGRAD, frames)
        # A custom function's backward pass has lines of its own.
        forward = forward if all(map(chains.is_machinery, in_node)) else None
        module = forward_module or module
        return {"chain": chain, "module": module, "node": name, "forward": forward}

    def _maker(self, node: str, number: int) -> Place:
        """The place of the op that made a node. Each thread numbers its own, so several may fit."""
        makers = list(self._makers.get(number, {}).values())
        places = {place for op, place in makers if len(makers) == 1 or node.lower().startswith(op)}
        return places.pop() if len(places) == 1 else (None, None)

    def _place(self, frames: list[FrameType]) -> Place:
        calls = (local_variable(it, "self") for it in frames if it.f_code.co_name == "_call_impl")
        modules = [it for it in calls if isinstance(it, torch.nn.Module)]
        key = tuple((id(it), type(it)) for it in modules)
        if key not in self._paths:
            self._paths[key] = _path(modules) if modules else None
        return self._chains.of(frames, "op"), self._paths[key]


def _path(modules: list[Any]) -> str:
    """The path to the first module from the outermost that holds it: `Net.blocks.0 (Block)`."""
    inner = modules[0]
    for root in reversed(modules[1:]):
        for name, module in root.named_modules():
            if module is inner:
                return f"{type(root).__name__}.{name} ({type(inner).__name__})"
    return type(inner).__name__
