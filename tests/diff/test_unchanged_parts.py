from random import Random
from unittest.mock import patch

import pytest
from onnx.helper import make_node

from registry.diff.graph import match
from tests.diff.test_match import transformer
from tests.support.edits import disguise, edit
from tests.support.models import make_model, value, weight


def scored_pairs(graph_diff, old, new):
    """Returns how many pairs the diff scored, having checked that scoring all of them gives the same diff."""
    with patch.object(match._Matcher, "_score", autospec=True, side_effect=match._Matcher._score) as score:
        diff = graph_diff(old, new)
    with patch.object(match, "pair_unchanged_parts", return_value=None):
        assert diff == graph_diff(old, new)
    return score.call_count


def residual(layers, seed=0, inserted=None):
    nodes, source = [], "x"
    for at, layer in enumerate(layers):
        if at == inserted:
            nodes.append(make_node("Abs", [source], [source := "inserted"]))
        nodes += [make_node("MatMul", [source, f"w{layer}"], [f"m{at}"]), make_node("Relu", [f"m{at}"], [f"r{at}"])]
        nodes.append(make_node("Add", [f"r{at}", source], [source := f"h{at}"]))
    nodes.append(make_node("Identity", [source], ["y"]))
    weights = [weight(f"w{layer}", (4, 4), [seed, layer]) for layer in layers]
    return make_model(nodes, [value("x", [4, 4])], [value("y", [4, 4])], weights)


@pytest.mark.parametrize("seed", [0, 1], ids=["same weights", "new weights"])
def test_the_search_around_an_inserted_node_does_not_grow_with_the_graph(graph_diff, seed):
    few, many = (
        scored_pairs(graph_diff, residual(range(size)), residual(range(size), seed, size // 2)) for size in (20, 200)
    )
    assert 0 < few == many


@pytest.mark.parametrize("seed", [0, 1], ids=["same weights", "new weights"])
def test_one_removed_layer_among_identical_ones_is_searched_for(graph_diff, seed):
    assert scored_pairs(graph_diff, residual(range(40)), residual([*range(25), *range(26, 40)], seed)) > 40


@pytest.mark.parametrize("seed", range(12))
def test_random_edits_give_the_same_diff_as_a_full_search(graph_diff, seed):
    random, new = Random(seed), transformer(seed % 2)
    edit(new, 1 + seed % 4, random)
    disguise(new, random)
    scored_pairs(graph_diff, transformer(), new)
