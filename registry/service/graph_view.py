"""Serves a graph without its weights, for a viewer. The cost does not depend on the size of the weights."""

from functools import partial

from registry.protocol.requests import GetSkeleton, Resolve
from registry.reader.analyse import open_stored
from registry.records.refs import parse_ref, sole_graph
from registry.service.context import Context
from registry.service.read_chunks import read_chunks
from registry.service.versions import manifest


def skeleton(context: Context, request: GetSkeleton) -> bytes:
    files = manifest(context, Resolve(request.ref)).files
    (model,) = open_stored(files, partial(read_chunks, context), sole_graph(parse_ref(request.ref), files))
    for tensor in model.stored():
        if tensor.location:  # given a location, a viewer would fetch the whole data file
            tensor.proto.ClearField("external_data")
            tensor.proto.data_location = tensor.proto.EXTERNAL
    return model.proto.SerializeToString()
