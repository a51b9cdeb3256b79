import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from registry.run.outputs import compare_output, exceeds, is_inverted, level, new_non_finite, reordered_columns
from tests.run.models import classifier, fine_tuned, forward, parse, trained


def assert_figures(figures, old, new, tolerance):
    norm = np.linalg.norm
    expected = np.abs(new - old).max(), norm(new - old) / norm(old), np.vdot(old, new) / norm(old) / norm(new)
    assert (figures.max_abs, figures.relative_l2, figures.cosine) == pytest.approx(expected, rel=tolerance)
    assert figures.top1 == pytest.approx(np.mean(old.argmax(-1) == new.argmax(-1)))


def test_the_figures_of_a_diff_are_those_of_numpy(diff):
    old, new = trained(), fine_tuned(trained(), 0.05)
    x = np.random.default_rng(1).normal(size=(50, 32)).astype(np.float32)
    np.savez("inputs.npz", x=x)
    _, comparison = diff(classifier(old), classifier(new), inputs="inputs.npz")
    assert comparison.outputs[0].top1 < 1
    assert_figures(comparison.outputs[0], forward(old, x), forward(new, x), 1e-4)


@given(st.integers(0, 1000), st.lists(st.integers(1, 5), min_size=1, max_size=4), st.sampled_from(["f2", "f4", "f8"]))
def test_the_figures_cover_all_inputs_together(seed, batches, dtype):
    rng = np.random.default_rng(seed)
    olds, news = ([rng.normal(0, 300, (batch, 3)).astype(dtype) for batch in batches] for _ in range(2))
    assert_figures(compare_output("y", olds, news), *(np.concatenate(side, dtype="f8") for side in (olds, news)), 1e-9)


@pytest.mark.filterwarnings("error")
@given(arrays(st.sampled_from(["f2", "f4"]), array_shapes(min_dims=0, min_side=0)))
def test_any_output_agrees_with_itself(array):
    values = [array]
    comparison = compare_output("y", values, values)
    assert not exceeds(comparison, 1e-12)
    assert not new_non_finite(values, values)
    assert not is_inverted(values, values, comparison)
    assert not reordered_columns(values, values)


@given(st.permutations(range(5)))
def test_reordered_classes_are_named(order):
    old = np.random.default_rng(0).normal(size=(20, 5))
    assert reordered_columns([old], [old[:, order] + 0.01]) == [index for index in range(5) if order[index] != index]


def test_masked_scores_do_not_hide_the_others():
    assert compare_output("y", [np.float32([1, -1e9])], [np.float32([2, -1e9])]).relative_l2 == 1
    assert not new_non_finite([np.float32([1, -1e9])], [np.float16([1, -np.inf])])


def test_one_input_that_blows_up_does_not_set_the_level():
    assert level([np.float32([3, -3]), np.float32([2, 2]), np.float32([1e19, 0])]) == 3


def judge(olds, news):
    comparison = compare_output("y", olds, news)
    figures = [comparison.max_abs, comparison.relative_l2, comparison.cosine, comparison.top1]
    return figures, is_inverted(olds, news, comparison), reordered_columns(olds, news), new_non_finite(olds, news)


@given(st.integers(0, 1000), st.permutations(range(4)), st.sampled_from([1, -1]), st.integers(1, 30))
def test_the_size_of_a_block_changes_no_result(seed, order, sign, block):
    rng = np.random.default_rng(seed)
    olds = [rng.normal(size=(9, 4)) for _ in range(3)]
    news = [sign * old[:, order] + rng.normal(0, 0.1, old.shape) for old in olds]
    for array in (*olds, *news):
        array.flat[rng.integers(array.size)] = rng.choice([np.nan, np.inf, 0])
    figures, *verdicts = judge(olds, news)
    with patch("registry.run.outputs._BLOCK", block):
        assert judge(olds, news) == (pytest.approx(figures), *verdicts)


def test_large_outputs_are_judged_in_less_memory_than_they_take():
    olds = list(np.random.default_rng(0).standard_normal((4, 50_000, 20), np.float32))
    news = [old[:, ::-1].copy() for old in olds]
    tracemalloc.start()
    try:
        assert judge(olds, news)[2] == list(range(20))
        assert tracemalloc.get_traced_memory()[1] < sum(old.nbytes for old in olds)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("width", "count"), [(4, 64), (250_000, 8)])
def test_a_small_model_gets_more_inputs_only_if_its_outputs_are_small(run, monkeypatch, width, count):
    executions = []
    monkeypatch.setattr("registry.run.execute._check_outputs", lambda execution, _: executions.append(execution))
    run(parse(f"(float[1,{width}] x) => (float[1,{width}] y)", "y = Neg(x)"))
    assert len(executions[0].cases) == count
