"""A total that is summed from the stored counts must equal the number of versions that the search lists."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest

from registry import Registry, RegistryError
from registry.index import graph_write
from tests.support.models import conv, mlp


def assert_totals_are_exact(registry):
    for query in ("op:Conv", "op:MatMul", "-op:Conv", "op:Conv OR opset:>1"):
        hits = registry.search(query, all_versions=True)
        assert hits.total == len(hits.results), query
        assert registry.ops(query, all_versions=True).total == hits.total


@pytest.mark.parametrize("seed", range(2))
def test_totals_follow_pushes_deletes_restores_and_purges(stack, seed):
    rng = random.Random(seed)
    with Registry.open() as registry:
        for number in range(8):
            registry.push(conv(number) if number % 2 else mlp(number, width=4), name="net")
        changes = [
            registry.delete,
            registry.delete,
            registry.restore,
            registry.reindex,
            lambda _: registry.gc(older_than=timedelta(0)),
        ]
        for _ in range(20):
            with suppress(RegistryError):  # the version may be in the trash, or gone
                rng.choice(changes)(f"net:{rng.randint(1, 8)}")
            assert_totals_are_exact(registry)


def test_totals_follow_a_version_to_its_new_architecture(registry, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(graph_write, "INDEXER", 1)
        for number in range(3):
            registry.push(conv(number), name="net")
    registry.delete("net:1")
    assert registry.reindex(outdated=True).reindexed == 3
    registry.delete("net:2")
    assert registry.search("op:Conv", all_versions=True).total == 1
    registry.restore("net:1")
    assert registry.search("op:Conv", all_versions=True).total == 2
