"""Finds the weights that onnxruntime's ops keep packed in uint8 tensors, and their real type and shape."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from onnx import AttributeProto, NodeProto

from registry.model.dtypes import offset_binary
from registry.model.tensors import Packing, StoredTensor
from registry.records.graph import PackedWeights
from registry.records.text import storable

# op -> {input: (attribute with its rows, attribute with its columns)}
_BLOCK_MATRICES = {
    "MatMulNBits": {1: ("N", "K")},
    "MatMulNBitsQLoRA": {1: ("N", "K")},
    "MatMulNBitsMlp": {3: ("N", "K"), 6: ("N", "K")},
    "MatMulNBitsQkv": {3: ("Nq", "K"), 6: ("Nkv", "K"), 9: ("Nkv", "K")},
}
_EXPERTS = {2: "fc1", 5: "fc2", 8: "fc3"}


class _PackedNode:
    def __init__(self, node: NodeProto, tensors: dict[str, StoredTensor]) -> None:
        self.op = node.op_type
        self.inputs = {slot: tensors[name] for slot, name in enumerate(map(storable, node.input)) if name in tensors}
        self.attributes = {attribute.name: attribute for attribute in node.attribute}

    def number(self, name: str, default: int = 0) -> int:
        return self.attributes.get(name, AttributeProto(i=default)).i

    def widened_shape(self, slot: int, bits: int) -> list[int]:
        """Returns the shape of an input that is packed along its last axis."""
        shape = self.inputs[slot].shape if slot in self.inputs else []
        return [*shape[:-1], shape[-1] * 8 // bits] if shape and bits > 0 else []


def _block_matrices(node: _PackedNode) -> Iterator[tuple[int, Packing]]:
    bits, block = node.number("bits", 4), node.number("block_size")
    codes = None if node.number("weight_prepacked") else offset_binary(bits)
    for slot, sizes in _BLOCK_MATRICES[node.op].items():
        yield slot, Packing(_integer(bits), [*map(node.number, sizes)], bits, block, codes)


def _gather(node: _PackedNode) -> Iterator[tuple[int, Packing]]:
    bits = node.number("bits", 4)
    shape = node.widened_shape(0, bits)
    yield 0, Packing(_integer(bits), shape, bits, node.number("block_size", 128), offset_binary(bits))


def _bitsandbytes(node: _PackedNode) -> Iterator[tuple[int, Packing]]:
    dtype = "nf4" if node.number("quant_type") else "fp4"
    yield 1, Packing(dtype, [node.number("N"), node.number("K")], 4, node.number("block_size"))


def _blob(node: _PackedNode) -> Iterator[tuple[int, Packing]]:
    """MatMulFpQ4 has its scales among the values, and its shape in another input."""
    if (shape := node.inputs.get(2)) and shape.dtype.name == "int64" and shape.elements == 2:
        block = {0: 32, 1: 32, 2: 64}.get(node.number("blk_quant_type", 1), 0)
        yield 1, Packing("int4", next(shape.values(4)).tolist(), 4, block)


def _experts(node: _PackedNode) -> Iterator[tuple[int, Packing]]:
    is_integer = node.attributes.get("quant_type", AttributeProto(s=b"int")).s == b"int"
    for slot, layer in _EXPERTS.items():
        bits = node.number(f"{layer}_expert_weight_bits", node.number("expert_weight_bits", 4))
        dtype = _integer(bits) if is_integer else f"fp{bits}"
        yield slot, Packing(dtype, node.widened_shape(slot, bits), bits, node.number("block_size"))


def _integer(bits: int) -> str:
    return "uint8" if bits == 8 else f"int{bits}"


PACKED_OPS: dict[str, Callable[[_PackedNode], Iterator[tuple[int, Packing]]]] = {
    **dict.fromkeys(_BLOCK_MATRICES, _block_matrices),
    "GatherBlockQuantized": _gather,
    "MatMulBnb4": _bitsandbytes,
    "MatMulFpQ4": _blob,
    "QMoE": _experts,
}


def mark_packed(nodes: Sequence[NodeProto], tensors: Iterable[StoredTensor]) -> None:
    """Sets `packing` on the weights of these nodes. A weight too small for what its node declares stays as stored."""
    by_name = {tensor.name: tensor for tensor in tensors if tensor.kind in ("initializer", "constant")}
    for node in (_PackedNode(proto, by_name) for proto in nodes if proto.domain == "com.microsoft"):
        for slot, packing in PACKED_OPS[node.op](node):
            tensor = node.inputs.get(slot)
            if not tensor or tensor.dtype.name != "uint8" or not 2 <= packing.bits <= 8:
                continue
            spare_bits = tensor.elements * 8 - math.prod(packing.shape) * packing.bits
            if min(packing.shape, default=0) > 0 and spare_bits >= 0:
                # Padding would count in the statistics as if it were weights.
                tensor.packing = packing._replace(codes=None) if spare_bits else packing


def packed_totals(tensors: Iterable[StoredTensor]) -> list[PackedWeights]:
    counts = Counter(
        (packing.dtype, packing.bits, max(packing.block_size, 0)) for tensor in tensors if (packing := tensor.packing)
    )
    return [PackedWeights(*key, count) for key, count in sorted(counts.items())]
