"""The report of a `registry ci` run."""

import os
from collections import Counter

from registry.records.ci import Review, Reviewed
from registry.records.text import first_few, plural
from registry.report.check import verdict_section
from registry.report.diff import diff_report
from registry.report.document import Item, Part, Report, Section
from registry.report.markdown import to_markdown

# These gates' causes have a section of their own.
_GATE_SECTIONS = {"breaking": "Callers", "interface": "Callers", "target": "Runtime"}


def review_reports(review: Review) -> list[Report]:
    """Returns an overview, then a report for each model, with failures and errors first."""
    counts = Counter(model.status.replace("-", " ") for model in review.models)
    summary = ", ".join(
        plural(count, status) if status == "error" else f"{count:,} {status}" for status, count in counts.items()
    )
    mode = "Recording" if review.recording else "Only reporting"
    overview = Report(
        f"ONNX models: {'passed' if review.passed else 'failed'}", f"{summary}. {mode}, since {review.reason}.", []
    )
    if review.left_out:
        overview.parts.append(Part("", [_left_out_section(review.left_out)]))
    return [
        overview,
        *map(_model_report, sorted(review.models, key=lambda model: model.status not in ("failed", "error"))),
    ]


def review_markdown(review: Review, most_bytes: int) -> str:
    overview, *models = review_reports(review)
    parts = [to_markdown(overview)]
    size = len(parts[0].encode())
    for report in models:
        parts.append(to_markdown(report, 3))
        if (size := size + len(parts[-1].encode()) + 1) > most_bytes:
            parts[-1] = f"…and {len(models) - len(parts) + 2:,} more, which are in the job's log.\n"
            break
    return "\n".join(parts)


def _left_out_section(paths: list[str]) -> Section:
    # Hidden files and skipped folders, which end in a slash, stay out of a bundle too.
    keepable = dict.fromkeys(path for path in paths if os.path.basename(path)[:1] not in ("", "."))
    names = first_few(keepable | dict.fromkeys(paths), 5)
    if not keepable:
        return Section("Left out", f"{names}.")
    advice = "--bundle FOLDER... keeps each model's own files, and --attach FILE keeps one with every model."
    return Section("Left out", f"{names}. {advice}", "warn")


def _model_report(model: Reviewed) -> Report:
    source = f"From {model.path}"  # at the start of a line, a file's name could be Markdown's > or -
    if model.error:
        return Report(model.name, f"{source}.", [Part("", [Section("Error", model.error.message, "bad")])])
    ref, diff = f"{model.name}:{model.version}", diff_report(model.diff) if model.diff else None
    if model.status == "already-recorded":
        return Report(model.name, f"{source}, and recorded for this commit before, as {ref}. Nothing changed.", [])
    headline = {
        "recorded": f"Passed, and recorded as {ref}.",
        "passed": "Passed.",
        "failed": "Failed, and not recorded.",
    }
    gates = Section("Gates", headline[model.status], "bad" if model.status == "failed" else "good")
    for gate in model.gates:
        note = "accepted" if gate.accepted else f"if it is intended, add --accept {gate.gate}"
        cause = f"see {_GATE_SECTIONS[gate.gate]}" if gate.gate in _GATE_SECTIONS else gate.message
        gates.items.append(Item("~" if gate.accepted else "!", f"{gate.gate}: {cause} ({note})"))
    runtimes = [verdict_section(checked, False) for checked in model.check.targets] if model.check else []
    if not any(gate.gate == "target" for gate in model.gates):
        for runtime in (section for section in runtimes if section.tone == "bad"):
            runtime.headline += " The target gate is off, so this does not stop it."
            runtime.tone = "warn"
    summary = (
        f"{source}, against {model.baseline}. {diff.summary}" if diff else f"{source}. It is new: there is no baseline."
    )
    warnings = [Section("Warning", notice.message, "warn") for notice in model.warnings]
    return Report(model.name, summary, [Part("", [*warnings, gates, *runtimes]), *(diff.parts if diff else ())])
