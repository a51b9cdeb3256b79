from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from registry.cli.command import FAILED, Command, finish, numbers, open_registry, pairs, print_error, wants_json
from registry.cli.fit import terminal_width, wrapped
from registry.cli.output import Styled, bold, dim, emit, line, note, progress, styled, warn
from registry.records.text import first_few, plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.push import Pushed, PushReport

_PATH = click.Path(path_type=Path, readable=False)


@click.command(cls=Command, short_help="Store models and index what is in them.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option("--name", help="The model's name. Default: derived from the file's path.")
@click.option("--alias", multiple=True, help="Point this alias at the version.")
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Set a tag.")
@click.option("--metric", "metrics", multiple=True, metavar="KEY=NUMBER", callback=numbers, help="Set a metric.")
@click.option("-m", "--message", default="", help="A description of this version.")
@click.option("--attach", multiple=True, type=_PATH, help="A file or folder to keep with the model.")
@click.option("--parent", metavar="REF", help="The version that this one was made from.")
@click.option("--bundle", is_flag=True, help="Push a whole folder as a single version.")
@click.option("--dry-run", is_flag=True, help="Show what would be pushed, without storing anything.")
def push(paths: tuple[Path, ...], **options: Any) -> None:
    """\b
      registry push model.onnx --name bert --alias staging --metric accuracy=0.91
      registry push exports/             # each .onnx file as its own model
      registry push whisper/ --bundle    # the whole folder as one version

    Store models, with their external data, and index what is in them. A model is ONNX, TFLite, a TensorFlow GraphDef,
    Caffe or NCNN. Either file of a pair names both.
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
        if models := dict.fromkeys(report.left_out_models):
            note(
                f"Models in other formats were left out: {first_few(models, 5)}. "
                "Name one to push it, or use --bundle to keep them in one version with the ONNX model."
            )
        if others := [path for path in report.left_out if path not in models]:
            advice = " --attach keeps a file with a model, and --bundle makes one version of a whole folder."
            note(f"Left out: {first_few(others, 5)}.{'' if options['bundle'] else advice}")
        for failed in report.failed:
            print_error(_with_path(failed.path, failed.message))
        if len(report.pushed) + len(report.failed) > 1:
            verb = "to push" if options["dry_run"] else "pushed"
            created = sum(pushed.created for pushed in report.pushed)
            unchanged = f", {len(report.pushed) - created:,} unchanged" if created < len(report.pushed) else ""
            note(f"{plural(created, 'model')} {verb}{unchanged}, {len(report.failed):,} failed.")
    if report.failed:
        finish(FAILED)


def _with_path(path: str, message: str) -> str:
    """Makes an error message name the path that the user gave. The reader only knows the file's name."""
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
            text = f"  Since version {pushed.previous}: {pushed.summary}."
            yield from wrapped([(text, partial(styled, fg=colour))], terminal_width(), 4)
    else:
        yield line("Unchanged: ", pushed.path, " is already ", ref, aliases)
        if pushed.new_bytes:  # which repairs a version whose chunks were lost
            yield line(
                f"  {'Would send' if dry_run else 'Sent'} {size_text(pushed.new_bytes)} that the registry lacked."
            )
