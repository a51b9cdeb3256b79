"""Copies between registries that have each gone their own way."""

import pytest

from registry import BadInput, Forbidden, NotFound, Registry
from tests.durability.support import NOW, assert_whole, flip, objects
from tests.support.models import conv


@pytest.fixture
def backup(registry, tmp_path):
    for seed in range(2):
        registry.push(conv(seed), name="net")
    with Registry.open(tmp_path / "backup") as opened:
        registry.copy_to(opened)
        yield opened


def failures(report):
    return [failure.code for failure in report.failed]


def test_version_restored_after_the_backup_freed_it_is_refused_until_it_is_deleted_again(registry, backup, tmp_path):
    registry.delete("net:1")
    registry.copy_to(backup)
    backup.gc(older_than=NOW)
    with Registry.open(tmp_path / "second") as second:
        assert failures(backup.copy_to(second)) == []
        registry.restore("net:1")
        assert failures(registry.copy_to(backup)) == failures(registry.copy_to(second)) == ["purged"]
    registry.delete("net:1")
    registry.push(conv(2), name="net")
    assert failures(registry.copy_to(backup)) == []
    assert_whole(backup, {"net:3": conv(2)})


def test_alias_of_a_version_that_the_destination_removed_is_refused_and_not_dropped(registry, backup):
    backup.delete("net:1")
    registry.set_alias("net:1", "production")
    assert failures(registry.copy_to(backup)) == ["in-trash"]
    backup.gc(older_than=NOW)
    assert failures(registry.copy_to(backup)) == ["purged"]


def test_delete_of_a_version_that_has_an_alias_at_the_destination_is_refused(registry, backup):
    backup.set_alias("net:1", "production")
    registry.delete("net:1")
    assert failures(registry.copy_to(backup)) == ["aliased"]
    assert_whole(backup, {"net:production": conv(0)})


def test_damage_at_the_source_is_reported_and_does_not_spread(registry, backup, root):
    before = set(objects(root))
    registry.push(conv(2), name="net")
    flip(*set(objects(root)) - before)
    assert failures(registry.copy_to(backup)) == ["damaged"]
    assert_whole(backup, {"net": conv(1)})


def test_copy_needs_another_registry_a_model_that_exists_and_an_admin(registry, backup, server):
    with pytest.raises(BadInput, match="same registry"):
        registry.copy_to(registry)
    with pytest.raises(NotFound, match="no model named absent"):
        registry.copy_to(backup, "absent")
    with server.open(registry.create_token("ci", "write").token) as writer, pytest.raises(Forbidden):
        backup.copy_to(writer)
