"""`registry ci`: finds the exported models, checks each against the gates, and records those that pass."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from registry.ci.gates import failing_gates
from registry.ci.model_names import name_models
from registry.ci.provenance import ProvenanceReader
from registry.ci.record_policy import should_record
from registry.compat.check import check
from registry.diff.compare import OpenVersion, compare
from registry.protocol.requests import Backend, FindPush
from registry.reader import discover
from registry.reader.check import targets_named
from registry.reader.disk import DiskFile
from registry.reader.inspect import open_and_inspect
from registry.reader.open_version import stored_version, version_on_disk
from registry.records.ci import GATES, CiSettings, Review, Reviewed
from registry.records.diff import parse_kinds
from registry.records.errors import BadInput, NotFound, RegistryError, Unauthorized, Unavailable, as_registry_error
from registry.records.graph import Notice
from registry.records.push import PushOptions
from registry.records.refs import alias_name, parse_ref
from registry.records.run import RUN_GATES
from registry.records.targets import Target
from registry.run.session import require_runtime
from registry.run.subjects import run_against
from registry.transfer.push.push import pending_version, push_version


def review(
    backend: Backend, settings: CiSettings, options: PushOptions, accept: Sequence[str], record: bool | None
) -> Review:
    """`options` has the tags, metrics and message for recorded versions. If `record` is None, the branch decides."""
    parse_ref(f"model:{settings.against}")
    aliases = [*map(alias_name, settings.aliases)]  # checked now, or a bad alias would fail only after the merge
    settings = replace(settings, fail_on=parse_kinds(settings.fail_on, GATES), aliases=aliases)
    if not settings.run:
        settings.fail_on = [gate for gate in settings.fail_on if gate not in RUN_GATES]
    elif set(settings.fail_on) & set(RUN_GATES):
        require_runtime(", or pass --no-run to check the models without running them")
    discovered, others = _find_models(settings)
    origins = ProvenanceReader()
    here = origins.source(Path())
    candidates = name_models(discovered, settings, here, origins.job)
    sources = [origins.source(candidate.path) for candidate in candidates]
    if record is None:
        recording, reason = should_record(origins.job, here, sources, settings.main_branch)
    else:
        recording, reason = record, "it was told to" if record else "it was told not to"
    reviewer = _Reviewer(
        backend, settings, targets_named(backend, settings.targets), parse_kinds(accept, GATES), recording
    )
    models = []
    for candidate, source in zip(candidates, sources, strict=True):
        try:
            model_options = replace(
                options, name=candidate.name, aliases=settings.aliases, provenance=origins.provenance(source), once=True
            )
            models.append(reviewer.review(candidate.path, model_options))
            if recording and source.git_error:
                models[-1].warnings.append(Notice("unknown-commit", f"No commit is recorded: {source.git_error}"))
        except (Unavailable, Unauthorized):
            raise
        except (RegistryError, OSError) as raised:
            error = as_registry_error(raised)
            models.append(
                Reviewed(
                    path=str(candidate.path),
                    name=candidate.name,
                    status="error",
                    error=Notice(error.code, error.message),
                )
            )
    passed = all(model.status not in ("failed", "error") for model in models)
    left_out = [path for path in others if os.path.realpath(path) not in reviewer.used]
    return Review(models, recording, reason, passed, left_out)


def _find_models(settings: CiSettings) -> tuple[list[discover.Candidate], list[str]]:
    """Returns the models, and the other paths in their folders."""
    if not settings.paths:
        raise BadInput("Say where the exported models are, as PATH or as `paths` in [tool.onnx-registry].")
    walked = [discover.candidates(Path(path), bundle=settings.bundle) for path in settings.paths]
    by_path = {model.path.absolute(): model for models, _ in walked for model in models}
    return list(by_path.values()), list(dict.fromkeys(path for _, others in walked for path in others))


@dataclass
class _Reviewer:
    backend: Backend
    settings: CiSettings
    targets: list[Target]
    accepted: list[str]
    recording: bool
    used: set[str] = field(default_factory=set)
    """The real paths of all the models' files, with their data and attachments."""

    def review(self, path: Path, options: PushOptions) -> Reviewed:
        fileset, contents = open_and_inspect(path, [Path(attachment) for attachment in self.settings.attach])
        self.used |= {os.path.realpath(file.path) for _, file in fileset.files.values() if isinstance(file, DiskFile)}
        result = Reviewed(path=str(path), name=options.name, status="passed")
        # Before the gates, which would compare a rerun job's model with a newer baseline.
        commit = str(options.provenance.get("commit", ""))
        if self.recording and commit and (number := self.backend.call(FindPush(options.name, contents.digest, commit))):
            return replace(result, status="already-recorded", version=number)
        baseline, export = self._baseline(options.name, result.warnings), version_on_disk(str(path), fileset, contents)
        result.baseline = baseline.label if baseline else None
        if set(self.settings.fail_on) & set(RUN_GATES):
            stored = (baseline.label, baseline) if baseline else None
            result.diff, result.run = run_against(self.backend, stored, (path, export), self.settings)
        elif baseline:
            result.diff = compare(baseline, export)
        result.check = check(str(path), contents.graphs, self.targets) if self.targets else None
        result.gates = failing_gates(
            self.settings.fail_on, contents.graphs, result.diff, result.check, self.settings.max_growth, result.run
        )
        for gate in result.gates:
            gate.accepted = gate.gate in self.accepted
        if not all(gate.accepted for gate in result.gates):
            return replace(result, status="failed")
        if not self.recording:
            return result
        # Push the same open files that passed the gates, so that the push fails if they have changed since.
        pending = pending_version(str(path), fileset, replace(options, accepted=[gate.gate for gate in result.gates]))
        return replace(result, status="recorded", version=push_version(self.backend, pending).version)

    def _baseline(self, name: str, warnings: list[Notice]) -> OpenVersion | None:
        try:
            return stored_version(self.backend, f"{name}:{self.settings.against}")
        except NotFound as error:
            if error.code == "no-such-model":
                return None
            if error.code != "no-such-alias":
                raise
            # A mistyped alias, or one that is not set yet, must not turn the gates off.
            warnings.append(Notice(error.code, f"{error.message} The latest version is the baseline instead."))
            return stored_version(self.backend, name)
