from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from registry.cli.alias import require_option
from registry.cli.check import target_option
from registry.cli.command import (
    FAILED,
    GATE,
    Command,
    as_bad_parameter,
    finish,
    gates,
    numbers,
    open_registry,
    pairs,
    wants_json,
)
from registry.cli.output import note
from registry.cli.report import emit_reports
from registry.cli.run import run_options
from registry.cli.workflow_commands import commands_paused
from registry.records.errors import RegistryError

_FILE = click.Path(path_type=Path, dir_okay=False)


def _acceptances(_: click.Context, __: click.Parameter, values: Sequence[str]) -> Sequence[str]:
    from registry.records.ci import parse_acceptances

    with as_bad_parameter():
        parse_acceptances(values)
    return values


class _Ci(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if wants_json():
                raise
            with commands_paused(err=True):
                error.show()
            ctx.exit(error.exit_code)


@click.command(cls=_Ci, short_help="Check exported models, and record those that pass.")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--against", metavar="ALIAS", help="The baseline to compare with. Default: latest.")
@target_option
@click.option(
    "--fail-on",
    multiple=True,
    metavar="GATE,...",
    callback=gates,
    help="The gates to enforce. Default: breaking, target, nan, files, size, stale, runs, outputs.",
)
@click.option(
    "--max-growth",
    type=click.FloatRange(0),
    metavar="PERCENT",
    help="How much growth the size gate allows. Default: 10.",
)
@require_option
@click.option(
    "--accept",
    multiple=True,
    metavar="GATE[:FILE]",
    callback=_acceptances,
    help="Let an intended change pass this gate, or only the change to FILE. This is noted in the log.",
)
@click.option(
    "--record/--no-record", default=None, help="Whether to push the models that pass. Default: only on the main branch."
)
@click.option("--run/--no-run", default=None, help="Whether to run the models in onnxruntime. Default: yes.")
@run_options
@click.option("--main-branch", help="The main branch's name. Default: from the CI system, or else main or master.")
@click.option("--name", help="The model's name, if there is only one model.")
@click.option("--prefix", help="A prefix for model names. Default: the repository's name.")
@click.option("--alias", "aliases", multiple=True, help="Point this alias at each recorded version.")
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Set a tag.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="[MODEL:]KEY=NUMBER",
    callback=numbers,
    help="Set a metric; name the model if there are several. A metrics.json beside a model is read too.",
)
@click.option("-m", "--message", default="", help="A description of this version.")
@click.option("--attach", multiple=True, metavar="PATH", help="A file or folder to keep with each model.")
@click.option("--bundle", is_flag=True, default=None, help="Treat each PATH as a folder that becomes a single version.")
@click.option("--comment", is_flag=True, help="Post the report on the pull request, or update the earlier one.")
@click.option("--report", type=_FILE, help="Also write the Markdown report to this file.")
@click.option("--outputs", type=_FILE, help="Write the results here as a dotenv file.")
def ci(report: Path | None, outputs: Path | None, comment: bool, **options: Any) -> None:
    """\b
      registry ci exports/ --against production --target onnxruntime@1.20
      registry ci exports/ --metric bert:accuracy=0.92 --require 'bert:accuracy>=baseline-0.01'
      registry ci exports/ --accept breaking --accept files:config.json

    Run each model and compare it with its baseline, check targets, and exit 3 if a gate fails. On the main branch,
    record (push) the models that pass. Settings may be in [tool.onnx-registry] of pyproject.toml; options override
    them.
    """
    from registry.ci.outputs import publish
    from registry.report.ci import review_reports

    try:
        review = open_registry().ci(
            **{name: value for name, value in options.items() if value not in (None, (), [], {})}
        )
        comment_result = publish(review, report, outputs, comment=comment)
    except (RegistryError, OSError):
        click.get_current_context().with_resource(commands_paused(err=True))  # until the error is printed
        raise
    with commands_paused():
        emit_reports(review, review_reports(review))
    if comment_result:
        with commands_paused(err=True):
            note(comment_result)
    if not review.passed:
        finish(FAILED if any(model.error for model in review.models) else GATE)
