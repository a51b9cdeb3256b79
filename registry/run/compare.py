"""`diff --run`: runs two versions on the same inputs, and holds the new one to what the kind of change explains."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from registry.diff.bundles import pair_graphs
from registry.diff.compare import compare
from registry.records.diff import Diff, GraphDiff
from registry.records.errors import BadInput
from registry.records.graph import FORMAT_NAMES, ONNX, Graph
from registry.records.run import Run, RunComparison, RunProblem, RunSettings
from registry.records.text import percent_text
from registry.run.adapt_inputs import shared_outputs
from registry.run.agreement import judge_outputs
from registry.run.change_kind import change_kind
from registry.run.divergence import ExecutedGraph, find_divergence
from registry.run.execute import Execution, latency_of
from registry.run.run import describe_run, run_graph, run_like, skipped_run
from registry.run.runnable import Runnable
from registry.run.session import Session, SessionError

_NOISE_MS = 0.1
_RETIMINGS = 9


def compare_by_running(old: Runnable, new: Runnable, settings: RunSettings, *, detail: bool) -> tuple[Diff, Run | None]:
    """Returns the diff with each graph's `run`, and the new version's own results."""
    pairs = pair_graphs(old.version.contents.graphs, new.version.contents.graphs)
    diff, session, comparisons = None, None, {}
    for index, (old_graph, new_graph) in enumerate(pairs):
        if not new_graph:
            continue
        if new_graph.format != ONNX:
            result = skipped_run(new, new_graph)
            comparisons[index] = RunComparison(result.inputs, result.problems, result)
            continue
        with ExitStack() as stack:
            session = stack.enter_context(closing(new.start(new_graph, settings)))
            old_session = None
            if old_graph and old_graph.format == ONNX:
                old_session = stack.enter_context(closing(old.start(old_graph, settings)))
            diff = diff or compare(old.version, new.version)  # while the first pair loads
            if old_graph and old_session:
                loaded = _LoadedGraph(old, old_graph, old_session), _LoadedGraph(new, new_graph, session)
                comparison = _compare_graphs(*loaded, diff.graphs[index], settings, detail=detail)
            else:
                result = run_graph(new, new_graph, session, new.samples(new_graph, settings), settings).result
                comparison = RunComparison(result.inputs, [*result.problems], result)
                if old_graph:
                    cause = f"running covers ONNX only, and the baseline is {FORMAT_NAMES[old_graph.format]}"
                    comparison.problems.append(RunProblem("not-compared", f"The outputs were not compared: {cause}."))
        comparisons[index] = comparison
    diff = diff or compare(old.version, new.version)
    for index, comparison in comparisons.items():
        diff.graphs[index].run = comparison
    results = [comparison.new for comparison in comparisons.values()]
    return diff, describe_run(new.version.label, session, results) if results else None


class _LoadedGraph(NamedTuple):
    subject: Runnable
    graph: Graph
    session: Session


def _compare_graphs(
    old: _LoadedGraph, new: _LoadedGraph, diff: GraphDiff, settings: RunSettings, *, detail: bool
) -> RunComparison:
    before, after = _run_both(old, new, settings)
    comparison = RunComparison(after.result.inputs, list(_problems(before, after)), after.result, before.result)
    comparison.change = change_kind(diff, old.graph, new.graph)
    if not (outputs := shared_outputs(before, after)):
        if before.cases and after.cases:
            message = "The two have different inputs or outputs, so their outputs were not compared."
            comparison.problems.append(RunProblem("not-compared", message))
        return comparison
    comparison.outputs, problems = judge_outputs(outputs, before, after, comparison.change, settings)
    comparison.problems += problems
    if before.result.latency_ms and after.result.latency_ms:
        _compare_latency(comparison, (old.session, before), (new.session, after), settings.max_slowdown)
    if detail:
        old.session.close()  # the search loads both again
        new.session.close()
        graphs = ExecutedGraph(old.subject, old.graph, before), ExecutedGraph(new.subject, new.graph, after)
        try:
            comparison.diverges_at = find_divergence(*graphs, comparison, settings)
        except SessionError as error:
            comparison.problems.append(RunProblem("no-detail", f"The inner values could not be compared: {error}."))
    return comparison


def _run_both(old: _LoadedGraph, new: _LoadedGraph, settings: RunSettings) -> tuple[Execution, Execution]:
    """The inputs are the new model's samples, or else the baseline's, or else generated for the baseline."""
    samples = new.subject.samples(new.graph, settings)
    for side in (old, new):  # or the first would be timed while the second still loads
        with suppress(SessionError):  # its run reports that
            side.session.wait_until_loaded()
    if samples:
        after = run_graph(*new, samples, settings)
        ran = {case.key for case in after.cases}
        offered = [case for case in samples if not case.is_trial or case.key in ran]
        return run_like(Execution(after.result, offered, errors=after.errors), new.graph, *old, settings), after
    with suppress(BadInput):  # a stored baseline cannot be mended, so its bad samples must not stop every diff
        samples = old.subject.samples(old.graph, settings)
    before = run_graph(*old, samples, settings)
    return before, run_like(before, old.graph, *new, settings)


def _problems(before: Execution, after: Execution) -> Iterator[RunProblem]:
    """Being unknown or refusing a second size fails only if the baseline does better. So does being never finite."""
    taken, refused = {case.key for case in before.cases}, [case for case, _ in after.errors if case.is_trial]
    for problem in after.result.problems:
        is_unknown = after.result.verdict == "unknown" and problem.code in ("unsupported", "no-inputs", "out-of-memory")
        if (is_unknown and before.cases) or (
            problem.code == "fixed-axis" and any(case.key in taken for case in refused)
        ):
            yield RunProblem(problem.code, f"{problem.message} The baseline does run here.", "runs")
        elif problem.code == "never-finite" and problem in before.result.problems:
            yield RunProblem(problem.code, f"{problem.message} Nor is the baseline's.")
        elif problem.code != "always-the-same" or not before.cases:  # a comparison says that of each output
            yield problem
    if after.cases and not before.cases:
        cause = before.result.problems[0].message
        yield RunProblem("not-compared", f"The outputs were not compared, as the baseline does not run. {cause}")


def _compare_latency(
    comparison: RunComparison, old: tuple[Session, Execution], new: tuple[Session, Execution], max_slowdown: float
) -> None:
    def medians() -> list[float]:
        return [execution.result.latency_ms.median for _, execution in (old, new) if execution.result.latency_ms]

    def is_slower(before: float, after: float) -> bool:
        return after > before * (1 + max_slowdown / 100) + _NOISE_MS

    if old[1].cases[0].key is not new[1].cases[0].key:  # they were timed on different sizes
        return
    before, after = medians()
    # Another program may have held one of them up, so a surprise is timed again, in turns.
    if is_slower(before, after) or (is_slower(after, before) and comparison.change != "precision"):
        timings: tuple[list[float], list[float]] = [], []
        with suppress(SessionError):  # then the first timings stand
            for _ in range(_RETIMINGS):
                for (session, execution), seconds in zip((old, new), timings, strict=True):
                    seconds += session.time(execution.cases[0].feed, 1)
            for (_, execution), seconds in zip((old, new), timings, strict=True):
                execution.result.latency_ms = latency_of(seconds)
    before, after = medians()
    comparison.latency_ratio = round(after / before, 3)
    if is_slower(before, after):
        message = f"It takes {percent_text(after / before - 1)} longer ({before:.3g} → {after:.3g} ms)"
        comparison.problems.append(RunProblem("slower", f"{message}, and {max_slowdown:g}% is allowed.", "slower"))
