"""Tells the files of installed packages and of the standard library from the user's own."""

import contextlib
import functools
import os
import sys
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from .hooks import NativeStandIn, unrecorded

# How the paths of the agent's own files begin. Its package may be installed among others.
_PACKAGE = os.path.dirname(__file__)
AGENT_FILES = (_PACKAGE + os.sep, os.path.join(os.path.dirname(_PACKAGE), "sitecustomize.py"))
STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_RUNNERS_OF_NODES = (
    "main.py",
    "execution.py",
    "comfy_execution/",
    "comfy_api/internal/",
    "comfy_api/latest/_io.py",
)


@functools.cache
def is_library(file: str) -> bool:
    """Whether pip or its like installed a file, in whatever folder, or it is ComfyUI's own."""
    is_in_packages = "/site-packages/" in file or "/dist-packages/" in file
    return is_in_packages or is_comfyuis(file) or bool(installed_with(file))


@functools.cache
def runs_nodes(file: str) -> bool:
    """Whether a file is of the part of ComfyUI that calls its nodes."""
    folder = os.environ.get("SEEDPROBE_COMFYUI", "")
    return is_comfyuis(file) and os.path.relpath(file, folder).startswith(_RUNNERS_OF_NODES)


def is_comfyuis(file: str) -> bool:
    """Whether a file is of ComfyUI itself, which runs from a checkout like its user's code."""
    folder = os.environ.get("SEEDPROBE_COMFYUI")
    is_within = folder and os.path.abspath(file).startswith(folder + os.sep) and file[:1] != "<"
    return (
        bool(is_within)
        and "/custom_nodes/" not in file
        and "-packages/" not in file
        and not is_standard(file)
    )


def is_standard(file: str) -> bool:
    # A virtual environment's packages may lie within the standard library's folder.
    return file.startswith(STANDARD_FOLDER) and "-packages/" not in file


def is_pythons(file: str) -> bool:
    """Whether code is from a standard file, or is frozen into Python itself."""
    return is_standard(file) or file.startswith("<frozen")


def is_stand_in(value: object) -> bool:
    """Whether it is what the agent has put in place of a function or a method."""
    function = value.__func__ if type(value) is MethodType else value
    if type(function) is not FunctionType:
        return type(value) is NativeStandIn
    is_agents = function.__code__.co_filename.startswith(AGENT_FILES)
    return is_agents and hasattr(function, "__wrapped__")


def variables_of(module: object) -> dict[str, Any]:
    """A module's variables. `vars` would wake one that loads lazily."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def loaded_modules() -> dict[str, dict[str, Any]]:
    """The variables of each loaded module."""
    return {name: variables_of(module) for name, module in list(sys.modules.items())}


def module_files() -> dict[str, str]:
    """The file of each loaded module that has one."""
    files = {}
    for name, module in list(sys.modules.items()):
        if isinstance(file := variables_of(module).get("__file__"), str):
            files[name] = _as_first_seen(file)
    return files


# The absolute path of a module's file, which stays right if the program changes its folder. Each
# session asks for thousands.
_as_first_seen = functools.cache(os.path.abspath)


def users_files() -> set[str]:
    """The files of the loaded modules that are not installed, standard or the agent's."""
    files = (it for it in module_files().values() if not it.startswith(AGENT_FILES))
    return {it for it in files if not is_library(it) and not is_standard(it)}


def top_module(file: str) -> tuple[str, str]:
    """The deepest folder on the path that holds a file, and the top-level module that it is in."""
    folders = (os.path.abspath(it) for it in sys.path if isinstance(it, str))
    folder = max((it for it in folders if file.startswith(it + os.sep)), key=len, default="")
    folder = folder or os.path.dirname(file)
    return folder, file[len(folder) + 1 :].split(os.sep)[0].split(".")[0]


def installed_with(file: str) -> set[str]:
    """The top-level modules of the package that installed a file, if one did."""
    if not os.path.isabs(file) or is_standard(file):
        return set()
    folder, module = top_module(file)
    return next((it.top_modules for it in _packages_in(folder) if module in it.top_modules), set())


class _Package(NamedTuple):
    name: str
    version: str
    top_modules: set[str]
    # Its `.dist-info` folder.
    info: str


def packages() -> dict[str, str]:
    """The version of each imported package. One that pip did not install gives its own."""
    modules, used = loaded_modules(), _imported_packages()
    found = {package.name: package.version for package in reversed(used)}
    for name in _public_modules().difference(*(package.top_modules for package in used)):
        variables = modules.get(name, {})
        own, file = variables.get("__version__"), variables.get("__file__")
        if isinstance(own, str) and isinstance(file, str) and not is_standard(file):
            found.setdefault(name, own)
    return found


def package_files() -> list[str]:
    """For each imported package, a file that changes or goes when the package is upgraded."""
    return [os.path.abspath(os.path.join(it.info, "METADATA")) for it in _imported_packages()]


def _public_modules() -> set[str]:
    return {name for name in list(sys.modules) if "." not in name and not name.startswith("_")}


def _imported_packages() -> list[_Package]:
    public = _public_modules()
    return [it for folder in sys.path for it in _packages_in(folder) if it.top_modules & public]


@functools.cache
@unrecorded
def _packages_in(folder: str) -> list[_Package]:
    """The packages that are installed in a folder. `importlib.metadata` takes far longer."""
    found = []
    with contextlib.suppress(OSError, TypeError):
        for entry in sorted(it for it in os.listdir(folder or ".") if it.endswith(".dist-info")):
            name, _, version = entry.removesuffix(".dist-info").rpartition("-")
            info = os.path.join(folder, entry)
            tops = {name.lower(), *_modules_of(info)}
            found.append(_Package(name.lower().replace("_", "-"), version, tops, info))
    return found


def _modules_of(info: str) -> set[str]:
    for path in (os.path.join(info, it) for it in ("top_level.txt", "RECORD")):
        with contextlib.suppress(OSError), open(path, errors="replace") as lines:
            return {line.split("/")[0].split(".")[0].strip() for line in lines}
    return set()
