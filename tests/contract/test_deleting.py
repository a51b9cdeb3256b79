from datetime import timedelta

import pytest

from registry import BadInput, Conflict, NotFound
from tests.durability.support import NOW, assert_whole, tuned
from tests.support.models import conv, mlp


def numbers(result):
    return [ref.version for ref in result.versions]


def test_versions_go_to_the_trash_by_name_or_retention_and_come_back(registry, refused):
    for seed in range(5):
        registry.push(conv(seed), name="net", alias="production" if seed == 1 else ())
    before = registry.log()
    for ref, options in (("net:2", {}), ("net:production", {}), ("net", {"all_versions": True})):
        with refused(Conflict, "aliased", "net:2 is production"):
            registry.delete(ref, **options)
    with refused(BadInput, "whole-model"):
        registry.delete("net")
    with refused(NotFound, "not-in-trash"):
        registry.restore("net:1")
    with refused(BadInput, "bad-input"):
        registry.prune()
    with pytest.raises(BadInput, match=r"older.than"):  # a server's schema refuses it first, with its own code
        registry.gc(older_than=-timedelta(days=1))
    assert numbers(registry.delete("net:1", dry_run=True)) == [1]
    assert numbers(registry.prune("n*", keep_last=0, dry_run=True)) == [1, 3, 4]
    assert numbers(registry.prune(keep_last=1, older_than=timedelta(days=1))) == []
    assert registry.log() == before

    registry.delete("net:5")
    assert registry.show("net").version == 4
    with refused(NotFound, "no-such-version", "registry restore net:5"):
        registry.pull("net:5")
    assert numbers(registry.prune("net", keep_last=1, older_than=NOW)) == [1, 3]
    assert [hit.version for hit in registry.trash("net")] == [5, 3, 1]
    assert [hit.version for hit in registry.search(all_versions=True)] == [4, 2]
    assert numbers(registry.restore("net")) == [1, 3]
    registry.remove_alias("net", "production")
    assert numbers(registry.delete("net", all_versions=True)) == [1, 2, 3, 4]
    assert registry.models() == []
    assert numbers(registry.restore("net", all_versions=True)) == [1, 2, 3, 4, 5]
    assert [hit.version for hit in registry.search()] == [5]
    assert_whole(registry, {"net:1": conv(0), "net": conv(4)})


def test_gc_frees_what_its_dry_run_said_and_numbers_are_not_given_out_again(registry, refused):
    models = [mlp(), tuned(mlp(), only="w0"), mlp(1)]
    sizes = [registry.push(model, name="net").bytes for model in models]
    registry.delete("net:1")
    registry.delete("net:3")
    usage = registry.usage()
    assert (usage.versions, usage.pushed_bytes) == (1, sizes[1])
    assert (usage.trash_versions, usage.trash_bytes) == (2, sizes[0] + sizes[2])
    assert [(model.name, model.versions, model.pushed_bytes) for model in usage.models] == [("net", 1, sizes[1])]
    assert (numbers(early := registry.gc()), early.objects) == ([], 0)
    plan = registry.gc(older_than=NOW, dry_run=True)
    assert registry.usage() == usage
    done = registry.gc(older_than=NOW)
    assert (numbers(done), done.objects, done.freed_bytes) == ([1, 3], plan.objects, plan.freed_bytes)
    assert plan.versions == done.versions
    assert usage.stored_bytes - registry.usage().stored_bytes == done.freed_bytes > 0.8 * sizes[2]
    assert_whole(registry, {"net:2": models[1]})
    with refused(NotFound, "not-in-trash"):
        registry.restore("net:3")

    registry.delete("net", all_versions=True)
    registry.gc(older_than=NOW)
    assert (registry.usage().stored_bytes, registry.verify().chunks) == (0, 0)
    assert registry.log("net")[0].action == "purge"
    assert registry.push(models[0], name="net").version == 4
    assert_whole(registry, {"net:4": models[0]})


def test_prune_spares_what_each_alias_would_roll_back_to(registry):
    for seed, aliases in enumerate((["production"], ["production", "old"], ["production"], ["old"], ["production"])):
        registry.push(conv(seed), name="Net", alias=aliases)
    plan = registry.prune(keep_last=1, dry_run=True)
    assert (numbers(plan), [ref.version for ref in plan.spared]) == ([1], [2, 3])
    registry.remove_alias("net", "old")
    assert numbers(registry.prune(keep_last=1, dry_run=True)) == [1, 2, 4]
    registry.delete("net:3")
    assert numbers(registry.prune(keep_last=1, dry_run=True)) == [1, 4]
    registry.restore("net:3")
    assert registry.rollback("net", "production").version == 3
    assert numbers(registry.prune(keep_last=1)) == [1, 4]
    assert registry.rollback("net", "production").version == 2
