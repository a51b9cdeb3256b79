"""Runs one graph on its inputs, and gives the verdict on it alone."""

import re
from dataclasses import dataclass, field

import numpy as np

from registry.model.operators import schema_of
from registry.records.graph import DEFAULT_DOMAIN, Graph
from registry.records.run import GraphRun, Latency, OutputShape, RunProblem, RunSettings
from registry.records.text import storable
from registry.run.axes import ATTEMPTS, Sizes, batch_axis
from registry.run.change_kind import is_low_precision
from registry.run.generate import RANGES, CannotGenerate, InputGenerator
from registry.run.outputs import (
    Array,
    as_array,
    compare_output,
    exceeds,
    is_constant,
    is_float,
    is_repeatable,
    new_non_finite,
)
from registry.run.samples import Case
from registry.run.session import Session, SessionError

_CASES = 8
_CASES_IF_SMALL = 64  # a small model costs nothing to run, and often gives one number for each input
_SMALL_BYTES = 1_000_000  # of the model, and of its outputs for one input, which are all kept
_TIMING_SECONDS = 0.2
_MOST_TIMINGS = 200
_BLOWN_UP = 1e10
_SUPPLY_INPUTS = "Supply samples with --inputs, or sizes with --dim NAME=N."
# What a valid model may need and this machine may lack, by what onnxruntime says.
_LACKING = {
    "is not a registered function/op": "It needs a library of custom ops, which only your own program can load.",
    "Unsupported model IR version|official support for domain|under development": "Install a newer onnxruntime.",
    "NOT_IMPLEMENTED|Kernel not found|EPContext": "Name a provider that has this kernel with --provider, or upgrade.",
    "Failed to construct locale": "Install that locale.",
    "can't be converted to MLDataType|No corresponding Numpy type": "Cast to types that numpy has in the model.",
}
_ABSOLUTE_TOLERANCE = 1e-7  # that of ONNX's own tests


@dataclass
class Execution:
    """A graph's result, with the values that a comparison needs."""

    result: GraphRun
    cases: list[Case] = field(default_factory=list)
    """The cases that ran."""
    outputs: list[dict[str, Array]] = field(default_factory=list)
    """For each of those cases."""
    errors: list[tuple[Case, SessionError]] = field(default_factory=list)
    repeated: dict[str, Array] = field(default_factory=dict)
    """The outputs of the first case, run again. They differ if the model has random ops."""

    def add_problem(self, code: str, message: str, verdict: str | None = None, gate: str | None = None) -> None:
        self.result.problems.append(RunProblem(code, message, gate))
        if verdict == "fails":
            self.result.verdict = "fails"
        elif verdict and self.result.verdict == "runs":
            self.result.verdict = "unknown"


def execute(
    session: Session, graph: Graph, size: int, inputs: list[Case] | InputGenerator, settings: RunSettings
) -> Execution:
    """`inputs` are the cases to run, or what to make them with."""
    execution = Execution(GraphRun(graph.path, "runs", size=size))
    try:
        execution.result.load_ms = round(1000 * session.wait_until_loaded(), 1)
    except SessionError as error:
        _report_load_error(execution, error, graph)
        return execution
    try:
        if isinstance(inputs, InputGenerator):
            _run_generated(execution, session, graph, inputs)
        else:
            _run_cases(execution, session, graph, inputs)
        if execution.cases:
            _measure(execution, session, graph)
            _check_outputs(execution, settings.rough_tolerance if is_low_precision(graph) else settings.close_tolerance)
    except CannotGenerate as reason:
        execution.add_problem("no-inputs", f"Inputs cannot be made up, since {reason}. {_SUPPLY_INPUTS}", "unknown")
    except SessionError as error:
        if error.kind == "out-of-memory":
            advice = "Use a machine with more, or smaller inputs."
            execution.add_problem(error.kind, f"It ran out of memory: {error}. {advice}", "unknown")
        elif remedy := _remedy(error):
            execution.add_problem("unsupported", f"This machine cannot run it: {error}. {remedy}", "unknown")
        else:
            execution.add_problem(error.kind, f"It did not finish: {error}.", "fails", "runs")
    execution.result.peak_bytes = session.peak_bytes
    return execution


def _remedy(error: SessionError) -> str | None:
    return next((advice for pattern, advice in _LACKING.items() if re.search(pattern, error.text)), None)


