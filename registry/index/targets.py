"""The targets that a team has added, and the requirements in the index that a target does not meet."""

from functools import lru_cache

import msgspec
from sqlalchemy import Connection, delete, insert, select

from registry.compat.rules import Obstacle, obstacle
from registry.compat.targets import builtin, platforms
from registry.index.schema import needs, targets
from registry.records.errors import NotFound
from registry.records.graph import Requirement
from registry.records.targets import RUNTIME, Target
from registry.records.text import first_few, fold, storable


def change(connection: Connection, name: str, target: Target | None) -> None:
    connection.execute(delete(targets).where(targets.c.name == name))
    if target:
        connection.execute(insert(targets), {"name": name, "definition": msgspec.json.encode(target).decode()})


@lru_cache(32)
def _decode_target(definition: str) -> Target:
    return msgspec.json.decode(definition, type=Target)


def added(connection: Connection) -> list[Target]:
    return [
        _decode_target(definition)
        for definition in connection.scalars(select(targets.c.definition).order_by(targets.c.name))
    ]


def _definition(connection: Connection, name: str) -> str:
    """The full name of a built-in target, or the JSON of an added target."""
    name = fold(storable(name))
    definition = builtin.full_name(name) or connection.scalar(
        select(targets.c.definition).where(targets.c.name == name)
    )
    if not definition:
        releases = f"{builtin.names()[0]} to {builtin.names()[-1].removeprefix(RUNTIME)}"
        known = first_few([releases, *platforms.NAMES, *sorted(connection.scalars(select(targets.c.name)))], 14)
        raise NotFound(
            f"There is no target {name}. There are {known}; `registry target add` makes more.", "no-such-target"
        )
    return definition


def _target(definition: str) -> Target:
    return _decode_target(definition) if definition.startswith("{") else builtin.target(definition)


def get(connection: Connection, name: str) -> Target:
    return _target(_definition(connection, name))


@lru_cache(1 << 16)
def _check_requirement(definition: str, text: str) -> tuple[Requirement, Obstacle] | None:
    requirement = msgspec.json.decode(text, type=Requirement)
    reason = obstacle(requirement, _target(definition))
    return (requirement, reason) if reason else None


def unmet(connection: Connection, name: str) -> dict[int, tuple[Requirement, Obstacle]]:
    """The requirements that the target does not meet, by id. Each is checked once, however many versions have it."""
    definition = _definition(connection, name)
    return {
        requirement_id: failure
        for requirement_id, text in connection.execute(select(needs.c.id, needs.c.need))
        if (failure := _check_requirement(definition, text))
    }
