import subprocess
import sys

import pytest

from registry import Forbidden, Registry
from tests.support.models import mlp, save

WITHOUT_ONNXRUNTIME = "import sys; sys.modules['onnxruntime'] = None; from registry.cli.main import main; main()"


@pytest.fixture
def ops(workspace):
    (workspace / "ops.txt").write_text("Conv\n")
    return workspace / "ops.txt"


def test_failing_model_exits_3_with_each_problem_and_its_fix(cli, workspace):
    save(mlp(width=2, activation="Gelu", opset=20), workspace / "new.onnx")
    output = cli("check", "new.onnx", "--target", "onnxruntime@1.16", "--target", "onnxruntime@1.20", status=3).stdout
    for part in ("onnxruntime@1.16: fails.", "such as layer0/activation", "use onnxruntime 1.17", "@1.20: loads."):
        assert part in output
    assert "Loads on onnxruntime 1.17 to" in cli("check", "new.onnx", "--format", "markdown").stdout
    assert cli.json("check", "new.onnx", "--target", "onnxruntime@1.16", status=3)["targets"][0]["verdict"] == "fails"


def test_listed_target_promises_less(cli, ops):
    assert "1 op listed in ops.txt" in cli("target", "add", "npu", ops).stdout
    assert "npu: ops listed, which says nothing of types" in cli("check", "net.onnx", "--target", "npu").stdout
    assert cli("target", "list").stdout.splitlines()[-1].split()[0] == "npu"
    assert cli("target", "rm", "npu").stdout == "Removed npu.\n"
    assert "There is no target npu" in cli("check", "net.onnx", "--target", "npu", status=1).stderr


def test_missing_list_is_named(cli):
    assert "absent.txt" in cli("target", "add", "npu", "absent.txt", status=1).stderr


def test_only_capturing_needs_onnxruntime(cli, pytestconfig, workspace):
    def run(*args):
        command = [sys.executable, "-c", WITHOUT_ONNXRUNTIME, *args]
        return subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    for args in [
        ("push", workspace / "net.onnx"),
        ("check", workspace / "net.onnx"),
        ("check", "net"),
        ("show", "net"),
        ("search", "runs-on:onnxruntime"),
        ("ops", "--unsupported-by", "onnxruntime"),
    ]:
        done = run(*args)
        assert done.returncode == 0, done.stderr
    done = run("target", "add", "here")
    assert done.returncode == 1 and "onnxruntime is not installed here" in done.stderr


def test_changing_targets_takes_a_write_token_for_all_models(server, ops):
    with server.open(server.local.create_token("writer", "write").token) as writer:
        writer.add_target("npu", ops)
    for role, patterns in (("read", ()), ("write", ["nlp/*"])):
        with server.open(server.local.create_token(role, role, patterns=patterns).token) as limited:
            assert limited.check("net.onnx", "npu").targets[0].verdict == "loads"
            with pytest.raises(Forbidden):
                limited.add_target("other", ops)
            with pytest.raises(Forbidden):
                limited.remove_target("npu")
    assert [target.name for target in server.local.targets() if not target.shipped] == ["npu"]


def test_targets_and_verdicts_survive_the_loss_of_the_database(cli, isolated, ops):
    with Registry.open() as registry:
        registry.push("net.onnx")
        for name in ("npu", "gone"):
            registry.add_target(name, ops)
        registry.remove_target("gone")
        ops.write_text("Relu\n")
        registry.add_target("npu", ops)
        before = registry.targets(), registry.check("net", "npu")
    for file in (isolated / "registry").glob("registry.db*"):
        file.unlink()
    cli("recover")
    with Registry.open() as registry:
        assert (registry.targets(), registry.check("net", "npu")) == before
        assert [hit.name for hit in registry.search("fails-on:npu")] == ["net"]


@pytest.mark.parametrize("custom", [False, True])
def test_every_cause_advises_the_release_that_cures_them_all(cli, workspace, custom):
    model = mlp(width=2, ir=10, opset=22, domains={"ours": 1})  # 1.18 is enough for the IR version
    needed = cli.json("check", save(model, workspace / "new.onnx"))["loads_on"][0].replace("@", " ")
    if custom:  # which no release cures
        model.graph.node[2].domain = "ours"
    path = save(model, workspace / "new.onnx")
    (checked,) = cli.json("check", path, "--target", "onnxruntime@1.17", status=3)["targets"]
    advised = [
        problem["advice"].partition(",")[0]
        for problem in checked["problems"]
        if problem["advice"].startswith("use onnx")
    ]
    assert len(advised) > 1 and set(advised) == {f"use {needed}"}
