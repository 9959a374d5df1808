"""The tap for CUDA graphs. A replay dispatches no op, but it moves each generator that the capture
used, and so is one draw from each. The draws of one generator in a graph cannot be told apart."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar, NamedTuple

from ..hooks import Function
from ..protocol import MOST_VALUES_OF_A_CHOICE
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
        self.beginning = beginning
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
            return self.note_unwatched("a CUDA graph that native code captures")
        self._under_way.draws_of(own).append(CapturedDraw(self._chain_here(), op, values))

    def note_unwatched(self, what: str) -> None:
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
        if (capture := self._captures.get(graph)) is None:
            # Its own generators, if it has any, are out of reach.
            self.note_unwatched("a CUDA graph that was captured unwatched")
            capture = Capture(self._chain_here())
        all_draws = list(capture.generators.values())
        moves = [self._move_for(own, draws, capture) for own, draws in all_draws]
        result, replaced = record_moves(self, moves, lambda: real(graph))
        for (_, draws), tracked in zip(all_draws, replaced):
            if tracked:
                self._report_limits(draws, is_unseeded=tracked.entropy)
        return result

    def _move_for(self, own: Any, draws: list[CapturedDraw], capture: Capture) -> Move:
        """The largest of a generator's draws stands for them all."""
        unknown = CapturedDraw(capture.beginning, "CUDA graph", _UNKNOWN_SIZE)
        largest = max(draws, key=lambda draw: draw.values, default=unknown)
        values = sum(draw.values for draw in draws) or largest.values
        return Move(own, self.chains.adopt(largest.chain), largest.op, values)

    def _report_limits(self, draws: list[CapturedDraw], is_unseeded: bool) -> None:
        """Says what other values for a whole replay leave open."""
        for draw in draws:
            if is_unseeded and draw.values <= MOST_VALUES_OF_A_CHOICE:
                self.events.emit_once("graph_choice", chain=self.chains.adopt(draw.chain))
        innermost = (site for draw in draws for site in draw.chain["sites"][:1])
        lines = sorted({(site["file"].rpartition("/")[2], site["line"]) for site in innermost})
        if len(lines) > 1:
            places = " and ".join(f"{file}:{line}" for file, line in lines)
            message = f"which of the draws at {places} matters, as one CUDA graph makes them all"
            self.events.emit_once("untested", message=message)
