"""Reads the operators of an ONNX model, with no library to decode it."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import Any

# The operators that cannot draw. Dropout is not one, since an input can turn it on.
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
_DOMAINS = (b"", b"ai.onnx", b"com.microsoft")

# For each kind of message, the numbers of the fields that may lead to a node, and their kinds.
_PARTS = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {6: "graph", 11: "graph"},
}
_FUNCTION_NAME, _NODE_OPERATOR, _NODE_DOMAIN = 1, 4, 7


def doubt(model: Any) -> str | None:
    """Why a model, given as a path or as bytes, is not known to be free of noise."""
    try:
        if not isinstance(model, bytes):
            with open(model, "rb") as file:
                model = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        found = list(_names(model, "model", 0, len(model)))
    except (OSError, ValueError, TypeError, IndexError):
        found = []
    if not found:
        return "an ONNX graph that cannot be read"
    functions = {name for kind, name in found if kind == "function"}
    harmless = {("standard", name) for name in _HARMLESS.split()}
    unknown = (it[1] for it in found if it[1] not in functions and it not in harmless)
    return next((f"an ONNX graph with {name}" for name in unknown), None)


def _names(data: Any, kind: str, start: int, end: int) -> Iterator[tuple[str, str]]:
    """Each `function` that a message defines, and each `standard` or `custom` operator it uses."""
    texts = {}
    for number, first, last in _fields(data, start, end):
        if number in _PARTS[kind]:
            yield from _names(data, _PARTS[kind][number], first, last)
        elif kind in ("node", "function"):
            texts[number] = data[first:last]
    if kind == "function":
        yield "function", texts.get(_FUNCTION_NAME, b"").decode()
    elif kind == "node":
        is_standard = texts.get(_NODE_DOMAIN, b"") in _DOMAINS
        yield "standard" if is_standard else "custom", texts.get(_NODE_OPERATOR, b"").decode()


def _fields(data: Any, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, the start and the end of each field of a protobuf message that has a length."""
    while at < end:
        tag, at = _varint(data, at)
        if tag & 7 in (0, 2):
            value, at = _varint(data, at)
            if tag & 7 == 2:
                yield tag >> 3, at, (at := at + value)
        elif tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
        else:
            raise ValueError("not a protobuf message")


def _varint(data: Any, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at
