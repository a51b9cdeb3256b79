"""The built-in targets for browsers, phones and GPUs. Each is a CPU release of onnxruntime, with differences.

scripts/probe_onnxruntime_web.py, probe_onnxruntime_gpu.py and read_provider_table.py write their data.
"""

from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from registry.records.targets import Definition, Kernel, Target

WEB = "onnxruntime-web"
PROVIDERS = ("webgpu", "coreml", "coreml-neuralnetwork", "nnapi", "cuda")
NAMES = (WEB, *PROVIDERS)


class Origin(Struct):
    release: str
    source: str
    host: str
    """The built-in target that this one differs from."""


class Web(Origin):
    """What trial loads of the WebAssembly build showed."""

    ir: int
    opsets: dict[str, tuple[int, int]]
    passed_types: list[str]
    """The element types that JavaScript accepts in a model's inputs and outputs."""
    lacks: dict[str, dict[int, list[str]]]
    """For each op and version, the types of its first constraint that have a kernel only in the host."""


class Listing(Struct, array_like=True):
    """Versions of an op that a provider takes."""

    first: int
    last: int | None
    kernel: Kernel = Kernel(())


class Table(Origin):
    """The ops that a provider takes. It leaves the others to its host's CPU kernels."""

    title: str
    has_types: bool
    fixed_shapes: bool
    """True if the provider takes no node with an input of dynamic shape."""
    conditions: dict[str, str]
    """What the table notes about an op, in its own words."""
    ops: dict[str, list[Listing]]


class Platform(Target):
    """It is never stored or accepted from a client, so `Target` need not have these fields."""

    web: Web | None = None
    table: Table | None = None


def _text(name: str) -> bytes:
    return files(__package__).joinpath(f"{name}.json").read_bytes()


@cache
def web() -> Web:
    return msgspec.json.decode(_text(WEB), type=Web)


@cache
def table(name: str) -> Table:
    return msgspec.json.decode(_text(name), type=Table)


def host_name(name: str) -> str:
    return (web() if name == WEB else table(name)).host


def web_ops(host_ops: dict[str, list[Definition]]) -> dict[str, list[Definition]]:
    """Returns the host's ops without the kernels that the WebAssembly build lacks."""
    return host_ops | {
        op: [_without(definition, lacking.get(definition.since, [])) for definition in host_ops[op]]
        for op, lacking in web().lacks.items()
    }


def _without(definition: Definition, types: list[str]) -> Definition:
    kernels = []
    for kernel in definition.kernels:
        (positions, allowed), *others = kernel.constraints
        if kept := [text for text in allowed.split() if text not in types]:
            kernels.append(Kernel(((positions, " ".join(kept)), *others)))
    return replace(definition, kernels=tuple(kernels))


def build(name: str, host: Target) -> Platform:
    platform = Platform(**asdict(host))
    if name == WEB:
        about = f"{web().release}, WebAssembly"
        return replace(platform, name=name, about=about, ir=web().ir, opsets=web().opsets, web=web())
    listed = table(name)
    return replace(platform, name=name, about=f"{listed.title}, from the table of {listed.release}", table=listed)


def web_of(target: Target) -> Web | None:
    return target.web if isinstance(target, Platform) else None


def table_of(target: Target) -> Table | None:
    return target.table if isinstance(target, Platform) else None
