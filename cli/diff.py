from collections.abc import Sequence

import click

from registry.cli.command import GATE, Command, finish, open_registry
from registry.cli.completion import references_or_files
from registry.cli.output import Styled, emit, note
from registry.cli.story import story_lines
from registry.records.errors import BadInput


def kinds(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str]:
    from registry.records.diffs import parse_kinds

    try:
        return parse_kinds(given)
    except BadInput as error:
        raise click.BadParameter(error.message) from None


fail_on_option = click.option(
    "--fail-on",
    multiple=True,
    metavar="KIND,...",
    callback=kinds,
    help="Exit 3 on a change of: metadata, files, weights, graph, interface, breaking.",
)


@click.command(cls=Command, short_help="Show what changed between two models.")
@click.argument("old", metavar="REF|FILE", shell_complete=references_or_files)
@click.argument("new", metavar="REF|FILE", shell_complete=references_or_files)
@fail_on_option
@click.option("--detail", is_flag=True, help="List every node and tensor.")
@click.option("--format", "form", type=click.Choice(["text", "markdown"]), default="text", help="How to print it.")
def diff(old: str, new: str, fail_on: list[str], detail: bool, form: str) -> None:
    """\b
      registry diff bert:1 bert:2
      registry diff bert:production model.onnx --fail-on breaking
      registry diff old.onnx new.onnx --format markdown

    Show whether the new model breaks callers, and how its graph, weights and files differ.
    """
    from registry.report.diff_story import tell_diff
    from registry.report.markdown import to_markdown

    found = open_registry().diff(old, new)
    story = tell_diff(found, detail=detail)
    emit(found, lambda _: [Styled(to_markdown(story).rstrip())] if form == "markdown" else story_lines(story))
    if failing := [kind for kind in fail_on if kind in found.changes]:
        note(f"Failed on: {', '.join(failing)}.")
        finish(GATE)
