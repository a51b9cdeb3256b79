"""The check covers ONNX only, and says so."""

import pytest
from msgspec.structs import replace

from registry import Registry
from registry.compat.check import GraphRequirements, check, for_display
from registry.compat.requirements import requirements_of
from registry.compat.targets import builtin
from tests.compat.cases import FLOATS, parsed
from tests.support.models import mlp, save

TFLITE = GraphRequirements("m.tflite", [], "tflite")


@pytest.fixture
def checked(monkeypatch):
    """Makes the command check these graphs."""

    def use(*graphs):
        result = check("m:1", graphs, [builtin.target("onnxruntime@1.20")])
        monkeypatch.setattr(Registry, "check", lambda *_: result)
        return result

    return use


def test_a_version_without_onnx_neither_passes_nor_fails_a_gate(cli, checked):
    result = checked(TFLITE)
    assert not result.fails
    assert [problem.code for problem in result.targets[0].problems] == ["not-onnx"]
    assert cli("check", "m", status=1).stdout == "m:1  Not checked: the check covers ONNX only, and this is TFLite.\n"


def test_a_bundle_is_judged_by_its_onnx_graphs(cli, checked):
    result = checked(GraphRequirements("m.onnx", requirements_of(parsed(FLOATS + "{ y = Relu(x) }"))), TFLITE)
    assert [graph.loads_on for graph in result.graphs] == [builtin.names(), []]
    output = cli("check", "m").stdout
    assert "m.tflite: not checked, since it is TFLite" in output
    assert "onnxruntime@1.20: loads for m.onnx." in output


def test_a_variant_that_loads_keeps_its_caveat_beside_one_that_fails(cli, checked):
    bodies = {"a.onnx": "{ y = com.microsoft.Gelu(x) }", "b.onnx": "{ y = my.Op(x) }"}
    checked(*(GraphRequirements(path, requirements_of(parsed(FLOATS + body))) for path, body in bodies.items()))
    assert (
        "Some load, as far as checked: onnx has no schema for com.microsoft.Gelu" in cli("check", "m", status=3).stdout
    )


def test_the_runtimes_text_advises_no_reindex(registry, tmp_path):
    (graph,) = registry.inspect(save(mlp(), tmp_path / "m.onnx")).graphs
    shown = for_display(replace(graph, format="ncnn", needs=[]), tensors=False)
    assert shown.runtimes == "not checked: the check covers ONNX only, and this is NCNN"
