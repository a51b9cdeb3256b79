import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry.records.limits import INDEXED_METADATA, INDEXED_TEXT_CHARS
from tests.model.building import NUMERIC, any_bits, holding, metadata_of, sized, sparse, typed, with_initializer, write
from tests.model.oracle import assert_agrees, assert_tensor_agrees
from tests.support.models import make_model, mlp, save, value, weight

FLOAT = TensorProto.FLOAT


@pytest.fixture
def graph_of(accept, tmp_path):
    return lambda content: accept(write(tmp_path / "net.onnx", content)).graphs[0]


def codes(graph):
    return [notice.code for notice in graph.warnings]


def ops(graph):
    return {(op.domain, op.op_type, op.since_version): op.count for op in graph.ops}


def importing(*imports, nodes=(), ir=8):
    model = holding(nodes=nodes, ir=ir)
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in imports)
    return model


def test_an_ordinary_model_with_its_extension_in_capitals(accept, tmp_path):
    model = mlp(producer_name="pytorch", producer_version="2.9", domain="org.example", doc_string="two\nlines")
    (graph,) = accept(write(tmp_path / "NET.ONNX", model)).graphs
    assert_agrees(graph, model)
    assert (graph.traits, graph.warnings) == (["dynamic-shapes"], [])


def test_weights_in_constants_subgraphs_and_functions_are_counted(graph_of):
    def constant(output, **attribute):
        return helper.make_node("Constant", [], [output], **attribute)

    inner = helper.make_graph([constant("deep", value=weight("ignored", 20_000, 1))], "inner", [], [])
    loop = helper.make_node("Loop", [], [], body=inner)
    branch = helper.make_graph([loop], "branch", [], [], [weight("nested", 7, 2)])
    nodes = [
        helper.make_node("If", ["x"], [], then_branch=branch, else_branch=helper.make_graph([], "empty", [], [])),
        helper.make_node("Scale", ["x"], ["s"], domain="local"),
        helper.make_node("ConstantOfShape", ["x"], ["filled"], value=weight("setting", 1)),
        constant("one", value_float=1.5),
        constant("axes", value_ints=[0, -1]),
        constant("words", value_strings=["a", "bc"]),
    ]
    body = [constant("factor", value=weight("", 20_000, 3)), helper.make_node("Relu", ["a"], ["b"])]
    function = helper.make_function("local", "Scale", ["a"], ["b"], body, [helper.make_opsetid("", 13)])
    model = holding(nodes=nodes, domains={"local": 1}, functions=[function])
    graph = graph_of(model)
    assert_agrees(graph, model)
    assert {tensor.name for tensor in graph.tensors} == {"deep", "nested", "one", "axes", "words", "factor"}
    assert ops(graph)["ai.onnx", "Relu", 13] == 1
    assert graph.traits == ["functions", "invalid-graph", "subgraphs"]  # its Loop has no inputs


def test_sparse_weights_count_their_stored_values(graph_of):
    model = holding(nodes=[helper.make_node("Constant", [], ["c"], sparse_value=sparse("", [4], [1], [3]))])
    model.graph.sparse_initializer.append(sparse("s", [1, 3], [5, 70], [10, 10]))
    model.graph.input.append(value("s", [10, 10]))
    graph = graph_of(model)
    assert [
        (tensor.name, tensor.kind, tensor.shape, tensor.elements, tensor.bytes, tensor.mean) for tensor in graph.tensors
    ] == [
        ("s", "sparse", [10, 10], 2, 24, 2),
        ("c", "sparse", [3], 1, 12, 4),
    ]
    assert (graph.weights.parameters, [fed.name for fed in graph.inputs]) == (3, ["x"])


@pytest.mark.parametrize(
    "tensor_of", [lambda name, array: numpy_helper.from_array(array, name), typed], ids=["raw", "typed"]
)
def test_every_data_type(tensor_of, graph_of):
    tensors = [tensor_of(f"t{code}", any_bits(code, 101)) for code in NUMERIC]
    model = holding(*tensors, numpy_helper.from_array(np.array(["", "é", "word"], object), "strings"))
    graph = graph_of(model)
    assert_agrees(graph, model)
    assert len(graph.weights.by_dtype) >= 28


