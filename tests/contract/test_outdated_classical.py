"""Release 0.2.0 hashed a classical model's weights into its graph, so only reading it again can tell the two apart."""

from registry import Registry
from registry.index import graph_write
from registry.model import dataflow
from tests.support.classical import forest
from tests.support.models import mlp


def test_user_is_told_that_an_old_forest_cannot_be_compared_until_it_is_reindexed(registry, monkeypatch):
    with monkeypatch.context() as patch, Registry.open() as local:
        patch.setattr(graph_write, "INDEXER", 1)
        patch.setattr(dataflow, "WEIGHTS", {})
        local.push(forest(0), name="trees")
        local.push(mlp(), name="net")

    def warnings(ref):
        return [notice.code for notice in registry.show(ref).graphs[0].warnings]

    def same_graph():
        return sorted(hit.version for hit in registry.search("same-graph:trees:2", all_versions=True))

    summary = registry.push(forest(1), name="trees").summary
    assert summary == "graph and weights not compared, since that version awaits `registry reindex --outdated`"
    assert registry.push(mlp(seed=1), name="net").summary == "same graph, new weights"
    assert [warnings(ref) for ref in ("trees:1", "trees:2", "net:1")] == [["outdated"], [], []]
    assert same_graph() == [2]
    registry.reindex(outdated=True)
    assert (warnings("trees:1"), same_graph()) == ([], [1, 2])
