"""Decides whether two models' outputs agree as closely as the kind of change demands."""

from collections.abc import Iterator

from registry.records.run import ChangeKind, OutputComparison, RunProblem, RunSettings
from registry.records.text import first_few, percent_text
from registry.run import outputs as measures
from registry.run.adapt_inputs import SharedOutput
from registry.run.execute import Execution

_LEAST_EQUAL = {"same-weights": 0.9, "precision": 0.5}  # of labels and indices, where a near tie may fall either way
_LEVEL_FACTOR = 3  # also how far past its own noise a random output may differ
_LEAST_LABELS = 16  # fewer may all be equal, or all differ, by chance
_SAME_DIRECTION, _SCALE_FACTOR = 0.99, 10  # training does not multiply every output by one large number
_EXPECTATIONS = {"same-weights": "the weights are the same", "precision": "only the precision changed"}


def tolerance_for(change: ChangeKind | None, settings: RunSettings) -> float | None:
    return {"same-weights": settings.close_tolerance, "precision": settings.rough_tolerance}.get(change or "")


def judge_outputs(
    outputs: dict[str, SharedOutput], before: Execution, after: Execution, change: ChangeKind, settings: RunSettings
) -> tuple[list[OutputComparison], list[RunProblem]]:
    usual_count = sum(not case.varied_axis for case in after.cases)
    tolerance = tolerance_for(change, settings)
    has_floats = any(measures.is_float(output.olds + output.news) for output in outputs.values())
    comparisons, problems = [], list[RunProblem]()
    for name, output in outputs.items():
        comparisons.append(comparison := measures.compare_output(name, output.olds, output.news))
        usual = SharedOutput(output.olds[:usual_count], output.news[:usual_count], output.old_name)
        is_float, irregular = measures.is_float(output.olds + output.news), _irregularity(usual, before, change)
        if is_float:
            problems += _dead_output(name, output, usual, after)
        elif not has_floats and _labels_collapsed(usual):
            problems.append(_constant(name))
        if change == "retrained" or not usual.olds:
            fault = None
        elif irregular:
            fault = _irregular_fault(comparison, usual, before, change, tolerance) if tolerance and is_float else None
        else:
            fault = _disagreement(comparison, usual, change, tolerance, has_floats=has_floats)
        if fault:
            problems.append(RunProblem("disagrees", f"The output {name} {fault}.", "outputs"))
        if irregular:
            comparison.note = f"{irregular}, so it is not compared value by value"
        elif not comparison.note and comparison.max_abs is None and (is_float or comparison.top1 is None):
            comparison.note = "it has no finite values to compare"
        elif is_float and not comparison.note and (word := measures.new_non_finite(output.news, output.olds)):
            comparison.note = f"not compared where only the baseline's has {word}"
    return comparisons, problems


def _dead_output(name: str, output: SharedOutput, usual: SharedOutput, after: Execution) -> Iterator[RunProblem]:
    if word := measures.new_non_finite(output.olds, output.news):
        if not any(problem.code == "never-finite" for problem in after.result.problems):
            yield RunProblem("non-finite", f"The output {name} has {word} where the baseline's does not.", "runs")
    elif usual.news and measures.is_constant(usual.news) and not measures.is_constant(usual.olds):
        yield _constant(name)


def _constant(name: str) -> RunProblem:
    return RunProblem("constant", f"The output {name} is a constant, and the baseline's is not.", "runs")


def _labels_collapsed(usual: SharedOutput) -> bool:
    """True if there is one label for everything, where the baseline spreads its labels."""
    has_enough = sum(array.size for array in usual.news) >= _LEAST_LABELS and any(array.size for array in usual.olds)
    return has_enough and len(measures.label_shares(usual.news)) == 1 and measures.label_shares(usual.olds).max() < 0.75


def _labels_inverted(usual: SharedOutput, comparison: OutputComparison) -> bool:
    """Only with two classes is another answer the opposite one."""
    has_enough = sum(array.size for array in usual.olds) >= _LEAST_LABELS
    if not has_enough or comparison.top1 is None or comparison.top1 > 0.1:
        return False
    labels = [{label for array in arrays for label in array.flat} for arrays in (usual.olds, usual.news)]
    return len(labels[0]) == 2 and labels[0] == labels[1]


def _irregularity(usual: SharedOutput, before: Execution, change: ChangeKind) -> str | None:
    """Why the output cannot be compared element by element, if it cannot."""
    first, again = before.outputs[0][usual.old_name], before.repeated.get(usual.old_name)
    if again is not None and not measures.is_repeatable(first, again):
        return "it is random"
    # One rounding shifts all the rest of a waveform, or of a list of detections.
    same_size = before.result.inputs == "generated"
    if change != "same-weights" and same_size and len({array.shape for array in usual.olds}) > 1:
        return "its length depends on the values"
    return None


def _irregular_fault(
    comparison: OutputComparison, usual: SharedOutput, before: Execution, change: ChangeKind, tolerance: float
) -> str | None:
    old_level, new_level = measures.level(usual.olds), measures.level(usual.news)
    although = f"although {_EXPECTATIONS[change]}"
    if not old_level / _LEVEL_FACTOR <= new_level <= old_level * _LEVEL_FACTOR:
        return f"has a level of {new_level:.3g} where the baseline's has {old_level:.3g}, {although}"
    first = before.outputs[0][usual.old_name]
    noise = measures.compare_output("", [first], [before.repeated.get(usual.old_name, first)]).relative_l2
    if noise and (error := comparison.relative_l2) and error > _LEVEL_FACTOR * noise + tolerance:
        return (
            f"has a relative L2 error of {error:.2g} where two runs of the baseline differ by {noise:.2g}, {although}"
        )
    return None


def _disagreement(
    comparison: OutputComparison, usual: SharedOutput, change: ChangeKind, tolerance: float | None, *, has_floats: bool
) -> str | None:
    olds, news = usual.olds, usual.news
    is_float, although = measures.is_float(olds + news), f"although {_EXPECTATIONS.get(change)}"
    if measures.is_inverted(olds, news, comparison) if is_float else _labels_inverted(usual, comparison):
        return "is inverted: it answers the opposite of the baseline"
    if is_float and (columns := measures.reordered_columns(olds, news)):
        return f"has its columns {first_few(map(str, columns), 6)} in another order than the baseline's"
    if comparison.note and all(old.shape == new.shape for old, new in zip(olds, news, strict=True)):
        return f"differs when an axis has another size: {comparison.note}"
    if not tolerance and is_float and (comparison.cosine or 0) > _SAME_DIRECTION:
        factor = measures.level(news) / (measures.level(olds) or 1)
        if not 1 / _SCALE_FACTOR <= factor <= _SCALE_FACTOR:
            return f"is the baseline's times {factor:.3g}, as after a change of units"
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
