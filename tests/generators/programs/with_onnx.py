"""Renderers whose noise is drawn within an ONNX graph. Usage: with_onnx.py NAME SEED OUT."""

import sys

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

SHAPE = [24, 32]
SCENE = np.linspace(0, 1, 24 * 32, dtype="float32").reshape(SHAPE)


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def tensor(name, kind=TensorProto.FLOAT, shape=SHAPE):
    return helper.make_tensor_value_info(name, kind, shape)


def model(nodes, outputs="y", inputs=(), functions=(), initializers=()):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "graph", [tensor("x"), *inputs], results, initializers)
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=9, functions=functions)


def grainy(**attributes):
    grain = node("RandomNormalLike", "x", "noise", name="grain", **attributes)
    return model([grain, node("Add", "x noise", "y")]).SerializeToString()


def run(session):
    return session.run(None, {"x": SCENE})[0]


def sound(seed):
    onnxruntime.set_seed(seed)
    return run(onnxruntime.InferenceSession(grainy()))


def seeded_too_late(seed):
    session = onnxruntime.InferenceSession(grainy())
    onnxruntime.set_seed(seed)
    return run(session)


def overwritten(seed):
    onnxruntime.set_seed(seed)
    onnxruntime.set_seed(42)
    return run(onnxruntime.InferenceSession(grainy()))


def rarely_flipped(seed):
    nodes = [
        node("RandomUniform", "", "chance", shape=[1], seed=12345678.0),
        node("Constant", "", "rate", value_float=0.01),
        node("Less", "chance rate", "is_flipped"),
        node("Neg", "x", "flipped"),
        node("Where", "is_flipped flipped x", "y"),
    ]
    return run(onnxruntime.InferenceSession(model(nodes).SerializeToString()))


if __name__ == "__main__":
    np.save(f"{sys.argv[3]}/0.npy", globals()[sys.argv[1]](int(sys.argv[2])))
else:
    LOADED = onnxruntime.InferenceSession(grainy(seed=3.0))


def loaded_once(seed):
    onnxruntime.set_seed(seed)
    return run(LOADED)
