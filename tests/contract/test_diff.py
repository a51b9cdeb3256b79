import json
from pathlib import Path
from random import Random

import pytest
from onnx import helper

from registry.report.diff import diff_report
from registry.report.html import to_html
from registry.report.markdown import to_markdown
from tests.support.edits import disguise
from tests.support.models import conv, make_model, mlp, save, value, weight


def test_conv_pulled_as_json_and_given_pads_shows_that_one_attribute(registry, tmp_path):
    registry.push(conv(), name="net")
    path = Path(registry.pull("net", tmp_path / "out", format="json").path)
    text = json.loads(path.read_text())
    text["graph"]["node"][0]["attribute"].append({"name": "pads", "type": "INTS", "ints": [1, 1, 1, 1]})
    path.write_text(json.dumps(text))
    registry.push(path, name="net")
    diff = registry.diff("net:1", "net:2")
    (graph,) = diff.graphs
    (node,) = graph.nodes.changed
    assert diff.changes == ["graph"] and not (graph.nodes.added or graph.nodes.removed or node.inputs)
    assert [(change.name, change.old, change.new) for change in node.attributes] == [("pads", None, [1, 1, 1, 1])]


def test_versions_and_files_give_the_same_diff_in_any_mix(registry, tmp_path):
    old, new = save(mlp(1), tmp_path / "a/net.onnx"), save(mlp(2, activation="Tanh"), tmp_path / "b/net.onnx")
    for path in (old, new):
        registry.push(path, name="net")
    expected = registry.diff(old, new)
    assert expected.changes == ["weights", "graph"]
    for pair in (("net:1", "net:2"), (old, "net"), ("net:1", new)):
        assert registry.diff(*pair).graphs == expected.graphs


def test_new_opset_names_the_operators_that_it_redefines(registry):
    for opset in (13, 17):
        registry.push(mlp(width=4, opset=opset), name="net")
    diff = registry.diff("net:1", "net:2")
    (opset,) = diff.graphs[0].opsets
    assert (diff.changes, opset.domain, opset.old, opset.new) == (["graph"], "ai.onnx", 13, 17)
    assert [(change.name, change.old, change.new) for change in opset.redefined] == [("Add", 13, 14), ("Relu", 13, 14)]


def test_op_histogram_has_only_the_counts_that_differ(registry):
    for activation in ("Relu", "Tanh"):
        registry.push(mlp(width=4, activation=activation), name="net")
    ops = registry.diff("net:1", "net:2").graphs[0].ops
    assert [(op.op_type, op.old, op.new) for op in ops] == [("Relu", 2, 0), ("Tanh", 0, 2)]


