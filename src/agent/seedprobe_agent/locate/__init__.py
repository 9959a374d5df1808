"""`--locate`: records a digest of every op's inputs and outputs, or describes one op in full.

This takes a dispatch mode, which is slow and turns compilation off, so no other trial has it.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
import threading
from typing import Any

from .. import process
from ..hooks import after_import, inside, this_thread
from ..protocol import FOLDER, PLAN, emit
from ..render import output
from ..taps.torch_generators import is_capturing
from . import places
from .operands import OpaqueError, Operands, number

_RECORD = struct.Struct("<3Q")
_BYTES_AT_ONCE = 1 << 16
# A collective's result depends on what the other ranks put in, which this one does not see.
_IGNORED = ("c10d", "_c10d_functional", "profiler", "prim")

_records = bytearray()
_count = 0
_has_captured = False


def install() -> None:
    after_import("torch", _enter)
    os.register_at_fork(after_in_child=_forked)
    process.at_end.append(_flush)


def _enter(torch: Any) -> None:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):
        supports_higher_order_operators = True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False

        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
        ) -> Any:
            # A tensor subclass turns its op into plain ones, which come back here.
            if any(kind is not torch.Tensor for kind in types):
                return NotImplemented
            is_recorded = isinstance(op, torch._ops.OpOverload) and op.namespace not in _IGNORED
            if this_thread.is_inside or not is_recorded or is_capturing():
                return op(*args, **(kwargs or {}))
            with torch._C.DisableTorchFunction():
                return _run(op, args, kwargs or {})

    new_mode: Any = Mode
    real_start = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def start(thread: threading.Thread) -> None:
        with new_mode():
            real_start(thread)

    threading.Thread._bootstrap_inner = start  # type: ignore[attr-defined]
    inside(_zero_new_memory)(torch)
    mode, owner = new_mode().__enter__(), threading.get_ident()

    def leave() -> None:
        if threading.get_ident() == owner and torch._C._len_torch_dispatch_stack():
            mode.__exit__(None, None, None)

    process.at_end.append(leave)


def _zero_new_memory(torch: Any) -> None:
    """Reaches the scratch space that a kernel allocates for itself, as well as `empty`."""
    with contextlib.suppress(OSError, ValueError):
        c10 = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
        ctypes.c_bool.in_dll(c10, "FLAGS_caffe2_cpu_allocator_do_zero_fill").value = True


def _run(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    global _count, _has_captured
    name, wanted = op._schema.name.removeprefix("aten::"), PLAN["locate"]["capture"]
    if wanted:
        inside(places.note_forward)(name)
    if op.is_view or name in PLAN["locate"]["ignored"]:
        result = op(*args, **kwargs)
        if "empty" in name and result.is_cuda and result.layout == sys.modules["torch"].strided:
            result.zero_()
        return result
    try:
        operands = Operands(name, op._schema, args, kwargs)
    except OpaqueError:
        return op(*args, **kwargs)

    index, _count = _count, _count + 1
    is_suspect = wanted and not _has_captured and wanted["process"] == process.name
    if wanted and not (is_suspect and wanted["op"] == number(name)):
        return op(*args, **kwargs)
    inputs = operands.digest_inputs()
    this_thread.last_draw = None
    result = op(*args, **kwargs)
    if this_thread.last_draw:
        inputs = number(inputs, this_thread.last_draw)
    if not wanted:
        _records.extend(_RECORD.pack(number(name), inputs, operands.digest_outputs(result)))
        if len(_records) >= _BYTES_AT_ONCE:
            _flush()
    elif wanted["by"] in ({"inputs": inputs}, {"index": index}):
        _has_captured = True
        inside(_capture)(name, operands.outputs(result))
    return result


def _capture(name: str, tensors: list[Any]) -> None:
    emit("op", name=name, **places.current())
    # Its size is then left unmeasured.
    with contextlib.suppress(Exception):
        output.save([it.flatten() for it in tensors], os.path.join(FOLDER, "op.safetensors"))


@inside
def _flush() -> None:
    if _records:
        os.makedirs(os.path.join(FOLDER, "ops"), exist_ok=True)
        with open(os.path.join(FOLDER, "ops", process.name), "ab") as file:
            whole = bytes(_records)
            del _records[: len(whole)]
            file.write(whole)


def _forked() -> None:
    global _count
    _records.clear()
    _count = 0
