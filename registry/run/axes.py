"""Chooses sizes for a graph's dynamic axes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from registry.model.dataflow import Node
from registry.records.graph import Value
from registry.run.input_uses import required_size

Sizes = dict[str, int]
"""By the name of an axis."""

# The first is tried first. Later ones are for models that take only certain sizes, such as Whisper's 3,000 frames.
_BATCH = (1, 1, 1, 1, 2)
_PAST = (4, 0, 4, 0, 0)
_TOKENS = (16, 16, 1, 128, 16)
_SIGNAL = (16, 3000, 16_000, 256, 16)
_IMAGE = (224, 256, 384, 640, 32)
ATTEMPTS = len(_BATCH)
_IS_PAST = re.compile("past|cache(?!_(position|branch))")


class Axis(NamedTuple):
    name: str
    """Its label, or `INPUT:INDEX` if it has none."""
    sizes: tuple[int, ...]
    """The size for each attempt."""

    def second_size(self, first: int) -> int:
        return first + 32 if self.sizes == _IMAGE else max(2 * first, 2)


class Axes:
    def __init__(self, inputs: list[Value], ports: Mapping[str, Node], chosen: Mapping[str, int]) -> None:
        self._inputs = [value for value in inputs if value.shape]
        self._chosen = chosen
        self._required: dict[tuple[str, int], int] = {}
        self._past: str | None = None
        self.free: dict[str, Axis] = {}
        """The axes that can take any size."""
        for value in self._inputs:
            for index in _open_indices(value):
                self._add(value, index, ports[value.name])
        if self._past:  # a decoder's mask covers the past and the new tokens, whatever its axis is called
            others = [value for value in self._inputs if not self._is_decoder_mask(value)]
            used = {_axis_name(value, index) for value in others for index in range(len(value.shape or ()))}
            self.free = {name: axis for name, axis in self.free.items() if name in used}

    def attempt(self, number: int) -> Sizes:
        return {name: self._chosen.get(name, axis.sizes[number]) for name, axis in self.free.items()}

    def shape(self, value: Value, sizes: Sizes) -> list[int]:
        shape = []
        for index, dim in enumerate(value.shape or ()):
            name = _axis_name(value, index)
            if isinstance(dim, int):
                shape.append(dim)
            elif self._is_decoder_mask(value) and index == len(value.shape or ()) - 1:
                shape.append(self.past_length(sizes) + self.token_count(sizes))
            else:
                shape.append(sizes.get(name, self._chosen.get(name, self._required.get((value.name, index), 1))))
        return shape

    def past_length(self, sizes: Sizes) -> int:
        return sizes.get(self._past or "", 0)

    def token_count(self, sizes: Sizes) -> int:
        """The length of the first input that is a sequence."""
        for value in self._inputs:
            if len(value.shape or ()) > 1 and "mask" not in value.name.lower() and not _is_past(value):
                return self.shape(value, sizes)[1]
        return 1

    def _add(self, value: Value, index: int, port: Node) -> None:
        name, shape = _axis_name(value, index), value.shape or []
        if name not in self._chosen and (size := required_size(port, index, len(shape))):
            self._required[value.name, index] = size
        elif name not in self.free:
            open_axes = sum(not isinstance(dim, int) for dim in shape[1:])
            if _is_batch(value, index):
                sizes = _BATCH
            elif _is_past(value) and "encoder" not in value.name:
                sizes, self._past = _PAST, self._past or name
            elif "float" not in (value.dtype or ""):
                sizes = _IMAGE if value.dtype == "uint8" and len(shape) > 2 else _TOKENS
            else:
                sizes = _IMAGE if len(shape) > 3 and open_axes > 1 else _SIGNAL
            self.free[name] = Axis(name, sizes)

    def _is_decoder_mask(self, value: Value) -> bool:
        name = value.name.lower()
        return bool(self._past) and "mask" in name and "encoder" not in name


def _open_indices(value: Value) -> list[int]:
    return [index for index, dim in enumerate(value.shape or ()) if not isinstance(dim, int)]


def _is_batch(value: Value, index: int) -> bool:
    return "batch" in _axis_name(value, index).lower() or (index == 0 and len(value.shape or ()) > 1)


def _is_past(value: Value) -> bool:
    return len(value.shape or ()) > 2 and bool(_IS_PAST.search(value.name.lower()))


def _axis_name(value: Value, index: int) -> str:
    dim = (value.shape or ())[index]
    if isinstance(dim, str) and not dim.startswith("unk__"):  # which converters put on each axis anew
        return dim
    return "batch" if index == 0 else f"{value.name}:{index}"


def batch_axis(inputs: list[Value]) -> str | None:
    """The name of the batch axis, if it comes first, and only there, in every input that has a dynamic axis."""
    dynamic = [value for value in inputs if _open_indices(value)]
    if not all(0 in _open_indices(value) for value in dynamic) or not any(_is_batch(value, 0) for value in dynamic):
        return None
    name, *others = {_axis_name(value, 0) for value in dynamic}
    return None if others or any(name in (value.shape or ())[1:] for value in dynamic) else name


def open_axis_names(inputs: list[Value]) -> set[str]:
    return {_axis_name(value, index) for value in inputs for index in _open_indices(value)}
