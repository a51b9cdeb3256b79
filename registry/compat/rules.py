"""Decides whether a target meets a requirement, following what onnxruntime does when it loads a model."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from registry.compat.kernel_types import fits_any, misfit
from registry.compat.provider_rules import refusal
from registry.compat.targets import builtin
from registry.compat.targets.platforms import Table, table_of, web_of
from registry.compat.type_names import type_names
from registry.records.graph import DEFAULT_DOMAIN, FINDING, REMOVABLE, VALIDATED, Requirement
from registry.records.targets import Definition, Target
from registry.records.text import first_few

_HALF, _SINGLE = "tensor(float16)", "tensor(float)"
INNER = "inner"
"""In a type's settings if no caller passes a tensor of it: it is in a subgraph, a sequence or an initializer."""
FALLS_BACK = "falls-back"
DECLARED_SHAPE, NEAR_MEMORY, PAST_MEMORY = "declared-shape", "near-memory-limit", "past-memory-limit"
# onnxruntime has function bodies for these, and does not expose them to Python.
_HIDDEN_BODIES = ("com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu")


class Obstacle(NamedTuple):
    code: str
    message: str
    advice: str
    certain: bool = True
    output: str = ""
    """The type of the output that has no kernel, if the inputs are not to blame."""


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
    DECLARED_SHAPE: "correct the declared shape, or remove it from value_info: WebAssembly may refuse it",
    NEAR_MEMORY: "load it to find out; external data needs fewer copies",
    PAST_MEMORY: "quantise it, or split it",
    "more": "correct the others, and check again",
}


def obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    """For a provider, an op that it leaves to the CPU is an uncertain obstacle with the code `FALLS_BACK`."""
    blocker = _own_obstacle(requirement, target)
    if requirement.kind != "op" or not (table := table_of(target)):
        return blocker
    if reason := fallback_reason(requirement, target, table):
        message = f"{requirement.name} falls back to the CPU: {reason}"
        return blocker or Obstacle(FALLS_BACK, message, "replace the op", False)
    if blocker and blocker.code == "no-kernel":
        if table.has_types:
            return None
        return blocker._replace(message=f"{blocker.message} on the CPU, and the table gives no types", certain=False)
    return blocker


def fallback_reason(requirement: Requirement, target: Target, table: Table) -> str | None:
    """Returns why the provider leaves the op to the CPU, or None if its table has the op."""
    definition = _definition(requirement, target)
    reason = refusal(requirement, definition, table)
    if reason and requirement.body and not (definition and fits_any(definition.kernels, requirement) is not False):
        # An op that the CPU lacks too is expanded, and its parts are offered to the provider.
        parts = (part for part in requirement.body if part.kind == "op")
        return reason if any(fallback_reason(part, target, table) for part in parts) else None
    return reason


def _own_obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    """Leaves out the target's provider, if it has one."""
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
                f"export with opset {bound}"
                + ("" if requirement.name == DEFAULT_DOMAIN else f" of {requirement.name}"),
            )
    if requirement.kind == "type" and target.types and requirement.name not in target.types:
        return Obstacle("unknown-type", f"it does not know the type {requirement.name}", "use another type")
    web = web_of(target)
    if requirement.kind == "type" and web and not requirement.settings and requirement.name not in web.passed_types:
        message = f"JavaScript cannot pass an input or output of {requirement.name}"
        return Obstacle("type-not-passed", message, "cast it inside the graph")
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
    if code in (DECLARED_SHAPE, NEAR_MEMORY, PAST_MEMORY):
        # A provider keeps its weights outside WebAssembly's memory.
        certain = code == PAST_MEMORY and not table_of(target)
        return Obstacle(code, requirement.name, _ADVICE[code], certain) if web_of(target) else None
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


def _opset(requirement: Requirement, target: Target) -> int:
    if requirement.version is None:  # onnxruntime uses the newest opset of a domain that is not imported
        return target.opsets.get(domain_of(requirement), (1, 1))[1]
    return requirement.version


def domain_of(requirement: Requirement) -> str:
    return requirement.name.rpartition(".")[0] or DEFAULT_DOMAIN


def _definition(requirement: Requirement, target: Target) -> Definition | None:
    version = _opset(requirement, target)
    return max(
        (candidate for candidate in _definitions(requirement, target) if candidate.since <= version),
        key=lambda candidate: candidate.since,
        default=None,
    )


def _kernel_obstacle(requirement: Requirement, target: Target) -> Obstacle | None:
    definition = _definition(requirement, target)
    if (
        not definition and requirement.body and requirement.name.startswith("com.microsoft.")
    ):  # the model's own function is used instead
        body_blockers = [blocker for part in requirement.body if (blocker := _own_obstacle(part, target))]
        return max(body_blockers, key=lambda blocker: blocker.certain, default=None)
    if not definition:
        custom = "." in requirement.name and not requirement.name.startswith((f"{DEFAULT_DOMAIN}.", "com.microsoft."))
        advice = "register the library that has it" if custom else "replace the op"
        return Obstacle("unknown-op", f"it has no op {requirement.name} at opset {_opset(requirement, target)}", advice)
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
    tried, fits = requirement, fits_any(definition.kernels, requirement)
    if fits is False and requirement.body:  # with no kernel, onnxruntime inlines the op's function body
        body_blockers = [blocker for part in requirement.body if (blocker := _own_obstacle(part, target))]
        if not (cause := next((blocker for blocker in body_blockers if blocker.certain), None)):
            return body_blockers[0] if body_blockers else None
        if cause.output and not definition.kernels:
            return cause._replace(message=f"it expands {op} into other ops, and {cause.message.removeprefix('it ')}")
    elif fits is False and _HALF in requirement.inputs:  # or it runs float16 in float32, between casts
        tried = replace(
            requirement, inputs=_half_to_single(requirement.inputs), outputs=_half_to_single(requirement.outputs)
        )
        fits = fits_any(definition.kernels, tried)
    if fits is None:
        return Obstacle(
            "unknown-types", f"the types that {op} runs on cannot be worked out", "declare them in value_info", False
        )
    if not definition.kernels:
        return Obstacle("no-kernel", f"it has no kernel for {op}", "replace the op")
    if not fits:
        return _type_obstacle(op, definition, requirement, tried)
    if refused := [setting for setting in requirement.settings if setting in definition.refuses]:
        return Obstacle("unsupported-attribute", f"its {op} does not take {refused[0]}", "export without it")
    return None


def _half_to_single(types: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_SINGLE if text == _HALF else text for text in types)


def _type_obstacle(op: str, definition: Definition, requirement: Requirement, tried: Requirement) -> Obstacle:
    """Blames the value whose type has no kernel. `tried` has the types that the runtime looked for last."""
    is_input, position, offered = misfit(definition.kernels, tried)
    choices = first_few(type_names(offered), 12)
    if not is_input:
        (blamed,) = type_names((requirement.outputs[position],))
        advice = f"make its output a type that it has ({choices})"
        return Obstacle("no-kernel", f"it has no kernel for {op} to {blamed}", advice, output=blamed)
    types = type_names(requirement.inputs)
    which = f"its {type_names((requirement.inputs[position],))[0]} input " if len(types) > 1 else ""
    advice = f"cast {which}to a type that it has ({choices})"
    return Obstacle("no-kernel", f"it has no kernel for {op} on {', '.join(types)}", advice)
