"""The runs that were recorded with a version, for `show`, `log` and the version's page."""

from collections import Counter

from registry.records.run import GraphRun, Run
from registry.records.text import first_few, plural
from registry.records.versions import Version
from registry.report.document import Item, Section
from registry.report.run import cost_text, headline_section

_MOST_PROBLEMS = 3
_MOST_INPUTS = 3


def verdicts_text(run: Run) -> str:
    """Such as `fails`, or for several graphs `1 fails, 2 run`, with the worst first."""
    if len(run.graphs) == 1:
        return run.graphs[0].verdict
    counts = Counter[str](graph.verdict for graph in run.graphs)
    words = {"fails": ("fails", "fail"), "unknown": ("is unknown", "are unknown"), "runs": ("runs", "run")}
    return ", ".join(
        f"{plural(count, 'graph')} {singular if count == 1 else several}"
        for verdict, (singular, several) in words.items()
        if (count := counts[verdict])
    )


def graph_section(graph: GraphRun) -> Section:
    """The verdict, with the worst problems and the cost."""
    section = headline_section(graph.path, graph)
    problems = section.truncate(sorted(graph.problems, key=lambda problem: not problem.gate), _MOST_PROBLEMS)
    section.items = [Item("!" if problem.gate else "~", problem.message) for problem in problems]
    if graph.latency_ms:
        section.items.append(Item("", cost_text(graph)))
        shapes = [f"{name}[{','.join(map(str, shape))}]" for name, shape in graph.input_shapes.items()]
        if shapes:
            section.items.append(Item("", f"Timed on {first_few(shapes, _MOST_INPUTS)}."))
    return section


def older_text(version: Version) -> str:
    if not version.older_runs:
        return ""
    return f"`registry log {version.name}:{version.version}` has {plural(version.older_runs, 'older result')}."
