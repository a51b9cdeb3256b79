"""These tests use only the public API, and must pass wherever the registry keeps its data."""

from contextlib import contextmanager

import pytest

from registry import Registry
from tests.support.models import mlp, save


@pytest.fixture
def refused():
    @contextmanager
    def expecting(kind, code, match=None):
        with pytest.raises(kind, match=match) as caught:
            yield
        assert caught.value.code == code

    return expecting


@pytest.fixture
def bundle(tmp_path):
    folder = tmp_path / "whisper"
    save(mlp(1), folder / "onnx/encoder.onnx", external="encoder.data")
    save(mlp(2, width=4, activation="Tanh"), folder / "onnx/decoder.onnx")
    (folder / "tokenizer.json").write_text("{}")
    return folder


@pytest.fixture(params=["folder", "http", "team"])
def registry(request):
    """SQLite with a folder; the same through a server; PostgreSQL with S3."""
    if request.param == "team":
        request.getfixturevalue("team_stack")
    with request.getfixturevalue("server").open() if request.param == "http" else Registry.open() as opened:
        yield opened
