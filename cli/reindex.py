import click

from registry.cli.command import Command, fail_with, open_registry
from registry.cli.completion import references
from registry.cli.output import emit
from registry.records.text import plural


@click.command(cls=Command, short_help="Rebuild the index from the stored files.")
@click.argument("ref", required=False, shell_complete=references)
@click.option("--outdated", is_flag=True, help="Only the versions that an older release indexed.")
def reindex(ref: str | None, outdated: bool) -> None:
    """\b
      registry reindex
      registry reindex --outdated     # after an upgrade
      registry reindex bert:3

    Read the stored files of all versions, or of REF, and rebuild their graph metadata in the index.
    """
    report = open_registry().reindex(ref, outdated=outdated)
    emit(report, lambda report: [f"Reindexed {plural(report.reindexed, 'version')}."])
    fail_with(report.failed)
