"""The tap for ONNX Runtime. Each run of a session is one draw of each of its random nodes.

A draw's chain is that of the line which made the session, since that is where a node takes its
seed. Where the plan replaces a draw, the session's twin runs in its place.
"""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any, ClassVar, NamedTuple

from ..hooks import Function, this_thread, uncompiled, unrecorded
from ..picks import Redraw
from ..recorder import Tracked
from ..session import Watcher
from . import onnx_graph, onnx_twins
from .onnx_generators import GLOBAL, NodeGenerator
from .onnx_graph import Attributes, RandomNode
from .onnx_twins import Recipe

onnxruntime: Any = sys.modules["onnxruntime"]

# The providers that run on NVIDIA's GPUs.
_GPU_PROVIDERS = (
    "CUDAExecutionProvider",
    "TensorrtExecutionProvider",
    "NvTensorRTRTXExecutionProvider",
)
_TRUSTED_AS = "onnxruntime"


class Model(NamedTuple):
    """What is known of one native session, which may outlast a trial."""

    recipe: Recipe
    generators: list[NodeGenerator]
    doubt: str | None
    # The global seed as it was made.
    global_seed: int
    # The plan of the trial that saw it made, and whether the renderer was loading then.
    trial: str | None
    is_from_loading: bool


class Draw(NamedTuple):
    """One node's part in a run."""

    source: NodeGenerator
    stream: str
    # The generator's state before it.
    state: str
    redraw: Redraw | None


class Twin(NamedTuple):
    """The native session that runs for another, if one could be made, and the draws it replaces."""

    native: Any
    replaced: list[object]


_models: weakref.WeakKeyDictionary[Any, Model] = weakref.WeakKeyDictionary()


