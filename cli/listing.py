from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.output import bold, clipped, dim, emit, note, styled, table, when
from registry.records.text import count_text, size_text

if TYPE_CHECKING:
    from registry.records.versions import Hits, Model


@click.command("list", cls=Command, short_help="List the models, or one model's versions.")
@click.argument("name", required=False, shell_complete=references)
@click.option("--trash", is_flag=True, help="List what was deleted and can be restored.")
def list_(name: str | None, trash: bool) -> None:
    """\b
      registry list
      registry list bert

    List the models, or the versions of one.
    """
    if name or trash:
        emit(open_registry().versions(name) if name and not trash else open_registry().trash(name), hit_lines)
        return
    models = (registry := open_registry()).models()
    emit({"models": models}, lambda _: _model_lines(models))
    if not models and not wants_json():
        note(f"The registry at {registry.address} is empty. Start with: registry push model.onnx")


def _model_lines(models: "list[Model]") -> Iterator[str]:
    return table(
        ["model", ">latest", ">versions", ">params", ">size", "pushed", "aliases"],
        (
            (
                bold(model.name),
                model.latest,
                model.versions,
                count_text(model.parameters),
                size_text(model.size),
                when(model.pushed_at),
                ", ".join(f"{alias}={number}" for alias, number in model.aliases.items()),
            )
            for model in models
        ),
    )


def hit_lines(hits: "Hits") -> Iterator[str]:
    return table(
        ["version", "aliases", ">shared", ">opset", ">params", ">size", "producer", "pushed", "message"],
        (
            (
                bold(hit.ref),
                styled(", ".join(hit.aliases), fg="green") if hit.aliases else "",
                "" if hit.share is None else f"{hit.share:.1%}",
                hit.opset or "",
                count_text(hit.parameters),
                size_text(hit.size),
                clipped(hit.producer, 20),
                when(hit.pushed_at),
                dim(clipped(hit.message, 40)) if hit.message else "",
            )
            for hit in hits
        ),
    )
