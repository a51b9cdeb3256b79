"""The arrays that each built-in NCNN layer takes from the .bin, in the order in which it takes them."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple


class UnknownLayout(Exception):
    """The layer's parameters do not tell how many bytes it takes. The message says why."""


class Array(NamedTuple):
    name: str
    shape: list[int]
    tagged: bool = False
    """True if four bytes before the values give their type. Otherwise they are float32."""
    scale_axis: int = 0

    @property
    def scaled(self) -> str | None:
        """For quantisation scales, the name of the array or blob that they apply to."""
        subject, _, kind = self.name.rpartition("_")
        return subject if kind in ("scale", "scales") else None


class Parameters(NamedTuple):
    layer_type: str
    values: Mapping[str, object]

    def __call__(self, name: str, default: int = 0) -> int:
        if not isinstance(value := self.values.get(name, default), int):
            raise UnknownLayout(f"has a {name} that is no integer, as in older releases of NCNN")
        return value


def _shape(size: int, before: list[int], after: list[int]) -> list[int]:
    """Returns the shape with one dimension inferred between the others, or a flat one if they do not divide `size`."""
    known = math.prod(before + after)
    return [*before, size // known, *after] if min(before + after) > 0 and size % known == 0 else [size]


def _bias(get: Parameters) -> Iterator[Array]:
    if get("bias_term"):
        yield Array("bias", [get("num_output")])


def _convolution(get: Parameters) -> Iterator[Array]:
    if get("dynamic_weight"):
        return
    axes = {"1D": "w", "3D": "dhw"}.get(get.layer_type[-2:], "hw")
    kernel = [get(f"kernel_{axis}", get("kernel_w")) for axis in axes]
    yield Array("weight", _shape(get("weight_data_size"), [get("num_output")], kernel), True)
    yield from _bias(get)
    term, scales = get("int8_scale_term"), get("num_output")
    if get.layer_type == "ConvolutionDepthWise":
        scales = {1: get("group", 1), 101: get("group", 1), 2: 1, 102: 1}.get(term, 0)
    if term and scales:
        yield from (Array("weight_scales", [scales]), Array("input_scale", [1]))
    if term > 100:
        yield Array("output_scale", [1])


def _inner_product(get: Parameters) -> Iterator[Array]:
    yield Array("weight", _shape(get("weight_data_size"), [get("num_output")], []), True)
    yield from _bias(get)
    if get("int8_scale_term"):
        yield from (Array("weight_scales", [get("num_output")]), Array("input_scale", [1]))


def _embed(get: Parameters) -> Iterator[Array]:
    yield Array("weight", _shape(get("weight_data_size"), [], [get("num_output")]), True)
    yield from _bias(get)
    if get("int8_scale_term"):
        yield Array("weight_scales", [1])


def _recurrent(get: Parameters) -> Iterator[Array]:
    gates, biases = {"RNN": (1, 1), "GRU": (3, 4), "LSTM": (4, 4)}[get.layer_type]
    directions, outputs = 2 if get("direction") == 2 else 1, get("num_output")
    hidden = get("hidden_size", outputs)
    rows = [directions, hidden * gates]
    yield Array("weight_xc", [*rows, get("weight_data_size") // max(1, math.prod(rows))], True)
    yield Array("bias_c", [directions, biases, hidden], True)
    yield Array("weight_hc", [*rows, outputs], True)
    if hidden != outputs:
        yield Array("weight_hr", [directions, outputs, hidden], True)
    if get("int8_scale_term"):
        yield from (Array("weight_xc_scales", rows), Array("weight_hc_scales", rows))


def _is_int8(get: Parameters) -> bool:
    if get("quantize_term") >= 400:
        raise UnknownLayout("has weights that are quantised in blocks")
    return bool(get("quantize_term"))


def _gemm(get: Parameters) -> Iterator[Array]:
    is_int8, (m, n, k) = _is_int8(get), (get(f"constant{axis}") for axis in "MNK")
    has_a, has_b, has_c = (get(f"constant{matrix}") == 1 for matrix in "ABC")
    if has_a:
        yield Array("A", [k, m] if get("transA") else [m, k], True, scale_axis=1 if get("transA") else 0)
    if has_b:
        yield Array("B", [n, k] if get("transB") else [k, n], True)
    if has_c and (shape := {0: [1], 1: [m], 2: [m, 1], 3: [m, n], 4: [1, n]}.get(get("constant_broadcast_type_C"))):
        yield Array("C", shape, True)
    if is_int8 and has_a:
        yield Array("A_scales", [m])
    if is_int8 and has_b:
        yield Array("B_scales", [1])


def _attention(get: Parameters) -> Iterator[Array]:
    is_int8, embed = _is_int8(get), get("embed_dim")
    query = get("weight_data_size") // max(1, embed)
    shapes = [embed, query], [embed, get("kdim", embed)], [embed, get("vdim", embed)], [query, embed]
    for name, shape in zip(("q", "k", "v", "out"), shapes, strict=True):
        yield from (Array(f"{name}_weight", shape, True), Array(f"{name}_bias", shape[:1]))
    if is_int8:
        yield from (Array(f"{name}_weight_scales", [1 if name == "out" else embed]) for name in ("q", "k", "v", "out"))


def stated_shape(get: Parameters) -> list[int]:
    """Returns the shape of an Input or a MemoryData layer, which is empty if it states none."""
    axes = next((axes for last, axes in (("d", "cdhw"), ("c", "chw"), ("h", "hw"), ("w", "w")) if get(last)), "")
    return [get(axis) for axis in axes]


def _memory_data(get: Parameters) -> Iterator[Array]:
    if (load_type := get("load_type", 1)) not in (0, 1):
        raise UnknownLayout(f"has the load_type {load_type}")
    if shape := stated_shape(get):
        yield Array("data", shape, load_type == 0)


def _scale(get: Parameters) -> Iterator[Array]:
    if (size := get("scale_data_size")) != -233:  # the scale is then a second input
        yield from (Array(name, [size]) for name in (("scale", "bias") if get("bias_term") else ("scale",)))


_Layout = Callable[[Parameters], Iterator[Array]]


def _vectors(size: str, *names: str) -> _Layout:
    """Vectors of one size, which a normalisation has only if it is affine."""
    return lambda get: (Array(name, [get(size)]) for name in names if get("affine", 1))


def _optional(**default_sizes: int) -> _Layout:
    """Vectors that each have a parameter NAME_data_size, and are absent if that is 0."""
    return lambda get: (
        Array(name, [size]) for name, default in default_sizes.items() if (size := get(f"{name}_data_size", default))
    )


LAYOUTS: dict[str, _Layout] = {
    **{
        f"{kind}{grouping}{rank}": _convolution
        for kind in ("Convolution", "Deconvolution")
        for grouping in ("", "DepthWise")
        for rank in ("", "1D", "3D")
    },
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent),
    "BatchNorm": _vectors("channels", "slope", "mean", "variance", "bias"),
    "Bias": _vectors("bias_data_size", "bias"),
    "DeformableConv2D": _convolution,
    "Dequantize": _optional(scale=1, bias=0),
    "Embed": _embed,
    "Gemm": _gemm,
    "GroupNorm": _vectors("channels", "gamma", "beta"),
    "InnerProduct": _inner_product,
    "InstanceNorm": _vectors("channels", "gamma", "beta"),
    "LayerNorm": _vectors("affine_size", "gamma", "beta"),
    "MemoryData": _memory_data,
    "MultiHeadAttention": _attention,
    "Normalize": _vectors("scale_data_size", "scale"),
    "PReLU": _vectors("num_slope", "slope"),
    "Padding": _optional(per_channel_pad=0),
    "Quantize": _optional(scale=1),
    "RMSNorm": _vectors("affine_size", "gamma"),
    "Requantize": _optional(scale_in=1, scale_out=1, bias=0),
    "Scale": _scale,
}
