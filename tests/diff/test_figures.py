import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry.diff.weights import values
from tests.support.models import make_model, value

RANDOM = np.random.default_rng(0)
OLD = RANDOM.standard_normal((300, 260)).astype(np.float32)
NEW = OLD + 0.02 * RANDOM.standard_normal(OLD.shape).astype(np.float32)


def model_using(array, op_type="MatMul", **attributes):
    node = helper.make_node(op_type, ["x", "w"], ["y"], **attributes)
    return make_model([node], [value("x", None)], [value("y", None)], [numpy_helper.from_array(array, "w")])


def assert_figures(change, old, new):
    old, new = old.astype(np.float64).ravel(), new.astype(np.float64).ravel()
    norm = np.linalg.norm
    expected = abs(new - old).max(), norm(new - old) / norm(old), old @ new / norm(old) / norm(new)
    assert (change.max_abs, change.relative_l2, change.cosine) == pytest.approx(expected, rel=1e-9)


@pytest.fixture
def change(graph_diff):
    def change(old, new):
        models = [model_using(source) if isinstance(source, np.ndarray) else source for source in (old, new)]
        (tensor,) = graph_diff(*models).tensors.changed
        return tensor

    return change


@pytest.mark.parametrize(
    "new",
    [NEW, -OLD, NEW * 1e20, OLD.astype(np.float16), OLD.astype(ml_dtypes.bfloat16), NEW.astype(np.float64)],
    ids=["tuned", "negated", "exploded", "float16", "bfloat16", "float64"],
)
def test_figures_agree_with_numpy(change, new):
    assert_figures(change(OLD, new), OLD, new)


def test_change_in_the_last_value_of_a_tensor_of_several_chunks_is_found(change):
    old = np.ones((1100, 1000), np.float32)
    new = old.copy()
    new[-1, -1] = 3
    assert_figures(change(old, new), old, new)


def test_figures_leave_out_nan_and_infinity_and_count_them(change):
    old, new = OLD.copy(), NEW.copy()
    old[0, :2], new[0, 1:5], new[-1, -1] = np.nan, np.nan, np.inf
    tensor, finite = change(old, new), np.isfinite(old) & np.isfinite(new)
    assert_figures(tensor, old[finite], new[finite])
    assert (tensor.new_nans, tensor.new_infs, tensor.gone_nans, tensor.gone_infs) == (3, 1, 1, 0)
    assert tensor.note == "1 became infinite, 1 ceased to be NaN"


def test_tensor_with_no_finite_value_left_has_no_figures(change):
    tensor = change(OLD, np.full_like(OLD, np.nan))
    assert (tensor.max_abs, tensor.relative_l2, tensor.cosine, tensor.new_nans) == (None, None, None, OLD.size)


def test_zeros_have_no_direction_and_nothing_is_relative_to_them(change):
    grown, wiped = change(0 * OLD, OLD), change(OLD, 0 * OLD)
    assert (grown.max_abs, grown.relative_l2, grown.cosine) == (abs(OLD).max(), None, None)
    assert (wiped.max_abs, wiped.relative_l2, wiped.cosine) == (abs(OLD).max(), 1, None)


@pytest.mark.parametrize("rows", [300, 260])
def test_transposed_weight_is_compared_as_the_graph_reads_it(change, monkeypatch, rows):
    monkeypatch.setattr(values, "_STRIP", 30_000)
    tensor = change(model_using(OLD[:rows]), model_using(NEW[:rows].T.copy(), "Gemm", transB=1))
    assert_figures(tensor, OLD[:rows], NEW[:rows])
    assert tensor.note == "transposed"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (OLD, OLD[:200], "another shape"),
        (OLD, OLD.reshape(260, 300), "another shape"),
        (OLD, (OLD * 20).astype(np.int8), "quantised, and its scale was not found"),
        (OLD, (OLD * 2000).astype(np.int16), "quantised, and its scale was not found"),
        (OLD, (OLD * 2000).astype(np.int32), "quantised, and its scale was not found"),
        ((OLD * 20).astype(np.int8), (OLD * 20 + 128).astype(np.uint8), "quantised, and its scale was not found"),
        (np.array(["a"], object), np.array(["b"], object), "not numbers"),
    ],
    ids=["truncated", "reshaped", "int8", "int16", "int32", "int8 to uint8", "strings"],
)
def test_what_cannot_be_compared_gets_a_reason_and_no_figure(change, old, new, reason):
    tensor = change(old, new)
    assert (tensor.max_abs, tensor.relative_l2, tensor.cosine, tensor.note) == (
        None,
        None,
        None,
        f"not comparable: {reason}",
    )


def test_numbered_tensor_is_labelled_by_the_scope_of_its_node(change):
    old, new = model_using(OLD), model_using(NEW)
    node = new.graph.node[0]
    node.name, node.input[1], new.graph.initializer[0].name = "/encoder/layer.3/query/MatMul", "val_100", "val_100"
    assert change(old, new).label == "encoder.layer.3.query (MatMul)"
