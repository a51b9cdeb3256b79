"""Attribute values that the standard allows and some releases of onnxruntime refuse. Each is probed by a trial load."""

from typing import Any, NamedTuple

from onnx import NodeProto

from registry.records.text import storable

_MAX_ATTRIBUTES = 64  # more than any op has, so a truncated list still includes an unsupported attribute


class Setting(NamedTuple):
    op: str
    values: dict[str, Any]
    shapes: tuple[tuple[int, ...], ...]
    """The shapes of the trial model's float inputs."""
    others: dict[str, Any]
    """The trial node's other attributes."""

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
    """Returns the names of the node's attributes, followed by the labels of the `SETTINGS` that it matches."""
    numbers = {storable(attribute.name, 100): attribute.i for attribute in node.attribute}
    labels = (setting.label for setting in SETTINGS if setting.op == op and setting.values.items() <= numbers.items())
    return *sorted(numbers)[:_MAX_ATTRIBUTES], *labels
