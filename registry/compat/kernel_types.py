"""Matches the types of a node against the type constraints of kernels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from registry.records.graph import UNKNOWN_TYPE, Requirement
from registry.records.targets import Kernel


class Misfit(NamedTuple):
    """An input or an output whose type no kernel has."""

    is_input: bool
    position: int
    offered: tuple[str, ...]
    """The types that would fit there."""


def fits_any(kernels: Sequence[Kernel], requirement: Requirement) -> bool | None:
    """True if any kernel accepts the requirement's types. None if that depends on an unknown type."""
    fits = {_fits(kernel, requirement) for kernel in kernels}
    if True in fits:
        return True
    return None if None in fits else False


def _fits(kernel: Kernel, requirement: Requirement) -> bool | None:
    certain = True
    for positions, allowed in kernel.constraints:
        present = [text for _, _, text in _values_at(positions, requirement) if text]
        known = [text for text in present if text != UNKNOWN_TYPE]
        if known and known[0] not in allowed.split():
            return False
        if present and not known:
            certain = False
    return True if certain else None


def misfit(kernels: Sequence[Kernel], requirement: Requirement) -> Misfit:
    """Returns the value to blame: the first that the closest kernels refuse. No kernel may fit."""
    refusals = [sorted(_refusals(kernel, requirement), key=_order) for kernel in kernels]
    fewest = min(map(len, refusals))
    closest = [refused[0] for refused in refusals if len(refused) == fewest]
    blamed = max(closest, key=_order)  # a kernel that accepts the earlier values is closer
    offered = (text for other in closest if _order(other) == _order(blamed) for text in other.offered)
    return blamed._replace(offered=tuple(offered))


def _order(refusal: Misfit) -> tuple[bool, int]:
    return not refusal.is_input, refusal.position


def _refusals(kernel: Kernel, requirement: Requirement) -> Iterator[Misfit]:
    for positions, allowed in kernel.constraints:
        known = [value for value in _values_at(positions, requirement) if value[2] not in ("", UNKNOWN_TYPE)]
        if known and known[0][2] not in allowed.split():
            yield Misfit(known[0][0], known[0][1], tuple(allowed.split()))


def _values_at(positions: str, requirement: Requirement) -> Iterator[tuple[bool, int, str]]:
    """Yields whether each value is an input, its position and its type."""
    for position in positions.split():
        start, is_input = int(position[1:].removesuffix("+")), position[0] == "i"
        types = requirement.inputs if is_input else requirement.outputs
        for index, text in enumerate(types[start:] if position.endswith("+") else types[start : start + 1], start):
            yield is_input, index, text
