"""rm, restore and prune."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, confirm, destructive, duration, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.output import emit, note
from registry.records.text import first_few, plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import TrashResult, VersionRef


def versions_text(versions: "list[VersionRef]") -> str:
    size = size_text(sum(version.size for version in versions))
    return (
        f"{versions[0]} ({size})"
        if len(versions) == 1
        else f"{plural(len(versions), 'version')} ({size}): {first_few(map(str, versions), 12)}"
    )


def _move_to_trash(run: "Callable[..., TrashResult]", dry_run: bool, yes: bool) -> None:
    moved = run(dry_run=dry_run or not yes)
    if not dry_run and not yes:
        if moved.versions:
            confirm(f"Move {versions_text(moved.versions)} to the trash?", yes)
            moved = run(expect=moved.versions)
        moved.dry_run = False
    verb = "Would move" if dry_run else "Moved"
    emit(
        moved,
        lambda moved: [
            f"{verb} to the trash: {versions_text(moved.versions)}." if moved.versions else "Nothing to remove."
        ],
    )
    if moved.spared and not wants_json():
        note(f"Kept for an alias to roll back to: {versions_text(moved.spared)}.")


@click.command(cls=Command, short_help="Move a version to the trash.")
@click.argument("ref", shell_complete=references)
@click.option("--all-versions", is_flag=True, help="Remove the whole model.")
@destructive
def rm(ref: str, all_versions: bool, dry_run: bool, yes: bool) -> None:
    """\b
      registry rm bert:2
      registry rm bert --all-versions

    Move a version to the trash. `restore` brings it back, and `gc` purges it. A version with an alias is not removed.
    """
    _move_to_trash(partial(open_registry().delete, ref, all_versions=all_versions), dry_run, yes)


@click.command(cls=Command, short_help="Bring a version back from the trash.")
@click.argument("ref")
@click.option("--all-versions", is_flag=True, help="Restore all of the model's versions that are in the trash.")
def restore(ref: str, all_versions: bool) -> None:
    """\b
      registry restore bert:2
      registry restore bert        # undo the last rm or prune of it

    Bring versions back from the trash. `registry list --trash` shows what is there.
    """
    emit(
        open_registry().restore(ref, all_versions=all_versions),
        lambda moved: [f"Restored {versions_text(moved.versions)}."],
    )


@click.command(cls=Command, short_help="Move old versions to the trash.")
@click.argument("name", default="*", shell_complete=references)
@click.option("--keep-last", "--keep", type=click.IntRange(0), metavar="N", help="Keep each model's newest N versions.")
@click.option(
    "--older-than", metavar="TIME", callback=duration, help="Remove only versions older than this, such as 30d."
)
@destructive
def prune(name: str, keep_last: int | None, older_than: timedelta | None, dry_run: bool, yes: bool) -> None:
    """\b
      registry prune --keep-last 10 --dry-run
      registry prune 'nlp/*' --keep-last 3 --older-than 30d

    Move old versions to the trash. A version stays if either option keeps it, and always if it is the latest, has an
    alias, or is the version that an alias would roll back to.
    """
    if keep_last is None and older_than is None:
        raise click.UsageError("Say what to keep, with --keep-last, --older-than or both.")
    _move_to_trash(partial(open_registry().prune, name, keep_last=keep_last, older_than=older_than), dry_run, yes)
