"""Finds the onnxruntime releases that load the old graph and not the new one."""

from collections.abc import Callable

from registry.compat.check import GraphRequirements, check
from registry.compat.requirements import requirements_of_file
from registry.compat.targets import builtin
from registry.model.open_model import OpenModel
from registry.records.diff import RuntimeLoss
from registry.records.graph import VALIDATED, Graph
from registry.records.targets import Checked

_OpenModel = Callable[[str], OpenModel]


def lost_runtimes(old: Graph, open_old: _OpenModel, new: Graph, open_new: _OpenModel) -> list[RuntimeLoss] | None:
    """Returns None, and checks nothing, if the opsets and the IR version are the same: checking a file is slow."""
    if (old.opsets, old.header.ir_version) == (new.opsets, new.header.ir_version):
        return None
    return [
        RuntimeLoss(after.target, after.verdict == "fails", after.problems[0].message)
        for before, after in zip(_verdicts(old, open_old), _verdicts(new, open_new), strict=True)
        if before.verdict == "loads" and after.verdict != "loads"
    ]


def _verdicts(graph: Graph, open_model: _OpenModel) -> list[Checked]:
    needs = graph.needs or []
    if not any((use.need.kind, use.need.name) == ("ir", VALIDATED) for use in needs):  # a file, or an outdated index
        needs = requirements_of_file(open_model(graph.path))
    releases = [builtin.target(name) for name in builtin.names()]
    return check(graph.path, [GraphRequirements(graph.path, needs, graph.format)], releases).targets
