"""Guesses which stored chunk each new chunk is a fine-tune of. A wrong guess costs only a trial on a sample."""

from collections import defaultdict
from collections.abc import Sequence

from registry.records.graph import LargeTensor
from registry.records.limits import CHUNK_MAX
from registry.records.push import BaseCandidate


def guess_bases(candidates: Sequence[BaseCandidate], tensors: Sequence[LargeTensor]) -> dict[tuple[str, int], str]:
    """Maps a new chunk's file and offset to the hash of its likely base.

    A tensor is matched by its name and type, or else by its type and its order among the others of that type.
    """
    by_name = {(candidate.name, candidate.kind): candidate for candidate in candidates}
    new_names, by_type = {(tensor.name, tensor.kind) for tensor in tensors}, defaultdict(list)
    for candidate in reversed(candidates):
        if (candidate.name, candidate.kind) not in new_names:
            by_type[candidate.kind].append(candidate)
    guesses: dict[tuple[str, int], str] = {}
    for tensor in tensors:
        same_type = by_type[tensor.kind]
        if match := by_name.get((tensor.name, tensor.kind)) or (same_type.pop() if same_type else None):
            offsets = range(tensor.offset, tensor.offset + tensor.size, CHUNK_MAX)
            guesses |= {
                (tensor.path, offset): base for offset, base in zip(offsets, match.hashes, strict=False) if base
            }
    return guesses
