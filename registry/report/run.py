"""The report of a run, and the section of a diff that compares outputs."""

from collections.abc import Iterable

from registry.records.run import GraphRun, OutputComparison, Run, RunComparison, RunProblem
from registry.records.text import first_few, number_text, percent_text, plural
from registry.records.units import size_text
from registry.report.document import Item, Part, Report, Section, Tone

_MOST_OUTPUTS = 8
_TONES: dict[str, Tone] = {"runs": "good", "fails": "bad", "unknown": "warn"}
_INPUTS = {"samples": "the samples", "generated": "generated inputs"}
_RULES = {
    "same-weights": "The weights show no sign of training, so the outputs must agree closely.",
    "precision": "The weights show no sign of training, and have a low precision, so the outputs must agree roughly.",
    "fine-tuned": "The weights changed, as in training, so the outputs may move, but not be inverted.",
    "retrained": "The model was trained afresh, so its outputs are not held to the baseline's.",
}
_AGREES = {
    "same-weights": "The outputs agree closely",
    "precision": "The outputs agree as a lower precision allows",
    "fine-tuned": "The outputs stay close",
    "retrained": "It runs",
}


def run_report(run: Run, *, detail: bool = False) -> Report:
    return Report(run.subject, f"{setup_text(run)}.", run_parts(run, detail, shapes=True), detail=detail)


def run_parts(run: Run, detail: bool, *, shapes: bool) -> list[Part]:
    """A bundle starts with a table, which says all that there is to say of a graph that was not run."""
    if len(run.graphs) == 1:
        return [Part("", _run_sections(run.graphs[0], detail, shapes))]
    parts = (Part(graph.path, _run_sections(graph, detail, shapes)) for graph in run.graphs if not graph.is_skipped)
    return [Part("", [side_by_side(run.graphs)]), *parts]


def setup_text(run: Run) -> str:
    return f"{run.runtime} with {run.provider}, on {run.machine}"


def headline_section(title: str, graph: GraphRun) -> Section:
    headline = {
        "runs": f"Runs on {_INPUTS[graph.inputs]}.",
        "fails": "Fails.",
        "unknown": _unknown_text(graph),
    }
    return Section(title, headline[graph.verdict], _TONES[graph.verdict])


def _unknown_text(graph: GraphRun) -> str:
    return "Not run." if graph.is_skipped else "Unknown: it could not be run."


def _run_sections(graph: GraphRun, detail: bool, shapes: bool) -> list[Section]:
    verdict = headline_section("Run", graph)
    verdict.items = _problem_items(graph.problems, verdict, detail, fails=graph.verdict == "fails")
    if not graph.latency_ms:
        return [verdict]
    sections = [verdict, Section("Cost", cost_text(graph))]
    if shapes:
        inputs = [(name, str(shape)) for name, shape in graph.input_shapes.items()]
        outputs = [(out.name, out.dtype + ("" if "(" in out.dtype else str(out.shape))) for out in graph.outputs]
        sections += _shapes_section("input", inputs, detail), _shapes_section("output", outputs, detail)
    return sections


def _shapes_section(noun: str, shapes: list[tuple[str, str]], detail: bool) -> Section:
    section = Section(f"{noun.title()}s", plural(len(shapes), noun), columns=["name", "shape"])
    shown = section.truncate(shapes, None if detail else _MOST_OUTPUTS)
    section.rows = [[name, shape.replace(" ", "")] for name, shape in shown]
    return section


def cost_text(graph: GraphRun) -> str:
    assert graph.latency_ms
    latency = f"{_ms(graph.latency_ms.median)} median, {_ms(graph.latency_ms.p95)} p95"
    return f"{latency}; loads in {_ms(graph.load_ms or 0)}; {size_text(graph.peak_bytes or 0)} of memory at its peak."


def has_equal_outputs(comparison: RunComparison) -> bool:
    return all(not output.max_abs and output.top1 in (None, 1) for output in comparison.outputs)


