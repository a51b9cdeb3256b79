"""A push, from the files on disk to the registry's answer."""

import hashlib
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from google.protobuf.message import EncodeError
from msgspec.structs import replace
from onnx import ModelProto

from registry.model import signature
from registry.records.errors import BadInput, RegistryError, TooLarge, as_registry_error
from registry.records.facts import signature_digest
from registry.records.limits import MIB
from registry.records.pushes import Failed, Intent, Progress, Provenance, Pushed, PushReport
from registry.records.requests import Backend
from registry.store.assembly import batches
from registry.transfer import finding
from registry.transfer.disk import MemoryFile
from registry.transfer.gathering import FileSet, gather, gather_alone
from registry.transfer.shipping import Parcel, send

# Small models share an upload and a commit, whose syncs would otherwise take most of the time.
_GROUP_BYTES = 32 * MIB
SourceOf = Callable[[Path | None], Provenance]


def parcel_of(label: str, found: FileSet, intent: Intent) -> Parcel:
    graphs = (model.proto.graph for model in found.models)
    digest = signature_digest((signature.inputs(graph), signature.outputs(graph)) for graph in graphs)
    return Parcel(label, replace(intent, signature=digest).checked(), found)


def parcel_at(candidate: finding.Candidate, intent: Intent, attachments: Sequence[Path], source_of: SourceOf) -> Parcel:
    """An intent without a name gets the candidate's."""
    found = gather(candidate.path, attachments)
    if not intent.name and not candidate.name:
        raise BadInput(f"No model name can be made from {candidate.path.name}. Give one with --name.", "bad-name")
    origin = hashlib.sha256(os.fsencode(f"{platform.node()}:{os.path.abspath(candidate.path)}")).hexdigest()[:32]
    named = replace(
        intent,
        name=intent.name or candidate.name,
        derived=not intent.name,
        origin=origin,
        provenance=source_of(candidate.path),
    )
    return parcel_of(str(candidate.path), found, named)


def push_one(
    backend: Backend,
    model: Path | ModelProto,
    intent: Intent,
    attachments: Sequence[Path],
    source_of: SourceOf,
    *,
    bundle: bool,
    dry_run: bool,
    progress: Progress | None,
) -> Pushed:
    if isinstance(model, Path):
        if model.is_dir() and not bundle:
            raise BadInput(f"{model} is a folder. Pass bundle=True for one version of it, or use push_all.")
        (candidate,), _ = finding.candidates(model, bundle=bundle)
        parcel = parcel_at(candidate, intent, attachments, source_of)
    else:
        parcel = parcel_of(
            "",
            gather_alone("model.onnx", MemoryFile(_serialised(model, intent)), attachments),
            replace(intent, provenance=source_of(None)),
        )
    return push_parcel(backend, parcel, dry_run=dry_run, progress=progress)


def push_parcel(backend: Backend, parcel: Parcel, *, dry_run: bool = False, progress: Progress | None = None) -> Pushed:
    send(backend, [parcel], dry_run=dry_run, progress=progress)
    if parcel.error:
        raise parcel.error
    assert parcel.pushed
    return parcel.pushed


def _serialised(model: ModelProto, intent: Intent) -> bytes:
    if not isinstance(model, ModelProto):
        raise BadInput(f"push takes a path or an onnx.ModelProto, not a {type(model).__name__}.")
    if not intent.name:
        raise BadInput("A ModelProto has no file to be named after. Pass name=.", "bad-name")
    try:
        return model.SerializeToString()
    except (EncodeError, ValueError):
        raise TooLarge("The model is past protobuf's 2 GB. Save it with external data, and push the file.") from None


def push_paths(
    backend: Backend,
    paths: Iterable[Path],
    intent: Intent,
    attachments: Sequence[Path],
    source_of: SourceOf,
    *,
    bundle: bool,
    dry_run: bool,
    progress: Progress | None,
) -> PushReport:
    """A model that fails is reported, and the others are still pushed."""
    report, wanted, used = PushReport(), dict[str, finding.Candidate](), set[str]()

    def fail(path: object, error: RegistryError | OSError) -> None:
        error = as_registry_error(error)
        report.failed.append(Failed(str(path), error.code, error.message))

    for path in dict.fromkeys(paths):
        try:
            found, left_out = finding.candidates(path, bundle=bundle)
            wanted |= {os.path.abspath(one.path): one for one in found}  # a file named twice is pushed once
            report.left_out += left_out
        except (RegistryError, OSError) as error:
            fail(path, error)
    if intent.name and len(wanted) > 1:
        raise BadInput(
            f"--name names one model, and there are {len(wanted):,}. Use --bundle to make one version of a folder."
        )
    clashes = finding.name_clashes(list(wanted.values()))

    def parcels() -> Iterator[Parcel]:
        for candidate in wanted.values():
            try:
                if candidate in clashes:
                    raise clashes[candidate]
                parcel = parcel_at(candidate, intent, attachments, source_of)
            except (RegistryError, OSError) as error:
                fail(candidate.path, error)
                continue
            used.update(str(candidate.path.parent / name) for name in parcel.found.files)
            yield parcel

    for group in batches(parcels(), lambda parcel: parcel.found.size, _GROUP_BYTES):
        done = len(report.pushed) + len(report.failed)
        send(backend, group, dry_run=dry_run, progress=_part_of(progress, done, len(group), len(wanted)))
        for parcel in group:
            if parcel.pushed:
                report.pushed.append(parcel.pushed)
            elif parcel.error:
                fail(parcel.label, parcel.error)
    report.left_out = [path for path in report.left_out if path not in used]
    return report


def _part_of(progress: Progress | None, before: int, count: int, total: int) -> Progress | None:
    scale = 1000
    return progress and (lambda done, size: progress(before * scale + count * scale * done // size, total * scale))
