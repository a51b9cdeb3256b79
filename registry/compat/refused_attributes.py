"""Attribute values that the standard allows and some releases of onnxruntime refuse. Each is probed by a trial load."""

from typing import Any, NamedTuple

from onnx import NodeProto

from registry.records.text import storable

_MOST_ATTRIBUTES = 64  # more than any op has, so those that are kept include one that is refused


class Setting(NamedTuple):
    op: str
    values: dict[str, Any]
    shapes: tuple[tuple[int, ...], ...]
    """Of the float inputs of a trial."""
    others: dict[str, Any]
    """The trial's other attributes."""

    @property
    def label(self) -> str:
        return " with ".join(f"{name}={value}" for name, value in self.values.items())


SETTINGS = [
    *(
        Setting(op, {"layout": 1}, ((1, 1, 2), (1, gates, 2), (1, gates, 1)), {"hidden_size": 1})
        for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    ),
    Setting("DFT", {"inverse": 1, "onesided": 1}, ((1, 5, 2),), {}),
]


def settings_of(op: str, node: NodeProto) -> tuple[str, ...]:
    """The names of its attributes, and the labels of those settings that it has."""
    numbers = {storable(attribute.name, 100): attribute.i for attribute in node.attribute}
    labels = (one.label for one in SETTINGS if one.op == op and one.values.items() <= numbers.items())
    return *sorted(numbers)[:_MOST_ATTRIBUTES], *labels
