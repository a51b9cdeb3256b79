import warnings
from pathlib import Path
from typing import Any

import click

from registry.cli.command import Command, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.output import emit, progress, warn
from registry.records.text import first_few


@click.command(cls=Command, short_help="Download a version and print its path.")
@click.argument("ref", shell_complete=references)
@click.option("-o", "--output", metavar="DIR", type=click.Path(path_type=Path), help="Write here, not to the cache.")
@click.option("--force", is_flag=True, help="Overwrite files that differ.")
@click.option(
    "--offline",
    is_flag=True,
    help="Do not contact the registry: use the version that REF resolved to at the last pull.",
)
@click.option("--allow-stale", is_flag=True, help="Fall back to --offline if the registry cannot be reached.")
@click.option(
    "--format",
    type=click.Choice(["json", "textproto", "onnxtxt", "onnx"]),
    help="Convert the graph, and write it to DIR or the current folder.",
)
@click.option(
    "--layout", type=click.Choice(["triton"]), help="Write a Triton model repository to DIR or ./model_repository."
)
def pull(ref: str, **options: Any) -> None:
    """\b
      registry pull bert:production
      registry pull bert:3 -o models/bert
      registry pull bert#model_int8.onnx   # without the other graphs
      registry pull tiny --format json     # to edit and push again

    Download a version, verify its checksums, and print the path of its model file, or of its folder if it has
    several. REF#FILE downloads only that file and what goes with it.
    """
    from registry.records.yanks import YankedWarning, yanked_text

    with progress("Pulling") as update, warnings.catch_warnings(action="ignore", category=YankedWarning):
        pulled = open_registry().pull(ref, progress=update, **options)
    if pulled.yanked:
        warn(yanked_text(f"{pulled.name}:{pulled.version}", pulled.yanked))
    if pulled.stale and not options["offline"]:
        warn(f"The registry cannot be reached. Using {pulled.name}:{pulled.version}, which {ref} last named.")
    if pulled.other_models and not wants_json():
        warn(
            f"The folder also has model files that are not of {pulled.name}:{pulled.version}: "
            f"{first_few(pulled.other_models)}. Check that your server loads the new one."
        )
    emit(pulled, lambda pulled: [pulled.path])
