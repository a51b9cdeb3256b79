"""Fills a registry with the catalogue, by way of its own log, without making 100,000 files: SIZE [--chunks]."""

import hashlib
import sys
from itertools import islice

from benchmarks.catalogue import Listed, catalogue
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


def _graph(listed: Listed) -> Graph:
    header = Header(8, listed.producer, "2.0", "", 0, "", "main", [])
    ops = [Op("ai.onnx", op, 13 if listed.opset >= 13 else 11, count) for op, count in sorted(listed.ops.items())]
    inputs, outputs = ([Value(name, "float32[batch,8]", "float32", ["batch", 8])] for name in ("x", "y"))
    weights = weights_of({"float32": Totals(10, listed.parameters, 4 * listed.parameters)})
    fingerprint = Fingerprint(
        hashlib.sha256(str(listed.ops).encode()).hexdigest(), f"{listed.name}:{listed.number}", ""
    )
    single = ("tensor(float)",)
    needs = [
        Requirement("ir", version=8),
        Requirement("opset", "ai.onnx", listed.opset),
        *(Requirement("op", op, listed.opset, single, single) for op in listed.ops),
    ]
    graph = Graph(
        "model.onnx",
        header,
        {"ai.onnx": listed.opset},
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
    graph.needs = [RequirementUse(need, 1, "") for need in needs]
    return graph


def _store_chunks(context: Context, batch: list[Listed]) -> list[list[ChunkRef]]:
    """One small chunk for each version."""
    contents = [f"{listed.name}:{listed.number}".encode() for listed in batch]
    chunks = [Chunk(chunk_hash(data), 0, memoryview(data)) for data in contents]
    upload = run(context, Lease([])).id
    run(context, SendChunks(upload, chunks))
    run(context, CommitLocal(upload, [], []))
    return [[ChunkRef(chunk.hash, len(chunk.data), 0)] for chunk in chunks]


def fill(size: int, with_chunks: bool) -> None:
    context, remaining = open_context(locate(), Caller("bench", "admin")), catalogue(size)
    while batch := list(islice(remaining, 2000)):
        fillers = _store_chunks(context, batch) if with_chunks else [[] for _ in batch]
        with context.transaction() as change:
            for listed, filler in zip(batch, fillers, strict=True):
                digest = hashlib.sha256(f"{listed.name}:{listed.number}".encode()).hexdigest()
                file = Recipe("model.onnx", "graph", 4 * listed.parameters, digest, [], filler)
                version = {"model": listed.name, "version": listed.number, "digest": digest, "files": [file]}
                change.record("push", [_graph(listed)], created=True, tags={"team": listed.team}, **version)


if __name__ == "__main__":
    fill(int(sys.argv[1]), "--chunks" in sys.argv)