def comparison_section(comparison: RunComparison, detail: bool) -> Section:
    failing = any(problem.gate in ("runs", "outputs") for problem in comparison.problems)
    inputs = _INPUTS[comparison.inputs]
    if failing:
        section = Section("Outputs", f"Wrong on {inputs}." if comparison.outputs else "It does not work.", "bad")
    elif noted := [output.name for output in comparison.outputs if output.note]:
        section = Section(
            "Outputs", f"It runs on {inputs}, but {first_few(noted)} could not be fully compared.", "warn"
        )
    elif comparison.has_moved_far:
        section = Section("Outputs", f"The outputs moved far, on {inputs}. Only an evaluation can judge them.", "warn")
    elif comparison.outputs and comparison.change:
        agrees = "The outputs are equal" if has_equal_outputs(comparison) else _AGREES[comparison.change]
        section = Section("Outputs", f"{agrees}, on {inputs}.", "good")
    elif comparison.new.latency_ms:
        section = Section("Outputs", f"It runs on {inputs}, and was compared with nothing.", "warn")
    else:
        section = Section("Outputs", _unknown_text(comparison.new), "warn")
    remarks = [problem for problem in comparison.problems if problem.gate != "slower"]
    section.items = _problem_items(remarks, section, detail, fails=False)
    if comparison.outputs and comparison.change and (failing or comparison.change in ("fine-tuned", "retrained")):
        section.items.append(Item("", _RULES[comparison.change]))
    if node := comparison.diverges_at:
        names = node.old if node.old == node.new else f"{node.old} (now {node.new})"
        error = "" if node.relative_l2 is None else f", by a relative L2 error of {node.relative_l2:.2g}"
        section.items.append(Item("~", f"The two first differ at the node {names}{error}."))
    if comparison.latency_ratio and comparison.old and comparison.old.latency_ms and comparison.new.latency_ms:
        before, after = (_ms(latency.median) for latency in (comparison.old.latency_ms, comparison.new.latency_ms))
        section.items.append(Item("", f"Latency {before} → {after}, {comparison.latency_ratio:.2f} times."))
    section.columns = ["output", ">max abs", ">relative L2", ">cosine", ">top-1", "note"]
    shown = section.truncate(_worst_first(comparison.outputs), None if detail else _MOST_OUTPUTS)
    section.rows = [[output.name, number_text(output.max_abs), *_figures(output), output.note] for output in shown]
    return section


def _problem_items(problems: list[RunProblem], section: Section, detail: bool, *, fails: bool) -> list[Item]:
    ordered = sorted(problems, key=lambda problem: not problem.gate)
    return [
        Item("!" if problem.gate or fails else "~", problem.message)
        for problem in section.truncate(ordered, None if detail else _MOST_OUTPUTS)
    ]


def side_by_side(graphs: list[GraphRun]) -> Section:
    headline = "No two ran on the same inputs, so none are compared."
    if any(graph.agreement for graph in graphs):
        headline = "Agreement is that of the worst output, with the largest graph of the same signature."
    if any(graph.is_skipped for graph in graphs):
        headline = f"Running covers ONNX only. {headline}"
    section = Section("Runs", headline)
    section.columns = [
        "graph",
        "verdict",
        ">size",
        ">latency",
        ">memory",
        ">relative L2",
        ">cosine",
        ">top-1",
        "against",
    ]
    for graph in graphs:
        latency = _ms(graph.latency_ms.median) if graph.latency_ms else ""
        row = [
            graph.path,
            "not run" if graph.is_skipped else graph.verdict,
            size_text(graph.size),
            latency,
            size_text(graph.peak_bytes) if graph.peak_bytes else "",
        ]
        agreement = graph.agreement
        section.rows.append(
            row + ([*_figures(_worst_first(agreement.outputs)[0]), agreement.reference] if agreement else [""] * 4)
        )
    return section


def _worst_first(outputs: Iterable[OutputComparison]) -> list[OutputComparison]:
    return sorted(outputs, key=lambda output: (not output.note, -(output.relative_l2 or 0), output.top1 or 0))


def _figures(output: OutputComparison) -> list[str]:
    return [
        "" if output.relative_l2 is None else f"{output.relative_l2:.2g}",
        "" if output.cosine is None else f"{output.cosine:.4f}",
        "" if output.top1 is None else percent_text(output.top1),
    ]


def _ms(value: float) -> str:
    return f"{value / 1000:.3g} s" if value >= 1000 else f"{value:.3g} ms"
