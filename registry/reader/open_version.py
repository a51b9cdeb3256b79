"""Opens a version or a file, for the commands that take either."""

import os
from functools import partial
from pathlib import Path

from registry.diff.open_version import OpenVersion
from registry.model.open_model import open_model
from registry.protocol.requests import Backend, Show
from registry.reader.fetch import fetch_from
from registry.reader.fileset import FileSet
from registry.reader.inspect import open_and_inspect
from registry.reader.manifest import resolve
from registry.reader.select_files import model_paths
from registry.records.graph import Contents
from registry.records.refs import Ref, is_path, parse_ref
from registry.records.versions import Manifest
from registry.store.random_access import Chunks, stored_files


def open_version(backend: Backend, ref_or_path: str | os.PathLike[str]) -> OpenVersion:
    if isinstance(ref_or_path, str) and not is_path(ref_or_path):
        return stored_version(backend, ref_or_path)
    return version_on_disk(os.fspath(ref_or_path), *open_and_inspect(Path(ref_or_path), requirements=False))


def version_on_disk(label: str, fileset: FileSet, contents: Contents) -> OpenVersion:
    models = {model.path: model for model in fileset.models}
    sources = {path: source for path, (_, source) in fileset.files.items()}
    return OpenVersion(label, contents, sources.get, models.__getitem__)


def stored_version(backend: Backend, reference: str) -> OpenVersion:
    manifest = resolve(backend, ref := parse_ref(reference))
    exact, chunks = exact_ref(manifest, ref), Chunks(partial(fetch_from, backend))
    return version_from_chunks(exact, manifest, backend.call(Show(exact, tensors=True, needs=True)), chunks)


def exact_ref(manifest: Manifest, ref: Ref) -> str:
    """Returns a reference by version number, since an alias may move between two requests."""
    return f"{manifest.name}:{manifest.version}" + (f"#{ref.graph}" if ref.graph else "")


def version_from_chunks(ref: str, manifest: Manifest, contents: Contents, chunks: Chunks) -> OpenVersion:
    """Fetches only the chunks that a comparison reads."""
    files, paths = stored_files(manifest.files, chunks), model_paths(manifest.files)
    return OpenVersion(
        ref, contents, files.get, lambda path: open_model(path, files[path], files.get, beside=paths), "#" not in ref
    )
