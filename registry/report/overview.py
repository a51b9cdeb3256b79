"""What lists and pages say of a version's graphs together. No graph speaks for the others, and nothing is summed."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from registry.compat.targets import builtin
from registry.records.graph import FORMAT_NAMES, ONNX, Graph, Notice
from registry.records.text import plural
from registry.records.units import count_text
from registry.records.versions import Hit, ListedGraph, Model, Version


def formats_text(graphs: Sequence[Graph | ListedGraph]) -> str:
    """For example "3 ONNX, TFLite"."""
    counts = Counter(graph.format for graph in graphs)
    return ", ".join(
        name if counts[key] == 1 else f"{counts[key]} {name}" for key, name in FORMAT_NAMES.items() if counts[key]
    )


def is_plain(graphs: Sequence[ListedGraph]) -> bool:
    """True of one ONNX graph, whose format a list need not name."""
    return [graph.format for graph in graphs] in ([], [ONNX])


def parameters_text(row: Hit | Model) -> str:
    """For example "22.6M", "22.6M each" or "8.2M to 29.6M"."""
    if len(row.graphs) < 2:
        return count_text(row.parameters)
    text = _range_text((graph.parameters for graph in row.graphs), count_text)
    return text if " to " in text else f"{text} each"


def opset_text(hit: Hit) -> str:
    return _range_text(filter(None, [hit.opset, *(graph.opset for graph in hit.graphs)]), str)


def producers_text(hit: Hit) -> str:
    return ", ".join(dict.fromkeys(filter(None, [hit.producer, *(graph.producer for graph in hit.graphs)])))


def nan_text(hit: Hit) -> str:
    if not hit.has_nan:
        return ""
    return f"NaN in {sum(graph.has_nan for graph in hit.graphs)} of {len(hit.graphs)}" if hit.graphs[1:] else "NaN"


def format_text(graph: Graph) -> str:
    """The format, with the IR version and the opsets if it has those."""
    if graph.format != ONNX:
        return FORMAT_NAMES[graph.format]
    opsets = (f"{domain} {version}" for domain, version in graph.opsets.items())
    return ", ".join([FORMAT_NAMES[ONNX], f"IR {graph.header.ir_version}", *opsets])


def runtimes_text(graph: Graph) -> str:
    return _with_oldest_checked(graph.runtimes or "") if graph.format == ONNX else "not checked, since it is not ONNX"


def common_runtimes_text(version: Version) -> str:
    if not version.runtimes:
        return ""
    others = sum(graph.format != ONNX for graph in version.graphs)
    scope = f"ONNX only, {plural(others, 'other graph')} not checked" if others else "all graphs together"
    return f"{_with_oldest_checked(version.runtimes)}; {scope}"


def warning_text(notice: Notice) -> str:
    return f"Not fully indexed. {notice.message}" if notice.code == "not-indexed" else notice.message


def _with_oldest_checked(runtimes: str) -> str:
    """A range that starts at the oldest release with a table may well start earlier."""
    oldest = re.escape(builtin.names()[0].replace("@", " "))
    return re.sub(rf"^{oldest}\b( to [\d.]+)?", r"\g<0> (older releases are not checked)", runtimes)


def _range_text(numbers: Iterable[int], as_text: Callable[[int], str]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(map(as_text, ordered[:1] + ordered[-1:])))
