import os

import pytest

from tests.ci.checkout import Checkout
from tests.ci.mock_host import MockHost


@pytest.fixture(autouse=True)
def plain_git(isolated, monkeypatch):
    """Hides the developer's git settings, and the variables of a Jenkins that runs these tests."""
    for name in list(os.environ):
        if name.startswith(("BRANCH_", "CHANGE_", "BUILD_", "TAG_", "WORKSPACE", "ghprb", "gitlab")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The current folder. Like a Jenkins workspace, it is not named after its repository."""
    created = Checkout(tmp_path / "workspace", monkeypatch)
    created.commit()
    monkeypatch.chdir(created.path)
    return created


@pytest.fixture
def as_role(server, monkeypatch):
    """`as_role("read")` makes the environment name the server, with such a token."""

    def use(role, **options):
        token = server.local.create_token(f"ci-{len(server.local.tokens())}", role, **options).token
        monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
        monkeypatch.setenv("ONNX_REGISTRY_TOKEN", token)
        return token

    return use


@pytest.fixture(params=["github", "gitlab"])
def host(request):
    with MockHost(request.param) as mock:
        yield mock
        mock.shutdown()
