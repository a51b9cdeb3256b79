"""A push, from the files on disk to the registry's answer."""

import hashlib
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import EncodeError
from msgspec.structs import replace
from onnx import ModelProto

from registry.model import signature
from registry.protocol.requests import Backend, Resolve
from registry.reader import discover
from registry.reader.disk import MemoryFile
from registry.reader.fileset import FileSet, gather, gather_alone
from registry.records.concurrency import batches
from registry.records.errors import BadInput, RegistryError, TooLarge, as_registry_error
from registry.records.graph import signature_digest
from registry.records.limits import MIB
from registry.records.push import Failed, Progress, Provenance, Pushed, PushOptions, PushReport
from registry.transfer.push.size_limits import check_version_size
from registry.transfer.push.upload import PendingVersion, upload_versions

# Small models share an upload and a commit, whose syncs would otherwise take most of the time.
_GROUP_BYTES = 32 * MIB


@dataclass
class Push:
    backend: Backend
    options: PushOptions
    """If `options.name` is empty, each model is named after its path."""
    attachments: Sequence[Path]
    source_of: Callable[[Path | None], Provenance]
    bundle: bool
    dry_run: bool
    progress: Progress | None

    def push_model(self, model: Path | ModelProto) -> Pushed:
        if isinstance(model, Path):
            if model.is_dir() and not self.bundle:
                raise BadInput(f"{model} is a folder. Pass bundle=True for one version of it, or use push_all.")
            (candidate,), _ = discover.candidates(model, bundle=self.bundle, attachments=self.attachments)
            version = self._open_candidate(candidate)
        else:
            files = gather_alone("model.onnx", MemoryFile(_serialised(model, self.options)), self.attachments)
            version = pending_version("", files, replace(self.options, provenance=self.source_of(None)))
        return self._with_duplicate(push_version(self.backend, version, dry_run=self.dry_run, progress=self.progress))

    def push_all(self, paths: Iterable[Path]) -> PushReport:
        """A model that fails is reported, and the others are still pushed."""
        report, used = PushReport(), set[str]()
        candidates = self._find_candidates(paths, report)
        clashes = discover.name_clashes(candidates)

        def versions() -> Iterator[PendingVersion]:
            for candidate in candidates:
                try:
                    if candidate in clashes:
                        raise clashes[candidate]
                    version = self._open_candidate(candidate)
                except (RegistryError, OSError) as error:
                    report.failed.append(_failure(candidate.path, error))
                    continue
                used.update(str(candidate.path.parent / name) for name in version.files.files)
                yield version

        for group in batches(versions(), lambda version: version.files.size, _GROUP_BYTES):
            progress = _group_progress(
                self.progress, len(report.pushed) + len(report.failed), len(group), len(candidates)
            )
            results = upload_versions(self.backend, group, dry_run=self.dry_run, progress=progress)
            for version, result in zip(group, results, strict=True):
                if isinstance(result, RegistryError):
                    report.failed.append(_failure(version.label, result))
                else:
                    report.pushed.append(self._with_duplicate(result))
        report.left_out = [path for path in report.left_out if path not in used]
        report.left_out_models = discover.models_among(report.left_out)
        return report

    def _with_duplicate(self, pushed: Pushed) -> Pushed:
        """Sets `same_as` if these files were pushed before under the name that a push of their folder gives."""
        path = Path(pushed.path)
        if self.options.name or pushed.new_bytes or not pushed.created or pushed.name != path.stem.lower():
            return pushed
        if (name := discover.likelier_name(path)) and name != pushed.name:
            with suppress(RegistryError):  # the push is done, and this is only a hint
                duplicate = self.backend.call(Resolve(f"{name}@sha256:{pushed.digest}"))
                pushed.same_as = f"{duplicate.name}:{duplicate.version}"
        return pushed

    def _find_candidates(self, paths: Iterable[Path], report: PushReport) -> list[discover.Candidate]:
        """A file that is named twice is returned once."""
        candidates: dict[str, discover.Candidate] = {}
        for path in dict.fromkeys(paths):
            try:
                at_path, left_out = discover.candidates(path, bundle=self.bundle, attachments=self.attachments)
                candidates |= {os.path.abspath(candidate.path): candidate for candidate in at_path}
                report.left_out += left_out
            except (RegistryError, OSError) as error:
                report.failed.append(_failure(path, error))
        if self.options.name and len(candidates) > 1:
            raise BadInput(
                f"--name names one model, and there are {len(candidates):,}. "
                "Use --bundle to make one version of a folder."
            )
        return discover.with_distinct_names(list(candidates.values()))

    def _open_candidate(self, candidate: discover.Candidate) -> PendingVersion:
        files, name = gather(candidate.path, self.attachments), self.options.name or candidate.name
        if not name:
            raise BadInput(f"No model name can be made from {candidate.path.name}. Give one with --name.", "bad-name")
        origin = hashlib.sha256(os.fsencode(f"{platform.node()}:{os.path.abspath(candidate.path)}")).hexdigest()[:32]
        provenance = self.source_of(candidate.path)
        named = replace(self.options, name=name, derived=not self.options.name, origin=origin, provenance=provenance)
        return pending_version(str(candidate.path), files, named)


def pending_version(label: str, files: FileSet, options: PushOptions) -> PendingVersion:
    graphs = (model.proto.graph for model in files.models)
    digest = signature_digest((signature.inputs(graph), signature.outputs(graph)) for graph in graphs)
    options = replace(options, signature=digest).checked()
    check_version_size(files, options)
    return PendingVersion(label, options, files)


def push_version(
    backend: Backend, version: PendingVersion, *, dry_run: bool = False, progress: Progress | None = None
) -> Pushed:
    (result,) = upload_versions(backend, [version], dry_run=dry_run, progress=progress)
    if isinstance(result, RegistryError):
        raise result
    return result


def _serialised(model: ModelProto, options: PushOptions) -> bytes:
    if not options.name:
        raise BadInput("A ModelProto has no file to be named after. Pass name=.", "bad-name")
    try:
        return model.SerializeToString()
    except (EncodeError, ValueError):
        raise TooLarge("The model is past protobuf's 2 GB. Save it with external data, and push the file.") from None


def _failure(path: object, raised: RegistryError | OSError) -> Failed:
    error = as_registry_error(raised)
    return Failed(str(path), error.code, error.message)


def _group_progress(progress: Progress | None, before: int, count: int, total: int) -> Progress | None:
    """Reports the bytes of a group of `count` versions as its share of all `total`, with `before` already done."""
    scale = 1000
    return progress and (lambda done, size: progress(before * scale + count * scale * done // size, total * scale))
