"""Compares the verdicts on invalid graphs, and on odd ones that still load, with real loads."""

import os
import warnings
from collections import Counter

import pytest
from onnx import TensorProto, helper
from onnx.backend.test.case.node import collect_testcases

from registry.compat import native
from registry.compat.requirements import requirements_of, requirements_of_file
from registry.compat.targets import builtin
from registry.model.wire import varint
from registry.reader.fileset import gather
from tests.compat.cases import FLOATS, function, parsed
from tests.compat.oracle import check_on, load, target_of
from tests.compat.slips import slipped
from tests.support.models import make_model, save, value

NEWEST = builtin.target(builtin.names()[-1])
BRANCHES = "(float[2] x, bool c) => (float[2] y) {{ y = If(c) <then_branch = t () => ({}) {{ {} }}, else_branch = e () => (float[2] q) {{ q = Relu(x) }}> }}"  # noqa: E501

INVALID = [
    ("declared-type", parsed(FLOATS + "<float16[2] a> { a = Cast<to=1>(x) y = Cast<to=1>(a) }")),
    ("declared-type", parsed("(float[2] x) => (double[2] y) { y = Relu(x) }")),
    ("mixed-types", parsed(FLOATS + "<double[2] b = {1, 2}> { y = Add(x, b) }")),
    ("mixed-types", parsed(BRANCHES.format("float[2] p", "p = Add(x, k) ").replace("c)", "c, double[2] k)", 1))),
    (
        "mixed-types",
        parsed(FLOATS + "{ y = local.F(x) }" + function("F (a) => (b) { c = Cast<to=11>(a) b = Add(a, c) }")),
    ),
    ("wrong-type", parsed(FLOATS + "{ y = Gather(x, x) }")),
    ("wrong-count", parsed(FLOATS + "{ y = Add(x) }")),
    ("wrong-count", parsed(FLOATS + "{ y, z = Relu(x) }")),
    ("bad-attribute", parsed(FLOATS + "{ y = Concat(x) }")),
    ("bad-attribute", parsed(FLOATS + "{ y = Concat<axis=0.0>(x) }")),
    ("bad-value", parsed(FLOATS + '<int64[2] p = {0, 0}> { y = Pad<mode="zeros">(x, p) }')),
    ("undefined-name", parsed(FLOATS + "{ y = Add(x, w) }")),
    ("undefined-name", parsed(FLOATS + "{ z = Relu(x) }")),
    ("undefined-name", parsed(BRANCHES.format("float[2] p", "p = Relu(w)"))),
    ("duplicate-name", parsed(FLOATS + "{ y = Relu(x) y = Sqrt(x) }")),
    ("duplicate-name", parsed(FLOATS + "{ [n] a = Relu(x) [n] y = Sqrt(a) }")),
    ("duplicate-name", parsed(FLOATS + "<float[2] b = {1, 2}> { b = Relu(x) y = Sqrt(b) }")),
    ("duplicate-name", parsed("(float[2] x, float[2] x) => (float[2] y) { y = Relu(x) }")),
    ("cycle", parsed(FLOATS + "{ y = Add(x, a) a = Sqrt(y) }")),
    ("bad-shapes", parsed(FLOATS + "<float[3] b = {1, 2, 3}> { y = Mul(x, b) }")),
    ("bad-shapes", parsed("(float[2] x, float[2] b) => (float[2] y) <float[1] b = {1}> { y = Mul(x, b) }")),
    ("declared-type", parsed("(float[2] x, float[2] b) => (float[2] y) <double[2] b = {1, 2}> { y = Mul(x, b) }")),
]
LOADING = [
    parsed("""(float[2, 2] x) => (float[?, ?] y) <float[2] s = {2, 2}> {
        y = Resize<mode="linear", nearest_mode="unread">(x, , s) }"""),
    parsed("(float[2] x) => (float[5, 5] y) <float[7] a> { a = Relu(x) y = Add(a, x) }"),
    parsed("(float[-1] x) => (float[3] y) <float[3] b = {1, 2, 3}> { y = Add(x, b) }"),
    parsed(FLOATS + "{ [n] b = Constant<value_float=1.0>() [n] y = Add(x, b) }"),
    parsed(FLOATS + "<float b = {1}, float b = {2}> { y = Add(x, b) }"),
    parsed(FLOATS + "<float b = {1}, double b> { y = Add(x, b) }"),
    parsed(FLOATS + "{ y = Relu(x) }" + function("F (a) => (b) { b = Add(a, missing) }")),
    parsed(FLOATS + "{ y = local.F(x) }" + function("F (a) => (b) { [n] c = Relu(a) [m] b = Relu(c) }")),
    parsed("(float[1, 64] x) => (float[1, ?, ?, 2] y) <int64 s = {8}, int64 n = {16}> { y = STFT(x, s, , n) }"),
    parsed("""(float[N, 3] x) => (float[?, ?] y) <int64 i = {0}, int64 k = {1}, int64[1] z = {0}> {
        s = Shape(x) r = Reshape(x, s) n = Gather(s, i) c = Equal(n, k)
        y = If(c) <then_branch = t () => (p) { p = Squeeze(r, z) }, else_branch = e () => (q) { q = Relu(r) }> }"""),
]


