"""Makes the twin of an ONNX Runtime session: one of a copy of its graph, with other seeds.

The program's own session is made as usual, so whatever it saves is of the true graph.
"""

from __future__ import annotations

import os
import statistics
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..picks import REDRAWS, Redraw
from . import onnx_graph
from .onnx_graph import Attributes, RandomNode

# The providers that run a node by ONNX Runtime's own kernel. Others compile the graph: they may
# draw in another way, and a twin might read or write their caches.
PLAIN_PROVIDERS = ("CPUExecutionProvider", "CUDAExecutionProvider", "AzureExecutionProvider")
# A `seed` attribute is a float, which holds every whole number below this.
_SEEDS = 1 << 24
# The part of its range within which a node draws, when it is sent to a point of that.
_WIDTH_OF_A_POINT = 1e-6
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SAVES_COMPILED_GRAPH = "ep.context_enable"


class Recipe(NamedTuple):
    """What a session was made from."""

    # An absolute path, or the model's bytes.
    model: str | bytes
    providers: list[str]
    provider_options: list[dict[str, str]]
    disabled_optimizers: Any

    @classmethod
    def of(cls, wrapper: Any, disabled_optimizers: Any = None) -> Recipe:
        """`wrapper` is the `InferenceSession` that the program holds."""
        path = wrapper._model_path
        model = os.path.abspath(os.fsdecode(path)) if path else wrapper._model_bytes or b""
        providers, options = wrapper._sess.get_providers(), wrapper._sess.get_provider_options()
        return cls(
            model, providers, [options.get(name, {}) for name in providers], disabled_optimizers
        )


def attributes_for(node: RandomNode, redraw: Redraw) -> Attributes:
    """The attributes that give a node the values of `redraw`."""
    attributes: dict[str, float] = {"seed": redraw.seed % _SEEDS}
    if not can_pick(node, redraw):
        return attributes
    share = (redraw.place() + 0.5) / REDRAWS
    if "mean" in node.bounds:
        mean, scale = node.bounds["mean"], node.bounds["scale"]
        point = mean + scale * statistics.NormalDist().inv_cdf(share)
        return attributes | {"mean": point, "scale": scale * _WIDTH_OF_A_POINT}
    span = node.bounds["high"] - node.bounds["low"]
    point = node.bounds["low"] + span * share
    return attributes | {"low": point, "high": point + span * _WIDTH_OF_A_POINT}


def can_pick(node: RandomNode, redraw: Redraw) -> bool:
    """Whether `redraw` asks for a point of the node's range, and attributes can set that."""
    is_of_each_value = redraw.each_value or node.size == 1
    return bool(node.bounds) and redraw.percentile is not None and is_of_each_value


def make(native: Any, recipe: Recipe, edits: Mapping[tuple[int, ...], Attributes]) -> Any:
    """The twin of a native session. It writes no file."""
    # Each read of this property gives a new copy.
    options = native.session_options
    options.optimized_model_filepath, options.enable_profiling = "", False
    if _entry(options, _SAVES_COMPILED_GRAPH) == "1":
        options.add_session_config_entry(_SAVES_COMPILED_GRAPH, "0")
    if isinstance(recipe.model, str) and not _entry(options, _DATA_FOLDER):
        options.add_session_config_entry(_DATA_FOLDER, os.path.dirname(recipe.model))
    twin = sys.modules["onnxruntime"].capi._pybind_state.InferenceSession(
        options, onnx_graph.edited(recipe.model, edits), False, False
    )
    disabled = set(recipe.disabled_optimizers or ())
    twin.initialize_session(recipe.providers, recipe.provider_options, disabled)
    return twin


def _entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None
