from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, confirm, destructive
from registry.cli.output import bold, emit, table, when
from registry.records.text import plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.versions import Cached


@click.group(cls=Group, short_help="List or clear the cache of pulled versions.")
def cache() -> None:
    """\b
      registry cache list
      registry cache clear

    The cache is in $ONNX_REGISTRY_CACHE, and holds $ONNX_REGISTRY_CACHE_SIZE (20GB) at most.
    """


@cache.command("list", short_help="List the cached versions.")
def list_() -> None:
    """\b
      registry cache list

    List the cached versions, most recently used first.
    """
    from registry.transfer.pull.cache import Cache

    entries = Cache.default().entries()
    rows = [(bold(_reference(entry)), size_text(entry.size), when(entry.used_at), entry.path) for entry in entries]
    emit({"cached": entries}, lambda _: table(["version", ">size", "used", "folder"], rows))


@cache.command(short_help="Empty the cache.")
@destructive
def clear(dry_run: bool, yes: bool) -> None:
    """\b
      registry cache clear --yes

    Remove every cached version. The registry keeps them.
    """
    from registry.transfer.pull.cache import Cache

    local_cache = Cache.default()
    entries = local_cache.entries()
    if not dry_run:
        confirm(f"Remove {_amount(entries)} from the cache?", yes)
        local_cache.clear()
    emit({"removed": entries}, lambda _: [f"{'Would remove' if dry_run else 'Removed'} {_amount(entries)}."])


def _reference(entry: "Cached") -> str:
    return f"{entry.name}:{entry.version}" + (f"#{entry.file}" if entry.file else "")


def _amount(entries: "list[Cached]") -> str:
    versions = {entry.digest for entry in entries}
    return f"{plural(len(versions), 'version')} ({size_text(sum(entry.size for entry in entries))})"
