"""The report of a `registry ci` run."""

import os
import shlex
from collections import Counter
from itertools import accumulate

from registry.records.ci import Review, Reviewed
from registry.records.text import first_few, plural
from registry.report.check import check_sections
from registry.report.diff import diff_report
from registry.report.document import Item, Part, Report, Section
from registry.report.markdown import section_markdown, to_markdown
from registry.report.metrics import metrics_section
from registry.report.run import run_parts
from registry.report.verdict import verdict_line

# These gates' causes have a section of their own.
_GATE_SECTIONS = {
    "breaking": "Callers",
    "interface": "Callers",
    "target": "Runtime",
    "runs": "Run",
    "outputs": "Outputs",
}


def review_reports(review: Review) -> list[Report]:
    """Returns an overview with a line for each model, then a report for each, with failures and errors first."""
    models = sorted(review.models, key=lambda model: model.status not in ("failed", "error"))
    counts = Counter(model.status.replace("-", " ") for model in models)
    summary = ", ".join(
        plural(count, status) if status == "error" else f"{count:,} {status}" for status, count in counts.items()
    )
    passed = [model for model in models if model.status in ("passed", "recorded")]
    for extent, count in Counter(_run_extent(model) for model in passed if not _has_run(model)).items():
        summary += f"; {count:,} of them not {extent}"
    mode = "Recording" if review.recording else "Only reporting"
    overview = Report(
        f"ONNX models: {'passed' if review.passed else 'failed'}", f"{mode}, since {review.reason}. {summary}.", []
    )
    overview.parts.append(Part("", [verdict_line(model) for model in models]))
    if copies := dict.fromkeys(review.left_out_models):
        advice = "Name one to check it, or use --bundle to keep them in one version with the ONNX model."
        text = f"Models in other formats: {first_few(copies, 5)}. {advice}"
        overview.parts.append(Part("", [Section("Left out", text, "warn")]))
    if others := [path for path in review.left_out if path not in copies]:
        overview.parts.append(Part("", [_left_out_section(others)]))
    return [overview, *(_model_report(model, review.without_registry) for model in models)]


def review_markdown(review: Review, most_bytes: int) -> str:
    """Verdicts come before reports, so that reports are cut first."""
    overview, *reports = review_reports(review)
    verdicts, *others = overview.parts
    blocks = [
        to_markdown(Report(overview.title, overview.summary, [])),
        *(section_markdown(section) for part in (verdicts, *others) for section in part.sections),
        *(to_markdown(report, 3) for report in reports),
    ]
    kept = sum(size <= most_bytes for size in accumulate(len(block.encode()) + 1 for block in blocks))
    if cut := min(len(blocks) - kept, len(reports)):
        verdicts_too = " and some verdicts" if kept <= len(verdicts.sections) else ""
        blocks[kept:] = [f"…and {cut:,} more reports{verdicts_too}, which are in the job's log.\n"]
    return "\n".join(blocks)


def _has_run(model: Reviewed) -> bool:
    return model.run is not None and all(graph.verdict != "unknown" for graph in model.run.graphs)


def _run_extent(model: Reviewed) -> str:
    """What a model that has not run lacks."""
    return "run in full" if model.run and any(graph.verdict != "unknown" for graph in model.run.graphs) else "run"


def _left_out_section(paths: list[str]) -> Section:
    # Hidden files and skipped folders, which end in a slash, stay out of a bundle too.
    keepable = dict.fromkeys(path for path in paths if os.path.basename(path)[:1] not in ("", "."))
    names = first_few(keepable | dict.fromkeys(paths), 5)
    if len(paths) > 5:
        names += " (--json lists them)"
    if not keepable:
        return Section("Left out", f"{names}.")
    advice = "--bundle FOLDER... keeps each model's own files, and --attach FILE keeps one with every model."
    return Section("Left out", f"{names}. {advice}", "warn")


def _model_report(model: Reviewed, without_registry: bool) -> Report:
    source = f"From {model.path}"  # at the start of a line, a file's name could be Markdown's > or -
    if model.error:
        return Report(model.name, f"{source}.", [Part("", [Section("Error", model.error.message, "bad")])])
    ref, diff = f"{model.name}:{model.version}", diff_report(model.diff) if model.diff else None
    if model.status == "already-recorded":
        return Report(model.name, f"{source}, and recorded for this commit before, as {ref}. Nothing changed.", [])
    passed = "Passed" if _has_run(model) else f"Passed without being {_run_extent(model)}"
    if model.status == "failed":
        gates = Section("Gates", "Failed, and not recorded.", "bad")
    else:
        recorded = f", and recorded as {ref}" if model.status == "recorded" else ""
        gates = Section("Gates", f"{passed}{recorded}.", "good" if _has_run(model) else "warn")
    for gate in model.gates:
        note = "if it is intended, add " + " ".join(f"--accept {shlex.quote(value)}" for value in gate.accept)
        if gate.accepted:
            note = f"accepted in {', '.join(gate.accepted_in)}" if gate.accepted_in else "accepted"
        section = "Outputs" if diff and gate.gate == "runs" else _GATE_SECTIONS.get(gate.gate)
        cause = f"see {section}" if section else gate.message
        gates.items.append(Item("~" if gate.accepted else "!", f"{gate.gate}: {cause} ({note})"))
    runtimes = check_sections(model.check, False) if model.check else []
    if not any(gate.gate == "target" for gate in model.gates):
        for runtime in (section for section in runtimes if section.tone == "bad"):
            runtime.headline += " The target gate is off, so this does not stop it."
            runtime.tone = "warn"
    alone = "No baseline could be fetched." if without_registry else "It is new: there is no baseline."
    summary = f"{source}, against {model.baseline}. {diff.summary}" if diff else f"{source}. {alone}"
    metrics = None if diff else metrics_section(None, model.metrics)
    warnings = [Section("Warning", notice.message, "warn") for notice in model.warnings]
    parts = [Part("", [*warnings, gates, *filter(None, [metrics]), *runtimes])]
    if diff:
        parts += diff.parts
        if any(runtime.items for runtime in runtimes):  # a target's section already says why it does not load
            for lost in (lost for part in diff.parts for lost in part.sections if lost.title == "Runtimes"):
                lost.items = []
    elif model.run:
        parts += run_parts(model.run, False, shapes=False)
    return Report(model.name, summary, parts, diff.sides if diff else [], hint="--json lists them")
