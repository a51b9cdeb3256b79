import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry, wants_json
from registry.cli.list import hit_lines, note_omitted_metrics
from registry.cli.output import bar, dim, emit, note, table
from registry.records.text import plural

if TYPE_CHECKING:
    from registry.records.versions import Hits, OpUses

# These commands have no short options, not even -h, so that click passes `-op:Loop` and `-has:nan` on as query terms.
_QUERY_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_all_versions = click.option(
    "--all-versions", is_flag=True, help="Include all versions, not only each model's latest and aliased ones."
)


def _query(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> str:
    if words == ("-h",):
        click.echo(context.get_help())
        context.exit()
    for word in words:
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    return " ".join(map(_requoted, words))


def _requoted(word: str) -> str:
    """Restores the quotes that the shell removed from tag:note="two words". A whole query is left as it is."""
    match = re.fullmatch(r'(-?(?:tag|meta):[^\s="]+=)([^:"()]*\s[^:"()]*)', word)
    return f'{match[1]}"{match[2]}"' if match and not re.search(r"\s(-|OR\b|AND\b)", word) else word


def _scope(all_versions: bool) -> str:
    return "" if all_versions else " in use (latest or aliased; --all-versions covers the rest)"


def _note_hints(result: "Hits | OpUses") -> None:
    for hint in result.hints:
        note(hint)
    if suggestion := result.suggestion:
        note(f"Try {shlex.quote(suggestion.query)}, which finds {plural(suggestion.total, 'version')}.")


@click.command(cls=Command, context_settings=_QUERY_SETTINGS, short_help="Find models by op, opset and more.")
@click.argument("query", nargs=-1, callback=_query)
@_all_versions
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The maximum number of results.")
@click.option(
    "--sort",
    default="pushed",
    metavar="KEY",
    help="Sort by pushed, name, size, params, opset or metric:KEY; -KEY reverses.",
)
@click.option("--cursor", help="Get the next page: pass the `next` value of an earlier --json result.")
def search(query: str, all_versions: bool, limit: int, sort: str, cursor: str | None) -> None:
    """\b
      registry search op:Conv -op:Loop
      registry search 'opset:>=17 (dtype:int8 OR dtype:float16) params:<100M'

    Find versions. Terms are joined by AND, and a bare word matches names, descriptions and tags.

    \b
      op:Conv  op:com.microsoft.Attention  op:*LSTM*  op:Resize@11  op:Conv>=50
      format:onnx|tflite|tensorflow|caffe|ncnn  op:tflite.CONV_2D
      opset:13..15  opset:ai.onnx.ml=3  ir:<=8  domain:com.microsoft  producer:pytorch
      input:pixel_values  input:float32[?,3,224,224]  output:logits  dtype:int8  size:>2GB
      has:dynamic-shapes|external-data|functions|subgraphs|custom-ops|quantization
      has:invalid-graph|nan|warnings|yanked
      name:nlp/*  alias:production  tag:team=vision  metric:accuracy>0.9  meta:author=*
      pushed:>2026-12-01  shares-weights:bert:3  same-graph:bert:3  commit:1f3a9c
      runs-on:onnxruntime@1.20  fails-on:my-npu  unsupported:cuda=Tan  owner:nlp-team

    Dates are local, as in the table. Add Z for UTC: pushed:2026-12-01Z.
    """
    hits = open_registry().search(query, all_versions=all_versions, limit=limit, sort=sort, cursor=cursor)
    emit(hits, hit_lines)
    if not wants_json():
        shown = f"{len(hits):,} of " if len(hits) < hits.total else ""
        note(f"{shown}{plural(hits.total, 'version')}{_scope(hits.all_versions)}.")
        note_omitted_metrics(hits)
        _note_hints(hits)
        if hits.outdated:
            note(
                f"{plural(hits.outdated, 'version')} {'awaits' if hits.outdated == 1 else 'await'} "
                "`registry reindex --outdated`. Until then, results may be incomplete."
            )


@click.command(cls=Command, context_settings=_QUERY_SETTINGS, short_help="Count the operators that models use.")
@click.argument("query", nargs=-1, callback=_query)
@_all_versions
@click.option("--unsupported-by", metavar="TARGET", help="List only what this target does not support.")
def ops(query: str, all_versions: bool, unsupported_by: str | None) -> None:
    """\b
      registry ops
      registry ops alias:production --unsupported-by onnxruntime@1.18

    List the operators that the matching versions use, and how many use each.
    """
    uses = open_registry().ops(query, all_versions=all_versions, unsupported_by=unsupported_by)
    emit(uses, _obstacle_lines if unsupported_by else _op_lines)
    if not wants_json():
        rows = plural(len(uses.ops) + len(uses.limits), "obstacle" if unsupported_by else "operator")
        note(
            f"{rows} {'among' if unsupported_by else 'in'} {plural(uses.total, 'version')}{_scope(uses.all_versions)}."
        )
        if uses.not_checked:
            note(f"Not checked: {plural(uses.not_checked, 'version')} with no ONNX graph.")
        _note_hints(uses)


def _op_lines(uses: "OpUses") -> Iterator[str]:
    from registry.records.graph import op_label

    return table(
        ["operator", "since", ">nodes", ">versions", ""],
        (
            (
                op_label(use.domain, use.op_type),
                dim(", ".join(map(str, use.since_versions))),
                f"{use.nodes:,}",
                f"{use.versions:,}",
                bar(use.versions, uses.total),
            )
            for use in uses.ops
        ),
    )


def _obstacle_lines(uses: "OpUses") -> Iterator[str]:
    rows = [(f"{limit.versions:,}", "", limit.reason) for limit in uses.limits]
    rows += [(f"{use.versions:,}", f"{use.nodes:,}", use.reason) for use in uses.ops]
    return table([">versions", ">nodes", "in the way"], rows)
