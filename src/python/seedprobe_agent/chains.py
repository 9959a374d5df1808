"""Call chains: the lines of the program that led to a draw or a seeding."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import linecache
import operator
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from . import scopes
from .installed import AGENT_FILES, is_library, is_pythons, runs_nodes
from .local_variables import local_variable
from .protocol import EventLog, digest


class Site(NamedTuple):
    """One line of a chain."""

    file: str
    line: int
    # In bytes, from 1.
    column: int | None
    function: str
    text: str | None
    library: bool
    has_generator: bool = False
    # Whether it only passes on the `generator=None` that its function was given.
    forwards_none: bool = False


# The files of code that torch generates, which has no module of its own.
_GENERATED = re.compile(r"<eval_with_key|.*-packages/torch/")
_LIBRARIES_OF_ARRAYS = ("torch", "numpy", "jax", "jaxlib", "keras", "flax", "mlx", "onnxruntime")
# A program with more chains than this has most of them in the layers of a model.
_MOST_CHAINS_WITH_SCOPES = 400
# The agent's packages that stand between a draw and the program.
_INNER = (__package__, f"{__package__}.taps")


# Where the agent was called by a program that it then watches: the frame at which chains end.
boundary: FrameType | None = None


class Chains:
    """The chains of one trial. Each has an id that is the same in every trial."""

    def __init__(self, events: EventLog, nodes: Sequence[dict[str, str]] = ()) -> None:
        self._events, self._nodes = events, {it["id"]: it for it in nodes}
        # By id, the fields of each one's event.
        self.reported: dict[str, dict[str, Any]] = {}
        self._ids: dict[object, str] = {}
        # By the instruction that each frame is at: their code, and the chain, when last seen there.
        self._by_steps: dict[object, tuple[list[CodeType], str]] = {}
        # By id: whether a chain's draws are `noise`, `weights` or `setup`.
        self.roles: dict[str, str] = {}
        # By id, the innermost line of each chain that is `setup` only for a library's import.
        self.import_lines: dict[str, tuple[str, int]] = {}
        # The lines of an exported program's running op, which has no frames. Innermost first.
        self.exported_sites: tuple[Site, ...] = ()
        # Describes the variables of a frame, in a trial that reports those.
        self.scope_of: Callable[[FrameType], dict[str, Any]] | None = None
        self._scopes_left = _MOST_CHAINS_WITH_SCOPES

    def here(self, api: str | None = None, own_frames: int = 0) -> str:
        """The id of the chain that is running now. `own_frames` are known to be the agent's."""
        if self.exported_sites:
            return self.of(callers(), api)
        # Each read of `f_code` runs the audit hook, and a line's number is slow to work out. So a
        # known chain is found with few of the first, and none of the second.
        frame: Any = sys._getframe(own_frames).f_back
        while frame and frame is not boundary and frame.f_globals.get("__package__") in _INNER:
            frame = frame.f_back
        codes: list[CodeType] = []
        steps: list[object] = [api, running_node() if self._nodes else ()]
        while frame and frame is not boundary:
            codes.append(frame.f_code)
            steps.append(frame.f_lasti)
            frame = frame.f_back
        known = self._by_steps.get(key := tuple(steps))
        if not known or not all(map(operator.is_, known[0], codes)):
            known = self._by_steps[key] = codes, self.of(callers(), api)
        return known[1]

    def at(self, site: Site, node: tuple[str, ...]) -> str:
        """The id of a chain of one line, at which nothing is drawn."""
        chain = digest(site[:3])
        fields = {"id": chain, "api": None, "role": "noise", "sites": [site._asdict()]}
        self.report(fields | self._described(node))
        return chain

    def of(self, frames: list[FrameType], api: str | None = None, role: str | None = None) -> str:
        """The id of the chain of these frames, which is reported when it is first seen.

        `role` is given where the values are known to be weights, or to be a library's own business.
        """
        places = [(it.f_code.co_filename, it.f_lineno, it.f_lasti) for it in frames]
        node = running_node() if self._nodes else ()
        key = (api, role, node, self.exported_sites, *places)
        if (chain := self._ids.get(key)) is None:
            own = [frame for frame in frames if not is_machinery(frame)]
            helpers = _count_helpers(own) if own and own[0] is frames[0] else 0
            sites = [*self.exported_sites]
            sites += (site_of(frame, at < helpers) for at, frame in enumerate(own))
            is_own_business = role == "setup" or _is_for_a_library(frames) or is_compiling(frames)
            at_import = not is_own_business and is_importing(frames)
            role = role or ("weights" if _seeds_an_initialiser(frames) else None)
            role = "setup" if is_own_business or at_import else role or "noise"
            api = api or _api(frames, sites)
            kind = "import" if at_import else role
            chain = self._ids[key] = digest([site[:3] for site in sites], api, kind, *node)
            self.roles[chain] = role
            described = [site._asdict() for site in sites]
            fields: dict[str, Any] = {"id": chain, "api": api, "role": role, "sites": described}
            if self.scope_of and self._scopes_left and role == "noise" and not self.exported_sites:
                self._scopes_left -= 1
                fields["scopes"] = [self.scope_of(frame) for frame in own]
            if at_import:
                fields["at_import"] = True
                self.import_lines[chain] = sites[0][:2] if sites else places[0][:2]
            self.report(fields | self._described(node))
        return chain

    def _described(self, node: tuple[str, ...]) -> dict[str, Any]:
        return {"node": self._nodes.get(node[0])} if node else {}

    def adopt(self, fields: dict[str, Any]) -> str:
        """The id of a chain that an earlier session may have reported, with these fields."""
        if fields["id"] not in self.reported:
            self.report(fields)
        self.roles[fields["id"]] = fields["role"]
        return str(fields["id"])

    def report(self, fields: dict[str, Any]) -> None:
        self.reported[fields["id"]] = fields
        self._events.emit("chain", **fields)


