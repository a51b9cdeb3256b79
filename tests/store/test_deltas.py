import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import Damaged
from registry.store import codec

WIDTHS = st.sampled_from(codec.WIDTHS)


def coded(data, width, base):
    """The object, and its base if it is a delta."""
    stored = b"".join(codec.encode(data, width, (codec.chunk_hash(base), base)))
    assert codec.base_of(stored) in (None, codec.chunk_hash(base))
    return stored, base if codec.base_of(stored) else None


def near(width, count, seed=0):
    """Small steps of either sign, and a few of every size: those wrap."""
    chance = np.random.default_rng(seed)
    base = np.frombuffer(chance.bytes(width * count), f"<u{width}")
    steps = chance.integers(-2, 3, count).astype(base.dtype)
    half = 1 << 8 * width - 1
    steps[:4] = [half - 1, half, half + 1, 2 * half - 1]
    return (base + steps).tobytes(), base.tobytes()


@given(WIDTHS, st.integers(1000, 140_000), st.integers(0, 99))
def test_near_values_are_smaller_and_come_back(width, count, seed):
    data, base = near(width, count, seed)
    stored, used_base = coded(data, width, base)
    assert len(stored) < 0.6 * len(data)
    assert codec.decode(stored, codec.chunk_hash(data), used_base) == data


@given(st.binary(min_size=1), st.sampled_from([0, 3, *codec.WIDTHS]), st.data())
def test_any_bytes_come_back_against_any_base(data, width, draws):
    base = draws.draw(st.just(data) | st.binary(min_size=len(data), max_size=len(data)))
    stored, used_base = coded(data, width, base)
    assert codec.decode(stored, codec.chunk_hash(data), used_base) == data


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_unrelated_base_changes_nothing(dtype):
    data, base = (np.random.default_rng(seed).normal(0, 0.05, 50_000).astype(dtype) for seed in (0, 1))
    assert coded(data.tobytes(), data.itemsize, base.tobytes())[0] == b"".join(
        codec.encode(data.tobytes(), data.itemsize)
    )


def test_delta_with_no_base_or_the_wrong_one_is_damaged():
    data, base = near(4, 2000)
    stored, _ = coded(data, 4, base)
    for wrong in (None, b"", stored, data, base[:-4], base[:-1]):
        with pytest.raises(Damaged):
            codec.decode(stored, codec.chunk_hash(data), wrong)
