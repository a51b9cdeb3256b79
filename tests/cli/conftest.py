import pytest

from tests.support.models import conv, save


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """The current folder, with net.onnx in it."""
    monkeypatch.chdir(tmp_path)
    save(conv(), tmp_path / "net.onnx")
    return tmp_path
