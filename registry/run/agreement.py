"""Decides whether two models' outputs agree as closely as the kind of change demands."""

from collections.abc import Iterator

import numpy as np

from registry.records.run import ChangeKind, OutputComparison, RunProblem, RunSettings
from registry.records.text import first_few, percent_text
from registry.run import outputs as measures
from registry.run.execute import Execution
from registry.run.shared_inputs import SharedOutput

_LEAST_EQUAL = {"same-weights": 0.9, "precision": 0.5}  # of labels and indices, where a near tie may fall either way
_LEVEL_FACTOR = 3
_EXPECTATIONS = {"same-weights": "the weights are the same", "precision": "only the precision changed"}


def tolerance_for(change: ChangeKind | None, settings: RunSettings) -> float | None:
    return {"same-weights": settings.close_tolerance, "precision": settings.rough_tolerance}.get(change or "")


def judge_outputs(
    outputs: dict[str, SharedOutput], before: Execution, after: Execution, change: ChangeKind, settings: RunSettings
) -> tuple[list[OutputComparison], list[RunProblem]]:
    usual_count = sum(not case.varied_axis for case in after.cases)
    has_floats = any(measures.is_float(output.olds + output.news) for output in outputs.values())
    comparisons, problems = [], list[RunProblem]()
    for name, output in outputs.items():
        comparisons.append(comparison := measures.compare_output(name, output.olds, output.news))
        usual = SharedOutput(output.olds[:usual_count], output.news[:usual_count], output.old_name)
        is_float, irregular = measures.is_float(output.olds + output.news), _irregularity(usual, before, change)
        if is_float:
            problems += _dead_output(name, output, usual, after)
        if irregular:
            comparison.note = f"{irregular}, so only its level is held"
        if fault := _disagreement(
            comparison, usual, change, settings, irregular=bool(irregular), has_floats=has_floats
        ):
            problems.append(RunProblem("disagrees", f"The output {name} {fault}.", "outputs"))
    return comparisons, problems


def _dead_output(name: str, output: SharedOutput, usual: SharedOutput, after: Execution) -> Iterator[RunProblem]:
    if word := measures.new_non_finite(output.olds, output.news):
        if not any(problem.code == "never-finite" for problem in after.result.problems):
            yield RunProblem("non-finite", f"The output {name} has {word} where the baseline's does not.", "runs")
    elif usual.news and measures.is_constant(usual.news) and not measures.is_constant(usual.olds):
        yield RunProblem("constant", f"The output {name} is a constant, and the baseline's is not.", "runs")


def _irregularity(usual: SharedOutput, before: Execution, change: ChangeKind) -> str | None:
    """Why the output cannot be compared element by element, if it cannot."""
    first, again = before.outputs[0][usual.old_name], before.repeated.get(usual.old_name)
    is_repeatable = again is None or not measures.is_float([first]) or _are_close(first, again)
    if not is_repeatable:
        return "it is random"
    # One rounding shifts all the rest of a waveform, or of a list of detections.
    same_size = before.result.inputs == "generated"
    if change != "same-weights" and same_size and len({array.shape for array in usual.olds}) > 1:
        return "its length depends on the values"
    return None


def _are_close(first: measures.Array, second: measures.Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-3, 1e-4, equal_nan=True)


def _disagreement(
    comparison: OutputComparison,
    usual: SharedOutput,
    change: ChangeKind,
    settings: RunSettings,
    *,
    irregular: bool,
    has_floats: bool,
) -> str | None:
    olds, news, tolerance = usual.olds, usual.news, tolerance_for(change, settings)
    if change == "retrained" or not olds:
        return None
    is_float, although = measures.is_float(olds + news), f"although {_EXPECTATIONS.get(change)}"
    if irregular:
        old_level, new_level = (measures.level(arrays) if is_float else 0 for arrays in (olds, news))
        if tolerance and not old_level / _LEVEL_FACTOR <= new_level <= old_level * _LEVEL_FACTOR:
            return f"has a level of {new_level:.3g} where the baseline's has {old_level:.3g}, {although}"
        return None
    if is_float and measures.is_inverted(olds, news, comparison):
        return "is inverted: it answers the opposite of the baseline"
    if is_float and (columns := measures.reordered_columns(olds, news)):
        return f"has its columns {first_few(map(str, columns), 6)} in another order than the baseline's"
    if not tolerance:
        return None
    if comparison.note:
        return f"differs: {comparison.note}, {although}"
    if is_float and measures.exceeds(comparison, tolerance):
        error = (
            "is not zero"
            if comparison.relative_l2 is None
            else f"has a relative L2 error of {comparison.relative_l2:.2g}"
        )
        return f"{error}, and {tolerance:g} is allowed when {_EXPECTATIONS[change]}"
    # At a lower precision, labels on noise flip easily. The scores beside them are the better evidence.
    is_judged = not is_float and (change == "same-weights" or not has_floats)
    if is_judged and comparison.top1 is not None and comparison.top1 < _LEAST_EQUAL[change]:
        return f"agrees in only {percent_text(comparison.top1)} of its values, {although}"
    return None
