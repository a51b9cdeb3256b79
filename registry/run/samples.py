"""Reads sample inputs, and any outputs that they should give: .npz files, and ONNX's test_data_set_N folders."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from msgspec import Struct, field
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, numpy_helper

from registry.records.errors import BadInput, NotFound
from registry.records.graph import Graph, Value
from registry.records.text import first_few
from registry.run.axes import batch_axis
from registry.run.session import Feed

_TEST_DATA = re.compile(r"(.*\btest_data_set_\d+)/(input|output)_(\d+)\.pb")
_SAYS_SAMPLE = re.compile("(?i)sample|input")
_CONTAINERS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "sequence": (SequenceProto, numpy_helper.to_list),
    "map": (MapProto, numpy_helper.to_dict),
    "optional": (OptionalProto, numpy_helper.to_optional),
}


class Case(Struct):
    """One inference."""

    label: str
    feed: Feed
    expected: dict[str, Any] = {}
    varied_axis: str | None = None
    """The dynamic axis that has its second size in this case."""
    is_trial: bool = False
    """True for a second size that no other graph is known to take."""
    key: object = field(default_factory=object)
    """Stays the same when the case is adapted to another graph."""


class SampleFiles(NamedTuple):
    paths: list[str]
    read: Callable[[str], bytes]
    are_attachments: bool
    """Attachments may hold other arrays too, such as a voice, so those that fit no input are passed over."""


def files_at(path: Path) -> SampleFiles:
    if not path.exists():
        raise NotFound(f"{path} does not exist.", "no-such-file")
    files = [file.as_posix() for file in sorted(path.rglob("*"))] if path.is_dir() else [path.as_posix()]
    if not (paths := sample_paths(files)):
        raise BadInput(f"{path} is neither an .npz file nor a folder with those or with test_data_set_N.", "bad-inputs")
    return SampleFiles(paths, lambda file: Path(file).read_bytes(), are_attachments=False)


def sample_paths(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.lower().endswith(".npz") or _TEST_DATA.fullmatch(path)]


def read_cases(files: SampleFiles, graph: Graph, others: list[Graph]) -> list[Case]:
    """The samples that are meant for this graph. `others` are the rest of its bundle. Raises BadInput for a misfit."""
    folders, cases = defaultdict(list), []
    for path in files.paths:
        if match := _TEST_DATA.fullmatch(path):
            folders[match[1]].append((match[2], int(match[3]), path))
        else:
            arrays = _read_npz(path, files, graph)
            outputs = {value.name for value in graph.outputs} - {value.name for value in graph.inputs}
            expected = {name: arrays.pop(name) for name in list(arrays) if name in outputs}
            if arrays or not files.are_attachments:
                cases.append(Case(path, arrays, expected))
    for folder, entries in folders.items():
        beside = [other for other in (graph, *others) if posixpath.dirname(other.path) == posixpath.dirname(folder)]
        if graph in beside or not beside:
            cases.append(_read_test_data(folder, sorted(entries), files, graph))
    fitting = []
    for case in cases:
        if not (faults := misfits(case.feed, graph.inputs)):
            fitting.append(case)
        elif not any(_is_for(case, other, graph) for other in others):
            raise BadInput(f"{case.label} does not fit {graph.path}: {'; '.join(faults)}.", "bad-inputs")
    return fitting


def doubled_batch(cases: list[Case], graph: Graph) -> Case | None:
    """The first sample twice in one batch. Samples of one size would hide a batch size that an export baked in."""
    if not (name := batch_axis(graph.inputs)):
        return None
    batched = [value.name for value in graph.inputs if value.shape and not isinstance(value.shape[0], int)]
    if len({len(case.feed[batched[0]]) for case in cases}) > 1:
        return None
    feed = {key: np.concatenate([data, data]) if key in batched else data for key, data in cases[0].feed.items()}
    label = f"{cases[0].label} with {name}={len(feed[batched[0]])}"
    return Case(label, feed, varied_axis=name, is_trial=True)


def _is_for(case: Case, other: Graph, graph: Graph) -> bool:
    """True if the sample is another graph's: it fits that one, or has only that one's names."""
    names, own = ({value.name for value in candidate.inputs} for candidate in (other, graph))
    return not misfits(case.feed, other.inputs) or bool(case.feed.keys() & names and not case.feed.keys() & own)


def misfits(feed: Feed, inputs: list[Value]) -> list[str]:
    names, faults = [value.name for value in inputs], []
    if lacking := [name for name in names if name not in feed]:
        faults.append(f"it lacks {first_few(lacking, 8)}")
    if unknown := [name for name in feed if name not in names]:
        faults.append(f"it has {first_few(unknown, 8)}, and the inputs are {first_few(names, 8)}")
    for value in (value for value in inputs if value.name in feed and value.dtype):
        array = np.asarray(feed[value.name])
        dtype = "string" if array.dtype.kind in "OUS" else array.dtype.name
        if dtype != value.dtype or not shape_fits(array.shape, value):
            faults.append(f"its {value.name} is {dtype}[{','.join(map(str, array.shape))}] and must be {value.type}")
    return faults


def shape_fits(shape: tuple[int, ...], value: Value) -> bool:
    if value.shape is None:
        return True
    fixed = ((size, dim) for size, dim in zip(shape, value.shape, strict=False) if isinstance(dim, int))
    return len(shape) == len(value.shape) and all(size == dim for size, dim in fixed)


def _read_npz(path: str, files: SampleFiles, graph: Graph) -> Feed:
    """Empty for an attachment that is no sample."""
    is_sample = not files.are_attachments or bool(_SAYS_SAMPLE.search(path))
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(files.read(path)), allow_pickle=False) as archive:
            if not (is_sample := is_sample or any(value.name in archive.files for value in graph.inputs)):
                return {}
            return {name: _plain(np.asarray(archive[name])) for name in archive.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if not is_sample:
            return {}
        advice = " Save strings with dtype=str: nothing is unpickled." if "pickle" in str(error) else ""
        raise BadInput(f"{path} cannot be read as an .npz file: {error}.{advice}", "bad-inputs") from None


def _plain(array: Any) -> Any:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    return array.astype(object if array.dtype.kind == "U" else array.dtype.newbyteorder("="), copy=False)


def _read_test_data(folder: str, entries: list[tuple[str, int, str]], files: SampleFiles, graph: Graph) -> Case:
    """A tensor is for the input or output of its name, or else for the one at its position."""
    values: dict[str, Feed] = {"input": {}, "output": {}}
    for side, position, path in entries:
        declared = graph.inputs if side == "input" else graph.outputs
        target = declared[position] if position < len(declared) else None
        container = target.type.partition("(")[0] if target else ""
        message, convert = _CONTAINERS.get(container, (TensorProto, numpy_helper.to_array))
        try:
            proto = message.FromString(files.read(path))
            if message is TensorProto and proto.data_location == TensorProto.EXTERNAL:
                raise ValueError("its data is in another file")
            array = convert(proto)
        except (DecodeError, ValueError, TypeError, KeyError) as error:
            raise BadInput(f"{path} is not an ONNX tensor that can be read: {error}.", "bad-inputs") from None
        is_named = any(value.name == proto.name for value in declared)
        values[side][target.name if target and not is_named else proto.name or f"{side}_{position}"] = array
    return Case(folder, values["input"], values["output"])
