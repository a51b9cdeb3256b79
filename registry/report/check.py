"""The report of a check: whether a model loads on each target, and if not, why and what to do."""

from registry.compat.targets import builtin
from registry.records.targets import Check, Checked, Problem, releases_text
from registry.records.text import first_few, plural
from registry.report.document import Item, Part, Report, Section


def check_report(check: Check, *, detail: bool = False) -> Report:
    summary = (
        f"Loads on {releases_text(check.loads_on, builtin.names())}."
        if check.loads_on
        else "No onnxruntime release is known to load it."
    )
    if check.loads_on and check.unchecked_ops:
        summary = (
            f"{summary.removesuffix('.')}, as far as checked: onnx has no schema for {first_few(check.unchecked_ops)},"
            " so the attributes and shapes there are not validated. Use `registry run` to be sure."
        )
    return Report(check.subject, summary, [Part("", [verdict_section(checked, detail) for checked in check.targets])])


def verdict_section(checked: Checked, detail: bool) -> Section:
    if checked.verdict == "loads":
        text = "ops listed, which says nothing of types or attributes" if checked.basis == "ops listed" else "loads"
        return Section("Runtime", f"{checked.target}: {text}.", "good")
    section = Section(
        "Runtime", f"{checked.target}: {checked.verdict}.", "bad" if checked.verdict == "fails" else "warn"
    )
    several_graphs = len({problem.graph for problem in checked.problems}) > 1
    for problem in section.truncate(checked.problems, None if detail else 8):
        prefix = f"{problem.graph}: " if several_graphs else ""
        section.items.append(Item("!" if problem.certain else "~", prefix + problem.message + _location_text(problem)))
        section.items.append(Item("", f"  {problem.advice}"))
    return section


def _location_text(problem: Problem) -> str:
    if not problem.node:
        return ""
    if problem.count > 1:
        return f" ({plural(problem.count, 'node' if problem.op else 'place')}, such as {problem.node})"
    return f" (at {problem.node})"
