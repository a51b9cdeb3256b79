from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.output import bold, clipped, dim, emit, note, styled, table, when
from registry.records.text import fold
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.versions import Hit, Hits, Model

_MAX_METRIC_COLUMNS = 4


@click.command("list", cls=Command, short_help="List the models, or one model's versions.")
@click.argument("name", required=False, shell_complete=references)
@click.option("--trash", is_flag=True, help="List the deleted versions that can be restored.")
def list_(name: str | None, trash: bool) -> None:
    """\b
      registry list
      registry list bert

    List all models, or the versions of the model NAME.
    """
    if trash:
        emit(open_registry().trash(name), hit_lines)
        return
    if name:
        emit(open_registry().versions(name), lambda hits: hit_lines(hits, ["*"], about=False))
        return
    models = (registry := open_registry()).models()
    emit({"models": models}, lambda _: _model_lines(models))
    if not models and not wants_json():
        note(f"The registry at {registry.address} is empty. Start with: registry push model.onnx")


def _model_lines(models: "list[Model]") -> Iterator[str]:
    from registry.report import overview

    all_plain = all(overview.is_plain(model.graphs) for model in models)
    return table(
        [
            "model",
            ">latest",
            ">versions",
            "graphs",
            ">params",
            ">size",
            "pushed",
            "aliases",
            "yanked",
            "owner",
            "description",
        ],
        (
            (
                bold(model.name),
                model.latest or "none",
                model.versions,
                "" if all_plain else overview.formats_text(model.graphs),
                overview.parameters_text(model),
                size_text(model.size),
                when(model.pushed_at),
                ", ".join(f"{alias}={number}" for alias, number in model.aliases.items()),
                yanked_cell(f"all versions: {model.yanked}" if model.yanked else ", ".join(model.yanked_aliases)),
                *_about_cells(model),
            )
            for model in models
        ),
    )


def _about_cells(row: "Model | Hit") -> tuple[str, str]:
    return clipped(row.owner or "", 24), dim(clipped(row.description, 50)) if row.description else ""


def hit_lines(hits: "Hits", metrics: Sequence[str] = (), *, about: bool = True) -> Iterator[str]:
    """A table of versions, with a column for each metric that matches `metrics`, or else that the search named."""
    from registry.report import overview

    all_plain = all(overview.is_plain(hit.graphs) for hit in hits)
    present = dict.fromkeys(fold(key) for hit in hits for key in hit.metrics)
    patterns = metrics or hits.asked_metrics
    matching = (key for pattern in patterns for key in present if key == pattern or fnmatchcase(key, pattern))
    keys = list(dict.fromkeys(matching))[:_MAX_METRIC_COLUMNS]
    headings = [
        "version",
        "",
        "aliases",
        *(f">{key}" for key in keys),
        ">shared",
        "graphs",
        ">opset",
        ">params",
        ">size",
    ]
    return table(
        [*headings, "producer", "pushed", "deleted", "yanked", "message", "owner", "description"],
        (
            (
                bold(hit.ref),
                _marks(hit),
                styled(", ".join(hit.aliases), fg="green") if hit.aliases else "",
                *_metric_cells(hit, keys),
                "" if hit.share is None else f"{hit.share:.1%}",
                "" if all_plain else overview.formats_text(hit.graphs),
                overview.opset_text(hit),
                overview.parameters_text(hit),
                size_text(hit.size),
                clipped(overview.producers_text(hit), 20),
                when(hit.pushed_at),
                when(hit.deleted_at) if hit.deleted_at else "",
                yanked_cell(hit.yanked),
                dim(clipped(hit.message, 40)) if hit.message else "",
                *(_about_cells(hit) if about else ("", "")),
            )
            for hit in hits
        ),
    )


def _marks(hit: "Hit") -> str:
    from registry.report.overview import nan_text

    marks = ", ".join(filter(None, ("yanked" if hit.yanked else "", nan_text(hit) if hit.has_nan else "")))
    return styled(marks, fg="red") if marks else ""


def yanked_cell(reason: str | None) -> str:
    return styled(clipped(reason, 60), fg="red") if reason else ""


def _metric_cells(hit: "Hit", keys: list[str]) -> list[str]:
    values = {fold(key): f"{value:g}" for key, value in hit.metrics.items()}
    return [values.get(key, "") for key in keys]
