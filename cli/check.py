import click

from registry.cli.command import GATE, Command, finish, open_registry
from registry.cli.completion import references_or_files
from registry.cli.report import emit_reports

target_option = click.option(
    "--target", "targets", multiple=True, metavar="T", help="Such as onnxruntime@1.20; see `target list`."
)


@click.command(cls=Command, short_help="Say whether a runtime will load a model.")
@click.argument("subject", metavar="REF|FILE", shell_complete=references_or_files)
@target_option
@click.option("--detail", is_flag=True, help="List every cause.")
@click.option("--format", "form", type=click.Choice(["text", "markdown"]), default="text", help="How to print it.")
def check(subject: str, targets: tuple[str, ...], detail: bool, form: str) -> None:
    """\b
      registry check bert:production --target onnxruntime@1.20
      registry check model.onnx          # the oldest release that loads it

    Say whether a model loads, with each cause and the way out. Exits 3 if it fails. No runtime need be installed.
    """
    from registry.report.check import check_report

    found = open_registry().check(subject, targets)
    emit_reports(found, [check_report(found, detail=detail)], form)
    if found.fails:
        finish(GATE)
