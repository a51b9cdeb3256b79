"""Decides from a provider's table whether it takes a node, or leaves it to the CPU."""

from registry.compat.kernel_types import fits_any, misfit
from registry.compat.targets.platforms import Table
from registry.compat.type_names import type_names
from registry.records.graph import Requirement
from registry.records.targets import Definition


def refusal(requirement: Requirement, definition: Definition | None, table: Table) -> str | None:
    """Returns why the provider does not take the op itself, or None. `definition` is the host's version of the op."""
    if not (definition and (listings := table.ops.get(requirement.name))):
        return "it is not in the table"
    since = definition.since
    kernels = [listing.kernel for listing in listings if listing.first <= since <= (listing.last or since)]
    if not kernels:
        return f"its version {since} is not in the table"
    if fits_any(kernels, requirement) is False:
        is_input, position, _ = misfit(kernels, requirement)
        blamed = (requirement.inputs if is_input else requirement.outputs)[position]
        return f"the table does not have it {'on' if is_input else 'to'} {type_names((blamed,))[0]}"
    return None
