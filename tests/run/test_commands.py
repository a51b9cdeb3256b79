import pytest

from registry.reader import open_version
from registry.records.run import Latency
from tests.run.models import classifier, swapped, trained, vector
from tests.support.models import save


@pytest.fixture(autouse=True)
def models(tmp_path):
    save(classifier(trained()), tmp_path / "base.onnx", external="base.data")
    save(classifier(trained(), "int8"), tmp_path / "int8.onnx")
    save(classifier(swapped(trained())), tmp_path / "swapped.onnx")


def test_the_json_of_a_run(cli):
    result = cli.json("run", "base.onnx", "--dim", "batch=3")
    (graph,) = result["graphs"]
    assert result["runtime"].startswith("onnxruntime 1.")
    assert result["provider"] == "CPUExecutionProvider"
    assert [graph[key] for key in ("path", "verdict", "problems", "inputs")] == ["base.onnx", "runs", [], "generated"]
    assert graph["outputs"] == [{"name": "y", "dtype": "float32", "shape": [3, 2]}]
    assert 0 < graph["latency_ms"]["median"] <= graph["latency_ms"]["p95"]
    assert graph["load_ms"] > 0
    assert graph["peak_bytes"] > 0


def test_only_a_failure_exits_3(cli, tmp_path):
    assert "It does not load" in cli("run", save(vector("y = Neg(missing)"), tmp_path / "bad.onnx"), status=3).stdout
    assert "Unknown" in cli("run", save(vector("y = com.example.Mine(x)"), tmp_path / "custom.onnx")).stdout
    cli("run", "base.onnx", "--inputs", "absent.npz", status=1)
    cli("run", "base.onnx", "--dim", "batch=many", status=2)


def test_the_json_of_a_diff(cli):
    run = cli.json("diff", "base.onnx", "swapped.onnx", "--run", "--detail")["graphs"][0]["run"]
    assert (run["inputs"], run["outputs"][0]["top1"]) == ("generated", 0)
    assert run["outputs"][0].keys() >= {"name", "max_abs", "relative_l2", "cosine"}
    assert run["latency_ratio"] > 0
    assert (run["diverges_at"]["old"], run["diverges_at"]["new"]) == ("matmul2", "matmul2")


def test_the_gates_of_a_diff(cli):
    assert "as a lower precision allows" in cli("diff", "base.onnx", "int8.onnx", "--fail-on", "runs,outputs").stdout
    result = cli.json("diff", "base.onnx", "swapped.onnx", "--fail-on", "runs,outputs", status=3)
    assert result["failed_on"] == ["outputs"]


@pytest.mark.parametrize(("new_ms", "status"), [(12, 0), (13, 3)])
def test_the_slower_gate(cli, monkeypatch, new_ms, status):
    for module in ("execute", "compare"):
        medians = iter([Latency(10, 10), Latency(new_ms, new_ms)])
        monkeypatch.setattr(f"registry.run.{module}.latency_of", lambda _, medians=medians: next(medians))
    result = cli.json("diff", "base.onnx", "int8.onnx", "--fail-on", "slower", status=status)
    assert result["graphs"][0]["run"]["latency_ratio"] == new_ms / 10


@pytest.mark.parametrize("body", ["y = RandomNormalLike(x)", "zero = Sub(x, x) y = Log(zero)"])
def test_a_report_claims_no_agreement_that_was_not_checked(cli, tmp_path, body):
    old, new = (save(vector(body), tmp_path / name) for name in ("old.onnx", "new.onnx"))
    output = cli("diff", old, new, "--run").stdout
    assert "y could not be fully compared" in output
    assert "outputs agree" not in output


@pytest.mark.parametrize("transport", ["folder", "http"])
def test_a_promotion_is_gated_on_stored_versions(cli, request, monkeypatch, transport):
    if transport == "http":
        server = request.getfixturevalue("server")
        monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
        monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.token)
    for name in ("base", "swapped", "int8"):
        cli("push", f"{name}.onnx", "--name", "net")
    gates = "--fail-on", "runs,outputs"
    cli("alias", "set", "net:1", "production", *gates)
    assert "in another order" in cli("alias", "set", "net:2", "production", *gates, status=3).output
    cli("alias", "set", "net:3", "production", *gates)
    assert cli.json("run", "net:production")["subject"] == "net:3"


@pytest.mark.parametrize("baseline", ["net:1", "net:1#base.onnx"])
def test_a_baseline_that_was_pulled_is_not_fetched_again_for_the_diff(registry, monkeypatch, baseline):
    registry.push("base.onnx", name="net")
    expected = registry.diff(baseline, "swapped.onnx").graphs[0].tensors
    monkeypatch.setattr(open_version, "fetch_from", lambda *_: pytest.fail("It fetched chunks."))
    (graph,) = registry.diff(baseline, "swapped.onnx", run=True, detail=True).graphs
    assert graph.tensors == expected
    assert graph.run.diverges_at


def test_without_onnxruntime_the_install_is_named(cli, monkeypatch):
    monkeypatch.setattr("registry.run.session.find_spec", lambda _: None)
    assert "onnx-registry[run]" in cli("run", "base.onnx", status=1).output
    cli("diff", "base.onnx", "int8.onnx")
