"""Copies between registries whose histories have diverged."""

import pytest

from registry import BadInput, Forbidden, NotFound, Registry
from registry.protocol.requests import FetchChunks, Resolve, Show
from registry.service.backend import LocalBackend
from tests.durability.support import NOW, assert_whole, flip, object_of, objects, state
from tests.support.models import conv, mlp


@pytest.fixture
def backup(registry, tmp_path):
    for seed in range(2):
        registry.push(conv(seed), name="net")
    with Registry.open(tmp_path / "backup") as opened:
        registry.copy_to(opened)
        yield opened


def failures(report):
    return [failure.code for failure in report.failed]


def test_version_restored_after_the_backup_freed_it_is_copied_again(registry, backup, tmp_path):
    registry.delete("net:1")
    registry.copy_to(backup)
    backup.gc(older_than=NOW)
    with Registry.open(tmp_path / "second") as second:
        assert failures(backup.copy_to(second)) == []
        registry.restore("net:1")
        for copy in (backup, second):
            assert failures(registry.copy_to(copy)) == []
            assert state(copy) == state(registry)
            assert_whole(copy, {"net:1": conv(0)})


def test_alias_of_a_version_that_the_destination_removed_is_refused_and_not_dropped(registry, backup):
    backup.delete("net:1")
    registry.set_alias("net:1", "production")
    assert failures(registry.copy_to(backup)) == ["in-trash"]
    backup.gc(older_than=NOW)
    assert failures(registry.copy_to(backup)) == ["purged"]
    assert failures(registry.copy_to(backup, restore=True)) == []
    assert_whole(backup, {"net:production": conv(0)})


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


@pytest.mark.parametrize("in_trash", [False, True])
def test_damaged_version_does_not_stop_the_others_and_is_copied_once_it_is_repaired(registry, root, tmp_path, in_trash):
    models = [mlp(seed) for seed in range(3)]
    for model, alias in zip(models, ((), "staging", "production"), strict=True):
        registry.push(model, name="net", alias=alias, tags={"team": "a"})
    if in_trash:
        registry.remove_alias("net", "staging")
        registry.delete("net:2")
    flip(damaged := object_of(root, models[1], "w0"))
    with Registry.open(tmp_path / "backup") as backup:
        report = registry.copy_to(backup)
        assert (failures(report), report.versions) == (["damaged"], 2)
        assert report.failed[0].message.startswith("net:2 was not copied")
        assert_whole(backup, {"net:1": models[0], "net:production": models[2]})
        assert failures(registry.copy_to(backup)) == ([] if in_trash else ["damaged"])

        flip(damaged)
        if in_trash:
            registry.restore("net:2")
        assert failures(registry.copy_to(backup)) == []
        assert state(backup) == state(registry)
        assert_whole(backup, {"net:2": models[1]})


@pytest.mark.parametrize("step", [Resolve, Show, FetchChunks])
def test_version_that_is_removed_at_any_step_of_its_copy_does_not_fail_it(registry, tmp_path, monkeypatch, step):
    def overtaken(backend, request):
        if isinstance(request, step) and backend.address == registry.address:
            monkeypatch.setattr(LocalBackend, "call", call)
            registry.delete("net:1")
            registry.gc(older_than=NOW)
        return call(backend, request)

    call = LocalBackend.call
    for seed in range(2):
        registry.push(conv(seed), name="net")
    with Registry.open(tmp_path / "backup") as backup:
        monkeypatch.setattr(LocalBackend, "call", overtaken)
        report = registry.copy_to(backup)
        assert (report.failed, report.skipped) == ([], ["net:1"])
        assert failures(registry.copy_to(backup)) == []
        assert state(backup) == state(registry)


def test_copy_repairs_the_damaged_chunks_that_the_destination_shares(registry, tmp_path):
    registry.push(mlp(), name="net")
    with Registry.open(tmp_path / "backup") as backup:
        backup.push(mlp(), name="twin")
        for path in objects(tmp_path / "backup"):
            flip(path)
        assert failures(registry.copy_to(backup)) == []
        assert_whole(backup, {"net": mlp(), "twin": mlp()})


def test_restore_from_a_backup_that_never_got_a_live_version_fails(registry, backup, root, tmp_path):
    before = set(objects(root))
    registry.push(conv(2), name="net", alias="production")
    flip(*set(objects(root)) - before)
    registry.copy_to(backup)
    with Registry.open(tmp_path / "fresh") as fresh:
        report = backup.copy_to(fresh, restore=True)
    assert (failures(report), report.skipped, report.versions) == (["no-files"], [], 2)


def test_restore_names_what_only_the_trash_of_the_backup_has(registry, backup, cli):
    registry.delete("net:1")
    registry.copy_to(backup)
    registry.gc(older_than=NOW)
    assert "only in its trash: net:1." in cli("copy", backup.address, registry.address, "--restore").stdout
    cli("restore", "net:1", "--registry", backup.address)
    assert "Restored net:1." in cli("copy", backup.address, registry.address).stdout
    assert_whole(registry, {"net:1": conv(0)})
