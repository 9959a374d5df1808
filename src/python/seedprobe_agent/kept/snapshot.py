"""A fingerprint of each value that a renderer can reach: its globals, attributes and weights.

The walk reads dictionaries and cells alone, so it runs no property and no other code of the user's.
A snapshot holds none of the values, only the way to each, so that the renderer can still free them.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

from .. import installed
from ..hooks import unrecorded

# The limits of the walk: all slots, the items of one container, and the values of one tensor.
_MOST_SLOTS = 200_000
_MOST_ITEMS = 1000
_SAMPLES = 1024
# These are compared after each line, while a call is followed.
_MOST_ITEMS_COMPARED = 16
_SCALARS = (bool, int, float, complex, str, bytes, type(None))
_SEQUENCES = (list, tuple, collections.deque)
# The dictionaries in which a torch module keeps what looks like its attributes.
_OF_A_MODULE = {"_parameters": "parameter", "_buffers": "buffer", "_modules": "attribute"}
_OF_HOOKS = (dict, collections.OrderedDict, set)
_MISSING = object()
# The key of a slot that is its container itself, or the contents of a cell.
_WHOLE = object()


# Leads from a value to one that it holds.
Step = Callable[[Any], Any]


@dataclass
class Slot:
    """A place that holds a value."""

    # The way to it, as Python would write it, and the last name on that way.
    name: str
    word: str
    holder: str
    # Whether it belongs to an object of an installed library.
    library: bool
    # The way from the value of its `parent`: to a container, and then to an item of that.
    to_container: Step
    key: object = _WHOLE
    parent: Slot | None = None
    fingerprint: object = None
    # For a small dictionary that has changed, the fingerprints of its values.
    contents: object = None

    @property
    def is_weight(self) -> bool:
        return self.holder in ("parameter", "buffer")

    def read(self) -> Any:
        return self.read_within(self.parent.read() if self.parent else None)

    def read_within(self, parent_value: object) -> Any:
        try:
            return _item(self.to_container(parent_value), self.key)
        except (AttributeError, LookupError, TypeError, ValueError):
            return _MISSING

    def replace(self, old: object, new: object) -> None:
        """Puts `new` there if it holds `old`, unless its container cannot be written."""
        if self.read() is not old:
            return
        container = self.to_container(self.parent.read() if self.parent else None)
        if isinstance(container, dict) and self.key is not _WHOLE:
            dict.__setitem__(container, self.key, new)
        elif type(container) in (list, collections.deque) and self.key is not _WHOLE:
            container[self.key] = new
        elif type(container) is CellType:
            container.cell_contents = new

    def has_changed(self) -> bool:
        value = self.read()
        has_other_values = self.contents is not None and _contents(value) != self.contents
        return bool(fingerprint(value) != self.fingerprint or has_other_values)


class Snapshot:
    """The slots that can be reached from a function or an object, at one moment."""

    @unrecorded
    def __init__(self, subject: object) -> None:
        self._subject = subject
        self._slots: dict[str, Slot] = {}
        owner = subject.func if isinstance(subject, functools.partial) else subject
        owner = owner.__self__ if isinstance(owner, MethodType) else owner
        name = owner.__name__ if isinstance(owner, FunctionType) else type(owner).__name__
        root = Slot(name, name, "variable", False, lambda _: subject)
        roots = _users_modules() if subject is sys.modules else [root]
        queue = collections.deque((slot, slot.read()) for slot in roots)
        # Each value is kept beside its id, which could otherwise be reused.
        seen: dict[int, object] = {}
        while queue and len(self._slots) < _MOST_SLOTS:
            slot, value = queue.popleft()
            # A hook in place of a function is the agent's change, and not the renderer's.
            if installed.is_stand_in(value):
                continue
            slot.fingerprint = fingerprint(value)
            self._slots.setdefault(slot.name, slot)
            if type(value) not in _SCALARS and id(value) not in seen:
                seen[id(value)] = value
                # Another thread may change a container meanwhile.
                with contextlib.suppress(RuntimeError):
                    for part in list(_parts(slot, value)):
                        part.parent = slot
                        queue.append((part, part.read_within(value)))

    @classmethod
    def of_users_modules(cls) -> Snapshot:
        """For a server, whose renderer is not known."""
        return cls(sys.modules)

    def held_functions(self) -> list[Slot]:
        """The slots that hold a native function or a bound method."""
        kinds = (BuiltinFunctionType, MethodType)
        return [it for it in self._slots.values() if any(it.fingerprint is kind for kind in kinds)]

    @unrecorded
    def changes(self) -> list[Slot]:
        """The slots that are new or different now, but none that lies within another of them."""
        changed: list[Slot] = []
        covered: set[str] = set()
        for name, slot in Snapshot(self._subject)._slots.items():
            earlier = self._slots.get(name)
            # ComfyUI makes a node's object in the first call, so only what that holds is state.
            if slot.parent is None and slot.holder == "variable":
                continue
            if slot.parent and slot.parent.name in covered:
                covered.add(name)
            elif not earlier or earlier.fingerprint != slot.fingerprint:
                covered.add(name)
                value = slot.read()
                slot.contents = _contents(value)
                # A module or a class that a call imports, or that the agent hooks, is no state.
                if not issubclass(type(value), (ModuleType, type)):
                    changed.append(slot)
        return changed


def _users_modules() -> list[Slot]:
    files = installed.users_files()
    names = [name for name, file in installed.module_files().items() if file in files]
    modules = [Slot(it, it, "global", False, _loaded_modules, it) for it in names]
    return [*modules, *_custom_nodes()]


def _custom_nodes() -> Iterator[Slot]:
    """The objects that ComfyUI keeps for custom nodes, which no module holds."""
    kinds = getattr(sys.modules.get("nodes"), "NODE_CLASS_MAPPINGS", {}).values()
    custom = {id(it) for it in kinds if _home(it.__module__) == "user"}
    for node in (it for it in gc.get_objects() if id(type(it)) in custom) if custom else ():
        name = type(node).__name__
        with contextlib.suppress(TypeError):
            yield Slot(name, name, "variable", False, _to_weakly_held(node))


def _is(value: object, module: str, kind: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), kind, ()))


def fingerprint(value: Any, samples: int = _SAMPLES) -> object:
    """What is compared to see whether a value has changed. Of an array, about `samples` count."""
    kind = type(value)
    if kind in _SCALARS:
        # NaN differs from itself.
        return kind, value if value == value else "nan"
    if _is(value, "torch.nn", "Module"):
        return kind
    with contextlib.suppress(Exception):
        if _is(value, "torch", "Tensor"):
            from ..taps.tensors import tensor_bytes

            sample = value.detach().reshape(-1)[:: value.numel() // samples | 1]
            return tuple(value.shape), value.dtype, hash(tensor_bytes(sample))
        if _is(value, "numpy", "ndarray"):
            return value.shape, hash(value.flat[:: value.size // samples | 1].tobytes())
        if _is(value, "numpy", "generic"):
            return value.tobytes()
        if _is(value, "functools", "_lru_cache_wrapper"):
            return value.cache_info().currsize
        if kind is itertools.count:
            return repr(value)
        if issubclass(kind, (*_SEQUENCES, dict, set)):
            return kind, len(value)
    return kind


def _contents(value: Any) -> object:
    is_small = type(value) is dict and len(value) <= _MOST_ITEMS_COMPARED
    return [*map(fingerprint, list(value.values()))] if is_small else None


def _parts(slot: Slot, value: Any) -> Iterator[Slot]:
    """The slots within a value."""
    kind = type(value)
    if issubclass(kind, dict):
        for key in itertools.islice(dict.keys(value), _MOST_ITEMS):
            if type(key) in _SCALARS:
                name, word = f"{slot.name}[{key!r:.40}]", key if isinstance(key, str) else slot.word
                yield Slot(name, word, slot.holder, slot.library, _same, key)
    elif kind in _SEQUENCES:
        for index in range(min(len(value), _MOST_ITEMS)):
            yield Slot(f"{slot.name}[{index}]", slot.word, slot.holder, slot.library, _same, index)
    elif kind is FunctionType:
        yield from _variables(slot, value)
    elif kind is MethodType:
        yield from _parts_behind(slot, value, "__self__")
        yield from _parts_behind(slot, value, "__func__")
    elif kind is functools.partial:
        yield from _parts_behind(slot, value, "func")
        for name in ("args", "keywords"):
            yield from _parts_behind(replace(slot, name=f"{slot.name}.{name}"), value, name)
    elif issubclass(kind, (ModuleType, type)):
        is_module = issubclass(kind, ModuleType)
        if _home(value.__name__ if is_module else value.__module__) == "user":
            holder = "global" if is_module else "attribute"
            yield from _attributes(slot, vars, vars(value), holder, False)
    elif not _is(value, "torch", "Tensor"):
        yield from _parts_of_object(slot, value)


def _parts_behind(slot: Slot, value: object, attribute: str) -> Iterator[Slot]:
    """The parts of what a method or a `partial` holds, as if they were its own."""
    first_step = operator.attrgetter(attribute)
    for part in _parts(slot, first_step(value)):
        yield replace(part, to_container=_then(first_step, part.to_container))


def _parts_of_object(slot: Slot, value: object) -> Iterator[Slot]:
    kind = type(value)
    home, own = _home(kind.__module__), {}
    # The standard library's objects are loggers, locks and the like, but for these holders of data.
    if home != "standard" or kind.__name__.endswith(("Namespace", "_lru_cache_wrapper")):
        with contextlib.suppress(AttributeError):
            own = _dictionary_of(value)
    library = slot.library if home == "standard" else home == "library"
    if _is(value, "torch.nn", "Module"):
        for name, holder in _OF_A_MODULE.items():
            if isinstance(own.get(name), dict):
                to_members = _then(_dictionary_of, operator.itemgetter(name))
                yield from _attributes(slot, to_members, own[name], holder, library)
        # Of a module's own machinery, only the hooks that it has may change a result.
        shown = (
            name
            for name, it in own.items()
            if name not in _OF_A_MODULE
            and not (type(it) in _OF_HOOKS and name[:1] == "_" and not it)
        )
        yield from _attributes(slot, _dictionary_of, shown, "attribute", library)
    else:
        yield from _attributes(slot, _dictionary_of, own, "attribute", library)
    for base in (it for it in kind.__mro__ if _home(it.__module__) == "user"):
        yield Slot(base.__name__, base.__name__, "global", False, _to_weakly_held(base))


def _attributes(
    slot: Slot, to_dictionary: Step, names: Iterable[Any], holder: str, library: bool
) -> Iterator[Slot]:
    for name in names:
        if isinstance(name, str) and (name[:2] != "__" or name in ("__call__", "__wrapped__")):
            yield Slot(f"{slot.name}.{name}", name, holder, library, to_dictionary, name)


def _variables(slot: Slot, function: FunctionType) -> Iterator[Slot]:
    """What a function's closure holds, and if it is the user's, its globals and defaults."""
    library = _home(function.__module__) != "user" and function.__name__ != "<lambda>"
    for place, name in enumerate(function.__code__.co_freevars):
        to_cell = _then(operator.attrgetter("__closure__"), operator.itemgetter(place))
        yield Slot(name, name, "variable", library, to_cell)
    yield from _attributes(slot, _dictionary_of, vars(function), "attribute", library)
    if library:
        return
    for name in _defaults_of(function):
        yield Slot(name, name, "variable", False, _defaults_of, name)
    for name in sorted(_names_in(function.__code__)):
        if name in function.__globals__:
            yield Slot(name, name, "global", False, operator.attrgetter("__globals__"), name)
        elif name != "__main__" and name in sys.modules:
            yield Slot(name, name, "global", False, _loaded_modules, name)


def _names_in(code: CodeType) -> set[str]:
    inner = (it for it in code.co_consts if isinstance(it, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


@functools.cache
def _home(module: str) -> str:
    """Whose a module is: the `user`'s, a `library`'s, or of the `standard` library."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if module in sys.builtin_module_names or installed.is_pythons(file):
        return "standard"
    is_installed = installed.is_library(file) or file.startswith(installed.AGENT_FILES)
    return "library" if is_installed else "user"


def _item(container: Any, key: object) -> Any:
    """Reads an item without running a method that a subclass may have."""
    if key is _WHOLE:
        return container.cell_contents if type(container) is CellType else container
    if issubclass(type(container), dict):
        return dict.get(container, key, _MISSING)
    return container[key] if type(container) in (*_SEQUENCES, MappingProxyType) else _MISSING


def _then(first: Step, second: Step) -> Step:
    return lambda value: second(first(value))


def _to_weakly_held(value: object) -> Step:
    find = weakref.ref(value)
    return lambda _: find()


def _same(value: object) -> object:
    return value


def _loaded_modules(_: object) -> object:
    return sys.modules


def _dictionary_of(value: object) -> Any:
    return object.__getattribute__(value, "__dict__")


def _defaults_of(function: FunctionType) -> Mapping[str, object]:
    code, defaults = function.__code__, function.__defaults__ or ()
    named = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults)))
    return MappingProxyType(named | (function.__kwdefaults__ or {}))
