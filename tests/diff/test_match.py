from random import Random

import onnx
import pytest
from onnx.helper import make_node

from tests.support.edits import copy, disguise, edit, reported, shrunk
from tests.support.models import make_model, mlp, value, weight


def transformer(seed=0):
    """Twelve layers that differ in nothing but their weights."""
    nodes, weights = [], []

    def add(op_type, *inputs, shape=None, **attributes):
        name = f"{op_type}{len(nodes)}"
        if shape:
            weights.append(weight(f"{name}.weight", shape, [seed, len(nodes)]))
            inputs += (weights[-1].name,)
        nodes.append(make_node(op_type, inputs, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def linear(source):
        return add("Add", add("MatMul", source, shape=(4, 4)), shape=(4,))

    hidden = "x"
    for _ in range(12):
        query, key, values = linear(hidden), linear(hidden), linear(hidden)
        scores = add("Softmax", add("Add", add("MatMul", query, add("Transpose", key)), "mask"), axis=-1)
        hidden = add("LayerNormalization", add("Add", linear(add("MatMul", scores, values)), hidden), shape=(4,))
        hidden = add("LayerNormalization", add("Add", linear(add("Erf", linear(hidden))), hidden), shape=(4,))
    return make_model(nodes, [value("x", [4, 4]), value("mask", [4, 4])], [value(hidden, [4, 4])], weights)


def chain(length):
    nodes = [make_node("Relu", [f"h{at}"], [f"h{at + 1}"], f"relu{at}") for at in range(length)]
    return make_model(nodes, [value("h0", [1])], [value(f"h{length}", [1])])


def branches(count, joined=True):
    nodes = [make_node("Relu", ["x"], [f"a{at}"], f"relu{at}") for at in range(count)]
    nodes += [make_node("Elu", [f"a{at}"], [f"b{at}"], f"elu{at}") for at in range(count)]
    nodes.append(make_node("Sum", [f"b{at}" for at in range(count if joined else 1)], ["y"], "sum"))
    return make_model(nodes, [value("x", [1])], [value("y", [1])])


@pytest.fixture(scope="module")
def minilm(real_export):
    return shrunk(onnx.load(real_export()))


def assert_edits_are_reported(graph_diff, old, new, seed):
    random = Random(seed)
    edits = edit(new, 1 + seed % 8, random)
    names = disguise(new, random)
    assert edits and reported(graph_diff(old, new).nodes, names) == sorted(edits)


@pytest.mark.parametrize("seed", range(16))
def test_random_edits_of_a_real_graph_are_reported_and_nothing_else(graph_diff, minilm, seed):
    assert_edits_are_reported(graph_diff, minilm, copy(minilm), seed)


@pytest.mark.parametrize("seed", range(24))
def test_random_edits_among_twelve_look_alike_layers_are_reported_and_nothing_else(graph_diff, seed):
    assert_edits_are_reported(graph_diff, transformer(), transformer(), seed)


@pytest.mark.parametrize("seed", range(8))
def test_layers_are_told_apart_even_when_every_weight_changed(graph_diff, seed):
    assert_edits_are_reported(graph_diff, transformer(), transformer(1), seed)


def test_renaming_and_shuffling_a_real_graph_is_only_metadata(diff, minilm):
    disguise(new := copy(minilm), Random(0))
    assert diff(minilm, new).changes == ["metadata"]


def test_one_changed_weight_is_found_in_its_own_layer(graph_diff):
    old, new = transformer(), transformer()
    name = old.graph.initializer[100].name
    new.graph.initializer[100].CopyFrom(weight(name, old.graph.initializer[100].dims, 5))
    disguise(new, Random(0))
    graph = graph_diff(old, new)
    assert graph.changes == ["metadata", "weights"]
    assert [change.old for change in graph.tensors.changed] == [name]


def test_weights_exchanged_between_layers_are_a_change(graph_diff):
    new = mlp(width=8)
    new.graph.node[0].input[1], new.graph.node[3].input[1] = "w1", "w0"
    assert {(change.old, change.new) for change in graph_diff(mlp(width=8), new).tensors.changed} == {
        ("w0", "w1"),
        ("w1", "w0"),
    }


def test_edits_far_apart_in_a_long_chain_do_not_spread(graph_diff):
    new = chain(3000)
    new.graph.node[700].attribute.append(onnx.helper.make_attribute("edited", 1))
    new.graph.node[2000].input[0] = "between"
    new.graph.node.append(make_node("Neg", ["h2000"], ["between"], "neg"))
    names = disguise(new, Random(0))
    assert reported(graph_diff(chain(3000), new).nodes, names) == [
        ("added", "Neg", "neg"),
        ("changed", "Relu", "relu700"),
    ]


def test_a_chain_made_one_longer_has_one_node_added(graph_diff):
    nodes = graph_diff(chain(500), chain(501)).nodes
    assert (len(nodes.added), nodes.removed, nodes.changed, nodes.unchanged) == (1, [], [], 500)


@pytest.mark.parametrize("joined", [True, False])
def test_one_edit_among_identical_branches_is_one_change(graph_diff, joined):
    new = branches(300, joined)
    new.graph.node[450].attribute.append(onnx.helper.make_attribute("alpha", 0.1))
    disguise(new, Random(0))
    nodes = graph_diff(branches(300, joined), new).nodes
    assert (nodes.added, nodes.removed, nodes.unchanged) == ([], [], 600)
    assert [(change.name, change.old, change.new) for change in nodes.changed[0].attributes] == [("alpha", None, 0.1)]


@pytest.mark.parametrize("count", [3, 50])
def test_identical_branches_against_themselves_are_no_change(diff, count):
    assert diff(branches(count, False), branches(count, False)).changes == []


def test_operands_that_changed_places_are_reported_as_their_order(graph_diff):
    new = mlp(width=8)
    new.graph.node[1].input.reverse()
    graph = graph_diff(mlp(width=8), new)
    assert graph.changes == ["graph"]
    assert [(change.name, change.old, change.new) for node in graph.nodes.changed for change in node.inputs] == [
        ("order", "layer0/matmul, b0", "b0, layer0/matmul")
    ]


def test_a_graph_with_nothing_in_it_can_be_compared(graph_diff):
    empty = make_model([], [], [])
    assert len(graph_diff(chain(2), empty).nodes.removed) == len(graph_diff(empty, chain(2)).nodes.added) == 2