def outcomes(models, folder, runtime=None):
    """Returns, for each model, whether it really loads and the result of the check."""
    paths = {name: save(model, folder / f"{name}.onnx") for name, model in models.items()}
    release, errors = load(paths, runtime)
    target = target_of(release)
    return {
        name: (error is None, check_on(requirements_of(models[name]), target))
        for name, error in errors.items()
        if "locale" not in (error or "")
    }


def test_each_kind_of_fault_is_named(tmp_path, runtime):
    results = outcomes(dict(enumerate(model for _, model in INVALID)), tmp_path, runtime)
    summary = [(loads, checked.verdict, checked.problems[0].code) for loads, checked in results.values()]
    assert summary == [(False, "fails", code) for code, _ in INVALID]


def test_subgraph_must_be_sorted(tmp_path):
    loads, checked = outcomes({0: parsed(BRANCHES.format("float[2] p", "p = Relu(a) a = Sqrt(x)"))}, tmp_path)[0]
    assert (loads, checked.verdict, checked.problems[0].code) == (False, "fails", "unsorted")


def test_what_only_the_checker_refuses_loads(tmp_path):
    results = outcomes(dict(enumerate(LOADING)), tmp_path)
    assert [(loads, checked.problems) for loads, checked in results.values()] == [(True, [])] * len(LOADING)


@pytest.fixture(scope="module")
def slips():
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        models = {case.name: case.model for case in collect_testcases(None)}
    loading = {name: model for name, model in models.items() if check_on(requirements_of(model), NEWEST).problems == []}
    return slipped(loading, each=30, seed=14)


def test_seeded_slips_match_real_loads(slips, tmp_path, runtime):
    results = outcomes(slips, tmp_path, runtime)
    assert [name for name, (loads, checked) in results.items() if loads and checked.verdict == "fails"] == []
    refused = Counter(checked.verdict for loads, checked in results.values() if not loads)
    assert 300 < refused.total() < len(results) - 50
    assert refused["loads"] < 0.05 * refused.total()
    assert refused["fails"] > 0.85 * refused.total()


