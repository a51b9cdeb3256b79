"""Carries a config.pbtxt that the user has edited over to another version, if it fits that version."""

from collections.abc import Iterator
from pathlib import Path

from registry.records.errors import Conflict
from registry.records.graph import Value
from registry.transfer.triton.config import data_type
from registry.transfer.triton.pbtxt import Message, Scalar, parse
from registry.transfer.triton.signature import Signature


def carry_over_edits(path: Path, text: bytes, version: int, graph: Signature) -> bytes:
    """Returns the edited configuration with only its pinned version changed. Raises Conflict if it does not fit."""
    try:
        config = parse(text)
        if not (mismatches := [*_mismatches(config, graph), *_version_policy_problems(config, path.parent, version)]):
            return _with_pin(config, text, version)
        problem = f"does not fit version {version}: {'; '.join(mismatches[:5])}"
        if len(mismatches) > 5:
            problem += f"; and {len(mismatches) - 5:,} more"
    except ValueError as error:
        problem = f"cannot be read: {error}"
    raise Conflict(
        f"{path} was edited, and {problem}. Correct it, or add --force to overwrite it and lose the edits.",
        "file-exists",
    )


def _mismatches(config: Message, graph: Signature) -> Iterator[str]:
    if (file := config.text("default_model_filename")) not in ("", "model.onnx"):
        yield f"a pull writes model.onnx, and its default_model_filename is {file}"
    batched = any(config.numbers("max_batch_size"))
    batch_outputs = {name.text for entry in config.messages("batch_output") for name in entry.scalars("target_name")}
    for direction, values in (("input", graph.inputs), ("output", graph.outputs)):
        by_name = {value.name: value for value in values}
        for entry in config.messages(direction):
            if (name := entry.text("name")) not in by_name:
                if direction == "output" or name not in graph.initializers:
                    yield f"there is no {direction} {name}"
                continue
            # Triton lets an input fix a dynamic axis, and not an output. An estimate may miss that an axis is fixed.
            exact = direction == "output" and graph.from_session
            any_shape = direction == "output" and name in batch_outputs
            if mismatch := _mismatch(entry, by_name[name], batched, exact=exact, any_shape=any_shape):
                yield f"the {direction} {name} is {by_name[name].type}, and it has {mismatch}"
    # Outputs may be left out. So may all the inputs, which Triton then takes from the model.
    if supplied := {entry.text("name") for entry in config.messages("input")}:
        supplied |= {entry.text("name") for entry in config.messages("sequence_batching", "control_input")}
        supplied |= {entry.text("input_name") for entry in config.messages("sequence_batching", "state")}
        supplied |= {name.text for entry in config.messages("batch_input") for name in entry.scalars("target_name")}
        yield from (f"it lacks the input {value.name}" for value in graph.inputs if value.name not in supplied)


def _mismatch(entry: Message, value: Value, batched: bool, *, exact: bool, any_shape: bool) -> str | None:
    if (declared := entry.text("data_type")) and declared != data_type(value):
        return declared
    reshaped = entry.messages("reshape")
    dims = reshaped[0].numbers("shape") if reshaped else entry.numbers("dims")
    if any_shape or not (dims or reshaped) or entry.text("allow_ragged_batch") in ("true", "True", "t", "1"):
        return None
    if batched and entry.text("is_shape_tensor") not in ("true", "True", "t", "1"):
        dims = [-1, *dims]
    shape = value.shape or ([1] if dims else [])  # a scalar is written as [1]
    if len(dims) == len(shape) and all(
        dim == size if isinstance(size, int) else dim == -1 or not exact for dim, size in zip(dims, shape, strict=True)
    ):
        return None
    return f"the shape {dims} with the axis that max_batch_size adds" if batched else f"the shape {dims}"


def _version_policy_problems(config: Message, folder: Path, version: int) -> Iterator[str]:
    """With no pin, Triton serves the highest numbers, and a rollback would silently do nothing."""
    if config.messages("version_policy", "all") or config.messages("version_policy", "specific"):
        if not _pins(config) and not config.messages("version_policy", "all"):
            yield "its version_policy names no version"
        return
    served = [
        count for latest in config.messages("version_policy", "latest") for count in latest.numbers("num_versions")
    ]
    higher = [path for path in folder.iterdir() if path.name.isdecimal() and int(path.name) > version and path.is_dir()]
    if len(higher) >= max(served, default=1):
        yield "its version_policy serves the highest numbers, and the folder holds a higher one"


def _pins(config: Message) -> list[Scalar]:
    return [pin for policy in config.messages("version_policy", "specific") for pin in policy.scalars("versions")]


def _with_pin(config: Message, text: bytes, version: int) -> bytes:
    """Replaces a single pinned version. Several pins are the user's choice, so the version is added to them."""
    pins = _pins(config)
    if not pins or any(pin.text == str(version) for pin in pins):
        return text
    last = pins[-1]
    separator = b", " if last.in_list else b" versions: "
    before = text[: last.end] + separator if len(pins) > 1 else text[: last.start]
    return before + str(version).encode() + text[last.end :]
