import click

from registry.cli.command import FAILED, GATE, Command, finish, open_registry
from registry.cli.completion import references_or_files
from registry.cli.report import emit_reports

target_option = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="A runtime to check against, such as onnxruntime@1.20 or coreml. See `target list`.",
)


@click.command(cls=Command, short_help="Check whether a runtime will load a model.")
@click.argument("subject", metavar="REF|FILE", shell_complete=references_or_files)
@target_option
@click.option("--detail", is_flag=True, help="List every problem, and every node that falls back.")
@click.option("--format", "form", type=click.Choice(["text", "markdown"]), default="text", help="Output format.")
def check(subject: str, targets: tuple[str, ...], detail: bool, form: str) -> None:
    """\b
      registry check bert:production --target onnxruntime@1.20
      registry check model.onnx          # the oldest release that loads it
      registry check bert --target coreml  # the nodes that fall back to the CPU

    Check whether a runtime will load a model, and list each problem with a suggested fix. Exits 3 if it will not
    load. The runtime does not have to be installed. Only ONNX graphs are checked: with none, it exits 1.
    """
    from registry.report.check import check_report

    result = open_registry().check(subject, targets)
    emit_reports(result, [check_report(result, detail=detail)], form)
    if result.fails:
        finish(GATE)
    if result.has_no_onnx:
        finish(FAILED)
