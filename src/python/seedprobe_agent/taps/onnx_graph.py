"""Finds the nodes of an ONNX model that draw, and makes a copy in which they have other seeds."""

from __future__ import annotations

import functools
import math
import mmap
import struct
from collections.abc import Mapping
from typing import NamedTuple

from .onnx_messages import Data, Message, float_field, number_field, text_of

# The operators that cannot draw.
_HARMLESS = """
    Abs Acos Add And ArgMax ArgMin Asin Atan Attention AveragePool BatchNormalization BiasGelu Cast
    CastLike Ceil Celu Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Conv
    ConvInteger ConvTranspose Cos Cosh CumSum DFT DepthToSpace DequantizeLinear Div
    DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand EyeLike FastGelu Flatten Floor FusedConv
    GRU Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater
    GreaterOrEqual GridSample GroupNorm GroupNormalization HardSigmoid HardSwish Identity If
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log
    LogSoftmax Loop LpNormalization MatMul MatMulInteger Max MaxPool Mean Min Mish Mod Mul
    MultiHeadAttention Neg NonMaxSuppression NonZero Not OneHot Or PRelu Pad Pow QLinearConv
    QLinearMatMul QuantizeLinear RMSNormalization RNN Range Reciprocal ReduceL1 ReduceL2
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape
    Resize RoiAlign Round STFT Scan ScatterElements ScatterND Selu SequenceAt SequenceConstruct
    SequenceEmpty SequenceInsert Shape Sigmoid Sign Sin Sinh Size SkipLayerNormalization Slice
    Softmax Softplus Softsign SpaceToDepth Split SplitToSequence Sqrt Squeeze Sub Sum Tan Tanh Tile
    TopK Transpose Trilu Unsqueeze Upsample Where Xor
"""
_HARMLESS_OPERATORS = frozenset(_HARMLESS.split())
_DOMAINS = ("", "ai.onnx", "com.microsoft")
# The operators that draw, each with the two attributes that set its range, and their defaults.
_NORMAL, _UNIFORM = {"mean": 0.0, "scale": 1.0}, {"low": 0.0, "high": 1.0}
_RANDOM: dict[str, dict[str, float]] = {
    "RandomNormal": _NORMAL,
    "RandomNormalLike": _NORMAL,
    "RandomUniform": _UNIFORM,
    "RandomUniformLike": _UNIFORM,
    "Bernoulli": {},
    "Multinomial": {},
    "Dropout": {},
}

# The numbers of the fields in onnx.proto.
_MODEL_GRAPH, _MODEL_FUNCTION = 7, 25
_GRAPH_NODE, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT, _GRAPH_VALUE = 1, 5, 11, 12, 13
_FUNCTION_INPUT, _FUNCTION_NODE, _FUNCTION_DEFAULT = 4, 7, 11
_FUNCTION_DOMAIN, _FUNCTION_OVERLOAD = 10, 13
_NODE_INPUT, _NODE_OUTPUT, _NODE_NAME, _NODE_OPERATOR = 1, 2, 3, 4
_NODE_ATTRIBUTE, _NODE_DOMAIN, _NODE_OVERLOAD = 5, 7, 8
_FLOAT, _INT, _TENSOR, _GRAPH, _INTS, _GRAPHS, _TYPE, _REFERENCE = 2, 3, 5, 6, 8, 11, 20, 21
_TENSOR_INTS, _TENSOR_NAME, _TENSOR_BYTES = 5, 8, 9
# The name of a function, an attribute or a value.
_NAME = 1
# The values of an attribute's `_TYPE`.
_IS_FLOAT, _IS_INT = 1, 2


class RandomNode(NamedTuple):
    operator: str
    name: str
    # Its index in each graph on the way to it. The last is added to the global seed.
    path: tuple[int, ...]
    # Its `seed` attribute.
    seed: float | None
    # How many values it draws, or 0 if the model does not say.
    size: int
    # Its `mean` and `scale`, or its `low` and `high`.
    bounds: dict[str, float]
    # Whether it draws, or None if the graph computes that. The input `switch` overrides it.
    is_on: bool | None = True
    switch: str | None = None


class Contents(NamedTuple):
    nodes: list[RandomNode]
    # Why the model may hold other noise than those nodes'.
    doubt: str | None = None


# New values of attributes, by their names.
Attributes = Mapping[str, float]


def read(model: str | bytes | None) -> Contents:
    """What a model, given as a path or as bytes, may draw."""
    try:
        walk = _Walk(model or b"", {})
    except (OSError, ValueError, TypeError, IndexError, RecursionError, struct.error):
        return Contents([], "an ONNX graph that cannot be read")
    return Contents(walk.nodes, walk.unknown and f"an ONNX graph with {walk.unknown}")


