import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry.report.diff import diff_report
from tests.support.models import mlp, save


@pytest.fixture
def sections(registry, tmp_path):
    """Returns the sections of the diff report, by title."""

    def sections(old, new, **options):
        diff = registry.diff(save(old, tmp_path / "old.onnx"), save(new, tmp_path / "new.onnx"))
        return {section.title: section for part in diff_report(diff, **options).parts for section in part.sections}

    return sections


def lines(section):
    return [f"{item.sign} {item.text}" for item in section.items]


def net(layers=2, **changes):
    model = mlp(width=9, layers=layers)
    for tensor in model.graph.initializer:
        if tensor.name in changes:
            tensor.CopyFrom(numpy_helper.from_array(changes[tensor.name](numpy_helper.to_array(tensor)), tensor.name))
    return model


def first_set_to(number):
    return lambda array: np.where(array == array.flat[0], np.float32(number), array)


def test_fine_tune_reports_what_is_identical_what_moved_and_what_is_new(sections):
    weights = sections(net(), net(w0=lambda w: w * 1.02, b0=lambda b: b * 1.04, w1=lambda w: np.cos(1000 * w)))[
        "Weights"
    ]
    assert weights.headline == "5% of 180 parameters identical; 50% moved, by 2% (median relative L2); 45% replaced."
    assert lines(weights) == ["~ new values, unrelated to the old: w1"]
    assert [row[0] for row in weights.rows] == ["w1", "b0", "w0"]


@pytest.mark.parametrize(("number", "line"), [(np.inf, "! new infinities in w0 (1)"), (np.nan, "! new NaNs in w0 (1)")])
def test_value_that_is_no_longer_finite_is_never_the_same_weights(sections, number, line):
    weights = sections(net(), net(w0=first_set_to(number)))["Weights"]
    assert weights.headline == "55% of 180 parameters identical; 45% in tensors whose NaNs or infinities differ."
    assert (weights.tone, lines(weights)) == ("bad", [line])


@pytest.mark.parametrize(("number", "what"), [(np.inf, "infinities"), (np.nan, "NaNs")])
def test_value_that_is_finite_again_is_not_a_fault(sections, number, what):
    weights = sections(net(w0=first_set_to(number)), net())["Weights"]
    assert (weights.tone, lines(weights)) == ("warn", [f"~ {what} gone from w0 (1)"])


def test_weight_that_cannot_be_compared_is_not_called_new(sections):
    weights = sections(net(), net(w0=lambda w: (w * 500).astype(np.int8)))["Weights"]
    assert weights.headline == "55% of 180 parameters identical; 45% not comparable."
    assert "~ not comparable (quantised, and its scale was not found): w0 (float32[9,9] → int8[9,9])" in lines(weights)


def test_two_weights_tied_into_one_count_once(sections):
    new = net(w0=lambda w: w * 0 + 1)
    new.graph.node[3].input[1] = "w0"
    del new.graph.initializer[2]
    assert sections(net(), new)["Weights"].headline == "18.2% of 99 parameters identical; 81.8% replaced."


def test_wider_type_with_the_same_values_is_the_same_weights(sections):
    weights = sections(net(), net(w0=lambda w: w.astype(np.float64)))["Weights"]
    assert weights.headline == "The same 180 parameters; some are stored differently."


def test_changed_scalar_is_shown_with_both_values(sections):
    weights = sections(*(net(b0=lambda _, number=number: np.float32(number)) for number in (0.5, 2)))["Weights"]
    assert weights.headline == "The same 171 parameters; some constants differ."
    assert weights.rows == [["b0", "float32[]", "1.5", "300%", "", "[0.5] to [2.]"]]


def test_mask_that_became_infinite_is_not_a_fault(sections):
    weights = sections(*(net(b0=lambda _, number=number: np.float32(number)) for number in (-1e9, -np.inf)))["Weights"]
    assert weights.tone == "plain"
    assert lines(weights) == ["~ a mask's fill became infinite in b0 (1)", "~ b0: [-1.e+09] to [-inf]"]


def test_repeats_fold_into_a_line_and_detail_lists_them(sections):
    new = mlp(width=9, layers=12, activation="Tanh")
    for node in new.graph.node[1::3]:
        node.input.reverse()
    assert lines(sections(net(12), new)["Graph"]) == [
        "~ 12 x Relu became Tanh",
        "~ 12 nodes changed to no effect: a commutative op's inputs swapped",
    ]
    assert len(sections(net(12), new, detail=True)["Graph"].items) == 37


def test_shape_arithmetic_folds_into_a_line(sections):
    new = net()
    new.graph.node.append(helper.make_node("Shape", ["x"], ["s0"]))
    new.graph.node.extend(helper.make_node("Abs", [f"s{at}"], [f"s{at + 1}"]) for at in range(9))
    assert lines(sections(net(), new)["Graph"]) == ["~ shape arithmetic: 10 added"]


def test_renamed_input_is_named_once_with_its_reason(sections):
    new = net()
    new.graph.input[0].name = new.graph.node[0].input[0] = "pixels"
    assert lines(sections(net(), new)["Callers"]) == ["! input x renamed to pixels: callers feed it by its old name"]


def test_long_texts_are_shown_where_they_differ(sections):
    (line,) = lines(sections(*(mlp(width=4, doc_string="a" * 100 + end) for end in ("old", "new")))["Metadata"])
    assert "aold → …" in line and line.endswith("anew")


def test_float16_conversion_gives_its_small_figure_and_names_the_types(sections):
    old, new = net(), net(w0=lambda w: w.astype(np.float16))
    for model, to in ((old, TensorProto.FLOAT), (new, TensorProto.FLOAT16)):
        model.graph.node.append(helper.make_node("Cast", ["x"], ["cast"], to=to))
    by_title = sections(old, new)
    assert "45% moved, by 0.0" in by_title["Weights"].headline
    assert lines(by_title["Weights"]) == ["~ 1 tensor float32 → float16"]
    assert lines(by_title["Graph"]) == ["~ Cast cast: to: float32 → float16"]
