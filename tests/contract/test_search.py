from datetime import timedelta

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry import BadInput, NotFound, TooLarge
from tests.support.models import conv, make_model, mlp, save, value


def quantised():
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale"], ["w"]),
        helper.make_node("Attention", ["ids", "w"], ["logits"], domain="com.microsoft"),
    ]
    weights = [
        numpy_helper.from_array(np.ones((4, 4), np.int8), "q"),
        numpy_helper.from_array(np.array(np.nan, np.float32), "scale"),
    ]
    inputs, outputs = [value("ids", [1, 4], TensorProto.INT64)], [value("logits", [1, 4])]
    return make_model(nodes, inputs, outputs, weights, opset=13, ir=7, domains={"com.microsoft": 1})


def branching():
    branch = helper.make_graph([helper.make_node("Twice", ["x"], ["z"], domain="local")], "b", [], [value("z", [1])])
    body = [helper.make_node("Sum", ["a", "a"], ["b"])]
    twice = helper.make_function("local", "Twice", ["a"], ["b"], body, [helper.make_opsetid("", 15)])
    node = helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch)
    inputs, domains = [value("flag", [], TensorProto.BOOL), value("x", [1])], {"local": 1, "ai.onnx.ml": 3}
    return make_model([node], inputs, [value("y", [1])], opset=15, domains=domains, functions=[twice])


@pytest.fixture
def zoo(registry, tmp_path):
    described = mlp(producer_name="PyTorch", producer_version="2.1", doc_string="A Perceptron")
    helper.set_model_props(described, {"author": "Ada Lovelace"})
    path = save(described, tmp_path / "mlp.onnx", external="weights.bin")
    registry.push(path, name="nlp/mlp", tags={"team": "text", "note": "100% (really)"}, metrics={"accuracy": 0.9})
    registry.push(conv(), name="cnn", alias="production", tags={"Team": "Vision"}, metrics={"accuracy": 0.95})
    registry.push(quantised(), name="nlp/quant", message="Calibrated on Wikipedia")
    registry.push(branching(), name="flow", metrics={"accuracy": -1})


def check(registry, expected):
    """`expected` maps a query to the last parts of the names that it finds."""
    matches = {query: {hit.name.rpartition("/")[2] for hit in registry.search(query)} for query in expected}
    assert matches == {query: set(names.split()) for query, names in expected.items()}


def refs(hits):
    return [f"{hit.name}:{hit.version}" for hit in hits]


def test_search_by_what_is_in_the_graph(registry, zoo):
    expected = {
        "op:conv": "cnn",
        "op:ai.onnx.Conv": "cnn",
        "op:com.microsoft.Attention": "quant",
        "op:Attention": "quant",
        "op:*Linear*": "quant",
        "op:Conv@11": "cnn",
        "op:Conv@1": "",
        "op:MatMul>=2": "mlp",
        "op:MatMul>2": "",
        "op:MatMul<1": "cnn quant flow",
        "op:Twice=2 op:Sum": "flow",
        "opset:17": "mlp cnn",
        "opset:<17": "quant flow",
        "opset:14..15": "flow",
        "opset:15..*": "mlp cnn flow",
        "opset:ai.onnx.ml=3": "flow",
        "opset:com.microsoft": "quant",
        "ir:<=7": "quant",
        "domain:com.microsoft": "quant",
        "producer:pytorch": "mlp",
        'producer:"pytorch 2.*"': "mlp",
        "producer:torch": "",
        "input:IMAGE": "cnn",
        "input:int64": "quant",
        "input:float32[?,3,8,8]": "cnn",
        "input:float32[?, 160]": "mlp",
        "input:[*,*]": "mlp quant",
        "input:bool[]": "flow",
        "input:logits": "",
        "output:logits": "quant",
        "output:fp32[?,4,?,?]": "cnn",
        "dtype:int8": "quant",
        "dtype:float*": "mlp cnn quant",
        "params:108": "cnn",
        "params:51.52K": "mlp",
        "params:<1B": "mlp cnn quant flow",
        "size:>200kB": "mlp",
        "size:>1MiB": "",
        "has:dynamic-shapes": "mlp cnn",
        "has:external-data": "mlp",
        "has:functions": "flow",
        "has:subgraphs": "flow",
        "has:custom-ops": "quant",
        "has:quantization": "quant",
        "has:nan": "quant",
        "has:warnings": "quant",
        "has:nan|subgraphs": "quant flow",
        "meta:author=*": "mlp",
        'meta:AUTHOR="ada lovelace"': "mlp",
        "meta:author=ada": "",
    }
    check(registry, expected)


def test_search_by_names_labels_words_and_dates(registry, zoo):
    first, last = (registry.show(name).pushed_at.astimezone().date() for name in ("nlp/mlp", "flow"))
    expected = {
        "": "mlp cnn quant flow",
        "name:nlp/*": "mlp quant",
        "name:nlp": "",
        "name:c_n*": "",
        "alias:production": "cnn",
        "alias:*": "cnn",
        "alias:latest": "mlp cnn quant flow",
        "tag:team": "mlp cnn",
        "TAG:team=VISION": "cnn",
        'tag:note="100% (really)"': "mlp",
        "metric:accuracy": "mlp cnn flow",
        "metric:accuracy>0.9": "cnn",
        "metric:accuracy>=0.9": "mlp cnn",
        "metric:accuracy=-2..0": "flow",
        "-metric:accuracy>0.9": "mlp quant flow",
        "NLP": "mlp quant",
        "perceptron": "mlp",
        '"on wikipedia"': "quant",
        "visio": "cnn",
        "%": "mlp",
        f"pushed:{first}..{last}": "mlp cnn quant flow",
        f"pushed:>{first - timedelta(days=1)}": "mlp cnn quant flow",
        f"pushed:>{last} OR pushed:<{first}": "",
        "op:Conv OR op:If opset:15": "cnn flow",
        "(op:Conv OR op:If) opset:15": "flow",
        "-(op:Conv or name:flow) AND NOT dtype:int8": "mlp",
    }
    check(registry, expected)


