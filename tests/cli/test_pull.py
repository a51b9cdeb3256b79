from pathlib import Path

import pytest

from registry import Unavailable
from registry.service.backend import LocalBackend


@pytest.fixture(autouse=True)
def pushed(registry, workspace):
    return registry.push("net.onnx")


def test_pull_prints_only_the_path(cli, pushed):
    result = cli("pull", "net")
    path = result.stdout.removesuffix("\n")
    assert (Path(path).read_bytes(), result.stderr) == (Path("net.onnx").read_bytes(), "")
    expected = {"name": "net", "version": 1, "digest": pushed.digest, "path": path, "stale": False}
    assert cli.json("pull", "net").items() >= expected.items()


def test_pull_over_a_different_file_needs_force(cli, workspace):
    Path("net.onnx").write_text("mine")
    assert "--force" in cli("pull", "net", "-o", ".", status=1).stderr
    assert cli("pull", "net", "-o", ".", "--force").stdout == f"{workspace / 'net.onnx'}\n"


def test_stale_answer_comes_with_a_warning_unless_offline_was_asked_for(cli, monkeypatch):
    def unreachable(*_):
        raise Unavailable("No answer.")

    path = cli("pull", "net").stdout
    monkeypatch.setattr(LocalBackend, "call", unreachable)
    stale, offline = cli("pull", "net", "--allow-stale"), cli("pull", "net", "--offline")
    assert (stale.stdout, offline.stdout, offline.stderr) == (path, path, "")
    assert stale.stderr.startswith("warning: The registry cannot be reached. Using net:1")
    assert cli.json("pull", "net", "--allow-stale")["stale"] is True


def test_cache_is_listed_and_cleared_only_with_yes(cli, pushed):
    path = Path(cli.json("pull", "net")["path"])
    assert cli("cache", "list").stdout.splitlines()[1].startswith("net:1 ")
    assert [entry["digest"] for entry in cli.json("cache", "list")["cached"]] == [pushed.digest]
    assert "--yes" in cli("cache", "clear", status=2).stderr
    assert cli("cache", "clear", "--dry-run").stdout.startswith("Would remove 1 version")
    assert path.exists()
    assert cli("cache", "clear", "--yes").stdout.startswith("Removed 1 version")
    assert not path.exists()


def test_pull_into_a_folder_warns_of_the_graph_that_another_version_left(cli, workspace):
    cli("push", "net.onnx")
    cli("push", (workspace / "net.onnx").rename("tuned.onnx"), "--name", "net")
    assert not cli("pull", "net:1", "-o", "served").stderr
    old = workspace / "served/net.onnx"
    assert f"not of net:2: {old}." in cli("pull", "net:2", "-o", "served").stderr
    assert cli.json("pull", "net:2", "-o", "served")["other_models"] == [str(old)]
    assert old.exists()
