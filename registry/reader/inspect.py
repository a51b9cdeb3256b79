"""Computes the graph metadata and checksums of a file that is not in any registry."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from registry.reader.disk import DiskFile
from registry.records.graph import Contents, File
from registry.records.recipes import version_digest
from registry.records.sources import Source

if TYPE_CHECKING:
    from registry.reader.fileset import FileSet

_BLOCK = 8 << 20


def _sha256(source: Source, abandoned: threading.Event) -> str:
    digest = hashlib.sha256()
    for start in range(0, source.size, _BLOCK):
        if abandoned.is_set():
            raise CancelledError
        digest.update(source.read(start, min(_BLOCK, source.size - start)))
    return digest.hexdigest()


def inspect(path: Path, *, tensors: bool) -> Contents:
    _, contents = open_and_inspect(path)
    from registry.compat.check import for_display

    contents.graphs = [for_display(graph, tensors=tensors) for graph in contents.graphs]
    return contents


def open_and_inspect(
    path: Path, attachments: Sequence[Path] = (), *, requirements: bool = True
) -> "tuple[FileSet, Contents]":
    abandoned = threading.Event()
    with ThreadPoolExecutor(1) as hasher, ExitStack() as on_exit:
        on_exit.callback(abandoned.set)  # or an error would wait until the whole file is hashed
        # SHA-256 is the longest step and cannot be split, so it starts before onnx is even loaded.
        digests = {} if path.is_dir() else {path.name: hasher.submit(_sha256, DiskFile(path), abandoned)}
        from registry.model.describe import describe
        from registry.model.tensor_stats import TensorStats
        from registry.reader.analyse import analyse_graph
        from registry.reader.fileset import gather

        fileset = gather(path, attachments)
        for name, (_, source) in fileset.files.items():
            digests[name] = digests.get(name) or hasher.submit(_sha256, source, abandoned)
        analyse = analyse_graph if requirements else describe
        graphs = [analyse(model, TensorStats()) for model in fileset.models]
        files = [
            File(name, role, source.size, digests[name].result()) for name, (role, source) in fileset.files.items()
        ]
    fileset.check_unchanged()
    return fileset, Contents(version_digest(files), files, graphs)
