import pytest
from onnx import TensorProto, helper

from registry import BadInput, NotFound, Registry
from tests.support.models import conv, make_model, mlp, save, value

OLD, MIDDLE = "onnxruntime@1.16", "onnxruntime@1.24"


def in_bfloat16(*ops):
    nodes = [
        helper.make_node(op, [f"v{index}"], [f"v{index + 1}"], f"{op.lower()}{index}") for index, op in enumerate(ops)
    ]
    return make_model(nodes, *([value(f"v{index}", [2], TensorProto.BFLOAT16)] for index in (0, len(ops))))


def names(registry, query):
    return {hit.name for hit in registry.search(query)}


def listing(folder, text):
    (folder / "ops.txt").write_text(text)
    return folder / "ops.txt"


def test_check_search_ops_and_show_agree(registry, tmp_path):
    expected = {
        "plain": (conv(), "loads", "loads", "onnxruntime 1.16 to "),
        "recent": (mlp(width=2, activation="Gelu", opset=20, ir=10), "fails", "loads", "onnxruntime 1.18 to "),
        "brain": (in_bfloat16("Erf", "Erf"), "fails", "fails", "no onnxruntime release: it has no kernel for Erf"),
        "unsure": (in_bfloat16("Dropout", "Identity"), "unknown", "unknown", "perhaps no onnxruntime release"),
    }
    for name, (model, *verdicts, runtimes) in expected.items():
        path = save(model, tmp_path / f"{name}.onnx")
        registry.push(path)
        stored, on_disk = (registry.check(subject, [OLD, MIDDLE]) for subject in (name, path))
        assert [checked.verdict for checked in stored.targets] == verdicts
        assert (stored.targets, stored.loads_on) == (on_disk.targets, on_disk.loads_on)
        assert registry.show(name).graphs[0].runtimes == registry.inspect(path).graphs[0].runtimes
        assert registry.show(name).graphs[0].runtimes.startswith(runtimes)
    for target, column in ((OLD, 1), (MIDDLE, 2)):
        for key, verdict in (("runs-on", "loads"), ("fails-on", "fails")):
            assert names(registry, f"{key}:{target}") == {
                name for name in expected if expected[name][column] == verdict
            }
    lacking = registry.ops(unsupported_by=OLD)
    assert [(op.op_type, op.versions, op.nodes) for op in lacking.ops] == [("Erf", 1, 2), ("Gelu", 1, 2)]
    assert [limit.versions for limit in lacking.limits] == [1, 1]
    assert registry.ops("name:recent", unsupported_by=MIDDLE).ops == []


def test_cause_names_the_op_its_types_a_node_and_the_way_out(registry):
    registry.push(in_bfloat16("Erf", "Erf"), name="brain")
    registry.push(mlp(width=2, ir=10), name="recent")
    (problem,) = registry.check("brain", OLD).targets[0].problems
    assert (problem.code, problem.op, problem.opset) == ("no-kernel", "Erf", 17)
    assert (problem.types, problem.node, problem.count) == (["bfloat16"], "erf0", 2)
    assert "cast to a type that it has (float32" in problem.advice
    assert (
        registry.check("recent", "ONNXRuntime@1.16.3").targets[0].problems[0].advice.startswith("use onnxruntime 1.18")
    )
    assert [(checked.target, checked.verdict) for checked in registry.check("recent").targets] == [
        ("onnxruntime@1.18", "loads")
    ]


def test_bundle_fails_if_one_of_its_graphs_does(registry, bundle, tmp_path):
    registry.push(bundle, bundle=True)
    registry.add_target("npu", listing(tmp_path, "MatMul\nAdd\nRelu"))
    for subject in ("whisper", bundle):
        (problem,) = registry.check(subject, "npu").targets[0].problems
        assert (problem.graph, problem.op) == ("onnx/decoder.onnx", "Tanh")
    assert (names(registry, "fails-on:npu"), names(registry, "runs-on:npu")) == ({"whisper"}, set())
    assert not registry.check("whisper#onnx/encoder.onnx", "npu").fails


def test_listed_target_is_added_replaced_and_removed(registry, tmp_path, refused):
    registry.push(conv(), name="cnn")
    added = registry.add_target("NPU", listing(tmp_path, "ir 9\nopset 11..17\nConv"))
    assert (added.name, added.basis, added.ir, added.opset, added.ops) == ("npu", "ops listed", 9, 17, 1)
    assert [target for target in registry.targets() if not target.shipped] == [added]
    assert names(registry, "runs-on:npu") == {"cnn"}
    for text, code in [
        ("Relu", "op-not-listed"),
        ("Conv 1..16", "op-not-listed"),
        ("Conv\nir 7", "ir-too-new"),
        ("Conv\nopset 16", "opset-too-new"),
        ("Conv\nopset 18..20", "opset-too-old"),
    ]:
        registry.add_target("npu", listing(tmp_path, text))
        assert [problem.code for problem in registry.check("cnn", "npu").targets[0].problems] == [code]
        assert (names(registry, "fails-on:npu"), names(registry, "runs-on:npu")) == ({"cnn"}, set())
    assert registry.remove_target("npu").name == "npu"
    with refused(NotFound, "no-such-target", "onnxruntime@1.16 to"):
        registry.check("cnn", "npu")
    with refused(NotFound, "no-such-target"):
        registry.remove_target("npu")


def test_captured_target_judges_types(registry, tmp_path):
    assert registry.add_target("here").basis == "kernels"
    registry.push(conv(), name="cnn")
    registry.push(brain := save(in_bfloat16("Erf"), tmp_path / "brain.onnx"))
    verdicts = [registry.check(subject, "here").targets[0].verdict for subject in ("cnn", "brain", brain)]
    assert verdicts == ["loads", "fails", "fails"]
    assert names(registry, "runs-on:here") == {"cnn"}


@pytest.mark.parametrize("name", ["onnxruntime@1.20", "a/b"])
def test_built_in_or_malformed_name_cannot_be_taken_or_removed(registry, tmp_path, refused, name):
    with refused(BadInput, "bad-name"):
        registry.add_target(name, listing(tmp_path, "Conv"))
    with refused(BadInput, "bad-name"):
        registry.remove_target(name)


def test_a_whole_copy_brings_the_added_targets(registry, tmp_path):
    (listing := tmp_path / "ops.txt").write_text("Conv\n")
    added = registry.add_target("npu", listing)
    with Registry.open(tmp_path / "backup") as backup:
        registry.copy_to(backup)
        assert backup.targets()[-1] == added
