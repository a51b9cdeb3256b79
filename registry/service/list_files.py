"""Lists the files of a version, or those that go with one of them."""

from functools import partial

from registry.protocol.requests import ListFiles, Resolve
from registry.reader.select_files import select_files
from registry.records.graph import File
from registry.records.refs import parse_ref, pick_file
from registry.service.context import Context
from registry.service.read_chunks import read_chunks
from registry.service.versions import manifest


def list_files(context: Context, request: ListFiles) -> list[File]:
    ref, files = parse_ref(request.ref), manifest(context, Resolve(request.ref)).files
    if ref.graph:
        files = select_files(files, pick_file(ref, files), partial(read_chunks, context))
    return [recipe.file() for recipe in files]