def test_search_covers_the_versions_in_use_unless_asked_for_all(registry):
    for seed, aliases in enumerate([["production"], [], []]):
        registry.push(conv(seed), name="net", alias=aliases)
    used, every = registry.search("op:Conv"), registry.search("op:Conv", all_versions=True)
    assert (refs(used), used.total, used.all_versions) == (["net:3", "net:1"], 2, False)
    assert (refs(every), every.total, every.all_versions) == (["net:3", "net:2", "net:1"], 3, True)
    assert refs(registry.search("alias:latest", all_versions=True)) == ["net:3"]


def test_shared_weights_are_found_in_every_version_with_their_share(registry, refused):
    registry.push(mlp(), name="base")
    registry.push(mlp(layers=1), name="half")
    registry.push(mlp(9), name="half")
    registry.push(mlp(layers=3), name="deeper")
    for name in ("small", "small-too"):
        registry.push(conv(), name=name)
    hits = registry.search("shares-weights:base:1")
    assert {(hit.name, hit.version): hit.share for hit in hits} == {("half", 1): 0.5, ("deeper", 1): 1.0}
    assert hits.all_versions
    assert registry.search("shares-weights:small").total == 0
    with refused(NotFound, "no-such-model"):
        registry.search("shares-weights:nobody")


def test_unused_op_gives_no_rows_and_a_hint(registry):
    registry.push(conv(), name="net")
    for query, advice in {"op:Covn": "Did you mean Conv?", "op:Conv@1": "is used at @11"}.items():
        hits = registry.search(query)
        assert hits.total == 0
        assert advice in hits.hints[0]


def test_bad_queries_say_what_is_wrong_and_point_at_it(registry, refused):
    with pytest.raises(BadInput) as caught:
        registry.search("op:Conv opest:17")
    assert caught.value.message.splitlines() == [
        "'opest' is not a search key. Did you mean opset?",
        "  op:Conv opest:17",
        "          ^^^^^",
        "Try this query: op:Conv opset:17",
    ]
    for query, advice in {
        "op:": "needs a value",
        "params:many": "not a number",
        "pushed:yesterday": "not a date",
        "has:subgraph": "Did you mean subgraphs",
        "(op:Conv": "never closed",
        '"open': "never closed",
        "op:Conv)": "closes nothing",
        "op:Conv OR": "missing",
    }.items():
        with refused(BadInput, "bad-query", advice):
            registry.search(query)
    for query in ("x" * 2001, "x " * 51, "(" * 500 + "x" + ")" * 500):
        with refused(TooLarge, "too-large"):
            registry.search(query)


def test_each_sort_gives_its_order_whole_and_page_by_page(registry, zoo):
    orders = {
        "pushed": "flow nlp/quant cnn nlp/mlp",
        "-pushed": "nlp/mlp cnn nlp/quant flow",
        "name": "cnn flow nlp/mlp nlp/quant",
        "-name": "nlp/quant nlp/mlp flow cnn",
        "params": "nlp/mlp cnn nlp/quant flow",
        "size": " ".join(model.name for model in sorted(registry.models(), key=lambda model: -model.size)),
        "opset": "cnn nlp/mlp flow nlp/quant",
        "metric:Accuracy": "cnn nlp/mlp flow nlp/quant",
        "-metric:accuracy": "flow nlp/mlp cnn nlp/quant",
    }
    for sort, order in orders.items():
        assert [hit.name for hit in registry.search(sort=sort)] == order.split(), sort
        cursor = None
        for name in order.split():
            page = registry.search(sort=sort, limit=1, cursor=cursor)
            assert ([hit.name for hit in page], page.total) == ([name], 4), sort
            cursor = page.next
        assert cursor is None


def test_push_between_pages_repeats_no_row(registry):
    for name in "abc":
        registry.push(conv(), name=name)
    first = registry.search(limit=2)
    registry.push(conv(), name="d")
    assert refs(first) + refs(registry.search(cursor=first.next)) == ["c:1", "b:1", "a:1"]


def test_bad_sort_limit_and_cursor_are_refused(registry, refused):
    for option, bad_value in {"sort": "colour", "limit": 0, "cursor": "nonsense"}.items():
        with refused(BadInput, f"bad-{option}"):
            registry.search(**{option: bad_value})


def test_ops_counts_the_versions_and_nodes_that_match(registry):
    registry.push(conv(), name="a")
    registry.push(mlp(width=4), name="a")
    registry.push(mlp(1, width=4), name="b")
    registry.push(mlp(width=4, layers=3, activation="Tanh", opset=13), name="c")

    def counted(*query, **options):
        uses = registry.ops(*query, **options)
        return uses.total, {use.op_type: (use.versions, use.nodes, use.since_versions) for use in uses.ops}

    in_use = {"Add": (3, 7, [13, 14]), "MatMul": (3, 7, [13]), "Relu": (2, 4, [14]), "Tanh": (1, 3, [13])}
    assert counted() == (3, in_use)
    assert counted("-op:Add", all_versions=True) == (1, {"Conv": (1, 1, [11])})
