"""Random edits of a graph, and disguises that change nothing."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

UNARY = ["Abs", "Neg", "Floor", "Relu", "Tanh"]


def copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def shrunk(model, seed=0):
    """The same graph with small random weights, so that it can be saved many times over."""
    model, random = copy(model), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        if np.prod(tensor.dims) > 16:
            shape = [min(dim, 16 if len(tensor.dims) == 1 else 4) for dim in tensor.dims]
            tensor.CopyFrom(numpy_helper.from_array(random.standard_normal(shape).astype(np.float32), tensor.name))
    return model


def disguise(model, random):
    """Renames all but the model's inputs and outputs, and shuffles. Returns new node name -> old."""
    graph, names = model.graph, {}
    public = {value.name for value in (*graph.input, *graph.output)} | {""}
    numbers = iter(random.sample(range(10**6), 4 * len(graph.node) + len(graph.initializer) + 100))
    renamed = defaultdict(lambda: f"v{next(numbers)}")
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [name if name in public else renamed[name] for name in values]
        old_name, node.name = node.name, f"n{next(numbers)}"
        names[node.name] = old_name
    for tensor in graph.initializer:
        tensor.name = tensor.name if tensor.name in public else renamed[tensor.name]
    del graph.value_info[:]
    for entries in (graph.node, graph.initializer):
        entries.sort(key=lambda _: random.random())
    return names


def edit(model, count, random):
    """Makes up to `count` edits, no two on neighbouring nodes. Returns (kind, op type, node name) of each."""
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    producers = {name: node for node in nodes for name in node.output}
    users = defaultdict(list)
    for node in nodes:
        for name in node.input:
            users[name].append(node)
    outputs = {value.name for value in graph.output}
    taken, edits, removed = set(), [], set()
    for node in random.sample(nodes, len(nodes)):
        linked = [slot for slot, name in enumerate(node.input) if name in producers]
        around = [
            node,
            *(producers[node.input[slot]] for slot in linked),
            *(user for name in node.output for user in users[name]),
        ]
        if len(edits) == count or not linked or taken & {neighbour.name for neighbour in around}:
            continue
        kind, slot = random.choice(["attribute", "insert", "remove", "replace", "rewire"]), random.choice(linked)
        if kind == "attribute":
            node.attribute.append(helper.make_attribute("edited", len(edits)))
            edits.append(("changed", node.op_type, node.name))
        elif kind == "insert":
            name, op_type = f"inserted{len(edits)}", random.choice(UNARY)
            graph.node.append(helper.make_node(op_type, [node.input[slot]], [name], name))
            node.input[slot] = name
            edits.append(("added", op_type, name))
        elif kind == "remove" and len(node.output) == 1 and node.output[0] not in outputs:
            for user in users[node.output[0]]:
                user.input[:] = [node.input[slot] if name == node.output[0] else name for name in user.input]
            removed.add(node.name)
            edits.append(("removed", node.op_type, node.name))
        elif kind == "replace":
            edits += [("removed", node.op_type, node.name), ("added", "Replaced", node.name)]
            node.op_type, count = "Replaced", count + 1
        elif kind == "rewire":
            earlier = [
                candidate
                for candidate in nodes[: nodes.index(node)]
                if candidate.name not in taken and node.input[slot] not in candidate.output
            ]
            if not earlier:
                continue
            around.append(source := random.choice(earlier))
            node.input[slot] = source.output[0]
            edits.append(("changed", node.op_type, node.name))
        else:
            continue
        taken |= {neighbour.name for neighbour in around}
    for index in reversed(range(len(graph.node))):
        if graph.node[index].name in removed:
            del graph.node[index]
    return edits


def reported(nodes, old_names):
    """Returns a diff's node changes, in the form that `edit` returns."""
    return sorted(
        [("added", node.op_type, old_names[node.name]) for node in nodes.added]
        + [("removed", node.op_type, node.name) for node in nodes.removed]
        + [("changed", node.op_type, node.old) for node in nodes.changed]
    )
