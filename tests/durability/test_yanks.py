import pytest

from registry import Registry
from tests.durability.test_salvage import batches, put_back
from tests.support.models import mlp


def yanks(registry):
    return [(hit.version, hit.yanked) for hit in registry.versions("net")], registry.show("net").version


@pytest.mark.parametrize(
    "lost", [None, 1, 2, 3, 4, 5], ids=["nothing", "push", "first-yank", "undo", "second-yank", "new-reason"]
)
def test_yanks_survive_recover_and_a_backup_mends_a_salvage(registry, root, tmp_path, lost):
    for seed in (1, 2):
        registry.push(mlp(seed), name="net")
    registry.yank("net:2", "first")
    registry.unyank("net:2")
    registry.yank("net:2", "second")
    registry.yank("net:2", "last")
    registry.tag("net:1", {"a": "b"})
    with Registry.open(tmp_path / "backup") as backup:
        registry.copy_to(backup)
        registry.close()
        if lost:
            batches(root)[lost].unlink()
        put_back(root, None)
        with Registry.open(root) as recovered:
            recovered.recover(salvage=bool(lost))
            if lost:
                assert backup.copy_to(recovered).failed == []
            assert yanks(recovered) == ([(2, "last"), (1, None)], 1)
