"""Varies what a repeat could otherwise share with its original by luck: the order of a set."""

from __future__ import annotations

import ctypes
import sys
import time
from typing import Any

from . import chains
from .hooks import Function, dynamo, this_thread, uncompiled, unrecorded
from .protocol import digest
from .session import Watcher, set_attribute
from .set_forecast import seeds_that_reorder
from .unwatched.native import NativeCode

# A larger set is all but certain to have another order in the repeat.
_MOST_MEMBERS = 8
# After this many sets the hook is taken out, so that a loop over sets is not slowed for long.
_MOST_SETS = 20_000
# The limits of the forecast of other orders.
_MOST_FORECASTS = 32
_LONGEST_MEMBER = 256
# Where CPython keeps `tp_iter` in a type, and the same function in the wrapper `__iter__`.
_WORD = ctypes.sizeof(ctypes.c_void_p)
_SLOT, _WRAPPED = 27 * _WORD, 6 * _WORD
_ORIGINALS: dict[type, Any] = {kind: vars(kind)["__iter__"] for kind in (set, frozenset)}


class SetOrder(Watcher):
    """Reports the order in which the user's own code goes through each small set of strings.

    If every repeat happened to give a set the same order, seedprobe renders with other hash seeds.
    Python has no hook for this, so `set` is given an `__iter__` as a class written in Python is.
    """

    def start(self) -> None:
        self.sets_left = 0
        self._at_stop: list[Function] = []
        # By the digest of its members, the order of each set that hash seeds are to be found for.
        self._to_foresee: dict[str, list[str]] = {}
        slots = ((_pointer(kind, _SLOT), _pointer(it, _WRAPPED)) for kind, it in _ORIGINALS.items())
        if not dynamo.has_compiled and all(slot.value == real.value for slot, real in slots):
            self.sets_left = _MOST_SETS
            # Libraries go through many sets as they load.
            self.session.watchers[NativeCode].on_import.append(self._pause)
            self.session.at_finish += [self.stop, self._foresee]
            self.session.after_fork.append(self._to_foresee.clear)
            self.session.undo.callback(self.stop)
            self._pause(False)
            if sys.version_info >= (3, 13):
                from .set_shortcuts import SetShortcuts

                shortcuts = SetShortcuts(self.session)
                shortcuts.report_to(self.note)
                self._at_stop.append(shortcuts.stop)

    def _pause(self, is_paused: bool) -> None:
        is_hooked = not is_paused and self.sets_left > 0
        for kind, original in _ORIGINALS.items():
            set_attribute(kind, "__iter__", _Hooked.__iter__ if is_hooked else original)
            source = _pointer(_Hooked, _SLOT) if is_hooked else _pointer(original, _WRAPPED)
            _pointer(kind, _SLOT).value = source.value

    def stop(self) -> None:
        if self.sets_left:
            self.sets_left = 0
            self._pause(True)
            for action in self._at_stop:
                action()

    @uncompiled
    def note(self, caller: Any, members: Any) -> None:
        """Is told of each set that is gone through, and of the frame that does so."""
        kind: Any = set if isinstance(members, set) else frozenset
        if 1 < kind.__len__(members) <= _MOST_MEMBERS and not this_thread.is_in_agent:
            self.report(caller, list(_ORIGINALS[kind](members)))

    @unrecorded
    def report(self, caller: Any, members: list[Any]) -> None:
        if caller and all(type(it) is str for it in members) and chains.is_users(caller):
            frames = chains.callers()
            if frames and frames[0] is caller and not _is_sorting(chains.site_of(caller)):
                digests = {"members": digest(sorted(members)), "order": digest(members)}
                self.events.emit_once("order", chain=self.chains.of(frames, "set"), **digests)
                self._keep_for_forecast(members, digests["members"])

    def _keep_for_forecast(self, members: list[str], name: str) -> None:
        # An attached process cannot be given another hash seed.
        is_wanted = self.plan.describe and self.plan.attached is None
        has_room = len(self._to_foresee) < _MOST_FORECASTS
        if is_wanted and has_room and max(map(len, members)) <= _LONGEST_MEMBER:
            self._to_foresee.setdefault(name, members)

    def _foresee(self) -> None:
        if not self._to_foresee:
            return
        since = time.perf_counter()
        for hash_seeds in seeds_that_reorder(list(self._to_foresee.values()), self.events):
            self.events.emit("reorders", hash_seeds=hash_seeds)
        # The forecast is no part of the render's time.
        self.process.started += time.perf_counter() - since


class _Hooked:
    """A class written in Python, whose `__iter__` and `tp_iter` the sets are given."""

    @uncompiled
    def __iter__(members: Any) -> Any:
        kind: Any = set if isinstance(members, set) else frozenset
        if watcher := SetOrder.active():
            if watcher.sets_left > 1:
                watcher.sets_left -= 1
            else:
                watcher.stop()
            watcher.note(sys._getframe().f_back, members)
        return _ORIGINALS[kind](members)


def _pointer(owner: object, offset: int) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(owner) + offset)


def _is_sorting(site: chains.Site) -> bool:
    """Whether the call is `sorted` with no key, which leaves nothing of the order."""
    call = (site.text or "").encode()[(site.column or 1) - 1 :]
    return bool(site.column) and call.startswith(b"sorted(") and b"key" not in call
