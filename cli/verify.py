"""verify and recover."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from registry.cli.command import FAILED, Command, fail_with, finish, open_registry
from registry.cli.output import emit, styled
from registry.cli.token import token_table
from registry.records.text import plural, size_text

if TYPE_CHECKING:
    from registry.records.upkeep import Recovered, Verified


@click.command(cls=Command, short_help="Check that every version can be read back.")
@click.option("--full/--quick", default=True, help="Read every byte (the default), or only list the chunks.")
@click.option(
    "--repair", metavar="FILE", multiple=True, type=click.Path(path_type=Path), help="A good copy to heal from."
)
def verify(full: bool, repair: tuple[Path, ...]) -> None:
    """\b
      registry verify
      registry verify --repair model.onnx

    Read the whole store, name the versions that damage touches, and exit 1 if there is any.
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
    counts = f"{plural(report.versions, 'version')} and {plural(report.chunks, 'chunk')}"
    if report.full:
        checked = f"{counts} checked; {size_text(report.read_bytes)} read."
        yield f"All is well: {checked}" if report.ok else checked
    else:
        yield f"{counts} listed" + ("; no chunk is missing or of the wrong size." if report.ok else ".")
        yield "The chunks and the journal were not read, so damage inside them goes unseen. Leave out --quick for that."


@click.command(cls=Command, short_help="Bring a lost or older database, or an older store, up to date.")
@click.option("--salvage", is_flag=True, help="Go on past a damaged journal, and list what is lost.")
def recover(salvage: bool) -> None:
    """\b
      registry recover
      registry recover --salvage

    Replay the store's journal into a database that is empty or older, and rewrite from the database what the journal
    lacks. Ends by listing the tokens in force.
    """
    report = open_registry().recover(salvage=salvage)
    emit(report, _recovery_lines)
    fail_with(report.failed)
    if salvage and report.lost:
        finish(FAILED)


def _recovery_lines(report: "Recovered") -> Iterator[str]:
    if report.rewritten:
        yield f"Rewrote {plural(report.rewritten, 'change')} that the store's journal lacked."
    if report.entries or report.versions:
        yield f"Replayed {plural(report.entries, 'change')} and indexed {plural(report.versions, 'version')}."
    elif not report.rewritten:
        yield "The database is up to date."
    yield from (styled(notice.message, fg="yellow") for notice in report.lost)
    yield "Tokens in force; revoke any that should not be:" if report.tokens else "No token is in force."
    yield from token_table(report.tokens, "  ")
