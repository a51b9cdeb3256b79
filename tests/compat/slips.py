"""Seeded slips: the small mistakes that exporters, converters and hand edits make in a graph.

Each function changes a model in place. It raises IndexError if the model has nothing that it could change.
"""

import random

from onnx import AttributeProto, ModelProto, TensorProto, helper

_TYPES = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.INT32]
_TYPES += [TensorProto.BOOL, TensorProto.UINT8, TensorProto.STRING]


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _tensors(values):
    return [value.type.tensor_type for value in values if value.type.HasField("tensor_type")]


def _attribute(graph, rng, kind):
    return rng.choice([attribute for node in graph.node for attribute in node.attribute if attribute.type == kind])


def input_type(graph, rng):
    rng.choice(_tensors(graph.input)).elem_type = rng.choice(_TYPES)


def output_type(graph, rng):
    rng.choice(_tensors(graph.output)).elem_type = rng.choice(_TYPES)


def every_float_type(graph, rng):
    code = rng.choice(_TYPES)
    for tensor in _tensors([*graph.input, *graph.output]):
        if tensor.elem_type == TensorProto.FLOAT:
            tensor.elem_type = code


def stale_value_info(graph, rng):
    name = rng.choice(rng.choice(graph.node).output)
    graph.value_info.append(helper.make_tensor_value_info(name, rng.choice(_TYPES), None))


def input_size(graph, rng):
    rng.choice(rng.choice(_tensors(graph.input)).shape.dim).dim_value += rng.choice([1, 2, 5])


def input_rank(graph, rng):
    dims = rng.choice(_tensors(graph.input)).shape.dim
    if rng.random() < 0.5:
        dims.add(dim_value=2)
    else:
        del dims[-1]


def output_size(graph, rng):
    rng.choice(rng.choice(_tensors(graph.output)).shape.dim).dim_value += 1


def input_dropped(graph, rng):
    del rng.choice(graph.node).input[-1]


def input_added(graph, rng):
    node = rng.choice(graph.node)
    node.input.append(rng.choice(node.input))


def input_blank(graph, rng):
    node = rng.choice(graph.node)
    node.input[rng.choice(range(len(node.input)))] = ""


def inputs_swapped(graph, rng):
    rng.choice([node for node in graph.node if len(node.input) > 1]).input.reverse()


def output_added(graph, rng):
    rng.choice(graph.node).output.append("extra")


def output_renamed(graph, rng):
    rng.choice(graph.node).output[0] = "renamed"


def input_undefined(graph, rng):
    rng.choice(graph.node).input[0] = "undefined"


def node_repeated(graph, rng):
    graph.node.append(rng.choice(graph.node))


def node_names_repeated(graph, rng):
    for node in graph.node:
        node.name = "same"


def cycle(graph, rng):
    rng.choice(graph.node).input[0] = graph.node[-1].output[0]


def nodes_shuffled(graph, rng):
    order = {id(node): (rng.random(), node) for node in graph.node}
    graph.node.sort(key=lambda node: order[id(node)][0])


def attribute_dropped(graph, rng):
    attributes = rng.choice([node for node in graph.node if node.attribute]).attribute
    del attributes[rng.randrange(len(attributes))]


def attribute_length(graph, rng):
    values = _attribute(graph, rng, AttributeProto.INTS).ints
    if rng.random() < 0.5:
        values.append(1)
    else:
        del values[-1]


def attribute_entry(graph, rng):
    _attribute(graph, rng, AttributeProto.INTS).ints[0] = rng.choice([-7, 0, 9])


def attribute_number(graph, rng):
    _attribute(graph, rng, AttributeProto.INT).i = rng.choice([-7, -1, 0, 2, 9])


def attribute_text(graph, rng):
    attribute = _attribute(graph, rng, AttributeProto.STRING)
    attribute.s = rng.choice([attribute.s.swapcase(), b"other"])


def attribute_type(graph, rng):
    attribute = _attribute(graph, rng, AttributeProto.INT)
    attribute.CopyFrom(helper.make_attribute(attribute.name, float(attribute.i)))


def older_opset(model, rng):
    entry = rng.choice([entry for entry in model.opset_import if not entry.domain])
    entry.version = rng.choice(range(7, entry.version))


SLIPS = [
    older_opset,
    *(input_type, output_type, every_float_type, stale_value_info, input_size, input_rank, output_size),
    *(input_dropped, input_added, input_blank, inputs_swapped, output_added, output_renamed, input_undefined),
    *(node_repeated, node_names_repeated, cycle, nodes_shuffled),
    *(attribute_dropped, attribute_length, attribute_entry, attribute_number, attribute_text, attribute_type),
]


def slipped(models, each, seed):
    """Returns, by name, `each` models for every kind of slip. Each differs from one of `models` by that slip."""
    rng, results = random.Random(seed), {}
    for slip in SLIPS:
        wanted = len(results) + each
        for name in rng.sample(sorted(models), len(models)):
            model = ModelProto()
            model.CopyFrom(models[name])
            try:
                slip(model if slip is older_opset else rng.choice([*_graphs(model.graph)]), rng)
            except IndexError:
                continue
            if model != models[name]:
                results[f"{slip.__name__}-{name}"] = model
            if len(results) == wanted:
                break
    return results
