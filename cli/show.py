from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry
from registry.cli.completion import references_or_files
from registry.cli.output import bar, bold, dim, emit, line, styled, table, warn, when
from registry.cli.report import TONES
from registry.records.limits import LISTED_RELATIVES
from registry.records.text import clipped, metric_text, number_text, plural
from registry.records.units import count_text, size_text

if TYPE_CHECKING:
    from registry.records.graph import Contents, Graph, Tensor
    from registry.records.versions import Version

_MAX_ROWS = 24
_MAX_RELATIVES = 6


@click.command(cls=Command, short_help="Show what is in a version or a file.")
@click.argument("target", metavar="REF|FILE", shell_complete=references_or_files)
@click.option("--tensors", is_flag=True, help="List every tensor, with its statistics.")
def show(target: str, tensors: bool) -> None:
    """\b
      registry show bert:production
      registry show model.onnx --tensors     # a file need not be pushed first

    Show a model's header, signature, operators and weights, and a version's recorded runs.
    """
    from registry.records.refs import is_path

    registry = open_registry()
    contents = registry.inspect(target, tensors=tensors) if is_path(target) else registry.show(target, tensors=tensors)
    emit(contents, _lines)
    if not contents.graphs:
        warn(f"{target} is not indexed, so its graph is not shown and searches miss it. Run `registry verify`.")


def _lines(contents: "Contents") -> Iterator[str]:
    from registry.records.versions import Version

    size, digest = size_text(sum(file.size for file in contents.files)), dim(f"sha256:{contents.digest[:12]}")
    if isinstance(contents, Version):
        aliases = styled(f" ({', '.join(contents.aliases)})", fg="green") if contents.aliases else ""
        yield line(bold(f"{contents.name}:{contents.version}"), aliases, f"  {size}  ", digest)
        if contents.yanked:
            yield from _fields({"yanked": styled(" ".join(contents.yanked.split()), fg="red")})
        yield from _fields(_history(contents))
    else:
        yield line(bold(contents.graphs[0].path if len(contents.graphs) == 1 else "Folder"), f"  {size}  ", digest)
    if len(contents.graphs) > 1:
        yield from _overview(contents)
    for graph in contents.graphs:
        if sum(file.role == "graph" for file in contents.files) > 1:
            yield from ("", styled(graph.path, bold=True, underline=True))
        yield from _graph(graph)
    if isinstance(contents, Version) and contents.runs:
        yield from _recorded_runs(contents)
    if len(contents.files) > 1:
        yield from _section(
            "Files", ["", ">", ""], [(file.path, size_text(file.size), dim(file.role)) for file in contents.files]
        )


def _fields(fields: dict[str, object]) -> Iterator[str]:
    return (line("  ", dim(f"{label:<9} "), value) for label, value in fields.items() if value)


def _overview(contents: "Contents") -> Iterator[str]:
    from registry.records.graph import DEFAULT_DOMAIN, FORMAT_NAMES
    from registry.records.versions import Version
    from registry.report.overview import common_runtimes_text, formats_text

    yield from _fields(
        {
            "graphs": formats_text(contents.graphs),
            "loads on": isinstance(contents, Version) and common_runtimes_text(contents),
        }
    )
    rows: list[tuple[object, ...]] = [
        (
            graph.path,
            FORMAT_NAMES[graph.format],
            graph.opsets.get(DEFAULT_DOMAIN, ""),
            count_text(graph.weights.parameters),
            size_text(graph.weights.bytes),
            styled(codes, fg="yellow")
            if (codes := ", ".join(sorted({notice.code for notice in graph.warnings})))
            else "",
        )
        for graph in contents.graphs
    ]
    yield from _section("Graphs", ["path", "format", ">opset", ">params", ">weights", "warnings"], rows, max_rows=None)


def _history(version: "Version") -> dict[str, object]:
    from registry.report.log import provenance_text

    return {
        "about": " ".join((version.description or "").split()),
        "owner": version.owner,
        "pushed": f"{when(version.pushed_at)} by {version.pushed_by}",
        "message": _start_of(version.message),
        "parent": _relatives(version.ancestors, " ← "),
        "children": _relatives(version.children, ", "),
        "protected": ", ".join(version.protected),
        "tags": ", ".join(f"{key}={value}" for key, value in version.tags.items()),
        "metrics": ", ".join(f"{key}={metric_text(value)}" for key, value in version.metrics.items()),
        "source": provenance_text(version.provenance),
    }


def _start_of(text: str) -> str:
    start = clipped(text, 200)
    return start if start == text.strip() else line(start, dim(" (shortened; --json has all of it)"))


def _relatives(refs: list[str], separator: str) -> str:
    text, rest = separator.join(refs[:_MAX_RELATIVES]), len(refs) - _MAX_RELATIVES
    if len(refs) == LISTED_RELATIVES:
        return line(text, dim(f" and at least {rest} more; --json lists the first {LISTED_RELATIVES}"))
    return line(text, dim(f" and {rest} more; --json lists all")) if rest > 0 else text


