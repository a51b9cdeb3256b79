"""Collects what validating a graph finds. Each finding is kept in the index as one of the graph's requirements."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from registry.records.graph import FINDING, INVALID_GRAPH, FindingLevel, Notice, Requirement, RequirementUse
from registry.records.text import plural, storable

_MAX_KINDS = 50


class Finding(NamedTuple):
    code: str
    message: str
    level: FindingLevel = "invalid"


class Findings:
    def __init__(self) -> None:
        self._uses: dict[Finding, RequirementUse] = {}

    def add(self, finding: Finding, place: str | bytes = "") -> None:
        if finding not in self._uses and len(self._uses) >= _MAX_KINDS:
            more = "others" if finding.level == "unchecked" else f"it has more findings than the {_MAX_KINDS} listed"
            finding = Finding("more", more, finding.level)
        if finding not in self._uses:
            need = Requirement(FINDING, storable(finding.message, 400), settings=(finding.level, finding.code))
            self._uses[finding] = RequirementUse(need, 0, storable(place))
        self._uses[finding].count += 1

    def copy(self) -> "Findings":
        other = Findings()
        other._uses = {finding: replace(use) for finding, use in self._uses.items()}
        return other

    def uses(self) -> list[RequirementUse]:
        """Returns the findings in the graph's order, since the first may be the cause of the rest."""
        return list(self._uses.values())


def at_level(uses: Iterable[RequirementUse], level: FindingLevel) -> list[RequirementUse]:
    return [use for use in uses if use.need.kind == FINDING and use.need.settings[:1] == (level,)]


def invalid_graph_warning(uses: Iterable[RequirementUse]) -> Notice | None:
    if not (faults := at_level(uses, "invalid")):
        return None
    first, others = faults[0], sum(fault.count for fault in faults) - 1
    message = f"The graph is invalid, and onnxruntime will not load it: {first.need.name}"
    message += f" (at {first.example})." if first.example else "."
    if others:
        message += f" It has {plural(others, 'more fault')}; see `registry check`."
    return Notice(INVALID_GRAPH, message)
