from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, confirm, destructive, duration, open_registry
from registry.cli.output import emit
from registry.cli.trash import versions_text
from registry.records.text import first_few, plural
from registry.records.times import duration_text
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import GcResult


@click.command(cls=Command, short_help="Purge the trash and free its space.")
@click.option(
    "--older-than",
    metavar="TIME",
    default="7d",
    show_default=True,
    callback=duration,
    help="Purge only versions that have been in the trash for this long.",
)
@click.option("--now", is_flag=True, help="Empty the whole trash.")
@destructive
def gc(older_than: timedelta, now: bool, dry_run: bool, yes: bool) -> None:
    """\b
      registry gc --dry-run
      registry gc --now --yes

    Permanently remove versions that have been in the trash for longer than --older-than, and abandoned uploads.
    Safe to run during pushes and pulls.
    """
    registry, older_than = open_registry(), timedelta() if now else older_than
    confirmed = None
    if not dry_run and not yes:
        plan = registry.gc(older_than=older_than, dry_run=True)
        confirmed = plan.versions
        if plan.versions or plan.objects:
            confirm(
                f"Remove {plural(len(plan.versions), 'version')} for good, and free {size_text(plan.freed_bytes)}?", yes
            )
    emit(
        registry.gc(older_than=older_than, dry_run=dry_run, expect=confirmed), lambda result: _lines(result, older_than)
    )


def _lines(result: "GcResult", older_than: timedelta) -> Iterator[str]:
    removed, freed = ("Would remove", "Would free") if result.dry_run else ("Removed", "Freed")
    if result.versions:
        yield f"{removed} for good: {versions_text(result.versions)}."
    if result.uploads:
        yield f"{removed} {plural(result.uploads, 'abandoned upload')}."
    objects = plural(result.objects, "object")
    if result.retained_bytes:
        yield (
            f"{removed} {objects}, which frees nothing yet: the bucket is versioned, and keeps their "
            f"{size_text(result.retained_bytes)} until a lifecycle rule expires noncurrent versions."
        )
    else:
        yield f"{freed} {size_text(result.freed_bytes)} in {objects}."
    if result.base_bytes:
        users = first_few(map(str, result.base_users), 12) or "a push that is under way"
        yield f"Kept {size_text(result.base_bytes)} of removed versions' weights, as the base of {users}."
    if result.waiting_versions and older_than:
        waiting = f"{plural(result.waiting_versions, 'version')} ({size_text(result.waiting_bytes)})"
        yield f"The trash keeps {waiting} deleted less than {duration_text(older_than)} ago. --now empties it."
