"""Encodes a chunk for the store, and decodes it. docs/storage.md has the format.

The bytes of a float differ in kind: the exponent's take few values and the mantissa's are noise. So the chunk is
split into planes, one for each byte of an element, and only those that shrink are compressed. A fine-tuned
weight is near its base, so the delta of their bit patterns is a small integer, with more planes that shrink.
"""

import struct
import threading
from typing import Any

import numpy as np
import zstandard
from blake3 import blake3
from numpy.typing import NDArray

from registry.records.errors import Damaged
from registry.records.limits import CHUNK_MAX
from registry.records.recipes import Bytes

_HEADER = struct.Struct("<4sBBI")  # magic, codec, planes, plain size
_PLANE = struct.Struct("<BI")  # compressed or not, stored size
_MAGIC = b"ORCK"
_PLANES, _DELTA = 0, 1
_HASH_SIZE = 32
WIDTHS = (1, 2, 4, 8)

_BLOCK_ELEMENTS = 1 << 17  # few enough to stay in the processor's cache
_SAMPLE = 4096
_MAX_COMPRESSED_RATIO = 0.97
_MAX_DELTA_RATIO = 0.9  # reading a delta takes two objects


class _Coders(threading.local):
    """zstd's contexts cannot be shared between threads."""

    def __init__(self) -> None:
        # Weights hold no repeats, so look for almost none: that leaves the entropy coder, three times as fast.
        entropy = zstandard.ZstdCompressionParameters(
            strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, search_log=1, window_log=17
        )
        self.numbers = zstandard.ZstdCompressor(compression_params=entropy)
        self.general = zstandard.ZstdCompressor(level=3)
        self.reader = zstandard.ZstdDecompressor()


_coders = _Coders()


def chunk_hash(data: Bytes) -> str:
    return blake3(data).hexdigest()


def encode(data: Bytes, width: int, base: tuple[str, Bytes] | None = None) -> list[Bytes]:
    """The parts of the object. `width` is the size of the elements, or 0 for bytes that are not numbers.

    `base` is the hash and bytes of a chunk of the same size. The chunk is stored as a delta from it if a sample
    shows that this saves enough.
    """
    coder = _coders.numbers if width else _coders.general
    if width not in WIDTHS or len(data) % width:
        width = 1
    elements, header = np.frombuffer(data, f"<u{width}"), _HEADER.pack(_MAGIC, _PLANES, width, len(data))
    if base and _delta_saves_space(elements, base_elements := np.frombuffer(base[1], elements.dtype), coder):
        header = _HEADER.pack(_MAGIC, _DELTA, width, len(data)) + bytes.fromhex(base[0])
        elements = _delta(elements, base_elements)
    planes = [_pack(plane, coder) for plane in _split(elements)]
    table = b"".join(_PLANE.pack(compressed, len(stored)) for compressed, stored in planes)
    return [header + table, *(stored for _, stored in planes)]


def likely_width(data: Bytes) -> int:
    """The size of the elements at which a sample of these numbers compresses best."""

    def sample_size(width: int) -> float:
        sample = _sample(np.frombuffer(data, f"<u{width}"))
        return sum(len(_pack(plane, _coders.numbers)[1]) for plane in _split(sample)) / max(1, sample.nbytes)

    return min((width for width in WIDTHS if len(data) % width == 0), key=sample_size)


def base_of(stored: Bytes) -> str | None:
    """The hash of the object's base, or None if the object is not a delta."""
    return stored[_HEADER.size : _HEADER.size + _HASH_SIZE].hex() if stored[4:5] == bytes([_DELTA]) else None


def size_of(stored: Bytes) -> int:
    """The plain size that an object's header gives, or 0 if that cannot be right."""
    size: int = _HEADER.unpack_from(stored)[3] if len(stored) >= _HEADER.size else 0
    return size if size <= CHUNK_MAX else 0


def decode(stored: Bytes, expected: str, base: Bytes | None = None) -> memoryview:
    """The plain bytes, checked against their hash. A delta needs the plain bytes of its base."""
    try:
        elements = _decode(memoryview(stored), _PLANES if base is None else _DELTA)
        if base is not None:
            _apply_delta(elements, np.frombuffer(base, elements.dtype))
        plain = elements.view(np.uint8).data
    except (struct.error, zstandard.ZstdError, ValueError):
        plain = None
    if plain is None or chunk_hash(plain) != expected:
        raise Damaged(f"The stored chunk {expected[:12]} is damaged.")
    return plain


