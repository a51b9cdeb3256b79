"""The diff of two stored versions."""

from functools import partial

from registry.diff.compare import compare
from registry.protocol.requests import Compare
from registry.reader.open_version import stored_version
from registry.records.diff import Diff
from registry.service.backend import backend_of
from registry.service.context import Context
from registry.service.read_chunks import read_chunks
from registry.store.random_access import Chunks


def compare_versions(context: Context, request: Compare) -> Diff:
    backend, chunks = backend_of(context), Chunks(partial(read_chunks, context))
    return compare(stored_version(backend, request.old, chunks), stored_version(backend, request.new, chunks))
