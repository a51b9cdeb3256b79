from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, fail_with, open_registry
from registry.cli.output import bold, emit, line, progress
from registry.records.text import first_few, plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import Imported


@click.group("import", cls=Group, short_help="Bring models over from MLflow.")
def import_() -> None:
    """\b
      registry import mlflow https://mlflow.example.com

    Bring models over from another kind of registry.
    """


@import_.command(short_help="Import the ONNX models of an MLflow registry.")
@click.argument("uri")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--into", metavar="NAME", help="The name that one model gets here. Later imports remember it.")
@click.option("--dry-run", is_flag=True, help="Show what would be imported, without downloading any model.")
def mlflow(uri: str, names: tuple[str, ...], into: str | None, dry_run: bool) -> None:
    """\b
      registry import mlflow https://mlflow.example.com --dry-run
      registry import mlflow sqlite:///mlflow.db 'fraud-*'
      registry import mlflow ./mlruns 'Churn Model' --into growth/churn

    Import ONNX models with their version numbers, dates, authors, tags, metrics, aliases and stages. A repeated import
    brings only what is new, and keeps the changes that were made here. MLflow is only read.
    """
    with progress("Importing") as update:
        report = open_registry().import_mlflow(uri, names, into=into, dry_run=dry_run, progress=update)
    emit(report, _lines)
    fail_with(report.failed)


def _lines(report: "Imported") -> Iterator[str]:
    from registry.report.log import entry_text

    changed = [model for model in report.models if model.versions or model.changes]
    for model in changed:
        yield bold(model.name)
        if model.versions:
            numbers = first_few(map(str, model.versions), 12)
            yield f"  version{'s' if len(model.versions) > 1 else ''} {numbers} ({size_text(model.bytes)})"
        yield from (f"  {entry_text(entry)}" for entry in model.changes)
    for heading, notices in (
        ("Renamed", report.renamed),
        ("Left out", report.left_out),
        ("Kept as it is", report.kept),
    ):
        if notices:
            yield bold(heading)
            yield from (line("  ", notice.message) for notice in notices)
    versions = plural(sum(len(model.versions) for model in changed), "version")
    changes = plural(sum(len(model.changes) for model in changed), "change")
    summary = f"{'Would import' if report.dry_run else 'Imported'} {versions} and {changes} from {report.source}."
    if existing := sum(model.existing for model in report.models):
        summary += f" {plural(existing, 'version')} came earlier."
    yield summary + (f" {len(report.failed):,} failed." if report.failed else "")
