"""The report of a check: whether a model loads on each target, and if not, why and what to do."""

from collections.abc import Iterator

from registry.compat.check import not_onnx_text
from registry.compat.targets import builtin
from registry.records.graph import FORMAT_NAMES, ONNX
from registry.records.targets import DYNAMIC, TABLE, Check, Checked, GraphChecked, Placement, Problem, releases_text
from registry.records.text import first_few, plural
from registry.report.document import Item, Part, Report, Section


def check_report(check: Check, *, detail: bool = False) -> Report:
    if check.has_no_onnx:
        return Report(check.subject, f"Not checked: {not_onnx_text(graph.format for graph in check.graphs)}.", [])
    return Report(check.subject, _summary(check), [Part("", check_sections(check, detail))])


def check_sections(check: Check, detail: bool) -> list[Section]:
    """Returns a section for each target. In a bundle, they follow one that names the graphs."""
    is_bundle = len(check.graphs) > 1
    sections = [verdict_section(checked, detail, of_bundle=is_bundle) for checked in check.targets]
    return [_graphs_section(check), *sections] if is_bundle else sections


def _summary(check: Check) -> str:
    count = sum(graph.format == ONNX for graph in check.graphs)
    if not check.loads_on:
        subject = "it" if len(check.graphs) < 2 else "all its ONNX graphs" if count > 1 else "its ONNX graph"
        summary = f"No onnxruntime release is known to load {subject}."
    else:
        start = "Loads" if len(check.graphs) < 2 else "Every ONNX graph loads" if count > 1 else "Its ONNX graph loads"
        summary = f"{start} on {releases_text(check.loads_on, builtin.names())}."
    if check.unchecked_ops and (check.loads_on or any(graph.loads_on for graph in check.graphs)):
        start = f"{summary.removesuffix('.')}," if check.loads_on else f"{summary} Some load,"
        summary = (
            f"{start} as far as checked: onnx has no schema for {first_few(check.unchecked_ops)},"
            " so the attributes and shapes there are not validated. Use `registry run` to be sure."
        )
    return summary


def _graphs_section(check: Check) -> Section:
    others = sum(graph.format != ONNX for graph in check.graphs)
    headline = f"{len(check.graphs) - others} of {len(check.graphs)} checked"
    section = Section("Graphs", f"{headline}: the check covers ONNX only." if others else f"{headline}.")
    for graph in check.graphs:
        if graph.format != ONNX:
            section.items.append(Item("~", f"{graph.path}: not checked, since it is {FORMAT_NAMES[graph.format]}"))
        elif graph.loads_on:
            section.items.append(Item("", f"{graph.path}: {releases_text(graph.loads_on, builtin.names())}"))
        else:
            section.items.append(Item("~", f"{graph.path}: no onnxruntime release is known to load it"))
    return section


def verdict_section(checked: Checked, detail: bool, *, of_bundle: bool = False) -> Section:
    several = len(checked.graphs) > 1
    which = f" for {checked.graphs[0].path}" if of_bundle and len(checked.graphs) == 1 else ""
    section = Section("Runtime", f"{checked.target}: {_headline(checked)}{which}.")
    if checked.verdict == "loads":
        section.tone = "good"
        return section
    if checked.verdict == "fails":
        section.tone = "bad"
    elif checked.problems or any(graph.placement and graph.placement.on_cpu for graph in checked.graphs):
        section.tone = "warn"
    if not several:
        section.items += _problem_items(section, checked.problems, detail)
    for graph in checked.graphs:
        items: list[Item] = []
        if several:
            sign = {"loads": "", "unknown": "~", "fails": "!"}[graph.verdict]
            section.items.append(Item(sign, f"{graph.path}: {_graph_text(graph, checked)}"))
            problems = [problem for problem in checked.problems if problem.graph == graph.path]
            items += _problem_items(section, problems, detail)
        if graph.placement and graph.verdict != "fails":
            items += _placement_items(section, graph.placement, detail)
        section.items += [Item("", f"  {item.text}") for item in items] if several else items
    if checked.basis == TABLE and checked.graphs:
        section.items.append(Item("", f"An estimate for {checked.about}. Nothing was loaded."))
    return section


def _headline(checked: Checked) -> str:
    if len(checked.graphs) < 2:
        return _graph_text(checked.graphs[0] if checked.graphs else GraphChecked("", checked.verdict), checked)
    total = plural(len(checked.graphs), "graph")
    if checked.verdict == "loads":
        return f"{_graph_text(checked.graphs[0], checked)} ({total})"
    if checked.verdict == "unknown" and checked.basis == TABLE:
        return f"by its table, for {total}"
    return f"{checked.verdict} for {sum(graph.verdict == checked.verdict for graph in checked.graphs)} of {total}"


def _graph_text(graph: GraphChecked, checked: Checked) -> str:
    if graph.verdict == "loads":
        return "ops listed, which says nothing of types or attributes" if checked.basis == "ops listed" else "loads"
    if graph.verdict == "fails" or not (placement := graph.placement):
        uncounted = checked.basis == TABLE and checked.graphs and graph.verdict != "fails"
        return "not known to fail; the nodes that fall back were not counted" if uncounted else graph.verdict
    nodes, pieces = plural(placement.nodes, "node"), plural(placement.pieces, "piece")
    if placement.nodes and not placement.pieces:
        return f"everything falls back to the CPU ({nodes})"
    if not placement.on_cpu:
        return f"no node falls back to the CPU ({nodes}, in {pieces})"
    verb = "falls" if placement.on_cpu == 1 else "fall"
    return f"{placement.on_cpu:,} of {nodes} {verb} back to the CPU, and the rest is in {pieces}"


def _problem_items(section: Section, problems: list[Problem], detail: bool) -> Iterator[Item]:
    for problem in section.truncate(problems, None if detail else 8):
        yield Item("!" if problem.certain else "~", problem.message + _location_text(problem))
        yield Item("", f"  {problem.advice}")


def _placement_items(section: Section, placement: Placement, detail: bool) -> Iterator[Item]:
    if dynamic := [name for fallback in placement.fallbacks if fallback.reason == DYNAMIC for name in fallback.nodes]:
        yield Item("~", f"it takes only fixed shapes, and these are not ({_nodes_text(dynamic, detail)})")
        yield Item("", "  fix the shapes of the model's inputs, and check again")
    others = [fallback for fallback in placement.fallbacks if fallback.reason != DYNAMIC]
    for fallback in section.truncate(others, None if detail else 8):
        yield Item("~", f"{fallback.op}: {fallback.reason} ({_nodes_text(fallback.nodes, detail)})")
    if detail:
        yield from (Item("", f"not checked for {op}: {text}") for op, text in placement.conditions.items())
    elif placement.conditions:
        yield Item("", f"The table's conditions on {first_few(placement.conditions)} were not checked; see --detail.")


def _nodes_text(names: list[str], detail: bool) -> str:
    if detail or len(names) == 1:
        return f"at {', '.join(names)}"
    return f"{plural(len(names), 'node')}, such as {names[0]}"


def _location_text(problem: Problem) -> str:
    if not problem.node:
        return ""
    if problem.count > 1:
        return f" ({plural(problem.count, 'node' if problem.op else 'place')}, such as {problem.node})"
    return f" (at {problem.node})"
