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
    report = Report(run.subject, f"{setup_text(run)}.", [], detail=detail)
    if len(run.graphs) > 1:
        report.parts.append(Part("", [side_by_side(run.graphs)]))
    for graph in run.graphs:
        report.parts.append(Part(graph.path if len(run.graphs) > 1 else "", run_sections(graph, detail)))
    return report


def setup_text(run: Run) -> str:
    return f"{run.runtime} with {run.provider}, on {run.machine}"


def headline_section(title: str, graph: GraphRun, inputs: str) -> Section:
    headline = {
        "runs": f"Runs on {inputs}.",
        "fails": "Fails.",
        "unknown": _unknown_text(graph),
    }
    return Section(title, headline[graph.verdict], _TONES[graph.verdict])


def _unknown_text(graph: GraphRun) -> str:
    return "Not run." if graph.is_skipped else "Unknown: it could not be run."


def run_sections(graph: GraphRun, detail: bool) -> list[Section]:
    sections = [headline_section("Run", graph, _INPUTS[graph.inputs])]
    sections[0].items = _problem_items(graph.problems, sections[0], detail, fails=graph.verdict == "fails")
    if graph.latency_ms:
        sections.append(Section("Cost", cost_text(graph)))
        for title, shapes in (
            ("Inputs", [(name, str(shape)) for name, shape in graph.input_shapes.items()]),
            (
                "Outputs",
                [
                    (output.name, output.dtype + ("" if "(" in output.dtype else str(output.shape)))
                    for output in graph.outputs
                ],
            ),
        ):
            section = Section(title, plural(len(shapes), title.lower().removesuffix("s")), columns=["name", "shape"])
            shown = section.truncate(shapes, None if detail else _MOST_OUTPUTS)
            section.rows = [[name, shape.replace(" ", "")] for name, shape in shown]
            sections.append(section)
    return sections


def cost_text(graph: GraphRun) -> str:
    assert graph.latency_ms
    latency = f"{_ms(graph.latency_ms.median)} median, {_ms(graph.latency_ms.p95)} p95"
    return f"{latency}; loads in {_ms(graph.load_ms or 0)}; {size_text(graph.peak_bytes or 0)} of memory at its peak."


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
        section = Section("Outputs", f"{_AGREES[comparison.change]}, on {inputs}.", "good")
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
    section = Section("Graphs", "Agreement is that of the worst output, with the largest graph of the same signature.")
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
    if not any(graph.agreement for graph in graphs):
        section.headline = "No two have the same signature, so none are compared."
        if any(graph.is_skipped for graph in graphs):
            section.headline = "Only ONNX graphs are run, and none are compared."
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
