"""Providers and bundles in `check`, for a file, a stored version and through a server."""

import msgspec
import onnx
import pytest

from registry.compat.targets import builtin, platforms
from registry.records.errors import BadInput
from tests.compat.cases import FLOATS, parsed

CUT = FLOATS + "{ a = Relu(x) b = Tan(a) y = Relu(b) }"
BFLOAT = "(bfloat16[2,2] x) => (bfloat16[2,2] y) { y = MatMul(x, x) }"


@pytest.fixture
def variants(tmp_path):
    (folder := tmp_path / "variants").mkdir()
    onnx.save(parsed(CUT), folder / "model.onnx")
    onnx.save(parsed(BFLOAT), folder / "model_bf16.onnx")
    return folder


def test_a_file_a_version_and_a_server_agree(registry, remote, variants):
    registry.push(variants / "model.onnx", name="m")
    of_file = registry.check(variants / "model.onnx", platforms.NAMES).targets
    assert registry.check("m", platforms.NAMES).targets == remote.check("m", platforms.NAMES).targets == of_file
    assert [(checked.verdict, checked.basis) for checked in of_file[1:]] == [("unknown", "table")] * 5
    assert msgspec.to_builtins(of_file[-1].graphs[0].placement) == {
        "nodes": 3,
        "on_cpu": 1,
        "pieces": 2,
        "fallbacks": [{"op": "Tan", "reason": "it is not in the table", "nodes": ["b"]}],
        "conditions": {},
    }


def test_each_variant_has_its_own_answer(cli, variants):
    cli("push", variants, "--bundle", "--name", "m")
    output = cli("check", "m", "--target", "onnxruntime-web", status=3).stdout
    assert "onnxruntime-web: fails for 1 of 2 graphs." in output
    assert "model.onnx: loads" in output
    assert "model_bf16.onnx: fails" in output
    cli("check", "m#model.onnx", "--target", "onnxruntime-web")
    section = cli("check", "m", "--target", "cuda").stdout.partition("Runtime")[2]
    assert "model.onnx: 1 of 3 nodes falls back to the CPU, and the rest is in 2 pieces" in section
    assert "model_bf16.onnx: no node falls back to the CPU (1 node, in 1 piece)" in section
    assert "Nothing was loaded" in section
    assert "loads" not in section


def test_a_fallback_is_no_failure_and_no_match_for_runs_on(cli, variants):
    cli("push", variants / "model.onnx", "--name", "cut")
    cli("push", variants / "model_bf16.onnx", "--name", "half")
    assert [name in cli("search", "runs-on:cuda").stdout for name in ("cut", "half")] == [False, True]
    assert "cut" not in cli("search", "fails-on:cuda").stdout
    assert [name in cli("search", "fails-on:nnapi").stdout for name in ("cut", "half")] == [False, False]
    cli("alias", "set", "cut:1", "production", "--fail-on", "target", "--target", "cuda")
    cli("alias", "set", "half:1", "production", "--fail-on", "target", "--target", "onnxruntime-web", status=3)


def test_a_target_that_was_added_under_a_name_now_built_in_can_be_removed(registry, tmp_path, monkeypatch):
    (tmp_path / "ops.txt").write_text("Relu\n")
    with monkeypatch.context() as earlier:
        earlier.setattr(platforms, "NAMES", ())
        registry.add_target("cuda", tmp_path / "ops.txt")
    assert "not used" in registry.targets()[-1].about
    assert not registry.remove_target("cuda").shipped
    assert [target.name for target in registry.targets()] == builtin.all_names()
    with pytest.raises(BadInput, match="comes with"):
        registry.remove_target("cuda")
