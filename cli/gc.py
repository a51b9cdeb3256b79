from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, confirm, destructive, duration, open_registry
from registry.cli.output import emit
from registry.cli.trash import listed
from registry.records.text import duration_text, plural, size_text, some

if TYPE_CHECKING:
    from registry.records.maintenance import GcResult


@click.command(cls=Command, short_help="Free the space of what was deleted.")
@click.option(
    "--older-than", metavar="TIME", default="7d", show_default=True, callback=duration, help="Time in the trash."
)
@click.option("--now", is_flag=True, help="Empty the whole trash.")
@destructive
def gc(older_than: timedelta, now: bool, dry_run: bool, yes: bool) -> None:
    """\b
      registry gc --dry-run
      registry gc --now --yes

    Remove for good what has been in the trash past its time, and abandoned uploads. Safe beside pushes and pulls.
    """
    registry, older_than = open_registry(), timedelta() if now else older_than
    shown = None
    if not dry_run and not yes:
        plan = registry.gc(older_than=older_than, dry_run=True)
        shown = plan.versions
        if plan.versions or plan.objects:
            confirm(
                f"Remove {plural(len(plan.versions), 'version')} for good, and free {size_text(plan.freed_bytes)}?", yes
            )
    emit(registry.gc(older_than=older_than, dry_run=dry_run, expect=shown), lambda done: _lines(done, older_than))


def _lines(collected: "GcResult", older_than: timedelta) -> Iterator[str]:
    removed, freed = ("Would remove", "Would free") if collected.dry_run else ("Removed", "Freed")
    if collected.versions:
        yield f"{removed} for good: {listed(collected.versions)}."
    if collected.uploads:
        yield f"{removed} {plural(collected.uploads, 'abandoned upload')}."
    objects = plural(collected.objects, "object")
    if collected.retained_bytes:
        yield (
            f"{removed} {objects}, which frees nothing yet: the bucket is versioned, and keeps their "
            f"{size_text(collected.retained_bytes)} until a lifecycle rule expires noncurrent versions."
        )
    else:
        yield f"{freed} {size_text(collected.freed_bytes)} in {objects}."
    if collected.base_bytes:
        users = some(map(str, collected.base_users), 12) or "a push that is under way"
        yield f"Kept {size_text(collected.base_bytes)} of removed versions' weights, as the base of {users}."
    if collected.waiting_versions and older_than:
        waiting = f"{plural(collected.waiting_versions, 'version')} ({size_text(collected.waiting_bytes)})"
        yield f"The trash keeps {waiting} deleted less than {duration_text(older_than)} ago. --now empties it."
