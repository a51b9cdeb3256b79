"""A made-up catalogue of versions, the same for us and MLflow in the search benchmark.

Each model has 20 versions and changes its graph at every fifth. A graph draws 20 to 70 times from 55 ops, the
common ones far more often than the rare.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

COMMON = "Add Mul Reshape MatMul Concat Transpose Relu Conv Gather Shape Unsqueeze Softmax Gemm Cast Div Slice Sub"
RARE = (
    "Sigmoid MaxPool ReduceMean Sqrt Pow Erf Where Resize LayerNormalization BatchNormalization Split Tanh Expand "
    "Equal Flatten Clip Pad AveragePool ConvTranspose LeakyRelu DequantizeLinear QuantizeLinear TopK Range Exp Tile "
    "LSTM If Loop NonMaxSuppression GRU Einsum ScatterND GridSample Attention RoiAlign STFT Scan"
)
OPS = f"{COMMON} {RARE}".split()
VERSIONS_PER_MODEL = 20


class CatalogueVersion(NamedTuple):
    name: str
    number: int
    ops: dict[str, int]
    opset: int
    producer: str
    team: str
    parameters: int


def catalogue(size: int) -> Iterator[CatalogueVersion]:
    rng = random.Random(0)
    for index in range(size):
        model, number = divmod(index, VERSIONS_PER_MODEL)
        if number == 0:
            team, parameters = f"team{rng.randrange(12)}", int(10 ** rng.uniform(4, 9))
            producer = rng.choices(["pytorch", "tf2onnx", "skl2onnx"], [8, 2, 1])[0]
        if number % 5 == 0:
            drawn = rng.choices(OPS, [1 / (rank + 3) ** 1.3 for rank in range(len(OPS))], k=rng.randrange(20, 70))
            ops, opset = {op: rng.randrange(1, 100) for op in drawn}, rng.randrange(11, 22)
        yield CatalogueVersion(f"family{model % 50}-model{model}", number + 1, ops, opset, producer, team, parameters)


# Each of our queries, with MLflow's closest equivalent.
# Its filters have no OR, no negation and no numeric comparison of tags.
QUERIES = {
    "op:Conv": "tag.op_Conv = '1'",
    "op:LSTM": "tag.op_LSTM = '1'",
    "op:Scan op:Attention": "tag.op_Scan = '1' AND tag.op_Attention = '1'",
    "opset:17": "tag.opset = '17'",
    "op:Conv op:Resize opset:13": "tag.op_Conv = '1' AND tag.op_Resize = '1' AND tag.opset = '13'",
    "op:MatMul op:Erf producer:pytorch": "tag.op_MatMul = '1' AND tag.op_Erf = '1' AND tag.producer = 'pytorch'",
    "tag:team=team3": "tag.team = 'team3'",
    "op:Gemm tag:team=team5": "tag.op_Gemm = '1' AND tag.team = 'team5'",
    "name:family7-* op:Relu": "name LIKE 'family7-%' AND tag.op_Relu = '1'",
}
