"""Invalid graphs, and versions that were indexed before graphs were validated."""

from tests.compat.cases import FLOATS, parsed
from tests.support.models import save

SOUND, INVALID = parsed(FLOATS + "{ y = Relu(x) }"), parsed(FLOATS + "{ y = Add(x, w) }")


def names(registry, query):
    return [hit.name for hit in registry.search(query)]


def test_invalid_graph_is_stored_with_a_warning_and_found(registry, tmp_path):
    assert registry.push(save(SOUND, tmp_path / "sound.onnx")).warnings == []
    (warning,) = registry.push(path := save(INVALID, tmp_path / "broken.onnx")).warnings
    assert warning.code == "invalid-graph"
    assert "a node reads a value that nothing defines (at w)" in warning.message
    assert registry.check("broken").fails
    assert registry.check("broken").targets == registry.check(path).targets
    assert names(registry, "has:invalid-graph") == names(registry, "fails-on:onnxruntime") == ["broken"]
    assert names(registry, "runs-on:onnxruntime") == ["sound"]
    assert registry.search("").outdated == 0
