"""`--call FILE.py:FUNCTION`, or `--call MODULE:FUNCTION`."""

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any

from ..protocol import RefusalError
from ..session import Session
from . import Render, bind

_USAGE = "write the target as FILE.py:FUNCTION"


def load(session: Session, target: str, texts: dict[str, str]) -> Render:
    place, _, name = target.rpartition(":")
    # A script may parse its command line as it is imported.
    sys.argv = [place]
    module = _import_file(place) if place.endswith(".py") else _import_module(place)
    try:
        function = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        functions = {key: it for key, it in vars(module).items() if callable(it)}
        homes = {key: getattr(it, "__module__", None) for key, it in functions.items()}
        own = ", ".join(key for key, home in homes.items() if home == module.__name__)
        raise RefusalError(f"{place} has no `{name}`; it has: {own or 'no function'}") from None
    if not callable(function):
        raise RefusalError(f"`{name}` in {place} cannot be called; name a function")
    return bind(session, function, texts)


def _import_file(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    name = os.path.basename(path).removesuffix(".py")
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(path))
    if not spec or not spec.loader or not os.path.isfile(path):
        raise RefusalError(f"{path} does not exist; {_USAGE}")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as missing:
        if not f"{name}.".startswith(f"{missing.name}."):
            raise
        raise RefusalError(f"there is no module {name}; {_USAGE}") from None
