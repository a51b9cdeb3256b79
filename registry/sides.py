"""Opens a version or a file, for the commands that take either."""

import os
from collections.abc import Iterable
from pathlib import Path

from registry.compat import shipped
from registry.compat.checking import Needs, check
from registry.compat.needs import needs_of
from registry.diff.comparing import Side
from registry.model.reading import open_model
from registry.records.facts import Contents
from registry.records.names import is_path, parse_ref
from registry.records.requests import Backend, FetchChunks, GetTarget, Show
from registry.records.targets import Check, Target
from registry.records.text import fold
from registry.store.files import Chunks, stored_files
from registry.transfer.gathering import FileSet, gather
from registry.transfer.inspecting import open_and_inspect
from registry.transfer.pulling import resolve


def open_side(backend: Backend, target: str | os.PathLike[str]) -> Side:
    if isinstance(target, str) and not is_path(target):
        return stored_side(backend, target)
    return disk_side(os.fspath(target), *open_and_inspect(Path(target), needs=False))


def disk_side(label: str, found: FileSet, contents: Contents) -> Side:
    models, sources = (
        {model.path: model for model in found.models},
        {path: file[1] for path, file in found.files.items()},
    )
    return Side(label, contents, sources.get, models.__getitem__)


def check_file(backend: Backend, path: Path, targets: Iterable[str]) -> Check:
    """Reads no weights."""
    wanted = targets_named(backend, targets)
    return check(str(path), [Needs(model.path, needs_of(model.proto)) for model in gather(path).models], wanted)


def targets_named(backend: Backend, names: Iterable[str]) -> list[Target]:
    """A shipped target needs no registry."""
    return [
        shipped.target(full) if (full := shipped.full_name(fold(name))) else backend.call(GetTarget(name))
        for name in names
    ]


def stored_side(backend: Backend, reference: str, chunks: Chunks | None = None) -> Side:
    """Nothing is fetched but the chunks that the comparison comes to need."""
    ref = parse_ref(reference)
    manifest = resolve(backend, ref)
    exact = f"{manifest.name}:{manifest.version}" + (f"#{ref.graph}" if ref.graph else "")
    files = stored_files(manifest.files, chunks or Chunks(lambda hashes: backend.call(FetchChunks(hashes))))
    version = backend.call(Show(exact, tensors=True))
    return Side(exact, version, files.get, lambda path: open_model(path, files[path], files.get), not ref.graph)
