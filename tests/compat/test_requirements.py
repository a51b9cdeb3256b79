"""Every push computes the model's requirements, so that must not fail for any model that can be stored."""

import msgspec
import onnx
import pytest
from onnx import AttributeProto, helper

from registry.compat.requirements import requirements_of
from registry.compat.targets import builtin
from tests.compat.cases import FLOATS, function, parsed
from tests.compat.oracle import check_on
from tests.support.models import make_model, mlp, value

NEWEST = builtin.target(builtin.names()[-1])


def causes(model):
    checked = check_on(requirements_of(model), NEWEST)
    return checked.verdict, {problem.code for problem in checked.problems}


def test_nodes_that_need_the_same_are_counted_together():
    ops = {
        use.need.name: (use.count, use.example)
        for use in requirements_of(mlp(width=2, layers=3))
        if use.need.kind == "op"
    }
    assert ops == {"MatMul": (3, "layer0/matmul"), "Add": (3, "layer0/add"), "Relu": (3, "layer0/activation")}


def test_identical_custom_nodes_each_take_the_type_that_is_declared_for_them():
    model = parsed(FLOATS + "<float[2] a, bfloat16[2] b> { a = my.Op(x) b = my.Op(x) c = Erf(b) y = Cast<to=1>(c) }")
    assert causes(model) == ("fails", {"unknown-op", "no-kernel"})


def test_sequence_of_values_of_no_known_type_is_not_said_to_lack_a_kernel():
    model = parsed("""(seq(float[2]) x) => (int64 y) {
        s = SequenceMap(x) <body = b (p) => (r) { r = my.Op(p) }> y = SequenceLength(s) }""")
    problems = check_on(requirements_of(model), NEWEST).problems
    assert [problem.code for problem in problems if problem.op == "SequenceLength"] == ["unknown-types"]


@pytest.mark.parametrize("name", ["Cast", "Func", "local", "kind", "to", "inner", "result"])
def test_name_that_is_not_utf8_can_be_stored(registry, tmp_path, name):
    model = parsed(
        "(float[2] x) => (float[2] result) { result = local.Func<kind=1>(x) }"
        + function("Func <kind> (a) => (b) { inner = Cast<to: int = @kind>(a) b = Softmax(inner) }")
    )
    data = model.SerializeToString().replace(name.encode(), b"\xff" + name[1:].encode())
    (tmp_path / "odd.onnx").write_bytes(data)
    registry.push(tmp_path / "odd.onnx")
    assert registry.check("odd").targets == registry.check(tmp_path / "odd.onnx").targets
    assert "Softmax" in {use.need.name for use in requirements_of(onnx.ModelProto.FromString(data))}


@pytest.mark.parametrize("code", [99, -1])
def test_unknown_element_type_fails(code):
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], [value("x", [1], code)], [value("y", [1], code)])
    assert causes(model)[0] == "fails"


def test_each_node_of_a_cycle_is_counted_once():
    uses = requirements_of(parsed(FLOATS + "{ y = Relu(a) a = Sqrt(y) }"))
    assert [(use.need.name, use.count) for use in uses if use.need.kind == "op"] == [("Relu", 1), ("Sqrt", 1)]


def test_function_that_calls_itself_is_unknown():
    model = parsed(FLOATS + "{ y = local.F(x) }" + function("F (a) => (b) { c = local.F(a) b = local.F(a) }"))
    assert causes(model) == ("unknown", {"too-deep"})


def test_function_that_calls_itself_from_deep_in_its_branches_is_unknown():
    body = "b = local.F(a)"
    for _ in range(10):
        body = f"b = If(a) <then_branch = t () => (b) {{ {body} }}>"
    model = parsed("(bool x) => (bool y) { y = local.F(x) }" + function(f"F (a) => (b) {{ {body} }}"))
    assert causes(model) == ("unknown", {"too-deep"})


def test_graph_attribute_that_refers_to_itself_is_unknown():
    branch = "b = If(a) <then_branch: graph = @g>"
    call = f"(bool x) => (bool y) {{ y = local.F<g = t () => (b) {{ {branch} }}>(x) }}"
    assert causes(parsed(call + function(f"F <g> (a) => (b) {{ {branch} }}"))) == ("unknown", {"too-deep"})


def test_node_with_thousands_of_inputs_and_attributes_has_a_small_requirement():
    node = helper.make_node("Concat", ["x"] * 5000, ["y"], axis=0, sizes=list(range(100_000)))
    node.attribute.extend(AttributeProto(name=f"extra{index}", type=AttributeProto.INT) for index in range(5000))
    model = make_model([node], [value("x", [1])], [value("y", [5000])])
    assert len(msgspec.json.encode(requirements_of(model))) < 3000
    assert causes(model) == ("fails", {"unsupported-attribute"})


def test_every_standard_op_without_inputs_or_attributes_is_still_named():
    for schema in onnx.defs.get_all_schemas():
        if schema.name != "Constant":
            node = helper.make_node(schema.name, [], ["y"], domain=schema.domain)
            uses = requirements_of(make_model([node], [], [], domains={schema.domain: schema.since_version}))
            assert [use.need.name.rpartition(".")[2] for use in uses if use.need.kind == "op"] == [schema.name]
