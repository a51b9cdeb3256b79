"""Reads a TFLite flatbuffer. The numbers of the fields are those of TFLite's schema.fbs."""

import re

from onnx import AttributeProto, GraphProto

from registry.model.readers import tflite_options
from registry.model.readers.description import Description
from registry.model.readers.tflite_flatbuffer import Flatbuffer, Table
from registry.model.readers.tflite_tensors import Tensor, Tensors
from registry.model.tensors import TensorLocation
from registry.records import limits
from registry.records.text import first_few, storable

_SCHEMA_VERSION = 3
_MAX_DEPTH = 20  # protobuf nests 100 messages, and a subgraph takes three
_SUBGRAPH_OPTION = re.compile(r"(.*subgraph)(_index|_indices)?|called_computations")


def read(description: Description) -> None:
    model = Flatbuffer(description).root()
    if (version := model.number(0, "I")) != _SCHEMA_VERSION:
        raise description.error(f"its schema version is {version}, where runtimes read only {_SCHEMA_VERSION}")
    description.proto.opset_import.add(domain=description.format, version=version)
    description.proto.doc_string = model.text(3)
    _Reader(description, model).read()


class _Reader:
    def __init__(self, description: Description, model: Table) -> None:
        self._description, self._model = description, model
        self._codes = [tflite_options.op_code(table) for table in model.tables(1)]
        tensors = Tensors(model)
        self._buffers = tensors.buffers
        self._subgraphs = [(table, tensors.read(table)) for table in model.tables(2, limits.BODIES)]
        self._placed: set[int] = set()
        self._without_values: list[str] = []

    def read(self) -> None:
        description, graph = self._description, self._description.proto.graph
        if not self._subgraphs:
            raise description.error("it has no graph", "no-graph")
        for entry in self._model.tables(6):
            data = description.item(self._buffers, entry.number(1, "I"), "buffer")
            description.proto.metadata_props.add(key=entry.text(0), value=self._metadata_text(data))
        # Each signature is a way into the model, so their subgraphs lie side by side in the main graph.
        entry_points = dict.fromkeys([0, *map(self._add_signature, self._model.tables(7))])
        self._placed.update(entry_points)
        for index in entry_points:
            self._add_subgraph(index, graph, 0)
        for index in range(len(self._subgraphs)):
            if index not in self._placed:  # only a custom op or a delegate can call it
                self._add_subgraph(index, graph, 0, has_ports=False)
        graph.name = self._subgraphs[0][0].text(4)
        if names := self._without_values:
            description.not_indexed(f"The file does not hold the values of {first_few(map(storable, names))}.")

    def _metadata_text(self, data: TensorLocation) -> str:
        if data.length <= limits.INDEXED_TEXT_CHARS:
            text = self._model.file.read(data.offset, data.length).rstrip(b"\0").decode(errors="replace")
            if "\ufffd" not in text and "".join(text.split()).isprintable():
                return text
        return f"{data.length:,} bytes, digest {self._model.file.digest(data)[:16]}"

    def _add_signature(self, signature: Table) -> int:
        """Notes which tensor each of a signature's names stands for, and returns the number of its subgraph."""
        index = int(signature.number(4, "I"))
        _, tensors = self._description.item(self._subgraphs, index, "subgraph")
        inputs, outputs = (
            ", ".join(
                f"{entry.text(0)}={self._tensor(tensors, entry.number(1, 'I')).name}"
                for entry in signature.tables(field, limits.VALUE_INFOS)
            )
            for field in (0, 1)
        )
        self._description.proto.metadata_props.add(key=f"signature.{signature.text(2)}", value=f"{inputs} -> {outputs}")
        return index

    def _add_subgraph(self, index: int, graph: GraphProto, depth: int, *, has_ports: bool = True) -> None:
        self._placed.add(index)
        description, (subgraph, tensors) = self._description, self._subgraphs[index]
        inputs, outputs = (
            [self._tensor(tensors, number) for number in subgraph.numbers(field, "i", limits.VALUE_INFOS)]
            for field in (1, 2)
        )
        if has_ports:
            graph.input.extend(tensor.value_info() for tensor in inputs)
            graph.output.extend(tensor.value_info() for tensor in outputs)
        used, defined = set[str](), {tensor.name for tensor in inputs}
        for operator in subgraph.tables(3, limits.NODES):
            code = description.item(self._codes, operator.number(0, "I"), "op code")
            self._model.file.spend(len(code.name))
            if code.is_custom:
                description.traits.add("custom-ops")
            node = graph.node.add(op_type=code.name, domain=description.format)
            node.input.extend(self._names(operator, 1, tensors))
            node.output.extend(self._names(operator, 2, tensors))
            node.attribute.extend(tflite_options.attributes(operator, code))
            description.budget.spend(limits.ATTRIBUTES, len(node.attribute))
            for attribute in node.attribute:
                if _SUBGRAPH_OPTION.fullmatch(attribute.name):
                    self._nest(attribute, depth + 1)
            used.update(node.input)
            defined.update(node.output)
        missing = used - defined
        self._without_values += [
            tensor.name
            for tensor in tensors
            if tensor.name in missing and not tensor.data.length and not tensor.may_start_empty
        ]

    def _tensor(self, tensors: list[Tensor], number: int) -> Tensor:
        tensor = self._description.item(tensors, number, "tensor")
        self._model.file.spend(len(tensor.name))
        return tensor

    def _names(self, operator: Table, field: int, tensors: list[Tensor]) -> list[str]:
        numbers = operator.numbers(field, "i", limits.CONNECTIONS)
        return ["" if number == -1 else self._tensor(tensors, number).name for number in numbers]

    def _nest(self, attribute: AttributeProto, depth: int) -> None:
        """Replaces the numbers of subgraphs with the subgraphs. One that has a place already stays a number."""
        indices = [attribute.i] if attribute.type == AttributeProto.INT else attribute.ints[:]
        names = [self._description.item(self._subgraphs, index, "subgraph")[0].text(4) for index in indices]
        if depth > _MAX_DEPTH or len(set(indices) - self._placed) < len(indices):
            return
        self._placed.update(indices)
        name = re.sub("_(index|indices)$", "", attribute.name)
        is_single = attribute.type == AttributeProto.INT
        attribute.Clear()
        attribute.name, attribute.type = name, AttributeProto.GRAPH if is_single else AttributeProto.GRAPHS
        for index, graph_name in zip(indices, names, strict=True):
            graph = attribute.g if is_single else attribute.graphs.add()
            graph.name = graph_name
            self._add_subgraph(index, graph, depth)
