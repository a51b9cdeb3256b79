"""Reads a Caffe model: the graph from its .prototxt, and the weights from the .caffemodel, joined by layer name."""

from collections import Counter

from onnx import AttributeProto, NodeProto, TensorProto, helper

from registry.model.readers import caffe_layers, caffe_text
from registry.model.readers.caffe_text import Message, Scalar
from registry.model.readers.caffe_weights import Weights
from registry.model.readers.description import Description
from registry.model.readers.names import UniqueNames, quoted
from registry.records.limits import NODES
from registry.records.text import first_few, plural

_DOMAIN = "caffe"
_NOT_ATTRIBUTES = ("name", "type", "bottom", "top")


def read(description: Description) -> None:
    net = caffe_text.parse(description)
    description.proto.opset_import.add(domain=_DOMAIN, version=1 if "layers" in net else 2)
    description.proto.graph.name = net.text("name")
    layers = _layers(description, net)
    nodes = _connect(description, net, layers)
    _add_weights(description, nodes)


def _layers(description: Description, net: Message) -> list[Message]:
    if "layer" in net and "layers" in net:
        raise description.error("it has both `layer` and `layers`, which Caffe refuses")
    layers = net.messages("layer") or net.messages("layers")
    description.budget.spend(NODES, len(layers))
    state, kept, left_out = next(iter(net.messages("state")), Message()), [], []
    for layer in layers:
        if "layer" in layer:
            raise description.error("its layers have Caffe's oldest form. Convert it with upgrade_net_proto_text")
        if not layer.text("type"):
            raise description.error(f"the layer {_label(layer)} has no type")
        if "layers" in net:
            layer["type"] = [caffe_layers.upgraded_type(layer.text("type"))]
        if caffe_layers.is_included(layer, state):
            kept.append(layer)
        else:
            left_out.append(_label(layer))
    if not kept:
        raise description.error("it has no layers for inference", "no-graph")
    if left_out:
        description.not_indexed(
            f"No figure covers {plural(len(left_out), 'layer')} that inference leaves out: {first_few(left_out)}."
        )
    return kept


def _connect(description: Description, net: Message, layers: list[Message]) -> list[tuple[Message, NodeProto]]:
    """Adds the nodes, inputs and outputs. Layers may write a blob in place, and the last of them keeps its name."""
    graph, nodes = description.proto.graph, []
    inputs = _inputs(description, net, layers)
    graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in inputs.items())
    layers = [layer for layer in layers if layer.text("type") != "Input"]
    writes_left = Counter(top for layer in layers for top in layer.texts("top"))
    names, current, unread = (
        UniqueNames({*inputs, *writes_left}, first=1),
        {name: name for name in inputs},
        dict[str, str](),
    )
    for layer in layers:
        node = graph.node.add(name=layer.text("name"), op_type=layer.text("type"), domain=_DOMAIN)
        for bottom in layer.texts("bottom"):
            if bottom not in current:
                raise description.error(
                    f"the layer {_label(layer)} reads {quoted(bottom)}, which no layer before it writes"
                )
            node.input.append(current[bottom])
            unread.pop(bottom, None)
        for top in layer.texts("top"):
            writes_left[top] -= 1
            current[top] = unread[top] = names.unique(top) if writes_left[top] or top in inputs else top
            node.output.append(current[top])
        settings = Message({name: values for name, values in layer.items() if name not in _NOT_ATTRIBUTES})
        node.attribute.extend(_attribute(path, values) for path, values in settings.flattened())
        if node.op_type not in caffe_layers.STANDARD_TYPES or node.op_type == "Python":
            description.traits.add("custom-ops")
        nodes.append((layer, node))
    graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in unread.values())
    return nodes


def _inputs(description: Description, net: Message, layers: list[Message]) -> dict[str, list[int] | None]:
    dims = net.scalars("input_dim")
    shapes = [shape.scalars("dim") for shape in net.messages("input_shape")]
    declared = [(net.texts("input"), shapes or [dims[start : start + 4] for start in range(0, len(dims), 4)])]
    for layer in layers:
        if layer.text("type") == "Input":
            shapes = [
                shape.scalars("dim") for part in layer.messages("input_param") for shape in part.messages("shape")
            ]
            declared.append((layer.texts("top"), shapes * len(layer.texts("top")) if len(shapes) == 1 else shapes))
    inputs: dict[str, list[int] | None] = {}
    for names, shapes in declared:
        if shapes and len(shapes) != len(names):
            raise description.error(f"it gives {plural(len(shapes), 'shape')} for {plural(len(names), 'input')}")
        inputs |= dict.fromkeys(names)
        for name, shape in zip(names, shapes, strict=False):
            sizes = inputs[name] = [size for size in shape[:255] if isinstance(size, int)]
            if len(sizes) != len(shape):
                raise description.error(f"the input {quoted(name)} has an impossible shape")
    return inputs


def _attribute(name: str, values: list[Scalar]) -> AttributeProto:
    if any(isinstance(value, str) for value in values):
        values = [str(value) for value in values]
    return helper.make_attribute(name, values[0] if len(values) == 1 else values)


def _add_weights(description: Description, nodes: list[tuple[Message, NodeProto]]) -> None:
    graph, weights = description.proto.graph, Weights(description)
    names = UniqueNames(
        {value.name for value in graph.input} | {name for node in graph.node for name in node.output}, 1
    )
    shared: dict[str, str] = {}  # layers share a blob by giving it the same name
    missing, filled = [], []
    for layer, node in nodes:
        blobs = weights.take(node.name)
        labels = [param.text("name") for param in layer.messages("param")] or layer.texts("param")
        if blobs and (problem := caffe_layers.mismatch(node.op_type, layer, blobs)):
            raise description.error(f"{weights.path} does not fit it. The layer {_label(layer)} {problem}")
        for index, blob in enumerate(blobs):
            blob.name = names.unique(f"{node.name}[{index}]")
            graph.initializer.append(blob)
            node.input.append(blob.name)
            if index < len(labels) and labels[index]:
                shared.setdefault(labels[index], blob.name)
        if blobs:
            continue
        if labels and all(label in shared for label in labels):
            node.input.extend(shared[label] for label in labels)
        elif "blobs" in layer or (
            caffe_layers.needs_blobs(node.op_type, layer) and caffe_layers.has_fixed_filler(layer)
        ):
            filled.append(_label(layer))
        elif caffe_layers.needs_blobs(node.op_type, layer):
            missing.append(_label(layer))
    if missing:
        raise description.error(
            f"{weights.path} has no weights for {plural(len(missing), 'layer')} ({first_few(missing)}). "
            "It is cut short, or belongs to another graph",
            "missing-data",
        )
    if filled:
        description.not_indexed(
            f"No figure covers the weights of {first_few(filled)}, which the graph sets and {weights.path} lacks."
        )
    if extra := [quoted(name) for name in weights.not_taken()]:
        description.not_indexed(
            f"No figure covers the weights of {plural(len(extra), 'layer')} in {weights.path} that the graph does "
            f"not use: {first_few(extra)}."
        )


def _label(layer: Message) -> str:
    return quoted(layer.text("name"))