def edited(model: str | bytes, edits: Mapping[tuple[int, ...], Attributes]) -> bytes:
    """A copy of a model, with new attributes for the random nodes at some paths."""
    return _Walk(model, edits).copy()


class _Scope:
    """A graph, or one call of a function, and what its nodes' names and references stand for."""

    def __init__(self, body: Message, outer: _Scope | None, path: tuple[int, ...]) -> None:
        self.body, self.outer, self.path = body, outer, path
        self.attributes: dict[str, Message] = outer.attributes if outer else {}
        # For a function: what its caller passes for each input.
        self.arguments: dict[str, str] | None = None
        self.label: str = outer.label if outer else ""
        self.constants: dict[str, Message] = {}

    @functools.cached_property
    def _initializers(self) -> dict[str, Message]:
        tensors = self.body.children(_GRAPH_INITIALIZER) if self.arguments is None else ()
        return {tensor.text(_TENSOR_NAME): tensor for tensor in tensors}

    def attributes_of(self, node: Message) -> dict[str, Message]:
        """A node's attributes, with those that refer to its function's looked up."""
        found = {}
        for attribute in node.children(_NODE_ATTRIBUTE):
            reference = attribute.text(_REFERENCE)
            if value := (self.attributes.get(reference) if reference else attribute):
                found[attribute.text(_NAME)] = value
        return found

    def switch(self, name: str) -> tuple[bool | None, str | None]:
        """The truth of a value if that is constant, and the model's input that sets it, if any."""
        if not name:
            return False, None
        if self.outer and self.arguments is not None and name in self.arguments:
            return self.outer.switch(self.arguments[name])
        tensor = self._initializers.get(name)
        if name in self.constants:
            tensor = self.attributes_of(self.constants[name]).get("value", Message()).child(_TENSOR)
        values = (
            [*tensor.numbers(_TENSOR_INTS), *(tensor.last(_TENSOR_BYTES) or b"")] if tensor else ()
        )
        truth = any(values) if values else None
        if self.arguments is not None:
            return truth, None
        is_input = any(value.text(_NAME) == name for value in self.body.children(_GRAPH_INPUT))
        if self.outer is None:
            return truth, name if is_input else None
        return (truth, None) if tensor or is_input else self.outer.switch(name)

    def size_of(self, *names: str) -> int:
        """How many values these tensors have, which all have one shape. 0 if that is not given."""
        fields = (_GRAPH_INPUT, _GRAPH_OUTPUT, _GRAPH_VALUE) if self.arguments is None else ()
        for value in (value for field in fields for value in self.body.children(field)):
            # These are the fields `type`, `tensor_type`, `shape`, `dim` and `dim_value`.
            shape = value.child(2).child(1).last(2) if value.text(_NAME) in names else None
            if shape is not None:
                return math.prod(axis.last(1) or 0 for axis in Message(shape).children(1))
        return 0