def test_a_typed_field_written_an_entry_at_a_time(graph_of):
    array = np.linspace(-1, 1, 20_000, dtype="<f4")
    entries = b"".join(b"\x25" + entry.tobytes() for entry in array)
    header = TensorProto(name="w", data_type=FLOAT, dims=array.shape).SerializeToString()
    assert_tensor_agrees(graph_of(with_initializer(holding(), header + entries)).tensors[0], array)


def test_an_unknown_data_type_has_a_size_and_no_statistics(graph_of):
    tensors = [TensorProto(name=f"t{size}", data_type=99, dims=[size], raw_data=bytes(size)) for size in (5, 70_000)]
    graph = graph_of(holding(*tensors))
    assert [(tensor.dtype, tensor.bytes, tensor.mean, tensor.zeros) for tensor in graph.tensors] == [
        ("unknown(99)", 5, None, None),
        ("unknown(99)", 70_000, None, None),
    ]
    assert codes(graph) == ["unknown-dtype"]


def test_inf_masks_empty_tensors_and_scalars_are_ordinary(graph_of):
    arrays = {"mask": [0, -np.inf, 2], "all-inf": [np.inf, -np.inf], "empty": np.zeros((0, 3)), "scalar": 2.5}
    model = holding(*(numpy_helper.from_array(np.array(values, np.float32), name) for name, values in arrays.items()))
    graph = graph_of(model)
    assert_agrees(graph, model)
    assert [(tensor.mean, tensor.infs) for tensor in graph.tensors] == [(1, 1), (None, 2), (None, 0), (2.5, 0)]
    assert graph.warnings == []


def test_nan_is_counted_apart_and_warned_of(graph_of):
    graph = graph_of(holding(numpy_helper.from_array(np.array([np.nan, 1, 3], np.float32), "diverged")))
    assert (graph.tensors[0].nans, graph.tensors[0].mean, codes(graph)) == (1, 2, ["nan"])
    assert "diverged" in graph.warnings[0].message


def test_an_initializer_listed_as_an_input_need_not_be_fed(graph_of):
    model = holding(weight("w", 3), ir=3)
    model.graph.input.append(value("w", [3]))
    assert [fed.name for fed in graph_of(model).inputs] == ["x"]


def test_signatures_of_every_type(graph_of):
    tensor = helper.make_tensor_type_proto
    mapping = helper.make_map_type_proto(TensorProto.INT64, tensor(FLOAT, []))
    types = {
        "float32[batch,?,?,0,3]": tensor(FLOAT, ["batch", None, -1, 0, 3]),
        "float32[...]": tensor(FLOAT, None),
        "float32[]": tensor(FLOAT, []),
        "sequence(map(int64,float32[]))": helper.make_sequence_type_proto(mapping),
        "optional(sequence(bool[n]))": helper.make_optional_type_proto(
            helper.make_sequence_type_proto(tensor(TensorProto.BOOL, ["n"]))
        ),
        "sparse(float32[4,4])": helper.make_sparse_tensor_type_proto(FLOAT, [4, 4]),
        "unknown": onnx.TypeProto(),
    }
    values = [helper.make_value_info(f"v{index}", proto) for index, proto in enumerate(types.values())]
    graph = graph_of(make_model([], values, values))
    assert [declared.type for declared in graph.inputs] == [declared.type for declared in graph.outputs] == list(types)
    assert [declared.shape for declared in graph.inputs[:3]] == [["batch", None, None, 0, 3], None, []]
    dynamic = ["dynamic-shapes" in metadata_of(make_model([], [declared], [])).traits for declared in values]
    assert dynamic == [True, True, False, False, True, False, False]


def test_both_spellings_of_the_default_domain_are_one(graph_of):
    graph = graph_of(importing(("ai.onnx", 17), nodes=[helper.make_node("Identity", ["x"], ["z"], domain="ai.onnx")]))
    assert (graph.opsets, ops(graph), graph.warnings) == ({"ai.onnx": 17}, {("ai.onnx", "Identity", 16): 2}, [])


