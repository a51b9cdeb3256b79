"""verify and recover."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from registry.cli.command import FAILED, Command, fail_with, finish, open_registry
from registry.cli.output import emit, styled
from registry.records.text import plural, size_text

if TYPE_CHECKING:
    from registry.records.upkeep import Verified


@click.command(cls=Command, short_help="Check that every version can be read back.")
@click.option("--full", is_flag=True, help="Read every byte.")
@click.option(
    "--repair", metavar="FILE", multiple=True, type=click.Path(path_type=Path), help="A good copy to heal from."
)
def verify(full: bool, repair: tuple[Path, ...]) -> None:
    """\b
      registry verify --full
      registry verify --repair model.onnx

    Check the store against the index, name the versions that damage touches, and exit 1 if there is any.
    """
    report = open_registry().verify(full=full, repair=repair)
    emit(report, _lines)
    if not report.ok:
        finish(FAILED)


def _lines(report: "Verified") -> Iterator[str]:
    if report.repaired:
        yield f"Repaired {plural(report.repaired, 'chunk')}."
    yield from (problem.message for problem in report.problems)
    yield from (styled(f"Damaged: {version}", fg="red") for version in report.damaged)
    if report.damaged:
        yield "Heal them from a good copy with: registry verify --repair FILE"
    read = f"{size_text(report.read_bytes)} read" if report.read_bytes else "--full reads every byte"
    checked = f"{plural(report.versions, 'version')} and {plural(report.chunks, 'chunk')} checked; {read}."
    yield f"All is well: {checked}" if report.ok else checked


@click.command(cls=Command, short_help="Rebuild a lost or older database from the store.")
def recover() -> None:
    """\b
      registry recover

    Replay the store's journal into a database that is empty, or is an older backup.
    """
    report = open_registry().recover()
    told = f"Replayed {plural(report.entries, 'change')} and indexed {plural(report.versions, 'version')}."
    emit(report, lambda report: [told if report.entries or report.versions else "The database is up to date."])
    fail_with(report.failed)
