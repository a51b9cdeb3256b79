from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import FAILED, Command, fail_with, finish, open_registry
from registry.cli.output import emit, styled
from registry.cli.token import token_table
from registry.records.text import plural

if TYPE_CHECKING:
    from registry.records.maintenance import Recovered


@click.command(cls=Command, short_help="Rebuild a lost database, or resync it with the store.")
@click.option("--salvage", is_flag=True, help="Skip damaged parts of the journal, and list what is lost.")
def recover(salvage: bool) -> None:
    """\b
      registry recover
      registry recover --salvage

    If the database is empty or older than the store, replay the store's journal into it. If the store is older,
    write the missing journal entries from the database. Then list the tokens that are valid.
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
