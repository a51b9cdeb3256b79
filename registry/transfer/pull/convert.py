"""`pull --format`: writes a stored model in another format, for reading and editing."""

import hashlib
import posixpath

from registry.model import formats
from registry.model.open_model import full_proto
from registry.reader.analyse import open_stored
from registry.reader.select_files import onnx_graphs, select_files
from registry.records.errors import BadInput
from registry.records.graph import File
from registry.records.versions import FORMATS, Manifest
from registry.transfer.pull.download import Downloader
from registry.transfer.pull.output_dir import OutputDir


def convert(manifest: Manifest, only: str | None, form: str, output: OutputDir, downloader: Downloader) -> list[str]:
    """Writes the ONNX graphs in the format `form`, and the other files unchanged. Returns the graphs' new paths."""
    if form not in FORMATS:
        raise BadInput(f"'{form}' is not a form of ONNX. Use {', '.join(FORMATS)}.")
    converted = {}
    paths = onnx_graphs(manifest.files, only, downloader.fetch, "--format")
    for model in (model for path in paths for model in open_stored(manifest.files, downloader.fetch, path)):
        path = f"{posixpath.splitext(model.path)[0]}.{form}"
        if formats.format_of(path) == formats.format_of(model.path):
            converted[path] = bytes(model.source.read(0, model.source.size))
        elif form == "onnx":
            converted[path] = formats.serialise(full_proto(model), form)
        else:
            formats.check_text_size(path, model.source.size)  # before the slow part: text is never smaller
            converted[path] = formats.as_text(path, full_proto(model))

    graphs = [File(path, "graph", len(data), hashlib.sha256(data).hexdigest()) for path, data in converted.items()]
    files = select_files(manifest.files, only, downloader.fetch) if only else manifest.files
    others = [file for file in files if file.path not in paths]
    if clash := {*converted} & {file.path for file in others}:
        raise BadInput(f"The version already has a file named {min(clash)}. Choose another --format.")
    output.place([*graphs, *others], downloader, converted)
    return list(converted)