def _report_load_error(execution: Execution, error: SessionError, graph: Graph) -> None:
    advice = _remedy(error)
    unregistered = re.search(r"No Op registered for (\w+)", error.text)
    if unregistered and schema_of(DEFAULT_DOMAIN, unregistered[1], graph.opsets.get(DEFAULT_DOMAIN)):
        advice = "Install a newer onnxruntime."
    if error.kind == "out-of-memory":
        execution.add_problem(
            error.kind, f"It ran out of memory as it loaded: {error}. Use a larger machine.", "unknown"
        )
    elif advice:
        execution.add_problem("unsupported", f"This machine cannot load it: {error}. {advice}", "unknown")
    else:
        execution.add_problem("does-not-load", f"It does not load: {error}.", "fails", "runs")


def _try_case(execution: Execution, session: Session, case: Case) -> SessionError | None:
    try:
        outputs, _ = session.run(case.feed)
    except SessionError as error:
        if error.kind != "raised" or (not execution.cases and _remedy(error)):
            raise
        execution.errors.append((case, error))
        return error
    execution.cases.append(case)
    execution.outputs.append({storable(name): as_array(value) for name, value in outputs.items()})
    return None


def _run_cases(execution: Execution, session: Session, graph: Graph, cases: list[Case]) -> None:
    for case in (case for case in cases if not case.is_trial):
        _try_case(execution, session, case)
    if execution.errors:
        case, error = execution.errors[0]
        execution.add_problem("raises", f"It raises on {case.label}: {error}.", "fails", "runs")
    else:
        _run_trials(execution, session, graph, [case for case in cases if case.is_trial])


def _run_trials(execution: Execution, session: Session, graph: Graph, trials: list[Case]) -> None:
    for case in trials:
        if error := _try_case(execution, session, case):
            # Many sound models take only certain lengths, and no signature can say which. Any batch should do.
            is_batch = case.varied_axis == batch_axis(graph.inputs)
            message = f"Its signature leaves {case.varied_axis} open, but it raises on {case.label}: {error}."
            execution.add_problem("fixed-axis", message, "fails" if is_batch else None)


def _run_generated(execution: Execution, session: Session, graph: Graph, generator: InputGenerator) -> None:
    if (sizes := _find_inputs(execution, session, generator)) is None:
        case, error = execution.errors[0]
        # Any floats of a fixed shape must do. Anything else may only have been guessed wrongly.
        if not generator.axes.free and all("float" in (value.dtype or "") for value in generator.inputs):
            execution.add_problem("raises", f"It raises on {case.label}: {error}.", "fails", "runs")
        else:
            execution.add_problem("no-inputs", f"It raises on {case.label}: {error}. {_SUPPLY_INPUTS}", "unknown")
        return
    execution.errors, label = [], _label(sizes)
    if generator.range:
        message = "It gives nothing usable on standard noise, so it ran on numbers from {:g} to {:g}."
        execution.add_problem("narrow-inputs", message.format(*generator.range))
    output_bytes = sum(array.nbytes for array in execution.outputs[0].values())
    for seed in range(1, _CASES_IF_SMALL if max(execution.result.size, output_bytes) < _SMALL_BYTES else _CASES):
        _try_case(execution, session, Case(label, generator.feed(sizes, seed)))
    if execution.errors:
        execution.add_problem("raises", f"It raises on some {label}: {execution.errors[0][1]}.")
    trials = []
    for name, axis in generator.axes.free.items():
        second = {name: axis.second_size(sizes[name])}
        trials.append(Case(_label(second), generator.feed(sizes | second, 0), varied_axis=name, is_trial=True))
    _run_trials(execution, session, graph, trials)


def _find_inputs(execution: Execution, session: Session, generator: InputGenerator) -> Sizes | None:
    """Runs the first case. Returns sizes that the model takes, and leaves the generator on a range that suits it."""
    attempts = {tuple(sizes.items()): sizes for sizes in map(generator.axes.attempt, range(ATTEMPTS))}
    fallback = None
    for generator.range in RANGES:
        for sizes in attempts.values():
            if not _try_case(execution, session, Case(_label(sizes), generator.feed(sizes, 0))):
                if all(map(_is_usable, execution.outputs[0].values())):
                    return sizes
                attempt = generator.range, sizes, execution.cases, execution.outputs
                fallback, execution.cases, execution.outputs = fallback or attempt, [], []
                break
    if not fallback:
        return None
    generator.range, sizes, execution.cases, execution.outputs = fallback
    return sizes