def running_node() -> tuple[str, ...]:
    """The id of the node of a workflow that ComfyUI is running, if there is one."""
    utils = sys.modules.get("comfy_execution.utils")
    context: Any = getattr(utils, "get_executing_context", bool)()
    # A node that expands into others gives them ids that begin with its own and a dot.
    return (str(context.node_id).partition(".")[0],) if context else ()


def callers() -> list[FrameType]:
    """The running frames, innermost first, without the agent's own."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame is not boundary:
        if not frame.f_code.co_filename.startswith(AGENT_FILES):
            frames.append(frame)
        frame = frame.f_back
    return frames


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_machinery(frame: FrameType) -> bool:
    """Whether a frame is of a library of arrays, the standard library or ComfyUI's loop over its
    nodes, which are never to blame."""
    file = frame.f_code.co_filename
    package = module_of(frame).partition(".")[0]
    is_of_arrays = package in _LIBRARIES_OF_ARRAYS or bool(_GENERATED.match(file))
    return is_of_arrays or is_pythons(file) or runs_nodes(file)


def is_users(frame: FrameType) -> bool:
    return not is_machinery(frame) and not is_library(frame.f_code.co_filename)


def site_at(file: str, line: int, function: str, column: int | None = None) -> Site:
    file = file if file.startswith("<") else os.path.abspath(file)
    text = linecache.getline(file, line).rstrip("\n") or None
    return Site(_cell_name(file) or file, line, column, function, text, is_library(file))


def _cell_name(file: str) -> str | None:
    """What a notebook calls the cell that it keeps under this file's name, if it is one."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", bool)()
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(file)
    return None if number is None else f"<cell {number}>"


def site_of(frame: FrameType, forwards_none: bool = False) -> Site:
    code, column = frame.f_code, None
    if hasattr(code, "co_positions"):
        place = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None), None)
        if place and place[0] == frame.f_lineno and place[2] is not None:
            column = place[2] + 1
    site = site_at(code.co_filename, frame.f_lineno or 0, code.co_name, column)
    takes_one = "generator" in code.co_varnames + code.co_cellvars
    has_generator = takes_one and local_variable(frame, "generator") is not None
    return site._replace(has_generator=has_generator, forwards_none=forwards_none)


def _api(frames: list[FrameType], sites: list[Site]) -> str | None:
    """The torch function that drew, where the dispatcher knows only the op that it ended in."""
    if frames and module_of(frames[0]).startswith("torch."):
        function = frames[0].f_code.co_name
        if function.startswith("_"):
            return None
        return module_of(frames[0]).rpartition(".")[2] if function == "forward" else function
    if not sites or not sites[0].text or not sites[0].column:
        return None
    call = re.match(rb"(\w+)(?:\.\w+)*\(", sites[0].text.encode()[sites[0].column - 1 :])
    if not call:
        return None
    # A function or a module of torch's may have been imported under any name.
    head = frames[0].f_globals.get(call[1].decode()) if frames else None
    home = head.__module__ if isinstance(head, BuiltinFunctionType) else None
    home = head.__name__ if isinstance(head, ModuleType) else home
    is_torchs = call[1] in (b"torch", b"F") or (home or "").partition(".")[0] == "torch"
    name = head.__name__ if isinstance(head, BuiltinFunctionType) else call[0][:-1].decode()
    return name.rpartition(".")[2] if is_torchs else None


def is_setup(frames: list[FrameType]) -> bool:
    """Whether an installed library is being imported, or a compiler is at work."""
    return is_importing(frames) or is_compiling(frames)


