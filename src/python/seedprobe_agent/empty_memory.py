"""Fills the memory that a program takes with no values in it, so that any use of that shows."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import CodeType, FrameType
from typing import Any

from . import call_sites, chains
from .hooks import Function, dynamo, uncompiled, unrecorded
from .installed import AGENT_FILES
from .session import Watcher

_NUMPY_FUNCTIONS = ("empty", "empty_like")
_TORCH_FUNCTIONS = ("empty", "empty_like", "empty_strided")
# The classes that make an empty tensor if they are given sizes, and a full one if given values.
_TORCH_CLASSES = ("Tensor", "FloatTensor", "DoubleTensor", "HalfTensor", "LongTensor", "IntTensor")
# Only this many values at each end of a buffer are filled, so that a huge one takes no pages.
_VALUES_AT_AN_END = 1 << 21
# torch fills this many values in one thread. A process that has started its threads cannot fork.
_VALUES_FOR_ONE_THREAD = 1 << 15
# numpy's kinds of truth values and numbers.
_NUMERIC_KINDS = "biufc"
# The compiler of an older torch knows a module by its exact class, which watching changes.
_FIRST_TO_COMPILE_WATCHED_MODULES = (2, 4)


class EmptyMemory(Watcher):
    def start(self) -> None:
        self._zeroed = set(self.plan.memory["zeroed"])
        # By the id of some code and an instruction's place: that code, which keeps its id taken,
        # and whether the instruction looks up a function to call it.
        self._lookups: dict[tuple[int, int], tuple[CodeType, bool]] = {}
        # In the same way, the chain of each instruction that has taken memory.
        self._chains: dict[tuple[int, int], tuple[CodeType, str]] = {}
        self._watching = self.session.undo.enter_context(contextlib.ExitStack())
        self.session.after_import("numpy", self._watch_numpy)
        self.session.after_import("torch", self._watch_torch)
        self.session.after_import("torch._dynamo.eval_frame", self._watch_compiler)

    def _watch_numpy(self, numpy: Any) -> None:
        self._watch_module(numpy, _NUMPY_FUNCTIONS)

    def _watch_torch(self, torch: Any) -> None:
        self._watch_module(torch, _TORCH_FUNCTIONS + _TORCH_CLASSES)
        if "new_empty" not in vars(torch.Tensor):
            method = call_sites.InheritedMethod(torch.Tensor.new_empty, _choose)
            self.session.patch(torch.Tensor, "new_empty", method)

    def _watch_module(self, module: Any, names: tuple[str, ...]) -> None:
        self._watching.callback(call_sites.watch_lookups(module, names, _choose))

    def _watch_compiler(self, eval_frame: Any) -> None:
        release = tuple(int(part) for part in sys.modules["torch"].__version__.split(".")[:2])
        if release >= _FIRST_TO_COMPILE_WATCHED_MODULES:
            return
        if dynamo.has_compiled:
            self._stop()
        else:
            self.before_call(eval_frame.OptimizeContext, "__init__", EmptyMemory._stop)

    def _stop(self, /, *_: object, **__: object) -> None:
        self._watching.close()
        message = "uninitialised memory, once a torch older than 2.4 was asked to compile"
        self.events.emit_once("untested", message=message)

    @uncompiled
    def is_call(self, frame: FrameType, name: str) -> bool:
        """Whether a frame is looking up a function to call it, and is not numpy's own."""
        code = frame.f_code
        key = (id(code), frame.f_lasti)
        if key not in self._lookups:
            self._lookups[key] = (code, self._is_new_call(frame, name))
        return self._lookups[key][1]

    @unrecorded
    def _is_new_call(self, frame: FrameType, name: str) -> bool:
        package = chains.module_of(frame).partition(".")[0]
        if package == "numpy" or (package == "torch" and name in _TORCH_CLASSES):
            return False
        if name not in _TORCH_CLASSES and call_sites.is_import(frame) and chains.is_users(frame):
            message = f"uninitialised memory from an `{name}` that was imported by its name"
            self.events.emit_once("untested", message=message)
        return call_sites.only_calls(frame, name)

    @unrecorded
    def fill(self, buffer: Any, frame: FrameType | None) -> None:
        """Fills an array or a tensor that `frame` has just made, if it is an ordinary one."""
        fill = _fill_array if _is_plain_array(buffer) else _fill_tensor
        if fill is _fill_tensor and not _is_plain_tensor(buffer):
            return
        if fill is _fill_tensor and _is_in_graph(buffer):
            # Each replay would fill it again, over whatever the program has put there since.
            message = "what memory that is taken inside a CUDA graph holds before it is written"
            return self.events.emit_once("untested", message=message)
        chain = self._chain_from(frame)
        if chain and (not self.plan.memory["only_while_loading"] or self.process.is_loading()):
            fill(buffer, 0 if chain in self._zeroed else self.plan.memory["value"])

    def _chain_from(self, frame: FrameType | None) -> str | None:
        """The chain of the first line outside torch and numpy, which is reported once."""
        while frame and (chains.is_machinery(frame) or _is_agents(frame)):
            frame = frame.f_back
        if frame is None:
            return None
        key = (id(frame.f_code), frame.f_lasti)
        if key not in self._chains:
            chain = self.chains.at(chains.site_of(frame), chains.running_node())
            self._chains[key] = (frame.f_code, chain)
            self.events.emit_once("allocated", chain=chain)
        return self._chains[key][1]


