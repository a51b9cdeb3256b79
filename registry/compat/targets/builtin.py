"""The onnxruntime releases that come with the package. scripts/probe_onnxruntime.py writes their data."""

import re
from functools import cache
from importlib.resources import files

import msgspec

from registry.records.targets import RUNTIME, Definition, Kernel, Target


class Release(msgspec.Struct):
    about: str
    ir: int
    opsets: dict[str, tuple[int, int]]
    types: list[str]


class Row(msgspec.Struct, array_like=True, frozen=True):
    """A definition that is the same in a run of releases. Its constraints' types are indexes into `type_sets`."""

    first: int
    last: int
    since: int
    kernels: tuple[tuple[tuple[str, int], ...], ...]
    deprecated: bool
    refuses: tuple[str, ...]
    attributes: tuple[str, ...] | None
    most_inputs: int | None


class Data(msgspec.Struct):
    releases: dict[str, Release]
    type_sets: list[str]
    signatures: dict[str, tuple[list[str], list[str]]]
    ops: dict[str, list[Row]]


@cache
def _data() -> Data:
    return msgspec.json.decode(files(__package__).joinpath("onnxruntime.json").read_bytes(), type=Data)


def contrib_signatures() -> dict[str, tuple[list[str], list[str]]]:
    return _data().signatures


def known_ops() -> list[str]:
    return list(_data().ops)


def names() -> list[str]:
    """Oldest first."""
    return [f"{RUNTIME}@{release}" for release in _data().releases]


def full_name(name: str) -> str | None:
    """`onnxruntime` is the newest, and a patch release is its minor's."""
    if name == RUNTIME:
        return names()[-1]
    found = re.fullmatch(rf"({RUNTIME}@\d+\.\d+)(\.\d+)?", name)
    return found[1] if found and found[1] in names() else None


class _Ops(dict[str, list[Definition]]):
    """Unpacks an op when it is asked for: a check looks at a few dozen, in every release."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __missing__(self, op: str) -> list[Definition]:
        sets = _data().type_sets
        self[op] = [
            Definition(
                row.since,
                None,
                tuple(Kernel(tuple((places, sets[types]) for places, types in kernel)) for kernel in row.kernels),
                row.deprecated,
                row.refuses,
                row.attributes,
                row.most_inputs,
            )
            for row in _data().ops.get(op, ())
            if row.first <= self._position <= row.last
        ]
        return self[op]


@cache
def target(name: str) -> Target:
    position = names().index(name)
    release = list(_data().releases.values())[position]
    return Target(name, "kernels", release.about, release.ir, release.opsets, _Ops(position), release.types)


def unpacked(found: Target) -> Target:
    """With all its ops, to be sent elsewhere."""
    if not isinstance(found.ops, _Ops):
        return found
    return msgspec.structs.replace(found, ops={op: found.ops[op] for op in known_ops() if found.ops[op]})


@cache
def op_count(name: str) -> int:
    position = names().index(name)
    return sum(any(row.kernels and row.first <= position <= row.last for row in rows) for rows in _data().ops.values())
