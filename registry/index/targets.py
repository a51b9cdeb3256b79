"""The targets that a team has added, and which of the registry's needs a target does not meet."""

from functools import lru_cache

import msgspec
from sqlalchemy import Connection, delete, insert, select

from registry.compat.rules import Obstacle, obstacle
from registry.compat.targets import builtin
from registry.index.schema import needs, targets
from registry.records.errors import NotFound
from registry.records.graph import Requirement
from registry.records.targets import RUNTIME, Target
from registry.records.text import fold, some, storable


def change(connection: Connection, name: str, target: Target | None) -> None:
    connection.execute(delete(targets).where(targets.c.name == name))
    if target:
        connection.execute(insert(targets), {"name": name, "definition": msgspec.json.encode(target).decode()})


@lru_cache(32)
def _decoded(definition: str) -> Target:
    return msgspec.json.decode(definition, type=Target)


def added(connection: Connection) -> list[Target]:
    return [_decoded(one) for one in connection.scalars(select(targets.c.definition).order_by(targets.c.name))]


def _definition(connection: Connection, name: str) -> str:
    """A shipped target's name, or an added one's JSON."""
    name = fold(storable(name))
    found = builtin.full_name(name) or connection.scalar(select(targets.c.definition).where(targets.c.name == name))
    if not found:
        releases = f"{builtin.names()[0]} to {builtin.names()[-1].removeprefix(RUNTIME)}"
        known = some([releases, *sorted(connection.scalars(select(targets.c.name)))], 8)
        raise NotFound(
            f"There is no target {name}. There are {known}; `registry target add` makes more.", "no-such-target"
        )
    return found


def _target(definition: str) -> Target:
    return _decoded(definition) if definition.startswith("{") else builtin.target(definition)


def get(connection: Connection, name: str) -> Target:
    return _target(_definition(connection, name))


@lru_cache(1 << 16)
def _judged(definition: str, text: str) -> tuple[Requirement, Obstacle] | None:
    need = msgspec.json.decode(text, type=Requirement)
    return (need, found) if (found := obstacle(need, _target(definition))) else None


def unmet(connection: Connection, name: str) -> dict[int, tuple[Requirement, Obstacle]]:
    """By the need's id. Each distinct need is judged once, however many versions have it."""
    definition = _definition(connection, name)
    return {
        one: found
        for one, text in connection.execute(select(needs.c.id, needs.c.need))
        if (found := _judged(definition, text))
    }