@pytest.fixture
def attached(registry, tmp_path):
    def attached(*versions):
        for number, files in enumerate(versions):
            (folder := tmp_path / str(number)).mkdir()
            for name, content in files.items():
                (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
            pushed = registry.push(conv(), name="net", attach=[folder / name for name in files])
        diff = registry.diff("net:1", "net:2")
        assert diff.changes == pushed.changes == ["files"]
        return diff.files

    return attached


def test_attachments_added_removed_and_changed(attached):
    files = attached({"a.txt": "1", "b.json": "{", "same.txt": "s"}, {"b.json": "{{", "c.txt": "333", "same.txt": "s"})
    assert [(file.path, file.change, file.old_size, file.new_size, file.keys) for file in files] == [
        ("a.txt", "removed", 1, None, []),
        ("b.json", "changed", 1, 2, []),
        ("c.txt", "added", None, 3, []),
    ]


def test_json_attachment_is_compared_by_key(attached):
    old = {"normalizer": {"lowercase": True, "strip": None}, "flag": 1, "ids": [1, 2], ".": 5}
    new = {"normalizer": {"lowercase": False}, "flag": True, "ids": [1, 3], ".": 6}
    (file,) = attached({"tokenizer.json": old}, {"tokenizer.json": new})
    assert [(key.name, key.old, key.new) for key in file.keys] == [
        ("normalizer.lowercase", True, False),
        ("normalizer.strip", "null", None),
        ("flag", 1, True),
        ("ids[1]", 2, 3),
        (".", 5, 6),
    ]


def test_flipped_setting_is_not_buried_under_a_vocabulary(attached):
    old, new = ({"vocab": {f"t{at}": at + shift for at in range(500)}, "lower": bool(shift)} for shift in (0, 1))
    (file,) = attached({"tokenizer.json": old}, {"tokenizer.json": new})
    assert (file.keys[0].name, file.changed_keys) == ("lower", 501)


def test_long_text_in_json_is_shown_where_it_differs(attached):
    (file,) = attached(*({"config.json": {"template": "x" * 500 + role}} for role in ("user", "system")))
    assert file.keys[0].old.endswith("xuser") and file.keys[0].new.endswith("xsystem")


def test_bundles_are_compared_graph_by_graph(registry, bundle):
    registry.push(bundle, bundle=True)
    save(mlp(3, width=4, activation="Tanh"), bundle / "onnx/decoder.onnx")
    (bundle / "tokenizer.json").write_text('{"a": 1}')
    assert registry.push(bundle, bundle=True).changes == ["files", "weights"]
    diff = registry.diff("whisper:1", "whisper:2")
    assert {graph.new: graph.changes for graph in diff.graphs} == {
        "onnx/decoder.onnx": ["weights"],
        "onnx/encoder.onnx": [],
    }
    assert registry.diff("whisper:1", f"{bundle}/").graphs == diff.graphs
    assert registry.diff("whisper:1#encoder.onnx", "whisper:2#encoder.onnx").changes == []
    assert registry.diff("whisper:1#decoder.onnx", bundle / "onnx/decoder.onnx").changes == ["weights"]


def test_graph_removed_from_a_bundle_breaks_callers_and_one_added_does_not(registry, bundle):
    registry.push(bundle, bundle=True)
    (bundle / "onnx/decoder.onnx").unlink()
    pushed = registry.push(bundle, bundle=True)
    removed, added = registry.diff("whisper:1", "whisper:2"), registry.diff("whisper:2", "whisper:1")
    assert pushed.changes == removed.changes == [*added.changes, "breaking"]
    assert [(change.kind, change.reason) for diff in (removed, added) for change in diff.graphs[1].interface] == [
        ("graph-removed", "callers that load it fail"),
        ("graph-added", "callers can ignore it"),
    ]


def test_graph_renamed_in_a_bundle_breaks_callers(registry, bundle):
    registry.push(bundle, bundle=True)
    (bundle / "onnx/decoder.onnx").rename(bundle / "onnx/head.onnx")
    pushed, diff = registry.push(bundle, bundle=True), registry.diff("whisper:1", "whisper:2")
    assert pushed.changes == diff.changes == ["interface", "breaking"]
    assert pushed.summary.startswith("breaks callers (graph onnx/decoder.onnx: callers load it by its old path)")


def small(**options):
    return mlp(**{"width": 8} | options)


def with_one_new_weight():
    model = small()
    model.graph.initializer[0].CopyFrom(weight("w0", (8, 8), 9))
    return model


def with_weights_exchanged():
    model = small()
    first, _, second, _ = model.graph.initializer
    first.raw_data, second.raw_data = second.raw_data, first.raw_data
    return model


@pytest.mark.parametrize(
    ("new", "changes", "summary"),
    [
        (small(seed=1), ["weights"], "same graph, new weights"),
        (with_one_new_weight(), ["weights"], "same graph, 55.6% of the parameters identical"),
        (with_weights_exchanged(), ["weights"], "same graph, the same weights in other places"),
        (small(activation="Tanh"), ["graph"], "another graph, same weights"),
        (small(opset=18), ["graph"], "another graph, same weights"),
        (small(producer_name="other"), ["metadata"], "same graph, same weights, metadata changed"),
        (small(domains={"unused": 1}), ["metadata"], "same graph, same weights, metadata changed"),
        (small(batch="n"), ["metadata"], "same graph, same weights, metadata changed"),
        (
            small(batch=1),
            ["interface", "breaking"],
            "breaks callers (input x: axis 0 (batch) was dynamic and is now fixed at 1), same graph, same weights",
        ),
    ],
    ids=["retrained", "tuned", "exchanged", "op", "opset", "producer", "import", "label", "batch"],
)
def test_push_summarises_in_one_line_what_the_full_diff_finds(registry, new, changes, summary):
    registry.push(small(), name="net")
    pushed = registry.push(new, name="net")
    assert pushed.changes == registry.diff("net:1", "net:2").changes == changes
    assert (pushed.previous, pushed.summary) == (1, summary)


def test_push_notices_inputs_that_exchanged_their_roles(registry):
    for names in ("ab", "ba"):
        node, inputs = helper.make_node("Sub", [*names], ["y"]), [value(name, [1]) for name in names]
        pushed = registry.push(make_model([node], inputs, [value("y", [1])]), name="net")
    assert pushed.changes == registry.diff("net:1", "net:2").changes == ["metadata", "graph"]


def test_same_graph_finds_other_weights_and_names_but_no_other_structure(registry):
    disguise(disguised := small(seed=2), Random(0))
    models = {"net": small(), "tuned": small(seed=1), "disguised": disguised, "tanh": small(activation="Tanh")}
    for name, model in (models | {"deeper": small(layers=3)}).items():
        registry.push(model, name=name)
    assert {hit.name for hit in registry.search("same-graph:net:1")} == {"net", "tuned", "disguised"}


def test_same_graph_tells_apart_wirings_of_look_alike_nodes(registry):
    for name, (added, multiplied) in {"apart": ("qq", "kk"), "crossed": ("qk", "qk")}.items():
        nodes = [helper.make_node("MatMul", ["x", f"w{value_name}"], [value_name]) for value_name in "qk"]
        nodes += [helper.make_node("Add", [*added], ["y"]), helper.make_node("Mul", [*multiplied], ["z"])]
        weights, outputs = (
            [weight("wq", (2, 2), 1), weight("wk", (2, 2), 2)],
            [value(value_name, [2]) for value_name in "yz"],
        )
        registry.push(make_model(nodes, [value("x", [2])], outputs, weights), name=name)
    assert [hit.name for hit in registry.search("same-graph:apart")] == ["apart"]


def test_report_names_both_sides_and_the_runtimes_that_an_opset_loses(registry, tmp_path):
    paths = [save(mlp(width=4, opset=opset), tmp_path / str(opset) / "net.onnx") for opset in (17, 21)]
    for path, alias in zip(paths, ("production", "staging"), strict=True):
        registry.push(path, name="net", alias=alias)
    lost = [name for name in registry.check("net:1").loads_on if name not in registry.check("net:2").loads_on]
    for pair in (paths, (paths[0], "net:2"), ("net:1", "net:2")):
        diff = registry.diff(*pair)
        assert lost and [loss.target for loss in diff.graphs[0].lost_runtimes] == lost
    old = registry.show("net:1")
    for text in (to_markdown(diff_report(diff)), to_html(diff)):
        assert f"Old: production; sha256:{old.digest}; pushed {old.pushed_at:%Y-%m-%d %H:%M} UTC" in text
        assert "New: staging; " in text and "It no longer loads in onnxruntime 1." in text
    assert registry.diff("net:2", "net:1").graphs[0].lost_runtimes == []
    assert registry.diff("net:1", "net:1").graphs[0].lost_runtimes is None