def test_a_model_that_imports_only_the_ml_domain_has_no_default_opset(graph_of):
    model = importing(("ai.onnx.ml", 3), nodes=[helper.make_node("Scaler", ["x"], ["y"], domain="ai.onnx.ml")])
    del model.graph.node[0]
    graph = graph_of(model)
    assert (graph.opsets, ops(graph), graph.warnings) == ({"ai.onnx.ml": 3}, {("ai.onnx.ml", "Scaler", 1): 1}, [])


def test_no_import_means_opset_1_before_ir_3(graph_of):
    graph = graph_of(importing(ir=2))
    assert (graph.opsets, ops(graph), graph.warnings) == ({"ai.onnx": 1}, {("ai.onnx", "Identity", 1): 1}, [])


def test_no_import_from_ir_3_on_may_be_a_file_cut_short(graph_of):
    graph = graph_of(importing(ir=3))
    assert (graph.opsets, codes(graph)) == ({}, ["no-opset"])
    assert "cut short" in graph.warnings[0].message
    assert "custom-ops" not in graph.traits


def test_of_a_domain_imported_twice_the_last_counts(graph_of):
    graph = graph_of(importing(("", 17), ("ai.onnx", 13)))
    assert (graph.opsets, ops(graph)) == ({"ai.onnx": 13}, {("ai.onnx", "Identity", 13): 1})
    assert codes(graph) == ["duplicate-opset"]


@pytest.mark.parametrize("used", [False, True])
def test_a_domain_counts_only_if_it_is_used(used, accept, registry, tmp_path):
    nodes = [helper.make_node("Gelu", ["x"], ["z"], domain="com.microsoft")] if used else []
    version = accept(save(holding(nodes=nodes, domains={"com.microsoft": 1}), tmp_path / "net.onnx"))
    assert version.graphs[0].opsets == {"ai.onnx": 17, "com.microsoft": 1}
    for term in ("domain:com.microsoft", "has:custom-ops"):
        assert registry.search(f"name:{version.name} {term}").total == used


def test_an_ir_and_opset_newer_than_the_library_are_noted(graph_of):
    graph = graph_of(importing(("", 999), ir=99))
    assert (graph.header.ir_version, graph.opsets, codes(graph)) == (99, {"ai.onnx": 999}, ["newer-ir", "newer-opset"])
    assert ops(graph) == {("ai.onnx", "Identity", onnx.defs.get_schema("Identity").since_version): 1}


def test_an_op_of_onnxruntime_in_the_default_domain_is_counted_and_noted(graph_of):
    graph = graph_of(holding(nodes=[helper.make_node("SimplifiedLayerNormalization", ["x"], ["z"])]))
    assert ops(graph)["ai.onnx", "SimplifiedLayerNormalization", None] == 1
    assert codes(graph) == ["unknown-op"] and "SimplifiedLayerNormalization" in graph.warnings[0].message


def test_the_order_and_names_of_nodes_do_not_change_the_metadata(graph_of):
    model = mlp(width=4)
    model.graph.node.reverse()
    for index, node in enumerate(model.graph.node):
        node.name = f"other{index}" if index % 2 else ""
    assert graph_of(model) == graph_of(mlp(width=4))


