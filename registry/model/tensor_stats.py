"""Statistics and digests of tensors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from blake3 import blake3

from registry.model.dtypes import DType
from registry.model.statistics import Statistics, measure, measure_each
from registry.model.tensors import StoredTensor
from registry.records.graph import Tensor, Totals, Weights, weights_of
from registry.records.limits import CHUNK_MAX, PAYLOAD_MIN
from registry.records.recipes import Bytes

_Block = tuple[str, Statistics]
_BATCH = 1 << 16  # elements of small tensors that are measured at once


class TensorStats:
    """Measures tensors. A chunk that is read for another reason is measured by `observe`, and not read again."""

    def __init__(self, tensors: Iterable[StoredTensor] = ()) -> None:
        self._expected: dict[tuple[str, int, int], tuple[DType, int]] = {}
        self._seen: dict[tuple[str, int, int, DType, int], _Block] = {}
        for tensor in tensors:
            if tensor.location:
                self._expected |= {key[:3]: key[3:] for key in _block_keys(tensor)}

    def observe(self, path: str, offset: int, data: Bytes, digest: str) -> None:
        if expected := self._expected.get((path, offset, len(data))):
            dtype, count = expected
            self._seen[path, offset, len(data), dtype, count] = digest, measure(dtype, data, count)

    def has_seen(self, tensor: StoredTensor) -> bool:
        keys = _block_keys(tensor)
        return bool(keys) and all(key in self._seen for key in keys)

    def describe_all(self, tensors: Sequence[StoredTensor]) -> list[Tensor]:
        """Measures the small tensors of one type and size together, and reads the others in their order."""
        alike: dict[tuple[DType, int], list[StoredTensor]] = defaultdict(list)
        for tensor in tensors:
            if not (tensor.location or tensor.packing) and tensor.dtype.bits and 0 < tensor.size < PAYLOAD_MIN:
                alike[tensor.dtype, tensor.elements].append(tensor)
        described = {}
        for (dtype, count), group in alike.items():
            at_once = max(1, _BATCH // count)
            for start in range(0, len(group), at_once):
                batch = group[start : start + at_once]
                raws = [tensor.inline_bytes() for tensor in batch]
                for tensor, raw, statistics in zip(batch, raws, measure_each(dtype, raws, count), strict=True):
                    described[id(tensor)] = self._from_blocks(tensor, [(blake3(raw).hexdigest(), statistics)])
        return [described.get(id(tensor)) or self.describe(tensor) for tensor in tensors]

    def describe(self, tensor: StoredTensor) -> Tensor:
        return self._from_blocks(tensor, self._blocks(tensor))

    def _from_blocks(self, tensor: StoredTensor, blocks: list[_Block]) -> Tensor:
        digests, total = [], Statistics()
        for digest, statistics in blocks:
            digests.append(digest)
            total.add(statistics)
        if tensor.indices:
            digests += [digest for digest, _ in self._blocks(tensor.indices)]
        if tensor.layout:
            digests.append(tensor.layout)
        is_measured = tensor.packing.codes if tensor.packing else tensor.dtype.bits
        low, high, mean, std = (
            (total.min, total.max, total.mean, total.std) if is_measured and total.finite else (None, None, None, None)
        )
        zeros, nans, infs = (total.zeros, total.nans, total.infs) if is_measured else (None, None, None)
        return Tensor(
            tensor.name,
            tensor.indexed_kind,
            *tensor.logical_type,
            math.prod(tensor.packing.shape) if tensor.packing else tensor.elements,
            tensor.size + (tensor.indices.size if tensor.indices else 0),
            low,
            high,
            mean,
            std,
            zeros,
            nans,
            infs,
            digests[0] if len(digests) == 1 else blake3("".join(digests).encode()).hexdigest(),
            tensor.location.path if tensor.location else tensor.graph_path,
            tensor.location.offset if tensor.location else None,
        )

    def _blocks(self, tensor: StoredTensor) -> list[_Block]:
        if self.has_seen(tensor):
            return [self._seen[key] for key in _block_keys(tensor)]
        (dtype, remaining), blocks = _measured_as(tensor), []
        # Four 6-bit values share three bytes, and a block must not end among them.
        for raw in tensor.blocks(CHUNK_MAX - CHUNK_MAX % 3 if dtype.bits == 6 else CHUNK_MAX):
            count = min(remaining, len(raw) * 8 // dtype.bits) if dtype.bits else 0
            blocks.append((blake3(raw).hexdigest(), measure(dtype, raw, count)))
            remaining -= count
        return blocks


def _measured_as(tensor: StoredTensor) -> tuple[DType, int]:
    """Returns the type and the count of the values to measure."""
    if tensor.packing and tensor.packing.codes:
        return tensor.packing.codes, math.prod(tensor.packing.shape)
    return tensor.dtype, tensor.elements


def _block_keys(tensor: StoredTensor) -> list[tuple[str, int, int, DType, int]]:
    """Returns (path, offset, length, type, count) of each block, or [] if the blocks are not the file's chunks."""
    dtype, elements = _measured_as(tensor)
    location, bits = tensor.location, dtype.bits
    if not location or not location.is_raw or location.length < PAYLOAD_MIN or bits in (0, 6):
        return []
    keys = []
    for start in range(0, location.length, CHUNK_MAX):
        length = min(CHUNK_MAX, location.length - start)
        count = min(length * 8 // bits, elements - start * 8 // bits)
        keys.append((location.path, location.offset + start, length, dtype, count))
    return keys


def totals(tensors: Iterable[Tensor]) -> Weights:
    """Sums up the weights. A tensor of the kind `attribute` is a setting, not a weight."""
    by_dtype: dict[str, Totals] = {}
    for tensor in tensors:
        if tensor.kind != "attribute":
            total = by_dtype.setdefault(tensor.dtype, Totals())
            total.tensors += 1
            total.parameters += tensor.elements
            total.bytes += tensor.bytes
    return weights_of(by_dtype)
