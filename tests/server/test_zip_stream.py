import io
import random
import zipfile

import pytest

from registry.records.graph import File
from registry.server.zip_stream import zip_length, zip_stream


@pytest.mark.parametrize("seed", range(40))
def test_zip_has_the_files_and_the_promised_length(seed, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:  # so that sizes, offsets and the count fall on both sides of where zip64 begins
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 4)
    monkeypatch.setattr("registry.server.zip_stream._LEAST_BYTES", rng.choice([1, 500, 10_000]))
    sizes = rng.choices([0, 1, 300, 952, 953, 1000, 1001, 5000], k=rng.randint(1, 8))
    expected = {f"{rng.choice(['', 'a/', 'é/模型/'])}{index}": rng.randbytes(size) for index, size in enumerate(sizes)}
    files = [File(path, "data", len(data), "") for path, data in expected.items()]
    contents = io.BytesIO(b"".join(expected.values()))
    data = b"".join(zip_stream(files, iter(lambda: contents.read(rng.randint(1, 2000)), b"")))
    assert len(data) == zip_length(files)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert {path: archive.read(path) for path in archive.namelist()} == expected


def test_zip_reads_no_further_than_it_has_yielded():
    first, *others = (letter * 100_000 for letter in (b"a", b"b", b"c"))
    parts = iter([first, *others])
    next(part for part in zip_stream([File("file", "data", 300_000, "")], parts) if part == first)
    assert list(parts) == others


def test_small_files_go_out_in_few_parts():
    files = [File(f"{index}.json", "attachment", 2, "") for index in range(2000)]
    assert len(list(zip_stream(files, [b"{}"] * len(files)))) < 10
