import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import Damaged
from registry.records.limits import CHUNK_MAX
from registry.store import codec

WIDTHS = st.sampled_from([0, 1, 2, 3, 4, 8, 16])


def floats(count, dtype=np.float32):
    return (np.random.default_rng(0).standard_normal(count) * 0.05).astype(dtype).tobytes()


DATA = st.one_of(
    st.binary(min_size=1),
    st.builds(bytes.__mul__, st.binary(min_size=1, max_size=8), st.integers(1, 40_000)),
    st.builds(floats, st.integers(1, 40_000), st.sampled_from([np.float16, np.float32, np.float64])),
)


def stored(data, width):
    return b"".join(codec.encode(data, width))


@given(DATA, WIDTHS)
def test_bytes_come_back_at_every_width(data, width):
    assert codec.decode(stored(data, width), codec.chunk_hash(data)) == data


@pytest.mark.parametrize("width", [0, *codec.WIDTHS])
def test_largest_chunk_comes_back(width):
    data = floats(CHUNK_MAX // 4)
    assert codec.decode(stored(data, width), codec.chunk_hash(data)) == data


def assert_damaged_or_right(corrupted, data):
    try:
        plain = codec.decode(bytes(corrupted), codec.chunk_hash(data))
    except Damaged:
        return
    assert plain == data


@given(DATA, WIDTHS, st.data())
def test_changed_byte_never_gives_wrong_bytes(data, width, draws):
    corrupted = bytearray(stored(data, width))
    corrupted[draws.draw(st.integers(0, len(corrupted) - 1))] ^= draws.draw(st.integers(1, 255))
    assert_damaged_or_right(corrupted, data)


def test_no_flipped_bit_of_an_object_gives_wrong_bytes():
    data = floats(200)
    intact = stored(data, 4)
    assert len(intact) < len(data)  # so it has a compressed plane
    for bit in range(8 * len(intact)):
        corrupted = bytearray(intact)
        corrupted[bit // 8] ^= 1 << bit % 8
        assert_damaged_or_right(corrupted, data)


@given(DATA, WIDTHS, st.data())
def test_truncated_or_lengthened_object_is_damaged(data, width, draws):
    intact = stored(data, width)
    for corrupted in (intact[: draws.draw(st.integers(0, len(intact) - 1))], intact + b"\0"):
        with pytest.raises(Damaged):
            codec.decode(corrupted, codec.chunk_hash(data))


def test_sound_object_of_another_chunk_is_damaged():
    with pytest.raises(Damaged):
        codec.decode(stored(b"one", 0), codec.chunk_hash(b"two"))


def test_weights_shrink_and_noise_grows_only_by_a_header():
    weights, noise = floats(250_000), np.random.default_rng(0).bytes(1_000_000)
    assert len(stored(weights, 4)) <= 0.85 * len(weights)
    assert len(stored(noise, 4)) <= len(noise) + 30
