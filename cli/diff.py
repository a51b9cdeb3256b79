from typing import Any

import click

from registry.cli.command import GATE, Command, finish, kinds, open_registry
from registry.cli.completion import references_or_files
from registry.cli.output import Styled, emit, note
from registry.cli.report import emit_reports
from registry.cli.run import run_options
from registry.records.text import printable


@click.command(cls=Command, short_help="Show what changed between two models.")
@click.argument("old", metavar="REF|FILE", shell_complete=references_or_files)
@click.argument("new", metavar="[REF|FILE]", required=False, shell_complete=references_or_files)
@click.option(
    "--fail-on",
    multiple=True,
    metavar="KIND,...",
    callback=kinds,
    help="Exit 3 on: metadata, files, weights, graph, interface, breaking; or, as in `ci`, nan, stale, runs, outputs, "
    "slower.",
)
@click.option("--run", is_flag=True, help="Also run both in onnxruntime, and compare their outputs and latency.")
@run_options
@click.option("--detail", is_flag=True, help="List every change, uncut. With --run, find where the two first differ.")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "html"]), default="text", help="Output format."
)
def diff(old: str, new: str | None, detail: bool, form: str, **options: Any) -> None:
    """\b
      registry diff bert:1 bert:2
      registry diff bert:3               # against the version before it
      registry diff bert:production model.onnx --fail-on breaking
      registry diff old.onnx new.onnx --format markdown
      registry diff bert:production model.onnx --run --detail

    Show whether the new model breaks callers, and how its graph, weights and files differ.
    """
    from registry.records.refs import is_path
    from registry.report.diff import diff_report

    if new is None and is_path(old):
        raise click.UsageError(printable(f"A file has no version before it. Name one: registry diff REF {old}"))
    result = open_registry().diff(old, new, detail=detail, **options)
    if form == "html":
        from registry.report.html import to_html

        emit(result, lambda _: [Styled(to_html(result, detail=detail))])
    else:
        emit_reports(result, [diff_report(result, detail=detail)], form)
    if result.failed_on:
        note(f"Failed on: {', '.join(result.failed_on)}.")
        finish(GATE)
