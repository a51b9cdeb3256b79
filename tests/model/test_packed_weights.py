import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.model.building import metadata_of
from tests.support.classical import model_of


def packed(op, inputs, stored_shape, others=None, **attributes):
    data = np.random.default_rng(0).integers(0, 256, stored_shape, np.uint8)
    node = helper.make_node(op, inputs, ["y"], domain="com.microsoft", **attributes)
    return model_of([node], {"y": TensorProto.FLOAT}, {"q": data} | (others or {})), data


def n_bits(rows, columns, bits=4):
    blocks = -(-columns // 32)
    scales = {"s": np.ones(rows * blocks, np.float32)}
    sizes = {"N": rows, "K": columns, "bits": bits, "block_size": 32}
    return packed("MatMulNBits", ["x", "q", "s"], (rows, blocks, 4 * bits), scales, **sizes)


@pytest.mark.parametrize(("bits", "dtype", "zero"), [(2, "int2", 2), (4, "int4", 8), (8, "uint8", 0)])
@pytest.mark.parametrize("rows", [3, 1024])
def test_statistics_are_of_the_unpacked_values(registry, name, bits, dtype, zero, rows):
    model, data = n_bits(rows, 512, bits)
    values = (data.reshape(-1, 1).astype(int) >> np.arange(0, 8, bits)) % 2**bits - zero
    registry.push(model, name=name)
    (graph,) = registry.show(name, tensors=True).graphs
    tensor = graph.tensors[0]
    assert (tensor.dtype, tensor.shape, tensor.elements, tensor.bytes) == (dtype, [rows, 512], values.size, data.size)
    assert (tensor.min, tensor.max, tensor.zeros) == (values.min(), values.max(), (values == 0).sum())
    assert (tensor.mean, tensor.std) == pytest.approx((values.mean(), values.std()))
    assert graph.weights.parameters == values.size + rows * 16


BLOB_SHAPE = {"shape": np.array([32, 4])}
OTHER_OPS = {
    "padded": (n_bits(4, 40), "int4", [4, 40], False),
    "gather": (packed("GatherBlockQuantized", ["q", "x"], (10, 64)), "int4", [10, 128], True),
    "nf4": (packed("MatMulBnb4", ["x", "q"], 64, N=4, K=32, quant_type=1, block_size=16), "nf4", [4, 32], False),
    "blob": (packed("MatMulFpQ4", ["x", "q", "shape"], 84, BLOB_SHAPE), "int4", [32, 4], False),
    "experts": (packed("QMoE", ["x", "x", "q"], (2, 8, 16)), "int4", [2, 8, 32], False),
    "too small": (packed("MatMulNBits", ["x", "q"], (4, 1, 16), N=4, K=1 << 60), "uint8", [4, 1, 16], True),
    "no bits": (packed("GatherBlockQuantized", ["q", "x"], (10, 64), bits=0), "uint8", [10, 64], True),
}


@pytest.mark.parametrize("case", OTHER_OPS)
def test_other_packings(case):
    (model, data), dtype, shape, is_measured = OTHER_OPS[case]
    tensor = metadata_of(model).tensors[0]
    assert (tensor.dtype, tensor.shape, tensor.elements, tensor.bytes) == (dtype, shape, np.prod(shape), data.size)
    assert (tensor.mean is not None, tensor.zeros is not None) == (is_measured, is_measured)


def test_search_and_show_know_the_packing(registry, name, cli):
    registry.push(n_bits(64, 64)[0], name=name)
    assert [hit.name for hit in registry.search(f"name:{name} dtype:int4 params:4224")] == [name]
    assert "1 tensor of 4 bits in blocks of 32" in cli("show", name).stdout


def test_a_packed_weight_is_still_stored_as_a_delta(registry, name):
    model, data = n_bits(1024, 1024)
    registry.push(model, name=name)
    data[::100] ^= 1
    model.graph.initializer[0].raw_data = data.tobytes()
    before = registry.usage().stored_bytes
    registry.push(model, name=name)
    assert registry.usage().stored_bytes - before < data.size / 2
