"""Which registry a command uses."""

import pytest

from registry import Registry


@pytest.mark.parametrize("address", ["127.0.0.1:19700", "localhost:8000/models", "[::1]:8000"])
def test_host_and_port_is_not_taken_for_a_folder(cli, workspace, address):
    assert f"http://{address}" in cli("--registry", address, "list", status=1).stderr
    assert [path.name for path in workspace.iterdir()] == ["net.onnx"]


def test_creating_a_registry_in_a_named_folder_is_announced_once(cli, workspace):
    created = f"Created a new registry at {workspace / 'typo'}."
    assert created not in cli("--registry", "typo", "show", "net.onnx").stderr
    first, second = (cli("--registry", "typo", "list").stderr for _ in range(2))
    assert created in first
    assert second.startswith(f"The registry at {workspace / 'typo'} is empty.")
    assert created not in second
    assert "Created a new registry" in cli("pull", "net", status=1).stderr
    assert f"Created a new registry at {workspace / 'backup'}" in cli("copy", "typo", "backup").stderr


def test_a_project_with_a_store_folder_is_no_registry_to_copy(cli, tmp_path):
    (tmp_path / "project/store").mkdir(parents=True)
    assert "There is no registry" in cli("copy", tmp_path / "project", tmp_path / "backup", status=1).stderr
    assert [path.name for path in (tmp_path / "project").rglob("*")] == ["store"]


@pytest.mark.parametrize("command", [("push", "net.onnx"), ("gc",), ("prune", "--keep-last", "1")])
def test_a_dry_run_creates_no_registry(cli, workspace, command):
    cli("--registry", "new", *command, "--dry-run")
    assert not (workspace / "new").exists()


def test_a_dry_run_of_a_copy_creates_no_destination(cli, workspace):
    cli("--registry", "old", "push", "net.onnx")
    assert "Would copy 1 version" in cli("copy", "old", "new", "--dry-run").stdout
    assert not (workspace / "new").exists()


@pytest.fixture
def no_address(team_stack, monkeypatch, tmp_path):
    """A database and a store are the whole registry, so the default folder stays empty."""
    monkeypatch.setenv("ONNX_REGISTRY_URL", "")
    for name in ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "data"))


def test_a_dry_run_looks_at_the_database_and_store_that_are_set(no_address, cli, workspace):
    cli("push", "net.onnx")
    assert "is already net:1" in cli("push", "net.onnx", "--dry-run").stdout
    cli("rm", "net:1", "--yes")  # which plans with a dry run, as prune and gc do
    assert len(cli.json("gc", "--older-than", "0s", "--yes")["versions"]) == 1


def test_a_dry_run_looks_at_the_registry_that_was_opened(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_REGISTRY_DATABASE", f"sqlite:///{tmp_path / 'apart.db'}")
    monkeypatch.setenv("ONNX_REGISTRY_STORAGE", str(tmp_path / "apart"))
    with Registry.open() as registry:
        registry.push("net.onnx")
    with Registry.open() as registry:
        monkeypatch.delenv("ONNX_REGISTRY_DATABASE")
        monkeypatch.delenv("ONNX_REGISTRY_STORAGE")
        assert not registry.push("net.onnx", dry_run=True).created
