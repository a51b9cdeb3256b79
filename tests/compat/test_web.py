"""The verdicts for onnxruntime-web, against real loads under Node."""

import json
import os
from collections import Counter
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto

from registry.compat.requirements import requirements_of
from registry.compat.targets import builtin, platforms
from scripts import probe_onnxruntime_web, read_provider_table
from tests.compat.cases import FLOATS, parsed
from tests.compat.oracle import check_on
from tests.support.needs import unavailable


@pytest.fixture(scope="module")
def package(request):
    folder = Path(os.environ.get("REGISTRY_TESTS_WEB") or request.config.rootpath / ".services/web")
    if not (package := folder / "node_modules" / "onnxruntime-web").is_dir():
        release = platforms.web().release.replace(" ", "@")
        unavailable(f"run `npm install --no-save --no-package-lock --prefix {folder} {release}`")
    assert platforms.web().release.endswith(" " + json.loads((package / "package.json").read_text())["version"])
    return package


def load_and_check(package, models):
    errors = probe_onnxruntime_web.load_errors(package, [path for path, _ in models.values()])
    target = builtin.target(platforms.WEB)
    return {
        name: (error is None, check_on(needs, target).verdict)
        for (name, (_, needs)), error in zip(models.items(), errors, strict=True)
    }


def test_verdicts_on_the_conformance_models_match_real_loads(package, conformance):
    results = load_and_check(package, conformance)
    print(counts := Counter(results.values()))
    assert counts[True, "loads"] > 1400
    assert counts[False, "fails"] > 600
    assert counts[True, "fails"] == 0
    assert counts[True, "unknown"] + counts[False, "unknown"] <= 0.01 * len(results)
    wrong = [name for name, result in results.items() if result == (False, "loads")]
    assert [name for name in wrong if not (name.startswith("test_rms_norm") and name.endswith("_expanded"))] == []


def test_real_exports_load(package, exports):
    assert {*load_and_check(package, exports).values()} == {(True, "loads")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(bfloat16[2] x) => (float[2] y) { y = Cast<to=1>(x) }", (False, "fails")),
        (FLOATS + "{ h = Cast<to=16>(x) y = Cast<to=1>(h) }", (True, "loads")),
        ("(float[2] x, bfloat16[2] w = {1, 2}) => (float[2] y) { h = Cast<to=1>(w) y = Add(x, h) }", (True, "loads")),
        (
            "(bool c, float[2] x) => (float[2] y) { h = If(c) <"
            "then_branch = a () => (bfloat16[2] p) { p = Cast<to=16>(x) },"
            "else_branch = b () => (bfloat16[2] q) { q = Cast<to=16>(x) }> y = Cast<to=1>(h) }",
            (True, "loads"),
        ),
        ("(float[2] x) => (float[3] y) { y = Relu(x) }", (False, "unknown")),
        (FLOATS + "<float[3] h> { h = Relu(x) y = Neg(h) }", (False, "unknown")),
        ("(float[1,8,2,2] x) => (float[1,8,2,2] y) { y = com.microsoft.nchwc.ReorderInput(x) }", (False, "fails")),
    ],
)
def test_differences_from_the_native_build(package, tmp_path, text, expected):
    onnx.save(model := parsed(text, '"": 18, "com.microsoft.nchwc": 1'), path := tmp_path / "m.onnx")
    assert load_and_check(package, {"m": (path, needs := requirements_of(model))}) == {"m": expected}
    assert check_on(needs, builtin.target(platforms.web().host)).verdict == "loads"


@pytest.mark.parametrize(
    ("mebibytes", "verdicts"),
    [(1024, ["loads", "loads"]), (1025, ["unknown", "loads"]), (4096, ["fails", "loads"])],
)
def test_weights_must_fit_in_webassemblys_memory(registry, tmp_path, mebibytes, verdicts):
    model = parsed("(int64[1] i) => (uint8[1,1048576] y) { y = Gather(w, i) }")
    table = model.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[mebibytes, 2**20])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="w.bin")
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(mebibytes * 2**20)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    result = registry.check(tmp_path / "m.onnx", [platforms.WEB, "onnxruntime", "webgpu"])
    assert [checked.verdict for checked in result.targets] == [*verdicts, "unknown"]


def test_the_webgpu_data_is_the_packages_table(package):
    assert read_provider_table.webgpu(package) == platforms.table("webgpu")
