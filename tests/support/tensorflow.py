"""Writes TensorFlow GraphDefs byte by byte, so that the tests share no schema with the reader."""

from pathlib import Path

import numpy as np

from tests.model.building import sized, varint

TYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int8": 6, "object": 7, "complex64": 8, "int64": 9}
TYPES |= {"bool": 10, "float16": 19, "uint32": 22, "uint64": 23}
_LISTS = {
    "float32": 5,
    "float64": 6,
    "complex64": 9,
    "int64": 10,
    "bool": 11,
    "float16": 13,
    "uint32": 16,
    "uint64": 17,
}


def number(field, value):
    return varint(field << 3) + varint(value)


def shape(dims):
    return b"".join(sized(2, number(1, size)) for size in dims)


def value_list(array):
    """Returns the array as the `*_val` field of its type."""
    if array.dtype == object:
        return b"".join(sized(8, text) for text in array.ravel())
    if array.dtype.kind in "fc" and array.itemsize > 2:
        return sized(_LISTS[array.dtype.name], array.tobytes())
    entries = array.view(np.uint16) if array.dtype == np.float16 else array
    return sized(_LISTS.get(array.dtype.name, 7), b"".join(varint(int(entry)) for entry in entries.ravel()))


def node(name, op, inputs=(), **attributes):
    """Each attribute is a serialised AttrValue."""
    fields = [sized(1, name.encode()), sized(2, op.encode()), *(sized(3, source.encode()) for source in inputs)]
    return b"".join(fields + [sized(5, sized(1, key.encode()) + sized(2, value)) for key, value in attributes.items()])


def const(name, array, values=None, dims=None, code=None):
    """`values` are the tensor's serialised fields, by default its `tensor_content`."""
    code = code or TYPES[array.dtype.name]
    tensor = number(1, code) + sized(2, shape(array.shape if dims is None else dims))
    tensor += sized(4, array.tobytes()) if values is None else values
    return node(name, "Const", dtype=number(6, code), value=sized(8, tensor))


FLOAT = number(6, 1)


def placeholder(name, dims):
    return node(name, "Placeholder", dtype=FLOAT, shape=sized(7, shape(dims)))


def function(name, inputs, results, nodes):
    signature = sized(1, name.encode()) + b"".join(sized(2, sized(1, each.encode())) for each in inputs)
    signature += b"".join(sized(3, sized(1, each.encode())) for each in results)
    returns = [sized(4, sized(1, key.encode()) + sized(2, value.encode())) for key, value in results.items()]
    return b"".join([sized(1, signature), *(sized(3, each) for each in nodes), *returns])


def graph_def(*nodes, functions=(), producer=1000):
    library = sized(2, b"".join(sized(1, each) for each in functions))
    return b"".join(sized(1, each) for each in nodes) + library + sized(4, number(1, producer))


def small_model(folder: Path, weights: np.ndarray, name: str = "model") -> Path:
    """Writes y = relu(x @ weights), for a matrix of weights."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.pb"
    path.write_bytes(
        graph_def(
            placeholder("x", [-1, len(weights)]),
            const("w", weights),
            node("w/read", "Identity", ["w"], T=FLOAT),
            node("dense", "MatMul", ["x", "w/read"], T=FLOAT, transpose_a=number(5, 0), transpose_b=number(5, 0)),
            node("y", "Relu", ["dense"], T=FLOAT),
        )
    )
    return path
