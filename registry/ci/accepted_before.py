"""Finds the failures that were accepted when an earlier version was recorded, so that nobody is asked twice.

A change against the baseline counts as accepted if the model passes the same gate against the accepted version.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

from registry.ci.gates import Failure
from registry.protocol.requests import Backend, ReadLog, Resolve
from registry.records.diff import Diff
from registry.records.errors import NotFound
from registry.records.limits import PAGE_SIZE
from registry.records.log import Entry
from registry.records.refs import parse_ref
from registry.records.run import RUN_GATES, ChangeKind

Failures = Mapping[str, Sequence[Failure]]
Judge = Callable[[str, list[str]], tuple[Diff, Failures]]
"""Checks the model against the version that a reference names, with the given gates."""

_STRICTEST_FIRST = get_args(ChangeKind)


class Earlier(NamedTuple):
    """A version that was recorded with a failure of this gate and file accepted."""

    ref: str
    is_same_change: bool
    further: list[Failure]
    """How the model fails against that version."""


def accepted_before(backend: Backend, diff: Diff, failures: Sequence[Failure], judge: Judge) -> dict[Failure, Earlier]:
    """Returns the accepted version for each failure that has one. `diff` is against the baseline."""
    # No comparison says whether a target loads a model.
    pending = [failure for failure in failures if failure.gate != "target"]
    if not pending:
        return {}
    earlier: dict[Failure, Earlier] = {}
    for entry in _accepted_pushes(backend, diff.old.label):
        if covered := [failure for failure in pending if _covers(entry, failure)]:
            ref = f"{entry.model}:{entry.version}"
            since, again = judge(ref, list(dict.fromkeys(failure.gate for failure in covered)))
            for failure in covered:
                further = _further_failures(failure, diff, again.get(failure.gate, ()))
                was_checked = failure.gate not in RUN_GATES or _was_compared_as_strictly(failure.file, diff, since)
                earlier[failure] = Earlier(ref, was_checked and not further, further)
            # Only the newest acceptance counts: going back to an older one is a further change.
            pending = [failure for failure in pending if failure not in covered]
        if not pending:
            break
    return earlier


def _accepted_pushes(backend: Backend, baseline: str) -> Iterator[Entry]:
    """Yields, newest first, the accepted pushes of versions that follow the baseline, unless deleted or yanked."""
    ref, cursor = parse_ref(baseline), None
    assert ref.number
    while True:
        page = backend.call(ReadLog(ref.name, PAGE_SIZE, cursor))
        for entry in page.entries:
            if entry.created and entry.version == ref.number:
                return
            if entry.accepted and (entry.version or 0) > ref.number and _is_good(backend, entry):
                yield entry
        if not (cursor := page.next):
            return


def _is_good(backend: Backend, entry: Entry) -> bool:
    with suppress(NotFound):
        return not backend.call(Resolve(f"{entry.model}:{entry.version}")).yanked
    return False


def _covers(entry: Entry, failure: Failure) -> bool:
    return failure.gate in entry.accepted or f"{failure.gate}:{failure.file}" in entry.accepted


def _further_failures(failure: Failure, diff: Diff, again: Sequence[Failure]) -> list[Failure]:
    """Returns those of the gate's failures against the accepted version that concern the same file."""
    if failure.gate == "files":
        return [other for other in again if other.file == failure.file]
    # A graph that only the accepted version has may be this one, under a name that it had in between.
    other_graphs = {graph.path for graph in diff.graphs} - {failure.file}
    return [other for other in again if other.file not in other_graphs]


def _was_compared_as_strictly(path: str, diff: Diff, since: Diff) -> bool:
    """Outputs that were not compared, or were held to less, pass the gate without agreeing."""
    first, second = (next((graph.run for graph in side.graphs if graph.new == path), None) for side in (diff, since))
    if not (first and second and second.outputs):
        return False
    return _STRICTEST_FIRST.index(second.change) <= _STRICTEST_FIRST.index(first.change or "same-weights")
