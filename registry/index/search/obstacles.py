"""Groups what a target lacks into the rows of `ops --unsupported-by`. `unsupported:` searches by the same groups."""

from typing import NamedTuple

from sqlalchemy import Connection

from registry.compat.rules import FALLS_BACK
from registry.index import targets
from registry.records.text import clipped, fold, printable


class Unsupported(NamedTuple):
    op: str | None
    """None for an IR version, an opset, a type or a flaw in the graph."""
    reason: str

    @property
    def subject(self) -> str:
        """What names it in a query: the op, or else the reason."""
        return clipped(printable(self.op or self.reason), 300)

    @property
    def group(self) -> str:
        return fold(self.subject)


def unsupported(connection: Connection, target: str) -> dict[int, Unsupported]:
    """By requirement id, what the target certainly lacks or leaves to the CPU."""
    return {
        requirement_id: Unsupported(requirement.name if requirement.kind == "op" else None, obstacle.message)
        for requirement_id, (requirement, obstacle) in targets.unmet(connection, target).items()
        if obstacle.certain or obstacle.code == FALLS_BACK
    }
