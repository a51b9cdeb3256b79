from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, numbers, open_registry, pairs
from registry.cli.completion import references
from registry.cli.output import bold, emit, line
from registry.records.text import metric_text

if TYPE_CHECKING:
    from registry.records.versions import Labels


@click.group(cls=Group, short_help="Set and remove a version's tags.")
def tag() -> None:
    """\b
      registry tag set bert:3 team=nlp --metric f1=0.88
      registry tag rm bert:3 team

    Change a version's tags and metrics after it was pushed.
    """


@tag.command("set", short_help="Set tags and metrics.")
@click.argument("ref", shell_complete=references)
@click.argument("tags", metavar="KEY=VALUE...", nargs=-1, callback=pairs)
@click.option("--metric", "metrics", multiple=True, metavar="KEY=NUMBER", callback=numbers, help="Set a metric.")
def set_(ref: str, tags: dict[str, str], metrics: dict[str, float]) -> None:
    """\b
      registry tag set bert:3 team=nlp reviewed=yes
      registry tag set bert:3 --metric f1=0.88

    Set tags and metrics.
    """
    if not tags and not metrics:
        raise click.UsageError("Give at least one KEY=VALUE or --metric.")
    emit(open_registry().tag(ref, tags, metrics=metrics), _lines)


@tag.command(short_help="Remove tags and metrics.")
@click.argument("ref", shell_complete=references)
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
def rm(ref: str, keys: tuple[str, ...]) -> None:
    """\b
      registry tag rm bert:3 reviewed

    Remove tags and metrics.
    """
    emit(open_registry().tag(ref, dict.fromkeys(keys)), _lines)


def _lines(labels: "Labels") -> list[str]:
    metrics = [(key, metric_text(value)) for key, value in labels.metrics.items()]
    text = ", ".join(f"{key}={value}" for key, value in (*labels.tags.items(), *metrics))
    return [line(bold(f"{labels.name}:{labels.version}"), "  ", text or "no tags")]
