import pytest

from tests.support.models import save


@pytest.fixture
def diff(registry, tmp_path):
    """Compares two ModelProtos, saved as files."""
    return lambda old, new: registry.diff(save(old, tmp_path / "old.onnx"), save(new, tmp_path / "new.onnx"))


@pytest.fixture
def graph_diff(diff):
    return lambda old, new: diff(old, new).graphs[0]
