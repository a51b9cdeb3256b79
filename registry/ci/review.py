"""`registry ci`: finds the exported models, checks each against the gates, and records those that pass."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from registry.ci import fork
from registry.ci.accept import Acceptor
from registry.ci.accepted_before import accepted_before
from registry.ci.gates import Failure, find_failures
from registry.ci.model_metrics import metrics_by_model, metrics_file, read_metrics
from registry.ci.model_names import is_named, models_named, name_models
from registry.ci.provenance import ProvenanceReader
from registry.ci.record_policy import should_record
from registry.ci.requirements import Requirement, parse_requirement, unchecked, unmet
from registry.ci.run_inputs import inputs_by_model
from registry.compat.check import check
from registry.compat.targets import builtin
from registry.diff.compare import compare
from registry.diff.open_version import OpenVersion
from registry.protocol.requests import Backend, FindPush, Resolve
from registry.reader import discover
from registry.reader.check import targets_named
from registry.reader.disk import DiskFile
from registry.reader.inspect import open_and_inspect
from registry.reader.open_version import stored_version, version_on_disk
from registry.records.ci import GATES, Acceptance, CiSettings, Review, Reviewed, parse_acceptances
from registry.records.diff import Diff, parse_kinds
from registry.records.errors import BadInput, NotFound, RegistryError, Unauthorized, Unavailable, as_registry_error
from registry.records.graph import Notice
from registry.records.push import PushOptions
from registry.records.refs import LATEST, alias_name, parse_ref
from registry.records.run import RUN_GATES, Baseline, Run
from registry.records.targets import Target
from registry.records.text import fold
from registry.records.versions import Version
from registry.records.yanks import YankedFiles, refuse_yanked_files, yanked_text
from registry.run.record import record_run
from registry.run.subjects import require_runtime_for, run_against
from registry.transfer.push.push import pending_version, push_version


def review(
    backend: Backend,
    settings: CiSettings,
    options: PushOptions,
    accept: Sequence[str],
    record: bool | None,
    *,
    has_token: bool,
) -> Review:
    """`options` has the tags, metrics and message for recorded versions. If `record` is None, the branch decides."""
    settings, acceptances = _checked_settings(settings), parse_acceptances(accept)
    requirements = [*map(parse_requirement, settings.require)]
    discovered, others = _find_models(settings)
    if not set(settings.fail_on).isdisjoint(RUN_GATES):
        advice = ", or pass --no-run to check the models without running them"
        require_runtime_for((model.path for model in discovered), advice)
    origins = ProvenanceReader()
    here = origins.source(Path())
    candidates = name_models(discovered, settings, here, origins.job)
    names = [candidate.name for candidate in candidates]
    metrics = metrics_by_model(options.metrics, names)
    for requirement in requirements:  # a mistyped name would turn it off
        models_named(requirement.model, names, requirement.text)
    sources = [origins.source(candidate.path) for candidate in candidates]
    if without_registry := fork.is_shut_out(origins.job, backend, has_token):
        recording, reason = False, fork.REASON
    elif record is None:
        recording, reason = should_record(origins.job, here, sources, settings.main_branch)
    else:
        recording, reason = record, "--record was given" if record else "--no-record was given"
    skipped = [name for name in settings.targets if without_registry and not builtin.full_name(fold(name))]
    targets = targets_named(backend, [name for name in settings.targets if name not in skipped])
    models = []
    with TemporaryDirectory() as scratch:
        reviewer = _Reviewer(
            backend,
            settings,
            targets,
            acceptances,
            requirements,
            inputs=inputs_by_model(candidates, settings, Path(scratch)),
            recording=recording,
            without_registry=without_registry,
            is_only_model=len(candidates) == 1,
        )
        for candidate, source in zip(candidates, sources, strict=True):
            model_options = replace(
                options,
                name=candidate.name,
                aliases=settings.aliases,
                metrics=metrics[candidate.name],
                provenance=origins.provenance(source),
                once=True,
            )
            models.append(model := reviewer.review(candidate, model_options))
            if recording and source.git_error and not model.error:
                model.warnings.append(Notice("unknown-commit", f"No commit is recorded: {source.git_error}"))
            for name in skipped:
                message = f"The target {name} was not checked: it is not built in, and the registry is out of reach."
                model.warnings.append(Notice("target-not-checked", message))
    passed = all(model.status not in ("failed", "error") for model in models)
    left_out = [path for path in others if os.path.realpath(path) not in reviewer.used]
    return Review(models, recording, reason, passed, left_out, without_registry, discover.models_among(left_out))


def _with_baseline(run: Run, diff: Diff | None) -> Run:
    compared = [graph.run for graph in diff.graphs if graph.run and graph.run.old] if diff else []
    return replace(run, baseline=Baseline(diff.old.label, compared)) if diff and compared else run


def _checked_settings(settings: CiSettings) -> CiSettings:
    """Returns the settings with the gates that are on, and without the samples if nothing is run."""
    parse_ref(f"model:{settings.against}")
    aliases = [*map(alias_name, settings.aliases)]  # checked now, or a bad alias would fail only after the merge
    gates = parse_kinds([*settings.fail_on, "metrics"] if settings.require else settings.fail_on, GATES)
    settings = replace(settings, fail_on=[gate for gate in gates if settings.run or gate not in RUN_GATES])
    if set(settings.fail_on).isdisjoint(RUN_GATES):
        return replace(settings, aliases=aliases, inputs=None, dims={})
    return replace(settings, aliases=aliases)


def _find_models(settings: CiSettings) -> tuple[list[discover.Candidate], list[str]]:
    """Returns the models, and the other paths in their folders."""
    if not settings.paths:
        raise BadInput("Say where the exported models are, as PATH or as `paths` in [tool.onnx-registry].")
    attached = [*map(Path, settings.attach)]
    walked = [discover.candidates(Path(path), bundle=settings.bundle, attachments=attached) for path in settings.paths]
    by_path = {model.path.absolute(): model for models, _ in walked for model in models}
    return list(by_path.values()), list(dict.fromkeys(path for _, others in walked for path in others))


@dataclass
class _Reviewer:
    backend: Backend
    settings: CiSettings
    targets: list[Target]
    acceptances: list[Acceptance]
    requirements: list[Requirement]
    inputs: dict[str, str]
    """The path of the given samples, for each model that they fit."""
    recording: bool
    without_registry: bool
    is_only_model: bool
    used: set[str] = field(default_factory=set)
    """The real paths of all the models' files, with their data, attachments and metrics."""

    def review(self, model: discover.Candidate, options: PushOptions) -> Reviewed:
        try:
            return self._review(model, options)
        except (Unavailable, Unauthorized):
            raise
        except (RegistryError, OSError) as raised:
            error = as_registry_error(raised)
            notice = Notice(error.code, error.message)
            return Reviewed(path=str(model.path), name=model.name, status="error", error=notice)

    def _review(self, model: discover.Candidate, options: PushOptions) -> Reviewed:
        path = model.path
        fileset, contents = open_and_inspect(path, [Path(attachment) for attachment in self.settings.attach])
        self.used |= {os.path.realpath(file.path) for _, file in fileset.files.values() if isinstance(file, DiskFile)}
        result = Reviewed(path=str(path), name=options.name, status="passed", metrics=options.metrics)
        if json_file := metrics_file(model):
            self.used.add(os.path.realpath(json_file))
            result.metrics = read_metrics(json_file, result.warnings) | options.metrics
        self._refuse_if_yanked(options.name, contents.digest)
        # Before the gates, which would compare a rerun job's model with a newer baseline.
        commit = str(options.provenance.get("commit", ""))
        if self.recording and commit and (number := self.backend.call(FindPush(options.name, contents.digest, commit))):
            return replace(result, status="already-recorded", version=number)
        baseline = self._baseline(options.name, self.settings.against, result.warnings)
        export = version_on_disk(str(path), fileset, contents)
        result.baseline = baseline.label if baseline else None
        if baseline and isinstance(baseline.contents, Version) and (reason := baseline.contents.yanked):
            result.warnings.append(Notice("yanked", yanked_text(f"The baseline {baseline.label}", reason)))
        result.warnings += [
            Notice(notice.code, f"{graph.path}: {notice.message}")
            for graph in contents.graphs
            for notice in graph.warnings
            if notice.code == "invalid-graph"
        ]
        if not baseline:
            result.warnings += unchecked(self._requirements(model.name))
        if self.settings.inputs and model.name not in self.inputs:
            message = f"The samples in {self.settings.inputs} do not fit this model, so they were not used for it."
            result.warnings.append(Notice("inputs-not-used", message))
        result.check = check(str(path), contents.graphs, self.targets, export.model) if self.targets else None
        by_gate = self._check_gates(result, export, baseline, self.settings.fail_on)
        failures = [failure for of_gate in by_gate.values() for failure in of_gate]
        has_one_graph = len(result.diff.graphs if result.diff else contents.graphs) == 1
        acceptor = Acceptor(self.acceptances, model, self.is_only_model, has_one_graph)
        refused = [failure for failure in failures if not acceptor.admits(failure)]
        judge = partial(self._check_against, result, export)
        earlier = accepted_before(self.backend, result.diff, refused, judge) if result.diff else {}
        result.gates = [acceptor.judge(of_gate, earlier) for of_gate in by_gate.values()]
        if not all(gate.accepted for gate in result.gates):
            return replace(result, status="failed")
        if not self.recording:
            return result
        # An earlier acceptance is not logged again, or a model could grow a little with each version for ever.
        options = replace(options, metrics=result.metrics, accepted=acceptor.log_values(failures))
        # Push the same open files that passed the gates, so that the push fails if they have changed since.
        pending = pending_version(str(path), fileset, options)
        pushed = push_version(self.backend, pending)
        if result.run and not result.run.is_skipped:
            try:
                record_run(
                    self.backend,
                    pushed.ref,
                    contents.digest,
                    _with_baseline(result.run, result.diff),
                    self.inputs.get(model.name),
                )
            except RegistryError as error:  # the version is recorded, and its aliases have moved
                result.warnings.append(Notice(error.code, f"The result of the run was not recorded. {error.message}"))
        return replace(result, status="recorded", version=pushed.version)

    def _check_gates(
        self, result: Reviewed, export: OpenVersion, baseline: OpenVersion | None, gates: list[str]
    ) -> dict[str, list[Failure]]:
        """Fills in the result's diff and run, and returns why gates fail."""
        if not set(gates).isdisjoint(RUN_GATES):
            stored = (baseline.label, baseline) if baseline else None
            settings = replace(self.settings, inputs=self.inputs.get(result.name))
            result.diff, result.run = run_against(self.backend, stored, (Path(result.path), export), settings)
        elif baseline:
            result.diff = compare(baseline, export)
        if result.diff:
            result.diff.new.metrics = result.metrics
        faults = unmet(self._requirements(result.name), result.metrics, result.diff.old if result.diff else None)
        graphs = export.contents.graphs
        return find_failures(gates, graphs, result.diff, result.check, self.settings.max_growth, result.run, faults)

    def _check_against(
        self, result: Reviewed, export: OpenVersion, ref: str, gates: list[str]
    ) -> tuple[Diff, dict[str, list[Failure]]]:
        """Checks the model against another version than its baseline, and leaves `result` as it is."""
        other = replace(result)
        failures = self._check_gates(other, export, stored_version(self.backend, ref), gates)
        assert other.diff
        return other.diff, failures

    def _requirements(self, name: str) -> list[Requirement]:
        return [requirement for requirement in self.requirements if is_named(name, requirement.model)]

    def _refuse_if_yanked(self, name: str, digest: str) -> None:
        """Checked now, or files that the push refuses would fail only after the merge."""
        if self.without_registry:
            return
        with suppress(NotFound):
            same = self.backend.call(Resolve(f"{name}@sha256:{digest}"))
            if same.yanked:
                refuse_yanked_files(same.name, digest, [YankedFiles(same.version, digest, same.yanked)])

    def _baseline(self, name: str, against: str, warnings: list[Notice]) -> OpenVersion | None:
        if self.without_registry:
            return None
        try:
            return stored_version(self.backend, f"{name}:{against}")
        except NotFound as error:
            if error.code == "no-such-model":
                return None
            if error.code == "all-yanked":  # a fix must not be held to what it fixes
                warnings.append(Notice(error.code, f"All versions of {name} are yanked, so there is no baseline."))
                return None
            if error.code != "no-such-alias":
                raise
            # A mistyped alias, or one that is not set yet, must not turn the gates off.
            warnings.append(Notice(error.code, f"{error.message} The latest version is the baseline instead."))
            return self._baseline(name, LATEST, warnings)