def with_external_data(folder, entries):
    tensor = TensorProto(name="b", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, text in ({"location": "data/b"} | entries).items():
        tensor.external_data.add(key=key, value=text)
    model = parsed(FLOATS + "{ y = Add(x, b) }")
    model.graph.initializer.append(tensor)
    (folder / "data").mkdir(parents=True)
    (folder / "data/b").write_bytes(bytes(8))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_entries_match_real_loads(tmp_path, runtime):
    refused = [{"location": "data\\b"}, {"basepath": "."}, {"colour": "red"}, {"offset": ""}, {"length": ""}]
    accepted = [{}, {"offset": "0", "length": "8"}, {"checksum": "abc"}, {"location": "./data/b"}]
    paths = {
        index: with_external_data(tmp_path / str(index), entries) for index, entries in enumerate(refused + accepted)
    }
    release, errors = load(paths, runtime)
    verdicts = [
        (errors[index] is None, check_on(requirements_of_file(gather(path).models[0]), target_of(release)).verdict)
        for index, path in paths.items()
    ]
    assert verdicts == [(False, "fails")] * len(refused) + [(True, "loads")] * len(accepted)


def test_single_file_over_2_gib_fails(tmp_path):
    size = 1 << 31
    tensor = TensorProto(name="unused", data_type=TensorProto.UINT8, dims=[size]).SerializeToString()
    tensor += b"\x4a" + varint(size)  # raw_data
    graph = b"\x2a" + varint(len(tensor) + size) + tensor  # initializer
    head = parsed(FLOATS + "{ y = Relu(x) }").SerializeToString() + b"\x3a" + varint(len(graph) + size) + graph
    (path := tmp_path / "large.onnx").write_bytes(head)
    os.truncate(path, len(head) + size)
    checked = check_on(requirements_of_file(gather(path).models[0]), NEWEST)
    assert (checked.verdict, [problem.code for problem in checked.problems]) == ("fails", ["file-too-large"])


def test_runtime_known_only_by_its_ops_may_accept_an_invalid_graph(registry, tmp_path):
    (tmp_path / "ops.txt").write_text("Add")
    registry.add_target("npu", tmp_path / "ops.txt")
    path = save(parsed(FLOATS + "{ y = Add(x) }"), tmp_path / "model.onnx")
    assert registry.check(path, ["npu"]).targets[0].verdict == "unknown"


def test_ops_without_a_schema_are_named_beside_the_verdict(registry, tmp_path):
    path = save(parsed(FLOATS + "{ y = com.microsoft.Gelu(x) }"), tmp_path / "model.onnx")
    assert registry.check(path).unchecked_ops == ["com.microsoft.Gelu"]
    assert "as far as checked" in registry.inspect(path).graphs[0].runtimes


def test_inference_that_does_not_end_is_stopped_and_the_model_is_stored(registry, tmp_path, monkeypatch):
    model = make_model([helper.make_node("Sum", ["x"] * 100_000, ["y"])], [value("x", [1])], [value("y", [1])])
    with monkeypatch.context() as patch:
        patch.setattr(native, "CALL_SECONDS", 1e-6)
        native._child(os.getpid()).stop()
        registry.push(save(model, tmp_path / "endless.onnx"))
    checked = registry.check("endless").targets[0]
    assert (checked.verdict, [problem.code for problem in checked.problems]) == ("unknown", ["not-validated"])
    assert registry.check(tmp_path / "endless.onnx").targets[0].verdict == "loads"


def test_validation_that_runs_out_of_time_is_unknown(monkeypatch):
    monkeypatch.setattr(native, "GRAPH_SECONDS", -1)
    checked = check_on(requirements_of(parsed(FLOATS + "{ y = Add(x, x) }")), NEWEST)
    assert (checked.verdict, [problem.code for problem in checked.problems]) == ("unknown", ["not-validated"])


def test_fault_in_computed_shapes_is_not_said_to_load():
    model = parsed("""(float[2, 3] x, float[5] b) => (float[?, ?] y) {
        s = Shape(x) r = ConstantOfShape(s) y = Add(r, b) }""")
    checked = check_on(requirements_of(model), NEWEST)
    assert (checked.verdict, [problem.code for problem in checked.problems]) == ("unknown", ["bad-shapes"])


def test_findings_are_capped_and_say_so():
    nodes = [helper.make_node("Relu", ["x"] * count, [f"y{count}"]) for count in range(2, 200)]
    problems = check_on(requirements_of(make_model(nodes, [value("x", [1])], [value("y2", [1])])), NEWEST).problems
    assert [problem.count for problem in problems if problem.code == "more"] == [148]
