"""Fills a registry with the catalogue, through its log, without making 100,000 files: SIZE [--chunks]."""

import hashlib
import sys
from itertools import islice

from benchmarks.catalogue import CatalogueVersion, catalogue
from registry.protocol.requests import CommitLocal, Lease, SendChunks
from registry.records.config import locate
from registry.records.graph import (
    Fingerprint,
    Graph,
    Header,
    Op,
    Requirement,
    RequirementUse,
    Totals,
    Value,
    weights_of,
)
from registry.records.recipes import Chunk, ChunkRef, Recipe
from registry.records.tokens import Caller
from registry.service.backend import run
from registry.service.context import Context, open_context
from registry.store.codec import chunk_hash


def _graph(version: CatalogueVersion) -> Graph:
    header = Header(8, version.producer, "2.0", "", 0, "", "main", [])
    ops = [Op("ai.onnx", op, 13 if version.opset >= 13 else 11, count) for op, count in sorted(version.ops.items())]
    inputs, outputs = ([Value(name, "float32[batch,8]", "float32", ["batch", 8])] for name in ("x", "y"))
    weights = weights_of({"float32": Totals(10, version.parameters, 4 * version.parameters)})
    fingerprint = Fingerprint(
        hashlib.sha256(str(version.ops).encode()).hexdigest(), f"{version.name}:{version.number}", ""
    )
    float_type = ("tensor(float)",)
    requirements = [
        Requirement("ir", "validated", 8),
        Requirement("opset", "ai.onnx", version.opset),
        *(Requirement("op", op, version.opset, float_type, float_type) for op in version.ops),
    ]
    graph = Graph(
        "model.onnx",
        header,
        {"ai.onnx": version.opset},
        ops,
        inputs,
        outputs,
        [],
        weights,
        ["dynamic-shapes"],
        [],
        fingerprint,
        [],
        [],
    )
    graph.needs = [RequirementUse(requirement, 1, "") for requirement in requirements]
    return graph


def _store_chunks(context: Context, batch: list[CatalogueVersion]) -> list[list[ChunkRef]]:
    """One small chunk for each version."""
    contents = [f"{version.name}:{version.number}".encode() for version in batch]
    chunks = [Chunk(chunk_hash(data), 0, memoryview(data)) for data in contents]
    upload = run(context, Lease([])).id
    run(context, SendChunks(upload, chunks))
    run(context, CommitLocal(upload, [], []))
    return [[ChunkRef(chunk.hash, len(chunk.data), 0)] for chunk in chunks]


def fill(size: int, with_chunks: bool) -> None:
    context, remaining = open_context(locate(), Caller("bench", "admin")), catalogue(size)
    while batch := list(islice(remaining, 2000)):
        fillers = _store_chunks(context, batch) if with_chunks else [[] for _ in batch]
        with context.transaction() as transaction:
            for version, filler in zip(batch, fillers, strict=True):
                digest = hashlib.sha256(f"{version.name}:{version.number}".encode()).hexdigest()
                file = Recipe("model.onnx", "graph", 4 * version.parameters, digest, [], filler)
                fields = {"model": version.name, "version": version.number, "digest": digest, "files": [file]}
                labels = {"tags": {"team": version.team}, "message": f"Retrained on the data of week {version.number}"}
                transaction.record("push", [_graph(version)], created=True, **fields, **labels)


if __name__ == "__main__":
    fill(int(sys.argv[1]), "--chunks" in sys.argv)
