"""Carries a config.pbtxt that the user has edited over to another version, if it fits that version."""

from collections.abc import Iterator
from pathlib import Path

from registry.records.errors import Conflict
from registry.records.graph import Value
from registry.transfer.triton.config import data_type
from registry.transfer.triton.pbtxt import Message, Scalar, parse
from registry.transfer.triton.signature import Signature


def carried_over(path: Path, text: bytes, version: int, graph: Signature) -> bytes:
    """Only the pinned version changes."""
    try:
        config = parse(text)
        if not (misfits := [*_misfits(config, graph), *_passed_over(config, path.parent, version)]):
            return _pinned(config, text, version)
        fault = f"does not fit version {version}: {'; '.join(misfits[:5])}"
        fault += f"; and {len(misfits) - 5:,} more" if misfits[5:] else ""
    except ValueError as error:
        fault = f"cannot be read: {error}"
    raise Conflict(
        f"{path} was edited, and {fault}. Correct it, or add --force to overwrite it and lose the edits.", "file-exists"
    )


def _misfits(config: Message, graph: Signature) -> Iterator[str]:
    if (file := config.text("default_model_filename")) not in ("", "model.onnx"):
        yield f"a pull writes model.onnx, and its default_model_filename is {file}"
    batched = any(config.numbers("max_batch_size"))
    scattered = {name.text for entry in config.messages("batch_output") for name in entry.scalars("target_name")}
    for side, values in (("input", graph.inputs), ("output", graph.outputs)):
        known = {value.name: value for value in values}
        for entry in config.messages(side):
            if (name := entry.text("name")) not in known:
                if side == "output" or name not in graph.initializers:
                    yield f"there is no {side} {name}"
                continue
            # Triton lets an input fix a dynamic axis, and not an output. An estimate may miss that an axis is fixed.
            exact = side == "output" and graph.from_session
            any_shape = side == "output" and name in scattered
            if difference := _difference(entry, known[name], batched, exact=exact, any_shape=any_shape):
                yield f"the {side} {name} is {known[name].type}, and it has {difference}"
    # Outputs may be left out. So may all the inputs, which Triton then takes from the model.
    if fed := {entry.text("name") for entry in config.messages("input")}:
        fed |= {entry.text("name") for entry in config.messages("sequence_batching", "control_input")}
        fed |= {entry.text("input_name") for entry in config.messages("sequence_batching", "state")}
        fed |= {name.text for entry in config.messages("batch_input") for name in entry.scalars("target_name")}
        yield from (f"it lacks the input {value.name}" for value in graph.inputs if value.name not in fed)


def _difference(entry: Message, value: Value, batched: bool, *, exact: bool, any_shape: bool) -> str | None:
    if (declared := entry.text("data_type")) and declared != data_type(value):
        return declared
    reshaped = entry.messages("reshape")
    dims = reshaped[0].numbers("shape") if reshaped else entry.numbers("dims")
    if any_shape or not (dims or reshaped) or entry.text("allow_ragged_batch") in ("true", "True", "t", "1"):
        return None
    if batched and entry.text("is_shape_tensor") not in ("true", "True", "t", "1"):
        dims = [-1, *dims]
    shape = value.shape or [1] * bool(dims)  # a scalar is written as [1]
    if len(dims) == len(shape) and all(
        dim == size if isinstance(size, int) else dim == -1 or not exact for dim, size in zip(dims, shape, strict=True)
    ):
        return None
    return f"the shape {dims}" + " with the axis that max_batch_size adds" * batched


def _passed_over(config: Message, folder: Path, version: int) -> Iterator[str]:
    """With no pin, Triton serves the highest numbers, and a rollback would silently do nothing."""
    if config.messages("version_policy", "all") or config.messages("version_policy", "specific"):
        if not _pins(config) and not config.messages("version_policy", "all"):
            yield "its version_policy names no version"
        return
    served = [
        count for latest in config.messages("version_policy", "latest") for count in latest.numbers("num_versions")
    ]
    higher = [one for one in folder.iterdir() if one.name.isdecimal() and int(one.name) > version and one.is_dir()]
    if len(higher) >= max(served, default=1):
        yield "its version_policy serves the highest numbers, and the folder holds a higher one"


def _pins(config: Message) -> list[Scalar]:
    return [pin for policy in config.messages("version_policy", "specific") for pin in policy.scalars("versions")]


def _pinned(config: Message, text: bytes, version: int) -> bytes:
    """A single pin moves. Several are the user's choice, so the version joins them."""
    pins = _pins(config)
    if not pins or any(pin.text == str(version) for pin in pins):
        return text
    last = pins[-1]
    before = text[: last.end] + (b", " if last.in_list else b" versions: ") if pins[1:] else text[: last.start]
    return before + str(version).encode() + text[last.end :]
