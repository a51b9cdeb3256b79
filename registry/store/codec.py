"""A chunk as it is stored. docs/storage.md has the format.

The bytes of a float differ in kind: the exponent's take few values and the mantissa's are noise. So the chunk is
split into planes, one for each byte of an element, and only those that shrink are compressed.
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
_PLANES = 0
WIDTHS = (1, 2, 4, 8)

_CACHED = 1 << 17  # elements that stay in the processor's cache
_SAMPLE = 4096
_WORTHWHILE = 0.97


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


def encode(data: Bytes, width: int) -> list[Bytes]:
    """The parts of the object. `width` is the size of the elements, or 0 for bytes that are not numbers."""
    coder = _coders.numbers if width else _coders.general
    if width not in WIDTHS or len(data) % width:
        width = 1
    planes = [_pack(plane, coder) for plane in _split(np.frombuffer(data, f"<u{width}"))]
    table = b"".join(_PLANE.pack(compressed, len(stored)) for compressed, stored in planes)
    return [_HEADER.pack(_MAGIC, _PLANES, width, len(data)) + table, *(stored for _, stored in planes)]


def decode(stored: bytes, expected: str) -> memoryview:
    """The plain bytes, checked against their hash."""
    try:
        plain = _decode(memoryview(stored))
    except (struct.error, zstandard.ZstdError, ValueError):
        plain = None
    if plain is None or chunk_hash(plain) != expected:
        raise Damaged(f"The stored chunk {expected[:12]} is damaged.")
    return plain


def _split(elements: NDArray[Any]) -> list[NDArray[np.uint8]]:
    # Shifting and narrowing is vectorised, and copying every fourth byte is not.
    return [(elements >> 8 * index if index else elements).astype(np.uint8) for index in range(elements.itemsize)]


def _join(planes: list[NDArray[np.uint8]]) -> NDArray[Any]:
    if len(planes) == 1:
        return planes[0]
    half = len(planes) // 2
    elements = np.empty(len(planes[0]), f"<u{len(planes)}")
    for start in range(0, len(elements), _CACHED):
        low, high = (
            _join([plane[start : start + _CACHED] for plane in part]) for part in (planes[:half], planes[half:])
        )
        block = elements[start : start + _CACHED]
        np.left_shift(high, 8 * half, out=block, dtype=block.dtype)
        block |= low
    return elements


def _pack(plane: NDArray[np.uint8], coder: zstandard.ZstdCompressor) -> tuple[bool, Bytes]:
    if len(plane) > 8 * _SAMPLE:
        step = len(plane) // 4
        sample = b"".join(plane[start : start + _SAMPLE].data for start in range(step // 2, 4 * step, step))
        if len(coder.compress(sample)) > _WORTHWHILE * len(sample):
            return False, plane.data
    packed = coder.compress(plane.data)
    return (True, packed) if len(packed) < _WORTHWHILE * len(plane) else (False, plane.data)


def _decode(stored: memoryview) -> memoryview:
    magic, codec, width, size = _HEADER.unpack_from(stored)
    if magic != _MAGIC or codec != _PLANES or width not in WIDTHS or size > CHUNK_MAX or size % width:
        raise ValueError("header")
    planes = []
    at = _HEADER.size + width * _PLANE.size
    for index in range(width):
        compressed, length = _PLANE.unpack_from(stored, _HEADER.size + index * _PLANE.size)
        plane: Bytes = stored[at : at + length]
        at += length
        if compressed:
            if compressed != 1 or zstandard.frame_content_size(plane) != size // width:  # bounds what it expands to
                raise ValueError("plane")
            plane = _coders.reader.decompress(plane)
        if len(plane) != size // width:
            raise ValueError("plane")
        planes.append(np.frombuffer(plane, np.uint8))
    if at != len(stored):
        raise ValueError("length")
    return _join(planes).view(np.uint8).data
