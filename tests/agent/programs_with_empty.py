"""Uses `empty` in each way that depends on its identity, and prints what came of each.

It takes the plans of some sessions, and does all that in each and then in none.
"""

import json
import operator
import pickle
import sys

import numpy as np
import torch

import seedprobe_agent

graphs = []


def backend(graph, _):
    graphs.append([str(node.target).partition(" at 0x")[0] for node in graph.graph.nodes])
    return graph.forward


def sound(x):
    first, second = torch.empty(3), torch.empty_like(x)
    third, fourth = x.new_empty([3]), torch.empty_strided([3], [1])
    assert isinstance(x, torch.Tensor)
    return first.copy_(x) + second.copy_(x) + third.copy_(x) + fourth.copy_(x)


def with_numpy(x):
    values = np.empty(3, dtype=np.float32)
    values[:] = 2
    return x + torch.from_numpy(values)


@torch._dynamo.disable
def size():
    return 3


def with_a_break(x):
    return torch.empty(size()).copy_(x) + 1


def symbolic(x):
    return torch.empty_like(x).copy_(x) + x.new_empty(3).copy_(x)


class Duck:
    def __array_function__(self, function, *_):
        return function is np.empty


class Mode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        self.seen.append(function is torch.empty or function is torch.Tensor.new_empty)
        return function(*args, **(kwargs or {}))


def uses():
    x, found = torch.ones(3), {}
    with torch.device("meta"):
        found["meta"] = [torch.empty(3).is_meta, torch.nn.Linear(2, 2).weight.is_meta]
    torch.set_default_device("meta")
    found["default"] = torch.empty(3).is_meta
    torch.set_default_device(None)
    with Mode() as mode:
        mode.seen = found["mode"] = []
        torch.empty(3)
        x.new_empty(3)
    found["script"] = torch.jit.script(sound).code
    found["trace"] = torch.jit.trace(symbolic, x).code
    found["fx"] = torch.fx.symbolic_trace(symbolic).code
    found["vmap"] = torch.vmap(symbolic)(torch.ones(2, 3)).tolist()
    functions = [torch.empty, torch.Tensor, np.empty, np.empty_like]
    found["pickle"] = [pickle.loads(pickle.dumps(it)) is it for it in functions]
    found["identity"] = list(map(operator.is_, functions, FUNCTIONS))
    found["like"] = np.empty(3, like=Duck())
    for function in (sound, with_numpy, with_a_break):
        compiled = torch.compile(function, backend=backend, fullgraph=function is not with_a_break)
        found[function.__name__] = compiled(x).tolist()
    found["aot"] = torch.compile(symbolic, backend="aot_eager", fullgraph=True)(x).tolist()
    found["graphs"] = list(graphs)
    return found


FUNCTIONS = [vars(torch)["empty"], vars(torch)["Tensor"], vars(np)["empty"], vars(np)["empty_like"]]
results = []
for plan in sys.argv[1:]:
    seedprobe_agent.begin(seedprobe_agent.Plan.read(plan))
    results.append(uses())
    seedprobe_agent.end()
print(json.dumps([*results, uses()]))
