"""The diff of two stored versions."""

from functools import partial

from registry.diff.compare import compare
from registry.diff.open_version import OpenVersion
from registry.protocol.requests import Compare, Resolve, Show
from registry.reader.open_version import exact_ref, version_from_chunks
from registry.records.diff import Diff
from registry.records.refs import parse_ref
from registry.service import versions
from registry.service.context import Context
from registry.service.read_chunks import read_chunks
from registry.store.random_access import Chunks


def compare_versions(context: Context, request: Compare) -> Diff:
    chunks = Chunks(partial(read_chunks, context))  # shared, so that a delta and its base are read together
    return compare(_open_version(context, request.old, chunks), _open_version(context, request.new, chunks))


def _open_version(context: Context, reference: str, chunks: Chunks) -> OpenVersion:
    manifest = versions.manifest(context, Resolve(reference))
    ref = exact_ref(manifest, parse_ref(reference))
    return version_from_chunks(ref, manifest, versions.indexed_version(context, Show(ref, tensors=True)), chunks)