class OnnxRandom(Watcher):
    # In the user's own process: seedprobe's process for the check that last saw `set_seed`.
    _seeded_under: ClassVar[int | None] = None

    def start(self) -> None:
        self._twins: weakref.WeakKeyDictionary[Any, Twin] = weakref.WeakKeyDictionary()
        self.session.undo.callback(self._twins.clear)
        wrapper, library = onnxruntime.InferenceSession, onnxruntime.capi._pybind_state
        for name in (name for name in dir(wrapper) if name.startswith("run")):
            self.before_call(wrapper, name, OnnxRandom._meet_wrapper)
        for name, real in list(vars(library.InferenceSession).items()):
            if name.startswith("run"):
                self.session.patch(library.InferenceSession, name, _running(name, real.__func__))
        self.intercept(wrapper, "_create_inference_session", OnnxRandom._create)
        self.intercept(onnxruntime, "set_seed", OnnxRandom._seed)
        self.session.rebind(library.__name__)
        if self.session.is_attached and self._seeded_under == self.plan.probe_pid:
            # What one call has set must not pass for a seeding in the next.
            GLOBAL.renew()
        elif self.session.is_attached:
            GLOBAL.forget()
        self.recorder.before_draw(GLOBAL.generator)
        self.recorder.meet_global(GLOBAL.generator)

    def _seed(self, real: Function, /, *args: Any, **kwargs: Any) -> None:
        self.recorder.before_seeding(GLOBAL.generator)
        real(*args, **kwargs)
        [seed] = map(int, (*args, *kwargs.values()))
        GLOBAL.note(seed)
        self.recorder.begin_stream(GLOBAL.generator, self.recorder.seeding_here(seed))
        if self.session.is_attached and self.recorder.rewinds is not None:
            OnnxRandom._seeded_under = self.plan.probe_pid
            self.recorder.rewinds[GLOBAL] = GLOBAL.renew

    def _create(self, real: Function, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
        real(wrapper, *args, **kwargs)
        disabled = args[2] if len(args) > 2 else kwargs.get("disabled_optimizers")
        model = _models[wrapper._sess] = self._read(Recipe.of(wrapper, disabled), self.plan.path)
        for source in (source for source in model.generators if not source.is_global):
            if source.node.seed is None:
                # With one number for both, a second `set_seed` is seen to overwrite the node's.
                giver = self.recorder.catch_up(GLOBAL.generator)
                seeding, number = giver.seeding, giver.number
            else:
                seeding, number = self.recorder.seeding_here(_whole(source.node.seed)), 0
            source.take_seed(seeding, self.chains.reported.get(seeding.chain or ""))
            self._begin_stream(source, number)

    def _meet_wrapper(self, wrapper: Any, /, *_: object, **__: object) -> None:
        """Reads a session that was made unobserved, whose draws then have the line of this run."""
        if wrapper._sess not in _models:
            _models[wrapper._sess] = self._read(Recipe.of(wrapper), None)
        if provider := next(
            (name for name in wrapper.get_providers() if name in _GPU_PROVIDERS), None
        ):
            options = wrapper.get_provider_options().get(provider, {})
            self.process.other_gpu = int(options.get("device_id", 0))

    def _read(self, recipe: Recipe, trial: str | None) -> Model:
        nodes, doubt = onnx_graph.read(recipe.model)
        is_on_cuda = "CUDAExecutionProvider" in recipe.providers
        chains = (self.chains.reported[self.chains.here(_api_of(node))] for node in nodes)
        generators = [NodeGenerator(node, is_on_cuda, chain) for node, chain in zip(nodes, chains)]
        return Model(recipe, generators, doubt, GLOBAL.seed, trial, self.process.is_loading())

    def _track(self, source: NodeGenerator) -> Tracked:
        if source.is_global:
            return self.recorder.catch_up(GLOBAL.generator)
        if self.recorder.knows(source):
            return self.recorder.catch_up(source.generator())
        return self._begin_stream(source)

    def _begin_stream(self, source: NodeGenerator, number: int = 0) -> Tracked:
        if source.seeding_chain:
            self.chains.adopt(source.seeding_chain)
        generator, place = source.generator(), source.chain["id"]
        return self.recorder.begin_stream(
            generator, source.seeding, place, source.is_entropy, number=number
        )

    @unrecorded
    def before_run(self, native: Any, feed: object) -> tuple[Any, bool]:
        """Records a run's draws. Gives the session that is to run, and whether the program's own
        should too, to leave the global generator where the true draws would."""
        if (model := _models.get(native)) is None:
            self.events.unseen("an ONNX graph", _TRUSTED_AS)
            return native, False
        if model.doubt:
            self.events.unseen(model.doubt, _TRUSTED_AS)
        sources = [source for source in model.generators if _is_on(source.node, feed)]
        if not sources:
            return native, False
        if others := [
            name for name in model.recipe.providers if name not in onnx_twins.PLAIN_PROVIDERS
        ]:
            self.events.unseen(f"{sources[0].generator().name} under {others[0]}")
            return native, False
        if self.plan.stays and not self.session.is_attached and model.is_from_loading:
            self.events.emit_once("unrewindable")
        self.recorder.reorder_threads(GLOBAL if sources[0].is_global else sources[0])
        is_global_unused = not GLOBAL.runs
        draws = [self._record(source, model) for source in sources]
        twin = self._twin_for(native, model, draws, is_global_unused)
        if twin is None:
            return native, False
        of_global = [draw.redraw is not None for draw in draws if draw.source.is_global]
        return twin, bool(of_global) and all(of_global)

    def _record(self, source: NodeGenerator, model: Model) -> Draw:
        node, chain, tracked = source.node, self.chains.adopt(source.chain), self._track(source)
        state, device = tracked.state, _device_of(model.recipe)
        (GLOBAL if source.is_global else source).runs += 1
        redraw = self.recorder.record_draw(tracked, chain, node.operator, node.size, device=device)
        if redraw and onnx_twins.can_pick(node, redraw):
            # What the graph does with the value cannot be followed.
            redraw.report_choice(points=())
        elif redraw and _may_have_rare_values(node, redraw):
            what = f"rare values of {source.generator().name}"
            if tracked.entropy:
                self.events.emit_once("untried", what=what, name=_TRUSTED_AS)
            else:
                self.events.unseen(what)
        return Draw(source, tracked.stream, state, redraw)

    def _twin_for(
        self, native: Any, model: Model, draws: list[Draw], is_global_unused: bool
    ) -> Any:
        """The twin for these draws, or None. It stays for as long as the same ones are replaced."""
        replaced: list[object] = [
            (draw.source, draw.stream, draw.redraw.percentile) for draw in draws if draw.redraw
        ]
        if not replaced:
            return None
        if native not in self._twins or self._twins[native].replaced != replaced:
            self._twins[native] = Twin(None, replaced)
            try:
                twin = self._make_twin(native, model, draws, is_global_unused)
                self._twins[native] = Twin(twin, replaced)
            except Exception as error:
                name = next(draw.source.generator().name for draw in draws if draw.redraw)
                self.events.unseen(f"{name}, which could not be varied ({type(error).__name__})")
        return self._twins[native].native

    def _make_twin(
        self, native: Any, model: Model, draws: list[Draw], is_global_unused: bool
    ) -> Any:
        is_older = model.trial != self.plan.path
        if is_older and self.plan.stays and not self.session.is_attached:
            self.events.emit_once("unrewindable")
        edits: dict[tuple[int, ...], Attributes] = {}
        needs_its_seed = False
        for source, _, state, redraw in draws:
            if redraw is None and not source.is_global:
                if is_older or source.is_entropy:
                    # Its values differ from trial to trial anyway.
                    redraw = Redraw(int(state, 16))
                elif source.runs > 1:
                    raise NotImplementedError("a twin cannot take over a generator that has drawn")
                else:
                    needs_its_seed |= source.node.seed is None
            if redraw:
                edits[source.node.path] = onnx_twins.attributes_for(source.node, redraw)
        if not needs_its_seed or model.global_seed == GLOBAL.seed:
            return onnx_twins.make(native, model.recipe, edits)
        if not is_global_unused:
            raise NotImplementedError("the global generator could not be set back afterwards")
        with GLOBAL.lent(model.global_seed):
            return onnx_twins.make(native, model.recipe, edits)


@functools.cache
def _running(name: str, real: Function) -> Function:
    """A stand-in for a native method that runs a session. The run itself holds no lock of ours."""

    @functools.wraps(real)
    @uncompiled
    def run(native: Any, /, *args: Any, **kwargs: Any) -> Any:
        if this_thread.is_in_agent or (tap := OnnxRandom.active()) is None:
            return real(native, *args, **kwargs)
        has_feed = name in ("run", "run_async") and len(args) > 1
        chosen, runs_both = tap.before_run(native, args[1] if has_feed else None)
        # The other methods may call back, or write over their inputs.
        if runs_both and name == "run":
            real(native, *args, **kwargs)
        return real(chosen, *args, **kwargs)

    return run


def _api_of(node: RandomNode) -> str:
    # `dropout` is the name by which seedprobe knows a layer that is in training mode.
    is_training = node.operator == "Dropout" and (node.is_on or node.switch)
    return f"{'dropout' if is_training else node.operator} node {node.name}"


def _device_of(recipe: Recipe) -> str:
    options = dict(zip(recipe.providers, recipe.provider_options)).get("CUDAExecutionProvider")
    return "cpu" if options is None else f"cuda:{options.get('device_id', 0)}"


def _whole(seed: float) -> int | None:
    return int(seed) if seed % 1 == 0 else None


def _is_on(node: RandomNode, feed: object) -> bool:
    """Whether a node may draw in a run. `feed` has the inputs, unless they are out of reach."""
    if node.switch is None:
        return True
    if not isinstance(feed, dict):
        return True
    if node.switch not in feed:
        return node.is_on is not False
    numpy: Any = sys.modules["numpy"]
    value = numpy.asarray(feed[node.switch])
    return value.dtype.kind != "b" or bool(value.any())


def _may_have_rare_values(node: RandomNode, redraw: Redraw) -> bool:
    """Whether another seed may miss a value that matters. Normal noise and masks are taken to make
    no choice, unless they are known to be small."""
    if redraw.percentile is not None:
        return not node.bounds
    return "mean" not in node.bounds and node.operator != "Dropout"
