import os

import pytest

from registry import Conflict
from registry.protocol.requests import Lease
from registry.transfer.push import upload
from tests.support.models import mlp, save


def overwrite(path):
    later = path.stat().st_mtime + 1  # the file system's clock may not have ticked yet
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(b"other weights")
    os.utime(path, (later, later))


def truncate(path):
    os.truncate(path, 100)


def swap(path):
    copy = path.with_name("copy")
    copy.write_bytes(path.read_bytes())
    overwrite(copy)
    copy.replace(path)


@pytest.mark.parametrize("change", [overwrite, truncate, swap])
@pytest.mark.parametrize("name", ["net.onnx", "weights.bin"])
def test_file_that_changes_after_it_was_opened_is_refused(registry, tmp_path, monkeypatch, change, name):
    path, chunk_file = save(mlp(), tmp_path / "net.onnx", external="weights.bin"), upload.chunk_file

    def change_then_chunk(file, *rest):
        if file == name:
            change(tmp_path / name)
        return chunk_file(file, *rest)

    monkeypatch.setattr(upload, "chunk_file", change_then_chunk)
    with pytest.raises(Conflict, match=name) as caught:
        registry.push(path)
    assert caught.value.code == "file-changed"
    assert registry.models() == []


def test_file_that_changes_between_hashing_and_sending_is_refused_and_can_be_pushed_again(registry, tmp_path, before):
    path = save(mlp(), tmp_path / "net.onnx")
    before(Lease, lambda: overwrite(path))
    with pytest.raises(Conflict) as caught:
        registry.push(path)
    assert caught.value.code == "file-changed"
    before(Lease, None)
    assert registry.push(path).version == 1


def test_file_that_changes_does_not_fail_the_others_of_its_push(registry, tmp_path, before):
    paths = [save(mlp(seed), tmp_path / f"net{seed}.onnx") for seed in range(3)]
    before(Lease, lambda: overwrite(paths[1]))
    report = registry.push_all(paths)
    assert [(failed.path, failed.code) for failed in report.failed] == [(str(paths[1]), "file-changed")]
    assert "net1.onnx" in report.failed[0].message
    assert [pushed.name for pushed in report.pushed] == ["net0", "net2"]
