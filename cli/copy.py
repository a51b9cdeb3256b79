from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, fail_with, open_registry
from registry.cli.output import emit, progress
from registry.records.errors import NotFound
from registry.records.text import first_few, plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import Copied


@click.command(cls=Command, short_help="Copy models to another registry, with their history.")
@click.argument("source")
@click.argument("destination")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--restore", is_flag=True, help="Also bring back the versions that DESTINATION has deleted or lost.")
@click.option("--dry-run", is_flag=True, help="Show what would be copied, without copying it.")
def copy(source: str, destination: str, names: tuple[str, ...], restore: bool, dry_run: bool) -> None:
    """\b
      registry copy https://models.example.com /backups/models
      registry copy ./registry https://models.example.com 'nlp/*'
      registry copy /backups/models https://models.example.com bert --restore

    Copy models with their version numbers, aliases, tags and history. A repeated copy sends only what is new.
    """
    from registry.records.config import locate

    if (location := locate(source)).is_absent:
        raise NotFound(f"There is no registry at {location.address}.", "no-such-registry")
    with progress("Copying") as update:
        report = open_registry(source).copy_to(
            open_registry(destination), names, restore=restore, dry_run=dry_run, progress=update
        )
    emit(report, lambda report: _lines(report, dry_run))
    fail_with(report.failed)


def _lines(report: "Copied", dry_run: bool) -> Iterator[str]:
    amount = f"{plural(report.versions, 'version')} of {plural(report.models, 'model')}"
    amount += f", with {plural(report.entries, 'change')}"
    yield f"{'Would copy' if dry_run else 'Copied'} {amount}, sending {size_text(report.sent_bytes)}."
    if report.restored:
        yield f"{'Would restore' if dry_run else 'Restored'} {first_few(report.restored, 12)}."
    if report.skipped:
        yield (
            f"Left out the files of {first_few(report.skipped, 12)}, which the source has deleted. "
            "Only a token that may restore a version can read it in the trash."
        )
    if report.in_source_trash:
        yield (
            f"Not restored, since the source has them only in its trash: {first_few(report.in_source_trash, 12)}. "
            "To get one back, run `registry restore REF --registry SOURCE`, and copy again."
        )
