from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.output import bold, dim, emit, note, styled, table, when
from registry.records.text import clipped, first_few, plural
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
        emit(hits := open_registry().versions(name), lambda _: hit_lines(hits, ["*"], about=False))
        note_omitted_metrics(hits, ["*"])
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


def _metric_columns(hits: "Hits", metrics: Sequence[str]) -> tuple[list[str], list[str]]:
    """The metrics that get a column, and those that do not fit. One that is named in full always gets one."""
    from registry.records.metric_keys import matching_keys

    patterns = metrics or hits.asked_metrics
    keys = matching_keys(hits, patterns)
    shown = [key for position, key in enumerate(keys) if position < _MAX_METRIC_COLUMNS or key in patterns]
    return shown, [key for key in keys if key not in shown]


def note_omitted_metrics(hits: "Hits", metrics: Sequence[str] = ()) -> None:
    if not wants_json() and (omitted := _metric_columns(hits, metrics)[1]):
        note(
            f"{plural(len(omitted), 'more metric')} not shown: {first_few(omitted, 8)}. "
            "Name one in a search, as metric:KEY, for its column. --json has them all."
        )


def hit_lines(hits: "Hits", metrics: Sequence[str] = (), *, about: bool = True) -> Iterator[str]:
    """A table of versions, with a column for each metric that matches `metrics`, or else that the search named."""
    from registry.records.metric_keys import metric_cells
    from registry.report import overview

    all_plain = all(overview.is_plain(hit.graphs) for hit in hits)
    keys, _ = _metric_columns(hits, metrics)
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
                *metric_cells(hit, keys),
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
