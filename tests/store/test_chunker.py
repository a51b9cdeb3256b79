from hashlib import sha256

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import Damaged
from registry.reader.disk import MemoryFile
from registry.records.limits import CHUNK_MAX, PAYLOAD_MIN
from registry.records.recipes import check_recipes
from registry.store import chunker
from registry.store import random_access as stored
from registry.store.chunker import PayloadRange, chunk_file
from registry.store.codec import chunk_hash
from registry.store.stream import stream


class Chunks(dict):
    def add_file(self, data, payloads, path="file"):
        def keep(chunk, _):
            self[chunk.chunk_ref.hash] = chunk.read()

        return chunk_file(path, "graph", MemoryFile(data), payloads, keep)

    def fetch(self, hashes):
        return [self[name] for name in hashes]

    def assemble(self, *recipes):
        spans = [span for recipe in recipes for span in recipe.spans()]
        return b"".join(data for _, data in stream(spans, self.fetch))


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


@st.composite
def files(draw):
    """A file with payload ranges that may be small, overlap, touch or be out of order."""
    data = draw(st.builds(noise, st.integers(0, 300)) | st.builds(bytes, st.integers(0, 300)))
    ends = draw(st.lists(st.lists(st.integers(0, len(data)), min_size=2, max_size=2).map(sorted), max_size=5))
    return data, [PayloadRange(start, end - start, 4) for start, end in ends]


@given(st.lists(files(), min_size=1, max_size=3), st.data())
def test_chunked_files_are_put_together_again_whole_and_at_any_offset(drawn, draws):
    chunks = Chunks()
    with pytest.MonkeyPatch.context() as patch:  # small sizes, so that small files meet every boundary
        patch.setattr(chunker, "CHUNK_MAX", 32)
        patch.setattr(chunker, "PAYLOAD_MIN", 8)
        recipes = [chunks.add_file(data, payloads, f"file{index}") for index, (data, payloads) in enumerate(drawn)]
    check_recipes(recipes)
    assert all(chunk_hash(data) == name and len(data) <= 32 for name, data in chunks.items())
    assert chunks.assemble(*recipes) == b"".join(data for data, _ in drawn)
    for recipe, (data, _) in zip(recipes, drawn, strict=True):
        assert recipe.sha256 == sha256(data).hexdigest()
        start = draws.draw(st.integers(0, len(data)))
        end = draws.draw(st.integers(start, len(data)))
        assert (
            stored.stored_files(recipes, stored.Chunks(chunks.fetch))[recipe.path].read(start, end - start)
            == data[start:end]
        )


def test_payload_gives_the_same_chunks_wherever_it_lies():
    payload, chunks = noise(CHUNK_MAX + 12), Chunks()
    alone = chunks.add_file(payload, [PayloadRange(0, len(payload), 4)])
    data = noise(CHUNK_MAX - 1, 1) + payload + b"end"
    inside = chunks.add_file(data, [PayloadRange(CHUNK_MAX - 1, len(payload), 4)])
    assert [ref.hash for ref in inside.payloads] == [ref.hash for ref in alone.payloads]
    assert [ref.size for ref in inside.chunk_refs()] == [CHUNK_MAX, 12, CHUNK_MAX, 2]
    assert chunks.assemble(inside) == data


def test_payload_under_the_threshold_stays_with_the_other_bytes():
    payloads = [PayloadRange(0, PAYLOAD_MIN - 1, 1), PayloadRange(PAYLOAD_MIN, PAYLOAD_MIN, 1)]
    assert [ref.offset for ref in Chunks().add_file(noise(2 * PAYLOAD_MIN), payloads).payloads] == [PAYLOAD_MIN]


def test_chunk_of_the_wrong_size_and_reading_past_the_end_are_damage():
    chunks = Chunks()
    recipe = chunks.add_file(b"abcdef", [])
    with pytest.raises(Damaged, match="ends before"):
        stored.stored_files([recipe], stored.Chunks(chunks.fetch))["file"].read(4, 3)
    chunks[recipe.filler[0].hash] = memoryview(b"abc")
    with pytest.raises(Damaged, match="wrong size"):
        chunks.assemble(recipe)


def fetching(chunks, monkeypatch):
    """Two files of twelve payloads, read through one fetcher that takes two at a time; and its calls."""
    monkeypatch.setattr(stored, "CHUNK_MAX", PAYLOAD_MIN)
    payloads = [PayloadRange(index * PAYLOAD_MIN, PAYLOAD_MIN, 4) for index in range(12)]
    data, calls = {path: noise(12 * PAYLOAD_MIN, seed) for seed, path in enumerate("ab")}, []
    recipes = [chunks.add_file(content, payloads, path) for path, content in data.items()]
    return (
        data,
        stored.stored_files(recipes, stored.Chunks(lambda hashes: calls.append(hashes) or chunks.fetch(hashes))),
        calls,
    )


def test_planned_chunks_are_fetched_once_and_side_by_side(monkeypatch):
    data, opened, calls = fetching(Chunks(), monkeypatch)
    with stored.fetching_ahead([[(file, 0, file.size) for file in opened.values()]]):
        for start in range(0, 12 * PAYLOAD_MIN, PAYLOAD_MIN):
            for path, file in opened.items():
                assert file.read(start, PAYLOAD_MIN) == data[path][start : start + PAYLOAD_MIN]
    assert [len(call) for call in calls] == [2] * 12


RANGES = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 9 * PAYLOAD_MIN), st.integers(0, 3 * PAYLOAD_MIN)))


@given(RANGES, RANGES)
def test_reads_are_right_whatever_was_planned(planned, read):
    with pytest.MonkeyPatch.context() as monkeypatch:
        data, opened, _ = fetching(Chunks(), monkeypatch)
        with stored.fetching_ahead([[(opened[path], start, length)] for path, start, length in planned]):
            for path, start, length in read:
                assert opened[path].read(start, length) == data[path][start : start + length]