@uncompiled
def _choose(frame: FrameType, name: str, function: Any) -> Any:
    """Gives a line that calls one of the functions a stand-in for it."""
    watcher = EmptyMemory.active()
    if watcher is None or not watcher.is_call(frame, name) or _is_in_compiled_code():
        return function
    # The program may have put another in its place, such as `torch.zeros`.
    if getattr(function, "__name__", None) != name or hasattr(function, "__code__"):
        return function
    return functools.partial(_allocate, function)


@uncompiled
def _allocate(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    buffer = function(*args, **kwargs)
    watcher = EmptyMemory.active()
    is_empty = kwargs.get("out") is None
    if function.__name__ in _TORCH_CLASSES:
        is_empty = _are_sizes(args)
    if watcher and is_empty:
        try:  # noqa: SIM105 (a compiler would take up the frames of `suppress`)
            watcher.fill(buffer, sys._getframe().f_back)
        except Exception:
            pass
    return buffer


@uncompiled
def _is_in_compiled_code() -> bool:
    """Whether torch's compiler is taking up this thread's frames, and so could meet a stand-in."""
    if not dynamo.set_eval_frame:
        return False
    compiler = dynamo.set_eval_frame(None)
    dynamo.set_eval_frame(compiler)
    return compiler is not None


@unrecorded
def _are_sizes(arguments: tuple[object, ...]) -> bool:
    numpy, torch = sys.modules.get("numpy"), sys.modules["torch"]
    kinds = (int, torch.Size, getattr(numpy, "integer", int))
    return bool(arguments) and all(isinstance(it, kinds) for it in arguments)


def _is_agents(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(AGENT_FILES)


def _is_plain_array(array: Any) -> bool:
    if type(array) is not getattr(sys.modules.get("numpy"), "ndarray", None):
        return False
    return bool(array.size and array.dtype.kind in _NUMERIC_KINDS)


def _is_plain_tensor(tensor: Any) -> bool:
    """Whether a tensor has memory of its own, and nothing would record a write to that."""
    torch = sys.modules.get("torch")
    if torch is None or type(tensor) is not torch.Tensor:
        return False
    if torch._C._get_tracing_state() or torch._C._len_torch_dispatch_stack():
        return False
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or chains.is_compiling([]):
        return False
    with torch._C.DisableTorchFunction():
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            return False
        return bool((tensor.is_cpu or tensor.is_cuda) and tensor.numel())


def _is_in_graph(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _ends(size: int) -> list[tuple[int, int]]:
    """Where each part to fill starts and stops, in a buffer of this many values."""
    if size <= 2 * _VALUES_AT_AN_END:
        return [(0, size)]
    return [(0, _VALUES_AT_AN_END), (size - _VALUES_AT_AN_END, size)]


def _fill_array(array: Any, value: int) -> None:
    # A new array has no gaps, so this is a view.
    values = array.ravel("K")
    for start, stop in _ends(values.size):
        values[start:stop] = value


def _fill_tensor(tensor: Any, value: int) -> None:
    with sys.modules["torch"]._C.DisableTorchFunction():
        # Autograd takes no notice of a write to `data`.
        data = tensor.data
        if data.numel() <= _VALUES_FOR_ONE_THREAD:
            data.fill_(value)
            return
        size = data.untyped_storage().nbytes() // data.element_size()
        step = _VALUES_FOR_ONE_THREAD if data.is_cpu else size
        for start, stop in _ends(size):
            for first in range(start, stop, step):
                data.as_strided((min(step, stop - first),), (1,), first).fill_(value)
