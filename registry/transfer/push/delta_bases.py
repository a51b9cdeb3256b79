"""Guesses which stored chunk each new one is a retrained form of. A wrong guess costs only a sample."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from registry.protocol.requests import Backend, Resolve, Show
from registry.records.errors import NotFound
from registry.records.graph import Graph, LargeTensor
from registry.records.limits import CHUNK_MAX, PAYLOAD_MIN

Guesses = dict[tuple[str, int], str]
"""The hash of a likely base, by a new chunk's file and offset."""


def large_tensors(graphs: Iterable[Graph]) -> list[LargeTensor]:
    return [
        LargeTensor(one.name, (one.dtype, tuple(one.shape)), one.file, one.offset, one.bytes)
        for graph in graphs
        for one in graph.tensors or ()
        if one.offset is not None and one.bytes >= PAYLOAD_MIN
    ]


def guess_bases(backend: Backend, ref: str, tensors: Sequence[LargeTensor]) -> Guesses:
    """Against the version `ref`: by a tensor's name, else by its type and its order among those of that type."""
    try:
        olds = large_tensors(backend.call(Show(ref, tensors=True)).graphs) if tensors else []
        recipes = backend.call(Resolve(ref)).files if olds else []
    except NotFound:  # deleted meanwhile
        return {}
    hashes = {(recipe.path, piece.offset): piece.hash for recipe in recipes for piece in recipe.payloads}
    named, in_order = {(old.name, old.kind): old for old in olds}, defaultdict(list)
    taken = {(new.name, new.kind) for new in tensors}
    for old in reversed(olds):
        if (old.name, old.kind) not in taken:
            in_order[old.kind].append(old)
    guesses = {}
    for new in tensors:
        if like := named.get((new.name, new.kind)) or (in_order[new.kind].pop() if in_order[new.kind] else None):
            for start in range(0, new.size, CHUNK_MAX):
                if base := hashes.get((like.path, like.offset + start)):
                    guesses[new.path, new.offset + start] = base
    return guesses
