"""Parses an NCNN .param: a magic number, the counts of layers and blobs, and then a line for each layer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from registry.model import not_onnx
from registry.model.readers.description import Description
from registry.model.readers.ncnn_layers import PARAMETER_NAMES
from registry.records import limits
from registry.records.text import storable

Value = int | float | str | list[int] | list[float]

_HEADER = re.compile(r"\s*7767517\s+(\d{1,9})\s+\d{1,9}\s")
_WORD = re.compile(r'-?\d{1,9}="[^"]*"|\S+', re.ASCII)
_ARRAY_KEY = -23300  # a key of this minus N is parameter N, as an array that starts with its length


class Layer(NamedTuple):
    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    parameters: dict[str, Value]

    def __str__(self) -> str:
        return f"the layer '{storable(self.name, 80)}' ({storable(self.type, 80)})"


def parse_layers(description: Description) -> list[Layer]:
    source = description.source
    if re.match(not_onnx.PNNX_GRAPH, source.peek(0)) and (error := not_onnx.identify(description.path, source)):
        raise error
    text = description.text()
    if not (header := _HEADER.match(text)):
        raise description.error("it does not start with the counts of its layers and blobs")
    declared = int(header[1])
    lines = sum(1 for _ in _lines(text, header.end()))
    if lines != declared or not lines:
        code = "truncated" if lines < declared else "bad-model"
        raise description.error(f"it declares {declared:,} layers and has {lines:,}", code)
    description.budget.spend(limits.NODES, declared)
    description.budget.spend(limits.ATTRIBUTES, text.count("="))
    description.budget.spend(limits.OTHER_PARTS, text.count(","))
    layers = []
    for line in _lines(text, header.end()):
        try:
            layers.append(_layer(description, line))
        except ValueError:
            problem = f"layer {len(layers) + 1:,} cannot be read: '{storable(' '.join(line[:400].split()), 120)}'"
            raise description.error(problem) from None
    return layers


def _lines(text: str, start: int) -> Iterator[str]:
    return (match[0] for match in re.compile(r"\S[^\r\n]*").finditer(text, start))


def _layer(description: Description, line: str) -> Layer:
    """Raises ValueError if the line is malformed."""
    layer_type, name, input_count, output_count, *rest = line.split(maxsplit=4)
    inputs, outputs = int(input_count), int(output_count)
    if min(inputs, outputs) < 0 or inputs + outputs > len(line):
        raise ValueError
    description.budget.spend(limits.CONNECTIONS, inputs + outputs)
    words = "".join(rest).split(maxsplit=inputs + outputs)
    if len(words) < inputs + outputs:
        raise ValueError
    names, parameters = PARAMETER_NAMES.get(layer_type, {}), {}
    for word in _WORD.finditer("".join(words[inputs + outputs :])):
        number, value = _parameter(word[0])
        parameters[names.get(number, str(number))] = value
    return Layer(layer_type, name, words[:inputs], words[inputs : inputs + outputs], parameters)


def _parameter(word: str) -> tuple[int, Value]:
    key, text = word.split("=", 1)
    if (number := int(key)) <= _ARRAY_KEY:
        length, *items = text.split(",")
        if int(length) != len(items):
            raise ValueError
        return _ARRAY_KEY - number, _numbers(items)
    if text[:1] == '"' or text[:1].isalpha():
        return number, text.strip('"')
    numbers = _numbers(text.removesuffix(",").split(","))
    return number, numbers if "," in text else numbers[0]


def _numbers(items: list[str]) -> list[int] | list[float]:
    if all(re.fullmatch(r"[-+]?\d{1,18}", item) for item in items):
        return [int(item) for item in items]
    return [float(item) for item in items]
