"""The onnxruntime releases that come with the package. scripts/probe_onnxruntime.py writes their data."""

import re
from functools import cache
from importlib.resources import files

import msgspec

from registry.compat.targets import platforms
from registry.records.targets import RUNTIME, Definition, Kernel, Target


class Release(msgspec.Struct):
    about: str
    ir: int
    opsets: dict[str, tuple[int, int]]
    types: list[str]


class Row(msgspec.Struct, array_like=True, frozen=True):
    """An op definition shared by consecutive releases. Its constraints' types are indexes into `type_sets`."""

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
    """Returns the names of the CPU releases, oldest first."""
    return [f"{RUNTIME}@{release}" for release in _data().releases]


def all_names() -> list[str]:
    return [*names(), *platforms.NAMES]


def full_name(name: str) -> str | None:
    """Resolves a built-in target's name: `onnxruntime` is the newest, and a patch release maps to its minor."""
    if name in platforms.NAMES:
        return name
    if name == RUNTIME:
        return names()[-1]
    match = re.fullmatch(rf"({RUNTIME}@\d+\.\d+)(\.\d+)?", name)
    return match[1] if match and match[1] in names() else None


class _LazyOps(dict[str, list[Definition]]):
    """Unpacks each op on first use, since a check looks at only a few dozen ops, but in every release."""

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
    if name == platforms.WEB:
        host = unpacked(target(platforms.host_name(name)))
        return platforms.build(name, msgspec.structs.replace(host, ops=platforms.web_ops(host.ops)))
    if name in platforms.PROVIDERS:
        return platforms.build(name, target(platforms.host_name(name)))
    position = names().index(name)
    release = list(_data().releases.values())[position]
    return Target(name, "kernels", release.about, release.ir, release.opsets, _LazyOps(position), release.types)


def unpacked(packed: Target) -> Target:
    """Returns the target with all its ops unpacked, so that it can be serialised."""
    fields = {name: getattr(packed, name) for name in Target.__struct_fields__}
    if isinstance(packed.ops, _LazyOps):
        fields["ops"] = {op: packed.ops[op] for op in known_ops() if packed.ops[op]}
    return Target(**fields)


@cache
def op_count(name: str) -> int:
    if name in platforms.PROVIDERS:
        return len(platforms.table(name).ops)
    if name == platforms.WEB:
        return sum(any(op.kernels for op in definitions) for definitions in target(name).ops.values())
    position = names().index(name)
    return sum(any(row.kernels and row.first <= position <= row.last for row in rows) for rows in _data().ops.values())