def is_importing(frames: list[FrameType]) -> bool:
    """Whether an installed library is being imported, with no line of the user's inside that."""
    below_user = itertools.takewhile(lambda frame: not is_users(frame), frames)
    modules = (module_of(it) for it in below_user if it.f_code.co_name == "<module>")
    return any(module not in ("__main__", "__mp_main__") for module in modules)


def is_compiling(frames: list[FrameType]) -> bool:
    """Whether a compiler is at work. It draws for itself, and puts back the state that it found."""
    context = getattr(sys.modules.get("torch._guards"), "TracingContext", None)
    is_tracing = getattr(context, "try_get", bool)()
    # The compiler's own import is an import like any other.
    running = (module_of(it) for it in frames if it.f_code.co_name != "<module>")
    return bool(is_tracing) or "torch._dynamo.convert_frame" in running


def _is_for_a_library(frames: list[FrameType]) -> bool:
    """Whether a draw is a DataLoader's seed for its workers, or the input on which diffusers tries
    xformers. Each is made whatever the program renders."""
    module, function = (module_of(frames[0]), frames[0].f_code.co_name) if frames else ("", "")
    tries_xformers = function == "set_use_memory_efficient_attention_xformers"
    return module == "torch.utils.data.dataloader" or (
        module.startswith("diffusers.") and tries_xformers
    )


def _seeds_an_initialiser(frames: list[FrameType]) -> bool:
    """Whether a draw is the seed that Keras gives the initialiser of one of its own layers."""
    modules = [module_of(frame) for frame in itertools.takewhile(is_machinery, frames)]
    return "keras.src.initializers.random_initializers" in modules and any(
        module.startswith("keras.src.layers.") for module in modules
    )


def _count_helpers(frames: list[FrameType]) -> int:
    """How many of the innermost frames pass on, as the generator, a parameter that is None.
    Such a helper is not at fault, so a finding points at the line that called it."""
    keyword, place = "generator", None
    for count, frame in enumerate(frames):
        code = frame.f_code
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        unset = [name for name in names if local_variable(frame, name, 0) is None]
        rest = len(names) + bool(code.co_flags & inspect.CO_VARARGS)
        own_keywords = code.co_varnames[rest] if code.co_flags & inspect.CO_VARKEYWORDS else None
        if not unset and not (own_keywords and count):
            return count
        for name, is_unpacked in _passed(frame, keyword, place):
            if not is_unpacked and name in unset:
                # A method's caller does not write its first argument.
                is_method = hasattr(type(local_variable(frame, names[0])), code.co_name)
                keyword, place = name, names.index(name) - is_method
                break
            if is_unpacked and name == own_keywords and count:
                break
            passed = local_variable(frame, name) if is_unpacked else None
            if isinstance(passed, dict) and passed.get(keyword, 0) is None and keyword in unset:
                place = None
                break
        else:
            return count
    return len(frames)


def _passed(frame: FrameType, keyword: str, place: int | None) -> Iterator[tuple[str, bool]]:
    """The variables that a running call may pass as the generator, and whether each has `**`."""
    for call in _calls_in(frame.f_code.co_filename):
        if call.lineno <= frame.f_lineno <= (call.end_lineno or call.lineno):
            given = [(it.value, not it.arg) for it in call.keywords if it.arg in (keyword, None)]
            if place is not None and 0 <= place < len(call.args):
                given.append((call.args[place], False))
            yield from ((it.id, starred) for it, starred in given if isinstance(it, ast.Name))


def site_that_made(is_wanted: Callable[[object], bool], class_name: str) -> Site | None:
    """The line that assigns a new object of a class to a variable which holds the wanted one. It
    is for a class whose constructor is native, so that no hook sees it called."""
    for frame in itertools.filterfalse(is_machinery, callers()):
        file = frame.f_code.co_filename
        held = {name for name, member in scopes.reachable_from(frame) if is_wanted(member)}
        assignments = [
            node
            for node in _nodes_in(file)
            if isinstance(node, ast.Assign)
            and isinstance(node.value, ast.Call)
            and ast.unparse(node.value.func).rpartition(".")[2] == class_name
            and ast.unparse(node.targets[0]) in held
        ]
        earlier = [node for node in assignments if node.lineno <= frame.f_lineno]
        if assignments:
            call = max(earlier or assignments, key=lambda node: node.lineno).value
            return site_at(file, call.lineno, frame.f_code.co_name, call.col_offset + 1)
    return None


def _calls_in(file: str) -> Iterator[ast.Call]:
    return (node for node in _nodes_in(file) if isinstance(node, ast.Call))


def _nodes_in(file: str) -> list[ast.AST]:
    return _calls_and_assignments("".join(linecache.getlines(file)))


@functools.cache
def _calls_and_assignments(source: str) -> list[ast.AST]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Call, ast.Assign))]
