import pytest

from tests.support.models import save


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(registry, tmp_path):
    """Runs a model, and returns its graph's result."""
    return lambda model, **options: registry.run(save(model, tmp_path / "model.onnx"), **options).graphs[0]


@pytest.fixture
def diff(registry, tmp_path):
    """Runs two models, and returns the gates that failed and the comparison."""

    def compare(old, new, **options):
        paths = save(old, tmp_path / "old.onnx"), save(new, tmp_path / "new.onnx")
        result = registry.diff(*paths, fail_on="runs,outputs", **options)
        return result.failed_on, result.graphs[0].run

    return compare
