import click

from registry.cli.command import Command, fail_with, open_registry
from registry.cli.output import emit, progress
from registry.records.errors import NotFound
from registry.records.text import plural, size_text


@click.command(cls=Command, short_help="Copy models to another registry, with their history.")
@click.argument("source")
@click.argument("destination")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Say what would be copied.")
def copy(source: str, destination: str, names: tuple[str, ...], dry_run: bool) -> None:
    """\b
      registry copy https://models.example.com /backups/models
      registry copy ./registry https://models.example.com 'nlp/*'

    Copy models with their numbers, aliases, tags and history. Repeated, it sends only what is new.
    """
    from registry.records.settings import locate

    if (where := locate(source)).is_absent:
        raise NotFound(f"There is no registry at {where.address}.", "no-such-registry")
    with progress("Copying") as update:
        report = open_registry(source).copy_to(open_registry(destination), names, dry_run=dry_run, progress=update)
    amount = f"{plural(report.versions, 'version')} of {plural(report.models, 'model')}"
    amount += f", with {plural(report.entries, 'change')}"
    emit(
        report,
        lambda report: [f"{'Would copy' if dry_run else 'Copied'} {amount}, sending {size_text(report.sent_bytes)}."],
    )
    fail_with(report.failed)
