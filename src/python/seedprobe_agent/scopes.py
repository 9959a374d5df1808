"""What a running function could give to a draw: the seed, a generator, or a model to set to eval.

Only names are reported. A patch is written from them, and a warning about an unused generator.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from types import FrameType, GetSetDescriptorType, SimpleNamespace
from typing import Any

from .installed import is_library
from .local_variables import local_variable

# Gives the id of the present stream of a library's generator, and None for any other value.
StreamOf = Callable[[object], "str | None"]

# A smaller seed equals many a count by chance, so its variable must also be named for it.
_LEAST_TELLING_SEED = 1000
_MOST_MEMBERS = 200
_MOST_OF_A_KIND = 8
_HEAP_TYPE = 1 << 9
# These read a class without asking its metaclass.
_bases_of, _variables_of, _flags_of = (
    vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__flags__")
)


def scope_of(frame: FrameType, seed: int | None, stream_of: StreamOf) -> dict[str, Any]:
    """The fields of one of a chain's `scopes`. The nearest variables come first."""
    code = frame.f_code
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    module_class = getattr(sys.modules.get("torch.nn"), "Module", ())
    seeds, generators, training = [], [], []
    for name, value in reachable_from(frame):
        if type(value) is int:
            if value == seed and (value >= _LEAST_TELLING_SEED or "seed" in name.lower()):
                seeds.append(name)
        elif stream := stream_of(value):
            generators.append({"name": name, "stream": stream, "is_parameter": name in parameters})
        elif issubclass(type(value), module_class) and _attributes_of(value).get("training"):
            training.append(name)
    seeds.sort(key=lambda name: "seed" not in name.lower())
    found: dict[str, list[Any]] = {"seeds": seeds, "generators": generators, "training": training}
    fields: dict[str, Any] = {key: some[:_MOST_OF_A_KIND] for key, some in found.items() if some}
    return fields | {"call_end": _end_of_call(frame)}


def reachable_from(frame: FrameType) -> Iterator[tuple[str, object]]:
    """Each variable and its direct members, with the expression that gives it in `frame`."""
    code = frame.f_code
    local_names = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
    own = [(name, local_variable(frame, name)) for name in local_names if name.isidentifier()]
    in_module = [] if is_library(code.co_filename) else list(frame.f_globals.items())
    shared = [item for item in in_module if item[0] not in local_names and item[0][:2] != "__"]
    for variables in (own, shared):
        yield from variables
        for name, value in variables:
            yield from _members_of(name, value)


def _members_of(name: str, value: Any) -> Iterator[tuple[str, object]]:
    if type(value) is dict:
        for key, member in list(itertools.islice(value.items(), _MOST_MEMBERS)):
            if type(key) is str and key.isidentifier():
                yield f'{name}["{key}"]', member
        return
    attributes = _attributes_of(value)
    layers: Any = attributes.get("_modules")
    for holder in (attributes, layers if issubclass(type(layers), dict) else {}):
        for key, member in list(itertools.islice(dict.items(holder), _MOST_MEMBERS)):
            if type(key) is str and key.isidentifier() and (name == "self" or key[0] != "_"):
                yield f"{name}.{key}", member


def _attributes_of(value: object) -> dict[str, Any]:
    """An ordinary object's attributes. None of its own code is run, as a proxy's would be."""
    if type(value) is SimpleNamespace:
        return vars(value)
    for kind in _bases_of(type(value)):
        if (descriptor := _variables_of(kind).get("__dict__")) is not None:
            is_ordinary = type(descriptor) is GetSetDescriptorType and _flags_of(kind) & _HEAP_TYPE
            attributes = descriptor.__get__(value) if is_ordinary else None
            return attributes if type(attributes) is dict else {}
    return {}


def _end_of_call(frame: FrameType) -> tuple[int, int] | None:
    """The line and the byte at which the running call ends. Python tells from 3.11 on."""
    positions: Any = getattr(frame.f_code, "co_positions", tuple)()
    place = next(itertools.islice(positions, frame.f_lasti // 2, None), None)
    return (place[1], place[3]) if place and None not in place else None
