from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from registry.cli.command import GATE, Command, finish, open_registry, pairs
from registry.cli.completion import references_or_files
from registry.cli.output import note
from registry.cli.report import emit_reports

_Callback = TypeVar("_Callback", bound=Callable[..., Any])


def _sizes(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, int]:
    sizes = pairs(context, option, texts)
    if not all(size.isdecimal() and len(size) < 10 for size in sizes.values()):
        raise click.BadParameter("write NAME=N, with a whole number.")
    return {name: int(size) for name, size in sizes.items()}


def run_options(command: _Callback) -> _Callback:
    """The options of every command that runs a model."""
    for option in (
        click.option("--provider", help="An execution provider of onnxruntime, such as cuda. Default: cpu."),
        click.option("--dim", "dims", multiple=True, metavar="NAME=N", callback=_sizes, help="A dynamic axis's size."),
        click.option(
            "--inputs",
            metavar="PATH",
            help="Samples: an .npz file or test_data_set_N folders. Default: attached samples, or generated inputs.",
        ),
    ):
        command = option(command)
    return command


@click.command(cls=Command, short_help="Run a model, and show its outputs' shapes, latency and memory.")
@click.argument("subject", metavar="REF|FILE", shell_complete=references_or_files)
@run_options
@click.option("--record", is_flag=True, help="Keep the result with the version, for `show` and the pages.")
@click.option("--detail", is_flag=True, help="List every input, output and problem.")
@click.option("--format", "form", type=click.Choice(["text", "markdown"]), default="text", help="Output format.")
def run(subject: str, detail: bool, form: str, **options: Any) -> None:
    """\b
      registry run bert:staging --record
      registry run model.onnx --inputs samples.npz
      registry run exports/whisper/ --dim batch=4

    Load a model in onnxruntime on this machine and run it. Exits 3 if it fails. The graphs of a bundle are shown side
    by side. It covers ONNX only.
    """
    from registry.report.run import run_report

    result = open_registry().run(subject, **options)
    emit_reports(result, [run_report(result, detail=detail)], form)
    if options["record"]:
        note(f"Recorded with {result.subject}. `registry show {result.subject}` shows it.")
    if result.fails:
        finish(GATE)
