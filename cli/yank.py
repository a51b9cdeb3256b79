from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry
from registry.cli.completion import references
from registry.cli.output import bold, emit, line, styled

if TYPE_CHECKING:
    from registry.records.yanks import Yanked


@click.command(cls=Command, short_help="Mark a version as bad, or undo that.")
@click.argument("ref", shell_complete=references)
@click.option("-m", "--message", metavar="REASON", default="", help="What is wrong with it. Required, except to undo.")
@click.option("--undo", is_flag=True, help="Take the mark off.")
def yank(ref: str, message: str, undo: bool) -> None:
    """\b
      registry yank bert:3 -m "Wrong labels for German"
      registry yank bert:3 --undo

    A yanked version is never the latest, cannot be given an alias, and its files cannot be pushed to the model again.
    It can still be pulled, with the reason as a warning. The aliases that name it stay until you move them.
    """
    if not undo and not message.strip():
        raise click.UsageError("Say why, with -m REASON. Whoever pulls the version will see it.")
    registry = open_registry()
    emit(registry.unyank(ref, message=message) if undo else registry.yank(ref, message), _lines)


def _lines(result: "Yanked") -> Iterator[str]:
    name, ref = result.name, bold(f"{result.name}:{result.version}")
    if result.yanked:
        yield line("Yanked ", ref) if result.changed else line(ref, " is already yanked")
    else:
        yield line(ref, " is no longer yanked" if result.changed else " is not yanked")
    yield f"  The latest is version {result.latest}." if result.latest else f"  {name} has no latest version now."
    if not result.yanked:
        return
    for alias in result.aliases:
        who = "It is protected, so ask an admin to run" if alias in result.protected else "Run"
        if alias in result.can_roll_back:
            advice = f"{who} `registry alias rollback {name} {alias}`, or set it to another version."
        elif result.latest:
            advice = f"{who} `registry alias set {name}:N {alias}`, with a good version from `registry list {name}`."
        else:
            advice = f"{who} `registry push FILE --name {name} --alias {alias}`, with a good model."
        yield styled(f"  {alias} still names it. {advice}", fg="yellow")
    for number in result.same_files:
        yield styled(f"  {name}:{number} has the same files, and is not yanked.", fg="yellow")