def _recorded_runs(version: "Version") -> Iterator[str]:
    from registry.report.recorded_runs import graph_section, older_text
    from registry.report.run import setup_text

    is_bundle = sum(file.role == "graph" for file in version.files) > 1
    yield from ("", bold("Recorded results"))
    for run in version.runs:
        yield line("  ", setup_text(run), "  ", dim(f"reported {when(run.recorded_at)} by {run.recorded_by}"))
        for section in map(graph_section, run.graphs):
            yield line(
                "    ", f"{section.title}  " if is_bundle else "", styled(section.headline, fg=TONES[section.tone])
            )
            yield from (line(f"    {item.sign or ' '} ", item.text) for item in section.items)
            if section.hidden:
                yield dim(f"      and {plural(section.hidden, 'more problem')}; --json lists all")
    if version.older_runs:
        yield dim(f"  {older_text(version)}")


def _section(
    title: str,
    headings: list[str],
    rows: list[tuple[object, ...]],
    subtitle: str = "",
    max_rows: int | None = _MAX_ROWS,
) -> Iterator[str]:
    if rows:
        yield from ("", line(bold(title), "  " if subtitle else "", dim(subtitle) if subtitle else ""))
        yield from table(headings, rows[:max_rows], "  ")
        if max_rows and len(rows) > max_rows:
            yield dim(f"  and {len(rows) - max_rows:,} more; --json lists all")


def _graph(graph: "Graph") -> Iterator[str]:
    from registry.records.graph import op_label
    from registry.report.overview import format_text, runtimes_text, warning_text

    header, weights = graph.header, graph.weights
    yield from _fields(
        {
            "producer": f"{header.producer_name} {header.producer_version}".strip(),
            "format": format_text(graph),
            "loads on": runtimes_text(graph),
            "graph": header.graph_name,
            "domain": header.domain,
            "version": header.model_version,
            "doc": _start_of(header.doc_string),
            "trees": graph.forest and graph.forest.text(),
            "packed": "; ".join(packed.text() for packed in graph.packed),
            "has": ", ".join(graph.traits),
        }
    )
    yield from (line("  ", styled("warning   ", fg="yellow"), warning_text(notice)) for notice in graph.warnings)
    yield from _section("Metadata", ["", ""], [(entry.key, clipped(entry.value, 80)) for entry in header.metadata])
    yield from _section("Inputs", ["", ""], [(value.name, value.type) for value in graph.inputs])
    classes = {labels.output: f"classes {labels.text()}" for labels in graph.labels}
    outputs: list[tuple[object, ...]] = [
        (value.name, value.type, clipped(classes.get(value.name, ""), 60)) for value in graph.outputs
    ]
    yield from _section("Outputs", ["", "", ""], outputs)
    ops: list[tuple[object, ...]] = [
        (
            line(op_label(op.domain, op.op_type), dim(f"@{op.since_version}") if op.since_version else ""),
            f"{op.count:,}",
            bar(op.count, graph.ops[0].count),
        )
        for op in graph.ops
    ]
    subtitle = f"{plural(sum(op.count for op in graph.ops), 'node')} of {plural(len(graph.ops), 'kind')}"
    yield from _section("Operators", ["", ">", ""], ops, subtitle, max_rows=100)
    yield from _section(
        "Functions",
        ["", ">"],
        [(op_label(function.domain, function.name), plural(function.nodes, "node")) for function in graph.functions],
    )
    by_dtype: list[tuple[object, ...]] = [
        (dtype, plural(total.tensors, "tensor"), count_text(total.parameters), size_text(total.bytes))
        for dtype, total in weights.by_dtype.items()
    ]
    subtitle = f"{count_text(weights.parameters)} parameters in {plural(weights.tensors, 'tensor')}"
    yield from _section("Weights", ["", ">", ">", ">"], by_dtype, subtitle)
    headings = ["name", "type", ">size", ">min", ">max", ">mean", ">std", ">zeros", ">nan", ">inf"]
    yield from _section("Tensors", headings, [_tensor(tensor) for tensor in graph.tensors or ()], max_rows=None)


def _tensor(tensor: "Tensor") -> tuple[object, ...]:
    return (
        tensor.name if len(tensor.name) <= 64 else "…" + tensor.name[-63:],
        f"{tensor.dtype}[{','.join(map(str, tensor.shape))}]",
        size_text(tensor.bytes),
        *map(number_text, (tensor.min, tensor.max, tensor.mean, tensor.std)),
        f"{100 * tensor.zeros / tensor.elements:.3g}%" if tensor.zeros else "",
        styled(f"{tensor.nans:,}", fg="red") if tensor.nans else "",
        f"{tensor.infs:,}" if tensor.infs else "",
    )
