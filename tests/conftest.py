import json
import os
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from registry import Registry
from registry.cli.main import main
from tests.server.harness import Front, read_in_process
from tests.support import services
from tests.support.needs import unavailable
from tests.support.serving import running_server

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", ORT_DISABLE_TELEMETRY="1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the developer's registry, cache or CI variables."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if (
            name.startswith(("ONNX_REGISTRY_", "GITHUB_", "GITLAB_", "CI_", "JENKINS_", "GIT_", "MLFLOW_"))
            or name == "CI"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(home / "registry"))
    monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(home / "cache"))
    monkeypatch.setenv("ONNX_REGISTRY_CONFIG", str(home / "config"))
    return home


@pytest.fixture
def registry():
    """The registry that the environment names, so `cli` sees the same one."""
    with Registry.open() as opened:
        yield opened


class Cli:
    def __call__(self, *args, status=0, **options):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    def json(self, *args, status=0):
        return json.loads(self(*args, "--json", status=status).stdout, parse_constant=pytest.fail)


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture(scope="session")
def real_export():
    """Downloads a public export. If that fails, its tests fail in CI and are skipped elsewhere."""

    def download(file="onnx/model.onnx"):
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file))
        except Exception as error:
            unavailable(f"the real exports cannot be downloaded ({type(error).__name__})")

    return download


def pytest_configure(config):
    os.environ["COLUMNS"] = "0"  # reports would wrap at the width that readline exports to xdist's workers
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it, and share one PostgreSQL and one S3
        os.environ["REGISTRY_TESTS_SERVICES"] = folder = tempfile.mkdtemp(prefix="registry-services-")
        config.add_cleanup(lambda: services.stop(Path(folder)))


@pytest.fixture(scope="session")
def team_services():
    if lacking := services.missing_service():
        unavailable(f"{lacking} is not installed, so nothing ran on PostgreSQL and S3")
    return services.start(Path(os.environ["REGISTRY_TESTS_SERVICES"]))


@pytest.fixture
def team_stack(team_services, monkeypatch):
    """Makes the environment name an empty PostgreSQL database and an empty place in S3."""
    with team_services.registry() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield variables


@pytest.fixture(params=["folder", "team"])
def stack(request):
    if request.param == "team":
        request.getfixturevalue("team_stack")
    return request.param


@pytest.fixture
def server():
    """The real app on a port, over the registry that the environment names."""
    with running_server() as running:
        yield running


@pytest.fixture
def front(server, monkeypatch):
    read_in_process(server.app, monkeypatch)
    return Front(server.app)


@pytest.fixture
def remote(server, front):
    with server.open() as opened:
        yield opened
