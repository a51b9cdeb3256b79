from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from registry.cli.command import FAILED, Command, finish, open_registry
from registry.cli.output import emit, styled
from registry.records.text import plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import Verified


@click.command(cls=Command, short_help="Check that every version can be read back.")
@click.option(
    "--full/--quick",
    default=True,
    help="Read every byte (the default), or only check that each chunk exists and has the right size.",
)
@click.option(
    "--repair",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Repair damaged chunks from this intact copy of a file.",
)
def verify(full: bool, repair: tuple[Path, ...]) -> None:
    """\b
      registry verify
      registry verify --repair model.onnx

    Read the whole store, list the damaged versions, and exit 1 if there is any damage.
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
        yield "Repair them from an intact copy with: registry verify --repair FILE"
    counts = f"{plural(report.versions, 'version')} and {plural(report.chunks, 'chunk')}"
    if report.full:
        checked = f"{counts} checked; {size_text(report.read_bytes)} read."
        yield f"All is well: {checked}" if report.ok else checked
    else:
        yield f"{counts} listed" + ("; no chunk is missing or of the wrong size." if report.ok else ".")
        yield "The chunks and the journal were not read, so damage inside them goes unseen. Leave out --quick for that."
