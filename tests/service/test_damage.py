from pathlib import Path

import pytest

from registry import Damaged
from tests.support.models import conv, mlp


def largest_chunk(root):
    return max(root.glob("store/chunks/*/*"), key=lambda path: path.stat().st_size)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")], ids=["flip", "gone", "empty"]
)
def test_damaged_chunk_is_never_handed_out_and_the_next_push_repairs_it(registry, root, isolated, tmp_path, damage):
    for name in ("net", "twin"):
        registry.push(mlp(), name=name)
    damage(largest_chunk(root))
    for output in (None, tmp_path):
        with pytest.raises(Damaged, match="Push the same files again"):
            registry.pull("net", output)
    assert not [*isolated.glob("cache/**/*.onnx"), *tmp_path.iterdir()]
    repair = registry.push(mlp(), name="net")
    assert (repair.created, repair.new_bytes) == (False, 160 * 160 * 4)
    assert Path(registry.pull("twin").path).read_bytes() == mlp().SerializeToString()
    assert registry.push(mlp(), name="net").new_bytes == 0


def test_reindex_reports_a_damaged_version_keeps_its_graph_metadata_and_goes_on(registry, root):
    registry.push(mlp(), name="net")
    registry.push(conv(), name="sound")
    shown = registry.show("net", tensors=True)
    flip(largest_chunk(root))
    report = registry.reindex()
    assert (report.reindexed, [failure.code for failure in report.failed]) == (1, ["damaged"])
    assert "net:1" in report.failed[0].message
    assert registry.show("net", tensors=True) == shown
