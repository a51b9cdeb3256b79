"""A reviewed model's verdict in one line: whether it is safe to ship, and why."""

import math
import re
from collections.abc import Iterator

from registry.records.ci import Reviewed
from registry.records.run import RunComparison
from registry.records.targets import TABLE, Checked
from registry.records.text import first_few, metric_text
from registry.report.document import Section
from registry.report.run import has_equal_outputs

_CAUSES = {"same-weights": "rounding", "precision": "a lower precision", "fine-tuned": "light training"}
_SHORT_CAUSES = {
    "breaking": "it breaks callers",
    "interface": "its inputs or outputs changed",
    "target": "a target runtime does not load it",
}
_NOTABLE_CHANGE = 0.1  # of a metric, in either direction: nothing says which way is better
_MOST_CHARS = 160  # of one cause; the model's own report has the rest


def verdict_line(model: Reviewed) -> Section:
    """Says "safe to ship" only of a model that ran, agreed with its baseline, and has no known fault."""
    if model.error:
        return Section(model.name, f"Could not be checked: {_clause(model.error.message)}.", "bad")
    if model.status == "already-recorded":
        return Section(model.name, f"Recorded for this commit before, as version {model.version}. Not checked again.")
    if failed := [gate for gate in model.gates if not gate.accepted]:
        causes = (f"{_SHORT_CAUSES.get(gate.gate) or _clause(gate.message)} ({gate.gate})" for gate in failed)
        return Section(model.name, f"Not safe to ship: {'; '.join(causes)}.", "bad")
    if reservations := list(_reservations(model)):
        return Section(model.name, f"Passed the gates, but {'; '.join(reservations)}.", "warn")
    comparisons = _comparisons(model)
    cause = next(text for change, text in reversed(_CAUSES.items()) if change in {run.change for run in comparisons})
    outputs = f"differ from those of {model.baseline} by no more than {cause} explains"
    if all(map(has_equal_outputs, comparisons)):
        outputs = f"equal those of {model.baseline}"
    reasons = f"it runs, no caller breaks, and its outputs {outputs}"
    return Section(model.name, f"Safe to ship: {reasons}.", "good")


def _reservations(model: Reviewed) -> Iterator[str]:
    """What was not checked, and what is wrong although no gate stopped it."""
    failed = {gate.gate for gate in model.gates}
    if accepted := [gate.gate for gate in model.gates if gate.accept or not gate.accepted_in]:
        yield f"only by accepting {first_few(accepted, 8)}"
    for gate in (gate for gate in model.gates if gate.gate not in accepted and gate.gate != "files"):
        yield f"it still has the change that was accepted in {first_few(gate.accepted_in)} ({gate.gate})"
    if any(notice.code == "invalid-graph" for notice in model.warnings):
        yield "its graph is invalid"
    if model.diff and "breaking" in model.diff.changes and "breaking" not in failed:
        yield "it breaks callers"
    for target in model.check.targets if model.check and "target" not in failed else ():
        if target.verdict != "loads":
            yield _target_text(target)
    for key, old in model.diff.old.metrics.items() if model.diff else ():
        if not math.isclose(old, new := model.metrics.get(key, old), rel_tol=_NOTABLE_CHANGE):
            yield f"its {key} went from {metric_text(old, [new])} to {metric_text(new, [old])}"
    if not model.run:
        yield "it was not run, so it is not known to work"
        return
    if skipped := [graph.path for graph in model.run.graphs if graph.is_skipped]:
        yield f"{first_few(skipped)} {'were' if skipped[1:] else 'was'} not run, since running covers ONNX only"
    if model.run.is_skipped:
        return
    comparisons = [run for run in _comparisons(model) if not run.new.is_skipped]
    ungated = {problem.gate for run in comparisons for problem in run.problems} - failed
    not_running = [graph for graph in model.run.graphs if graph.verdict != "runs" and not graph.is_skipped]
    if unknown := [graph for graph in not_running if graph.verdict == "unknown"]:
        yield f"it could not be run here: {_clause(unknown[0].problems[0].message)}"
    elif not_running or "runs" in ungated:
        yield "it fails when it is run"
    elif any(problem.code == "always-the-same" for graph in model.run.graphs for problem in graph.problems):
        yield "it gives the same outputs for every input"
    elif not comparisons:
        yield "there is no baseline to compare its outputs with"
    elif "outputs" in ungated:
        yield f"its outputs disagree with those of {model.baseline}"
    elif not all(run.outputs for run in comparisons):
        yield f"not every graph's outputs could be compared with those of {model.baseline}"
    elif "outputs" in failed:
        return
    elif any(run.change not in _CAUSES for run in comparisons):
        yield "it was trained afresh, so it is known only to run"
    elif any(run.has_moved_far for run in comparisons):
        yield f"its outputs moved far from those of {model.baseline}, so only its metrics can vouch for it"
    elif any(output.note for run in comparisons for output in run.outputs):
        yield f"not every output could be compared value by value with that of {model.baseline}"


def _target_text(target: Checked) -> str:
    if target.verdict == "fails":
        return f"it does not load in {target.target}"
    if any(problem.code == "not-onnx" for problem in target.problems):
        return f"it was not checked for {target.target}"
    if target.basis == TABLE and not target.problems:
        return f"it was checked for {target.target} only against a table"
    return f"it may not load in {target.target}"


def _comparisons(model: Reviewed) -> list[RunComparison]:
    return [graph.run for graph in model.diff.graphs if graph.run] if model.diff else []


def _clause(text: str) -> str:
    """A message as a part of a sentence."""
    text = re.sub(r"^(The|It|Its)\b", lambda word: word[0].lower(), text.partition("\n")[0].removesuffix("."))
    return text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}…"
