"""The functions through which a program reaches files, and the way to stand in for Python's own."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .hooks import Function, this_thread, uncompiled
from .installed import variables_of
from .session import Session

# The functions that open a file in native code, where no audit hook runs, after their modules.
NATIVE_READERS = (
    ("cv2", "imread"),
    ("safetensors.numpy", "load_file"),
    ("safetensors.torch", "load_file"),
    ("torch", "UntypedStorage.from_file"),
    ("torch", "_C.import_ir_module"),
)
# The same for writing, each with the place and the keyword of the file's name.
NATIVE_WRITERS = (
    ("cv2", "imwrite", 0, "filename"),
    ("safetensors.numpy", "save_file", 1, "filename"),
    ("safetensors.torch", "save_file", 1, "filename"),
    ("torch", "save", 1, "f"),
    ("torch", "serialization.save", 1, "f"),
    ("torch", "jit.save", 1, "f"),
)
# The standard modules and classes that take a function as they load, in some release of Python.
_HOLDERS = """
    bz2 tarfile tokenize pathlib:_NormalAccessor glob:_Globber glob:_StringGlobber
"""


def owner_and_name(module: object, path: str) -> tuple[Any, str]:
    """What holds the function at a dotted path within a module, and under which name."""
    *owners, name = path.split(".")
    return functools.reduce(getattr, owners, module), name


class FileFunction:
    """Hands each of the program's calls of a native function to `handler(real, *args, **kwargs)`.

    It equals the real one, which `shutil` looks for in `os.supports_dir_fd` and its like.
    """

    def __init__(self, module: str, name: str, real: Function, handler: Function) -> None:
        self.__wrapped__, self._handler = real, handler
        self.__module__ = module
        self.__name__ = self.__qualname__ = name

    @uncompiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if this_thread.is_in_agent:
            return self.__wrapped__(*args, **kwargs)
        return self._handler(self.__wrapped__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> str:
        return self.__name__


# Every session gets the same one, so that one which the program kept can be pickled.
_file_function = functools.cache(FileFunction)


def replace(session: Session, module: Any, name: str, handler: Function) -> None:
    """Replaces one of Python's own functions, but not where imports use it."""
    real = getattr(module, name)
    stand_in = _file_function(module.__name__, name, real, handler)
    session.patch(module, name, stand_in, everywhere=False)
    for holder in _HOLDERS.split():
        home, _, kind = holder.partition(":")
        owner = variables_of(sys.modules.get(home)).get(kind) if kind else sys.modules.get(home)
        for held_as, value in list(vars(owner).items()) if owner else ():
            if getattr(value, "__func__", value) is real:
                session.patch(owner, held_as, stand_in, everywhere=False)
