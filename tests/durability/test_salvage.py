"""A damaged journal, with and without the database."""

import shutil

import pytest

from registry import Damaged, Registry
from tests.durability.faults import kill, needs_fork
from tests.durability.support import NOW, assert_whole, flip, pulled, put_back, state
from tests.support.models import conv


def batches(root):
    return sorted(path for path in root.glob("store/journal/*/*") if path.name.isdigit())


@pytest.fixture
def busy(registry):
    """A history in which most entries depend on the one before. Returns the model of each version."""
    registry.create_token("leaked", "admin")
    for seed in (1, 2):
        registry.push(conv(seed), name="net", alias="production")
    registry.tag("net:1", {"team": "a"})
    registry.delete("net:1")
    registry.restore("net:1")
    registry.rollback("net", "production")
    registry.delete("net:2")
    registry.gc(older_than=NOW)
    registry.push(conv(3), name="other")
    registry.protect("other", "production")
    registry.push(conv(4), name="net")
    registry.push(conv(5), name="last")
    registry.revoke_token("leaked")
    registry.create_token("new", "read")
    registry.close()
    return {"net:1": conv(1), "net:2": conv(2), "net:3": conv(4), "other:1": conv(3), "last:1": conv(5)}


def test_salvage_after_any_one_batch_is_lost_reuses_no_number_and_trusts_no_revoked_token(busy, root, tmp_path):
    for index in range(len(batches(root))):
        copy = shutil.copytree(root, tmp_path / str(index))
        flip(damaged := batches(copy)[index])
        evidence = damaged.read_bytes()
        put_back(copy, None)
        with Registry.open(copy) as registry:
            with pytest.raises(Damaged, match="--salvage"):
                registry.recover()
            report = registry.recover(salvage=True)
            assert report.lost[0].code == "lost-entries"
            assert [token.name for token in report.tokens] == (["new"] if damaged != batches(copy)[-1] else [])
            assert damaged.with_suffix(".damaged").read_bytes() == evidence
            unreadable = {notice.message.split(": ")[0] for notice in report.failed}
            assert unreadable <= {"net:2"}  # if its purge is lost
            refs = {hit.ref for hit in registry.search(all_versions=True)} - unreadable
            assert len(refs) >= 3
            assert all(pulled(registry, ref) == busy[ref].SerializeToString() for ref in refs)
            for name, last in (("net", 3), ("other", 1), ("last", 1)):
                assert registry.push(conv(9), name=name).version > last
            salvaged = state(registry)
        put_back(copy, None)
        with Registry.open(copy) as registry:
            registry.recover()
            assert state(registry) == salvaged
    assert index == 15


def test_salvage_says_what_is_lost_and_a_backup_brings_it_back(registry, root, tmp_path, cli):
    registry.create_token("ci", "write")
    registry.push(conv(1), name="net", alias="staging")
    registry.push(conv(2), name="net", alias="production")
    registry.push(conv(3), name="net", alias="production")
    registry.set_alias("net:2", "canary")
    registry.create_token("serving", "read")
    cli("copy", root, tmp_path / "backup")
    expected = state(registry)
    registry.close()
    batches(root)[2].unlink()
    put_back(root, None)

    assert "lacks entries 4 to 5" in cli("recover", status=1).stderr
    lines = cli("recover", "--salvage", status=1).stdout.splitlines()
    assert lines[1].startswith("Lost: the journal's entries 4 to 5, made after 20")
    assert lines[2:5] == [
        "Lost: net:2. Not set now: canary.",
        "Check these aliases, which a lost change may have moved: net:staging (version 1).",
        "Revoked, since a lost change may have revoked them: ci. Make new ones.",
    ]
    assert lines[-1].split()[:2] == ["serving", "read"]
    assert "All is well" in cli("verify").stdout
    cli("copy", tmp_path / "backup", root)
    assert state(registry) == expected


@pytest.mark.parametrize("damage", [flip, lambda path: path.unlink()], ids=["flipped", "deleted"])
def test_recover_rewrites_any_batch_from_a_database_that_has_it(busy, registry, root, tmp_path, damage):
    expected = state(registry), registry.log(), registry.tokens()
    for index in range(len(batches(root))):
        copy = shutil.copytree(root, tmp_path / str(index))
        damage(batches(copy)[index])
        with Registry.open(copy) as after:
            assert "registry recover" in after.verify().problems[0].message
            report = after.recover()
            assert (bool(report.rewritten), report.lost, report.failed) == (True, [], [])
            assert_whole(after, {})
        put_back(copy, None)
        with Registry.open(copy) as after:
            assert after.recover().failed == []
            assert (state(after), after.log(), after.tokens()) == expected


@pytest.mark.parametrize("damage", [lambda path: path.write_text("{"), lambda path: path.unlink()])
def test_salvage_replaces_a_lost_marker(registry, root, cli, damage):
    registry.push(conv(), name="net")
    registry.close()
    damage(root / "store/registry.json")
    put_back(root, None)
    assert "--salvage" in cli("recover", status=1).stderr
    cli("recover", "--salvage")
    with Registry.open() as after:
        assert_whole(after, {"net:1": conv()})


@needs_fork
def test_salvage_killed_at_any_write_can_be_repeated(registry, root, tmp_path):
    def salvage():
        with Registry.open(copy) as opened:
            return opened.recover(salvage=True)

    registry.create_token("ci", "write")
    for seed in range(2):
        registry.push(conv(seed), name="net")
    registry.close()
    flip(batches(root)[-1])
    put_back(root, None)
    for step in range(1, 100):
        copy = shutil.copytree(root, tmp_path / str(step))
        killed = kill(step, salvage)
        assert salvage().tokens == []
        with Registry.open(copy) as after:
            assert after.push(conv(5), name="net").version == 3
        if not killed:
            break
    assert 10 < step < 99


def test_skipped_numbers_stay_skipped_through_copies_in_both_directions(registry, root, tmp_path):
    with Registry.open(tmp_path / "a") as backup, Registry.open(tmp_path / "b") as moved:
        registry.push(conv(), name="other")
        registry.push(conv(1), name="net")
        registry.copy_to(backup)
        registry.push(conv(2), name="net")
        registry.push(conv(3), name="other")
        registry.close()
        for batch in batches(root)[1:3]:
            flip(batch)
        put_back(root, None)
        registry.recover(salvage=True)
        for source, destination in ((backup, registry), (registry, moved), (moved, backup)):
            assert source.copy_to(destination).failed == []
            assert destination.push(conv(4), name="net", dry_run=True).version == 3
        assert registry.copy_to(moved).entries == 0
