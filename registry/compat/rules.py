"""Decides whether a target meets a requirement, following what onnxruntime does when it loads a model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from registry.compat.targets import builtin
from registry.records.graph import DEFAULT_DOMAIN, FINDING, REMOVABLE, UNKNOWN_TYPE, VALIDATED, Requirement
from registry.records.targets import Definition, Kernel, Target

_HALF, _SINGLE = "tensor(float16)", "tensor(float)"
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
# onnxruntime has function bodies for these, and does not expose them to Python.
_HIDDEN_BODIES = ("com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu")


class Obstacle(NamedTuple):
    code: str
    message: str
    advice: str
    certain: bool = True


OUTDATED = Obstacle(
    "outdated",
    "an older release indexed it, and did not validate its graph",
    "run `registry reindex --outdated`",
    False,
)
_NEWLY_REFUSED = ("rejected", "unsorted")
_ADVICE = {
    "declared-type": "correct the declared type, or remove it from value_info",
    "mixed-types": "cast the inputs to one type",
    "wrong-type": "give the input a type that the op takes",
    "wrong-count": "correct the node's inputs and outputs",
    "bad-attribute": "correct the attribute",
    "bad-value": "correct the attribute",
    "bad-shapes": "correct the shapes",
    "rejected": "correct the shapes, or the node's attributes",
    "unsorted": "sort the nodes",
    "undefined-name": "define the value, or correct its name",
    "duplicate-name": "rename one of them",
    "cycle": "rewire the node that reads this value",
    "file-too-large": "save it with save_as_external_data=True",
    "bad-external-data": "save it again with onnx.save",
    "more": "correct the others, and check again",
}


def type_names(types: tuple[str, ...]) -> list[str]:
    """Returns the distinct types under the names that users know, such as `float32`."""
    named = (re.sub(r"tensor\((\w+)\)", lambda match: _NUMPY_NAMES.get(match[1], match[1]), text) for text in types)
    return [name for name in dict.fromkeys(named) if name]


def obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    version = requirement.version or 0
    if requirement.kind == "ir" and target.ir is not None and version > target.ir:
        advice = f"save it with ir_version = {target.ir}, if it uses nothing newer"
        return Obstacle("ir-too-new", f"IR version {version} is past {target.ir}, the newest that it reads", advice)
    if requirement.kind == "ir" and not version and target.basis == "kernels":
        return Obstacle("no-ir-version", "the model declares no IR version", "set ir_version")
    if requirement.kind == "ir" and requirement.name != VALIDATED and target.basis == "kernels":
        return OUTDATED
    if requirement.kind == FINDING and requirement.settings:
        return _finding_obstacle(requirement, target)
    if requirement.kind == "opset" and not requirement.name:
        return Obstacle("no-opset", "the model imports no opset", "add the import")
    if requirement.kind == "opset" and requirement.name in target.opsets:
        low, high = target.opsets[requirement.name]
        if version > high or (version < low and target.basis == "ops listed"):
            code, bound, end = ("opset-too-new", high, "newest") if version > high else ("opset-too-old", low, "oldest")
            return Obstacle(
                code,
                f"opset {version} of {requirement.name} is past {bound}, the {end} that it takes",
                f"export with opset {bound}",
            )
    if requirement.kind == "type" and target.types and requirement.name not in target.types:
        return Obstacle("unknown-type", f"it does not know the type {requirement.name}", "use another type")
    if requirement.kind == "depth":
        return Obstacle(
            "too-deep", "the model's functions are nested too deeply to follow", "load it to find out", False
        )
    if requirement.kind != "op":
        return None
    if target.basis == "ops listed":
        blocker = _op_list_obstacle(requirement, target)
    else:
        blocker = _kernel_obstacle(requirement, target)
    if blocker and blocker.code == "no-kernel" and blocker.certain and (doubt := _doubt(requirement, target)):
        return blocker._replace(message=f"{blocker.message}, though {doubt}", certain=False)
    return blocker


def _finding_obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    level, code = requirement.settings
    if level == "unchecked":
        return None
    # The findings follow onnxruntime. A list of ops describes another runtime, which may be more lenient.
    certain = level == "invalid" and target.basis == "kernels"
    if (
        certain
        and code in _NEWLY_REFUSED
        and _newest_opset(target) < _newest_opset(builtin.target(builtin.names()[-1]))
    ):
        return Obstacle(code, f"{requirement.name}, though this release may not notice", _ADVICE[code], False)
    return Obstacle(code, requirement.name, _ADVICE.get(code, "load it to find out"), certain)


def _newest_opset(target: Target) -> int:
    """Tells how recent the copy of onnx inside a runtime is."""
    return target.opsets.get(DEFAULT_DOMAIN, (0, 0))[1]


def _doubt(requirement: Requirement, target: Target) -> str | None:
    """Returns a reason why a missing kernel may not matter, or None."""
    if target.compiles:
        return "a provider that compiles may take it"
    if REMOVABLE in requirement.settings:
        return "its optimiser may remove the node"
    return "it may expand the op into others" if requirement.name in _HIDDEN_BODIES else None


def _definitions(requirement: Requirement, target: Target) -> list[Definition]:
    with suppress(KeyError):
        return target.ops[requirement.name]
    return []


def _op_list_obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    if not (definitions := _definitions(requirement, target)):
        return Obstacle("op-not-listed", f"{requirement.name} is not listed", "replace the op")
    if requirement.version is None:
        return Obstacle("no-opset", f"the model imports no opset for {requirement.name}", "add the import")
    if any(
        definition.since <= requirement.version <= (definition.until or requirement.version)
        for definition in definitions
    ):
        return None
    ranges = ", ".join(f"{definition.since}..{definition.until or ''}" for definition in definitions)
    return Obstacle(
        "op-not-listed",
        f"{requirement.name} is listed for opsets {ranges}, and not {requirement.version}",
        "export with one of those",
    )


def _kernel_obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    version = requirement.version
    if version is None:  # onnxruntime uses the newest opset of a domain that is not imported
        version = target.opsets.get(requirement.name.rpartition(".")[0] or DEFAULT_DOMAIN, (1, 1))[1]
    definition = max(
        (candidate for candidate in _definitions(requirement, target) if candidate.since <= version),
        key=lambda candidate: candidate.since,
        default=None,
    )
    if (
        not definition and requirement.body and requirement.name.startswith("com.microsoft.")
    ):  # the model's own function is used instead
        body_blockers = [blocker for part in requirement.body if (blocker := obstacle(part, target))]
        return max(body_blockers, key=lambda blocker: blocker.certain, default=None)
    if not definition:
        custom = "." in requirement.name and not requirement.name.startswith((f"{DEFAULT_DOMAIN}.", "com.microsoft."))
        advice = "register the library that has it" if custom else "replace the op"
        return Obstacle("unknown-op", f"it has no op {requirement.name} at opset {version}", advice)
    op = f"{requirement.name}@{definition.since}"
    if definition.deprecated:
        return Obstacle("deprecated-op", f"{op} is deprecated, and refused", "export with an opset that replaces it")
    if definition.attributes is not None:
        # onnx does not check attributes that start with two underscores.
        unsupported = [
            name
            for name in requirement.settings
            if name not in definition.attributes and "=" not in name and name[:2] != "__"
        ]
        if unsupported:
            return Obstacle("unsupported-attribute", f"its {op} has no attribute {unsupported[0]}", "export without it")
    if definition.most_inputs is not None and len(requirement.inputs) > definition.most_inputs:
        return Obstacle(
            "too-many-inputs", f"its {op} takes at most {definition.most_inputs} inputs", "export for this runtime"
        )
    fits = _fits_any(definition, requirement)
    if fits is False and requirement.body:  # with no kernel, onnxruntime inlines the op's function body
        body_blockers = [blocker for part in requirement.body if (blocker := obstacle(part, target))]
        if not any(blocker.certain for blocker in body_blockers):
            return body_blockers[0] if body_blockers else None
    elif fits is False and _HALF in requirement.inputs:  # or it runs float16 in float32, between casts
        widened = replace(
            requirement, inputs=_half_to_single(requirement.inputs), outputs=_half_to_single(requirement.outputs)
        )
        fits = _fits_any(definition, widened)
    if fits is None:
        return Obstacle(
            "unknown-types", f"the types that {op} runs on cannot be worked out", "declare them in value_info", False
        )
    if not fits:
        types = ", ".join(type_names(requirement.inputs or requirement.outputs))
        offered = [
            text for kernel in definition.kernels for _, allowed in kernel.constraints[:1] for text in allowed.split()
        ]
        if not offered:
            return Obstacle("no-kernel", f"it has no kernel for {op}", "replace the op")
        advice = f"cast to a type that it has ({', '.join(type_names(tuple(offered))[:8])})"
        return Obstacle("no-kernel", f"it has no kernel for {op} on {types}", advice)
    if refused := [setting for setting in requirement.settings if setting in definition.refuses]:
        return Obstacle("unsupported-attribute", f"its {op} does not take {refused[0]}", "export without it")
    return None


def _half_to_single(types: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_SINGLE if text == _HALF else text for text in types)


def _fits_any(definition: Definition, requirement: Requirement) -> bool | None:
    """True if any kernel accepts the requirement's types. None if that depends on an unknown type."""
    fits = {_fits(kernel, requirement) for kernel in definition.kernels}
    if True in fits:
        return True
    return None if None in fits else False


def _fits(kernel: Kernel, requirement: Requirement) -> bool | None:
    certain = True
    for positions, allowed in kernel.constraints:
        present = [text for text in _types_at(positions, requirement) if text]
        known = [text for text in present if text != UNKNOWN_TYPE]
        if known and known[0] not in allowed.split():
            return False
        if present and not known:
            certain = False
    return True if certain else None


def _types_at(positions: str, requirement: Requirement) -> Iterator[str]:
    for position in positions.split():
        start = int(position[1:].removesuffix("+"))
        types = requirement.inputs if position[0] == "i" else requirement.outputs
        yield from types[start:] if position.endswith("+") else types[start : start + 1]
