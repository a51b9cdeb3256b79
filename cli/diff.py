import click

from registry.cli.command import GATE, Command, finish, kinds, open_registry
from registry.cli.completion import references_or_files
from registry.cli.output import Styled, emit, note
from registry.cli.story import emit_stories


@click.command(cls=Command, short_help="Show what changed between two models.")
@click.argument("old", metavar="REF|FILE", shell_complete=references_or_files)
@click.argument("new", metavar="REF|FILE", shell_complete=references_or_files)
@click.option(
    "--fail-on",
    multiple=True,
    metavar="KIND,...",
    callback=kinds,
    help="Exit 3 on a change of: metadata, files, weights, graph, interface, breaking.",
)
@click.option("--detail", is_flag=True, help="List every node and tensor.")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "html"]), default="text", help="How to print it."
)
def diff(old: str, new: str, fail_on: list[str], detail: bool, form: str) -> None:
    """\b
      registry diff bert:1 bert:2
      registry diff bert:production model.onnx --fail-on breaking
      registry diff old.onnx new.onnx --format markdown

    Show whether the new model breaks callers, and how its graph, weights and files differ.
    """
    from registry.report.diff_story import tell_diff

    found = open_registry().diff(old, new)
    if form == "html":
        from registry.report.html import to_html

        emit(found, lambda _: [Styled(to_html(found))])
    else:
        emit_stories(found, [tell_diff(found, detail=detail)], form)
    if failing := [kind for kind in fail_on if kind in found.changes]:
        note(f"Failed on: {', '.join(failing)}.")
        finish(GATE)
