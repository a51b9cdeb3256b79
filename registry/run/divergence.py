"""Finds the first node at which two models' values differ, through the diff's own pairing of their nodes."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from registry.diff.graph.match import match
from registry.model.dataflow import Flow, Link, Node
from registry.model.describe import tensor_metadata
from registry.records.graph import Graph
from registry.records.run import Divergence, OutputComparison, RunComparison, RunSettings
from registry.run.agreement import tolerance_for
from registry.run.execute import Execution
from registry.run.outputs import Array, compare_output, exceeds, is_float, new_non_finite
from registry.run.runnable import Runnable

_PROBES_AT_ONCE = 48  # each is kept in memory until its inference ends
_FOLLOWERS = 8  # probes after a difference, to see whether it lasts


class ExecutedGraph(NamedTuple):
    subject: Runnable
    graph: Graph
    execution: Execution


class _Probe(NamedTuple):
    """A value of each graph, which feed the same input of two paired nodes."""

    old: Node
    new: Node
    old_value: str
    new_value: str


def find_divergence(
    old: ExecutedGraph, new: ExecutedGraph, comparison: RunComparison, settings: RunSettings
) -> Divergence | None:
    """Probes a few values spread over the graph, then those that lead to the first that differs, and so on.

    If the outputs are past their tolerance, it looks for where that is first passed, and not for the first rounding.
    Raises SessionError if a graph cannot be run with its inner values as outputs.
    """
    tolerance = tolerance_for(comparison.change, settings) or settings.close_tolerance
    if not any(exceeds(output, tolerance) for output in comparison.outputs):
        tolerance = settings.close_tolerance
    every = candidates = _probes(*(_flow(runnable, graph) for runnable, graph, _ in (old, new)))
    first, probed, agreeing, equal = None, set[_Probe](), set[Node](), set[Node]()
    errors: dict[_Probe, float | None] = {}
    while candidates:
        probes = candidates[:: -(-len(candidates) // _PROBES_AT_ONCE)]
        probes += [probe for probe in candidates if _is_output(probe.old) and probe not in probes]
        probed.update(probes)
        for probe, (before, after) in zip(probes, _probe_values(old, new, probes, settings), strict=True):
            if not _is_comparable(before, after):
                continue
            measured = compare_output("", [before], [after])
            if _differs(measured, before, after, tolerance):
                errors[probe] = measured.relative_l2
            else:
                agreeing.add(probe.old)
                if not exceeds(measured, tolerance / 10):
                    equal.add(probe.old)
        if not (first := next((probe for probe in every if probe in errors and _lasts(probe.old, equal)), None)):
            return None
        suspects, position = _upstream(first.old, agreeing), every.index(first)
        wanted = [probe for probe in every[:position] if probe.old in suspects] + every[position:][: _FOLLOWERS + 1]
        candidates = [probe for probe in wanted if probe not in probed]
    return first and Divergence(first.old.name, first.new.name, errors[first])


def _lasts(node: Node, equal: set[Node]) -> bool:
    """False if the values are equal again on every way to an output, as after a product in another order."""
    reached, waiting = set(equal), [node]
    while waiting:
        if not (users := waiting.pop().users):
            return True
        onward = {use.node for use in users} - reached
        reached |= onward
        waiting += onward
    return False


def _differs(measured: OutputComparison, before: Array, after: Array, tolerance: float) -> bool:
    if is_float([before]):
        return exceeds(measured, tolerance) or bool(new_non_finite([before], [after]))
    return measured.top1 != 1


def _flow(runnable: Runnable, graph: Graph) -> Flow:
    model = runnable.version.model(graph.path)
    tensors = tensor_metadata(model, graph.tensors or ())
    return Flow(model, lambda tensor: tensors[id(tensor)].digest)


def _probes(old: Flow, new: Flow) -> list[_Probe]:
    """In the order of the data. Going by what feeds paired nodes also reaches a node that was replaced."""
    probes = {}
    for old_user, new_user in match(old, new).new_of.items():
        for slot, before in old_user.links.items():
            after = new_user.links.get(slot)
            if after and (old_value := _value_name(before)) and (new_value := _value_name(after)):
                probes[old_value, new_value] = _Probe(before.node, after.node, old_value, new_value)
    return sorted(probes.values(), key=lambda probe: (probe.old.index, probe.new.index))


def _value_name(link: Link) -> str | None:
    """None for an input, and for a value inside a subgraph or a function, which cannot be an output."""
    name = link.node.proto.output[link.output] if link.node.proto and not link.node.scope else None
    return name if isinstance(name, str) else None


def _is_output(node: Node) -> bool:
    return any(use.node.proto is None and not use.node.scope for use in node.users)


def _is_comparable(before: object, after: object) -> bool:
    """Not a float against its quantised form, nor one layout against another."""
    if not (isinstance(before, np.ndarray) and isinstance(after, np.ndarray) and before.size):
        return False
    return before.shape == after.shape and (is_float([before, after]) or before.dtype == after.dtype == np.int64)


def _upstream(node: Node, agreeing: set[Node]) -> set[Node]:
    """The nodes that lead to it without passing through one whose value agrees."""
    reached, waiting = set(), [node]
    while waiting:
        for link in waiting.pop().links.values():
            if link.node not in reached and link.node not in agreeing:
                reached.add(link.node)
                waiting.append(link.node)
    return reached


def _probe_values(
    old: ExecutedGraph, new: ExecutedGraph, probes: list[_Probe], settings: RunSettings
) -> list[tuple[Array, Array]]:
    case = new.execution.cases[0]
    old_case = next(other for other in old.execution.cases if other.key is case.key)
    names = [probe.old_value for probe in probes], [probe.new_value for probe in probes]
    values = []
    for (runnable, graph, _), wanted, feed in zip((old, new), names, (old_case.feed, case.feed), strict=True):
        extra, declared = ModelProto(), {value.name for value in graph.outputs}
        extra.graph.SetInParent()
        for name in dict.fromkeys(name for name in wanted if name not in declared):
            extra.graph.output.add(name=name)
        with closing(runnable.start(graph, settings, extra.SerializeToString())) as session:
            session.wait_until_loaded()
            outputs, _ = session.run(feed, list(dict.fromkeys(wanted)))
        values.append([outputs[name] for name in wanted])
    return list(zip(*values, strict=True))
