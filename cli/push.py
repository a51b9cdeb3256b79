from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from registry.cli.command import FAILED, Command, finish, numbers, open_registry, pairs, say_error, wants_json
from registry.cli.output import Styled, bold, dim, emit, line, note, progress, styled, warn
from registry.records.text import plural, size_text, some

if TYPE_CHECKING:
    from registry.records.push import Pushed, PushReport

_PATH = click.Path(path_type=Path, readable=False)


@click.command(cls=Command, short_help="Store models and index what is in them.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option("--name", help="The model's name. Default: from the file's.")
@click.option("--alias", multiple=True, help="Point this alias at the version.")
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Set a tag.")
@click.option("--metric", "metrics", multiple=True, metavar="KEY=NUMBER", callback=numbers, help="Set a metric.")
@click.option("-m", "--message", default="", help="Say what this version is.")
@click.option("--attach", multiple=True, type=_PATH, help="A file or folder to keep with the model.")
@click.option("--parent", metavar="REF", help="The version that this one was made from.")
@click.option("--bundle", is_flag=True, help="Make one version of a whole folder.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
def push(paths: tuple[Path, ...], **options: Any) -> None:
    """\b
      registry push model.onnx --name bert --alias staging --metric accuracy=0.91
      registry push exports/             # a model of each .onnx file
      registry push whisper/ --bundle    # one version of the whole folder

    Store models, with their external data, and index what is in them.
    """
    with progress("Pushing") as update:
        report = open_registry().push_all(paths, progress=update, **options)
    emit(report, lambda report: _lines(report, options["dry_run"]))
    if not wants_json():
        for pushed in report.pushed:
            for notice in pushed.warnings:
                warn(f"{pushed.path}: {notice.message}")
            if pushed.same_as:
                name = pushed.same_as.partition(":")[0]
                note(f"{pushed.path} is also {pushed.same_as}. To push to that model, add --name {name}.")
        if report.left_out:
            advice = " --attach keeps a file with a model, and --bundle makes one version of a whole folder."
            note(f"Left out: {some(report.left_out, 5)}.{'' if options['bundle'] else advice}")
        for failed in report.failed:
            say_error(_with_path(failed.path, failed.message))
        if len(report.pushed) + len(report.failed) > 1:
            outcome = "to push" if options["dry_run"] else "pushed"
            created = sum(pushed.created for pushed in report.pushed)
            unchanged = f", {len(report.pushed) - created:,} unchanged" if created < len(report.pushed) else ""
            note(f"{plural(created, 'model')} {outcome}{unchanged}, {len(report.failed):,} failed.")
    if report.failed:
        finish(FAILED)


def _with_path(path: str, message: str) -> str:
    """The reader knows a file by its name in the version, and the user by the path that they gave."""
    if path in message:
        return message
    name = Path(path).name
    return path + message.removeprefix(name) if message.startswith((f"{name} ", f"{name}:")) else f"{path}: {message}"


def _lines(report: "PushReport", dry_run: bool) -> Iterator[Styled]:
    for pushed in report.pushed:
        yield from describe(pushed, dry_run)


def describe(pushed: "Pushed", dry_run: bool = False) -> Iterator[Styled]:
    ref = bold(pushed.ref)
    aliases = f" as {', '.join(pushed.aliases)}" if pushed.aliases else ""
    if pushed.created:
        sizes = f"  {size_text(pushed.bytes)}, {size_text(pushed.new_bytes)} new  "
        yield line("Would push " if dry_run else "Pushed ", ref, aliases, sizes, dim(f"sha256:{pushed.digest[:12]}"))
        if pushed.summary:
            colour = "yellow" if "breaking" in pushed.changes else None
            yield styled(f"  Since version {pushed.previous}: {pushed.summary}.", fg=colour)
    else:
        yield line("Unchanged: ", pushed.path, " is already ", ref, aliases)