def _delta(elements: NDArray[Any], base: NDArray[Any]) -> NDArray[Any]:
    """`elements - base`, zigzag-encoded so that a small change of either sign is a small number."""
    deltas: NDArray[Any] = elements - base
    for start in range(0, len(deltas), _BLOCK_ELEMENTS):
        block = deltas[start : start + _BLOCK_ELEMENTS]
        signs = block.view(f"<i{block.itemsize}") >> 8 * block.itemsize - 1
        block <<= 1
        block ^= signs.view(block.dtype)
    return deltas


def _apply_delta(deltas: NDArray[Any], base: NDArray[Any]) -> None:
    if len(deltas) != len(base):
        raise ValueError("base")
    for start in range(0, len(deltas), _BLOCK_ELEMENTS):
        block = deltas[start : start + _BLOCK_ELEMENTS]
        signs = -(block & 1)
        block >>= 1
        block ^= signs
        block += base[start : start + _BLOCK_ELEMENTS]


def _sample(elements: NDArray[Any]) -> NDArray[Any]:
    step = max(1, len(elements) // 4)
    return np.concatenate([elements[start : start + min(step, _SAMPLE)] for start in range(step // 2, 4 * step, step)])


def _delta_saves_space(elements: NDArray[Any], base: NDArray[Any], coder: zstandard.ZstdCompressor) -> bool:
    own_sample = _sample(elements)
    plain_size, delta_size = (
        sum(len(_pack(plane, coder)[1]) for plane in _split(sample))
        for sample in (own_sample, _delta(own_sample, _sample(base)))
    )
    return delta_size < _MAX_DELTA_RATIO * plain_size


def _split(elements: NDArray[Any]) -> list[NDArray[np.uint8]]:
    # Narrowing keeps each element's first byte, and is vectorised, which copying every fourth byte is not.
    raw, width = elements.view(np.uint8), elements.itemsize
    planes = np.empty((width, len(elements)), np.uint8)
    for index, plane in enumerate(planes):
        plane[:-1] = raw[index : index + len(raw) - width].view(elements.dtype)
        plane[-1:] = raw[len(raw) - width + index :][:1]
    return list(planes)


def _join(planes: list[NDArray[np.uint8]]) -> NDArray[Any]:
    if len(planes) == 1:
        return planes[0]
    half = len(planes) // 2
    elements = _join(planes[half:]).astype(f"<u{len(planes)}")
    elements <<= 8 * half
    elements |= _join(planes[:half])
    return elements


def _pack(plane: NDArray[np.uint8], coder: zstandard.ZstdCompressor) -> tuple[bool, Bytes]:
    if len(plane) > 8 * _SAMPLE:
        sample = _sample(plane).data
        if len(coder.compress(sample)) > _MAX_COMPRESSED_RATIO * len(sample):
            return False, plane.data
    packed = coder.compress(plane.data)
    return (True, packed) if len(packed) < _MAX_COMPRESSED_RATIO * len(plane) else (False, plane.data)


def _decode(stored: memoryview, expected_codec: int) -> NDArray[Any]:
    magic, codec, width, size = _HEADER.unpack_from(stored)
    if magic != _MAGIC or codec != expected_codec or width not in WIDTHS or size > CHUNK_MAX or size % width:
        raise ValueError("header")
    planes = []
    table = _HEADER.size
    if codec == _DELTA:
        table += _HASH_SIZE
    offset = table + width * _PLANE.size
    for index in range(width):
        compressed, length = _PLANE.unpack_from(stored, table + index * _PLANE.size)
        plane: Bytes = stored[offset : offset + length]
        offset += length
        if compressed:
            if compressed != 1 or zstandard.frame_content_size(plane) != size // width:  # bounds what it expands to
                raise ValueError("plane")
            plane = _coders.reader.decompress(plane, allow_extra_data=False)
        if len(plane) != size // width:
            raise ValueError("plane")
        planes.append(np.frombuffer(plane, np.uint8))
    if offset != len(stored):
        raise ValueError("length")
    if width == 1 and codec == _DELTA:
        return planes[0].copy()  # the plane is read-only, and the base is added in place
    return _join(planes)
