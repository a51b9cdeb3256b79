"""Subgraphs and functions."""

import warnings
from random import Random

import pytest
from onnx import helper, parser
from onnx.backend.test.case.node import collect_testcases

from registry.model.traversal import bodies
from tests.support.edits import copy
from tests.support.models import save

MODEL = """
<ir_version: 10, opset_import: ["": 17, "local": 1]>
main (float[2] x, float[2] z, bool flag, int64 turns) => (float[2] y) {
    called = local.mix <slope = 0.5> (x, z)
    chosen = If (flag) <
        then_branch = yes () => (float[2] t) <float[2] bias = {1, 2}> { t = Add (called, bias) },
        else_branch = no () => (float[2] e) { e = Softmax <axis = 0> (x) }>
    y, other = Loop (turns, flag, chosen, z) <
        body = turn (int64 i, bool go, float[2] p, float[2] q) => (bool on, float[2] r, float[2] s) {
            on = Identity (go)
            r = Div (p, q)
            s = Abs (r)
        }>
}
<domain: "local", opset_import: ["": 17]>
mix <slope> (a, b) => (c) {
    d = Sub (a, b)
    f = Elu <alpha = 1.0> (d)
    c = LeakyRelu <alpha: float = @slope> (f)
}
"""


@pytest.fixture
def edited(graph_diff):
    def edited(old, new):
        assert MODEL.count(old) == 1
        return graph_diff(parser.parse_model(MODEL), parser.parse_model(MODEL.replace(old, new)))

    return edited


@pytest.mark.parametrize(
    ("old", "new", "op_type", "scope"),
    [
        ("axis = 0", "axis = -1", "Softmax", "else_branch"),
        ("<axis = 0> (x)", "<axis = 0> (z)", "Softmax", "else_branch"),
        ("Div (p, q)", "Div (q, p)", "Div", "body"),
        ("Div (p, q)", "Div (p, p)", "Div", "body"),
        ("float[2] p, float[2] q", "float[2] q, float[2] p", "Div", "body"),
        ("float[2] r, float[2] s", "float[2] s, float[2] r", "Loop", ""),
        ("alpha = 1.0", "alpha = 2.0", "Elu", "local.mix"),
        ("Sub (a, b)", "Sub (b, a)", "Sub", "local.mix"),
        ("Sub (a, b)", "Sub (a, a)", "Sub", "local.mix"),
        ("alpha: float = @slope", "alpha = 0.5", "LeakyRelu", "local.mix"),
        ("=> (c)", "=> (f)", "(function)", "local.mix"),
        ("slope = 0.5", "slope = 0.25", "local.mix", ""),
    ],
)
def test_one_edit_inside_a_body_is_one_changed_node(edited, old, new, op_type, scope):
    graph = edited(old, new)
    assert graph.changes == ["graph"] and not graph.nodes.added and not graph.nodes.removed
    assert [(node.op_type, node.scope) for node in graph.nodes.changed] == [(op_type, scope)]


def test_node_added_inside_a_loop_leaves_the_loop_unchanged(edited):
    nodes = edited("s = Abs (r)", "n = Neg (r)\n s = Abs (n)").nodes
    assert ([(node.op_type, node.scope) for node in nodes.added], nodes.changed) == ([("Neg", "body")], [])


def test_function_that_takes_one_more_input_is_a_graph_change(edited):
    assert edited("(a, b) =>", "(a, b, spare) =>").changes == ["graph"]


def test_weight_of_a_subgraph_is_compared(edited):
    graph = edited("{1, 2}", "{1, 5}")
    assert graph.changes == ["weights"] and graph.tensors.changed[0].max_abs == 3


def test_names_inside_a_body_are_only_metadata(edited):
    assert edited(
        "d = Sub (a, b)\n    f = Elu <alpha = 1.0> (d)", "g = Sub (a, b) f = Elu <alpha = 1.0> (g)"
    ).changes == ["metadata"]


@pytest.fixture(scope="module")
def conformance():
    """Every fourth model with a subgraph, a few dozen of the rest, and all of those again as functions."""
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        models = [case.model for case in collect_testcases(None)]
    sample = [model for model in models if len(bodies(model)) > 1][::4] + models[::80]
    assert sum(len(bodies(model)) > 1 for model in sample) > 5
    return sample + [as_function(model) for model in sample if not model.graph.initializer]


def as_function(model):
    model = copy(model)
    graph = model.graph
    inputs, outputs = [value.name for value in graph.input], [value.name for value in graph.output]
    model.functions.append(helper.make_function("local", "whole", inputs, outputs, graph.node, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    del graph.node[:]
    graph.node.append(helper.make_node("whole", inputs, outputs, domain="local"))
    return model


def test_conformance_models_shuffled_and_written_as_text_have_no_graph_or_weight_change(
    conformance, registry, tmp_path
):
    random = Random(0)
    for number, model in enumerate(conformance):
        new = copy(model)
        for body in reversed(bodies(new)):
            body.proto.node.sort(key=lambda _: random.random())
        written = save(new, tmp_path / ("new.json" if number % 2 else "new.textproto"))
        assert registry.diff(save(model, tmp_path / "old.onnx"), written).changes in ([], ["metadata"]), (
            model.graph.name
        )


def test_exchanging_two_inputs_of_any_conformance_node_is_never_no_change(conformance, diff):
    random, tried = Random(0), 0
    for model in conformance:
        new = copy(model)
        constants = {
            name
            for body in bodies(new)
            for node in body.proto.node
            if node.op_type == "Constant"
            for name in node.output
        }
        nodes = [node for node in bodies(new)[-1].proto.node if len({*node.input[:2]} - constants) == 2]
        if nodes:
            node, tried = random.choice(nodes), tried + 1
            node.input[0], node.input[1] = node.input[1], node.input[0]
            assert {"graph", "weights"} & {*diff(model, new).changes}, model.graph.name
    assert tried > 20
