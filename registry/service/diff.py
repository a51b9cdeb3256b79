"""The diff of two stored versions."""

from functools import partial

from registry.diff.compare import compare
from registry.protocol.requests import Compare
from registry.reader.open_version import stored_side
from registry.records.diff import Diff
from registry.service.backend import backend_of
from registry.service.context import Site
from registry.service.read_chunks import read_chunks
from registry.store.random_access import Chunks


def compare_versions(site: Site, request: Compare) -> Diff:
    backend, chunks = backend_of(site), Chunks(partial(read_chunks, site))
    return compare(stored_side(backend, request.old, chunks), stored_side(backend, request.new, chunks))
