"""What is built on the figures of single tensors: outcomes, shares, layers, ranking and warnings."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from registry.diff.weights import values
from registry.report.diff import diff_report
from registry.report.html import to_html
from registry.report.weight_groups import distance_text
from tests.support.models import make_model, mlp, save, value

N, norm = helper.make_node, np.linalg.norm


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model(nodes, weights, shape=None, **options):
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    return make_model(nodes, [value("x", shape)], [value("y", None)], tensors, **options)


def weights_section(diff):
    return next(section for section in diff_report(diff).parts[0].sections if section.title == "Weights")


def stack(weights):
    count = len(weights) // 2
    names = ["x", *(f"a{index}" for index in range(1, count)), "y"]
    nodes = [
        N("Gemm", [names[index], f"layers.{index}.weight", f"layers.{index}.bias"], [names[index + 1]])
        for index in range(count)
    ]
    return model(nodes, weights)


def layers(count):
    shapes = {"weight": (24, 24), "bias": (24,)}
    return {
        f"layers.{index}.{name}": noise(*shape, seed=[index, len(shape)])
        for index in range(count)
        for name, shape in shapes.items()
    }


@pytest.mark.parametrize("seed", range(5))
def test_layers_and_shares_agree_with_numpy(diff, seed):
    random, old = np.random.default_rng(seed), layers(10)
    edits = {
        "identical": lambda array: array,
        "moved": lambda array: array + 0.03 * noise(*array.shape, seed=77),
        "replaced": lambda array: np.roll(array, 1) * 0.01 + 3 * noise(*array.shape, seed=1234),
        "zeroed": lambda array: 0 * array,
    }
    chosen = {name: str(random.choice(list(edits))) for name in old}
    new = {name: edits[chosen[name]](array) for name, array in old.items()}
    tensors = diff(stack(old), stack(new)).graphs[0].tensors

    expected = {}
    for index in range(10):
        before, after = (
            np.concatenate([side[f"layers.{index}.{name}"].ravel() for name in ("weight", "bias")]).astype(float)
            for side in (old, new)
        )
        if (before != after).any():
            expected[f"layers.{index}"] = norm(after - before) / norm(before)
    assert {layer.name: layer.relative_l2 for layer in tensors.layers} == pytest.approx(expected)
    assert [layer.name for layer in tensors.layers] == list(expected)
    counts = {edit: sum(old[name].size for name in old if chosen[name] == edit) for edit in set(chosen.values())}
    assert tensors.parameters == counts


def test_replaced_layer_leads_the_table_and_has_the_longest_bar(diff):
    old = layers(70)
    new = {name: array * 1.02 for name, array in old.items()} | {"layers.69.weight": noise(24, 24, seed=999)}
    result = diff(stack(old), stack(new))
    assert weights_section(result).rows[0][0] == "layers.69.weight"
    assert max(result.graphs[0].tensors.layers, key=lambda layer: layer.relative_l2).name == "layers.69"
    first, rest = to_html(result).split("10 more layers, which changed less")
    assert ">layers.69</th>" in first and rest.count('<th scope="row" class="mono">layers.') == 10


def test_layer_says_which_tensors_its_figure_leaves_out(graph_diff):
    old = layers(2)
    new = old | {"layers.1.weight": noise(24, 30), "layers.1.bias": old["layers.1.bias"] * 2}
    (layer,) = graph_diff(stack(old), stack(new)).tensors.layers
    assert (layer.name, layer.relative_l2, layer.left_out) == ("layers.1", pytest.approx(1), 1)


def test_nchwc_layout_is_the_same_values_rearranged(registry, tmp_path):
    nodes = [N("Conv", ["x", "a"], ["h"]), N("Relu", ["h"], ["r"]), N("Conv", ["r", "b"], ["y"])]
    old = save(model(nodes, {"a": noise(32, 3, 3, 3), "b": noise(20, 32, 3, 3)}, [1, 3, 16, 16]), tmp_path / "old.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "new.onnx")
    onnxruntime.InferenceSession(old, options)
    tensors = registry.diff(old, tmp_path / "new.onnx").graphs[0].tensors
    assert tensors.parameters.keys() <= {"rearranged", "identical"} and not tensors.layers


def test_padded_layout_is_rearranged_but_one_other_value_is_not(graph_diff):
    kernel = noise(20, 8, 3, 3)
    packed = (
        np.pad(kernel, [(0, 4), (0, 0), (0, 0), (0, 0)]).reshape(3, 8, 8, 9).transpose(0, 2, 3, 1).reshape(24, 8, 3, 3)
    )
    negated = packed.copy()
    negated[0, 0, 0, 0] *= -1  # the norm stays
    old = model([N("Conv", ["x", "w"], ["y"])], {"w": kernel})
    for array, outcome in ((packed, "rearranged"), (negated, "resized")):
        new = model([N("Conv", ["x", "w"], ["y"], domain="packed")], {"w": array}, domains={"packed": 1})
        assert graph_diff(old, new).tensors.parameters == {outcome: array.size}


def test_swapped_rows_under_the_same_node_are_a_warning(diff):
    old, new = (
        model([N("Gemm", ["x", "head"], ["y"], transB=1)], {"head": rows})
        for rows in (noise(2, 64), noise(2, 64)[::-1])
    )
    section = weights_section(diff(old, new))
    assert section.tone == "bad" and section.rows[0][0] == "head"
    assert section.items[0].text == "the same values in another order, which the graph reads as before: head"


@pytest.mark.parametrize("step", [0, 0.02])
@pytest.mark.parametrize("transposed", [False, True])
def test_packed_weights_are_compared_part_by_part(graph_diff, step, transposed):
    parts = {name: noise(32, width, seed=seed) for seed, (name, width) in enumerate({"q": 32, "k": 8, "v": 8}.items())}
    nodes = [
        *(N("MatMul", ["x", name], [f"{name}_out"]) for name in parts),
        N("Concat", ["q_out", "k_out", "v_out"], ["y"], axis=1),
    ]
    moved = {name: array + step * noise(*array.shape, seed=9) for name, array in parts.items()}
    packed = np.concatenate([moved[name] for name in "qvk"], axis=1)
    apart = model(nodes, parts)
    fused = model(
        [N("Gemm", ["x", "qkv"], ["y"], transB=int(transposed))], {"qkv": packed.T.copy() if transposed else packed}
    )
    forward, backward = graph_diff(apart, fused).tensors, graph_diff(fused, apart).tensors
    expected = {
        name: norm(moved[name].astype(float) - array) / norm(array.astype(float)) for name, array in parts.items()
    }
    assert {change.label: change.relative_l2 for change in forward.changed} == pytest.approx(expected)
    assert {change.label for change in backward.changed} == set(parts)
    for tensors in (forward, backward):
        assert tensors.parameters == {"moved" if step else "rearranged": packed.size}
        assert not tensors.added and not tensors.removed


def test_unrelated_weights_under_other_nodes_stay_added_and_removed(graph_diff):
    old = model(
        [N("MatMul", ["x", "a"], ["h"]), N("MatMul", ["h", "b"], ["y"])],
        {"a": noise(32, 16), "b": noise(32, 16, seed=1)},
    )
    new = model([N("Gemm", ["x", "c"], ["y"])], {"c": noise(32, 32, seed=2)})
    tensors = graph_diff(old, new).tensors
    assert (tensors.parameters, len(tensors.removed)) == ({"added": 1024}, 2)


@pytest.mark.parametrize("seed", range(20))
def test_columns_of_a_stream_agree_with_numpy(seed):
    random = np.random.default_rng(seed)
    rows, length, block = random.integers(1, 30, 3)
    start = random.integers(length)
    stop, array = random.integers(start + 1, length + 1), np.arange(rows * length)
    blocks = (array[at : at + block] for at in range(0, array.size, block))
    kept = np.concatenate(list(values._columns(blocks, length, start, stop)))
    assert kept.tolist() == array.reshape(rows, length)[:, start:stop].ravel().tolist()


@pytest.mark.parametrize("per_channel", [False, True])
def test_quantised_lstm_is_compared_and_its_scales_are_not_weights(registry, tmp_path, per_channel):
    weights = {"W": noise(2, 64, 24), "R": noise(2, 64, 16, seed=1)}
    node = N("LSTM", ["x", "W", "R"], ["y"], "lstm", hidden_size=16, direction="bidirectional")
    old = save(model([node], weights, [5, 1, 24]), tmp_path / "old.onnx")
    quantize_dynamic(old, tmp_path / "new.onnx", per_channel=per_channel)
    tensors = registry.diff(old, tmp_path / "new.onnx").graphs[0].tensors
    assert tensors.parameters == {"moved": sum(array.size for array in weights.values())}
    for change in tensors.changed:
        assert 0 < change.max_abs <= abs(weights[change.old]).max() / 254 * 1.001


def test_block_quantised_embedding_is_dequantised(graph_diff):
    codes, scales = np.random.default_rng(0).integers(0, 16, (10, 32), np.uint8), abs(noise(10, 2)) + 1
    table = (codes.astype(np.float32) - 8) * np.repeat(scales, 16, axis=1)
    node = N("GatherBlockQuantized", ["w_Q4", "x", "s"], ["y"], domain="com.microsoft", block_size=16, bits=4)
    new = model([node], {"w_Q4": codes[:, ::2] | codes[:, 1::2] << 4, "s": scales}, domains={"com.microsoft": 1})
    (change,) = graph_diff(model([N("Gather", ["w", "x"], ["y"])], {"w": table}), new).tensors.changed
    assert change.max_abs == 0


def quantised(scale, bias=1.0):
    nodes = [
        N("QuantizeLinear", ["x", "s", "z"], ["q"]),
        N("DequantizeLinear", ["q", "s", "z"], ["d"]),
        N("Add", ["d", "b"], ["y"]),
    ]
    return model(nodes, {"s": np.float32(scale), "z": np.int8(0), "b": noise(16) * bias})


@pytest.mark.parametrize(("scale", "text"), [(60, "3,000 times larger"), (0.0002, "100 times smaller")])
def test_activation_scale_leads_the_summary(diff, scale, text):
    section = weights_section(diff(quantised(0.02), quantised(scale, bias=4)))
    assert section.headline.startswith(f"1 activation scale changed: {text}.")
    assert section.tone == "bad" and [row[0] for row in section.rows] == ["s", "b"]


def test_another_calibration_is_no_alarm(diff):
    section = weights_section(diff(quantised(0.02), quantised(0.022)))
    assert section.tone == "warn" and section.headline.startswith("1 activation scale changed: 1.1 times larger.")


@pytest.mark.parametrize(("scale", "problem"), [(0, "zero-scale"), (np.inf, "infinite-scale")])
def test_scale_that_loses_every_value_is_a_warning(diff, scale, problem):
    result = diff(quantised(0.02), quantised(scale))
    assert [(hazard.problem, hazard.label) for hazard in result.graphs[0].tensors.hazards] == [(problem, "s")]
    assert weights_section(result).tone == "bad"


@pytest.mark.parametrize(
    "build",
    [
        lambda epsilon: model([N("LayerNormalization", ["x", "w"], ["y"], "eps", epsilon=epsilon)], {"w": noise(16)}),
        lambda epsilon: model([N("Add", ["x", "eps"], ["a"]), N("Sqrt", ["a"], ["y"])], {"eps": np.float32(epsilon)}),
    ],
    ids=["attribute", "constant"],
)
def test_epsilon_that_became_zero_is_a_warning_and_another_epsilon_is_not(diff, build):
    section = weights_section(diff(build(1e-12), build(0.0)))
    assert (section.tone, section.items[0].text) == ("bad", "an epsilon became 0, so constant values give NaN: eps")
    section = weights_section(diff(build(1e-12), build(1e-7)))
    assert section.tone != "bad" and not section.rows


@pytest.mark.parametrize(
    ("figure", "text"),
    [(0, "0%"), (0.000248, "0.0248%"), (0.02, "2%"), (1.384, "138%"), (2999, "299,900%"), (1e20, "1e+22%")],
)
def test_distances_are_percentages(figure, text):
    assert distance_text(figure) == text


def test_median_is_over_parameters_so_many_small_biases_do_not_hide_the_matrices(diff):
    old = layers(5)
    new = {name: array * (1.4 if array.ndim == 2 else 1.001) for name, array in old.items()}
    new["layers.0.weight"] = old["layers.0.weight"]
    each = [np.full(old[name].size, norm(new[name] - old[name]) / norm(old[name])) for name in old]
    figures = np.concatenate(each)
    assert np.median(figures[figures > 0]) == pytest.approx(0.4)
    assert "moved, by 40% (median" in weights_section(diff(stack(old), stack(new))).headline


def test_headline_starts_with_a_capital(diff):
    old = {"layers.0.weight": noise(2000, 4), "layers.0.bias": noise(4)}
    new = old | {"layers.0.weight": old["layers.0.weight"] * 2}
    assert weights_section(diff(stack(old), stack(new))).headline.startswith("Under 0.1% of")


def test_changed_integer_is_shown_beside_an_unrelated_rewrite(diff):
    old, new = (
        model([N(op, ["x"], ["a"]), N("Tile", ["a", "repeats"], ["y"])], {"repeats": [count]})
        for op, count in (("Tanh", 3), ("Sigmoid", 5))
    )
    section = weights_section(diff(old, new))
    assert [item.text for item in section.items] == ["repeats: [3] to [5]"]


def test_page_has_no_empty_chart_and_calls_no_old_layer_new(diff):
    assert "by layer" not in to_html(diff(*(model([N(op, ["x"], ["y"])], {}) for op in ("Relu", "Tanh"))))
    old = layers(2)
    page = to_html(diff(stack(old), stack(old | {"layers.1.weight": noise(24, 30)})))
    assert "1 tensor added or not comparable" in page and '"number">new</td>' not in page


@pytest.mark.parametrize("name", ["head.weight_Transposed_quantized", "head.weight_transposed"])
def test_converters_suffixes_are_no_part_of_a_layer(graph_diff, name):
    old, new = (
        model([N("MatMul", ["x", key], ["y"])], {key: noise(8, 8) * by}) for key, by in (("head.weight", 1), (name, 2))
    )
    assert [layer.name for layer in graph_diff(old, new).tensors.layers] == ["head"]


@pytest.mark.parametrize(
    ("edit", "line"),
    [
        (lambda old: {"layers.0.weight": -old["layers.0.weight"]}, "negated: layers.0.weight"),
        (
            lambda old: {"layers.0.weight": old["layers.1.weight"]},
            "swapped: layers.0.weight has the old values of layers.1.weight",
        ),
        (
            lambda old: {"layers.0.weight": old["layers.0.weight"] * (np.arange(24) % 4 > 0)},
            "pruned: 25% of the values of 1 tensor became zero",
        ),
    ],
)
def test_common_edits_are_named(diff, edit, line):
    old = layers(2)
    assert [item.text for item in weights_section(diff(stack(old), stack(old | edit(old)))).items] == [line]


def test_negated_matrix_is_no_evidence_of_training(registry, tmp_path):
    old = mlp(width=32)
    new = mlp(width=32)
    new.graph.initializer[0].CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(old.graph.initializer[0]), "w0"))
    result = registry.diff(save(old, tmp_path / "old.onnx"), save(new, tmp_path / "new.onnx"), fail_on="outputs")
    assert (result.graphs[0].run.change, result.failed_on) == ("same-weights", ["outputs"])


def test_quantised_embedding_that_feeds_an_integer_product_is_compared(registry, tmp_path):
    weights = {"table": noise(50, 16), "w": noise(16, 24, seed=1)}
    old = model([N("Gather", ["table", "x"], ["h"], "look"), N("MatMul", ["h", "w"], ["y"], "product")], weights, [4])
    old.graph.input[0].type.tensor_type.elem_type = 7
    quantize_dynamic(save(old, tmp_path / "old.onnx"), tmp_path / "new.onnx")
    changed = registry.diff(tmp_path / "old.onnx", tmp_path / "new.onnx").graphs[0].tensors.changed
    assert {change.old: change.relative_l2 < 0.02 for change in changed} == {"table": True, "w": True}
