from random import Random
from unittest.mock import patch

import pytest
from onnx import helper
from onnx.helper import make_node

from registry.diff.graph import match
from tests.diff.test_match import transformer
from tests.support.models import make_model, value, weight


def with_and_without_search(graph_diff, old, new):
    """Returns whether the diff searched for pairs, having checked that a search gives the same diff."""
    with patch.object(match, "_Matcher", wraps=match._Matcher) as matcher:
        diff = graph_diff(old, new)
    with patch.object(match, "pair_in_place", return_value=None):
        assert diff == graph_diff(old, new)
    return matcher.called


@pytest.mark.parametrize("seed", range(8))
def test_new_attributes_and_weights_need_no_search_and_give_the_same_diff(graph_diff, seed):
    random, new = Random(seed), transformer(seed % 2)
    for node in random.sample(list(new.graph.node), seed):
        node.attribute.append(helper.make_attribute("extra", random.randrange(3)))
    assert not with_and_without_search(graph_diff, transformer(), new)


def two_branches(alphas=(0.1, 0.1), seeds=(0, 1)):
    nodes = [make_node("Mul", ["x", f"w{at}"], [f"m{at}"]) for at in range(2)]
    nodes += [make_node("Elu", [f"m{at}"], [f"e{at}"], alpha=alpha) for at, alpha in enumerate(alphas)]
    weights = [weight(f"w{at}", (32,), seed) for at, seed in enumerate(seeds)]
    return make_model([*nodes, make_node("Add", ["e0", "e1"], ["y"])], [value("x", [32])], [value("y", [32])], weights)


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"seeds": (1, 0)}), ({"alphas": (0.1, 0.2)}, {"alphas": (0.2, 0.1)})],
    ids=["weights", "attributes"],
)
def test_branches_that_swapped_are_searched_for(graph_diff, old, new):
    assert with_and_without_search(graph_diff, two_branches(**old), two_branches(**new))


def test_a_rewired_node_is_searched_for(graph_diff):
    new = two_branches()
    new.graph.node[3].input[0] = "m0"
    assert with_and_without_search(graph_diff, two_branches(), new)
