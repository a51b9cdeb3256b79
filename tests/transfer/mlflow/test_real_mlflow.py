"""Imports from a real MLflow: a server on loopback, its SQLite database, and a folder."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
import urllib3

from tests.support.models import mlp, save
from tests.support.needs import unavailable
from tests.support.serving import eventually

ROOT = Path(__file__).parents[3]
PYTHON = ROOT / ".services/mlflow/bin/python"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"{url}/health", retries=False).status == 200


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    if not PYTHON.exists():
        unavailable("MLflow's server is not installed in .services/mlflow")
    home = tmp_path_factory.mktemp("mlflow")
    files = home / "files"
    for seed in (1, 2):
        save(mlp(seed), files / f"{seed}.onnx")
    save(mlp(3), files / "plain/net.onnx", external="net.data")
    for path, text in {
        "plain/notes.txt": "notes",
        "sklearn/MLmodel": "flavors: {python_function: {}, sklearn: {}}",
        "broken/model.onnx": "not a model",
    }.items():
        (files / path).parent.mkdir(exist_ok=True)
        (files / path).write_text(text)
    port, database = free_port(), f"sqlite:///{home}/mlflow.db"
    url = f"http://127.0.0.1:{port}"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("MLFLOW_", "PYTHON"))}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_ALLOW_FILE_STORE": "true"}
    # This is the process that `mlflow server` starts, without its job runners, which take most of the start-up.
    served = {
        "_MLFLOW_SERVER_FILE_STORE": database,
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": str(home / "artifacts"),
    }
    command = [PYTHON, "-m", "uvicorn", "mlflow.server.fastapi_app:app", "--port", str(port), "--log-level", "error"]
    with subprocess.Popen(command, cwd=home, env=environment | served) as server:
        try:
            eventually(lambda: answers(url), 120)
            uris = {"server": url, "database": f"sqlite:///{home}/local.db", "folder": str(home / "store")}
            fill = [PYTHON, "-P", ROOT / "tests/support/mlflow_team.py", files, *uris.values()]
            subprocess.run(fill, cwd=home, env=environment, check=True)
            (home / "store/.trash").rmdir()  # as in a copy that drops empty folders
            yield SimpleNamespace(home=home, uris=uris)
        finally:
            server.kill()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("kind", ["server", "database", "folder"])
def test_a_registry_comes_over_and_is_not_changed(kind, mlflow, registry, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = snapshot(mlflow.home)
    result = cli("import", "mlflow", mlflow.uris[kind].replace("http://", "http://me:hunter2@"), status=1)
    print(result.output)
    assert snapshot(mlflow.home) == before and not snapshot(tmp_path)

    name = "churn-model-2"
    assert [hit.version for hit in registry.versions(name)] == [6, 3, 1]
    first, second = registry.show(f"{name}:production"), registry.show(f"{name}:champion")
    assert (first.version, first.pushed_by, first.message) == (1, "ada", "The first.")
    assert first.tags == {"data": "b", "team": "web", "mlflow.stage": "Production"}
    assert (first.metrics, second.metrics) == ({"accuracy": 0.8}, {"accuracy": 0.9})
    assert first.provenance["commit"] == "ab" * 20
    assert first.provenance["run"].startswith(f"{mlflow.uris[kind]}/#/experiments/0/" if kind == "server" else "runs:/")
    assert (registry.about(name).description, registry.about(name).owner) == ("Who will leave.", "growth")
    for ref, seed in ((f"{name}:1", 1), (f"{name}:3", 2), (f"{name}:6", 3), ("churn-model:1", 3)):
        pulled = onnx.load(registry.pull(ref).path)
        assert [tensor.raw_data for tensor in pulled.graph.initializer] == [
            tensor.raw_data for tensor in mlp(seed).graph.initializer
        ]
        assert sorted(file.role for file in registry.show(ref).files) == ["data", "graph"]
    for words in ("flavour is sklearn", "loss is nan", "gain is inf", "tag Data", "notes.txt", "Version 4 of Churn"):
        assert words in result.output
    assert "hunter2" not in result.output + repr(registry.log())


def test_a_second_import_through_a_server_brings_the_changes(mlflow, remote):
    url = mlflow.uris["server"]

    def post(route, **fields):
        body = {"name": "churn-model", **fields}
        response = urllib3.request("POST", f"{url}/api/2.0/mlflow/{route}", json=body)
        assert response.status == 200, response.data

    assert remote.import_mlflow(url, "churn-model").models[0].versions == [1]
    post("registered-models/alias", alias="best", version="1")
    post("model-versions/set-tag", version="1", key="checked", value="yes")
    (model,) = remote.import_mlflow(url, "churn-model").models
    assert (model.versions, [entry.action for entry in model.changes]) == ([], ["tag", "alias"])
    assert remote.show("churn-model:best").tags == {"checked": "yes"}


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("DROP TABLE registered_models", "no MLflow registry"),
        ("UPDATE alembic_version SET version_num = 'newer'", "without changing it"),
    ],
)
def test_another_schema_is_not_migrated(statement, words, mlflow, cli, tmp_path):
    shutil.copy(mlflow.home / "local.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "local.db")) as database, database:
        database.execute(statement)
    before = snapshot(tmp_path)
    assert words in cli("import", "mlflow", f"sqlite:///{tmp_path}/local.db", status=1).output
    assert snapshot(tmp_path) == before


def test_a_postgresql_database_without_mlflow_gets_no_tables(team_services, cli):
    with team_services.registry() as variables:
        uri = variables["ONNX_REGISTRY_DATABASE"]
        assert "no MLflow registry" in cli("import", "mlflow", uri, status=1).output


def test_an_older_sqlite_database_is_read_from_a_migrated_copy(mlflow, registry, tmp_path):
    uri = f"sqlite:///{tmp_path}/old.db"
    script = """if True:
        import sys, alembic.command, sqlalchemy
        from mlflow.store.db import utils
        utils.InitialBase.metadata.create_all(sqlalchemy.create_engine(sys.argv[1]))
        alembic.command.upgrade(utils._get_alembic_config(sys.argv[1]), "0584bdc529eb")  # as in MLflow 2.22
    """
    subprocess.run([PYTHON, "-P", "-c", script, uri], check=True)
    with closing(sqlite3.connect(tmp_path / "old.db")) as database, database:
        database.execute("INSERT INTO registered_models (name, creation_time) VALUES ('old', 1700000000000)")
        database.execute(
            "INSERT INTO model_versions (name, version, creation_time, current_stage, status, source) "
            "VALUES ('old', 7, 1700000000000, 'Staging', 'READY', ?)",
            [str(mlflow.home / "files/plain")],
        )
    before = snapshot(tmp_path)
    assert registry.import_mlflow(uri).failed == []
    assert registry.show("old:staging").version == 7
    assert snapshot(tmp_path) == before


def test_a_dry_run_creates_no_registry(mlflow, cli, tmp_path):
    result = cli("--registry", tmp_path / "new", "import", "mlflow", mlflow.uris["folder"], "churn-model", "--dry-run")
    assert "Would import 1 version" in result.stdout and not (tmp_path / "new").exists()
