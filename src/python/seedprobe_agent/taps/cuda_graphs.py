"""The tap for CUDA graphs. A replay dispatches no op, but it moves each generator that the capture
used, and so is one draw from each. The draws of one generator in a graph cannot be told apart."""

from __future__ import annotations

import os
import weakref
from typing import Any, ClassVar, NamedTuple

from ..hooks import Function
from ..recorder import Tracked
from ..session import Watcher
from .philox import Move, record_moves
from .tensors import torch

# What `--trust` takes for whatever is not known of a graph.
_TRUSTED_AS = "cuda-graph"
# The native classes behind `torch.cuda.CUDAGraph` and `torch.accelerator.Graph`.
_GRAPH_CLASSES = ("_CUDAGraph", "_acceleratorGraph")
# How many values a replay is taken to draw, if no captured op says.
_UNKNOWN_SIZE = 1024


class CapturedDraw(NamedTuple):
    # The fields of its chain's event, which a later session reports again.
    chain: dict[str, Any]
    op: str
    values: int


class Capture:
    """What one graph may draw."""

    def __init__(self, beginning: dict[str, Any]) -> None:
        # The fields of the chain that began the capture.
        self.beginning = beginning
        self.switches_generators = False
        # By its native address: each generator, and its draws. A kernel that is no op may use any.
        self.generators: dict[int, tuple[Any, list[CapturedDraw]]] = {}
        self.draws_of(torch.cuda.default_generators[torch.cuda.current_device()])

    def draws_of(self, own: Any) -> list[CapturedDraw]:
        return self.generators.setdefault(own._cdata, (own, []))[1]


class CudaGraphs(Watcher):
    # A graph outlasts the session that captured it.
    _captures: ClassVar[weakref.WeakKeyDictionary[Any, Capture]] = weakref.WeakKeyDictionary()

    def start(self) -> None:
        self._under_way: Capture | None = None
        # The GPUs' generators that this session has seen seeded, by their native addresses.
        self._seeded: dict[int, Any] = {}
        methods: dict[str, Function] = {
            "capture_begin": CudaGraphs._begin,
            "replay": CudaGraphs._replay,
        }
        for kind in filter(None, (getattr(torch._C, name, None) for name in _GRAPH_CLASSES)):
            for name in methods.keys() & vars(kind).keys():
                self.intercept(kind, name, methods[name])
            for name in ("capture_end", "capture_end_pre"):
                self.before_call(kind, name, CudaGraphs._end)

    def note_draw(self, own: Any, op: str, values: int) -> None:
        """Adds a draw to the graph that is being captured."""
        if self._under_way is None:
            return self.note_unseen("a CUDA graph that native code captures")
        self._under_way.draws_of(own).append(CapturedDraw(self._chain_here(), op, values))

    def note_switch(self) -> None:
        """Notes that a generator in that graph now draws from another's state."""
        if self._under_way is not None:
            self._under_way.switches_generators = True

    def note_seeding(self, own: Any) -> None:
        self._seeded[own._cdata] = own

    def note_unseen(self, what: str) -> None:
        self.events.unseen(what, _TRUSTED_AS)

    def _chain_here(self) -> dict[str, Any]:
        return self.chains.reported[self.chains.here()]

    def _begin(self, real: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = real(graph, *args, **kwargs)
        if torch.cuda.is_initialized():
            self._under_way = self._captures[graph] = Capture(self._chain_here())
        return result

    def _end(self, /, *_: object, **__: object) -> None:
        self._under_way = None

    def _replay(self, real: Function, graph: Any) -> Any:
        if not torch.cuda.is_initialized():
            return real(graph)
        capture = self._captures.get(graph) or self._guess()
        if capture.switches_generators:
            what = "other values for a CUDA graph that switches between generators"
            self.events.emit_once("untried", what=what, name=_TRUSTED_AS)
        all_draws = list(capture.generators.values())
        moves = [self._move_for(own, draws, capture) for own, draws in all_draws]
        result, replaced = record_moves(self, moves, lambda: real(graph))
        for move, (_, draws), tracked in zip(moves, all_draws, replaced):
            if tracked:
                self._report_limits(move, draws, tracked)
        return result

    def _guess(self) -> Capture:
        """What a graph may draw from, if its capture was not watched."""
        capture = Capture(self._chain_here())
        self.note_unseen("a CUDA graph that was captured unwatched")
        for own in self._seeded.values():
            capture.draws_of(own)
        return capture

    def _move_for(self, own: Any, draws: list[CapturedDraw], capture: Capture) -> Move:
        """A generator's draws as one. If they are at several lines, none is to blame alone,
        so it has the line of the capture."""
        values = sum(draw.values for draw in draws) or _UNKNOWN_SIZE
        if len(_lines_of(draws)) == 1:
            return Move(own, self.chains.adopt(draws[0].chain), draws[0].op, values)
        return Move(own, self.chains.adopt(capture.beginning), "CUDA graph", values)

    def _report_limits(self, move: Move, draws: list[CapturedDraw], tracked: Tracked) -> None:
        """Says what other values for a whole replay leave open."""
        lines = _lines_of(draws)
        noise = f"the noise at {' and '.join(lines)} in a CUDA graph" if lines else "a CUDA graph"
        wanted = self.recorder.replacements.values_for(tracked.stream, move.chain, tracked.entropy)
        if tracked.entropy:
            self.events.emit_once("untried", what=f"rare values of {noise}", name=_TRUSTED_AS)
        elif wanted["pick"] != "any":
            self.note_unseen(f"rare values of {noise}")
        if len(lines) > 1:
            message = f"which of the draws at {' and '.join(lines)} matters, as one graph has them"
            self.events.emit_once("untested", message=message)


def _lines_of(draws: list[CapturedDraw]) -> list[str]:
    innermost = (site for draw in draws for site in draw.chain["sites"][:1])
    places = sorted({(os.path.basename(site["file"]), site["line"]) for site in innermost})
    return [f"{file}:{line}" for file, line in places]
