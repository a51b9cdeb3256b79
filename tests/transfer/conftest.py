import pytest

from registry.service.backend import LocalBackend


@pytest.fixture
def before(monkeypatch):
    """`before(kind, action)` runs the action ahead of each request of that kind."""
    actions, call = {}, LocalBackend.call

    def intercepted(backend, request):
        if action := actions.get(type(request)):
            action()
        return call(backend, request)

    monkeypatch.setattr(LocalBackend, "call", intercepted)
    return actions.__setitem__


@pytest.fixture
def root(isolated):
    """The folder of the `registry` fixture."""
    return isolated / "registry"
