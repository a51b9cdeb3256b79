"""Whether a target meets one need. It follows what onnxruntime does when it loads a model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from registry.records.graph import DEFAULT_DOMAIN, REMOVABLE, UNKNOWN_TYPE, Requirement
from registry.records.targets import Definition, Kernel, Target

_HALF, _SINGLE = "tensor(float16)", "tensor(float)"
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
# onnxruntime has function bodies for these, and does not show them to Python.
_HIDDEN_BODIES = ("com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu")


class Obstacle(NamedTuple):
    code: str
    message: str
    way_out: str
    certain: bool = True


def type_names(types: tuple[str, ...]) -> list[str]:
    """As users know them: `float32`."""
    named = (re.sub(r"tensor\((\w+)\)", lambda found: _NUMPY_NAMES.get(found[1], found[1]), one) for one in types)
    return [name for name in dict.fromkeys(named) if name]


def obstacle(need: Requirement, target: Target) -> Obstacle | None:
    version = need.version or 0
    if need.kind == "ir" and target.ir is not None and version > target.ir:
        way_out = f"save it with ir_version = {target.ir}, if it uses nothing newer"
        return Obstacle("ir-too-new", f"IR version {version} is past {target.ir}, the newest that it reads", way_out)
    if need.kind == "ir" and not version and target.basis == "kernels":
        return Obstacle("no-ir-version", "the model declares no IR version", "set ir_version")
    if need.kind == "opset" and not need.name:
        return Obstacle("no-opset", "the model imports no opset", "add the import")
    if need.kind == "opset" and need.name in target.opsets:
        low, high = target.opsets[need.name]
        if version > high or (version < low and target.basis == "ops listed"):
            code, bound, end = ("opset-too-new", high, "newest") if version > high else ("opset-too-old", low, "oldest")
            return Obstacle(
                code,
                f"opset {version} of {need.name} is past {bound}, the {end} that it takes",
                f"export with opset {bound}",
            )
    if need.kind == "type" and target.types and need.name not in target.types:
        return Obstacle("unknown-type", f"it does not know the type {need.name}", "use another type")
    if need.kind == "depth":
        return Obstacle(
            "too-deep", "the model's functions are nested too deeply to follow", "load it to find out", False
        )
    if need.kind != "op":
        return None
    found = _listed(need, target) if target.basis == "ops listed" else _kernels(need, target)
    if found and found.code == "no-kernel" and found.certain and (doubt := _doubt(need, target)):
        return found._replace(message=f"{found.message}, though {doubt}", certain=False)
    return found


def _doubt(need: Requirement, target: Target) -> str | None:
    """Why the lack of a kernel may not matter."""
    if target.compiles:
        return "a provider that compiles may take it"
    if REMOVABLE in need.settings:
        return "its optimiser may remove the node"
    return "it may expand the op into others" if need.name in _HIDDEN_BODIES else None


def _definitions(need: Requirement, target: Target) -> list[Definition]:
    with suppress(KeyError):
        return target.ops[need.name]
    return []


def _listed(need: Requirement, target: Target) -> Obstacle | None:
    if not (listed := _definitions(need, target)):
        return Obstacle("op-not-listed", f"{need.name} is not listed", "replace the op")
    if need.version is None:
        return Obstacle("no-opset", f"the model imports no opset for {need.name}", "add the import")
    if any(one.since <= need.version <= (one.until or need.version) for one in listed):
        return None
    ranges = ", ".join(f"{one.since}..{one.until or ''}" for one in listed)
    return Obstacle(
        "op-not-listed",
        f"{need.name} is listed for opsets {ranges}, and not {need.version}",
        "export with one of those",
    )


def _kernels(need: Requirement, target: Target) -> Obstacle | None:
    version = need.version
    if version is None:  # a domain that is not imported, it takes at its newest
        version = target.opsets.get(need.name.rpartition(".")[0] or DEFAULT_DOMAIN, (1, 1))[1]
    definition = max(
        (one for one in _definitions(need, target) if one.since <= version),
        key=lambda one: one.since,
        default=None,
    )
    if not definition and need.body and need.name.startswith("com.microsoft."):  # the model's own function, then
        inner = [found for part in need.body if (found := obstacle(part, target))]
        return max(inner, key=lambda found: found.certain, default=None)
    if not definition:
        custom = "." in need.name and not need.name.startswith((f"{DEFAULT_DOMAIN}.", "com.microsoft."))
        way_out = "register the library that has it" if custom else "replace the op"
        return Obstacle("unknown-op", f"it has no op {need.name} at opset {version}", way_out)
    op = f"{need.name}@{definition.since}"
    if definition.deprecated:
        return Obstacle("deprecated-op", f"{op} is deprecated, and refused", "export with an opset that replaces it")
    if definition.attributes is not None:
        # onnx leaves alone the attributes that start with two underscores.
        strange = [
            one for one in need.settings if one not in definition.attributes and "=" not in one and one[:2] != "__"
        ]
        if strange:
            return Obstacle("unsupported-attribute", f"its {op} has no attribute {strange[0]}", "export without it")
    if definition.most_inputs is not None and len(need.inputs) > definition.most_inputs:
        return Obstacle("too-many-inputs", f"its {op} takes at most {definition.most_inputs} inputs", "export for it")
    fits = _fits_any(definition, need)
    if fits is False and need.body:  # with no kernel, it inlines the op's own definition
        inner = [found for part in need.body if (found := obstacle(part, target))]
        if not any(found.certain for found in inner):
            return inner[0] if inner else None
    elif fits is False and _HALF in need.inputs:  # and float16 it runs in float32, between casts
        single = [tuple(_SINGLE if one == _HALF else one for one in side) for side in (need.inputs, need.outputs)]
        fits = _fits_any(definition, replace(need, inputs=single[0], outputs=single[1]))
    if fits is None:
        return Obstacle(
            "unknown-types", f"the types that {op} runs on cannot be worked out", "declare them in value_info", False
        )
    if not fits:
        types = ", ".join(type_names(need.inputs or need.outputs))
        offered = [
            one for kernel in definition.kernels for _, listed in kernel.constraints[:1] for one in listed.split()
        ]
        way_out = (
            f"cast to a type that it has ({', '.join(type_names(tuple(offered))[:8])})" if offered else "replace the op"
        )
        return Obstacle("no-kernel", f"it has no kernel for {op}" + f" on {types}" * bool(offered), way_out)
    if refused := [setting for setting in need.settings if setting in definition.refuses]:
        return Obstacle("unsupported-attribute", f"its {op} does not take {refused[0]}", "export without it")
    return None


def _fits_any(definition: Definition, need: Requirement) -> bool | None:
    """None if it depends on a type that is not known."""
    fits = {_fits(kernel, need) for kernel in definition.kernels}
    return True if True in fits else None if None in fits else False


def _fits(kernel: Kernel, need: Requirement) -> bool | None:
    certain = True
    for places, allowed in kernel.constraints:
        present = [one for one in _at(places, need) if one]
        known = [one for one in present if one != UNKNOWN_TYPE]
        if known and known[0] not in allowed.split():
            return False
        certain &= bool(known or not present)
    return True if certain else None


def _at(places: str, need: Requirement) -> Iterator[str]:
    for place in places.split():
        start = int(place[1:].removesuffix("+"))
        yield from (need.inputs if place[0] == "i" else need.outputs)[
            start : None if place.endswith("+") else start + 1
        ]
