import click

from registry.cli.command import Command, fail_with, open_registry
from registry.cli.completion import references
from registry.cli.output import emit
from registry.records.text import plural


@click.command(cls=Command, short_help="Work out the facts again from the stored bytes.")
@click.argument("ref", required=False, shell_complete=references)
@click.option("--outdated", is_flag=True, help="Only the versions that an older release read.")
def reindex(ref: str | None, outdated: bool) -> None:
    """\b
      registry reindex
      registry reindex --outdated     # after an upgrade
      registry reindex bert:3

    Read stored versions again, and replace what the index says of them.
    """
    report = open_registry().reindex(ref, outdated=outdated)
    emit(report, lambda report: [f"Reindexed {plural(report.reindexed, 'version')}."])
    fail_with(report.failed)
