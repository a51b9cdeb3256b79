"""Writes a stored model in another form, for reading and editing."""

import hashlib
import posixpath
from collections.abc import Callable
from pathlib import Path

from registry.model import formats
from registry.model.open_model import whole_proto
from registry.reader.analyse import open_stored
from registry.records.errors import BadInput
from registry.records.graph import File
from registry.records.recipes import Recipe
from registry.records.versions import FORMATS, Manifest
from registry.store.stream import Fetch
from registry.transfer.pull.download import local_path
from registry.transfer.pull.output_dir import Turn, place


def convert(
    manifest: Manifest,
    only: str | None,
    form: str,
    fetch: Fetch,
    folder: Path,
    receive: Callable[[list[Recipe], Path], None],
    turn: Turn,
    *,
    force: bool,
) -> list[str]:
    """Writes the graphs in `form`, with the other files as they are. Gives the graphs' new paths."""
    if form not in FORMATS:
        raise BadInput(f"'{form}' is not a form of ONNX. Use {', '.join(FORMATS)}.")
    texts = {}
    for model in open_stored(manifest.files, fetch, only):
        path = f"{posixpath.splitext(model.path)[0]}.{form}"
        if formats.format_of(path) == formats.format_of(model.path):
            texts[path] = bytes(model.source.read(0, model.source.size))
        elif form == "onnx":
            texts[path] = formats.serialise(whole_proto(model), form)
        else:
            formats.check_text_size(path, model.source.size)  # before the slow part: text is never smaller
            texts[path] = formats.as_text(path, whole_proto(model))

    def write(needed: list[File], staging: Path) -> None:
        receive([file for file in needed if isinstance(file, Recipe)], staging)
        for file in needed:
            if file.path in texts:
                local_path(staging, file.path).parent.mkdir(parents=True, exist_ok=True)
                local_path(staging, file.path).write_bytes(texts[file.path])

    graphs = [File(path, "graph", len(text), hashlib.sha256(text).hexdigest()) for path, text in texts.items()]
    others = [file for file in manifest.files if file.role != "graph"]
    if clash := {*texts} & {file.path for file in others}:
        raise BadInput(f"The version already has a file named {min(clash)}. Choose another --format.")
    place(folder, [*graphs, *others], write, turn, force=force)
    return list(texts)