def test_names_that_are_not_utf8_are_escaped(accept, cli, tmp_path):
    nodes = [helper.make_node("Op@@", ["in@@"], ["z"], "node@@", domain="dom@@", blob=b"\xff\0\xfe")]
    nodes.append(helper.make_node("Constant", [], ["c@@"], value_string=b"\xff\xfe"))
    options = {"domains": {"dom@@": 1}, "producer_name": "by@@", "doc_string": "nul\0"}
    model = make_model(nodes, [value("in@@", ["n@@"])], [], [weight("w@@", 3)], **options)
    for text in ("first", "second@@"):
        model.metadata_props.add(key="key@@", value=text)
    version = accept(write(tmp_path / "net.onnx", model.SerializeToString().replace(b"@@", b"\xff\xfe")))
    graph, bad = version.graphs[0], r"\xff\xfe"
    assert (graph.header.producer_name, graph.header.doc_string) == (f"by{bad}", r"nul\x00")
    assert [(entry.key, entry.value) for entry in graph.header.metadata] == [
        (f"key{bad}", "first"),
        (f"key{bad}", f"second{bad}"),
    ]
    assert [(fed.name, fed.type) for fed in graph.inputs] == [(f"in{bad}", f"float32[n{bad}]")]
    assert [tensor.name for tensor in graph.tensors] == [f"w{bad}", f"c{bad}"]
    assert ops(graph)[f"dom{bad}", f"Op{bad}", None] == 1
    assert f"w{bad}" in cli("show", version.name, "--tensors").stdout


def forest(entries):
    lists = {"nodes_values": [0.5] * entries, "nodes_treeids": [7] * entries, "nodes_modes": [b"LEAF"] * entries}
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["z"], domain="ai.onnx.ml", **lists)
    return holding(nodes=[node], domains={"ai.onnx.ml": 3}).SerializeToString()


def test_a_tree_ensemble_is_read_without_a_python_loop_over_its_entries(graph_of):
    content, events = forest(100_000), []
    assert ops(graph_of(content))["ai.onnx.ml", "TreeEnsembleRegressor", 3] == 1

    def trace(frame, event, argument):
        events.append(event)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        metadata_of(content)
    finally:
        sys.settrace(before)
    assert 0 < len(events) < 10_000


def test_stack_traces_and_endless_metadata_are_capped(graph_of):
    model = mlp(width=4, doc_string="d" * 100_000)
    for node in model.graph.node:
        node.doc_string = "Traceback" * 10_000
        node.metadata_props.add(key="stack_trace", value=node.doc_string)
    helper.set_model_props(model, {f"key{index}": "v" for index in range(INDEXED_METADATA + 1)})
    graph = graph_of(model)
    assert (len(graph.header.doc_string), len(graph.header.metadata)) == (INDEXED_TEXT_CHARS, INDEXED_METADATA)
    assert codes(graph) == ["capped"] and "Traceback" not in repr(graph)


def test_reordered_unknown_and_repeated_fields_read_as_onnx_loads_them(graph_of):
    stale, last = weight("twice", 20_000, 1), weight("twice", 20_000, 2)
    content = sized(1000, bytes(70_000)) + sized(8, helper.make_opsetid("local", 1).SerializeToString())
    content += with_initializer(mlp(), sized(9, stale.raw_data) + last.SerializeToString() + sized(999, b"new"))
    graph = graph_of(content)
    assert_agrees(graph, onnx.load_from_string(content))
    assert_tensor_agrees(graph.tensors[-1], numpy_helper.to_array(last))


@pytest.mark.parametrize(
    ("packed", "shown"),
    [(2**32 - 1, 2**32 - 1), (1 << 48 | 2 << 32 | 345, "1.2.345"), (-1, "65535.65535.4294967295")],
)
def test_a_model_version_with_its_top_bytes_set_is_semver(packed, shown, graph_of):
    assert graph_of(holding(model_version=packed)).header.model_version == shown


@pytest.mark.parametrize("stray", ["t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"])
def test_tensor_left_in_a_list_attribute_means_nothing(stray, graph_of):
    model = make_model([helper.make_node("Transpose", ["x"], ["y"], perm=[0])], [value("x", [2])], [value("y", [2])])
    clean = graph_of(model.SerializeToString()).fingerprint
    holder = getattr(model.graph.node[0].attribute[0], stray)
    holder = holder.add() if stray.endswith("s") else holder
    if stray.startswith("g"):
        holder = holder.initializer.add()
    elif stray.startswith("sparse"):
        holder = holder.values
    holder.CopyFrom(weight("stray", 20_000))
    assert graph_of(model.SerializeToString()).fingerprint == clean
