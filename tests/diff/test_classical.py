from tests.support.classical import forest, renumbered_forest


def test_a_retrained_forest_has_new_weights_and_the_same_graph(registry, cli):
    for model in (forest(), forest(1, 24)):
        registry.push(model, name="trees")
    assert registry.diff("trees:1", "trees:2").changes == ["weights"]
    assert "20 → 24 trees, 60 → 72 nodes" in cli("diff", "trees:1", "trees:2").stdout


def test_renumbered_features_are_a_change(registry, cli):
    for model in (forest(), renumbered_forest()):
        registry.push(model, name="trees")
    assert registry.diff("trees:1", "trees:2").changes == ["weights"]
    assert "trees has the same weights, but other nodes_featureids" in cli("diff", "trees:1", "trees:2").stdout


def test_infinite_threshold_is_no_fault_but_an_infinite_leaf_is(graph_diff):
    for name, count in (("nodes_values", 0), ("target_weights", 1)):
        new = forest()
        (attribute,) = (attribute for attribute in new.graph.node[0].attribute if attribute.name == name)
        attribute.floats[0] = float("inf")
        assert [change.new_infs for change in graph_diff(forest(), new).tensors.changed] == [count]
