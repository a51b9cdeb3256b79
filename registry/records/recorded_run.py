"""A run that is kept with a version, and the checks on it. A client reports it, so none of it is trusted."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from registry.records.errors import BadInput, TooLarge
from registry.records.limits import MESSAGE_CHARS, MIB, NAME_CHARS
from registry.records.run import Run
from registry.records.text import first_few, storable

RUN_BYTES = MIB


class RecordedRun(Run, kw_only=True):
    recorded_at: datetime
    recorded_by: str
    """The name of the token, or of the user, that reported it."""


def storable_run(run: Run, subject: str) -> Run:
    """Return the run as it is stored. Its subject is replaced, since that may be a path on the client."""
    fields = _storable_value(msgspec.to_builtins(run) | {"subject": subject}, "run")
    if (size := len(msgspec.json.encode(fields))) > RUN_BYTES:
        raise TooLarge(
            f"A recorded run may have at most {RUN_BYTES // MIB} MiB of JSON, and this one has {size:,} bytes. "
            "Record one graph at a time, as REF#GRAPH."
        )
    for name in ("runtime", "provider", "machine"):
        if not fields[name].strip() or len(fields[name]) > NAME_CHARS:
            raise BadInput(f"A run must name its {name}, in at most {NAME_CHARS} characters.", "bad-run")
    if not run.graphs or len({graph.path for graph in run.graphs}) < len(run.graphs):
        raise BadInput("A run must have at least one graph, and each graph only once.", "bad-run")
    for graph in run.graphs:
        costs = [graph.size, graph.load_ms, graph.peak_bytes]
        if graph.latency_ms:
            costs += [graph.latency_ms.median, graph.latency_ms.p95]
            if None in costs:
                raise BadInput(f"The run of {storable(graph.path)} lacks its load time or its memory.", "bad-run")
        if any(cost and cost < 0 for cost in costs):
            raise BadInput(f"The run of {storable(graph.path)} has a negative time or size.", "bad-run")
        if graph.verdict == "runs" and any(problem.gate == "runs" for problem in graph.problems):
            raise BadInput(f"The verdict on {storable(graph.path)} is runs, but a problem fails that gate.", "bad-run")
    return msgspec.convert(fields, Run)


def check_graphs(run: Run, paths: Iterable[str]) -> None:
    """Raise BadInput if the run names a graph that is not among `paths`."""
    named = {graph.path for graph in run.graphs}
    named |= {graph.agreement.reference for graph in run.graphs if graph.agreement}
    named |= {graph.new.path for graph in run.baseline.graphs} if run.baseline else set()
    if unknown := sorted(named.difference(paths)):
        raise BadInput(f"{run.subject} has no graph {storable(first_few(unknown))}.", "bad-run")


def _storable_value(value: Any, name: str) -> Any:
    match value:
        case str():
            return storable(value, MESSAGE_CHARS)
        case list():
            return [_storable_value(item, name) for item in value]
        case dict():
            return {storable(key, MESSAGE_CHARS): _storable_value(item, key) for key, item in value.items()}
        case float() if not math.isfinite(value):
            raise BadInput(f"The run's {storable(name)} is {value}; it must be a finite number.", "bad-run")
        case int() if value.bit_length() > 63:
            raise BadInput(f"The run's {storable(name)} does not fit in 64 bits.", "bad-run")
    return value
