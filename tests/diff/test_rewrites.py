import os
import re
import subprocess
import sys
from collections import Counter
from random import Random

import onnx
import pytest
from onnx.helper import make_node
from onnxruntime.quantization import quantize_dynamic

from registry.report.graph import graph_section
from tests.support.edits import copy, disguise, edit
from tests.support.models import make_model, mlp, save, value, weight
from tests.support.rewrites import Builder, convolutions, normalised, scrambled


def lines(graph, detail=False):
    return [f"{item.sign} {item.text}" for item in graph_section(graph, detail).items]


def replaced(graph):
    return [(change.old, change.new, change.count) for change in graph.nodes.replaced]


def quantised(model, folder):
    quantize_dynamic(save(copy(model), folder / "float.onnx"), folder / "int8.onnx")
    return onnx.load(folder / "int8.onnx")


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("activation", [None, "Relu"])
def test_quantised_convolutions_became_conv_integer(graph_diff, tmp_path, activation, renamed):
    old = convolutions(activation)
    new = quantised(old, tmp_path)
    if renamed:
        disguise(new, Random(0))
    graph = graph_diff(old, new)
    assert replaced(graph) == [("Conv", "ConvInteger", 4)]
    if not (renamed and activation):  # there, nothing tells which Relu is which
        assert lines(graph) == [f"~ 4 x Conv became ConvInteger and {len(graph.nodes.added) // 4 - 1} other nodes"]


def test_quantised_gemm_did_not_become_the_add_of_its_bias(graph_diff, tmp_path):
    net = Builder()
    hidden = "x"
    for _ in range(3):
        hidden = net.add("Gemm", hidden, weights=[(80, 80), (80,)])
    old = net.model(hidden, [1, 80])
    assert replaced(graph_diff(old, quantised(old, tmp_path))) == [("Gemm", "MatMulInteger", 3)]


def test_the_same_pair_gives_the_same_bytes_in_every_process(tmp_path):
    old = convolutions("Relu")
    files = [save(old, tmp_path / "old.onnx"), save(quantised(old, tmp_path), tmp_path / "new.onnx")]
    for seed in range(6):
        files += [save(model, tmp_path / f"{seed}-{side}.onnx") for side, model in enumerate(scrambled(seed))]
    script = (
        "import sys, msgspec; from registry import Registry; from registry.report.html import to_html\n"
        "for pair in zip(sys.argv[1::2], sys.argv[2::2]):\n"
        "    diff = Registry.open().diff(*pair)\n"
        "    print(msgspec.json.encode(diff.graphs), to_html(diff).partition('Where the graph changed')[2])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, *files], env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONMALLOC": allocator}
        )
        for seed, allocator in (("1", "pymalloc"), ("2", "malloc"), ("3", "debug"))
    }
    assert len(outputs) == 1 and b"ConvInteger" in outputs.pop()


@pytest.mark.parametrize("renamed", [False, True])
def test_a_fusion_is_said_once_and_its_region_is_whole(graph_diff, renamed):
    new = normalised(fused=True)
    if renamed:
        disguise(new, Random(0))
    graph = graph_diff(normalised(fused=False), new)
    assert lines(graph) == ["~ 13 x (9 nodes) became LayerNormalization"]
    assert replaced(graph) == []
    (region,) = graph.regions
    states = Counter(node.state for node in region.nodes if not node.neighbour)
    assert (region.count, states) == (13, {"removed": 9, "added": 1})


def test_layers_that_share_their_weights_are_paired_in_order(graph_diff, tmp_path):
    nodes, hidden = [], "x"
    for at in range(8):
        nodes += [
            make_node("MatMul", [hidden, "w"], [f"m{at}"], f"matmul{at}"),
            make_node("Softmax", [f"m{at}"], [f"s{at}"]),
            make_node("MatMul", [f"s{at}", "w"], [f"n{at}"], f"second{at}"),
            make_node("Mul", [f"n{at}", f"n{at}"], [hidden := f"h{at}"]),
        ]
    old = make_model(nodes, [value("x", [1, 16])], [value(hidden, [1, 16])], [weight("w", (16, 16))])
    new = quantised(old, tmp_path)
    Random(0).shuffle(shuffled := list(copy(new).graph.node))
    del new.graph.node[:]
    new.graph.node.extend(shuffled)
    assert lines(graph_diff(old, new)) == ["~ 16 x MatMul became MatMulInteger and 4 other nodes"]


def test_a_regrouped_product_is_one_rewrite(graph_diff):
    old, new = Builder(), Builder()
    first = old.add("Mul", old.add("Mul", "x", old.add("Erf", "x")), weights=[()])
    second = new.add("Mul", "x", new.add("Mul", new.add("Erf", "x"), weights=[()]))
    graph = graph_diff(old.model(old.add("Relu", first)), new.model(new.add("Relu", second)))
    assert lines(graph) == ["~ (2 x Mul) became (2 x Mul)"]


def test_nchwc_layout_is_a_warning_and_its_convolutions_stay_apart(graph_diff):
    old, net, hidden = convolutions("Relu"), Builder(), "x"
    for _ in range(4):
        hidden = net.add("Conv", hidden, weights=[(80, 80, 1, 1), (80,)], domain="com.microsoft.nchwc")
    new = net.model(hidden, [1, 80, 2, 2], domains={"com.microsoft.nchwc": 1})
    new.graph.ClearField("initializer")
    for node, source in zip(new.graph.node, old.graph.node[::2], strict=True):
        node.input[1:] = source.input[1:]
    new.graph.initializer.extend(old.graph.initializer)
    disguise(new, Random(0))
    assert lines(graph_diff(old, new)) == [
        "! it now uses com.microsoft.nchwc ops, so it suits only the kind of CPU that made it",
        "~ 4 x (Conv, Relu) became com.microsoft.nchwc.Conv",
    ]
    assert not any(line.startswith("!") for line in lines(graph_diff(new, new)) + lines(graph_diff(new, old)))