def _is_usable(array: Array) -> bool:
    """False if the inputs seem to be outside the model's domain: the output is empty, not finite, or has blown up."""
    return not is_float([array]) or bool((finite := array[np.isfinite(array)]).size and float(finite.max()) < _BLOWN_UP)


def _label(sizes: Sizes) -> str:
    chosen = ", ".join(f"{name}={size}" for name, size in sizes.items())
    return f"generated inputs with {chosen}" if chosen else "generated inputs"


def _measure(execution: Execution, session: Session, graph: Graph) -> None:
    feed, result = execution.cases[0].feed, execution.result
    timings = session.time(feed, 1)
    timings += session.time(feed, min(_MOST_TIMINGS, max(1, int(_TIMING_SECONDS / max(timings[0], 1e-6)))))
    outputs, seconds = session.run(feed)  # last, since a random op's first two runs can be equal
    execution.repeated = {storable(name): as_array(value) for name, value in outputs.items()}
    result.latency_ms = latency_of([*timings, seconds])
    result.input_shapes = {
        name: [len(value)] if isinstance(value, list | dict) else list(np.shape(value)) for name, value in feed.items()
    }
    containers = {value.name: value.type for value in graph.outputs if not value.dtype and "(" in value.type}
    for name, array in execution.outputs[0].items():
        dtype = containers.get(name) or ("string" if array.dtype.kind in "OU" else array.dtype.name)
        result.outputs.append(OutputShape(name, dtype, list(array.shape)))


def latency_of(seconds: list[float]) -> Latency:
    return Latency(*(float(f"{1000 * value:.4g}") for value in np.percentile(seconds, (50, 95))))


def _is_never_finite(arrays: list[Array]) -> bool:
    has_values = is_float(arrays) and any(array.size for array in arrays)
    return has_values and not any(np.isfinite(array).any() for array in arrays)


def _check_outputs(execution: Execution, tolerance: float) -> None:
    random = {
        name for name, first in execution.outputs[0].items() if not is_repeatable(first, execution.repeated[name])
    }
    for name in execution.outputs[0]:
        arrays = [outputs[name] for outputs in execution.outputs]
        if _is_never_finite(arrays):
            execution.add_problem("never-finite", f"The output {name} is never finite.", "fails", "runs")
        elif is_float(arrays) and any(np.isnan(array).any() for array in arrays):
            execution.add_problem("some-nan", f"The output {name} has some NaN.")
        if name in random and any(name in case.expected for case in execution.cases):
            execution.add_problem("random", f"The output {name} is random, so its expected values were not checked.")
    usual = [outputs for case, outputs in zip(execution.cases, execution.outputs, strict=True) if not case.is_trial]
    by_name = [[outputs[name] for outputs in usual] for name in execution.outputs[0]]
    floats = [arrays for arrays in by_name if is_float(arrays)]
    if execution.cases[0].feed and len(usual) > 1 and floats and all(map(is_constant, floats)):
        execution.add_problem("always-the-same", "It gives the same outputs for every input.")
    for case, outputs in zip(execution.cases, execution.outputs, strict=True):
        for name, expected in case.expected.items():
            if name not in random and (fault := _mismatch(name, as_array(expected), outputs.get(name), tolerance)):
                message = f"The output {name} is not the one that {case.label} expects: {fault}."
                execution.add_problem("wrong-output", message, "fails", "runs")


def _mismatch(name: str, expected: Array, actual: Array | None, tolerance: float) -> str | None:
    if actual is None:
        return "the model has no such output"
    if expected.dtype.name.startswith("float8") and actual.dtype == np.uint8:  # onnxruntime returns the bytes
        expected, actual = expected.astype(np.float32), actual.view(expected.dtype).astype(np.float32)
    comparison = compare_output(name, [expected], [actual])
    if comparison.note or not is_float([expected, actual]):
        return comparison.note or (None if comparison.top1 in (None, 1) else "some of its values differ")
    if new_non_finite([expected], [actual]) or new_non_finite([actual], [expected]):
        return "other values are NaN or infinite"
    if exceeds(comparison, tolerance) and (comparison.max_abs or 0) > _ABSOLUTE_TOLERANCE:
        return f"it is off by up to {comparison.max_abs:.3g}, and a relative L2 error of {tolerance:g} is allowed"
    return None
