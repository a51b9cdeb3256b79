import pytest
from onnx import TensorProto, helper

from tests.support.models import make_model, save, value

X, Z, Y, W = value("x", ["batch", 3]), value("z", [1]), value("y", ["batch", 3]), value("w", [1])
MAYBE = helper.make_value_info("maybe", helper.make_optional_type_proto(Z.type))


def model(inputs=(X, Z), outputs=(Y, W)):
    return make_model([helper.make_node("Relu", [inputs[0].name], [one.name]) for one in outputs], inputs, outputs)


def taking(*given, **options):
    return model(inputs=[value("x", *given, **options), Z])


def giving(*given, **options):
    return model(outputs=[value("y", *given, **options), W])


@pytest.mark.parametrize(
    ("new", "kind", "breaking", "reason"),
    [
        (model([X, Z, value("more", [1])]), "input-added", True, "callers do not feed it"),
        (model([X, Z, MAYBE]), "input-added", False, "it may be left out"),
        (model([X]), "input-removed", True, "callers that feed it fail"),
        (model([X, value("other", [1])]), "input-renamed", True, "callers feed it by its old name"),
        (model(outputs=[Y]), "output-removed", True, "callers that read it fail"),
        (model(outputs=[Y, value("other", [1])]), "output-renamed", True, "callers read it by its old name"),
        (model(outputs=[W, Y]), "output-order", True, "callers that take outputs by position get another one"),
        (
            model(outputs=[Y, value("more", [1]), W]),
            "output-added",
            True,
            "it shifts the outputs after it, which callers may take by position",
        ),
        (model(outputs=[Y, W, value("more", [1])]), "output-added", False, "it comes last, so callers can ignore it"),
        (taking(["batch", 3], TensorProto.FLOAT16), "input-dtype", True, "callers feed float32, and it is now float16"),
        (giving(["batch", 3], TensorProto.INT64), "output-dtype", True, "callers expect float32, and it is now int64"),
        (taking(["batch", 3, 1]), "input-rank", True, "its rank was 2 and is now 3"),
        (giving(["batch"]), "output-rank", True, "its rank was 2 and is now 1"),
        (taking(None), "input-rank", False, "it now takes any rank"),
        (giving(None), "output-rank", True, "its rank is no longer promised"),
        (taking([1, 3]), "input-fixed", True, "axis 0 (batch) was dynamic and is now fixed at 1"),
        (taking(["batch", 4]), "input-dimension", True, "axis 1 was 3 and is now 4"),
        (taking(["batch", "n"]), "input-widened", False, "axis 1 was fixed at 3 and now takes any size"),
        (giving(["batch", 4]), "output-dimension", True, "axis 1 was 3 and is now 4"),
        (giving(["batch", None]), "output-dimension", True, "axis 1 is no longer promised to be 3"),
        (giving([1, 3]), "output-fixed", True, "axis 0 (batch) was dynamic and is now fixed at 1"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_each_change_of_the_interface_has_its_verdict_and_reason(diff, new, kind, breaking, reason):
    found = diff(model(), new)
    assert [(one.kind, one.breaking, one.reason) for one in found.graphs[0].interface] == [(kind, breaking, reason)]
    assert "interface" in found.changes and ("breaking" in found.changes) == breaking


@pytest.mark.parametrize(
    ("old", "new", "breaking", "reason"),
    [
        (giving(None), model(), False, "its shape is now declared"),
        (giving(["batch", None]), model(), False, "axis 1 is now declared to be 3"),
        (taking(None), model(), True, "it took any rank, and now takes one"),
    ],
    ids=["output shape", "output axis", "input shape"],
)
def test_declaring_more_breaks_only_on_an_input(graph_diff, old, new, breaking, reason):
    assert [(one.breaking, one.reason) for one in graph_diff(old, new).interface] == [(breaking, reason)]


def test_output_that_follows_a_widened_input_breaks_nobody(graph_diff):
    found = graph_diff(model([value("x", [1, 3]), Z], [value("y", [1, 3]), W]), model())
    assert found.changes == ["interface"]
    assert found.interface[1].reason == "axis 0 follows an input that now takes any size"


def test_renamed_dimension_is_only_metadata(diff):
    assert diff(model(), taking(["n", 3])).changes == ["metadata"]


def test_inputs_in_another_order_are_only_metadata(diff):
    new = model()
    new.graph.input.reverse()
    assert diff(model(), new).changes == ["metadata"]


def test_default_that_can_no_longer_be_overridden_is_told(graph_diff):
    old, new = model(), model([X])
    for one in (old, new):
        one.graph.initializer.append(helper.make_tensor("z", TensorProto.FLOAT, [1], [1]))
    assert [(one.name, one.old, one.new) for one in graph_diff(old, new).header] == [
        ("initializers that are inputs", "z", "")
    ]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ([Y, Y, W], [Y, Y, W], []),
        ([Y, W], [Y, W, Y], [("output-added", False)]),
        ([Y, W], [Y, Y, W], [("output-added", True)]),
        ([Y, W, Y], [Y, W], [("output-removed", True)]),
        ([Y, Y], [Y, W], [("output-renamed", True), ("output-rank", True)]),
        ([Y, Y, W], [Y, W, Y], [("output-order", True)]),
    ],
)
def test_value_given_as_two_outputs_is_two_outputs(registry, tmp_path, old, new, told):
    for outputs in (old, new):
        one = model()
        del one.graph.output[:]
        one.graph.output.extend(outputs)
        one.doc_string = "old" if outputs is old else "new"
        pushed = registry.push(save(one, tmp_path / "net.onnx"))
    found = registry.diff("net:1", "net:2").graphs[0]
    assert [(change.kind, change.breaking) for change in found.interface] == told
    assert ("breaking" in pushed.changes) == any(breaking for _, breaking in told)
