import pytest
from onnx import TensorProto, helper

from tests.support.models import make_model, save, value

X, Z, Y, W = value("x", ["batch", 3]), value("z", [1]), value("y", ["batch", 3]), value("w", [1])
MAYBE = helper.make_value_info("maybe", helper.make_optional_type_proto(Z.type))


def model(inputs=(X, Z), outputs=(Y, W)):
    return make_model(
        [helper.make_node("Relu", [inputs[0].name], [output.name]) for output in outputs], inputs, outputs
    )


def with_input(*arguments, **options):
    return model(inputs=[value("x", *arguments, **options), Z])


def with_output(*arguments, **options):
    return model(outputs=[value("y", *arguments, **options), W])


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
        (
            with_input(["batch", 3], TensorProto.FLOAT16),
            "input-dtype",
            True,
            "callers feed float32, and it is now float16",
        ),
        (
            with_output(["batch", 3], TensorProto.INT64),
            "output-dtype",
            True,
            "callers expect float32, and it is now int64",
        ),
        (with_input(["batch", 3, 1]), "input-rank", True, "its rank was 2 and is now 3"),
        (with_output(["batch"]), "output-rank", True, "its rank was 2 and is now 1"),
        (with_input(None), "input-rank", False, "it now takes any rank"),
        (with_output(None), "output-rank", True, "its rank is no longer promised"),
        (with_input([1, 3]), "input-fixed", True, "axis 0 (batch) was dynamic and is now fixed at 1"),
        (with_input(["batch", 4]), "input-dimension", True, "axis 1 was 3 and is now 4"),
        (with_input(["batch", "n"]), "input-widened", False, "axis 1 was fixed at 3 and now takes any size"),
        (with_output(["batch", 4]), "output-dimension", True, "axis 1 was 3 and is now 4"),
        (with_output(["batch", None]), "output-dimension", True, "axis 1 is no longer promised to be 3"),
        (with_output([1, 3]), "output-fixed", True, "axis 0 (batch) was dynamic and is now fixed at 1"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_each_change_of_the_interface_has_its_verdict_and_reason(diff, new, kind, breaking, reason):
    result = diff(model(), new)
    assert [(change.kind, change.breaking, change.reason) for change in result.graphs[0].interface] == [
        (kind, breaking, reason)
    ]
    assert "interface" in result.changes and ("breaking" in result.changes) == breaking


@pytest.mark.parametrize(
    ("old", "new", "breaking", "reason"),
    [
        (with_output(None), model(), False, "its shape is now declared"),
        (with_output(["batch", None]), model(), False, "axis 1 is now declared to be 3"),
        (with_input(None), model(), True, "it took any rank, and now takes one"),
    ],
    ids=["output shape", "output axis", "input shape"],
)
def test_declaring_more_breaks_only_on_an_input(graph_diff, old, new, breaking, reason):
    assert [(change.breaking, change.reason) for change in graph_diff(old, new).interface] == [(breaking, reason)]


def test_output_that_follows_a_widened_input_breaks_nobody(graph_diff):
    graph = graph_diff(model([value("x", [1, 3]), Z], [value("y", [1, 3]), W]), model())
    assert graph.changes == ["interface"]
    assert graph.interface[1].reason == "axis 0 follows an input that now takes any size"


def test_renamed_dimension_is_only_metadata(diff):
    assert diff(model(), with_input(["n", 3])).changes == ["metadata"]


def test_inputs_in_another_order_are_only_metadata(diff):
    new = model()
    new.graph.input.reverse()
    assert diff(model(), new).changes == ["metadata"]


def test_default_that_can_no_longer_be_overridden_is_reported(graph_diff):
    old, new = model(), model([X])
    for proto in (old, new):
        proto.graph.initializer.append(helper.make_tensor("z", TensorProto.FLOAT, [1], [1]))
    assert [(change.name, change.old, change.new) for change in graph_diff(old, new).header] == [
        ("initializers that are inputs", "z", "")
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([Y, Y, W], [Y, Y, W], []),
        ([Y, W], [Y, W, Y], [("output-added", False)]),
        ([Y, W], [Y, Y, W], [("output-added", True)]),
        ([Y, W, Y], [Y, W], [("output-removed", True)]),
        ([Y, Y], [Y, W], [("output-renamed", True), ("output-rank", True)]),
        ([Y, Y, W], [Y, W, Y], [("output-order", True)]),
    ],
)
def test_value_given_as_two_outputs_is_two_outputs(registry, tmp_path, old, new, expected):
    for outputs in (old, new):
        proto = model()
        del proto.graph.output[:]
        proto.graph.output.extend(outputs)
        proto.doc_string = "old" if outputs is old else "new"
        pushed = registry.push(save(proto, tmp_path / "net.onnx"))
    graph = registry.diff("net:1", "net:2").graphs[0]
    assert [(change.kind, change.breaking) for change in graph.interface] == expected
    assert ("breaking" in pushed.changes) == any(breaking for _, breaking in expected)
