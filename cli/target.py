from pathlib import Path

import click

from registry.cli.command import Group, open_registry
from registry.cli.output import bold, emit, table


@click.group(cls=Group, short_help="List, add and remove the runtimes to check against.")
def target() -> None:
    """\b
      registry target list
      registry target add my-npu npu-ops.txt

    A target is a runtime that models are checked against. Targets that you add are shared with everyone who uses
    the registry.
    """


@target.command("list", short_help="List the targets.")
def list_() -> None:
    """\b
      registry target list

    List the onnxruntime releases, browsers and providers that are built in, and the targets that were added.
    """
    targets = open_registry().targets()
    rows = [(bold(entry.name), entry.ir or "", entry.opset or "", entry.ops, entry.about) for entry in targets]
    emit({"targets": targets}, lambda _: table(["target", ">ir", ">opset", ">ops", "from"], rows))


@target.command(short_help="Add the installed onnxruntime, or a list of ops.")
@click.argument("name")
@click.argument("file", required=False, type=click.Path(path_type=Path))
def add(name: str, file: Path | None) -> None:
    """\b
      registry target add gpu-box                # the onnxruntime that is installed here
      registry target add my-npu npu-ops.txt

    Add a target, or replace the target with this name. FILE lists one op per line, and may limit the versions:

    \b
      ir 9
      opset 11..17
      Conv
      Resize 13..17
    """
    emit(open_registry().add_target(name, file), lambda added: [f"Added {added.name}: {added.about}."])


@target.command(short_help="Remove a target that was added.")
@click.argument("name")
def rm(name: str) -> None:
    """\b
      registry target rm my-npu

    Remove a target that was added.
    """
    emit(open_registry().remove_target(name), lambda removed: [f"Removed {removed.name}."])
