"""Reports the order in which the user's own code goes through each small set of strings.

If every repeat happened to give a set the same order, seedprobe renders with other hash seeds.
Python has no hook for this, so `set` is given an `__iter__` as a class written in Python would be.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from .. import chains, process
from ..hooks import before_compiling, inside, replace, this_thread, uncompiled
from ..protocol import PLAN, digest, emit_once
from ..unwatched import native

# A larger set is all but certain to have another order in the repeat.
_MOST_MEMBERS = 8
# After this many sets the hook is taken out, so that a loop over sets is not slowed for long.
_MOST_SETS = 20_000

# Where CPython keeps `tp_iter` in a type, and the same function in the wrapper `__iter__`.
_WORD = ctypes.sizeof(ctypes.c_void_p)
_SLOT, _WRAPPED = 27 * _WORD, 6 * _WORD

_originals: dict[type, Any] = {kind: vars(kind)["__iter__"] for kind in (set, frozenset)}
_left = _MOST_SETS


def _pointer(owner: object, offset: int) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(owner) + offset)


class _Hooked:
    @uncompiled
    def __iter__(members: Any) -> Any:
        global _left
        kind: Any = set if isinstance(members, set) else frozenset
        _left -= 1
        if _left == 0:
            _stop()
        if 1 < kind.__len__(members) <= _MOST_MEMBERS and not this_thread.is_inside:
            _report(sys._getframe().f_back, list(_originals[kind](members)))
        return _originals[kind](members)


@inside
def _report(caller: Any, members: list[Any]) -> None:
    if caller and all(type(it) is str for it in members) and chains.is_users(caller):
        frames = chains.callers()
        if frames and frames[0] is caller and not _is_sorting(chains.site_of(caller)):
            chain = chains.current(frames, "set")
            emit_once("order", chain=chain, members=digest(sorted(members)), order=digest(members))


def _is_sorting(site: chains.Site) -> bool:
    """Whether the call is `sorted` with no key, which leaves nothing of the order."""
    call = (site.text or "").encode()[(site.column or 1) - 1 :]
    return bool(site.column) and call.startswith(b"sorted(") and b"key" not in call


def install() -> None:
    slots = ((_pointer(kind, _SLOT), _pointer(it, _WRAPPED)) for kind, it in _originals.items())
    if PLAN["watch_sets"] and all(slot.value == wrapped.value for slot, wrapped in slots):
        # Libraries go through many sets as they load, and compilers as they compile.
        native.on_import.append(_pause)
        before_compiling.append(_stop)
        process.at_end.append(_stop)
        _pause(False)


def _pause(is_paused: bool) -> None:
    is_hooked = not is_paused and _left > 0
    for kind, original in _originals.items():
        replace(kind, "__iter__", _Hooked.__iter__ if is_hooked else original)
        source = _pointer(_Hooked, _SLOT) if is_hooked else _pointer(original, _WRAPPED)
        _pointer(kind, _SLOT).value = source.value


def _stop() -> None:
    global _left
    _left = 0
    _pause(True)
