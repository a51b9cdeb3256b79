"""Invalid graphs, and versions that were indexed before graphs were validated."""

import os
import sys

from registry import Registry
from registry.compat import native
from registry.index import graph_write
from registry.reader import analyse as analysis
from registry.records.graph import Requirement, RequirementUse
from tests.compat.cases import FLOATS, parsed
from tests.support.models import mlp, save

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


def push_as_first_indexer(path, monkeypatch):
    """Leaves the rows that the first indexer wrote: no findings, no warning and no trait."""
    analyse = analysis.analyse_graph

    def without_validation(model, stats):
        graph = analyse(model, stats)
        others = [use for use in graph.needs if use.need.kind in ("opset", "type", "op")]
        graph.needs = [RequirementUse(Requirement("ir", version=8), 1, ""), *others]
        graph.warnings, graph.traits = [], []
        return graph

    with monkeypatch.context() as patch, Registry.open() as local:
        patch.setattr(analysis, "analyse_graph", without_validation)
        patch.setattr(graph_write, "INDEXER", 1)
        local.push(path)


def test_old_index_is_not_trusted_until_it_is_rebuilt(registry, tmp_path, monkeypatch):
    for name, model in (("sound", SOUND), ("broken", INVALID)):
        push_as_first_indexer(save(model, tmp_path / f"{name}.onnx"), monkeypatch)
    assert [registry.check(name).targets[0].verdict for name in ("sound", "broken#broken.onnx")] == ["loads", "fails"]
    assert registry.show("broken").graphs[0].runtimes.startswith("unknown: an older release")
    assert names(registry, "runs-on:onnxruntime OR has:invalid-graph") == []
    assert registry.search("has:invalid-graph").outdated == 2
    assert registry.reindex(outdated=True).reindexed == 2
    assert names(registry, "has:invalid-graph") == ["broken"]
    assert names(registry, "runs-on:onnxruntime") == ["sound"]
    assert registry.search("").outdated == 0


def test_page_says_how_many_versions_await_reindexing(server, tmp_path, monkeypatch):
    push_as_first_indexer(save(SOUND, tmp_path / "sound.onnx"), monkeypatch)
    page = server.app.test_client().get("/", headers={"Authorization": f"Bearer {server.token}"})
    assert "1 version awaits <code>registry reindex --outdated</code>" in page.text


def test_a_push_goes_on_unvalidated_if_no_process_can_start(tmp_path, monkeypatch):
    native._child(os.getpid()).stop()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with Registry.open(tmp_path / "registry") as registry:
        registry.push(mlp(width=37), name="net")
        (checked,) = registry.check("net", "onnxruntime").targets
    assert (checked.verdict, checked.problems[0].code) == ("unknown", "not-validated")