def nodes_in(text):
    """Counts the nodes of a phrase such as `(2 x Add, Relu)` or `Conv and 5 other nodes`."""
    text = text.strip("()")
    counted = re.search(r"(?:^|,? (?:and|with) )(\d+) (?:other )?nodes?.*", text)
    named = text[: counted.start()] if counted else text
    total = sum(int(op.partition(" x ")[0]) if " x " in op else 1 for op in named.split(", ") if op)
    return total + (int(counted[1]) if counted else 0)


def counts_in(summary):
    """Adds up the summary's lines as a reader would."""
    counts = Counter()
    for line in summary:
        sign, text = line[0], line[2:]
        repeated = re.match(r"(\d+) x (.*)", text)
        times, rest = (int(repeated[1]), repeated[2]) if repeated else (1, text)
        if sign in "+-":
            counts["added" if sign == "+" else "removed"] += nodes_in(text)
        elif others := re.fullmatch(r"in \d+ other rewrites, (\d+) nodes became (\d+)", text):
            counts.update(removed=int(others[1]), added=int(others[2]))
        elif " became " in text:
            old, new = rest.split(" became ")
            added = times + nodes_in(new) - 1 if new.endswith("in all") else times * nodes_in(new)
            counts.update(removed=times * nodes_in(old), added=added)
        elif text.startswith("shape arithmetic"):
            counts.update({what: int(count) for count, what in re.findall(r"(\d+) (\w+)", text)})
        else:
            counts["changed"] += int(text.split()[0]) if text[0].isdigit() else 1
    return counts


@pytest.mark.parametrize("seed", range(40))
def test_the_summary_adds_up_to_the_totals(graph_diff, seed):
    old, new = scrambled(seed)
    edit(new, seed % 4, Random(seed))
    graph = graph_diff(old, new)
    totals = {what: len(getattr(graph.nodes, what)) for what in ("added", "removed", "changed")}
    assert counts_in(lines(graph)) == Counter(totals)
    for position, rewrite in enumerate(graph.nodes.rewrites):
        for nodes, ops in ((graph.nodes.removed, rewrite.old), (graph.nodes.added, rewrite.new)):
            members = Counter(node.op_type for node in nodes if node.rewrite == position)
            assert members == {op: count * rewrite.count for op, count in ops.items()}


def single(op, inputs=("x",), opset=17, **attributes):
    node = make_node(op, inputs, ["y"], "node", **attributes)
    return make_model([node], [value("x", [2, 2, 2]), value("z", [2, 2, 2])], [value("y", [2, 2, 2])], opset=opset)


@pytest.mark.parametrize(
    ("old", "new", "equivalent"),
    [
        (single("Gather", "xz"), single("Gather", "xz", axis=0), True),
        (single("Gather", "xz"), single("Gather", "xz", axis=1), False),
        (single("LeakyRelu", alpha=0.01), single("LeakyRelu"), True),
        (single("Conv", "xz"), single("Conv", "xz", strides=[1], pads=[0, 0], auto_pad="NOTSET"), True),
        (single("Conv", "xz"), single("Conv", "xz", strides=[1], pads=[0, 1]), False),
        (single("Softmax", opset=12), single("Softmax", axis=1), True),
        (single("Softmax", opset=12), single("Softmax", axis=-1), False),
        (single("Reshape", "xz", opset=13), single("Reshape", "xz", allowzero=0), True),
        (single("Add", "xz"), single("Add", "zx"), True),
        (single("Sub", "xz"), single("Sub", "zx"), False),
    ],
)
def test_only_defaults_and_commutative_swaps_have_no_effect(graph_diff, old, new, equivalent):
    graph = graph_diff(old, new)
    assert [node.equivalent for node in graph.nodes.changed] == [equivalent]
    assert lines(graph)[-1].startswith("~ 1 node changed to no effect") == equivalent


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (range(100, 120), [*range(100, 118), 7, 119], "sizes[18]: 118 → 7 (1 of 20 entries differs)"),
        (range(100, 120), range(100, 121), "sizes[20:]: [] → [120] (20 → 21 entries)"),
        (range(5000), range(5001), "sizes[5000:]: [] → [5000] (5,000 → 5,001 entries)"),
    ],
)
def test_a_long_list_is_shown_where_it_differs_and_whole_in_detail(graph_diff, old, new, text):
    graph = graph_diff(single("Custom", sizes=list(old)), single("Custom", sizes=list(new)))
    assert lines(graph) == [f"~ Custom node: {text}"]
    assert f"{list(old)} → {list(new)}" in lines(graph, detail=True)[0]


def test_the_summary_counts_the_attributes_that_it_leaves_out(graph_diff):
    graph = graph_diff(*(single("Custom", **dict.fromkeys("abcdef", number)) for number in (0, 1)))
    assert lines(graph) == ["~ Custom node: a: 0 → 1; b: 0 → 1; c: 0 → 1; and 3 more changes"]
    assert lines(graph, detail=True)[0].endswith("f: 0 → 1")


def test_the_headline_accounts_for_constant_nodes(graph_diff):
    old, new = mlp(width=4), mlp(width=4)
    tensor = new.graph.initializer.pop()
    new.graph.node.insert(0, make_node("Constant", [], [tensor.name], value=tensor))
    headline = graph_section(graph_diff(old, new), False).headline
    assert headline == "The same 6 nodes. Constant nodes (0 → 1) count as weights."