class _Walk:
    """Goes through the nodes that a model runs. Each method gives its part edited, or else None."""

    def __init__(self, model: str | bytes, edits: Mapping[tuple[int, ...], Attributes]) -> None:
        data: Data
        if isinstance(model, bytes):
            data = model
        else:
            with open(model, "rb") as file:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._model, self._edits = Message(data), edits
        if self._model.last(_MODEL_GRAPH) is None:
            raise ValueError("not an ONNX model")
        self._functions = {
            tuple(map(function.text, (_FUNCTION_DOMAIN, _NAME, _FUNCTION_OVERLOAD))): function
            for function in self._model.children(_MODEL_FUNCTION)
        }
        self._new_functions: list[Data] = []
        self.nodes: list[RandomNode] = []
        # The first operator that is not known.
        self.unknown: str | None = None
        self._graph = self._body(_Scope(self._model.child(_MODEL_GRAPH), None, ()), _GRAPH_NODE)

    def copy(self) -> bytes:
        if self._graph is None:
            raise ValueError("the model has changed")
        functions = [*self._model.all(_MODEL_FUNCTION), *self._new_functions]
        return self._model.replacing({_MODEL_GRAPH: [self._graph], _MODEL_FUNCTION: functions})

    def _body(self, scope: _Scope, field: int) -> bytes | None:
        nodes, index, is_edited = scope.body.all(field), 0, False
        for place, node in enumerate(map(Message, nodes)):
            # ONNX Runtime makes no node of a constant, which so takes no index.
            if node.text(_NODE_OPERATOR) == "Constant" and node.text(_NODE_DOMAIN) in _DOMAINS:
                scope.constants[node.text(_NODE_OUTPUT)] = node
                continue
            if new := self._node(node, scope, (*scope.path, index)):
                nodes[place], is_edited = new, True
            index += 1
        return scope.body.replacing({field: nodes}) if is_edited else None

    def _node(self, node: Message, scope: _Scope, path: tuple[int, ...]) -> bytes | None:
        domain, operator = node.text(_NODE_DOMAIN), node.text(_NODE_OPERATOR)
        if domain in _DOMAINS and operator in _RANDOM:
            return self._random(node, scope, path)
        function = self._functions.get((domain, operator, node.text(_NODE_OVERLOAD)))
        is_harmless = domain in _DOMAINS and operator in _HARMLESS_OPERATORS
        if not (function or is_harmless):
            self.unknown = self.unknown or operator
        with_subgraphs = self._subgraphs(node, scope, path)
        if function is None:
            return with_subgraphs
        return (
            self._call(Message(with_subgraphs) if with_subgraphs else node, function, scope, path)
            or with_subgraphs
        )

    def _subgraphs(self, node: Message, scope: _Scope, path: tuple[int, ...]) -> bytes | None:
        attributes, is_edited = node.all(_NODE_ATTRIBUTE), False
        for place, attribute in enumerate(map(Message, attributes)):
            field = _GRAPH if attribute.all(_GRAPH) else _GRAPHS
            graphs = attribute.all(field)
            for number, graph in enumerate(map(Message, graphs)):
                if new := self._body(_Scope(graph, scope, (*path, place, number)), _GRAPH_NODE):
                    graphs[number], is_edited = new, True
                    attributes[place] = attribute.replacing({field: graphs})
        return node.replacing({_NODE_ATTRIBUTE: attributes}) if is_edited else None

    def _call(
        self, node: Message, function: Message, scope: _Scope, path: tuple[int, ...]
    ) -> bytes | None:
        """An edited call gets a function of its own, or two calls would draw the same values."""
        inner = _Scope(function, scope, path)
        defaults = {value.text(_NAME): value for value in function.children(_FUNCTION_DEFAULT)}
        inner.attributes = defaults | scope.attributes_of(node)
        given = dict(enumerate(map(text_of, node.all(_NODE_INPUT))))
        inputs = enumerate(map(text_of, function.all(_FUNCTION_INPUT)))
        inner.arguments = {name: given.get(place, "") for place, name in inputs}
        inner.label += f"{_name_of(node)}/"
        if not (body := self._body(inner, _FUNCTION_NODE)):
            return None
        name = f"{function.text(_NAME)}_seedprobe_{len(self._new_functions)}".encode()
        self._new_functions.append(Message(body).replacing({_NAME: [name]}))
        return node.replacing({_NODE_OPERATOR: [name]})

    def _random(self, node: Message, scope: _Scope, path: tuple[int, ...]) -> bytes | None:
        operator, attributes = node.text(_NODE_OPERATOR), scope.attributes_of(node)
        inputs = [*map(text_of, node.all(_NODE_INPUT)), "", "", ""]
        is_on, switch = scope.switch(inputs[2]) if operator == "Dropout" else (True, None)
        if is_on is False and switch is None:
            return None
        if "shape" in attributes:
            size = math.prod(attributes["shape"].numbers(_INTS))
        else:
            like = "" if operator == "Multinomial" else inputs[0]
            size = scope.size_of(like, *map(text_of, node.all(_NODE_OUTPUT)))
        seed = _number_in(attributes["seed"]) if "seed" in attributes else None
        bounds = {
            name: _number_in(attributes[name]) if name in attributes else default
            for name, default in _RANDOM[operator].items()
        }
        name = scope.label + _name_of(node)
        self.nodes.append(RandomNode(operator, name, path, seed, size, bounds, is_on, switch))
        if not (edits := self._edits.get(path)):
            return None
        kept = [
            data for data in node.all(_NODE_ATTRIBUTE) if Message(data).text(_NAME) not in edits
        ]
        new = [_attribute(name, value, operator == "Dropout") for name, value in edits.items()]
        return node.replacing({_NODE_ATTRIBUTE: kept + new})


def _name_of(node: Message) -> str:
    """A node's name, or for want of one its first output's."""
    return node.text(_NODE_NAME) or next(map(text_of, node.all(_NODE_OUTPUT)), "")


def _number_in(attribute: Message) -> float:
    if (data := attribute.last(_FLOAT)) is not None:
        return float(struct.unpack("<f", data)[0])
    return int(attribute.last(_INT) or 0)


def _attribute(name: str, value: float, is_whole: bool) -> bytes:
    if is_whole:
        fields = number_field(_INT, int(value)) + number_field(_TYPE, _IS_INT)
    else:
        fields = float_field(_FLOAT, value) + number_field(_TYPE, _IS_FLOAT)
    return Message(fields).replacing({_NAME: [name.encode()]})
