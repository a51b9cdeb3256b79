"""Makes seeded inputs from a graph's signature, from how it uses each input, and from the inputs' names."""

import math
import re
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.model import signature
from registry.model.dataflow import Flow
from registry.model.open_model import OpenModel
from registry.records.graph import Value
from registry.run import input_uses
from registry.run.axes import Axes, Sizes
from registry.run.session import Feed

_MOST_ELEMENTS = 1 << 27
_SETTING_ELEMENTS = 4
_SEGMENT = "type_id|segment"
_WORDS = ["the", "a", "good", "bad", "model", "day", "not", "very"]
_NUMPY_TYPES = re.compile("bool|string|float(16|32|64)|u?int(8|16|32|64)")
RANGES = (None, (-0.1, 0.1), (0.1, 0.9), (2, 4))
"""For numbers that nothing describes. None is standard noise, which a logarithm or an exponential cannot take."""
_Draw = Callable[[np.random.Generator, list[int], Sizes], Any]


class CannotGenerate(Exception):
    """The message says which input, and why."""


class InputGenerator:
    def __init__(self, model: OpenModel, dims: Mapping[str, int]) -> None:
        self.inputs = signature.inputs(model.proto.graph)
        self._ports = {port.name: port for port in Flow(model, lambda _: "").inputs}
        self.axes = Axes(self.inputs, self._ports, dims)
        self.range: tuple[float, float] | None = None
        self._draws: dict[tuple[str, object], _Draw] = {}

    def feed(self, sizes: Sizes, seed: int) -> Feed:
        return {value.name: self.value(value, sizes, seed) for value in self.inputs}

    def value(self, value: Value, sizes: Sizes, seed: int) -> Any:
        if (key := (value.name, self.range)) not in self._draws:
            self._draws[key] = self._choose_draw(value)
        shape = self.axes.shape(value, sizes)
        if math.prod(shape) > _MOST_ELEMENTS:
            raise CannotGenerate(f"the input {value.name} would have the shape {shape}")
        drawn = self._draws[key](np.random.default_rng([seed, zlib.crc32(value.name.encode())]), shape, sizes)
        if value.dtype is None:
            return drawn
        array = np.array(np.broadcast_to(drawn, shape), object if value.dtype == "string" else value.dtype)
        if seed % 2 and len(shape) == 2 and shape[1] >= 4 and (tail := self._tail_value(value)) is not None:
            array[:, -(shape[1] // (2 if tail else 4)) :] = tail  # the padding must not hide the whole segment
        return array

    def _tail_value(self, value: Value) -> int | None:
        """Every other input ends in padding, or in a second segment. Otherwise a model could ignore them unnoticed."""
        name = value.name.lower()
        # With a cache, fused attention takes its lengths from the mask, and rightly differs at padded positions.
        if "mask" in name and value.dtype != "string" and not any("past" in other.name for other in self.inputs):
            return 0
        is_segment = re.search(_SEGMENT, name) and (input_uses.table_length(self._ports[value.name]) or 0) > 1
        return 1 if is_segment else None

    def _choose_draw(self, value: Value) -> _Draw:
        name, port = value.name.lower(), self._ports[value.name]
        if value.type.startswith("map("):
            keys, _ = input_uses.categories(port, text=value.type.startswith("map(string"))
            if not keys or "float" not in value.type:
                raise CannotGenerate(f"nothing tells the keys and values of the map {value.name}")
            return lambda rng, *_: dict(zip(keys, rng.normal(size=len(keys)).tolist(), strict=True))
        if value.shape is None or not _NUMPY_TYPES.fullmatch(value.dtype or "") or value.type.startswith("sparse"):
            raise CannotGenerate(f"the input {value.name} is {value.type}")
        if value.dtype == "string":
            words, is_split = input_uses.categories(port, text=True)
            return partial(_draw_text, words or _WORDS, 12 if is_split else 1)
        if "mask" in name:
            return lambda *_: 1
        if value.dtype == "bool":
            if "cache" in name:
                return lambda _, __, sizes: self.axes.past_length(sizes) > 0
            return lambda rng, shape, _: rng.integers(0, 2, shape)
        if "int" in (value.dtype or ""):
            return self._integer_draw(value)
        if limits := self.range:
            return lambda rng, shape, _: rng.uniform(*limits, shape)
        if self._is_setting(value):
            return lambda *_: 1
        if re.search("style|speaker", name):  # a voice's embedding is small, and larger numbers blow a vocoder up
            return lambda rng, shape, _: 0.1 * rng.standard_normal(shape, np.float32)
        width = value.shape[-1] if value.shape and isinstance(value.shape[-1], int) else 0
        mean, spread = (width and input_uses.feature_scales(port, width)) or (0, 1)
        return lambda rng, shape, _: mean + spread * rng.standard_normal(shape, np.float32)

    def _integer_draw(self, value: Value) -> _Draw:
        name, port = value.name.lower(), self._ports[value.name]
        if re.search(_SEGMENT, name):
            return lambda *_: 0
        if "position" in name and value.shape:
            return lambda _, shape, sizes: self.axes.past_length(sizes) + np.arange(shape[-1])
        if length := input_uses.table_length(port):
            return lambda rng, shape, _: rng.integers(0, length, shape)
        if known := input_uses.categories(port, text=False)[0]:
            return lambda rng, shape, _: rng.choice(known, shape)
        if re.search(r"len(gth)?s?(\b|_)", name):
            return lambda _, __, sizes: self.axes.token_count(sizes)
        if re.fullmatch("sr|sampl(e|ing)_rate", name):
            return lambda *_: 16_000
        if bounds := self.range:
            return lambda rng, shape, _: np.ceil(rng.uniform(*bounds, shape))
        if self._is_setting(value):
            return lambda *_: 1
        if value.dtype in ("uint8", "int8"):
            limits = np.iinfo(value.dtype)
            return lambda rng, shape, _: rng.integers(limits.min, limits.max, shape, endpoint=True)
        return lambda rng, shape, _: rng.integers(0, 100 if re.search("ids?$|token", name) else 2, shape)

    def _is_setting(self, value: Value) -> bool:
        """True for a few numbers beside the real data, such as a speed. Noise could make those negative."""

        def is_small(shape: list[int | str | None] | None) -> bool:
            return (
                shape is not None
                and all(isinstance(dim, int) and dim <= _SETTING_ELEMENTS for dim in shape[:1])
                and not shape[1:]
            )

        return is_small(value.shape) and not all(is_small(other.shape) for other in self.inputs)


def _draw_text(words: list[str], count: int, rng: np.random.Generator, shape: list[int], _: Sizes) -> NDArray[Any]:
    picks = rng.integers(0, len(words), (math.prod(shape), count))
    texts = [" ".join(words[index] for index in row) for row in picks]
    if count > 1:  # a sentence starts with a capital, which shows whether the model folds case
        texts = [text[:1].upper() + text[1:] for text in texts]
    return np.array(texts, object).reshape(shape)
