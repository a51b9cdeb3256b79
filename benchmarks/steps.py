"""The CPU time of each step that a pushed or pulled byte goes through, on a real model's weights."""

import hashlib
import time
from collections.abc import Callable

from benchmarks.harness import ROUNDS, cells, header
from benchmarks.inputs import model


def steps() -> None:
    from registry.model.statistics import measure
    from registry.reader.fileset import gather
    from registry.records.process import tune_process
    from registry.store import codec

    tune_process()
    (opened,) = gather(model("real") / "model.onnx", []).models
    weights = [tensor for tensor in opened.tensors if tensor.location and tensor.dtype.bits == 32]
    chunks = [bytes(block) for tensor in weights for block in tensor.blocks()]
    stored = [(b"".join(codec.encode(chunk, 4)), codec.chunk_hash(chunk)) for chunk in chunks]
    work: dict[str, Callable[[int], object]] = {
        "SHA-256": lambda index: hashlib.sha256(chunks[index]),
        "BLAKE3": lambda index: codec.chunk_hash(chunks[index]),
        "statistics": lambda index: measure(weights[0].dtype, chunks[index], len(chunks[index]) // 4),
        "encode": lambda index: codec.encode(chunks[index], 4),
        "decode and check": lambda index: codec.decode(*stored[index]),
        "MD5 for S3": lambda index: hashlib.md5(stored[index][0], usedforsecurity=False),
    }

    def seconds_per_gb(step: Callable[[int], object]) -> float:
        start = time.process_time()
        for index in range(len(chunks)):
            step(index)
        return (time.process_time() - start) * 1e9 / sum(map(len, chunks))

    header("CPU seconds for each GB of float32 weights", *work)
    cells("", *(f"{min(seconds_per_gb(step) for _ in range(ROUNDS)):.2f}" for step in work.values()))
